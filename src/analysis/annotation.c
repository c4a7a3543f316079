#include "src/analysis/annotation.h"

#include <string.h>

#include "src/base/compare.h"

#define MAX_SUGGESTIONS 5

static void
annotation_free (gpointer data)
{
  KpAnnotation *self = data;

  g_array_unref (self->instructions);
  g_array_unref (self->lines);
  g_clear_pointer (&self->listing, kp_listing_unref);
  g_free (self);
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
    if (kp_frames_share_function (frame,
                                  ((KpAnnotation *) g_ptr_array_index (annotations, i))->frame))
      return g_ptr_array_index (annotations, i);
  self = g_new (KpAnnotation, 1);
  *self = (KpAnnotation){ function, frame,
                          .instructions = g_array_new (FALSE, FALSE, sizeof (KpInstructionShare)),
                          .lines = g_array_new (FALSE, FALSE, sizeof (KpLineShare)) };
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
    KpInstructionShare share = { .code.address = frame->offset };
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
compare_addresses (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const KpInstructionShare *) right)->code.address,
                             ((const KpInstructionShare *) left)->code.address);
}

static gboolean
ends_at (const GArray *shares, guint64 address)
{
  return shares->len > 0 &&
         g_array_index (shares, KpInstructionShare, shares->len - 1).code.address == address;
}

/* Takes the listing's instructions from @next up to @address, but for undecoded ones before it. */
static void
list_up_to (KpAnnotation *self, guint *next, guint64 address)
{
  const GArray *listed = self->listing->instructions;

  for (; *next < listed->len; (*next)++) {
    const KpInstructionShare share = { g_array_index (listed, KpInstruction, *next) };

    if (share.code.address > address)
      return;
    if (share.code.text != NULL ||
        (share.code.address == address && !ends_at (self->instructions, address)))
      g_array_append_val (self->instructions, share);
  }
}

/* Replaces the entries for stacks with the listing's. A sample that lies beyond the decoded code
 * gets an entry of its own. */
static void
lay_samples (KpAnnotation *self)
{
  g_autoptr (GArray) samples = g_array_copy (self->instructions);
  GArray *shares = g_array_set_size (self->instructions, 0);
  guint next = 0;

  g_array_sort (samples, compare_addresses);
  for (guint i = 0; i < samples->len; i++) {
    const KpInstructionShare *sample = &g_array_index (samples, KpInstructionShare, i);
    const guint64 address = sample->code.address + self->listing->shift;
    KpInstructionShare *target;

    list_up_to (self, &next, address);
    if (shares->len == 0 || (address >= self->listing->decoded_end && !ends_at (shares, address)))
      g_array_append_vals (shares, &(KpInstructionShare){ .code.address = address }, 1);
    target = &g_array_index (shares, KpInstructionShare, shares->len - 1);
    kp_amount_merge (&target->self, sample->self);
    kp_amount_merge (&target->total, sample->total);
  }
  list_up_to (self, &next, G_MAXUINT64);
}

static int
compare_places (const KpSourcePlace *a, const KpSourcePlace *b)
{
  const int order = g_strcmp0 (a->path, b->path);

  return order != 0 ? order : kp_compare_falling (b->line, a->line);
}

static int
compare_lines (gconstpointer left, gconstpointer right)
{
  return compare_places (&((const KpInstructionShare *) left)->code.place,
                         &((const KpInstructionShare *) right)->code.place);
}

static void
sum_lines (KpAnnotation *self)
{
  g_autoptr (GArray) shares = g_array_copy (self->instructions);
  KpLineShare *line = NULL;

  g_array_sort (shares, compare_lines);
  for (guint i = 0; i < shares->len; i++) {
    const KpInstructionShare *share = &g_array_index (shares, KpInstructionShare, i);

    if (share->code.place.path == NULL)
      continue;
    if (line == NULL || compare_places (&line->place, &share->code.place) != 0) {
      g_array_append_vals (self->lines, &(KpLineShare){ share->code.place, share->code.line_text },
                           1);
      line = &g_array_index (self->lines, KpLineShare, self->lines->len - 1);
    }
    kp_amount_merge (&line->self, share->self);
    kp_amount_merge (&line->total, share->total);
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
kp_annotate (const KpSelection *selection, KpEventKind view, const char *name, KpLister *lister,
             GError **error)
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

    self->listing = kp_lister_list (lister, self->frame);
    lay_samples (self);
    sum_lines (self);
  }
  g_ptr_array_sort (annotations, compare_annotations);
  return g_steal_pointer (&annotations);
}
