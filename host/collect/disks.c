/* The host's I/O for the disks: every request is counted and timed, and a bounded number have their
 * stacks taken. */
#include <errno.h>
#include <sys/syscall.h>

#include "host/collect/disk-roster.h"
#include "host/collect/qemu-disks.h"
#include "host/qemu/proc.h"

#define CAPTURES_PER_MARK 100

G_STATIC_ASSERT (sizeof (KpSharedHistogram) == sizeof (KpHistogram));

typedef struct {
  KpDiskHooks *hooks;         /* (nullable) */
  const struct kp_disks *bpf; /* Its maps, once their stacks have a stream. */
  guint n_hooked;
  GError *failure; /* Of that stream. */
} HostDisks;

typedef struct {
  KpDiskRoster *roster;
  KpQemuDisks *qemu; /* (nullable) */
  gboolean is_timed;
  KpHistogram total, last_total; /* Of all its requests, at this mark and the one before. */
} Disks;

static HostDisks *
get_host (const KpCollector *collector)
{
  return collector->states[KP_SUBJECT_DISKS];
}

KpDiskHooks *
kp_collector_get_disk_hooks (const KpCollector *collector)
{
  return get_host (collector)->hooks;
}

KpDiskRoster *
kp_collection_get_disk_roster (const KpCollection *vm)
{
  return ((const Disks *) vm->states[KP_SUBJECT_DISKS])->roster;
}

static gpointer
open_subject (KpCollector *collector)
{
  return g_memdup2 (&(HostDisks){ kp_disk_hooks_new (collector) }, sizeof (HostDisks));
}

static void
close_subject (gpointer data)
{
  HostDisks *host = data;

  kp_disk_hooks_unref (host->hooks);
  g_clear_error (&host->failure);
  g_free (host);
}

static KpRequestRow
make_row (const KpLane *lane, const KpRequestId *id, guint64 latency_ns)
{
  return (KpRequestRow){ lane->disk, lane->op, id->start_ns, id->handle, latency_ns };
}

static gboolean
is_hooked (KpCollector *collector, const char *function)
{
  return kp_disk_hooks_are_on (get_host (collector)->hooks, function);
}

static void
take_capture (gpointer collector, const KpPerfRecord *record, const KpPerfRecord *vcpu_snapshot)
{
  KpCollection *vm = kp_collector_find_sampled (collector, record);
  KpRequestCapture capture;
  KpRequestRow row;

  if (vm == NULL || !kp_capture_read (record, &capture, sizeof capture))
    return;
  row = make_row (&capture.request.lane, &capture.request.id, capture.request.latency_ns);
  row.offset = capture.request.offset;
  row.cpu = record->cpu;
  row.carried_ns = capture.carried_ns;
  row.carried_count = capture.carried_count;
  row.is_metadata = capture.is_metadata;

  /* The record begins with its own snapshot. */
  kp_collection_add_sample (
      vm, (KpInput){ .subject = KP_SUBJECT_DISKS, KP_DISKS_OPEN, record->time_ns, KP_ROW (row) },
      record, capture.has_submitter ? record : NULL, is_hooked);
}

static void
follow_hooks (KpCollector *collector)
{
  HostDisks *host = get_host (collector);

  if (host->n_hooked < kp_disk_hooks_count (host->hooks))
    kp_kernel_symbols_outdate (collector->kernel);
  host->n_hooked = kp_disk_hooks_count (host->hooks);
  if (host->bpf != NULL)
    return;

  host->bpf = kp_disk_hooks_get_maps (host->hooks);
  if (kp_events_add_output (collector->events, "io-stacks", host->bpf->maps.kp_captures,
                            KP_WHOLE_STACK, take_capture, collector, &host->failure))
    kp_events_add_output (collector->events, "io-stacks", host->bpf->maps.kp_iou_captures,
                          KP_KERNEL_STACK, take_capture, collector, &host->failure);
}

