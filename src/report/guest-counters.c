/* What the guest's kernel counted of itself. */
#include "src/analysis/guest-counters.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define PATH_WIDTH 28

/* Less than this share of the time without an answer isn't worth a word. */
#define FAIR_SHORTFALL 0.05

typedef struct {
  KpGuestCounter counter;
  const char *words; /* They follow its figure. */
} Clause;

#define CLAUSES(...)                                                                               \
  (const Clause[])                                                                                 \
  {                                                                                                \
    __VA_ARGS__,                                                                                   \
    {                                                                                              \
      KP_N_GUEST_COUNTERS                                                                          \
    }                                                                                              \
  }

char *
kp_text_describe_coverage (const KpSelection *selection, guint64 covered_ns)
{
  return (double) covered_ns <
                 (1 - FAIR_SHORTFALL) * (double) kp_selection_get_measured_ns (selection)
             ? g_strdup_printf (", for only %s of the time", kp_figure_time (covered_ns).text)
             : g_strdup ("");
}

/* Steal is summed over the vCPUs, and pressure is their mean. */
static KpFigure
format_counter (const KpGuestCounters *counters, KpGuestCounter counter)
{
  const KpCounterKind *kind = &kp_guest_counter_kinds[counter];
  const guint64 value = kp_guest_counters_get (counters, counter);
  const guint64 whole_ns =
      counters->covered_ns * (counter == KP_COUNTER_STEAL
                                  ? MAX (kp_guest_counters_get (counters, KP_COUNTER_CPUS), 1)
                                  : 1);
  KpFigure mean;

  if (kind->unit == KP_IN_NS)
    return kp_figure_share (MIN (value, whole_ns), whole_ns);
  if (kind->unit == KP_IN_PAGES)
    return kp_figure_bytes (value);
  if (!kind->is_level || counter == KP_COUNTER_CPUS)
    return kp_figure_count (value);
  g_ascii_formatd (mean.text, sizeof mean.text, "%.1f", counters->values[counter]);
  return mean;
}

static void
append_line (const KpGuestCounters *counters, const char *title, const Clause *clauses,
             GString *out)
{
  g_autoptr (GString) line = g_string_new (NULL);

  for (; clauses->counter != KP_N_GUEST_COUNTERS; clauses++)
    if (kp_guest_counters_have (counters, clauses->counter))
      g_string_append_printf (line, "%s%s %s", line->len > 0 ? ", " : "",
                              format_counter (counters, clauses->counter).text, clauses->words);
  kp_layout_paragraph (out, "  %s: %s.", title, line->len > 0 ? line->str : "not kept");
}

static const char *
show_if (guint64 condition, const KpFigure *figure)
{
  return condition != 0 ? figure->text : "-";
}

static void
append_cgroup (const KpGuestCgroup *cgroup, GString *out)
{
  const KpFigure figures[] = { kp_figure_cpus (cgroup->quota_ns_per_s),
                               kp_figure_time (cgroup->throttled_ns),
                               kp_figure_bytes (cgroup->limit_bytes),
                               kp_figure_bytes (cgroup->used_bytes),
                               kp_figure_count (cgroup->n_limit_hits) };
  const gsize length = strlen (cgroup->path);
  g_autofree char *path = length > PATH_WIDTH
                              ? g_strconcat ("...", cgroup->path + length - (PATH_WIDTH - 3), NULL)
                              : g_strdup (cgroup->path);

  kp_layout_cell (out, path, PATH_WIDTH);
  g_string_append_printf (out, " %6s %9s %10s %9s %7s %5" G_GUINT64_FORMAT "\n",
                          show_if (cgroup->quota_ns_per_s, &figures[0]),
                          show_if (cgroup->quota_ns_per_s | cgroup->throttled_ns, &figures[1]),
                          show_if (cgroup->limit_bytes, &figures[2]),
                          show_if (cgroup->limit_bytes, &figures[3]),
                          show_if (cgroup->limit_bytes, &figures[4]), cgroup->n_oom_kills);
}

static void
append_cgroups (const GArray *cgroups, guint max_rows, GString *out)
{
  if (cgroups->len == 0)
    return;
  g_string_append_printf (out, "\n%-*s %6s %9s %10s %9s %7s %5s\n", PATH_WIDTH, "Guest cgroup",
                          "CPUs", "Throttled", "Limit", "Used", "Hits", "Kills");
  for (guint i = 0; i < MIN (cgroups->len, max_rows); i++)
    append_cgroup (&g_array_index (cgroups, KpGuestCgroup, i), out);
  kp_layout_left_out (out, cgroups->len, max_rows, "cgroup");
}

