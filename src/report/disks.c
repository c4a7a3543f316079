/* Disk requests, and who made them. */
#include "src/analysis/disks.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define ROW_FORMAT "%-6s %8s %9s %9s %8s %8s %8s %8s %8s\n"
#define SUBMITTER_WIDTH 30

static const KpFigure unmeasured = { "-" };

static KpFigure
mean (guint64 sum, guint64 count, KpFigure (*format) (guint64))
{
  return count > 0 ? format (sum / count) : unmeasured;
}

static KpFigure
percentile (const KpHistogram *latency, double fraction)
{
  guint64 ns;

  return kp_histogram_quantile (latency, fraction, &ns) ? kp_figure_time (ns) : unmeasured;
}

/* The host's figures where there are any, since those have a spread. */
static KpHistogram
get_sizes (const KpDiskUse *disk, KpDiskOp op)
{
  const KpDiskTraffic *traffic = &disk->ops[op];

  return disk->has_host_side ? traffic->size
                             : (KpHistogram){ traffic->qemu_count, traffic->qemu_bytes };
}

static guint64
count_requests (const KpDiskUse *disk)
{
  guint64 count = 0;

  for (guint op = 0; op < KP_N_DISK_OPS; op++)
    count += get_sizes (disk, op).count;
  return count;
}

/* A request that is still under way has time, but isn't counted yet. */
static gboolean
was_used (const KpDiskUse *disk)
{
  return count_requests (disk) > 0 || kp_disk_get_transfer_ns (disk) > 0 ||
         disk->ops[KP_DISK_FLUSH].latency.sum > 0;
}

static void
append_row (const KpDiskUse *disk, KpDiskOp op, GString *out)
{
  const KpDiskTraffic *traffic = &disk->ops[op];
  const KpHistogram size = get_sizes (disk, op);
  const gboolean has_data = op != KP_DISK_FLUSH;

  if (size.count + traffic->qemu_count == 0 && traffic->latency.sum == 0)
    return;
  g_string_append_printf (out, ROW_FORMAT, kp_disk_op_name (op), kp_figure_count (size.count).text,
                          (has_data ? kp_figure_bytes (size.sum) : unmeasured).text,
                          mean (size.sum, has_data ? size.count : 0, kp_figure_bytes).text,
                          percentile (&traffic->latency, 0.5).text,
                          percentile (&traffic->latency, 0.9).text,
                          percentile (&traffic->latency, 0.99).text,
                          mean (traffic->latency.sum, traffic->latency.count, kp_figure_time).text,
                          mean (traffic->qemu_ns, traffic->qemu_count, kp_figure_time).text);
  if (traffic->latency.count == 0 && traffic->latency.sum > 0)
    kp_layout_paragraph (out, "  Under way for %s; none ended.",
                         kp_figure_time (traffic->latency.sum).text);
}

static void
append_disk (const KpSelection *selection, const KpDiskUse *disk, GString *out)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  static const char *const settings[] = { "format", "aio", "cache", "limits" };
  const char *image = kp_disk_get_fact (profile, disk->number, "image");
  g_autoptr (GString) title = g_string_new (image != NULL ? image : "not a file of the host's");

  for (gsize i = 0; i < G_N_ELEMENTS (settings); i++) {
    const char *value = kp_disk_get_fact (profile, disk->number, settings[i]);

    if (value != NULL)
      g_string_append_printf (title, ", %s %s", settings[i], value);
  }
  g_string_append_c (out, '\n');
  kp_layout_paragraph (out, "Disk %s%s: %s", disk->name,
                       kp_selection_has_all_threads (selection) ? "" : ", for the whole VM",
                       title->str);
  g_string_append_printf (out, "%35s %s %8s\n", "", "------- on the host's side --------",
                          "in QEMU");
  g_string_append_printf (out, ROW_FORMAT, "", "Count", "Bytes", "Size", "p50", "p90", "p99",
                          "mean", "mean");
  for (guint op = 0; op < KP_N_DISK_OPS; op++)
    append_row (disk, op, out);
}

static guint64
sum_time (const GArray *submitters)
{
  guint64 total_ns = 0;

  for (guint i = 0; i < submitters->len; i++)
    total_ns += g_array_index (submitters, KpSubmitter, i).time_ns;
  return total_ns;
}

static void
append_submitters (const GArray *submitters, guint max_rows, GString *out)
{
  const guint64 total_ns = sum_time (submitters);

  g_string_append_printf (out, "\n%-*s %9s %7s %10s\n", SUBMITTER_WIDTH, "Guest process (inferred)",
                          "I/O time", "Share", "Requests");
  for (guint i = 0; i < submitters->len; i++) {
    const KpSubmitter *submitter = &g_array_index (submitters, KpSubmitter, i);
    g_autofree char *name = NULL;

    if (i >= max_rows && submitter->process != NULL)
      continue;
    name =
        submitter->process != NULL ? kp_label_escape (submitter->process) : g_strdup ("[unlinked]");
    kp_layout_cell (out, name, SUBMITTER_WIDTH);
    g_string_append_printf (out, " %9s %7s %10s\n", kp_figure_time (submitter->time_ns).text,
                            kp_figure_share (submitter->time_ns, total_ns).text,
                            kp_figure_count (submitter->count).text);
  }
  kp_layout_paragraph (out, "Every request was timed; stacks and processes were sampled, and "
                            "weighted by that time.");
}

