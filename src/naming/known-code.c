#include "src/naming/known-code.h"

#include "src/base/compare.h"

struct _KpKnownCode {
  GPtrArray *frames; /* By mapping, then by their functions' starts, then by offset. */
};

static int
compare_mappings (const KpMapping *a, const KpMapping *b)
{
  int order = g_strcmp0 (a->path, b->path);

  if (order == 0)
    order = g_strcmp0 (a->build_id, b->build_id);
  if (order == 0)
    order = kp_compare_falling (b->serial, a->serial);
  return order != 0 ? order : g_strcmp0 (a->section, b->section);
}

static int
compare_frames (gconstpointer left, gconstpointer right)
{
  const KpFrame *a = *(const KpFrame *const *) left, *b = *(const KpFrame *const *) right;
  int order = compare_mappings (&a->mapping, &b->mapping);

  if (order == 0)
    order = kp_compare_falling (b->function_offset, a->function_offset);
  return order != 0 ? order : kp_compare_falling (b->offset, a->offset);
}

KpKnownCode *
kp_known_code_new (const KpStackTable *stacks)
{
  KpKnownCode *self = g_new (KpKnownCode, 1);

  self->frames = g_ptr_array_new ();
  for (KpFrameId id = 0; id < kp_stack_table_count_frames (stacks); id++)
    if (kp_frame_names_guest_code (kp_stack_table_get_frame (stacks, id)))
      g_ptr_array_add (self->frames, (gpointer) kp_stack_table_get_frame (stacks, id));
  g_ptr_array_sort (self->frames, compare_frames);
  return self;
}

void
kp_known_code_free (KpKnownCode *self)
{
  if (self == NULL)
    return;
  g_ptr_array_unref (self->frames);
  g_free (self);
}

/* Returns: (nullable): the furthest frame in the last function to start at or before @frame. */
static const KpFrame *
find_nearest (const KpKnownCode *self, const KpFrame *frame)
{
  const KpFrame *limit = &(KpFrame){ .mapping = frame->mapping,
                                     .offset = G_MAXUINT64,
                                     .function_offset = frame->offset };
  guint low = 0, high = self->frames->len;

  while (low < high) {
    const guint middle = low + (high - low) / 2;

    if (compare_frames (&self->frames->pdata[middle], &limit) <= 0)
      low = middle + 1;
    else
      high = middle;
  }
  return low > 0 ? self->frames->pdata[low - 1] : NULL;
}

void
kp_known_code_name (const KpKnownCode *self, KpFrame *frame)
{
  const KpFrame *named = kp_frame_is_nameless (frame) && frame->layer == KP_LAYER_GUEST_USER
                             ? find_nearest (self, frame)
                             : NULL;

  if (named == NULL || compare_mappings (&named->mapping, &frame->mapping) != 0 ||
      frame->offset > named->offset)
    return;
  frame->name = named->name;
  frame->function_offset = named->function_offset;
}
