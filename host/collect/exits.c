/* Exits, by vCPU and place. Measuring one slows it, so a VM in a storm backs off to a sample of its
 * exits, and their total comes from KVM's own counter. */
#include "host/collect/exit-hooks.h"
#include "host/qemu/cpus.h"
#include "src/arch/exit-reasons.h"
#include "src/base/figure.h"

#define MAX_STRIDE 100

/* Until then, an exit that is under way may not have shown its place. */
#define SETTLED_EXIT_NS (10 * KP_NS_PER_MS)

#define UNUSED_PLACE_NS (5 * KP_NS_PER_S)

/* Each costs a question to the guest reader. Names are asked for again, as symbols come and go. */
#define MAX_NAMES_PER_MARK 256
#define NAME_LIFE_NS (5 * KP_NS_PER_S)

typedef struct {
  GHashTable *totals; /* A vCPU's TID to its measured exits, as of the last mark. */
  guint64 busiest_gain;
  GHashTable *named; /* The addresses that have been asked about, each mixed with its context. */
  guint64 named_ns;
  guint n_named;
  gboolean has_backed_off;
  const KpGap *hooks_gap; /* (nullable): the last that was fed. */
} Exits;

static gpointer
open_subject (KpCollector *collector)
{
  struct kp_schedule *bpf = kp_collector_get_schedule (collector);

  return bpf != NULL ? kp_exit_hooks_attach (bpf) : NULL;
}

static void
close_subject (gpointer hooks)
{
  kp_exit_hooks_free (hooks);
}

static KpVmState *
get_state (const KpCollection *vm)
{
  return kp_vm_table_get (vm->collector->table, vm->slot);
}

static gpointer
add (KpCollection *vm)
{
  if (!vm->uses_kvm || kp_collector_get_schedule (vm->collector) == NULL)
    return NULL;
  if (kp_cpus_find_kvm_module () == NULL) {
    kp_feed_gap (vm->feed, &(KpGap){ "exits", "Exits weren't measured",
                                     "That needs a KVM that uses VT-x or AMD-V." });
    return NULL;
  }
  if (vm->collector->states[KP_SUBJECT_EXITS] == NULL) {
    kp_feed_gap (
        vm->feed,
        &(KpGap){ "exits", "Exits weren't measured",
                  kp_bpf_advise (TRUE, "The kernel refuses their programs. " KP_REPORT_BPF) });
    return NULL;
  }
  kp_collection_set_fact (vm, KP_FACT_EXITS, "counted");
  kp_collection_set_fact (vm, KP_FACT_EXITS_ISA, kp_isa_name (kp_probe_find_isa ()));
  kp_collection_set_fact (vm, KP_FACT_FAILED_POLLS, "timed");
  return g_memdup2 (
      &(Exits){ g_hash_table_new (NULL, NULL), .named = g_hash_table_new (NULL, NULL) },
      sizeof (Exits));
}

static void
remove_vm (gpointer data)
{
  Exits *self = data;

  g_hash_table_unref (self->named);
  g_hash_table_unref (self->totals);
  g_free (self);
}

static void
feed_place (KpCollection *vm, guint form, const KpExitPlaceKey *key, const KpExitPlaceTotal *total)
{
  const KpPlaceRow row = { key->exit.code, key->access,  key->address,    key->guest_ip,
                           total->born_ns, total->count, total->total_ns, key->context };
  const KpInput input = { KP_INPUT_COUNTERS, KP_SUBJECT_EXITS, form, .tid = key->exit.tid,
                          KP_ROW (row) };
  const guint64 mixed = key->guest_ip + key->context * KP_GOLDEN_RATIO;
  Exits *self = vm->states[KP_SUBJECT_EXITS];

  kp_collection_feed (vm, &input);
  if (vm->phase == KP_COLLECTION_RUNNING && total->used_ns >= vm->last_mark_ns &&
      key->guest_ip != KP_UNKNOWN_IP && self->n_named < MAX_NAMES_PER_MARK &&
      g_hash_table_add (self->named, GSIZE_TO_POINTER (mixed))) {
    kp_collection_add_address (vm, input, key->guest_ip, key->context);
    self->n_named++;
  }
}

static KpExitQuery
read_kvms_counts (const struct kp_schedule *bpf, guint32 tid)
{
  KpExitQuery query = { tid };
  LIBBPF_OPTS (bpf_test_run_opts, run, .ctx_in = &query, .ctx_size_in = sizeof query);

  bpf_prog_test_run_opts (bpf_program__fd (bpf->progs.kp_count_exits), &run);
  return query;
}

static void
feed_open_exit (KpCollection *vm, const KpThreadClock *clock)
{
  const guint64 now_ns = vm->collector->now_ns;
  const gboolean is_on_cpu = clock->state == KP_STATE_KVM || clock->state == KP_STATE_RUNNING;
  const guint64 since_ns = now_ns - MIN (now_ns, clock->since_ns);

  if (clock->is_in_exit && clock->exit_ns + since_ns > SETTLED_EXIT_NS)
    feed_place (vm, KP_EXITS_OPEN, &clock->place,
                &(KpExitPlaceTotal){ .used_ns = now_ns,
                                     clock->exit_weight,
                                     clock->exit_ns + (is_on_cpu ? since_ns : 0) });
}

