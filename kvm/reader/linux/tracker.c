#include "kvm/reader/linux/tracker.h"

#include <string.h>

#define QUICK_UPDATE_INTERVAL_US (100 * G_TIME_SPAN_MILLISECOND)
#define THOROUGH_UPDATE_INTERVAL_US (5 * G_TIME_SPAN_SECOND)
#define MARKS_INTERVAL_US (250 * G_TIME_SPAN_MILLISECOND)

/* A kernel that is still starting may not be readable yet. */
#define MAX_ATTEMPTS 3
#define RETRY_INTERVAL_US (2 * G_TIME_SPAN_SECOND)

/* A guest that runs guests of its own borrows their LSTAR for a while, so one stranger is no proof
 * of a new kernel. */
#define MAX_STRANGERS 300

struct _KpTracker {
  KpMachine machine;
  KpBootMarks marks; /* Of the kernel, or of the latest look for one. */
  KpKernel *kernel;
  KpUnwinder *unwinder;
  GError *failure;
  guint32 n_reboots;
  guint n_attempts;
  guint n_strangers; /* Samples in a row with another system call entry. */

  gint64 last_attempt_us;
  gint64 last_marks_us;
  gint64 last_quick_update_us;
  gint64 last_thorough_update_us;
};

static gboolean
is_due (gint64 *last_us, gint64 interval_us)
{
  const gint64 now_us = g_get_monotonic_time ();

  if (now_us - *last_us < interval_us)
    return FALSE;
  *last_us = now_us;
  return TRUE;
}

static void
clear_layout (KpTracker *self)
{
  g_autofree KpGuestLayout *layout = g_new0 (KpGuestLayout, 1);

  self->machine.set_layout (self->machine.data, layout);
}

static void
look_for_kernel (KpTracker *self, const KpBootMarks *marks)
{
  if (memcmp (marks, &self->marks, sizeof *marks) != 0) {
    self->marks = *marks;
    self->n_attempts = 0;
  }
  if ((marks->syscall_entry_gva == 0 && marks->wall_clock_gpa == 0) ||
      self->n_attempts == MAX_ATTEMPTS ||
      (self->n_attempts > 0 && !is_due (&self->last_attempt_us, RETRY_INTERVAL_US)))
    return;

  g_clear_error (&self->failure);
  self->kernel = kp_kernel_attach (&self->machine, marks, &self->failure);
  self->n_attempts++;
  self->n_strangers = 0;
  self->last_attempt_us = self->last_thorough_update_us = g_get_monotonic_time ();
}

KpTracker *
kp_tracker_new (const KpMachine *machine)
{
  KpTracker *self = g_new0 (KpTracker, 1);
  const KpBootMarks marks = machine->get_marks (machine->data);

  self->machine = *machine;
  look_for_kernel (self, &marks);
  /* Another look at a guest that has settled would only read the same again. */
  if (self->kernel == NULL)
    self->n_attempts = MAX_ATTEMPTS;
  return self;
}

void
kp_tracker_free (KpTracker *self)
{
  if (self == NULL)
    return;
  kp_unwinder_free (self->unwinder);
  kp_kernel_free (self->kernel);
  g_clear_error (&self->failure);
  g_free (self);
}

/* A reset clears both marks; kexec only replaces them. */
static gboolean
has_rebooted (KpTracker *self, const KpBootMarks *marks, gboolean is_boot_cpu)
{
  if (self->marks.wall_clock_gpa == 0)
    self->marks.wall_clock_gpa = marks->wall_clock_gpa;
  if (marks->wall_clock_gpa != self->marks.wall_clock_gpa)
    return TRUE;

  if (marks->syscall_entry_gva == self->marks.syscall_entry_gva) {
    self->n_strangers = 0;
    return FALSE;
  }
  if (marks->syscall_entry_gva == 0) /* The other CPUs have none until they are started. */
    return is_boot_cpu && marks->wall_clock_gpa == 0;
  return ++self->n_strangers > MAX_STRANGERS;
}

static void
follow_marks (KpTracker *self, const KpBootMarks *marks, gboolean is_boot_cpu)
{
  if (self->kernel != NULL && has_rebooted (self, marks, is_boot_cpu)) {
    g_clear_pointer (&self->unwinder, kp_unwinder_free);
    g_clear_pointer (&self->kernel, kp_kernel_free);
    clear_layout (self);
    self->n_reboots++;
  }
  if (self->kernel == NULL && (is_boot_cpu || marks->syscall_entry_gva != 0))
    look_for_kernel (self, marks);
}

/* Intervals run from the end of a look. Otherwise, while the probe is slow to answer, every sample
 * would find one due, and wait for it. */
static void
update_kernel (KpTracker *self)
{
  if (!is_due (&self->last_quick_update_us, QUICK_UPDATE_INTERVAL_US))
    return;
  if (kp_kernel_update (self->kernel,
                        is_due (&self->last_thorough_update_us, THOROUGH_UPDATE_INTERVAL_US)))
    g_clear_pointer (&self->unwinder, kp_unwinder_free);
  self->last_quick_update_us = g_get_monotonic_time ();
}

gboolean
kp_tracker_follow (KpTracker *self, const KpSnapshot *snapshot)
{
  if (snapshot != NULL) {
    follow_marks (self, &snapshot->header.marks, snapshot->header.vcpu_id == 0);
    self->last_marks_us = G_MAXINT64; /* Samples lag: marks from now would be out of order. */
  } else if (is_due (&self->last_marks_us, MARKS_INTERVAL_US)) {
    const KpBootMarks marks = self->machine.get_marks (self->machine.data);

    follow_marks (self, &marks, TRUE);
    self->last_marks_us = g_get_monotonic_time ();
  }

  if (self->kernel == NULL)
    return TRUE;
  update_kernel (self);
  return snapshot == NULL ||
         snapshot->header.marks.syscall_entry_gva == self->marks.syscall_entry_gva;
}

KpKernel *
kp_tracker_get_kernel (const KpTracker *self)
{
  return self->kernel;
}

KpUnwinder *
kp_tracker_get_unwinder (KpTracker *self)
{
  if (self->unwinder == NULL && self->kernel != NULL)
    self->unwinder = kp_unwinder_new (self->kernel);
  return self->unwinder;
}

const GError *
kp_tracker_get_failure (const KpTracker *self)
{
  return self->failure;
}

guint64
kp_tracker_get_syscall_entry (const KpTracker *self)
{
  return self->marks.syscall_entry_gva;
}

guint32
kp_tracker_count_reboots (const KpTracker *self)
{
  return self->n_reboots;
}
