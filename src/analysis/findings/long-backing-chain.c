/* Reads pass down through many images before one has the data. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 25
#define LEAST_DEPTH 5
#define MAX_NAMED_LAYERS 3

/* Returns: through how many layers the mean byte went before the one that had it. */
static guint64
measure_depth (const GArray *layers)
{
  double n_bytes = 0, depths = 0;

  for (guint i = 0; i < layers->len; i++) {
    n_bytes += (double) g_array_index (layers, KpLayerUse, i).reads.bytes;
    depths += (double) g_array_index (layers, KpLayerUse, i).reads.bytes * i;
  }
  return kp_figure_round (depths / MAX (n_bytes, 1));
}

/* The extents of a VMDK lie side by side, and not on each other. */
static guint64
measure (const KpCase *vm, const KpDiskUse *disk)
{
  g_autoptr (GArray) layers = kp_layers_measure (vm->selection, disk);

  return kp_disk_fact_is (disk, "format", "qcow2") && measure_depth (layers) >= LEAST_DEPTH
             ? kp_disk_get_overhead_ns (disk, KP_DISK_READ)
             : 0;
}

/* Returns: (transfer full): the shares of those that were read most. */
static char *
describe_layers (GArray *layers, guint64 n_bytes)
{
  GString *text = g_string_new (NULL);

  for (guint n_named = 0; n_named < MAX_NAMED_LAYERS; n_named++) {
    KpLayerUse *all = (KpLayerUse *) layers->data, *most = all;

    for (KpLayerUse *layer = all; layer < all + layers->len; layer++)
      most = layer->reads.bytes > most->reads.bytes ? layer : most;
    if (most->reads.bytes > 0)
      g_string_append_printf (text, "%s%s from layer %u", n_named > 0 ? ", " : "",
                              kp_figure_share (most->reads.bytes, n_bytes).text,
                              (guint) (most - all));
    most->reads.bytes = 0;
  }
  return g_string_free (text, FALSE);
}

/* Passing a layer is mostly work for the disk's thread, and no request to the host. */
static KpMatch
match_passing (const KpCase *vm, const KpDiskUse *disk, guint64 cost_ns)
{
  const KpThread *thread = kp_case_get_disk_time (vm, disk)->thread.thread;
  const KpMatch requests = kp_case_match_requests (vm, disk, KP_READS, cost_ns);

  return thread != NULL ? kp_match_choose_heavier (requests, kp_case_match_busy_thread (vm, thread))
                        : requests;
}

gboolean
kp_rule_long_backing_chain (KpCase *vm, KpFinding *finding)
{
  guint64 cost_ns;
  const KpDiskUse *disk = kp_case_blame_disk (vm, measure, LEAST_PERCENT, &cost_ns);
  g_autoptr (GArray) layers = NULL;
  g_autofree char *shares = NULL;
  guint64 depth, n_bytes = 0;

  if (disk == NULL)
    return FALSE;
  layers = kp_layers_measure (vm->selection, disk);
  for (guint i = 0; i < layers->len; i++)
    n_bytes += g_array_index (layers, KpLayerUse, i).reads.bytes;
  depth = measure_depth (layers);
  shares = describe_layers (layers, n_bytes);
  kp_finding_describe (
      finding, cost_ns,
      "Disk %s is a chain of %u images, and a read passes %s of them on average. Counted from the top, the bytes came %s.",
      disk->name, layers->len, kp_figure_count (depth).text, shares);
  kp_finding_add_evidence (finding, "layers", layers->len);
  kp_finding_add_evidence (finding, "mean_depth", depth);
  kp_finding_add_evidence (finding, "reads", kp_disk_get_asked (disk, KP_READS).count);
  kp_finding_prove (finding, match_passing (vm, disk, cost_ns));
  kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_SHORTEN_CHAIN, .disk = disk }, finding);
  finding->trade_off =
      "The top image grows to hold all the data, and the copying loads the storage meanwhile.";
  return TRUE;
}
