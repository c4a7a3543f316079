/* Grades the walks that dumping-reader has noted, and prints a score for each process's name. */
#include <stdio.h>
#include <stdlib.h>

#include "src/base/file.h"
#include "tests/vm/grader/rewalk.h"
#include "tests/vm/grader/score.h"
#include "tests/vm/grader/truth.h"

#define COLUMN_WIDTH 70

typedef struct {
  Truth *truth;
  Rewalker *rewalker; /* (nullable) */
  gboolean shows_stacks;
  GHashTable *scores;
} Grader;

static char *
describe (Walked walked, guint depth)
{
  const KpFrame *frame;
  g_autofree char *file = NULL;

  if (depth > walked.frames->len)
    return g_strdup ("");
  if (depth == walked.frames->len)
    return g_strdup_printf ("[%s]", kp_stack_end_id (walked.end));
  frame = &g_array_index (walked.frames, KpFrame, depth);
  file = g_path_get_basename (frame->mapping.path != NULL ? frame->mapping.path : "(no file)");
  return g_strdup_printf ("%s+0x%" G_GINT64_MODIFIER "x in 0x%" G_GINT64_MODIFIER "x %s", file,
                          frame->offset, frame->function_offset,
                          frame->name != NULL ? frame->name : "");
}

static void
show_beside (Walked ours, Walked truth)
{
  for (guint depth = 0; depth <= MAX (ours.frames->len, truth.frames->len); depth++) {
    g_autofree char *left = describe (ours, depth);
    g_autofree char *right = describe (truth, depth);

    g_printerr ("  %-*s | %s\n", COLUMN_WIDTH, left, right);
  }
}

static void
grade_dump (Grader *self, Dump *dump)
{
  g_autoptr (GArray) true_frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  const Walked truth = { true_frames, truth_walk (self->truth, dump, true_frames) };
  Walked ours;
  Grade grade;

  if (self->rewalker != NULL)
    rewalker_walk (self->rewalker, dump);
  ours = (Walked){ dump->frames, dump->end };
  if (!g_hash_table_contains (self->scores, dump->process))
    g_hash_table_insert (self->scores, g_strdup (dump->process), score_new ());
  grade = score_add (g_hash_table_lookup (self->scores, dump->process), ours, truth);
  if (self->shows_stacks && grade != GRADE_WHOLE) {
    g_printerr ("%s in %s, beside the truth:\n", grade_get_name (grade), dump->process);
    show_beside (ours, truth);
  }
}

static void
add_member (gpointer process, gpointer score, gpointer object)
{
  json_object_set_object_member (object, process, score_to_json (score));
}

static void
print_scores (GHashTable *scores)
{
  g_autoptr (JsonNode) root = json_node_new (JSON_NODE_OBJECT);
  g_autofree char *text = NULL;

  json_node_take_object (root, json_object_new ());
  g_hash_table_foreach (scores, add_member, json_node_get_object (root));
  text = json_to_string (root, TRUE);
  puts (text);
}

static gboolean
grade_notes (const char *path, const char *root, gboolean walks_again, gboolean shows_stacks,
             GError **error)
{
  g_autoptr (GBytes) notes = kp_file_load_large (path, NULL, error);
  g_autoptr (Truth) truth = truth_new (root);
  g_autoptr (Rewalker) rewalker = walks_again ? rewalker_new (root) : NULL;
  g_autoptr (GHashTable) scores =
      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, (GDestroyNotify) score_free);
  Grader grader = { truth, rewalker, shows_stacks, scores };

  if (notes == NULL)
    return FALSE;
  for (KpCursor bytes = kp_cursor_for_bytes (notes); kp_cursor_remaining (&bytes) > 0;) {
    g_auto (Dump) dump = { 0 };

    if (!dump_decode (&dump, &bytes))
      return kp_cursor_fail (&bytes, error, "the notes are damaged");
    grade_dump (&grader, &dump);
  }
  print_scores (scores);
  return TRUE;
}

int
main (int argc, char **argv)
{
  gboolean walks_again = FALSE, shows_stacks = FALSE;
  const GOptionEntry entries[] = {
    { "again", 0, 0, G_OPTION_ARG_NONE, &walks_again,
      "Grade the unwinder as it is now built, with every unwind table withheld" },
    { "show", 0, 0, G_OPTION_ARG_NONE, &shows_stacks,
      "Print each stack that is not whole and right beside the truth, on stderr" },
    { NULL },
  };
  g_autoptr (GOptionContext) context = g_option_context_new ("NOTES ROOT");
  g_autoptr (GError) error = NULL;

  g_option_context_add_main_entries (context, entries, NULL);
  if (g_option_context_parse (context, &argc, &argv, &error) && argc == 3 &&
      grade_notes (argv[1], argv[2], walks_again, shows_stacks, &error))
    return EXIT_SUCCESS;
  g_printerr ("grade-walks: %s\n", error != NULL ? error->message : "give it NOTES and ROOT");
  return EXIT_FAILURE;
}
