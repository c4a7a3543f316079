#include "tests/vm/grader/score.h"

#include "src/profile/frame.h"

struct _Score {
  guint n_graded[N_GRADES];
  guint n_cut[KP_N_STACK_ENDS];
  guint n_nameless;
  guint n_right_starts;
  GHashTable *first_starts; /* From a nameless function's true label to the START it first got. */
  GHashTable *split_functions; /* The labels of those that got another too. */
};

Score *
score_new (void)
{
  Score *self = g_new0 (Score, 1);

  self->first_starts = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  self->split_functions = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  return self;
}

void
score_free (Score *self)
{
  g_hash_table_unref (self->first_starts);
  g_hash_table_unref (self->split_functions);
  g_free (self);
}

const char *
grade_get_name (Grade grade)
{
  static const char *const names[] = { "whole", "cut", "wrong", "ungraded" };

  return names[grade];
}

static const KpFrame *
get_frame (Walked walked, guint depth)
{
  return &g_array_index (walked.frames, KpFrame, depth);
}

/* No call precedes a signal's trampoline, so its first byte and the one before are the same place.
 * A name may be an alias of the true one, but then it has the same start. */
static gboolean
is_right (const KpFrame *ours, const KpFrame *truth)
{
  const gboolean is_planted = truth->offset == truth->function_offset;

  return g_strcmp0 (ours->mapping.path, truth->mapping.path) == 0 &&
         (ours->mapping.build_id == NULL ||
          g_strcmp0 (ours->mapping.build_id, truth->mapping.build_id) == 0) &&
         (ours->offset == truth->offset || (is_planted && ours->offset + 1 == truth->offset)) &&
         (ours->name == NULL || ours->function_offset == truth->function_offset ||
          g_strcmp0 (ours->name, truth->name) == 0);
}

/* Where either side lacked the file, its frame has at most a place in it. */
static gboolean
is_comparable (const KpFrame *ours, const KpFrame *truth)
{
  return ours->mapping.path != NULL && ours->mapping.section == NULL &&
         truth->mapping.section == NULL;
}

static void
add_start (Score *self, const KpFrame *ours, const KpFrame *truth)
{
  g_autofree char *label =
      g_strdup_printf ("%s+%" G_GINT64_MODIFIER "x", truth->mapping.path, truth->function_offset);
  gpointer start = GSIZE_TO_POINTER (ours->function_offset), first;

  self->n_nameless++;
  self->n_right_starts += ours->function_offset == truth->function_offset;
  if (!g_hash_table_lookup_extended (self->first_starts, label, NULL, &first))
    g_hash_table_insert (self->first_starts, g_steal_pointer (&label), start);
  else if (first != start)
    g_hash_table_add (self->split_functions, g_steal_pointer (&label));
}

static Grade
compare (Score *self, Walked ours, Walked truth)
{
  for (guint depth = 0; depth < ours.frames->len; depth++) {
    if (depth == truth.frames->len)
      return truth.end == KP_STACK_WHOLE ? GRADE_WRONG : GRADE_UNGRADED;
    if (!is_comparable (get_frame (ours, depth), get_frame (truth, depth)))
      return ours.end == KP_STACK_WHOLE ? GRADE_UNGRADED : GRADE_CUT;
    if (!is_right (get_frame (ours, depth), get_frame (truth, depth)))
      return GRADE_WRONG;
    if (kp_frame_is_nameless (get_frame (ours, depth)))
      add_start (self, get_frame (ours, depth), get_frame (truth, depth));
  }
  if (ours.end != KP_STACK_WHOLE)
    return GRADE_CUT;
  if (ours.frames->len < truth.frames->len)
    return GRADE_WRONG;
  return truth.end == KP_STACK_WHOLE ? GRADE_WHOLE : GRADE_UNGRADED;
}

Grade
score_add (Score *self, Walked ours, Walked truth)
{
  const Grade grade = compare (self, ours, truth);

  self->n_graded[grade]++;
  self->n_cut[ours.end] += grade == GRADE_CUT;
  return grade;
}

JsonObject *
score_to_json (const Score *self)
{
  JsonObject *object = json_object_new (), *reasons = json_object_new ();
  guint n_samples = 0;

  for (Grade grade = 0; grade < N_GRADES; grade++) {
    json_object_set_int_member (object, grade_get_name (grade), self->n_graded[grade]);
    n_samples += self->n_graded[grade];
  }
  json_object_set_int_member (object, "samples", n_samples);
  for (KpStackEnd end = 0; end < KP_N_STACK_ENDS; end++)
    if (self->n_cut[end] > 0)
      json_object_set_int_member (reasons, kp_stack_end_id (end), self->n_cut[end]);
  json_object_set_object_member (object, "reasons", reasons);

  json_object_set_int_member (object, "nameless_frames", self->n_nameless);
  if (self->n_nameless > 0)
    json_object_set_double_member (object, "right_start_share",
                                   (double) self->n_right_starts / self->n_nameless);
  json_object_set_int_member (object, "nameless_functions", g_hash_table_size (self->first_starts));
  json_object_set_int_member (object, "split_functions", g_hash_table_size (self->split_functions));
  return object;
}
