/* Holds each VM's cost to --max-overhead. At each beat it shares out what kvmprof has spent among
 * the VMs, by what each gave it to do, and sets the strides for the next second. */
#include "host/collect/shedding.h"
#include "host/collect/subject.h"
#include "host/qemu/cpus.h"
#include "src/base/compare.h"

/* Reading an idle VM's counters costs about as much as this many stacks. */
#define STACKS_PER_MARK 20

typedef struct {
  KpSpending spent; /* As of the last plan. */
  guint64 planned_ns;
  guint n_cpus; /* The host's, wherever kvmprof itself may run. */
} Host;

typedef struct {
  guint64 reader_ns;  /* As of the last plan. */
  guint64 allowed_ns; /* These are running totals. */
  guint64 shed_ns[KP_N_SHEDDABLES][KP_MAX_STRIDE + 1];
} Overhead;

static gpointer
open_subject (KpCollector *collector)
{
  g_autoptr (KpCpus) online = kp_cpus_list_online ();

  return collector->options.max_overhead > 0
             ? g_memdup2 (&(Host){ .n_cpus = online->len }, sizeof (Host))
             : NULL;
}

static gpointer
add (KpCollection *vm)
{
  return vm->collector->options.max_overhead > 0 ? g_new0 (Overhead, 1) : NULL;
}

/* Returns: the share of one CPU that kvmprof may take for @vm. */
static double
find_allowance (const KpCollection *vm)
{
  g_autoptr (GPtrArray) threads = kp_threads_list (vm->threads);
  double n_cpus = ((const Host *) vm->collector->states[KP_SUBJECT_OVERHEAD])->n_cpus;
  guint n_vcpus = 0;

  for (guint i = 0; i < threads->len; i++)
    n_vcpus += ((const KpThread *) threads->pdata[i])->role == KP_ROLE_VCPU;
  if (n_vcpus > 0)
    n_cpus = MIN (n_cpus, n_vcpus);
  if (vm->quota_cpus > 0)
    n_cpus = MIN (n_cpus, vm->quota_cpus);
  return vm->collector->options.max_overhead * n_cpus;
}

static guint64
count_stacks (const KpWorkDone *work)
{
  return STACKS_PER_MARK + work->n_stacks;
}

static double
take_share (guint64 amount, guint64 part, guint64 whole)
{
  return whole > 0 ? (double) amount * (double) part / (double) whole : 0;
}

static gboolean
may_shed (const KpCollection *vm, KpSheddable detail)
{
  const KpCollectOptions *options = &vm->collector->options;

  return !(detail == KP_SHED_TICKS && options->keeps_frequency) &&
         !(detail == KP_SHED_EXITS && options->keeps_exit_rate);
}

/* @spent and @all_work: of the whole host, over @span_ns. */
static void
plan (KpCollection *vm, const KpSpending *spent, const KpWorkDone *all_work, guint64 span_ns)
{
  Overhead *self = vm->states[KP_SUBJECT_OVERHEAD];
  const KpWorkDone *work = &vm->work;
  const guint64 reader_ns =
      kp_take_gain (vm->guest != NULL ? kp_guest_get_cpu_ns (vm->guest) : 0, &self->reader_ns);
  const double busiest = (double) MAX (reader_ns, spent->recorder_ns) / (double) span_ns;
  const double stacks_ns =
      (double) reader_ns + take_share (spent->recorder_ns + spent->other_bpf_ns,
                                       count_stacks (work), all_work->n_stacks);
  KpSheddableUse uses[KP_N_SHEDDABLES];
  double cost_ns = stacks_ns;

  for (KpSheddable detail = 0; detail < KP_N_SHEDDABLES; detail++) {
    const gboolean is_of_stacks = detail == KP_SHED_WAIT_STACKS || detail == KP_SHED_TICKS;
    const guint stride = vm->strides[detail];
    const double n_events = (double) work->n_events[detail];
    const double bpf_ns =
        take_share (spent->bpf_ns[detail], work->n_events[detail], all_work->n_events[detail]);
    const double own_ns =
        is_of_stacks ? stacks_ns * n_events / stride / (double) count_stacks (work) : 0;

    uses[detail] =
        (KpSheddableUse){ (bpf_ns + own_ns) / (double) span_ns, stride,
                          may_shed (vm, detail) ? n_events * KP_NS_PER_S / (double) span_ns : 0 };
    cost_ns += bpf_ns;
  }
  if (vm->phase == KP_COLLECTION_RUNNING)
    kp_shedding_plan (uses, (KpBurden){ cost_ns / (double) span_ns, busiest }, find_allowance (vm),
                      vm->strides);
}

