/* Disk I/O: every request is counted and timed, and a bounded number have their stacks taken. */
#include <bpf/bpf.h>

#include "host/sampler/bpf/disks-abi.h"
#include "host/sampler/qemu-disks.h"
#include "host/sampler/requests.h"
#include "host/sampler/source.h"
#include "src/profile/facts.h"

#define CAPTURES_PER_TICK 100

/* The start waits for QEMU's counts. At the end, later ones would take in too much else. */
#define FIRST_PATIENCE_MS 5000
#define LAST_PATIENCE_MS 3000

G_STATIC_ASSERT (sizeof (KpSharedHistogram) == sizeof (KpHistogram));

typedef struct {
  KpHistogram latency;
  KpHistogram size;
} Totals;

typedef struct {
  KpSession *session;
  GPtrArray *disks;
  KpQemuDisks *qemu_at_start; /* (nullable), as is the next. */
  KpQemuDisks *qemu_at_end;
  KpDiskHooks *hooks; /* (nullable), and with it the rest. */
  KpRequests *requests;
  Totals *written;
} Disks;

static void
describe_disk (KpWriter *writer, guint number, const KpDisk *disk, gboolean is_timed)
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

    if (facts[i][1] != NULL)
      kp_writer_set_fact (writer, key, "%s", facts[i][1]);
  }
}

static gboolean
is_timed (const Disks *self, guint number)
{
  return self->hooks != NULL && kp_disk_hooks_cover (self->hooks, number);
}

static void
describe_disks (const Disks *self)
{
  g_autoptr (GString) missed = g_string_new (NULL);
  KpWriter *writer = self->session->writer;

  for (guint i = 0; i < self->disks->len; i++) {
    const KpDisk *disk = g_ptr_array_index (self->disks, i);

    describe_disk (writer, i, disk, is_timed (self, i));
    if (disk->fds->len > 0 && !is_timed (self, i))
      g_string_append_printf (
          missed, "%s %s", missed->len > 0 ? "," : "The host's I/O wasn't timed for", disk->name);
  }
  if (missed->len > 0)
    kp_writer_set_gap (writer, &(KpGap){ "io", missed->str,
                                         "That needs root, Linux 5.15 or later, and BTF for the "
                                         "file system that holds the image." });
}

static void
tell_of_strays (KpWriter *writer, guint n_strays)
{
  g_autofree char *summary = g_strdup_printf (
      "Images that QEMU has open, but that belong to no known disk, so that their I/O isn't "
      "counted: %u",
      n_strays);

  kp_writer_set_gap (
      writer, &(KpGap){ "io-strays", summary,
                        "If one is a disk, name it on QEMU's command line or in the domain." });
}

static gpointer
open_source (KpSession *session)
{
  guint n_strays;
  g_autoptr (GPtrArray) disks = kp_disks_find (session->vm, &n_strays);
  Disks *self;

  if (n_strays > 0)
    tell_of_strays (session->writer, n_strays);
  if (disks->len == 0)
    return NULL;
  self = g_new (Disks, 1);
  *self = (Disks){ session, g_ptr_array_ref (disks) };
  kp_bpf_quieten ();
  self->hooks = kp_disk_hooks_new (session, disks);
  if (self->hooks != NULL) {
    self->requests = kp_requests_new (session, self->hooks);
    self->written = g_new0 (Totals, (gsize) disks->len * KP_N_DISK_OPS);
    kp_writer_set_fact (session->writer, KP_FACT_IO, "timed, with sampled stacks");
  }
  describe_disks (self);
  return self;
}

/* @index: in the map kp_totals. */
static Totals
take_gain (Disks *self, guint32 index)
{
  Totals *written = &self->written[index];
  KpDiskTotals shared = { 0 };
  Totals totals;

  bpf_map_lookup_elem (bpf_map__fd (kp_disk_hooks_get_map (self->hooks, "kp_totals")), &index,
                       &shared);
  memcpy (&totals, &shared, sizeof totals);
  return (Totals){ kp_histogram_take_gain (&totals.latency, &written->latency),
                   kp_histogram_take_gain (&totals.size, &written->size) };
}

