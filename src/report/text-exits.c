/* The exits: by reason, by vCPU, and by the guest code behind them. */
#include "src/analysis/exits.h"
#include "src/report/layout.h"
#include "src/report/text-sections.h"

#define HEADLINE_REASONS 3
#define PLACES_PER_REASON 3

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