void
kp_text_guest_counters (const KpSelection *selection, guint max_rows, GString *out)
{
  g_auto (KpGuestCounters) counters = kp_guest_counters_measure (selection);
  g_autofree char *span = kp_text_describe_coverage (selection, counters.covered_ns);

  if (counters.covered_ns == 0)
    return;
  kp_layout_title (out, "The whole guest, by its own counters%s; shares are of the time", span);
  append_line (&counters, "On average",
               CLAUSES ({ KP_COUNTER_RUNNABLE, "tasks runnable" },
                        { KP_COUNTER_BLOCKED, "blocked on I/O" }, { KP_COUNTER_CPUS, "vCPUs" },
                        { KP_COUNTER_STEAL, "steal" }),
               out);
  append_line (&counters, "Pressure",
               CLAUSES ({ KP_COUNTER_CPU_SOME, "CPU" }, { KP_COUNTER_MEMORY_SOME, "memory" },
                        { KP_COUNTER_MEMORY_FULL, "memory full" }, { KP_COUNTER_IO_SOME, "I/O" },
                        { KP_COUNTER_IO_FULL, "I/O full" }),
               out);
  append_line (&counters, "Memory",
               CLAUSES ({ KP_COUNTER_MEMORY, "in all" }, { KP_COUNTER_FREE, "free" },
                        { KP_COUNTER_CACHE, "of files" }, { KP_COUNTER_BALLOON, "ballooned" }),
               out);
  append_line (&counters, "Swap",
               CLAUSES ({ KP_COUNTER_SWAP, "in all" }, { KP_COUNTER_SWAP_USED, "used" },
                        { KP_COUNTER_SWAPPED_IN, "read" }, { KP_COUNTER_SWAPPED_OUT, "written" }),
               out);
  append_line (&counters, "Paging",
               CLAUSES ({ KP_COUNTER_RECLAIMED, "reclaimed" },
                        { KP_COUNTER_REFAULTED, "of files read again" },
                        { KP_COUNTER_MAJOR_FAULTS, "major faults" },
                        { KP_COUNTER_OOM_KILLS, "OOM kills" }),
               out);
  append_cgroups (counters.cgroups, max_rows, out);
}

static void
add_counter (JsonBuilder *json, const KpGuestCounters *counters, KpGuestCounter counter)
{
  static const char *const suffixes[] = {
    [KP_IN_NUMBERS] = "", [KP_IN_PAGES] = "_bytes", [KP_IN_NS] = "_ns"
  };
  const KpCounterKind *kind = &kp_guest_counter_kinds[counter];
  g_autofree char *key = g_strconcat (kind->id, suffixes[kind->unit], NULL);
  const gboolean is_known = kp_guest_counters_have (counters, counter);

  if (kind->is_level && kind->unit == KP_IN_NUMBERS)
    kp_json_add_ratio (json, key, is_known, kp_figure_round (counters->values[counter] * 1000),
                       1000);
  else
    kp_json_add_measure (json, key, is_known, kp_guest_counters_get (counters, counter));
}

static void
add_cgroup (JsonBuilder *json, const KpGuestCgroup *cgroup)
{
  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "path", cgroup->path);
  kp_json_add_measure (json, "quota_ns_per_s", cgroup->quota_ns_per_s > 0, cgroup->quota_ns_per_s);
  kp_json_add_number (json, "throttlings", cgroup->n_throttlings);
  kp_json_add_number (json, "throttled_ns", cgroup->throttled_ns);
  kp_json_add_measure (json, "limit_bytes", cgroup->limit_bytes > 0, cgroup->limit_bytes);
  kp_json_add_measure (json, "used_bytes", cgroup->limit_bytes > 0, cgroup->used_bytes);
  kp_json_add_number (json, "limit_hits", cgroup->n_limit_hits);
  kp_json_add_number (json, "oom_kills", cgroup->n_oom_kills);
  json_builder_end_object (json);
}

static void
add_holder (JsonBuilder *json, const KpNotedProcess *holder)
{
  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "name", holder->name);
  kp_json_add_number (json, "pid", holder->pid);
  kp_json_add_number (json, "bytes", holder->bytes);
  json_builder_end_object (json);
}

void
kp_json_add_guest_counters (JsonBuilder *json, const KpSelection *selection)
{
  g_auto (KpGuestCounters) counters = kp_guest_counters_measure (selection);
  const GArray *holders = counters.noted[KP_NOTED_HOLDER];

  if (counters.covered_ns == 0) {
    kp_json_add_null (json, "guest_counters");
    return;
  }
  kp_json_begin_object (json, "guest_counters");
  kp_json_add_number (json, "covered_ns", counters.covered_ns);
  for (KpGuestCounter counter = 0; counter < KP_N_GUEST_COUNTERS; counter++)
    add_counter (json, &counters, counter);
  kp_json_begin_array (json, "cgroups");
  for (guint i = 0; i < counters.cgroups->len; i++)
    add_cgroup (json, &g_array_index (counters.cgroups, KpGuestCgroup, i));
  json_builder_end_array (json);
  kp_json_begin_array (json, "memory_holders");
  for (guint i = 0; i < holders->len; i++)
    add_holder (json, &g_array_index (holders, KpNotedProcess, i));
  json_builder_end_array (json);
  json_builder_end_object (json);
}
