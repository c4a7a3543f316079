#include "src/report/json-builder.h"

#include <math.h>

#include "src/base/text.h"

static JsonBuilder *
member (JsonBuilder *json, const char *key)
{
  g_autofree char *escaped = key != NULL ? kp_text_escape (key, NULL) : NULL;

  return escaped != NULL ? json_builder_set_member_name (json, escaped) : json;
}

JsonBuilder *
kp_json_new (void)
{
  JsonBuilder *json = json_builder_begin_object (json_builder_new ());

  kp_json_add_number (json, "schema_version", KP_JSON_SCHEMA_VERSION);
  return json;
}

void
kp_json_finish (JsonBuilder *json, GString *out)
{
  g_autoptr (JsonNode) root = json_builder_get_root (json_builder_end_object (json));
  g_autofree char *text = json_to_string (root, TRUE);

  g_string_append (out, text);
  g_string_append_c (out, '\n');
}

void
kp_json_begin_object (JsonBuilder *json, const char *key)
{
  json_builder_begin_object (member (json, key));
}

void
kp_json_begin_array (JsonBuilder *json, const char *key)
{
  json_builder_begin_array (member (json, key));
}

void
kp_json_add_null (JsonBuilder *json, const char *key)
{
  json_builder_add_null_value (member (json, key));
}

void
kp_json_add_number (JsonBuilder *json, const char *key, guint64 value)
{
  json_builder_add_int_value (member (json, key), (gint64) MIN (value, G_MAXINT64));
}

void
kp_json_add_boolean (JsonBuilder *json, const char *key, gboolean value)
{
  json_builder_add_boolean_value (member (json, key), value);
}

void
kp_json_add_address (JsonBuilder *json, const char *key, guint64 value)
{
  g_autofree char *text = g_strdup_printf ("0x%" G_GINT64_MODIFIER "x", value);

  kp_json_add_text (json, key, text);
}

void
kp_json_add_measure (JsonBuilder *json, const char *key, gboolean is_measured, guint64 value)
{
  if (is_measured)
    kp_json_add_number (json, key, value);
  else
    kp_json_add_null (json, key);
}

void
kp_json_add_ratio (JsonBuilder *json, const char *key, gboolean is_measured, guint64 part,
                   guint64 whole)
{
  if (is_measured && whole > 0)
    json_builder_add_double_value (member (json, key),
                                   round (1024.0 * (double) part / (double) whole) / 1024);
  else
    kp_json_add_null (json, key);
}

void
kp_json_add_text (JsonBuilder *json, const char *key, const char *text)
{
  g_autofree char *escaped = text != NULL ? kp_text_escape (text, NULL) : NULL;

  if (escaped != NULL)
    json_builder_add_string_value (member (json, key), escaped);
  else
    kp_json_add_null (json, key);
}

void
kp_json_add_tenancy_members (JsonBuilder *json, const KpTenancy *tenancy)
{
  kp_json_add_text (json, "platform", tenancy->platform);
  kp_json_add_text (json, "platform_id", tenancy->id);
  kp_json_add_text (json, "owner", tenancy->owner);
  kp_json_add_text (json, "flavor", tenancy->flavor);
}

void
kp_json_add_thread_members (JsonBuilder *json, const KpThread *thread)
{
  kp_json_add_number (json, "tid", thread->tid);
  kp_json_add_text (json, "name", thread->name);
  kp_json_add_text (json, "label", kp_thread_get_label (thread));
  kp_json_add_text (json, "role", kp_role_name (thread->role));
}

void
kp_json_add_stack (JsonBuilder *json, const char *key, const KpSelection *selection,
                   KpStackId stack)
{
  const KpFunction *path[KP_STACK_MAX_DEPTH];
  const guint depth = kp_functions_unfold (kp_selection_get_functions (selection), stack, path);

  kp_json_begin_array (json, key);
  for (guint i = 0; i < depth; i++)
    kp_json_add_text (json, NULL, path[i]->label);
  json_builder_end_array (json);
}

void
kp_json_add_latency_members (JsonBuilder *json, const KpHistogram *latency)
{
  static const struct {
    const char *key;
    double fraction;
  } percentiles[] = { { "p50_ns", 0.5 }, { "p90_ns", 0.9 }, { "p99_ns", 0.99 } };

  kp_json_add_number (json, "count", latency->count);
  kp_json_add_number (json, "time_ns", latency->sum);
  for (gsize i = 0; i < G_N_ELEMENTS (percentiles); i++) {
    guint64 ns = 0;
    const gboolean is_measured = kp_histogram_quantile (latency, percentiles[i].fraction, &ns);

    kp_json_add_measure (json, percentiles[i].key, is_measured, ns);
  }
  kp_json_add_buckets (json, "latencies", "from_ns", latency);
}

void
kp_json_add_source_members (JsonBuilder *json, const KpSourcePlace *source)
{
  kp_json_add_text (json, "file", source->path);
  kp_json_add_measure (json, "line", source->path != NULL, source->line);
}

void
kp_json_add_amounts (JsonBuilder *json, const KpSelection *selection, KpAmount self, KpAmount total)
{
  const gboolean is_timed = kp_profile_weighs_time (kp_selection_get_profile (selection));

  kp_json_add_number (json, "self", self.count);
  kp_json_add_number (json, "total", total.count);
  kp_json_add_measure (json, "self_ns", is_timed, self.weight_ns);
  kp_json_add_measure (json, "total_ns", is_timed, total.weight_ns);
  kp_json_add_number (json, "self_weight", self.weight_ns);
  kp_json_add_number (json, "total_weight", total.weight_ns);
}

void
kp_json_add_buckets (JsonBuilder *json, const char *key, const char *floor_key,
                     const KpHistogram *histogram)
{
  kp_json_begin_array (json, key);
  for (guint i = 0; i < KP_HISTOGRAM_BUCKETS && histogram->sum > 0; i++) {
    if (histogram->buckets[i] == 0)
      continue;
    kp_json_begin_object (json, NULL);
    kp_json_add_number (json, floor_key, kp_histogram_bucket_floor (i));
    kp_json_add_number (json, "count", histogram->buckets[i]);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}

void
kp_json_append_text (GString *out, const char *text)
{
  g_autofree char *escaped = kp_text_escape (text, NULL);
  g_autoptr (JsonNode) node = json_node_init_string (json_node_alloc (), escaped);
  g_autofree char *quoted = json_to_string (node, FALSE);

  g_string_append (out, quoted);
}