void
kp_text_disks (const KpSelection *selection, guint max_submitters, GString *out)
{
  g_autoptr (GArray) disks = kp_disks_measure (selection);
  g_autoptr (GArray) submitters = kp_submitters_measure (selection);

  for (guint i = 0; i < disks->len; i++)
    if (was_used (&g_array_index (disks, KpDiskUse, i)))
      append_disk (selection, &g_array_index (disks, KpDiskUse, i), out);
  if (submitters == NULL)
    return;
  if (submitters->len > 0)
    append_submitters (submitters, max_submitters, out);
  else if (!kp_selection_has_all_threads (selection))
    g_string_append (out, "\nNo request to the host came from the chosen threads.\n");
  else
    g_string_append (out, "\nThe host served no disk request.\n");
}

void
kp_text_disks_headline (const KpSelection *selection, GString *out)
{
  g_autoptr (GArray) disks = kp_disks_measure (selection);
  const KpDiskUse *busiest = NULL;
  guint64 bytes = 0, qemu_ns = 0, qemu_count = 0, host_ns = 0;

  for (guint i = 0; i < disks->len; i++) {
    const KpDiskUse *disk = &g_array_index (disks, KpDiskUse, i);

    if (count_requests (disk) > (busiest != NULL ? count_requests (busiest) : 0))
      busiest = disk;
  }
  if (busiest == NULL)
    return;
  for (guint op = 0; op < KP_N_DISK_OPS; op++) {
    bytes += get_sizes (busiest, op).sum;
    host_ns += busiest->ops[op].latency.sum;
    qemu_ns += busiest->ops[op].qemu_ns;
    qemu_count += busiest->ops[op].qemu_count;
  }
  kp_layout_paragraph (out, "Disk %s: %s requests, %s, taking %s each (--view io).", busiest->name,
                       kp_figure_count (count_requests (busiest)).text,
                       kp_figure_bytes (bytes).text,
                       (qemu_count > 0 ? mean (qemu_ns, qemu_count, kp_figure_time)
                                       : mean (host_ns, count_requests (busiest), kp_figure_time))
                           .text);
}

static void
add_host_side (JsonBuilder *json, const KpDiskTraffic *traffic)
{
  kp_json_begin_object (json, "host");
  kp_json_add_latency_members (json, &traffic->latency);
  kp_json_add_number (json, "bytes", traffic->size.sum);
  kp_json_add_buckets (json, "sizes", "from_bytes", &traffic->size);
  json_builder_end_object (json);
}

static void
add_qemu_side (JsonBuilder *json, const KpDiskTraffic *traffic)
{
  kp_json_begin_object (json, "qemu");
  kp_json_add_number (json, "count", traffic->qemu_count);
  kp_json_add_number (json, "time_ns", traffic->qemu_ns);
  kp_json_add_number (json, "bytes", traffic->qemu_bytes);
  json_builder_end_object (json);
}

static void
add_disk (JsonBuilder *json, const KpProfile *profile, const KpDiskUse *disk)
{
  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "name", disk->name);
  kp_json_add_text (json, "image", kp_disk_get_fact (profile, disk->number, "image"));
  for (guint op = 0; op < KP_N_DISK_OPS; op++) {
    kp_json_begin_object (json, kp_disk_op_name (op));
    if (disk->has_host_side)
      add_host_side (json, &disk->ops[op]);
    else
      kp_json_add_null (json, "host");
    if (disk->has_qemu_side)
      add_qemu_side (json, &disk->ops[op]);
    else
      kp_json_add_null (json, "qemu");
    json_builder_end_object (json);
  }
  json_builder_end_object (json);
}

void
kp_json_add_disks (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GArray) disks = kp_disks_measure (selection);

  kp_json_begin_array (json, "disks");
  for (guint i = 0; i < disks->len; i++)
    add_disk (json, kp_selection_get_profile (selection), &g_array_index (disks, KpDiskUse, i));
  json_builder_end_array (json);
}

void
kp_json_add_submitters (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GArray) submitters = kp_submitters_measure (selection);

  if (submitters == NULL) {
    kp_json_add_null (json, "submitters");
    return;
  }
  kp_json_begin_array (json, "submitters");
  for (guint i = 0; i < submitters->len; i++) {
    const KpSubmitter *submitter = &g_array_index (submitters, KpSubmitter, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "process", submitter->process);
    kp_json_add_number (json, "count", submitter->count);
    kp_json_add_number (json, "time_ns", submitter->time_ns);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}
