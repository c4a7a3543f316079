/* Disk I/O: every request is counted and timed, and a bounded number have their stacks taken. */
#include <sys/syscall.h>

#include "host/collect/disk-hooks.h"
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
  GPtrArray *disks;  /* NULL until they have been found. */
  KpQemuDisks *qemu; /* (nullable) */
  gboolean is_timed;
  KpHistogram total, last_total; /* Of all its requests, at this mark and the one before. */
} Disks;

typedef struct {
  KpVm *vm;
  KpDiskHooks *hooks; /* (nullable) */
  GPtrArray *disks;
  guint n_strays;
  GArray *files; /* (nullable): KpHookedFile */
} Survey;

static HostDisks *
get_host (const KpCollector *collector)
{
  return collector->states[KP_SUBJECT_DISKS];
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
  KpCursor raw = record->sample.raw;
  KpRequestCapture capture;
  guint32 snapshot_size;
  KpRequestRow row;

  if (vm == NULL || !kp_cursor_read_u32 (&raw, &snapshot_size, NULL) ||
      !kp_cursor_skip (&raw, snapshot_size - sizeof snapshot_size, NULL) ||
      !kp_cursor_read_copy (&raw, &capture, sizeof capture, NULL))
    return;
  row = make_row (&capture.request.lane, &capture.request.id, capture.request.latency_ns);
  row.offset = capture.request.offset;
  row.cpu = record->cpu;
  row.carried_ns = capture.carried_ns;
  row.carried_count = capture.carried_count;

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
  if (kp_events_add_output (collector->events, "io-stacks", host->bpf->maps.kp_captures, TRUE,
                            take_capture, collector, &host->failure))
    kp_events_add_output (collector->events, "io-stacks", host->bpf->maps.kp_iou_captures, FALSE,
                          take_capture, collector, &host->failure);
}

static gboolean
admit_file (const KpCollection *vm, const KpHookedFile *file)
{
  const struct kp_disks *bpf = get_host (vm->collector)->bpf;
  const int files_fd = bpf_map__fd (bpf->maps.kp_disk_of);
  const KpLane disk = { vm->slot, file->disk };

  for (KpDiskOp op = 0; op < KP_N_DISK_OPS; op++)
    if (bpf_map_update_elem (bpf_map__fd (bpf->maps.kp_totals),
                             &(KpLane){ vm->slot, file->disk, op }, &(KpDiskTotals){ vm->slot },
                             BPF_ANY) != 0)
      return FALSE;
  bpf_map_update_elem (files_fd, &(KpDiskFile){ file->inode }, &disk, BPF_NOEXIST);
  return bpf_map_update_elem (files_fd, &(KpDiskFile){ file->inode, vm->pid }, &disk, BPF_ANY) == 0;
}

/* Returns: whether all of that disk's files are timed. */
static gboolean
admit_disk (const KpCollection *vm, const GArray *files, guint disk)
{
  gboolean has_any = FALSE;

  for (guint i = 0; files != NULL && i < files->len; i++) {
    const KpHookedFile *file = &g_array_index (files, KpHookedFile, i);

    if (file->disk == disk && !admit_file (vm, file))
      return FALSE;
    has_any |= file->disk == disk;
  }
  return has_any;
}

static void
describe_disk (const KpCollection *vm, guint number, const KpDisk *disk, gboolean is_timed)
{
  const char *const facts[][2] = {
    { "name", disk->name },
    { "image", disk->image },
    { "format", disk->format },
    { "bus", disk->bus },
    { "aio", disk->aio },
    { "cache", disk->cache },
    { "iothread", disk->iothread },
    { "limits", disk->limits },
    { "timed", is_timed ? "yes" : NULL },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (facts); i++) {
    g_autofree char *key = g_strdup_printf (KP_FACT_DISK_FORMAT, number, facts[i][0]);

    kp_collection_set_fact (vm, key, facts[i][1]);
  }
}

