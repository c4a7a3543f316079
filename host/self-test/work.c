#include "host/self-test/work.h"

#include "host/collect/perf-event.h"
#include "host/doctor/trial.h"
#include "host/self-test/tiny-vm.h"
#include "src/base/compare.h"
#include "src/base/error.h"
#include "src/confine/sandbox.h"

/* A cost is the median of this many timings, so a moment's disturbance doesn't count. */
#define N_TIMINGS 25
#define EXITS_PER_TIMING 200
#define SAMPLES_PER_TIMING 10

#define N_ROUNDS 5

/* No two amounts are alike, so that one kind can't pass for another. */
static const KpOrder round_orders[] = {
  { KP_JOB_LONG_CHAIN, 300 * KP_NS_PER_MS },
  { KP_JOB_SHORT_CHAIN, 200 * KP_NS_PER_MS },
  { KP_JOB_MSR, 600 },
  { KP_JOB_PORT, 400 },
  { KP_JOB_MMIO, 200 },
  { KP_JOB_HALT, 6 },
  { KP_JOB_READ, 12 },
  { KP_JOB_WRITE, 8 },
  { KP_JOB_FLUSH, 1 },
};

typedef struct {
  KpKnownWork *work;
  KpTinyVm *vm;
  GMainContext *collecting; /* NULL unless the recording runs. */
} Foreman;

static gboolean
order (const Foreman *self, const KpOrder *orders, guint n_orders, guint64 *answers, GError **error)
{
  for (guint i = 0; i < n_orders && self->collecting != NULL; i++)
    self->work->amounts[orders[i].job] += orders[i].amount;
  return kp_tiny_vm_order (self->vm, orders, n_orders, answers, self->collecting, error);
}

static gboolean
find_median (const Foreman *self, KpOrder timing, guint64 *median_ns, GError **error)
{
  KpOrder orders[N_TIMINGS];
  guint64 answers[N_TIMINGS];

  for (guint i = 0; i < N_TIMINGS; i++)
    orders[i] = timing;
  if (!order (self, orders, N_TIMINGS, answers, error))
    return FALSE;
  g_qsort_with_data (answers, N_TIMINGS, sizeof *answers, kp_compare_u64_keys, NULL);
  *median_ns = answers[N_TIMINGS / 2];
  return TRUE;
}

static gboolean
take_timings (const Foreman *self, guint64 *exit_ns, guint64 *interruptions_ns, GError **error)
{
  const guint32 watch_ns = SAMPLES_PER_TIMING * KP_NS_PER_S / KP_TINY_FREQUENCY_HZ;

  if (!find_median (self, (KpOrder){ KP_JOB_WATCH_CLOCK, watch_ns }, interruptions_ns, error))
    return FALSE;
  *interruptions_ns /= SAMPLES_PER_TIMING;
  return find_median (self, (KpOrder){ KP_JOB_CPUID, EXITS_PER_TIMING }, exit_ns, error);
}

static gboolean
do_round (const Foreman *self, GError **error)
{
  guint64 answers[G_N_ELEMENTS (round_orders)];

  if (!order (self, round_orders, G_N_ELEMENTS (round_orders), answers, error))
    return FALSE;
  for (gsize i = 0; i < G_N_ELEMENTS (round_orders); i++) {
    const guint32 job = round_orders[i].job;

    if (job == KP_JOB_HALT)
      self->work->halted_ns += answers[i];
    if (job >= KP_JOB_READ && job <= KP_JOB_FLUSH && answers[i] != 0)
      return kp_fail (error, KP_ERROR_FAILED,
                      "The self-test's disk had an I/O error; set TMPDIR to a folder with room");
  }
  return TRUE;
}

/* Exits are all counted, however fast they come. The recording can't start while the main loop
 * waits for the guest, so no halt from before that order gets into it. */
static gboolean
record (Foreman *self, GError **error)
{
  const KpCollectOptions options = { KP_TINY_FREQUENCY_HZ, .awaits_names = TRUE,
                                     .guest.symbols = KP_GUEST_SYMBOLS_MEMORY };
  g_autoptr (KpTrial) trial = kp_trial_new (kp_tiny_vm_get_vm (self->vm), &options, 0, error);
  KpKnownWork *work = self->work;
  guint64 answer;

  if (trial == NULL || !kp_trial_await (trial, KP_COLLECTION_STARTING, error) ||
      !order (self, &(KpOrder){ KP_JOB_STAY_AWAKE }, 1, &answer, error) ||
      !kp_trial_await (trial, KP_COLLECTION_RUNNING, error))
    return FALSE;

  self->collecting = g_main_context_default ();
  for (guint i = 0; i < N_ROUNDS; i++)
    if (!do_round (self, error))
      return FALSE;
  if (!take_timings (self, &work->exit.recorded_ns, &work->interruptions.recorded_ns, error))
    return FALSE;

  self->collecting = NULL;
  kp_trial_end (trial);
  work->profile = kp_trial_finish (trial, error);
  if (work->profile != NULL)
    work->selection = kp_selection_new (work->profile, &(KpFilter){ 0 }, error);
  return work->selection != NULL;
}

gboolean
kp_known_work_check_host (GError **error)
{
  if (!kp_sandbox_has_privileges ())
    return kp_fail (error, KP_ERROR_PERMISSION,
                    "The self-test needs root; run 'sudo kvmprof doctor --self-test'");
  if (kp_perf_read_setting ("max_sample_rate", G_MAXINT) < KP_TINY_FREQUENCY_HZ)
    return kp_fail (error, KP_ERROR_LIMIT,
                    "The self-test needs %d samples a second, and this host allows fewer; run "
                    "'sudo sysctl kernel.perf_event_max_sample_rate=1000'",
                    KP_TINY_FREQUENCY_HZ);
  return kp_tiny_vm_check_host (error);
}

gboolean
kp_known_work_do (KpKnownWork *self, GError **error)
{
  g_autoptr (KpTinyVm) vm = kp_tiny_vm_start (error);
  Foreman foreman = { self, vm };

  if (vm == NULL)
    return FALSE;
  self->qemu_version = g_strdup (kp_tiny_vm_get_qemu_version (vm));

  /* The two timings follow each other closely, since a CPU's speed drifts. */
  return record (&foreman, error) &&
         take_timings (&foreman, &self->exit.bare_ns, &self->interruptions.bare_ns, error);
}

void
kp_known_work_clear (KpKnownWork *self)
{
  g_clear_pointer (&self->selection, kp_selection_free);
  g_clear_pointer (&self->profile, kp_profile_free);
  g_clear_pointer (&self->qemu_version, g_free);
}
