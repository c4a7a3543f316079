/* CPU time: a stack at every tick of the clock. */
#include "host/collect/bpf/cpu.skel.h"
#include "host/collect/bpf/timers.skel.h"
#include "host/collect/subject.h"
#include "src/base/figure.h"

typedef struct {
  struct kp_cpu *filter;    /* (nullable) */
  struct kp_timers *timers; /* (nullable) */
  GError *failure;
} Clock;

/* A tick may be read long after it was taken, and weighs what it did then. */
#define N_KEPT_STRIDES 128

typedef struct {
  guint64 since_ns;
  guint stride;
} Stride;

typedef struct {
  Stride strides[N_KEPT_STRIDES];  /* The newest first. */
  gboolean may_miss_brief_threads; /* And has yet to tell of it. */
} Ticks;

/* What is found out about a VM's threads before it starts. */
typedef struct {
  pid_t pid;
  const KpArch *arch;
  GArray *helpers;
  GArray *sleepers; /* Those whose roles are not known. */
} Survey;

void
kp_cpu_set_stride (KpCollection *vm, guint stride)
{
  Ticks *self = vm->states[KP_SUBJECT_CPU];

  if (stride == self->strides[0].stride)
    return;
  memmove (self->strides + 1, self->strides, sizeof self->strides - sizeof (Stride));
  self->strides[0] = (Stride){ kp_now_ns (), stride };
  if (vm->collector->table != NULL)
    kp_vm_table_get (vm->collector->table, vm->slot)->tick_stride = stride;
}

static guint
find_stride (const Ticks *self, guint64 time_ns)
{
  guint i = 0;

  while (i + 1 < N_KEPT_STRIDES && self->strides[i].since_ns > time_ns)
    i++;
  return self->strides[i].stride;
}

static void
take_tick (gpointer data, const KpPerfRecord *record, const KpPerfRecord *snapshot)
{
  const KpCollector *collector = data;
  const Clock *clock = collector->states[KP_SUBJECT_CPU];
  KpCollection *vm = kp_collector_find_sampled (collector, record);
  const guint stride = vm != NULL ? find_stride (vm->states[KP_SUBJECT_CPU], record->time_ns) : 1;
  const KpTickRow tick = { stride * (KP_NS_PER_S / collector->options.frequency_hz), record->cpu,
                           stride - 1 };

  /* Without BPF the kernel copies every stack, but unwinding it can still be spared. */
  if (vm == NULL || (clock->filter == NULL && stride > 1 && g_random_int () % stride != 0))
    return;
  vm->work.n_events[KP_SHED_TICKS] += stride;
  kp_collection_add_sample (
      vm, (KpInput){ .subject = KP_SUBJECT_CPU, .time_ns = record->time_ns, KP_ROW (tick) }, record,
      snapshot, NULL);
}

/* Returns: (nullable): a program that keeps the clock from copying stacks that aren't wanted, and
 * passes the other ticks on to @next_fd, unless that is -1. */
static struct kp_cpu *
load_filter (const KpVmTable *table, KpScope scope, int next_fd)
{
  struct kp_cpu *bpf = kp_cpu__open ();

  if (bpf != NULL)
    bpf->bss->kp_is_on_cgroup = scope == KP_SCOPE_CGROUP;
  if (bpf != NULL && kp_vm_table_share (table, bpf->obj) && kp_cpu__load (bpf) == 0 &&
      (next_fd < 0 ||
       bpf_map_update_elem (bpf_map__fd (bpf->maps.kp_next), &(int){ 0 }, &next_fd, BPF_ANY) == 0))
    return bpf;
  kp_cpu__destroy (bpf);
  return NULL;
}

static void
take_timer (gpointer collector, const KpPerfRecord *record, const KpPerfRecord *unused)
{
  const KpCollection *vm = kp_collector_find_sampled (collector, record);

  if (vm != NULL && vm->held_ticks != NULL)
    kp_held_ticks_take_timer (vm->held_ticks, record->sample.raw);
}

/* Whether a tick lacks the RSP that a guest's program needs. */
static gboolean
needs_timers (const KpCollector *collector)
{
  const KpGuestConfig *guest = &collector->options.guest;

  return collector->expects_kvm && kp_collector_takes_snapshots (collector) &&
         guest->programs == KP_GUEST_PROGRAMS_ON &&
         (guest->stacks == KP_GUEST_STACKS_SEARCH || kp_probe_find_isa () == KP_ISA_VMX);
}

/* Returns: (nullable) */
static struct kp_timers *
load_timers (KpCollector *collector)
{
  struct kp_timers *bpf = kp_timers__open ();

  if (bpf != NULL && kp_probe_share_maps (collector->probe, bpf->obj, FALSE) &&
      bpf_map__set_max_entries (bpf->maps.kp_scratch, libbpf_num_possible_cpus ()) == 0 &&
      kp_timers__load (bpf) == 0 &&
      kp_events_add_output (collector->events, "guest-timers", bpf->maps.kp_timer_stacks,
                            KP_NO_STACK, take_timer, collector, NULL) &&
      kp_timers__attach (bpf) == 0)
    return bpf;
  kp_timers__destroy (bpf);
  return NULL;
}

