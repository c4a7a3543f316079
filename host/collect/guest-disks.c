/* The guest's own requests to its disks. Its reader measures them; this gives it BPF's sights, and
 * tells which of the VM's disks each of its readings is of. */
#include "host/collect/bpf/queues.skel.h"
#include "host/collect/disk-roster.h"
#include "host/qemu/disk-match.h"

/* Of marks, before a reader that hasn't answered counts as late. */
#define PATIENCE 3

/* The two sides of a disk can be compared if their spans of time differ by less than this. */
#define MAX_SKEW_PERCENT 10
#define FAIR_SKEW_NS (100 * KP_NS_PER_MS)

#define ELSEWHERE "Report that, with the guest kernel's version."

typedef struct {
  struct kp_queues *queues; /* (nullable): without it, requests have no spread. */
  gboolean has_captures;
} Host;

typedef enum {
  GAP_UNTIMED,
  GAP_NO_SUBMITTERS,
  GAP_PARTIAL,
  N_GAPS,
} GapId;

typedef struct {
  guint64 n_unmatched[KP_MAX_GUEST_DISKS]; /* The requests that each ended while it had no match. */
  gboolean is_counted[KP_MAX_DISKS];
  gboolean was_matched[KP_MAX_DISKS];
  guint64 known; /* A bit for each of the guest's disks at the last answer. */
  guint n_answers;
  guint n_marks_unanswered;
  guint64 first_answer_ns;
  gboolean is_partial;
  gboolean is_skewed;
  gboolean has_requests;
  gboolean lacks_submitters;
  char *told[N_GAPS];
} GuestDisks;

static void
take_sight (gpointer collector, const KpPerfRecord *record, const KpPerfRecord *unused)
{
  const KpCollection *vm = kp_collector_find_sampled (collector, record);

  if (vm != NULL && vm->guest != NULL)
    kp_guest_submit (vm->guest, KP_NO_SAMPLE,
                     &(KpGuestSample){ .snapshot = record->sample.raw.data,
                                       record->sample.raw.size,
                                       KP_SAMPLE_SIGHT });
}

static void
take_capture (gpointer collector, const KpPerfRecord *record, const KpPerfRecord *unused)
{
  KpCollection *vm = kp_collector_find_sampled (collector, record);
  KpGuestCapture capture;

  if (vm != NULL && kp_capture_read (record, &capture, sizeof capture))
    kp_collection_add_submitter (
        vm,
        (KpInput){ .subject = KP_SUBJECT_GUEST_DISKS,
                   .time_ns = record->time_ns,
                   .tid = record->tid,
                   KP_ROW ((KpGuestRequestRow){ capture.disk, capture.op, capture.position,
                                                capture.ended_ns, capture.n_ended }) },
        capture.has_submitter ? record : NULL);
}

static gpointer
open_subject (KpCollector *collector)
{
  struct kp_queues *bpf =
      collector->table != NULL && collector->expects_kvm && kp_collector_takes_snapshots (collector)
          ? kp_queues__open ()
          : NULL;

  if (bpf != NULL &&
      !(kp_vm_table_share (collector->table, bpf->obj) &&
        kp_probe_share_maps (collector->probe, bpf->obj, FALSE) && kp_queues__load (bpf) == 0 &&
        kp_events_add_output (collector->events, "io-latencies", bpf->maps.kp_sights, KP_NO_STACK,
                              take_sight, collector, NULL) &&
        kp_queues__attach (bpf) == 0))
    g_clear_pointer (&bpf, kp_queues__destroy);
  return g_memdup2 (&(Host){ bpf }, sizeof (Host));
}

static void
close_subject (gpointer host)
{
  kp_queues__destroy (((Host *) host)->queues);
  g_free (host);
}

static gpointer
add (KpCollection *vm)
{
  const Host *host = vm->collector->states[KP_SUBJECT_GUEST_DISKS];

  if (host->queues == NULL && vm->collector->table != NULL)
    kp_collection_tell_of_refusal (vm, "io-guest-spread",
                                   "The guest's requests have no percentiles");
  return g_new0 (GuestDisks, 1);
}

static void
remove_vm (gpointer data)
{
  GuestDisks *self = data;

  for (GapId id = 0; id < N_GAPS; id++)
    g_free (self->told[id]);
  g_free (self);
}

static void
tell (const KpCollection *vm, GapId id, const KpGap *gap)
{
  char **told = &((GuestDisks *) vm->states[KP_SUBJECT_GUEST_DISKS])->told[id];

  if (g_str_equal (*told != NULL ? *told : "", gap->summary))
    return;
  g_free (*told);
  *told = g_strdup (gap->summary);
  kp_feed_gap (vm->feed, gap);
}

