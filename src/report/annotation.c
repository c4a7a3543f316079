/* A function's source lines and instructions, with their shares. */
#include "src/report/annotation.h"
#include "src/base/text.h"
#include "src/report/json-builder.h"
#include "src/report/layout.h"
#include "src/report/report.h"

#define INSTRUCTION_WIDTH 36

static void
append_shares (const KpAnnotation *annotation, KpAmount self, KpAmount total, GString *out)
{
  const guint64 whole_ns = annotation->total.weight_ns;

  g_string_append_printf (out, "%6s %6s  ",
                          self.count > 0 ? kp_figure_share (self.weight_ns, whole_ns).text : "",
                          total.count > 0 ? kp_figure_share (total.weight_ns, whole_ns).text : "");
}

static void
append_escaped (const char *raw, GString *out)
{
  g_auto (GStrv) pieces = g_strsplit (raw, "\t", -1);
  g_autofree char *spaced = g_strjoinv ("    ", pieces);
  g_autofree char *text = kp_text_escape (spaced, NULL);

  g_string_append (out, text);
}

static void
append_lines (const KpAnnotation *annotation, GString *out)
{
  const char *path = NULL;

  for (guint i = 0; i < annotation->lines->len; i++) {
    const KpLineShare *line = &g_array_index (annotation->lines, KpLineShare, i);

    if (line->text == NULL && line->total.count == 0)
      continue;
    if (g_strcmp0 (path, line->place.path) != 0) {
      path = line->place.path;
      g_string_append_printf (out, "\n%6s %6s  ", "Self", "Total");
      append_escaped (path, out);
      g_string_append (out, line->text != NULL ? "\n" : " (not shown)\n");
    }
    append_shares (annotation, line->self, line->total, out);
    g_string_append_printf (out, "%5u%s", line->place.line, line->text != NULL ? "  " : "");
    append_escaped (line->text != NULL ? line->text : "", out);
    g_string_append_c (out, '\n');
  }
}

static void
describe_origin (const KpInstructionShare *share, GString *origin)
{
  g_string_truncate (origin, 0);
  if (share->code.place.path != NULL)
    g_string_append_printf (origin, "line %u", share->code.place.line);
  if (share->code.inlined != NULL)
    g_string_append_printf (origin, ", in %s", share->code.inlined);
}

static void
append_instructions (const KpAnnotation *annotation, GString *out)
{
  g_autoptr (GString) origin = g_string_new (NULL);
  g_autofree char *previous = NULL;

  g_string_append_printf (out, "\n%6s %6s  %s\n", "Self", "Total",
                          kp_listing_is_placed (annotation->listing) ? "Address" : "Offset");
  for (guint i = 0; i < annotation->instructions->len; i++) {
    const KpInstructionShare *share =
        &g_array_index (annotation->instructions, KpInstructionShare, i);
    gboolean has_moved;

    describe_origin (share, origin);
    has_moved = origin->len > 0 && g_strcmp0 (origin->str, previous) != 0;
    append_shares (annotation, share->self, share->total, out);
    g_string_append_printf (out, "%8" G_GINT64_MODIFIER "x", share->code.address);
    if (share->code.text != NULL) {
      /* It may come from an archive. */
      g_autofree char *text = kp_text_escape (share->code.text, NULL);

      g_string_append_printf (out, "  %-*s", has_moved ? INSTRUCTION_WIDTH : 0, text);
    }
    if (has_moved) {
      g_string_append (out, " # ");
      append_escaped (origin->str, out);
    }
    g_string_append_c (out, '\n');
    g_free (previous);
    previous = g_strdup (origin->str);
  }
}

void
kp_report_annotations_text (const KpSelection *selection, KpEventKind view,
                            const GPtrArray *annotations, GString *out)
{
  const guint64 whole_ns = kp_hotspots_sum_busy_ns (selection, view);

  for (guint i = 0; i < annotations->len; i++) {
    const KpAnnotation *annotation = g_ptr_array_index (annotations, i);
    const KpFunction *function = annotation->function;
    const char *lack = kp_listing_describe_lack (annotation->listing);

    g_string_append_printf (out, "%s%s in %s\n", i > 0 ? "\n" : "", function->label,
                            function->module != NULL ? function->module : "no file");
    kp_layout_paragraph (out,
                         "%s of the profile itself, and %s with its callees. The shares below are "
                         "of those %s samples.",
                         kp_figure_share (annotation->self.weight_ns, whole_ns).text,
                         kp_figure_share (annotation->total.weight_ns, whole_ns).text,
                         kp_figure_count (annotation->total.count).text);
    if (lack != NULL)
      kp_layout_paragraph (out, "Note: %s", lack);
    append_lines (annotation, out);
    append_instructions (annotation, out);
  }
}

static void
add_lines (JsonBuilder *json, const KpSelection *selection, const GArray *lines)
{
  kp_json_begin_array (json, "lines");
  for (guint i = 0; i < lines->len; i++) {
    const KpLineShare *line = &g_array_index (lines, KpLineShare, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_source_members (json, &line->place);
    kp_json_add_text (json, "text", line->text);
    kp_json_add_amounts (json, selection, line->self, line->total);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}

static void
add_instructions (JsonBuilder *json, const KpSelection *selection, const GArray *instructions)
{
  kp_json_begin_array (json, "instructions");
  for (guint i = 0; i < instructions->len; i++) {
    const KpInstructionShare *share = &g_array_index (instructions, KpInstructionShare, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_address (json, "address", share->code.address);
    kp_json_add_text (json, "text", share->code.text);
    kp_json_add_source_members (json, &share->code.place);
    kp_json_add_text (json, "inlined", share->code.inlined);
    kp_json_add_amounts (json, selection, share->self, share->total);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}

void
kp_report_annotations_json (const KpSelection *selection, KpEventKind view,
                            const GPtrArray *annotations, GString *out)
{
  g_autoptr (JsonBuilder) json = kp_json_new ();

  kp_json_add_text (json, "view", kp_report_view_name (view));
  kp_json_begin_array (json, "functions");
  for (guint i = 0; i < annotations->len; i++) {
    const KpAnnotation *annotation = g_ptr_array_index (annotations, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "name", annotation->function->name);
    kp_json_add_text (json, "layer", kp_layer_id (annotation->frame->layer));
    kp_json_add_text (json, "module", annotation->function->module);
    kp_json_add_amounts (json, selection, annotation->self, annotation->total);
    kp_json_add_text (json, "note", kp_listing_describe_lack (annotation->listing));
    add_lines (json, selection, annotation->lines);
    add_instructions (json, selection, annotation->instructions);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
  kp_json_finish (json, out);
}
