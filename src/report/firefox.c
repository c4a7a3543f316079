/* The Firefox Profiler's processed format, version 47, which its later releases upgrade. The long
 * columns are written as text, since json-glib would take far more memory than the profile. */
#include "src/analysis/losses.h"
#include "src/base/time.h"
#include "src/profile/facts.h"
#include "src/report/firefox-thread.h"
#include "src/report/json-builder.h"
#include "src/report/report.h"

static void
append_categories (GString *out)
{
  static const char *const categories[KP_FIREFOX_N_CATEGORIES][2] = {
    [KP_LAYER_GUEST_USER] = { "Guest user", "lightblue" },
    [KP_LAYER_GUEST_KERNEL] = { "Guest kernel", "blue" },
    [KP_LAYER_HOST_KERNEL] = { "Host kernel", "orange" },
    [KP_LAYER_HOST_USER] = { "Host user", "yellow" },
    [KP_FIREFOX_CATEGORY_OTHER] = { "Other", "grey" },
    [KP_FIREFOX_CATEGORY_IDLE] = { "Idle", "transparent" },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (categories); i++)
    g_string_append_printf (out,
                            "%s{\"name\":\"%s\",\"color\":\"%s\",\"subcategories\":[\"Other\"]}",
                            i > 0 ? "," : "", categories[i][0], categories[i][1]);
}

/* These show in the panel "Profile Info". */
static void
append_losses (const KpSelection *selection, GString *out)
{
  g_auto (GStrv) losses = kp_losses_describe (selection);

  if (losses[0] == NULL)
    return;
  g_string_append (out, ",\"extra\":[{\"label\":\"What is missing\",\"entries\":[");
  for (char **loss = losses; *loss != NULL; loss++) {
    g_string_append_printf (
        out, "%s{\"label\":\"Note\",\"format\":\"string\",\"value\":", loss > losses ? "," : "");
    kp_json_append_text (out, *loss);
    g_string_append_c (out, '}');
  }
  g_string_append (out, "]}]");
}

static void
append_meta (const KpSelection *selection, const char *name, GString *out)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  const char *frequency = kp_profile_get_fact (profile, KP_FACT_FREQUENCY);
  const guint64 frequency_hz = frequency != NULL ? g_ascii_strtoull (frequency, NULL, 10) : 0;
  const guint64 from_ns = kp_selection_get_range (selection).from_ns;

  g_string_append (out, "\"meta\":{\"version\":27,\"preprocessedProfileVersion\":47,\"product\":");
  kp_json_append_text (out, name);
  g_string_append_printf (
      out,
      ",\"interval\":%.6f,\"startTime\":%" G_GUINT64_FORMAT
      ",\"profilingStartTime\":%.6f,\"profilingEndTime\":%.6f,\"processType\":0,\"stackwalk\":1,"
      "\"symbolicated\":true,\"symbolicationNotSupported\":true,\"usesOnlyOneStackType\":true,"
      "\"sourceCodeIsNotOnSearchfox\":true,"
      "\"sampleUnits\":{\"time\":\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":\"ns\"},"
      "\"markerSchema\":[{\"name\":\"Span\",\"data\":[],"
      "\"display\":[\"marker-chart\",\"marker-table\",\"timeline-overview\"]}],\"categories\":[",
      frequency_hz > 0 ? 1000.0 / (double) frequency_hz : 1,
      kp_profile_get_wall_start_ns (profile) / KP_NS_PER_MS, (double) from_ns / KP_NS_PER_MS,
      (double) (from_ns + kp_selection_get_duration_ns (selection)) / KP_NS_PER_MS);
  append_categories (out);
  g_string_append_c (out, ']');
  append_losses (selection, out);
  g_string_append_c (out, '}');
}

typedef struct {
  KpEvent event;
  const KpStackTotal *total;
} Entry;

static void
take_event (gpointer by_thread, const KpEvent *event, const KpStackTotal *total)
{
  if (!g_hash_table_contains (by_thread, total->thread))
    g_hash_table_insert (by_thread, (gpointer) total->thread,
                         g_array_new (FALSE, FALSE, sizeof (Entry)));
  g_array_append_vals (g_hash_table_lookup (by_thread, total->thread), &(Entry){ *event, total },
                       1);
}

void
kp_report_firefox (const KpSelection *selection, KpEventKind view, GString *out)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  const char *name = kp_profile_get_fact (profile, KP_FACT_NAME);
  const gboolean are_samples_even = kp_profile_has_even_samples (profile);
  const GPtrArray *order = view == KP_EVENT_GUEST_WAIT ? kp_selection_get_wait_threads (selection)
                                                       : kp_selection_get_threads (selection);
  g_autoptr (GHashTable) by_thread = kp_thread_table_new (FALSE, (GDestroyNotify) g_array_unref);
  const char *separator = "";

  for (KpEventKind kind = 0; kind < KP_N_EVENT_KINDS; kind++)
    if (kind == view || kind == KP_EVENT_WAIT || kind == KP_EVENT_IO)
      kp_selection_for_each_event (selection, kind, take_event, by_thread);

  g_string_append_c (out, '{');
  append_meta (selection, name != NULL ? name : "kvmprof", out);
  g_string_append (out, ",\"libs\":[],\"threads\":[");
  /* Each thread's tables repeat the stacks, so only one thread's are held at a time. */
  for (guint i = 0; i < order->len; i++) {
    const GArray *entries = g_hash_table_lookup (by_thread, order->pdata[i]);
    KpFirefoxThread *thread;

    if (entries == NULL)
      continue;
    thread = kp_firefox_thread_new (selection, order->pdata[i], view);
    for (guint j = 0; j < entries->len; j++) {
      const Entry *entry = &g_array_index (entries, Entry, j);

      kp_firefox_thread_add (thread, &entry->event, entry->total, are_samples_even);
    }
    g_string_append (out, separator);
    kp_firefox_thread_write (thread, name != NULL ? name : "kvmprof", out);
    kp_firefox_thread_free (thread);
    g_hash_table_remove (by_thread, order->pdata[i]);
    separator = ",";
  }
  g_string_append (out, "]}\n");
}