void
kp_exits_take_clock (KpCollection *vm, guint32 tid, const KpThreadClock *clock)
{
  const struct kp_schedule *bpf = kp_collector_get_schedule (vm->collector);
  KpThread *thread = kp_threads_find (vm->threads, (pid_t) tid);
  Exits *self = vm->states[KP_SUBJECT_EXITS];
  guint64 last;
  KpExitQuery kvms;
  KpVcpuRow row;

  if (self == NULL || clock->vcpu == 0 || clock->died_ns != 0)
    return;
  if (thread != NULL)
    kp_thread_set_role (thread, KP_ROLE_VCPU);
  kvms = read_kvms_counts (bpf, tid);
  kp_collection_add_count (vm, KP_SUBJECT_POLLS, KP_TALLY_FAILED_POLLS, NULL,
                           (KpCountRow){ .code = tid, kvms.failed_poll_ns });
  row = (KpVcpuRow){ bpf->bss->kp_isa, kvms.n_exits, get_state (vm)->exit_stride };
  kp_collection_feed (vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_EXITS, KP_EXITS_VCPU,
                                      .tid = tid, KP_ROW (row) });
  feed_open_exit (vm, clock);

  last = GPOINTER_TO_SIZE (g_hash_table_lookup (self->totals, GUINT_TO_POINTER (tid)));
  last = kp_take_gain (clock->n_exits, &last);
  self->busiest_gain = MAX (self->busiest_gain, last);
  vm->work.n_events[KP_SHED_EXITS] += last;
  g_hash_table_insert (self->totals, GUINT_TO_POINTER (tid), GSIZE_TO_POINTER (clock->n_exits));
}

/* Deleting can race with one exit, so it waits until room is short. */
static gboolean
take_place (KpCollection *vm, const void *key, const void *value)
{
  const KpExitPlaceTotal *total = value;

  if (vm->states[KP_SUBJECT_EXITS] == NULL)
    return FALSE;
  feed_place (vm, KP_EXITS_ENDED, key, total);
  return get_state (vm)->room[KP_ROOM_EXIT_PLACES] > (gint64) 2 * KP_SPARE_EXIT_PLACES ||
         MAX (total->used_ns, total->born_ns) + UNUSED_PLACE_NS > vm->collector->now_ns;
}

static gboolean
take_spread (KpCollection *vm, const void *key, const void *value)
{
  const KpExitKey *exit = key;
  KpSpreadRow row = { exit->code };

  memcpy (row.buckets, ((const KpExitSpread *) value)->buckets, sizeof row.buckets);
  kp_collection_feed (vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_EXITS, KP_EXITS_SPREAD,
                                      .tid = exit->tid, KP_ROW (row) });
  return kp_threads_find (vm->threads, (pid_t) exit->tid) != NULL;
}

static void
read_maps (KpCollector *collector)
{
  const struct kp_schedule *bpf = kp_collector_get_schedule (collector);

  kp_collector_read_map (collector, bpf->maps.kp_exit_places, KP_ROOM_EXIT_PLACES, take_place);
  kp_collector_read_map (collector, bpf->maps.kp_exit_spreads, KP_ROOM_EXIT_SPREADS, take_spread);
  kp_exit_hooks_pace (collector->states[KP_SUBJECT_EXITS], collector->options.max_exits_per_s,
                      collector->now_ns);
}

static void
tell_of_backing_off (const KpCollection *vm, guint64 exits_per_s)
{
  g_autofree char *summary = g_strdup_printf (
      "At %s exits a second, measuring all would slow the guest. Their total is KVM's own count, "
      "but their reasons and times come from a sample",
      kp_figure_count (exits_per_s).text);

  kp_collection_set_fact (vm, KP_FACT_EXITS, "sampled");
  kp_feed_gap (vm->feed,
               &(KpGap){ "exits-sampled", summary, "Give --max-exit-rate 0 to measure them all." });
}

static void
pace (KpCollection *vm, Exits *self)
{
  const guint64 limit = vm->collector->options.max_exits_per_s;
  const guint64 span_ns = MAX (vm->collector->now_ns - vm->last_mark_ns, KP_LEAST_RATE_SPAN_NS);
  const guint64 exits_per_s = self->busiest_gain * KP_NS_PER_S / span_ns;
  const guint64 for_limit =
      limit > 0 && exits_per_s > limit ? MIN (exits_per_s / limit + 1, MAX_STRIDE) : 1;
  const guint64 wanted = MAX (for_limit, vm->strides[KP_SHED_EXITS]);
  const guint64 stride = wanted > 1 ? wanted : 0;

  /* The report must not give the budget's stride while a greater one is in force. */
  if (for_limit >= wanted)
    vm->strides[KP_SHED_EXITS] = 1;
  get_state (vm)->exit_stride = stride;
  if (stride > 0 && !self->has_backed_off)
    tell_of_backing_off (vm, exits_per_s);
  self->has_backed_off |= stride > 0;
}

static void
read_vm (KpCollection *vm)
{
  const KpGap *gap = kp_exit_hooks_get_gap (vm->collector->states[KP_SUBJECT_EXITS]);
  Exits *self = vm->states[KP_SUBJECT_EXITS];

  if (gap != NULL && gap != self->hooks_gap) {
    kp_feed_gap (vm->feed, gap);
    self->hooks_gap = gap;
  }
  kp_collection_add_refused (vm, "exits", KP_ROOM_EXIT_PLACES);
  if (vm->phase == KP_COLLECTION_RUNNING && vm->ended_by == NULL)
    pace (vm, self);

  self->busiest_gain = self->n_named = 0;
  if (self->named_ns + NAME_LIFE_NS <= vm->collector->now_ns) {
    g_hash_table_remove_all (self->named);
    self->named_ns = vm->collector->now_ns;
  }
}

const KpCollectSubject kp_collect_exits = { open_subject, close_subject,          add,
                                            remove_vm,    .read_maps = read_maps, read_vm };
