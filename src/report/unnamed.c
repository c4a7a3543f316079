/* The code that has no name, and how to get one for it. */
#include "src/analysis/unnamed.h"
#include "src/base/text.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define NOTE_LEAST_PERCENT 10

static const char *
name_file (const KpFrame *frame)
{
  if (kp_frame_is_jit (frame))
    return "JIT code";
  return frame->mapping.path != NULL ? frame->mapping.path : "no file";
}

/* On one line, however long, so that it can be pasted. */
static void
append_line (const char *indent, const char *raw, GString *out)
{
  g_autofree char *text = kp_text_escape (raw, NULL);

  g_string_append_printf (out, "%s%s\n", indent, text);
}

static void
append_fetch_command (const KpSelection *selection, const KpAdvice *advice, GString *out)
{
  g_autofree char *path = kp_text_quote_profile (selection);
  g_autofree char *command = g_strdup_printf ("kvmprof report %s --debuginfod", path);

  if (advice->server != NULL)
    g_string_append_printf (out, "    DEBUGINFOD_URLS=%s \\\n", advice->server);
  append_line (advice->server != NULL ? "      " : "    ", command, out);
}

/* Returns: (transfer full): the remedy, as the second choice if there is a first. */
static char *
word_remedy (const KpAdvice *advice)
{
  return advice->is_fetchable
             ? g_strdup_printf ("Or %c%s", g_ascii_tolower (advice->remedy[0]), advice->remedy + 1)
             : g_strdup (advice->remedy);
}

/* @has_fetched: (inout): whether an earlier file had the command that fetches for all. */
static void
append_advice (const KpSelection *selection, const KpUnnamedFile *file, gboolean *has_fetched,
               GString *out)
{
  const KpAdvice *advice = file->advice;
  g_autofree char *remedy = NULL;

  if (advice == NULL || (advice->is_fetchable && *has_fetched))
    return;
  if (advice->is_fetchable) {
    g_string_append (out, "  To fetch names for the host's files from a debuginfod server:\n");
    append_fetch_command (selection, advice, out);
    *has_fetched = TRUE;
  }
  remedy = word_remedy (advice);
  kp_layout_paragraph (out, "  %s%s", remedy, advice->command != NULL ? ":" : ".");
  if (advice->command != NULL)
    append_line ("    ", advice->command, out);
  else if (file->frame->mapping.build_id != NULL)
    append_line ("  Build ID: ", file->frame->mapping.build_id, out);
}

void
kp_text_unnamed (const KpSelection *selection, KpEventKind view, guint max_rows, GString *out)
{
  g_autoptr (GArray) files = kp_unnamed_files (selection, view);
  const guint64 whole_ns = kp_hotspots_sum_busy_ns (selection, view);
  g_autofree char *whole = kp_text_describe_whole (selection, view);
  gboolean has_fetched = FALSE;

  if (files->len == 0)
    return;
  kp_layout_title (out, "Code without names, as shares of %s", whole);
  g_string_append_printf (out, "%6s %6s  %s\n", "Self", "Total", "File");
  for (guint i = 0; i < MIN (files->len, max_rows); i++) {
    const KpUnnamedFile *file = &g_array_index (files, KpUnnamedFile, i);
    g_autofree char *title =
        g_strdup_printf ("%s (%s)", name_file (file->frame), kp_layer_id (file->frame->layer));

    g_string_append_printf (out, "%6s %6s", kp_figure_share (file->self.weight_ns, whole_ns).text,
                            kp_figure_share (file->total.weight_ns, whole_ns).text);
    append_line ("  ", title, out);
    append_advice (selection, file, &has_fetched, out);
  }
  kp_layout_left_out (out, files->len, max_rows, "file");
}

void
kp_text_unnamed_headline (const KpSelection *selection, GString *out)
{
  g_autoptr (GArray) files = kp_unnamed_files (selection, KP_EVENT_CPU);
  const guint64 whole_ns = kp_hotspots_sum_busy_ns (selection, KP_EVENT_CPU);

  for (guint i = 0; i < files->len; i++) {
    const KpUnnamedFile *file = &g_array_index (files, KpUnnamedFile, i);

    if (file->self.weight_ns >= whole_ns / 100 * NOTE_LEAST_PERCENT && file->advice != NULL &&
        file->advice->is_fetchable) {
      kp_layout_paragraph (out, "Note: %s of the time is in code without names. To fetch them:",
                           kp_figure_share (file->self.weight_ns, whole_ns).text);
      append_fetch_command (selection, file->advice, out);
      return;
    }
  }
}

/* JSON and the page travel without the profile, so they don't quote its path.
 * Returns: (transfer full) (nullable) */
static char *
word_all_remedies (const KpAdvice *advice)
{
  g_autofree char *remedy = word_remedy (advice);

  if (!advice->is_fetchable)
    return g_steal_pointer (&remedy);
  return g_strdup_printf ("Add --debuginfod to fetch its debug file%s%s. %s",
                          advice->server != NULL ? ", with DEBUGINFOD_URLS=" : "",
                          advice->server != NULL ? advice->server : "", remedy);
}

void
kp_json_add_unnamed (JsonBuilder *json, const KpSelection *selection, KpEventKind view)
{
  g_autoptr (GArray) files = kp_unnamed_files (selection, view);

  kp_json_begin_array (json, "unnamed");
  for (guint i = 0; i < files->len; i++) {
    const KpUnnamedFile *file = &g_array_index (files, KpUnnamedFile, i);
    const KpAdvice advice = file->advice != NULL ? *file->advice : (KpAdvice){ NULL };
    g_autofree char *remedy = word_all_remedies (&advice);

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "layer", kp_layer_id (file->frame->layer));
    kp_json_add_text (json, "path", file->frame->mapping.path);
    kp_json_add_text (json, "build_id", file->frame->mapping.build_id);
    kp_json_add_amounts (json, selection, file->self, file->total);
    kp_json_add_text (json, "remedy", remedy);
    kp_json_add_text (json, "command", advice.command);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}
