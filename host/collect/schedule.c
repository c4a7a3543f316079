/* The time budget: each thread's clock, which BPF moves from state to state. */
#include "host/collect/schedule.h"

#include <linux/kvm.h>

#include "host/collect/exit-hooks.h"
#include "host/qemu/proc.h"

static void
size_maps (const KpCollector *collector, struct kp_schedule *bpf, gboolean with_exits)
{
  const struct {
    struct bpf_map *map;
    guint most;
    guint usual;
    gboolean is_used;
  } sizes[] = {
    { bpf->maps.kp_clocks, 8192, 64, TRUE },
    { bpf->maps.kp_wait_sites, 8192, 384, TRUE },
    { bpf->maps.kp_rivals, 1024, 64, TRUE },
    { bpf->maps.kp_exit_places, 16384, 512, with_exits },
    { bpf->maps.kp_exit_spreads, 16 * (16 + g_get_num_processors ()), 64, with_exits },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (sizes); i++)
    if (sizes[i].is_used)
      bpf_map__set_max_entries (sizes[i].map,
                                kp_collector_size_map (collector, sizes[i].most, sizes[i].usual));
}

static struct kp_schedule *
attach_programs (const KpCollector *collector, gboolean with_exits, gboolean with_guest,
                 GError **error)
{
  struct kp_schedule *bpf = kp_schedule__open ();
  struct bpf_program *program;

  if (bpf == NULL) {
    kp_bpf_fail (error);
    return NULL;
  }
  size_maps (collector, bpf, with_exits);
  bpf_object__for_each_program (program, bpf->obj)
  {
    if (strstr (bpf_program__section_name (program), "/kvm_") != NULL)
      bpf_program__set_autoload (program, with_exits);
  }
  bpf_program__set_autoload (bpf->progs.kp_count_exits, with_exits);
  kp_exit_hooks_choose (bpf, with_exits);
  bpf_program__set_autoload (bpf->progs.kp_on_switch, !with_guest);
  bpf_program__set_autoload (bpf->progs.kp_on_switch_guest, with_guest);

  if (kp_vm_table_share (collector->table, bpf->obj) &&
      (!with_guest || kp_probe_share_maps (collector->probe, bpf->obj, TRUE)) &&
      kp_schedule__load (bpf) == 0 && kp_schedule__attach (bpf) == 0)
    return bpf;
  kp_bpf_fail (error);
  kp_schedule__destroy (bpf);
  return NULL;
}

/* A host may allow the scheduler's programs, and yet not KVM's or the guest's, or neither. */
static gpointer
open_subject (KpCollector *collector)
{
  const gboolean has_kvm =
      collector->expects_kvm && g_file_test ("/sys/module/kvm", G_FILE_TEST_EXISTS);
  struct kp_schedule *bpf = NULL;

  if (collector->table == NULL)
    return NULL;
  for (int with_guest = kp_collector_takes_snapshots (collector); with_guest >= 0; with_guest--)
    for (int with_exits = has_kvm; with_exits >= 0 && bpf == NULL; with_exits--)
      bpf = attach_programs (collector, with_exits, with_guest,
                             with_exits || with_guest ? NULL : &collector->bpf_failure);
  return bpf;
}

static void
close_subject (gpointer bpf)
{
  kp_schedule__destroy (bpf);
}

static void
describe_sleep (pid_t tid, const KpProcStat *stat, const KpProcSyscall *call, KpThreadClock *clock)
{
  g_autofree char *sleeping_in = kp_proc_read (tid, "wchan");
  const gboolean is_frozen =
      g_strcmp0 (sleeping_in, "do_freezer_trap") == 0 || g_strcmp0 (sleeping_in, "get_signal") == 0;
  const gboolean is_in_kvm = call->number == __NR_ioctl && (guint32) call->args[1] == KVM_RUN;
  const gboolean is_idle = (stat->state == 'S' || stat->state == 'I') && !is_frozen &&
                           (call->pc == 0 || is_in_kvm ||
                            (kp_is_idle_call (call->number, call->args[1], call->args[2]) &&
                             (stat->guest_ticks == 0 || call->number == __NR_futex)));

  clock->phase = is_in_kvm ? KP_STATE_KVM : KP_STATE_RUNNING;
  clock->state = is_idle ? KP_STATE_IDLE : KP_STATE_BLOCKED;

  /* No site that BPF makes has this hash. */
  clock->wait = (KpWaitKey){ tid, is_idle, call->sp, call->pc, .kernel_hash = 1 };
}

/* Starts from what /proc says that it is doing. If the thread changes state meanwhile, BPF starts
 * its clock first, and that one stands. */