static gboolean
add_entry (const struct bpf_map *map, const void *key, const void *value)
{
  return bpf_map_update_elem (bpf_map__fd (map), key, value, BPF_NOEXIST) == 0 || errno == EEXIST;
}

static gboolean
admit_file (KpCollection *vm, const KpDisk *disk, const KpHookedFile *file)
{
  const HostDisks *host = get_host (vm->collector);
  const KpImageFile image = {
    vm->slot,
    file->disk,
    file->layer,
    g_strcmp0 (kp_disk_settings_get (&disk->settings, "format"), "qcow2") == 0,
    kp_disk_settings_get (&disk->settings, "encryption") != NULL,
  };
  Disks *self = vm->states[KP_SUBJECT_DISKS];

  follow_hooks (vm->collector);
  for (KpDiskOp op = 0; op < KP_N_DISK_OPS; op++)
    if (!add_entry (host->bpf->maps.kp_totals, &(KpLane){ vm->slot, file->disk, op },
                    &(KpDiskTotals){ vm->slot }))
      return FALSE;
  add_entry (host->bpf->maps.kp_disk_of, &(KpDiskFile){ file->inode }, &image);
  if (!add_entry (host->bpf->maps.kp_disk_of, &(KpDiskFile){ file->inode, vm->pid }, &image))
    return FALSE;

  if (self->is_timed)
    return TRUE;
  kp_collection_set_fact (vm, KP_FACT_IO, KP_IO_TIMED);
  kp_collection_set_fact (vm, KP_FACT_DISCARDS, "counted");
  if (host->failure != NULL)
    kp_feed_gap (vm->feed,
                 &(KpGap){ "io-stacks", "Disk requests have no stacks", host->failure->message });
  self->is_timed = TRUE;
  return TRUE;
}

static gpointer
add (KpCollection *vm)
{
  return g_memdup2 (
      &(Disks){ kp_disk_roster_new (vm, get_host (vm->collector)->hooks, admit_file) },
      sizeof (Disks));
}

static void
remove_vm (gpointer data)
{
  Disks *self = data;

  kp_qemu_disks_free (self->qemu);
  kp_disk_roster_free (self->roster);
  g_free (self);
}

static void
ask (KpCollection *vm)
{
  Disks *self = vm->states[KP_SUBJECT_DISKS];
  const GPtrArray *disks = kp_disk_roster_get_disks (self->roster);

  if (disks != NULL && vm->phase == KP_COLLECTION_STARTING)
    self->qemu = kp_qemu_disks_new (vm, disks);
  if (self->qemu != NULL)
    kp_qemu_disks_ask (self->qemu);
  if (disks == NULL)
    kp_feed_gap (vm->feed, &(KpGap){ "io", "The VM's disks weren't found in time",
                                     "Check that the storage of its images answers." });
}

static const KpDisk *
get_disk (const KpCollection *vm, guint number)
{
  return kp_disk_roster_get_disks (kp_collection_get_disk_roster (vm))->pdata[number];
}

static gboolean
take_layer (KpCollection *vm, const void *key, const void *value)
{
  const KpImageFile *image = value;
  const KpLayerRow row = { image->disk,    KP_DISK_READ,      image->layer,
                           image->n_reads, image->read_bytes, image->read_ns };

  if (row.count > 0 && get_disk (vm, image->disk)->layers->len > 1)
    kp_collection_feed (
        vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_DISKS, KP_DISKS_LAYER, KP_ROW (row) });
  return TRUE;
}

static gboolean
take_totals (KpCollection *vm, const void *key, const void *value)
{
  Disks *self = vm->states[KP_SUBJECT_DISKS];
  const KpDiskTotals *totals = value;
  const KpLane *lane = key;
  const KpDisk *disk = get_disk (vm, lane->disk);
  KpDiskRow row = { lane->disk, lane->op };

  memcpy (&row.latency, &totals->latency, sizeof row.latency);
  memcpy (&row.size, &totals->size, sizeof row.size);
  kp_collection_feed (vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_DISKS, KP_DISKS_TOTALS,
                                      .texts = { disk->name }, KP_ROW (row) });
  kp_histogram_merge (&self->total, &row.latency);
  return TRUE;
}

