#include "src/naming/names.h"

#include "src/base/text.h"

/* Real programs have a few inlined calls for each frame, but a file can claim 64 for every one. */
#define MAX_FREE_INLINED_CALLS (2 << 20)
#define MAX_INLINED_CALLS_PER_STACK 8

typedef struct {
  KpStackTable *stacks;
  GArray *frames; /* The new KpFrameIds, those of each old frame together. */
  GArray *starts; /* For each old frame and the end, a guint: its place in @frames. */
} Renumbering;

static void
named_frame_free (gpointer data)
{
  g_free ((gpointer) ((KpNamedFrame *) data)->levels);
  g_free (data);
}

KpNames *
kp_names_new (void)
{
  KpNames *self = g_new (KpNames, 1);

  *self = (KpNames){ g_ptr_array_new_with_free_func (named_frame_free),
                     g_array_new (FALSE, FALSE, sizeof (KpGap)), kp_system_new (),
                     g_hash_table_new (kp_frame_hash, kp_frames_equal), g_string_chunk_new (4096) };
  return self;
}

void
kp_names_free (KpNames *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->by_recorded);
  g_ptr_array_unref (self->frames);
  g_array_unref (self->gaps);
  kp_system_clear (&self->system);
  g_string_chunk_free (self->strings);
  g_free (self);
}

void
kp_names_add (KpNames *self, const KpNamedFrame *frame)
{
  KpSourceLevel *levels = g_new (KpSourceLevel, frame->n_levels);
  KpNamedFrame *kept = g_memdup2 (frame, sizeof *frame);

  kp_frame_keep_strings (&kept->recorded, self->strings);
  kp_frame_keep_strings (&kept->named, self->strings);
  for (guint i = 0; i < frame->n_levels; i++)
    levels[i] = (KpSourceLevel){ kp_text_keep (self->strings, frame->levels[i].function),
                                 kp_text_keep (self->strings, frame->levels[i].path),
                                 frame->levels[i].line };
  kept->levels = levels;
  g_ptr_array_add (self->frames, kept);
  g_hash_table_insert (self->by_recorded, &kept->recorded, kept);
}

void
kp_names_add_gap (KpNames *self, const KpGap *gap)
{
  const KpGap kept = { kp_text_keep (self->strings, gap->id),
                       kp_text_keep (self->strings, gap->summary),
                       kp_text_keep (self->strings, gap->remedy) };

  g_array_append_val (self->gaps, kept);
}

KpNamedFrame
kp_names_lookup (const KpNames *self, const KpFrame *recorded)
{
  const KpNamedFrame *found = g_hash_table_lookup (self->by_recorded, recorded);

  return found != NULL ? *found : (KpNamedFrame){ *recorded, *recorded };
}

static void
emit (Renumbering *self, const KpFrame *frame)
{
  const KpFrameId id = kp_stack_table_add_frame (self->stacks, frame);

  g_array_append_val (self->frames, id);
}

static void
emit_levels (Renumbering *self, KpNamedFrame found, KpResolveDepth depth)
{
  KpFrame frame = found.named;

  if (found.n_levels == 0 || depth == KP_RESOLVE_NAMES) {
    emit (self, &frame);
    return;
  }
  for (guint i = 0; i < found.n_levels; i++) {
    frame.name = i > 0 ? found.levels[i].function : frame.name;
    frame.source = (KpSourcePlace){ found.levels[i].path, found.levels[i].line, i };
    emit (self, &frame);
  }
}

static const guint *
find_start (const Renumbering *self, const KpStackTable *old, KpStackId stack)
{
  return &g_array_index (self->starts, guint, kp_stack_table_get_leaf (old, stack));
}

static gboolean
has_room_for_inlined_calls (const Renumbering *self, const KpStackTable *old)
{
  const guint64 n_stacks = kp_stack_table_count_stacks (old);
  guint64 n_calls = 0;

  for (KpStackId id = KP_STACK_EMPTY + 1; id < n_stacks; id++)
    n_calls += find_start (self, old, id)[1] - find_start (self, old, id)[0] - 1;
  return n_calls <= MAX_FREE_INLINED_CALLS + MAX_INLINED_CALLS_PER_STACK * n_stacks;
}

/* Returns: (transfer full): the new id of each old stack. */
static KpStackId *
rebuild_stacks (const Renumbering *self, const KpStackTable *old, gboolean with_inlined_calls)
{
  const guint n_stacks = kp_stack_table_count_stacks (old);
  KpStackId *ids = g_new0 (KpStackId, n_stacks);

  for (KpStackId id = KP_STACK_EMPTY + 1; id < n_stacks; id++) {
    const guint *start = find_start (self, old, id);
    const KpStackId caller = ids[kp_stack_table_get_caller (old, id)];
    const guint depth = kp_stack_table_get_depth (self->stacks, caller);
    guint end = start[1];

    /* In a very deep stack, real frames have first call on the room. */
    if (!with_inlined_calls || depth + KP_SOURCE_MAX_LEVELS > KP_STACK_MAX_DEPTH / 2)
      end = start[0] + (depth < KP_STACK_MAX_DEPTH);
    ids[id] = caller;
    for (guint i = start[0]; i < end; i++)
      ids[id] =
          kp_stack_table_push (self->stacks, ids[id], g_array_index (self->frames, KpFrameId, i));
  }
  return ids;
}

void
kp_names_apply (const KpNames *self, KpProfile *profile, KpResolveDepth depth)
{
  const KpStackTable *old = kp_profile_get_stacks (profile);
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrameId));
  g_autoptr (GArray) starts = g_array_new (FALSE, FALSE, sizeof (guint));
  Renumbering renumbering = { kp_stack_table_new (), frames, starts };
  g_autofree KpStackId *ids = NULL;
  gboolean has_room;

  for (KpFrameId id = 0; id < kp_stack_table_count_frames (old); id++) {
    g_array_append_val (starts, frames->len);
    emit_levels (&renumbering, kp_names_lookup (self, kp_stack_table_get_frame (old, id)), depth);
  }
  g_array_append_val (starts, frames->len);
  has_room = has_room_for_inlined_calls (&renumbering, old);
  ids = rebuild_stacks (&renumbering, old, has_room);
  kp_profile_replace_stacks (profile, renumbering.stacks, ids);

  for (guint i = 0; i < self->gaps->len; i++) {
    const KpGap *gap = &g_array_index (self->gaps, KpGap, i);

    if (depth > KP_RESOLVE_NAMES || !g_str_equal (gap->id, KP_GAP_DEBUG_INFO))
      kp_profile_set_gap (profile, gap);
  }
  if (!has_room)
    kp_profile_set_gap_printf (profile, "inlined-calls", "Give --time a shorter range",
                               "Inlined calls are left out, as there are too many of them");
  kp_advise_on_names (profile, &self->system);
}
