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

void
kp_text_unnamed (const KpSelection *selection, KpEventKind view, guint max_rows, GString *out)
{
  g_autoptr (GArray) files = kp_unnamed_files (selection, view);
  const guint64 whole_ns = kp_hotspots_sum_busy_ns (selection, view);

  if (files->len > 0)
    g_string_append_printf (out, "\n%6s %6s  %s\n", "Self", "Total", "Code without names");
  for (guint i = 0; i < MIN (files->len, max_rows); i++) {
    const KpUnnamedFile *file = &g_array_index (files, KpUnnamedFile, i);
    g_autofree char *title =
        g_strdup_printf ("%s (%s)", name_file (file->frame), kp_layer_id (file->frame->layer));

    g_string_append_printf (out, "%6s %6s", kp_figure_share (file->self.weight_ns, whole_ns).text,
                            kp_figure_share (file->total.weight_ns, whole_ns).text);
    append_line ("  ", title, out);
    if (file->frame->mapping.build_id != NULL)
      append_line ("  Build ID: ", file->frame->mapping.build_id, out);
    if (file->advice != NULL)
      kp_layout_paragraph (out, "  %s.", file->advice->remedy);
    if (file->advice != NULL && file->advice->command != NULL)
      append_line ("    ", file->advice->command, out);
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
        file->advice->command != NULL) {
      kp_layout_paragraph (out, "Note: %s of the time is in nameless code; %s",
                           kp_figure_share (file->self.weight_ns, whole_ns).text,
                           file->advice->command);
      return;
    }
  }
}

void
kp_json_add_unnamed (JsonBuilder *json, const KpSelection *selection, KpEventKind view)
{
  g_autoptr (GArray) files = kp_unnamed_files (selection, view);

  kp_json_begin_array (json, "unnamed");
  for (guint i = 0; i < files->len; i++) {
    const KpUnnamedFile *file = &g_array_index (files, KpUnnamedFile, i);
    const KpAdvice advice = file->advice != NULL ? *file->advice : (KpAdvice){ NULL };

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "layer", kp_layer_id (file->frame->layer));
    kp_json_add_text (json, "path", file->frame->mapping.path);
    kp_json_add_text (json, "build_id", file->frame->mapping.build_id);
    kp_json_add_amounts (json, selection, file->self, file->total);
    kp_json_add_text (json, "remedy", advice.remedy);
    kp_json_add_text (json, "command", advice.command);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}