/* The kernel skips a BPF program that is already running on the CPU, so an end can be missed. Then
 * the thread has since gone, or gone back to waiting for work. */
static gboolean
has_ended_unseen (const KpRequest *request, guint64 now_ns)
{
  KpProcSyscall call;

  if (!request->is_awaited || request->tid == 0 || request->id.start_ns + KP_NS_PER_S > now_ns)
    return FALSE;
  return kp_proc_read_syscall ((pid_t) request->tid, &call)
             ? call.number == SYS_futex
             : kp_proc_get_process ((pid_t) request->tid) == 0;
}

static gboolean
take_request (KpCollection *vm, const void *key, const void *value)
{
  const KpRequest *request = value;
  const KpRequestRow row = make_row (&request->lane, &request->id, 0);

  if (has_ended_unseen (request, vm->collector->now_ns))
    return FALSE;
  if (row.start_ns + KP_OVERDUE_NS < vm->collector->now_ns)
    vm->overdue_ns = vm->collector->now_ns;
  kp_collection_feed (vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_DISKS, KP_DISKS_OPEN,
                                      .tid = request->tid, KP_ROW (row) });
  return TRUE;
}

static gboolean
take_latency (KpCollection *vm, const void *key, const void *value)
{
  const int requests_fd = bpf_map__fd (get_host (vm->collector)->bpf->maps.kp_requests);
  const KpLatency *latency = value;
  const KpRequestId *id = key;
  const KpRequestRow row = make_row (&latency->lane, id, latency->latency_ns);
  KpRequest request;

  if (latency->latency_ns == 0)
    return id->start_ns > vm->last_mark_ns ||
           (bpf_map_lookup_elem (requests_fd, &id->handle, &request) == 0 &&
            request.id.start_ns == id->start_ns);
  kp_collection_feed (
      vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_DISKS, KP_DISKS_DONE, KP_ROW (row) });
  return FALSE;
}

/* In this order, a request that ends meanwhile is counted late rather than twice. */
static void
read_maps (KpCollector *collector)
{
  const struct kp_disks *bpf = get_host (collector)->bpf;

  if (bpf == NULL)
    return;
  kp_collector_read_map (collector, bpf->maps.kp_disk_of, KP_N_ROOMS, take_layer);
  kp_collector_read_map (collector, bpf->maps.kp_totals, KP_N_ROOMS, take_totals);
  kp_collector_read_map (collector, bpf->maps.kp_requests, KP_ROOM_REQUESTS, take_request);
  kp_collector_read_map (collector, bpf->maps.kp_latencies, KP_N_ROOMS, take_latency);
}

/* Below the rate, every request is captured. */
static void
read_vm (KpCollection *vm)
{
  Disks *self = vm->states[KP_SUBJECT_DISKS];
  const KpHistogram gain = kp_histogram_take_gain (&self->total, &self->last_total);

  kp_disk_roster_check (self->roster);
  if (!self->is_timed)
    return;
  self->total = (KpHistogram){ 0 };
  kp_vm_table_get (vm->collector->table, vm->slot)->capture_gap_ns =
      vm->phase == KP_COLLECTION_RUNNING && gain.count > CAPTURES_PER_MARK
          ? gain.sum / CAPTURES_PER_MARK
          : 0;
  kp_collection_add_refused (vm, "io", KP_ROOM_REQUESTS);
}

static void
finish (KpCollection *vm)
{
  const Disks *self = vm->states[KP_SUBJECT_DISKS];

  if (self->qemu != NULL)
    kp_qemu_disks_finish (self->qemu);
}

const KpCollectSubject kp_collect_disks = { open_subject, close_subject, add,     remove_vm,
                                            ask,          read_maps,     read_vm, finish };
