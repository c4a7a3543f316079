/* Each disk's requests, on the guest's side and on the host's, and where their time went. */
#include "src/analysis/disk-work.h"
#include "src/base/time.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define ROW_FORMAT "%-13s %9s %9s %9s %8s %8s %8s %8s\n"
#define PATH_WIDTH 46
#define USUAL_LAYER_ROWS 4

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

/* Returns: such as "2.0". */
static KpFigure
format_ratio (guint64 part, guint64 whole)
{
  KpFigure figure;

  g_ascii_formatd (figure.text, sizeof figure.text, "%.1f",
                   (double) part / (double) MAX (whole, 1));
  return figure;
}

static void
append_row (const char *side, KpDiskOp op, const KpHistogram *latency, const KpHistogram *size,
            GString *out)
{
  g_autofree char *title = g_strdup_printf ("%-7s %s", kp_disk_op_name (op), side);
  const gboolean has_size = op != KP_DISK_FLUSH;

  if (latency->count == 0 && latency->sum == 0)
    return;
  g_string_append_printf (out, ROW_FORMAT, title, kp_figure_count (latency->count).text,
                          (has_size ? kp_figure_bytes (size->sum) : unmeasured).text,
                          mean (size->sum, has_size ? size->count : 0, kp_figure_bytes).text,
                          percentile (latency, 0.5).text, percentile (latency, 0.9).text,
                          percentile (latency, 0.99).text,
                          mean (latency->sum, latency->count, kp_figure_time).text);
  if (latency->count == 0)
    kp_layout_paragraph (out, "  Under way for %s; none ended.",
                         kp_figure_time (latency->sum).text);
}

/* QEMU's figures stand in for the guest's own. */
static void
append_rows (const KpDiskUse *disk, KpDiskOp op, GString *out)
{
  const KpDiskTraffic *traffic = &disk->ops[op];

  if (disk->has_guest_side)
    append_row ("guest", op, &traffic->guest_latency, &traffic->guest_size, out);
  else
    append_row ("QEMU", op, &(KpHistogram){ traffic->qemu.count, traffic->qemu.time_ns },
                &(KpHistogram){ traffic->qemu.count, traffic->qemu.bytes }, out);
  if (traffic->n_unfinished > 0 && traffic->oldest_ns >= KP_NS_PER_S)
    kp_layout_paragraph (out, "  In flight at the end: %s, the oldest for %s.",
                         kp_figure_count (traffic->n_unfinished).text,
                         kp_figure_time (traffic->oldest_ns).text);
  append_row ("host", op, &traffic->latency, &traffic->size, out);
}

static void
append_title (const KpSelection *selection, const KpDiskUse *disk, GString *out)
{
  static const char *const settings[] = { "backend", "format",        "encryption", "aio",
                                          "cache",   "detect-zeroes", "limits" };
  const char *image = kp_disk_get_fact (disk, "image");
  g_autoptr (GString) title = g_string_new (image != NULL ? image : "not a file of the host's");

  for (gsize i = 0; i < G_N_ELEMENTS (settings); i++)
    if (kp_disk_get_fact (disk, settings[i]) != NULL)
      g_string_append_printf (title, ", %s %s", settings[i], kp_disk_get_fact (disk, settings[i]));
  kp_layout_paragraph (out, "Disk %s%s: %s", disk->name,
                       kp_selection_has_all_threads (selection) ? "" : ", for the whole VM",
                       title->str);
}

static void
append_split (const KpSelection *selection, const KpDiskUse *disk, const KpDiskTime *time,
              GString *out)
{
  const KpLoad asked = kp_disk_get_asked (disk, KP_ALL_OPS),
               served = kp_disk_get_served (disk, KP_ALL_OPS);

  if (time->is_known && asked.time_ns > 0)
    kp_layout_paragraph (
        out,
        "Of the requests' time, about %s went to waiting for %s, %s to QEMU's own work and waits, and %s to %s.",
        kp_figure_share (time->thread_wait_ns, asked.time_ns).text,
        kp_thread_get_label (time->thread.thread),
        kp_figure_share (time->qemu_ns, asked.time_ns).text,
        kp_figure_share (time->storage_ns, asked.time_ns).text,
        disk->has_host_side                         ? "the host's I/O"
        : kp_disk_get_fact (disk, "limits") != NULL ? "the storage or the disk's limits"
                                                    : "the storage");
  if (time->is_known && asked.time_ns > 0 && time->thread_wait_ns > asked.time_ns / 5 &&
      time->thread.parts_ns[KP_PART_RUN_QUEUE] > time->thread.wall_ns / 5)
    kp_layout_paragraph (
        out, "That thread itself waited for a host CPU for %s of its time.",
        kp_budget_share (&time->thread, time->thread.parts_ns[KP_PART_RUN_QUEUE]).text);
  if (disk->has_guest_side || disk->has_qemu_side)
    kp_layout_paragraph (
        out, "Queue depth: %s on average.",
        format_ratio (asked.time_ns, kp_selection_get_measured_ns (selection)).text);
  if (kp_disk_has_both_sides (disk) && asked.count > 0 && asked.bytes > 0)
    kp_layout_paragraph (
        out,
        "Amplification: the host made %s requests, and read or wrote %s bytes, for each of the guest's.",
        format_ratio (served.count, asked.count).text,
        format_ratio (served.bytes, asked.bytes).text);
}

