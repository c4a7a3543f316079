#include "host/collect/qemu-disks.h"

#include "host/qemu/disks.h"
#include "src/profile/facts.h"

enum {
  FIRST,
  LAST,
  N_ENDS
};

typedef struct {
  gboolean was_read; /* An empty drive has no counts. */
  KpDiskCounters counters[KP_N_DISK_OPS];
} Answer;

struct _KpQemuDisks {
  KpCollection *vm;
  GPtrArray *disks;
  Answer *answers[N_ENDS]; /* One for each disk; NULL unless libvirt has answered in time. */
};

typedef struct {
  KpQemuDisks *asker; /* Only for the main loop. */
  KpCollectionPhase phase;
  KpDomain *domain;
  GPtrArray *disks;
  Answer *answers;
} Question;

static gpointer
copy_disk (gconstpointer disk, gpointer unused)
{
  return kp_disk_ref ((KpDisk *) disk);
}

KpQemuDisks *
kp_qemu_disks_new (KpCollection *vm, const GPtrArray *disks)
{
  if (kp_vm_get_domain (vm->vm) == NULL || disks->len == 0)
    return NULL;
  return g_memdup2 (&(KpQemuDisks){ vm, g_ptr_array_copy ((GPtrArray *) disks, copy_disk, NULL) },
                    sizeof (KpQemuDisks));
}

void
kp_qemu_disks_free (KpQemuDisks *self)
{
  if (self == NULL)
    return;

  g_free (self->answers[FIRST]);
  g_free (self->answers[LAST]);
  g_ptr_array_unref (self->disks);
  g_free (self);
}

static const char *
get_name (const GPtrArray *disks, guint index)
{
  return ((const KpDisk *) g_ptr_array_index (disks, index))->name;
}

/* libvirt refuses to count for a disk that another process serves. */
static gboolean
has_counts (const KpDisk *disk)
{
  return g_strcmp0 (kp_disk_settings_get (&disk->settings, "backend"), KP_BACKEND_VHOST_USER) != 0;
}

/* A failure means an empty drive only if libvirt, which may have been restarted, can be reached. */
static void
put_question (gpointer data)
{
  Question *self = data;
  g_autofree Answer *answers = g_new0 (Answer, self->disks->len);

  for (guint i = 0; i < self->disks->len; i++) {
    const KpDisk *disk = self->disks->pdata[i];
    g_autoptr (KpDomain) again = NULL;

    if (!has_counts (disk))
      continue;
    answers[i].was_read = kp_domain_read_disk (self->domain, disk->target, answers[i].counters);
    if (answers[i].was_read)
      continue;
    again = kp_domain_reconnect (self->domain);
    if (again == NULL)
      return;
    answers[i].was_read = kp_domain_read_disk (again, disk->target, answers[i].counters);
  }
  self->answers = g_steal_pointer (&answers);
}

static void
take_answers (gpointer data, gpointer vm)
{
  Question *question = data;

  if (((KpCollection *) vm)->phase == question->phase)
    question->asker->answers[question->phase == KP_COLLECTION_STARTING ? FIRST : LAST] =
        g_steal_pointer (&question->answers);
}

static void
question_free (gpointer data)
{
  Question *self = data;

  g_free (self->answers);
  g_ptr_array_unref (self->disks);
  kp_domain_free (self->domain);
  g_free (self);
}

void
kp_qemu_disks_ask (KpQemuDisks *self)
{
  static const KpErrand asking = { put_question, take_answers, question_free };
  const KpCollection *vm = self->vm;

  if (vm->phase == KP_COLLECTION_STARTING || self->answers[FIRST] != NULL)
    kp_errands_add (
        vm->libvirt_errands, &asking,
        g_memdup2 (&(Question){ self, vm->phase, kp_domain_ref (kp_vm_get_domain (vm->vm)),
                                g_ptr_array_ref (self->disks) },
                   sizeof (Question)));
}

static void
feed_disk (const KpQemuDisks *self, guint disk)
{
  for (guint end = FIRST; end < N_ENDS; end++) {
    for (KpDiskOp op = 0; op <= KP_DISK_FLUSH; op++) {
      const KpDiskCounters *counters = &self->answers[end][disk].counters[op];
      const KpQemuDiskRow row = { disk, op, counters->count, counters->bytes, counters->time_ns };

      kp_collection_feed (self->vm,
                          &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_DISKS,
                                      end == FIRST ? KP_DISKS_QEMU_FIRST : KP_DISKS_QEMU_LAST,
                                      .texts = { get_name (self->disks, disk) }, KP_ROW (row) });
    }
  }
}

void
kp_qemu_disks_finish (KpQemuDisks *self)
{
  const Answer *first = self->answers[FIRST], *last = self->answers[LAST];
  gboolean is_whole = first != NULL && last != NULL;

  kp_collection_set_fact (self->vm, KP_FACT_QEMU_IO, "in total");
  for (guint i = 0; first != NULL && last != NULL && i < self->disks->len; i++) {
    is_whole &= first[i].was_read == last[i].was_read;
    if (first[i].was_read && last[i].was_read)
      feed_disk (self, i);
  }
  if (!is_whole)
    kp_feed_gap (
        self->vm->feed,
        &(KpGap){ "libvirt",
                  "QEMU's counts of disk requests are missing: libvirt didn't give them in "
                  "time, at the recording's start or its end",
                  kp_vm_has_exited (self->vm->vm)
                      ? "End the recording before the VM."
                      : "Check that 'virsh domblkstat' answers, and record again." });
}
