/* What QEMU's threads for disks spend their CPU time on. */
#include "src/analysis/disk-work.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define LEAST_THREAD_PERCENT 2
#define LEAST_WORK_PERCENT 3

static gboolean
is_any_disk_used (const KpSelection *selection)
{
  g_autoptr (GArray) disks = kp_disks_measure (selection);

  for (guint i = 0; i < disks->len; i++)
    if (kp_disk_was_used (&g_array_index (disks, KpDiskUse, i)))
      return TRUE;
  return FALSE;
}

static void
append_thread (KpThreadWork work, GString *out)
{
  g_autoptr (GString) shares = g_string_new (NULL);

  for (guint n_shown = 0; n_shown < KP_N_WORKS; n_shown++) {
    KpWork most = 0;

    for (KpWork kind = 0; kind < KP_N_WORKS; kind++)
      most = work.works_ns[kind] > work.works_ns[most] ? kind : most;
    if (work.works_ns[most] == 0 || work.works_ns[most] < work.total_ns / 100 * LEAST_WORK_PERCENT)
      break;
    g_string_append_printf (shares, "%s %s %s", n_shown > 0 ? "," : "", kp_work_id (most),
                            kp_figure_share (work.works_ns[most], work.total_ns).text);
    work.works_ns[most] = 0;
  }
  kp_layout_paragraph (out, "  %s, %s:%s", kp_thread_get_label (work.thread),
                       kp_figure_time (work.total_ns).text, shares->str);
}

void
kp_text_disk_work (const KpSelection *selection, guint max_rows, GString *out)
{
  g_autoptr (GArray) works = kp_thread_works_measure (selection);
  const guint64 least_ns = max_rows == KP_ALL_ROWS ? 0
                                                   : kp_selection_get_measured_ns (selection) /
                                                         100 * LEAST_THREAD_PERCENT;
  guint n_rows = 0;

  while (n_rows < MIN (works->len, max_rows) &&
         g_array_index (works, KpThreadWork, n_rows).total_ns > least_ns)
    n_rows++;
  if (n_rows == 0 || !is_any_disk_used (selection))
    return;
  kp_layout_title (out, "What QEMU's threads did for all disks, as shares of each one's CPU time");
  for (guint i = 0; i < n_rows; i++)
    append_thread (g_array_index (works, KpThreadWork, i), out);
  kp_layout_left_out (out, works->len, n_rows, "thread");
}

void
kp_json_add_activities (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GArray) works = kp_thread_works_measure (selection);

  if (kp_profile_is_imported (kp_selection_get_profile (selection))) {
    kp_json_add_null (json, "activities");
    return;
  }
  kp_json_begin_array (json, "activities");
  for (guint i = 0; i < works->len; i++) {
    const KpThreadWork *work = &g_array_index (works, KpThreadWork, i);

    for (KpWork kind = 0; kind < KP_N_WORKS; kind++) {
      if (work->works_ns[kind] == 0)
        continue;
      kp_json_begin_object (json, NULL);
      kp_json_add_text (json, "thread", work->thread->name);
      kp_json_add_text (json, "role", kp_role_name (work->thread->role));
      kp_json_add_text (json, "activity", kp_work_id (kind));
      kp_json_add_number (json, "time_ns", work->works_ns[kind]);
      json_builder_end_object (json);
    }
  }
  json_builder_end_array (json);
}