static void
plan_all (KpCollector *collector)
{
  Host *self = collector->states[KP_SUBJECT_OVERHEAD];
  const guint64 span_ns = MAX (collector->now_ns - self->planned_ns, KP_LEAST_RATE_SPAN_NS);
  KpSpending spent = { 0 };
  KpWorkDone all_work = { 0 };

  self->planned_ns = collector->now_ns;
  spent.recorder_ns = kp_take_gain (collector->spent.recorder_ns, &self->spent.recorder_ns);
  spent.other_bpf_ns = kp_take_gain (collector->spent.other_bpf_ns, &self->spent.other_bpf_ns);
  for (KpSheddable detail = 0; detail < KP_N_SHEDDABLES; detail++)
    spent.bpf_ns[detail] =
        kp_take_gain (collector->spent.bpf_ns[detail], &self->spent.bpf_ns[detail]);

  for (guint slot = 0; slot < collector->max_vms; slot++) {
    const KpCollection *vm = collector->vms[slot];

    if (vm == NULL)
      continue;
    all_work.n_stacks += count_stacks (&vm->work);
    for (KpSheddable detail = 0; detail < KP_N_SHEDDABLES; detail++)
      all_work.n_events[detail] += vm->work.n_events[detail];
  }
  for (guint slot = 0; slot < collector->max_vms; slot++) {
    KpCollection *vm = collector->vms[slot];

    if (vm != NULL && vm->is_due)
      plan (vm, &spent, &all_work, span_ns);
    if (vm != NULL)
      vm->work = (KpWorkDone){ 0 };
  }
}

/* A count's first row is only its baseline. */
static void
add_time (const KpCollection *vm, const char *tally, const char *label, guint code,
          guint64 *total_ns, guint64 gain_ns)
{
  kp_collection_add_count (vm, KP_SUBJECT_OVERHEAD, tally, label,
                           (KpCountRow){ 0, code, *total_ns });
  *total_ns += gain_ns;
  kp_collection_add_count (vm, KP_SUBJECT_OVERHEAD, tally, label,
                           (KpCountRow){ 0, code, *total_ns });
}

/* Counts the time since the last mark, under the strides that it had. */
static void
account (const KpCollection *vm)
{
  Overhead *self = vm->states[KP_SUBJECT_OVERHEAD];
  const guint64 span_ns = vm->collector->now_ns - vm->last_mark_ns;

  add_time (vm, KP_TALLY_COST, KP_COST_ALLOWED, 0, &self->allowed_ns,
            (guint64) (find_allowance (vm) * (double) span_ns));
  for (KpSheddable detail = 0; detail < KP_N_SHEDDABLES; detail++) {
    const guint stride = vm->strides[detail];

    if (stride > 1)
      add_time (vm, KP_TALLY_SHED, kp_sheddable_id (detail), stride, &self->shed_ns[detail][stride],
                span_ns);
  }
}

static void
read_maps (KpCollector *collector)
{
  for (guint slot = 0; slot < collector->max_vms; slot++) {
    const KpCollection *vm = collector->vms[slot];

    if (vm != NULL && vm->is_due && vm->phase == KP_COLLECTION_RUNNING)
      account (vm);
  }
  /* At any other mark, only the VM that starts or ends has its counters read. */
  if (collector->now_ns >= collector->next_mark_ns)
    plan_all (collector);
}

static void
put_strides_in_force (KpCollection *vm)
{
  kp_cpu_set_stride (vm, vm->strides[KP_SHED_TICKS]);
  if (vm->collector->table != NULL) {
    KpVmState *state = kp_vm_table_get (vm->collector->table, vm->slot);

    state->wait_stack_stride = vm->strides[KP_SHED_WAIT_STACKS];
    state->wait_stride = vm->strides[KP_SHED_WAITS];
  }
}

const KpCollectSubject kp_collect_overhead = {
  open_subject, g_free, add, g_free, .read_maps = read_maps, put_strides_in_force,
};