static void
append_layers (const KpSelection *selection, const KpDiskUse *disk, guint max_rows, GString *out)
{
  g_autoptr (GArray) layers = kp_layers_measure (selection, disk);
  guint n_shown = 0, n_left_out = 0;
  guint64 n_bytes = 0;

  for (guint i = 0; i < layers->len; i++)
    n_bytes += g_array_index (layers, KpLayerUse, i).reads.bytes;
  if (n_bytes == 0)
    return;
  g_string_append_printf (out, "%-*s %9s %9s %9s\n", PATH_WIDTH + 4, "Layer, from the top", "Reads",
                          "Of bytes", "Time");
  for (guint i = 0; i < layers->len; i++) {
    const KpLayerUse *layer = &g_array_index (layers, KpLayerUse, i);

    /* The deepest is shown in any case. */
    if (i + 1 < layers->len && max_rows != KP_ALL_ROWS &&
        (layer->reads.count == 0 || n_shown++ >= USUAL_LAYER_ROWS)) {
      n_left_out++;
      continue;
    }
    g_string_append_printf (out, "%3u ", i);
    kp_layout_cell (out, layer->path, PATH_WIDTH);
    g_string_append_printf (out, " %9s %9s %9s\n", kp_figure_count (layer->reads.count).text,
                            kp_figure_share (layer->reads.bytes, n_bytes).text,
                            kp_figure_time (layer->reads.time_ns).text);
  }
  kp_layout_left_out (out, n_left_out, 0, "layer");
}

static int
compare_times (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (kp_disk_get_asked (*(KpDiskUse *const *) left, KP_ALL_OPS).time_ns,
                             kp_disk_get_asked (*(KpDiskUse *const *) right, KP_ALL_OPS).time_ns);
}

void
kp_text_disks (const KpSelection *selection, guint max_rows, GString *out)
{
  g_autoptr (GArray) disks = kp_disks_measure (selection);
  g_autoptr (GArray) times = kp_disk_times_measure (selection, disks);
  g_autoptr (GPtrArray) used = g_ptr_array_new ();

  for (guint i = 0; i < disks->len; i++)
    if (kp_selection_has_disk (selection, i) &&
        kp_disk_was_used (&g_array_index (disks, KpDiskUse, i)))
      g_ptr_array_add (used, &g_array_index (disks, KpDiskUse, i));
  g_ptr_array_sort (used, compare_times);
  for (guint i = 0; i < MIN (used->len, max_rows); i++) {
    const KpDiskUse *disk = used->pdata[i];

    g_string_append_c (out, '\n');
    append_title (selection, disk, out);
    g_string_append_printf (out, ROW_FORMAT, "", "Count", "Bytes", "Size", "p50", "p90", "p99",
                            "mean");
    for (KpDiskOp op = 0; op < KP_N_DISK_OPS; op++)
      append_rows (disk, op, out);
    if (kp_disk_get_guest_load (disk, KP_FLUSHES | KP_ZEROS).count > 0)
      kp_layout_paragraph (out,
                           "The guest's writes take in its flushes and zero writes, as in Linux.");
    append_split (selection, disk, &g_array_index (times, KpDiskTime, disk->number), out);
    append_layers (selection, disk, max_rows, out);
  }
  kp_layout_left_out (out, used->len, max_rows, "disk");
}

void
kp_text_disks_headline (const KpSelection *selection, GString *out)
{
  g_autoptr (GArray) disks = kp_disks_measure (selection);
  const char *name = NULL;
  KpLoad busiest = { 0 };

  for (guint i = 0; i < disks->len; i++) {
    const KpDiskUse *disk = &g_array_index (disks, KpDiskUse, i);
    const KpLoad asked = kp_disk_get_asked (disk, KP_ALL_OPS);

    if (asked.count > busiest.count) {
      busiest = asked;
      name = disk->name;
    }
  }
  if (name != NULL)
    kp_layout_paragraph (out, "Disk %s: %s requests, %s, taking %s each (--view io).", name,
                         kp_figure_count (busiest.count).text, kp_figure_bytes (busiest.bytes).text,
                         mean (busiest.time_ns, busiest.count, kp_figure_time).text);
}

