#include "src/analysis/disks.h"

#include "src/base/compare.h"
#include "src/profile/facts.h"

const char *
kp_disk_op_name (KpDiskOp op)
{
  static const char *const names[KP_N_DISK_OPS] = { "read", "write", "flush", "discard", "zero" };

  return names[op];
}

const char *
kp_disk_get_fact (const KpDiskUse *self, const char *key)
{
  return kp_profile_get_disk_fact (self->profile, self->number, key);
}

gboolean
kp_disk_fact_is (const KpDiskUse *self, const char *key, const char *value)
{
  return g_strcmp0 (kp_disk_get_fact (self, key), value) == 0;
}

static KpLoad
make_load (const KpHistogram *latency, const KpHistogram *size, KpDiskOp op)
{
  return (KpLoad){ latency->count, op <= KP_DISK_WRITE ? size->sum : 0, latency->sum };
}

KpLoad
kp_disk_get_served (const KpDiskUse *self, guint ops)
{
  KpLoad load = { 0 };

  for (KpDiskOp op = 0; op < KP_N_DISK_OPS; op++)
    if (ops >> op & 1)
      kp_load_add (&load, make_load (&self->ops[op].latency, &self->ops[op].size, op));
  return load;
}

KpLoad
kp_disk_get_guest_load (const KpDiskUse *self, guint ops)
{
  KpLoad load = { 0 };

  for (KpDiskOp op = 0; op < KP_N_DISK_OPS; op++)
    if ((ops >> op & 1) && (op == kp_disk_op_get_whole (op) || !(ops & KP_WRITES)))
      kp_load_add (&load, make_load (&self->ops[op].guest_latency, &self->ops[op].guest_size, op));
  if (ops & KP_WRITES)
    load.bytes = kp_excess (load.bytes, self->ops[KP_DISK_ZERO].guest_size.sum);
  return load;
}

KpLoad
kp_disk_get_asked (const KpDiskUse *self, guint ops)
{
  KpLoad load = { 0 };

  if (self->has_guest_side)
    return kp_disk_get_guest_load (self, ops);
  if (!self->has_qemu_side)
    return kp_disk_get_served (self, ops);
  for (KpDiskOp op = 0; op < KP_N_DISK_OPS; op++)
    if (ops >> op & 1)
      kp_load_add (&load, self->ops[op].qemu);
  return load;
}

gboolean
kp_disk_has_both_sides (const KpDiskUse *self)
{
  return self->has_host_side &&
         (self->has_guest_side ? !kp_profile_has_gap (self->profile, KP_GAP_GUEST_IO_PARTIAL)
                               : self->has_qemu_side);
}

KpDiskSide
kp_disk_find_common_side (const KpDiskUse *self, const KpDiskUse *other)
{
  other = other != NULL ? other : self;
  if (self->has_guest_side && other->has_guest_side)
    return KP_SIDE_GUEST;
  if (self->has_qemu_side && other->has_qemu_side)
    return KP_SIDE_QEMU;
  return self->has_host_side && other->has_host_side ? KP_SIDE_HOST : KP_SIDE_NONE;
}

const KpDiskUse *
kp_disks_find_named (const GArray *disks, const char *name)
{
  for (guint i = 0; i < disks->len; i++)
    if (g_str_equal (g_array_index (disks, KpDiskUse, i).name, name))
      return &g_array_index (disks, KpDiskUse, i);
  return NULL;
}