static void
start_clock (const KpCollection *vm, const KpThread *thread)
{
  const struct kp_schedule *bpf = kp_collector_get_schedule (vm->collector);
  const guint64 now_ns = kp_now_ns ();
  KpThreadClock clock = { vm->slot, .since_ns = now_ns, .born_ns = now_ns };
  KpProcSyscall call;
  KpProcStat stat;

  if (!kp_proc_read_stat ((pid_t) thread->tid, &stat) || stat.is_exiting)
    return;
  if (stat.state != 'R' && kp_proc_read_syscall ((pid_t) thread->tid, &call)) {
    describe_sleep ((pid_t) thread->tid, &stat, &call, &clock);
    bpf_map_update_elem (bpf_map__fd (bpf->maps.kp_wait_sites), &clock.wait,
                         &(KpWaitSite){ vm->slot, now_ns, .count = 1, .open_since_ns = now_ns },
                         BPF_ANY);
  } else {
    const gboolean may_be_in_guest = thread->role == KP_ROLE_VCPU && vm->uses_kvm;

    clock.state = clock.phase = may_be_in_guest ? KP_STATE_UNKNOWN : KP_STATE_RUNNING;
  }
  if (bpf_map_update_elem (bpf_map__fd (bpf->maps.kp_clocks), &thread->tid, &clock, BPF_NOEXIST) !=
      0)
    kp_bpf_map_delete (bpf->maps.kp_wait_sites, &clock.wait);
}

static void
start_missing_clocks (KpCollection *vm)
{
  const int clocks_fd = bpf_map__fd (kp_collector_get_schedule (vm->collector)->maps.kp_clocks);
  g_autoptr (GPtrArray) threads = kp_threads_list (vm->threads);
  KpThreadClock clock;

  for (guint i = 0; i < threads->len; i++) {
    const KpThread *thread = g_ptr_array_index (threads, i);

    if (!g_hash_table_contains (vm->states[KP_SUBJECT_SCHEDULE], GUINT_TO_POINTER (thread->tid)) &&
        bpf_map_lookup_elem (clocks_fd, &thread->tid, &clock) != 0)
      start_clock (vm, thread);
  }
  g_hash_table_remove_all (vm->states[KP_SUBJECT_SCHEDULE]);
}

/* Returns: the set of TIDs whose clocks the last reading has found. */
static gpointer
add (KpCollection *vm)
{
  const struct kp_schedule *bpf = kp_collector_get_schedule (vm->collector);

  if (bpf == NULL) {
    kp_feed_gap (vm->feed, &(KpGap){ "waits", "Waits and exits weren't measured",
                                     vm->collector->bpf_failure->message });
    return NULL;
  }
  if (bpf->links.kp_on_switch_guest == NULL)
    kp_collection_tell_of_refusal (vm, "waits-guest", "The vCPUs' waits have no guest stacks");
  kp_collection_set_fact (vm, KP_FACT_WAITS, "timed, with sampled stacks");
  kp_collection_set_fact (vm, KP_FACT_HOLDERS, "named");
  return g_hash_table_new (NULL, NULL);
}

static void
ask (KpCollection *vm)
{
  if (vm->phase == KP_COLLECTION_STARTING)
    start_missing_clocks (vm);
}

static gboolean
take_clock (KpCollection *vm, const void *key, const void *value)
{
  const guint64 now_ns = vm->collector->now_ns;
  const guint32 tid = *(const guint32 *) key;
  const KpThreadClock *clock = value;
  KpClockRow row = { clock->born_ns, clock->died_ns };

  memcpy (row.spent_ns, clock->ns, sizeof row.spent_ns);
  if (clock->died_ns == 0 && clock->state < KP_N_STATES)
    row.spent_ns[clock->state] += now_ns - MIN (now_ns, clock->since_ns);
  kp_collection_feed (
      vm, &(KpInput){ KP_INPUT_COUNTERS, KP_SUBJECT_SCHEDULE, .tid = tid, KP_ROW (row) });
  kp_exits_take_clock (vm, tid, clock);
  kp_pauses_take_clock (vm, tid, clock);
  kp_waits_take_clock (vm, tid, clock);
  g_hash_table_add (vm->states[KP_SUBJECT_SCHEDULE], GUINT_TO_POINTER (tid));

  /* The side band may have lost word of it. */
  if (clock->died_ns == 0 && clock->born_ns < vm->last_mark_ns)
    kp_threads_identify (vm->threads, vm->pid, (pid_t) tid);
  return clock->died_ns == 0 || clock->died_ns > now_ns;
}

static void
read_maps (KpCollector *collector)
{
  kp_collector_read_map (collector, kp_collector_get_schedule (collector)->maps.kp_clocks,
                         KP_ROOM_CLOCKS, take_clock);
}

static void
read_vm (KpCollection *vm)
{
  if (kp_vm_table_get (vm->collector->table, vm->slot)->room[KP_ROOM_CLOCKS] > 0)
    start_missing_clocks (vm);
  kp_collection_add_refused (vm, "switches", KP_ROOM_CLOCKS);
}

const KpCollectSubject kp_collect_schedule = {
  open_subject, close_subject, add, (GDestroyNotify) g_hash_table_unref, ask, read_maps, read_vm,
};