static void
tell_of_untimed (const KpCollection *vm, const GPtrArray *disks)
{
  const GuestDisks *self = vm->states[KP_SUBJECT_GUEST_DISKS];
  g_autoptr (GString) summary = g_string_new (NULL);

  for (guint i = 0; i < disks->len; i++) {
    const KpDisk *disk = disks->pdata[i];

    if (!disk->settings.is_drive && (i >= KP_MAX_DISKS || !self->is_counted[i]))
      g_string_append_printf (summary, "%s %s",
                              summary->len > 0 ? "," : "The guest's own requests weren't timed for",
                              disk->name);
  }
  tell (vm, GAP_UNTIMED,
        &(KpGap){
            "io-guest", summary->str,
            self->known == 0
                ? kp_bpf_advise (
                      TRUE, "That needs root, KVM, and a guest with Linux 5.10 or later and BTF.")
                : "Check that the guest has the disk, with 1 in its queue/iostats. Without "
                  "libvirt, give the disk's -device an addr= or a scsi-id=." });
}

static void
tell_of_gaps (const KpCollection *vm)
{
  const GuestDisks *self = vm->states[KP_SUBJECT_GUEST_DISKS];
  const GPtrArray *disks = kp_disk_roster_get_disks (kp_collection_get_disk_roster (vm));
  const KpVmTable *table = vm->collector->table;
  const gboolean has_given_up =
      table != NULL && kp_vm_table_get (table, vm->slot)->guest_disks.n_given_up > 0;

  if (disks != NULL)
    tell_of_untimed (vm, disks);
  if (self->lacks_submitters || has_given_up)
    tell (vm, GAP_NO_SUBMITTERS,
          &(KpGap){
              "io-submitters",
              self->lacks_submitters
                  ? "Disk requests have no guest process: this kernel's types are new to kvmprof"
                  : "Some disk requests have no guest process: too many others were in flight",
              ELSEWHERE });
  tell (
      vm, GAP_PARTIAL,
      &(KpGap){
          KP_GAP_GUEST_IO_PARTIAL,
          (self->is_partial || (self->is_skewed && self->has_requests)) && self->known != 0
              ? "The guest's own requests weren't counted over the same time as the host's, as its reader was late"
              : "",
          "Record again, and for longer." });
}

static guint64
count_requests (const KpDiskReading *reading)
{
  guint64 count = 0;

  for (KpDiskOp op = 0; op < KP_N_DISK_OPS; op++)
    if (op == kp_disk_op_get_whole (op))
      count += MIN (reading->ops[op].latency.count, G_MAXUINT32);
  return count;
}

static void
feed_gains (KpCollection *vm, guint number, const KpDiskReading *reading)
{
  const KpDiskRoster *roster = kp_collection_get_disk_roster (vm);
  const KpDisk *disk = kp_disk_roster_get_disks (roster)->pdata[number];

  for (KpDiskOp kind = 0; kind < KP_N_DISK_OPS; kind++) {
    const KpOpReading *op = &reading->ops[kind];
    const KpGuestDiskRow row = {
      number,        kind,        !kp_disk_roster_is_timed (roster, number),
      op->ended_ns,  op->n_ended, op->n_open,
      op->oldest_ns, op->latency, op->size
    };

    if (op->oldest_ns >= KP_OVERDUE_NS)
      vm->overdue_ns = vm->collector->now_ns;
    if (op->latency.count != 0 || op->latency.sum != 0 || op->n_open != 0)
      kp_collection_feed (vm,
                          &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_GUEST_DISKS,
                                      KP_GUEST_DISKS_GAIN, .texts = { disk->name }, KP_ROW (row) });
  }
}

static void
describe_match (const KpCollection *vm, guint number, const KpDiskReading *reading)
{
  GuestDisks *self = vm->states[KP_SUBJECT_GUEST_DISKS];
  const KpDiskRoster *roster = kp_collection_get_disk_roster (vm);

  /* Once it has been found uncounted, its figures have a hole. */
  if (self->was_matched[number] && (!self->is_counted[number] || !reading->is_uncounted))
    return;
  self->was_matched[number] = TRUE;
  self->is_counted[number] = !reading->is_uncounted;
  kp_disk_roster_set_fact (roster, number, "guest",
                           reading->is_uncounted ? "uncounted" : KP_GUEST_SIDE_COUNTED);
  kp_collection_set_fact (vm, KP_FACT_IO, KP_IO_TIMED);
}