gboolean
kp_disk_was_used (const KpDiskUse *self)
{
  KpLoad load = kp_disk_get_asked (self, KP_ALL_OPS);

  kp_load_add (&load, kp_disk_get_served (self, KP_ALL_OPS));
  return load.count > 0 || load.time_ns > 0;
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
take_guest_time (KpDiskUse *disk, KpDiskTraffic *traffic, const KpHistogram *total)
{
  traffic->guest_latency = *total;
}

static void
take_guest_size (KpDiskUse *disk, KpDiskTraffic *traffic, const KpHistogram *total)
{
  traffic->guest_size = *total;
}

static void
take_unfinished (KpDiskUse *disk, KpDiskTraffic *traffic, const KpHistogram *total)
{
  traffic->n_unfinished = total->count;
  traffic->oldest_ns = total->sum;
}

static void
take_qemu_time (KpDiskUse *disk, KpDiskTraffic *traffic, const KpHistogram *total)
{
  disk->has_qemu_side = TRUE;
  traffic->qemu.count = total->count;
  traffic->qemu.time_ns = total->sum;
}

static void
take_qemu_size (KpDiskUse *disk, KpDiskTraffic *traffic, const KpHistogram *total)
{
  traffic->qemu.bytes = total->sum;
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

gboolean
kp_disks_count_discards (const KpProfile *profile)
{
  return kp_profile_get_fact (profile, KP_FACT_DISCARDS) != NULL;
}

gboolean
kp_disks_have_only_qemu_totals (const KpProfile *profile)
{
  return kp_profile_get_fact (profile, KP_FACT_QEMU_IO) != NULL;
}

/* What a late reader counted may be a small part of the truth, which the host's side then shows. */
static void
drop_short_guest_sides (GArray *disks)
{
  for (guint i = 0; i < disks->len; i++) {
    KpDiskUse *disk = &g_array_index (disks, KpDiskUse, i);

    if (kp_disk_get_guest_load (disk, KP_ALL_OPS).time_ns <
        kp_disk_get_served (disk, KP_ALL_OPS).time_ns / 2)
      disk->has_guest_side = FALSE;
  }
}

GArray *
kp_disks_measure (const KpSelection *selection)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  GArray *disks = g_array_new (FALSE, FALSE, sizeof (KpDiskUse));

  while (disks->len < KP_MAX_PROFILE_DISKS) {
    KpDiskUse disk = { profile, disks->len };

    disk.name = kp_disk_get_fact (&disk, "name");
    if (disk.name == NULL)
      break;
    disk.has_host_side = kp_disk_get_fact (&disk, "timed") != NULL;
    disk.has_guest_side = kp_disk_fact_is (&disk, "guest", KP_GUEST_SIDE_COUNTED);
    g_array_append_val (disks, disk);
  }
  share_out (selection, KP_TALLY_DISK_GUEST_TIME, take_guest_time, disks);
  share_out (selection, KP_TALLY_DISK_GUEST_SIZE, take_guest_size, disks);
  share_out (selection, KP_TALLY_DISK_UNFINISHED, take_unfinished, disks);
  share_out (selection, KP_TALLY_DISK_TIME, take_time, disks);
  share_out (selection, KP_TALLY_DISK_SIZE, take_size, disks);
  if (kp_profile_has_gap (profile, KP_GAP_GUEST_IO_PARTIAL))
    drop_short_guest_sides (disks);
  if (kp_disks_have_only_qemu_totals (profile) && !kp_selection_has_all_time (selection))
    return disks;
  share_out (selection, KP_TALLY_DISK_QEMU_TIME, take_qemu_time, disks);
  share_out (selection, KP_TALLY_DISK_QEMU_SIZE, take_qemu_size, disks);
  return disks;
}

static const char *
get_layer_path (const KpDiskUse *disk, guint layer)
{
  g_autofree char *key = g_strdup_printf ("layer.%u", layer);

  return kp_disk_get_fact (disk, key);
}

static void
add_to_layers (const KpSelection *selection, const char *tally, const KpDiskUse *disk,
               GArray *layers)
{
  g_autoptr (GPtrArray) totals = kp_selection_sum_tallies (selection, tally);

  for (guint i = 0; i < totals->len; i++) {
    const KpTallyTotal *total = g_ptr_array_index (totals, i);

    if (total->key.code < layers->len && g_str_equal (total->key.label, disk->name))
      kp_load_add (&g_array_index (layers, KpLayerUse, total->key.code).reads,
                   g_str_equal (tally, KP_TALLY_DISK_LAYER_SIZE)
                       ? (KpLoad){ .bytes = total->total.sum }
                       : (KpLoad){ total->total.count, 0, total->total.sum });
  }
}

GArray *
kp_layers_measure (const KpSelection *selection, const KpDiskUse *disk)
{
  GArray *layers = g_array_new (FALSE, FALSE, sizeof (KpLayerUse));
  const char *path;

  while (disk->has_host_side && layers->len < KP_MAX_DISK_LAYERS &&
         (path = get_layer_path (disk, layers->len)) != NULL)
    g_array_append_vals (layers, &(KpLayerUse){ path }, 1);
  if (layers->len > 0) {
    add_to_layers (selection, KP_TALLY_DISK_LAYER_TIME, disk, layers);
    add_to_layers (selection, KP_TALLY_DISK_LAYER_SIZE, disk, layers);
  }
  return layers;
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
    else if (path[i]->frame->kind == KP_FRAME_METADATA)
      return KP_IMAGE_METADATA;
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
    submitter->guest_time_ns += total->flags & KP_EVENT_GUEST_TIME ? total->weight_ns : 0;
  }
  g_array_sort (submitters, compare_submitters);
  return submitters;
}
