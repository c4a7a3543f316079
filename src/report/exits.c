/* The exits: by reason, by vCPU, and by the guest code behind them. */
#include "src/analysis/exits.h"
#include "src/arch/exit-meanings.h"
#include "src/profile/facts.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define HEADLINE_REASONS 3
#define PLACES_PER_REASON 2
#define LEAST_PLACE_SHARE 0.02
#define MAX_PLACES 20 /* In JSON. */

static KpHistogram
sum_up (const GPtrArray *reasons)
{
  KpHistogram all = { 0 };

  for (guint i = 0; i < reasons->len; i++)
    kp_histogram_merge (&all, &((const KpExitReason *) g_ptr_array_index (reasons, i))->latency);
  return all;
}

void
kp_text_exits_headline (const KpSelection *selection, GString *out)
{
  g_autoptr (GPtrArray) reasons = kp_exits_measure (selection);
  g_autoptr (GString) costliest = g_string_new (NULL);
  KpHistogram all;

  if (reasons == NULL || reasons->len == 0)
    return;
  all = sum_up (reasons);
  for (guint i = 0; i < MIN (reasons->len, HEADLINE_REASONS); i++) {
    const KpExitReason *reason = g_ptr_array_index (reasons, i);

    g_string_append_printf (costliest, "%s%s %s", i > 0 ? ", " : "", reason->reason,
                            kp_figure_share (reason->latency.sum, all.sum).text);
  }
  kp_layout_paragraph (out, "Exits: %s, taking %s; of that, %s.", kp_figure_count (all.count).text,
                       kp_figure_time (all.sum).text, costliest->str);
}

/* @latency: (nullable) */
static void
append_row (KpAmount amount, const KpHistogram *latency, const char *text, GString *out)
{
  guint64 ns;

  g_string_append_printf (out, "%11s %8s %8s  ", kp_figure_count (amount.count).text,
                          kp_figure_time (amount.weight_ns).text,
                          latency == NULL                              ? ""
                          : kp_histogram_quantile (latency, 0.99, &ns) ? kp_figure_time (ns).text
                                                                       : "-");
  kp_layout_last_cell (out, text);
}

static void
append_reason (const KpExitReason *reason, gboolean has_vcpus, GString *out)
{
  const char *meaning = kp_exit_reason_explain (reason->reason);
  g_autofree char *title =
      g_strconcat (reason->reason, meaning != NULL ? ": " : NULL, meaning, NULL);

  append_row ((KpAmount){ reason->latency.count, reason->latency.sum }, &reason->latency, title,
              out);
  for (guint i = 0; has_vcpus && reason->vcpus->len > 1 && i < reason->vcpus->len; i++) {
    const KpTallyTotal *vcpu = g_ptr_array_index (reason->vcpus, i);
    g_autofree char *name = g_strconcat ("  on ", kp_thread_get_label (vcpu->thread), NULL);

    append_row ((KpAmount){ vcpu->total.count, vcpu->total.sum }, &vcpu->total, name, out);
  }
}

static gboolean
is_known (const KpExitPlace *place)
{
  return place->access != NULL || place->function != NULL;
}

static void
append_place (const KpExitPlace *place, GString *out)
{
  g_autofree char *address =
      place->access != NULL ? kp_exit_address_describe (place->access, place->address) : NULL;
  g_autoptr (GString) text = g_string_new (is_known (place) ? " " : "  at no known place");

  if (address != NULL)
    g_string_append_printf (text, " %s", address);
  if (place->function != NULL)
    g_string_append_printf (text, " in %s", place->function->label);
  append_row ((KpAmount){ place->count, place->time_ns }, NULL, text->str, out);
}

/* Returns: how many it leaves out. */
static guint
append_places (const GArray *places, guint max_rows, guint64 least_ns, GString *out)
{
  guint n_shown = 0;

  if (places->len == 1 && !is_known (&g_array_index (places, KpExitPlace, 0)))
    return 0;
  for (guint i = 0; i < places->len && n_shown < max_rows; i++) {
    if (g_array_index (places, KpExitPlace, i).time_ns >= least_ns) {
      append_place (&g_array_index (places, KpExitPlace, i), out);
      n_shown++;
    }
  }
  return places->len - n_shown;
}

void
kp_text_exits (const KpSelection *selection, guint max_rows, GString *out)
{
  g_autoptr (GPtrArray) reasons = kp_exits_measure (selection);
  const gboolean is_full = max_rows == KP_ALL_ROWS;
  guint64 least_ns;
  guint n_left_out = 0;

  if (reasons == NULL || reasons->len == 0)
    return;
  least_ns = is_full ? 0 : kp_figure_round (LEAST_PLACE_SHARE * (double) sum_up (reasons).sum);
  kp_layout_title (out, "Exits from the guest, with the host's CPU time for them");
  g_string_append_printf (out, "%11s %8s %8s  %s\n", "Count", "Time", "p99",
                          "Reason, and where in the guest");
  for (guint i = 0; i < MIN (reasons->len, max_rows); i++) {
    const KpExitReason *reason = g_ptr_array_index (reasons, i);

    append_reason (reason, is_full, out);
    n_left_out +=
        append_places (reason->places, is_full ? KP_ALL_ROWS : PLACES_PER_REASON, least_ns, out);
  }
  kp_layout_left_out (out, n_left_out + kp_excess (reasons->len, max_rows), 0, "row");
  if (!kp_exits_have_places (selection))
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