static void
tell_of_gaps (const KpCollection *vm, const GString *untimed, guint n_strays)
{
  const GError *failure = get_host (vm->collector)->failure;
  g_autofree char *strays = g_strdup_printf (
      "Images that QEMU has open, but that belong to no known disk, so that their I/O isn't counted: %u",
      n_strays);

  if (n_strays > 0)
    kp_feed_gap (vm->feed,
                 &(KpGap){ "io-strays", strays,
                           "If one is a disk, name it on QEMU's command line or in the domain." });
  if (untimed->len > 0)
    kp_feed_gap (vm->feed, &(KpGap){ "io", untimed->str,
                                     "That needs root, Linux 5.15 or later, and BTF for the "
                                     "file system that holds the image." });
  if (failure != NULL)
    kp_feed_gap (vm->feed,
                 &(KpGap){ "io-stacks", "Disk requests have no stacks", failure->message });
}

static void
survey_disks (gpointer data)
{
  Survey *survey = data;

  survey->disks = kp_disks_find (survey->vm, &survey->n_strays);
  if (survey->hooks != NULL)
    survey->files = kp_disk_hooks_attach (survey->hooks, kp_vm_get_pid (survey->vm), survey->disks);
}

static void
take_survey (gpointer data, gpointer owner)
{
  g_autoptr (GString) untimed = g_string_new (NULL);
  const Survey *survey = data;
  KpCollection *vm = owner;
  Disks *self = vm->states[KP_SUBJECT_DISKS];

  if (vm->phase != KP_COLLECTION_PREPARING)
    return;
  self->disks = g_ptr_array_ref (survey->disks);
  self->qemu = kp_qemu_disks_new (vm, self->disks);
  if (survey->files != NULL && survey->files->len > 0)
    follow_hooks (vm->collector);

  for (guint i = 0; i < self->disks->len; i++) {
    const KpDisk *disk = g_ptr_array_index (self->disks, i);
    const gboolean is_timed = admit_disk (vm, survey->files, i);

    describe_disk (vm, i, disk, is_timed);
    self->is_timed |= is_timed;
    if (disk->fds->len > 0 && !is_timed)
      g_string_append_printf (
          untimed, "%s %s", untimed->len > 0 ? "," : "The host's I/O wasn't timed for", disk->name);
  }
  if (self->is_timed)
    kp_collection_set_fact (vm, KP_FACT_IO, "timed, with sampled stacks");
  tell_of_gaps (vm, untimed, survey->n_strays);
}

static void
survey_free (gpointer data)
{
  Survey *survey = data;

  g_clear_pointer (&survey->files, g_array_unref);
  g_clear_pointer (&survey->disks, g_ptr_array_unref);
  kp_disk_hooks_unref (survey->hooks);
  kp_vm_free (survey->vm);
  g_free (survey);
}

static gpointer
add (KpCollection *vm)
{
  static const KpErrand surveying = { survey_disks, take_survey, survey_free };
  KpDiskHooks *hooks = get_host (vm->collector)->hooks;
  const Survey survey = { kp_vm_ref (vm->vm), hooks != NULL ? kp_disk_hooks_ref (hooks) : NULL };

  kp_errands_add (vm->errands, &surveying, g_memdup2 (&survey, sizeof survey));
  return g_new0 (Disks, 1);
}

static void
remove_vm (gpointer data)
{
  Disks *self = data;

  kp_qemu_disks_free (self->qemu);
  g_clear_pointer (&self->disks, g_ptr_array_unref);
  g_free (self);
}

static void
ask (KpCollection *vm)
{
  const Disks *self = vm->states[KP_SUBJECT_DISKS];

  if (self->qemu != NULL)
    kp_qemu_disks_ask (self->qemu);
  if (self->disks == NULL)
    kp_feed_gap (vm->feed, &(KpGap){ "io", "The VM's disks weren't found in time",
                                     "Check that the storage of its images answers." });
}

static gboolean
take_totals (KpCollection *vm, const void *key, const void *value)
{
  Disks *self = vm->states[KP_SUBJECT_DISKS];
  const KpDiskTotals *totals = value;
  const KpLane *lane = key;
  const KpDisk *disk = g_ptr_array_index (self->disks, lane->disk);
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

static gboolean
keep_entry (KpCollection *vm, const void *key, const void *value)
{
  return TRUE;
}

/* In this order, a request that ends meanwhile is counted late rather than twice. */
static void
read_maps (KpCollector *collector)
{
  const struct kp_disks *bpf = get_host (collector)->bpf;

  if (bpf == NULL)
    return;
  kp_collector_read_map (collector, bpf->maps.kp_disk_of, KP_N_ROOMS, keep_entry);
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