static gpointer
open_subject (KpCollector *collector)
{
  int program_fd =
      kp_collector_takes_snapshots (collector) ? kp_probe_get_tick_program (collector->probe) : -1;
  const KpScope scope = kp_events_get_scope (collector->events);
  Clock *self = g_new0 (Clock, 1);

  if (scope != KP_SCOPE_THREADS && collector->table != NULL)
    self->filter = load_filter (collector->table, scope, program_fd);
  if (self->filter != NULL)
    program_fd = bpf_program__fd (self->filter->progs.kp_filter_tick);
  if (needs_timers (collector))
    self->timers = load_timers (collector);
  kp_events_add_clock (collector->events, program_fd, take_tick, collector, &self->failure);
  return self;
}

static void
close_subject (gpointer data)
{
  Clock *self = data;

  kp_cpu__destroy (self->filter);
  kp_timers__destroy (self->timers);
  g_clear_error (&self->failure);
  g_free (self);
}

static void
survey_threads (gpointer data)
{
  Survey *survey = data;

  survey->helpers = kp_threads_find_helpers (survey->pid);
  for (guint i = 0; i < survey->sleepers->len; i++)
    kp_sleeper_read (&g_array_index (survey->sleepers, KpSleeper, i), survey->arch);
}

static void
take_survey (gpointer data, gpointer owner)
{
  const Survey *survey = data;
  KpCollection *vm = owner;

  for (guint i = 0; i < survey->helpers->len; i++)
    kp_threads_identify (vm->threads, g_array_index (survey->helpers, pid_t, i),
                         g_array_index (survey->helpers, pid_t, i));
  for (guint i = 0; i < survey->sleepers->len; i++)
    if (g_array_index (survey->sleepers, KpSleeper, i).stack != NULL)
      kp_collection_add_sleeper (vm, NULL, &g_array_index (survey->sleepers, KpSleeper, i));
}

static void
survey_free (gpointer data)
{
  Survey *survey = data;

  g_clear_pointer (&survey->helpers, g_array_unref);
  g_array_unref (survey->sleepers);
  g_free (survey);
}

static void
hold_ticks (const Clock *self, KpCollection *vm)
{
  if (self->timers == NULL) {
    kp_feed_gap (vm->feed,
                 &(KpGap){ "guest-timers",
                           "Guest samples in user mode have no callers: the host's kernel "
                           "refuses the BPF program that follows the guest's timer",
                           KP_REPORT_BPF });
    return;
  }
  vm->held_ticks = kp_held_ticks_new (vm->guest);
  kp_collection_set_fact (vm, KP_FACT_GUEST_USER_STACKS, "timer");
}

/* Only a user who may not sample whole CPUs has a clock for each thread. */
static gpointer
add (KpCollection *vm)
{
  static const KpErrand surveying = { survey_threads, take_survey, survey_free };
  const Clock *self = vm->collector->states[KP_SUBJECT_CPU];
  const Survey survey = { vm->pid, vm->collector->arch, NULL,
                          g_array_new (FALSE, FALSE, sizeof (KpSleeper)) };
  g_autoptr (GPtrArray) threads = kp_threads_list (vm->threads);

  if (self->failure != NULL && vm->error == NULL)
    vm->error = g_error_copy (self->failure);
  if (vm->guest != NULL && vm->uses_kvm && needs_timers (vm->collector))
    hold_ticks (self, vm);

  g_array_set_clear_func (survey.sleepers, (GDestroyNotify) kp_sleeper_clear);
  for (guint i = 0; i < threads->len; i++)
    if (!kp_thread_knows_role (threads->pdata[i]))
      g_array_append_vals (survey.sleepers, &(KpSleeper){ ((KpThread *) threads->pdata[i])->tid },
                           1);
  kp_errands_add (vm->errands, &surveying, g_memdup2 (&survey, sizeof survey));
  return g_memdup2 (
      &(Ticks){ { { 0, 1 } }, kp_events_get_scope (vm->collector->events) == KP_SCOPE_THREADS },
      sizeof (Ticks));
}

static void
tell_of_brief_threads (KpCollection *vm)
{
  Ticks *self = vm->states[KP_SUBJECT_CPU];
  g_autofree char *summary = NULL;

  if (!self->may_miss_brief_threads || !kp_threads_have_any_ended (vm->threads))
    return;
  summary =
      g_strdup_printf ("Threads came and went, and each one's first %s can't be sampled",
                       kp_figure_time (KP_NS_PER_S / vm->collector->options.frequency_hz).text);
  kp_feed_gap (vm->feed,
               &(KpGap){ "brief-threads", summary, "Run kvmprof with sudo, or raise -F." });
  self->may_miss_brief_threads = FALSE;
}

const KpCollectSubject kp_collect_cpu = { open_subject, close_subject, add, g_free,
                                          .read = tell_of_brief_threads };