/* Leaves its object open. Returns: whether there is one. */
static gboolean
begin_side (JsonBuilder *json, const char *key, gboolean is_measured)
{
  (is_measured ? kp_json_begin_object : kp_json_add_null) (json, key);
  return is_measured;
}

static void
add_spread_members (JsonBuilder *json, const KpHistogram *latency, const KpHistogram *size)
{
  kp_json_add_latency_members (json, latency);
  kp_json_add_number (json, "bytes", size->sum);
  kp_json_add_buckets (json, "sizes", "from_bytes", size);
}

static void
add_load_members (JsonBuilder *json, KpLoad load)
{
  kp_json_add_number (json, "count", load.count);
  kp_json_add_number (json, "time_ns", load.time_ns);
  kp_json_add_number (json, "bytes", load.bytes);
}

static void
add_traffic (JsonBuilder *json, const KpDiskUse *disk, KpDiskOp op)
{
  const KpDiskTraffic *traffic = &disk->ops[op];
  const gboolean is_new_kind = op > KP_DISK_FLUSH;

  kp_json_begin_object (json, kp_disk_op_name (op));
  if (begin_side (json, "guest", disk->has_guest_side)) {
    add_spread_members (json, &traffic->guest_latency, &traffic->guest_size);
    kp_json_add_number (json, "in_flight", traffic->n_unfinished);
    kp_json_add_measure (json, "oldest_ns", traffic->n_unfinished > 0, traffic->oldest_ns);
    json_builder_end_object (json);
  }
  if (begin_side (json, "host",
                  disk->has_host_side &&
                      (!is_new_kind || kp_disks_count_discards (disk->profile)))) {
    add_spread_members (json, &traffic->latency, &traffic->size);
    json_builder_end_object (json);
  }
  if (begin_side (json, "qemu", disk->has_qemu_side && !is_new_kind)) {
    add_load_members (json, traffic->qemu);
    json_builder_end_object (json);
  }
  json_builder_end_object (json);
}

static void
add_split (JsonBuilder *json, const KpSelection *selection, const KpDiskUse *disk,
           const KpDiskTime *time)
{
  const KpLoad asked = kp_disk_get_asked (disk, KP_ALL_OPS),
               served = kp_disk_get_served (disk, KP_ALL_OPS);
  const guint64 duration_ns = kp_selection_get_measured_ns (selection);

  kp_json_add_ratio (json, "queue_depth", disk->has_guest_side || disk->has_qemu_side,
                     asked.time_ns, duration_ns);
  if (begin_side (json, "split", time->is_known)) {
    kp_json_add_text (json, "thread", time->thread.thread->name);
    kp_json_add_number (json, "thread_wait_ns", time->thread_wait_ns);
    kp_json_add_number (json, "qemu_ns", time->qemu_ns);
    kp_json_add_number (json, "storage_ns", time->storage_ns);
    json_builder_end_object (json);
  }
  if (begin_side (json, "amplification", kp_disk_has_both_sides (disk))) {
    kp_json_add_ratio (json, "requests", TRUE, served.count, asked.count);
    kp_json_add_ratio (json, "bytes", TRUE, served.bytes, asked.bytes);
    json_builder_end_object (json);
  }
}

static void
add_layers (JsonBuilder *json, const KpSelection *selection, const KpDiskUse *disk)
{
  g_autoptr (GArray) layers = kp_layers_measure (selection, disk);

  kp_json_begin_array (json, "layers");
  for (guint i = 0; i < layers->len; i++) {
    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "image", g_array_index (layers, KpLayerUse, i).path);
    add_load_members (json, g_array_index (layers, KpLayerUse, i).reads);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}

void
kp_json_add_disks (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GArray) disks = kp_disks_measure (selection);
  g_autoptr (GArray) times = kp_disk_times_measure (selection, disks);

  kp_json_begin_array (json, "disks");
  for (guint i = 0; i < disks->len; i++) {
    const KpDiskUse *disk = &g_array_index (disks, KpDiskUse, i);

    if (!kp_selection_has_disk (selection, i))
      continue;
    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "name", disk->name);
    kp_json_add_text (json, "image", kp_disk_get_fact (disk, "image"));
    kp_json_add_text (json, "stacks_timed_by",
                      disk->has_host_side    ? "host"
                      : disk->has_guest_side ? "guest"
                                             : NULL);
    for (KpDiskOp op = 0; op < KP_N_DISK_OPS; op++)
      add_traffic (json, disk, op);
    add_split (json, selection, disk, &g_array_index (times, KpDiskTime, i));
    add_layers (json, selection, disk);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}
