/* What kvmprof itself cost, and what it shed to keep that down. */
#include "src/report/layout.h"
#include "src/report/sections.h"

/* A share of one CPU may pass 100%. */
static double
get_percent (const KpFindings *findings, guint64 time_ns)
{
  return 100.0 * (double) time_ns /
         (double) MAX (kp_selection_get_measured_ns (findings->selection), 1);
}

static void
describe_shedding (const KpFindings *findings, GString *text)
{
  static const char *const nouns[KP_N_SHEDDABLES] = {
    [KP_SHED_WAIT_STACKS] = "stacks of waits",
    [KP_SHED_WAITS] = "short waits",
    [KP_SHED_EXITS] = "exits",
    [KP_SHED_TICKS] = "samples",
  };
  const KpOwnCost *cost = &findings->cost;
  g_autoptr (GString) list = g_string_new (NULL);

  for (KpSheddable detail = 0; detail < KP_N_SHEDDABLES; detail++)
    if (cost->shed[detail].time_ns > 0)
      g_string_append_printf (list, "%s1 in %" G_GUINT64_FORMAT " %s", list->len > 0 ? ", " : "",
                              cost->shed[detail].most_stride, nouns[detail]);
  if (list->len > 0)
    g_string_append_printf (text, " For its budget of %.3g%% it shed detail, keeping as few as %s.",
                            get_percent (findings, cost->allowed_ns), list->str);
  else if (cost->allowed_ns > 0 && !cost->is_shared &&
           cost->recorder_ns + cost->reader_ns + cost->bpf_ns > cost->allowed_ns)
    g_string_append_printf (text, " Budget: %.3g%%.", get_percent (findings, cost->allowed_ns));
}

static char *
describe_cost (const KpFindings *findings)
{
  const KpOwnCost *cost = &findings->cost;
  GString *text = g_string_new (NULL);

  if (!cost->has_cpu_times) {
    g_string_printf (text, "kvmprof's own cost wasn't measured");
    if (cost->queued_ns > 0)
      g_string_append_printf (text, "; the VM's threads queued behind it for %s",
                              kp_figure_time (cost->queued_ns).text);
  } else {
    g_string_printf (text, "kvmprof took, of one CPU%s: recorder %.1f%%, reader %.1f%%, BPF ",
                     cost->is_shared ? ", for all VMs" : "",
                     get_percent (findings, cost->recorder_ns),
                     get_percent (findings, cost->reader_ns));
    if (cost->has_bpf_time)
      g_string_append_printf (text, "%.1f%%", get_percent (findings, cost->bpf_ns));
    else
      g_string_append (text, "unmeasured");
  }
  describe_shedding (findings, g_string_append_c (text, '.'));
  return g_string_free (text, FALSE);
}

void
kp_text_own_cost (const KpFindings *findings, GString *out)
{
  g_autofree char *line = describe_cost (findings);

  kp_layout_paragraph (out, "%s", line);
}

void
kp_json_add_own_cost (JsonBuilder *json, const KpFindings *findings)
{
  const KpOwnCost *cost = &findings->cost;
  g_autofree char *summary = describe_cost (findings);

  kp_json_begin_object (json, "overhead");
  kp_json_add_text (json, "summary", summary);
  kp_json_add_measure (json, "recorder_ns", cost->has_cpu_times, cost->recorder_ns);
  kp_json_add_measure (json, "reader_ns", cost->has_cpu_times, cost->reader_ns);
  kp_json_add_measure (json, "bpf_ns", cost->has_bpf_time, cost->bpf_ns);
  kp_json_add_measure (json, "queued_ns", findings->harm.has_stops, cost->queued_ns);
  kp_json_add_boolean (json, "shared", cost->is_shared);
  kp_json_add_measure (json, "allowed_ns", cost->allowed_ns > 0, cost->allowed_ns);
  kp_json_begin_array (json, "shed");
  for (KpSheddable detail = 0; detail < KP_N_SHEDDABLES; detail++) {
    if (cost->shed[detail].time_ns == 0)
      continue;
    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "detail", kp_sheddable_id (detail));
    kp_json_add_number (json, "time_ns", cost->shed[detail].time_ns);
    kp_json_add_number (json, "most_stride", cost->shed[detail].most_stride);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
  json_builder_end_object (json);
}
