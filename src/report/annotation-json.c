#include "src/report/annotation.h"
#include "src/report/json-builder.h"
#include "src/report/report.h"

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
    kp_json_add_address (json, "address", share->address);
    kp_json_add_text (json, "text", share->text);
    kp_json_add_source_members (json, &share->place);
    kp_json_add_text (json, "inlined", share->inner.function);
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
    kp_json_add_text (json, "note", annotation->lack);
    add_lines (json, selection, annotation->lines);
    add_instructions (json, selection, annotation->instructions);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
  kp_json_finish (json, out);
}
