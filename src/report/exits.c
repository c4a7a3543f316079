/* The exits: by reason, by vCPU, and by the guest code behind them. */
#include "src/analysis/exits.h"
#include "src/arch/exit-meanings.h"
#include "src/profile/facts.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define HEADLINE_REASONS 3
#define PLACES_PER_REASON 3
#define MAX_PLACES 20 /* In JSON. */

void
kp_text_exits_headline (const KpSelection *selection, GString *out)
{
  g_autoptr (GPtrArray) reasons = kp_exits_measure (selection);
  g_autoptr (GString) costliest = g_string_new (NULL);
  KpHistogram all = { 0 };

  if (reasons == NULL || reasons->len == 0)
    return;
  for (guint i = 0; i < reasons->len; i++)
    kp_histogram_merge (&all, &((const KpExitReason *) g_ptr_array_index (reasons, i))->latency);
  for (guint i = 0; i < MIN (reasons->len, HEADLINE_REASONS); i++) {
    const KpExitReason *reason = g_ptr_array_index (reasons, i);

    g_string_append_printf (costliest, "%s%s %s", i > 0 ? ", " : "", reason->reason,
                            kp_figure_share (reason->latency.sum, all.sum).text);
  }
  kp_layout_paragraph (out, "Exits: %s, taking %s: %s.", kp_figure_count (all.count).text,
                       kp_figure_time (all.sum).text, costliest->str);
}

static void
append_latency (const char *indent, const char *name, const KpHistogram *latency, GString *out)
{
  static const double fractions[] = { 0.5, 0.9, 0.99 };
  g_autofree char *label = kp_label_escape (name);
  g_autofree char *cell = g_strconcat (indent, label, NULL);

  kp_layout_cell (out, cell, 26);
  g_string_append_printf (out, " %12s %9s", kp_figure_count (latency->count).text,
                          kp_figure_time (latency->sum).text);
  for (gsize i = 0; i < G_N_ELEMENTS (fractions); i++) {
    guint64 ns;

    g_string_append_printf (
        out, " %9s",
        kp_histogram_quantile (latency, fractions[i], &ns) ? kp_figure_time (ns).text : "-");
  }
  g_string_append_c (out, '\n');
}

static void
append_place (const KpExitPlace *place, GString *out)
{
  g_autofree char *access =
      place->access != NULL
          ? g_strdup_printf ("  %s 0x%" G_GINT64_MODIFIER "x", place->access, place->address)
          : g_strdup (place->function != NULL ? "  no address" : "  no known place");

  kp_layout_cell (out, access, 26);
  g_string_append_printf (out, " %12s %9s  %s\n", kp_figure_count (place->count).text,
                          kp_figure_time (place->time_ns).text,
                          place->function != NULL ? place->function->label : "");
}

void
kp_text_exits (const KpSelection *selection, GString *out)
{
  g_autoptr (GPtrArray) reasons = kp_exits_measure (selection);
  const gboolean has_places = kp_exits_have_places (selection);

  if (reasons == NULL || reasons->len == 0)
    return;
  g_string_append_printf (out, "\n%-26s %12s %9s %9s %9s %9s\n", "Exits, time on a CPU", "Count",
                          "Time", "p50", "p90", "p99");
  for (guint i = 0; i < reasons->len; i++) {
    const KpExitReason *reason = g_ptr_array_index (reasons, i);

    append_latency ("", reason->reason, &reason->latency, out);
    for (guint j = 0; j < reason->vcpus->len && reason->vcpus->len > 1; j++) {
      const KpTallyTotal *vcpu = g_ptr_array_index (reason->vcpus, j);

      append_latency ("  ", vcpu->thread->name, &vcpu->total, out);
    }
    for (guint j = 0; has_places && j < MIN (reason->places->len, PLACES_PER_REASON); j++)
      append_place (&g_array_index (reason->places, KpExitPlace, j), out);
  }
  if (!has_places)
    kp_layout_paragraph (out, "This older profile shows the exits' places only without filters.");
}

static void
add_exit_place (JsonBuilder *json, const KpExitPlace *place)
{
  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "access", place->access);
  if (place->access != NULL)
    kp_json_add_address (json, "address", place->address);
  else
    kp_json_add_null (json, "address");
  kp_json_add_text (json, "name",
                    place->access != NULL ? kp_exit_address_name (place->access, place->address)
                                          : NULL);
  kp_json_add_text (json, "function", place->function != NULL ? place->function->name : NULL);
  kp_json_add_number (json, "count", place->count);
  kp_json_add_number (json, "time_ns", place->time_ns);
  json_builder_end_object (json);
}

static void
add_other_places (JsonBuilder *json, const GArray *places)
{
  KpAmount others = { 0 };

  for (guint i = MAX_PLACES; i < places->len; i++) {
    const KpExitPlace *place = &g_array_index (places, KpExitPlace, i);

    kp_amount_merge (&others, (KpAmount){ place->count, place->time_ns });
  }
  kp_json_begin_object (json, "other_places");
  kp_json_add_number (json, "count", others.count);
  kp_json_add_number (json, "time_ns", others.weight_ns);
  json_builder_end_object (json);
}

static void
add_exit_reason (JsonBuilder *json, const KpExitReason *reason, const char *isa)
{
  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "reason", reason->reason);
  kp_json_add_text (json, "meaning", kp_exit_reason_explain (reason->reason));
  kp_json_add_text (json, "isa", isa);
  kp_json_add_number (json, "code", reason->code);
  kp_json_add_latency_members (json, &reason->latency);

  kp_json_begin_array (json, "vcpus");
  for (guint i = 0; i < reason->vcpus->len; i++) {
    const KpTallyTotal *vcpu = g_ptr_array_index (reason->vcpus, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_thread_members (json, vcpu->thread);
    kp_json_add_latency_members (json, &vcpu->total);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);

  kp_json_begin_array (json, "places");
  for (guint i = 0; i < MIN (reason->places->len, MAX_PLACES); i++)
    add_exit_place (json, &g_array_index (reason->places, KpExitPlace, i));
  json_builder_end_array (json);
  add_other_places (json, reason->places);
  json_builder_end_object (json);
}

void
kp_json_add_exits (JsonBuilder *json, const KpSelection *selection)
{
  const char *isa = kp_profile_get_fact (kp_selection_get_profile (selection), KP_FACT_EXITS_ISA);
  g_autoptr (GPtrArray) reasons = kp_exits_measure (selection);

  if (reasons == NULL) {
    kp_json_add_null (json, "exits");
    return;
  }
  kp_json_begin_array (json, "exits");
  for (guint i = 0; i < reasons->len; i++)
    add_exit_reason (json, g_ptr_array_index (reasons, i), isa);
  json_builder_end_array (json);
}