/* Below the rate, every request is captured. */
static void
pace_captures (const Disks *self, const KpHistogram *last_tick)
{
  const guint64 gap_ns =
      last_tick->count > CAPTURES_PER_TICK ? last_tick->sum / CAPTURES_PER_TICK : 0;

  bpf_map_update_elem (bpf_map__fd (kp_disk_hooks_get_map (self->hooks, "kp_capture_gap")),
                       &(guint32){ 0 }, &gap_ns, BPF_ANY);
}

static void
write_totals (Disks *self)
{
  KpWriter *writer = self->session->writer;
  KpHistogram all = { 0 };

  for (guint32 i = 0; i < MIN (self->disks->len, KP_MAX_DISKS) * KP_N_DISK_OPS; i++) {
    const KpDisk *disk = g_ptr_array_index (self->disks, i / KP_N_DISK_OPS);
    const Totals gain = take_gain (self, i);
    const KpDiskOp op = i % KP_N_DISK_OPS;

    if (gain.latency.count + gain.size.count == 0)
      continue;
    kp_writer_add_tally (writer, NULL, &(KpTallyKey){ KP_TALLY_DISK_TIME, disk->name, op },
                         &gain.latency);
    kp_writer_add_tally (writer, NULL, &(KpTallyKey){ KP_TALLY_DISK_SIZE, disk->name, op },
                         &gain.size);
    kp_histogram_merge (&all, &gain.latency);
  }
  pace_captures (self, &all);
}

static void
prepare (gpointer data)
{
  Disks *self = data;
  KpDomain *domain = kp_vm_get_domain (self->session->vm);

  if (domain == NULL)
    return;
  self->qemu_at_start = kp_qemu_disks_ask (domain, self->disks, FIRST_PATIENCE_MS);
  kp_qemu_disks_await (self->qemu_at_start);
}

static void
start (gpointer data)
{
  Disks *self = data;

  if (self->hooks != NULL)
    bpf_map_update_elem (bpf_map__fd (kp_disk_hooks_get_map (self->hooks, "kp_is_recording")),
                         &(guint32){ 0 }, &(guint32){ TRUE }, BPF_ANY);
}

static void
tick (gpointer data, guint64 now_ns)
{
  Disks *self = data;

  if (self->session->has_stopped && self->qemu_at_start != NULL)
    self->qemu_at_end =
        kp_qemu_disks_ask (kp_vm_get_domain (self->session->vm), self->disks, LAST_PATIENCE_MS);
  if (self->hooks != NULL) {
    write_totals (self);
    kp_requests_tick (self->requests, now_ns);
  }
}

static void
write_qemu_totals (const Disks *self)
{
  KpWriter *writer = self->session->writer;

  kp_writer_set_fact (writer, KP_FACT_QEMU_IO, "%s", "in total");
  if (!kp_qemu_disks_write (self->qemu_at_start, self->qemu_at_end, writer))
    kp_writer_set_gap (
        writer, &(KpGap){ "libvirt",
                          "QEMU's counts of disk requests are missing: libvirt didn't give them in "
                          "time, at the recording's start or its end",
                          kp_vm_has_exited (self->session->vm)
                              ? "End the recording before the VM."
                              : "Check that 'virsh domblkstat' answers, and record again." });
}

static void
finish (gpointer data)
{
  Disks *self = data;

  if (self->qemu_at_end != NULL)
    write_qemu_totals (self);
  if (self->hooks != NULL)
    kp_requests_finish (self->requests);
}

static void
close_source (gpointer data)
{
  Disks *self = data;

  g_free (self->written);
  kp_requests_free (self->requests);
  kp_disk_hooks_free (self->hooks);
  kp_qemu_disks_free (self->qemu_at_start);
  kp_qemu_disks_free (self->qemu_at_end);
  g_ptr_array_unref (self->disks);
  g_free (self);
}

const KpSource kp_disk_source = { open_source, start, tick, finish, close_source, prepare };
