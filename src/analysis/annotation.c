#include "src/analysis/annotation.h"

#include <string.h>

#include "src/analysis/listing.h"
#include "src/base/compare.h"

#define MAX_SUGGESTIONS 5

static void
clear_instruction (gpointer data)
{
  g_free (((KpInstructionShare *) data)->text);
}

static void
clear_line (gpointer data)
{
  g_free (((KpLineShare *) data)->text);
}

static void
annotation_free (gpointer data)
{
  KpAnnotation *self = data;

  g_array_unref (self->instructions);
  g_array_unref (self->lines);
  kp_binary_files_free (self->binary);
  g_free (self);
}

static gboolean
is_in_function_of (const KpFrame *frame, const KpFrame *other)
{
  return frame->kind == KP_FRAME_CODE && frame->function_offset == other->function_offset &&
         kp_frames_share_file (frame, other) && g_strcmp0 (frame->name, other->name) == 0 &&
         g_strcmp0 (frame->mapping.section, other->mapping.section) == 0;
}

static gboolean
is_called (const KpFunction *function, const char *name)
{
  return function->frame->kind == KP_FRAME_CODE &&
         (g_str_equal (function->label, name) || g_strcmp0 (function->frame->name, name) == 0 ||
          kp_function_is (function, function->frame->layer, name));
}

static KpAnnotation *
get_annotation (GPtrArray *annotations, const KpFunction *function, const KpFrame *frame)
{
  KpAnnotation *self;

  for (guint i = 0; i < annotations->len; i++)
    if (is_in_function_of (frame, ((KpAnnotation *) g_ptr_array_index (annotations, i))->frame))
      return g_ptr_array_index (annotations, i);
  self = g_new (KpAnnotation, 1);
  *self = (KpAnnotation){ function, frame,
                          .instructions = g_array_new (FALSE, FALSE, sizeof (KpInstructionShare)),
                          .lines = g_array_new (FALSE, FALSE, sizeof (KpLineShare)) };
  g_array_set_clear_func (self->instructions, clear_instruction);
  g_array_set_clear_func (self->lines, clear_line);
  g_ptr_array_add (annotations, self);
  return self;
}

/* Until it is listed, an annotation has an entry for each stack, at its frame's offset. In a
 * recursion only the innermost call counts, so that the shares add up. */
static void
count_stack (GPtrArray *annotations, const KpSelection *selection, const KpStackTotal *total,
             const char *name)
{
  const KpStackTable *stacks = kp_profile_get_stacks (kp_selection_get_profile (selection));
  g_autoptr (GPtrArray) counted = g_ptr_array_new ();

  for (KpStackId stack = total->stack; stack != KP_STACK_EMPTY;
       stack = kp_stack_table_get_caller (stacks, stack)) {
    const KpFrameId id = kp_stack_table_get_leaf (stacks, stack);
    const KpFunction *function =
        kp_functions_get_for_frame (kp_selection_get_functions (selection), id);
    const KpFrame *frame = kp_stack_table_get_frame (stacks, id);
    KpInstructionShare share = { .address = frame->offset };
    KpAnnotation *self;

    if (!is_called (function, name))
      continue;
    self = get_annotation (annotations, function, frame);
    if (g_ptr_array_find (counted, self, NULL))
      continue;
    g_ptr_array_add (counted, self);
    kp_amount_add (&share.total, total);
    if (stack == total->stack)
      kp_amount_add (&share.self, total);
    kp_amount_merge (&self->self, share.self);
    kp_amount_merge (&self->total, share.total);
    g_array_append_val (self->instructions, share);
  }
}

static int
compare_annotations (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling ((*(KpAnnotation *const *) left)->total.weight_ns,
                             (*(KpAnnotation *const *) right)->total.weight_ns);
}

static void
fail_to_find (const KpSelection *selection, KpEventKind view, const char *name, GError **error)
{
  g_autoptr (GArray) shares = kp_hotspots_by_function (selection, view);
  g_autoptr (GString) similar = g_string_new (NULL);
  guint n_similar = 0;

  for (guint i = 0; i < shares->len && n_similar < MAX_SUGGESTIONS; i++) {
    const char *label = g_array_index (shares, KpFunctionShare, i).function->label;

    if (strcasestr (label, name) != NULL)
      g_string_append_printf (similar, "%s %s", n_similar++ == 0 ? " Similar names:" : ",", label);
  }
  kp_fail (error, KP_ERROR_NOT_FOUND,
           "No sample is in a function '%s'; if it is inlined, annotate its caller, which "
           "'kvmprof report --no-inline' shows.%s",
           name, similar->str);
}

GPtrArray *
kp_annotate (const KpSelection *selection, KpEventKind view, const char *name,
             KpSymbolOrigins *origins, GError **error)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, view);
  g_autoptr (GPtrArray) annotations = g_ptr_array_new_with_free_func (annotation_free);

  for (guint i = 0; i < totals->len; i++)
    if (!((const KpStackTotal *) g_ptr_array_index (totals, i))->is_idle)
      count_stack (annotations, selection, g_ptr_array_index (totals, i), name);
  if (annotations->len == 0) {
    fail_to_find (selection, view, name, error);
    return NULL;
  }
  for (guint i = 0; i < annotations->len; i++) {
    KpAnnotation *self = g_ptr_array_index (annotations, i);

    self->binary =
        kp_binary_files_open (origins, kp_selection_get_profile (selection), self->frame);
    kp_listing_fill (self, kp_finder_get_root (origins->host_finder));
  }
  g_ptr_array_sort (annotations, compare_annotations);
  return g_steal_pointer (&annotations);
}
