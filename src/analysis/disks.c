#include "src/analysis/disks.h"

#include "src/base/compare.h"
#include "src/profile/facts.h"

#define MAX_DISKS 1024

const char *
kp_disk_op_name (KpDiskOp op)
{
  static const char *const names[KP_N_DISK_OPS] = { "read", "write", "flush" };

  return names[op];
}

const char *
kp_disk_get_fact (const KpProfile *profile, guint number, const char *key)
{
  g_autofree char *whole_key = g_strdup_printf (KP_FACT_DISK_FORMAT, number, key);

  return kp_profile_get_fact (profile, whole_key);
}

typedef void (*TakeTotal) (KpDiskUse *disk, KpDiskTraffic *traffic, const KpHistogram *total);

static void
take_time (KpDiskUse *disk, KpDiskTraffic *traffic, const KpHistogram *total)
{
  traffic->latency = *total;
}

static void
take_size (KpDiskUse *disk, KpDiskTraffic *traffic, const KpHistogram *total)
{
  traffic->size = *total;
}

static void
take_qemu_time (KpDiskUse *disk, KpDiskTraffic *traffic, const KpHistogram *total)
{
  disk->has_qemu_side = TRUE;
  traffic->qemu_count = total->count;
  traffic->qemu_ns = total->sum;
}

static void
take_qemu_size (KpDiskUse *disk, KpDiskTraffic *traffic, const KpHistogram *total)
{
  traffic->qemu_bytes = total->sum;
}

static void
share_out (const KpSelection *selection, const char *tally, TakeTotal take, GArray *disks)
{
  g_autoptr (GPtrArray) totals = kp_selection_sum_tallies (selection, tally);

  for (guint i = 0; i < totals->len; i++) {
    const KpTallyTotal *total = g_ptr_array_index (totals, i);

    for (guint j = 0; j < disks->len && total->key.code < KP_N_DISK_OPS; j++) {
      KpDiskUse *disk = &g_array_index (disks, KpDiskUse, j);

      if (g_str_equal (disk->name, total->key.label))
        take (disk, &disk->ops[total->key.code], &total->total);
    }
  }
}

guint64
kp_disk_get_transfer_ns (const KpDiskUse *self)
{
  return self->ops[KP_DISK_READ].latency.sum + self->ops[KP_DISK_WRITE].latency.sum;
}

gboolean
kp_disks_have_only_qemu_totals (const KpProfile *profile)
{
  return kp_profile_get_fact (profile, KP_FACT_QEMU_IO) != NULL;
}

GArray *
kp_disks_measure (const KpSelection *selection)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  GArray *disks = g_array_new (FALSE, FALSE, sizeof (KpDiskUse));
  const char *name;

  while (disks->len < MAX_DISKS &&
         (name = kp_disk_get_fact (profile, disks->len, "name")) != NULL) {
    const KpDiskUse disk = { disks->len, name,
                             kp_disk_get_fact (profile, disks->len, "timed") != NULL };

    g_array_append_val (disks, disk);
  }
  share_out (selection, KP_TALLY_DISK_TIME, take_time, disks);
  share_out (selection, KP_TALLY_DISK_SIZE, take_size, disks);
  if (kp_disks_have_only_qemu_totals (profile) && !kp_selection_has_all_time (selection))
    return disks;
  share_out (selection, KP_TALLY_DISK_QEMU_TIME, take_qemu_time, disks);
  share_out (selection, KP_TALLY_DISK_QEMU_SIZE, take_qemu_size, disks);
  return disks;
}

const char *
kp_submitter_find (const KpSelection *selection, KpStackId stack)
{
  const KpFunction *path[KP_STACK_MAX_DEPTH];
  const guint depth = kp_functions_unfold (kp_selection_get_functions (selection), stack, path);
  const char *process = NULL;

  for (guint i = 0; i < depth; i++) {
    if (path[i]->frame->kind == KP_FRAME_PROCESS)
      process = path[i]->frame->name;
    else if (path[i]->frame->kind == KP_FRAME_LINK)
      return process;
  }
  return NULL;
}

static int
compare_submitters (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const KpSubmitter *) left)->time_ns,
                             ((const KpSubmitter *) right)->time_ns);
}

GArray *
kp_submitters_measure (const KpSelection *selection)
{
  const GPtrArray *stacks = kp_selection_get_stacks (selection, KP_EVENT_IO);
  g_autoptr (GHashTable) places = g_hash_table_new (g_str_hash, g_str_equal);
  GArray *submitters;

  if (kp_profile_get_fact (kp_selection_get_profile (selection), KP_FACT_IO) == NULL)
    return NULL;
  submitters = g_array_new (FALSE, FALSE, sizeof (KpSubmitter));
  for (guint i = 0; i < stacks->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (stacks, i);
    const KpSubmitter first = { kp_submitter_find (selection, total->stack) };
    gpointer key = (gpointer) (first.process != NULL ? first.process : "");
    KpSubmitter *submitter;

    if (!g_hash_table_contains (places, key)) {
      g_hash_table_insert (places, key, GUINT_TO_POINTER (submitters->len));
      g_array_append_val (submitters, first);
    }
    submitter = &g_array_index (submitters, KpSubmitter,
                                GPOINTER_TO_UINT (g_hash_table_lookup (places, key)));
    submitter->time_ns += total->weight_ns;
    submitter->count += total->count;
  }
  g_array_sort (submitters, compare_submitters);
  return submitters;
}