/* Both sides of a disk are timed from when it is found, so that they can be compared. */
static void
take_matches (KpCollection *vm, const KpDiskReading *readings, guint n_readings)
{
  const GPtrArray *disks = kp_disk_roster_get_disks (kp_collection_get_disk_roster (vm));
  GuestDisks *self = vm->states[KP_SUBJECT_GUEST_DISKS];
  g_autofree int *matches = NULL;
  KpGuestDisks numbers = { 0 };

  if (disks == NULL)
    return;
  matches = g_new (int, disks->len);
  kp_disks_match (disks, readings, n_readings, matches);
  for (guint number = 0; number < MIN (disks->len, KP_MAX_DISKS); number++) {
    const KpDiskReading *reading =
        matches[number] != KP_NO_MATCH ? &readings[matches[number]] : NULL;

    if (reading == NULL)
      continue;
    describe_match (vm, number, reading);
    numbers.of_host[number] = reading->index + 1;
    if (!kp_disk_roster_is_timed (kp_collection_get_disk_roster (vm), number))
      numbers.untimed[reading->index] = number + 1;
    if (self->n_answers > 1 && !reading->is_idle && self->is_counted[number]) {
      feed_gains (vm, number, reading);
      self->n_unmatched[reading->index] -= count_requests (reading);
    }
    if (self->n_unmatched[reading->index] > 0 && self->is_counted[number])
      kp_collection_add_lost (vm, "io", self->n_unmatched[reading->index]);
    self->n_unmatched[reading->index] = 0;
  }
  if (vm->collector->table != NULL && vm->phase <= KP_COLLECTION_RUNNING) {
    KpGuestDisks *shared = &kp_vm_table_get (vm->collector->table, vm->slot)->guest_disks;

    memcpy (shared->of_host, numbers.of_host, sizeof numbers.of_host);
    memcpy (shared->untimed, numbers.untimed, sizeof numbers.untimed);
  }
}

/* The guest's counters are read a moment after the first mark, and a moment after the last. */
static void
judge_lateness (const KpCollection *vm)
{
  GuestDisks *self = vm->states[KP_SUBJECT_GUEST_DISKS];
  const guint64 marked_ns = vm->last_mark_ns - vm->start_ns;
  guint64 read_ns;

  if (self->n_answers++ == 0) {
    self->first_answer_ns = kp_now_ns ();
    self->is_partial |= self->n_marks_unanswered >= PATIENCE;
  }
  self->n_marks_unanswered = 0;
  read_ns = kp_now_ns () - self->first_answer_ns;
  self->is_skewed = vm->phase == KP_COLLECTION_ENDING &&
                    MAX (read_ns, marked_ns) - MIN (read_ns, marked_ns) >
                        MAX (marked_ns / 100 * MAX_SKEW_PERCENT, FAIR_SKEW_NS);
}

void
kp_collection_take_guest_disks (gpointer data, const KpDiskReading *readings, guint n_readings)
{
  KpCollection *vm = data;
  GuestDisks *self = vm->states[KP_SUBJECT_GUEST_DISKS];
  guint64 known = 0;

  vm->awaits_guest = FALSE;
  if (vm->phase == KP_COLLECTION_STARTING) {
    take_matches (vm, readings, n_readings);
    return;
  }
  for (const KpDiskReading *reading = readings; reading < readings + n_readings; reading++) {
    known |= 1ull << reading->index;
    if (!(self->known >> reading->index & 1))
      self->n_unmatched[reading->index] = 0;
    if (!reading->is_idle && self->n_answers > 0)
      self->n_unmatched[reading->index] += count_requests (reading);
    self->has_requests |= !reading->is_idle;
    self->lacks_submitters |= !reading->is_idle && !reading->has_submitters;
  }
  if (self->n_answers > 0 && known != self->known)
    kp_disk_roster_doubt (kp_collection_get_disk_roster (vm));
  judge_lateness (vm);
  self->known = known;

  take_matches (vm, readings, n_readings);
  kp_collection_feed (vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_GUEST_DISKS,
                                      vm->phase == KP_COLLECTION_RUNNING ? KP_GUEST_DISKS_POLLED
                                                                         : KP_GUEST_DISKS_LAST,
                                      kp_now_ns () });
  tell_of_gaps (vm);
}

static void
read_maps (KpCollector *collector)
{
  Host *host = collector->states[KP_SUBJECT_GUEST_DISKS];
  KpDiskHooks *hooks = kp_collector_get_disk_hooks (collector);
  const struct bpf_map *captures = hooks != NULL ? kp_disk_hooks_get_guest_captures (hooks) : NULL;

  if (captures == NULL || host->has_captures)
    return;
  host->has_captures = TRUE;
  kp_events_add_output (collector->events, "io-stacks", captures, KP_NO_STACK, take_capture,
                        collector, NULL);
}

static void
read_vm (KpCollection *vm)
{
  GuestDisks *self = vm->states[KP_SUBJECT_GUEST_DISKS];

  self->n_marks_unanswered++;
  if (vm->ended_by != NULL && self->n_marks_unanswered > PATIENCE)
    self->is_partial = TRUE;
  if (!vm->uses_kvm || vm->ended_by != NULL || self->n_marks_unanswered > PATIENCE)
    tell_of_gaps (vm);
}

const KpCollectSubject kp_collect_guest_disks = { open_subject, close_subject, add,    remove_vm,
                                                  NULL,         read_maps,     read_vm };
