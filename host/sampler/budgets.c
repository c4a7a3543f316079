#include "host/sampler/budgets.h"

#include <bpf/bpf.h>
#include <linux/kvm.h>

#include "host/sampler/bpf/schedule-abi.h"
#include "src/base/time.h"
#include "src/profile/tallies.h"

/* A thread that perf never told of, as when records were lost, is given up after this. */
#define MAX_UNCLAIMED_NS (3 * KP_NS_PER_S)

static const char *const state_names[KP_N_STATES] = {
  [KP_STATE_GUEST] = KP_BUDGET_GUEST,         [KP_STATE_KVM] = KP_BUDGET_KVM,
  [KP_STATE_RUNNING] = KP_BUDGET_RUNNING,     [KP_STATE_POLLING] = KP_BUDGET_POLLING,
  [KP_STATE_IDLE] = KP_BUDGET_IDLE,           [KP_STATE_BLOCKED] = KP_BUDGET_BLOCKED,
  [KP_STATE_RUN_QUEUE] = KP_BUDGET_RUN_QUEUE, [KP_STATE_THROTTLED] = KP_BUDGET_THROTTLED,
};

typedef struct {
  guint64 born_ns;
  guint64 wall_ns;
  guint64 ns[KP_N_STATES];
  guint64 model_ns[KP_N_STATES]; /* The gain of the last tick that had any time in a window. */
} Reported;

struct _KpBudgets {
  KpSession *session;
  const struct bpf_map *clocks;
  const struct bpf_map *wait_sites;
  GHashTable *reported; /* By TID. */
  gboolean has_baseline;
  guint64 now_ns;
};

static void
describe_sleep (const KpProcStat *stat, const KpProcSyscall *call, KpThreadClock *clock)
{
  const gboolean is_in_kvm = call->number == __NR_ioctl && (guint32) call->args[1] == KVM_RUN;
  const gboolean is_idle =
      (stat->state == 'S' || stat->state == 'I') &&
      (call->pc == 0 || is_in_kvm || kp_is_idle_call (call->number, call->args[1], call->args[2]));

  clock->phase = is_in_kvm ? KP_STATE_KVM : KP_STATE_RUNNING;
  clock->state = is_idle ? KP_STATE_IDLE : KP_STATE_BLOCKED;
  /* No site that BPF makes has this hash. */
  clock->wait = (KpWaitKey){ 0, is_idle, call->sp, call->pc, .kernel_hash = 1 };
}

/* If the thread changes state meanwhile, BPF starts its clock first, and that one stands. */
static void
start_clock (KpBudgets *self, const KpThread *thread)
{
  const guint64 now_ns = kp_now_ns ();
  KpThreadClock clock = { .since_ns = now_ns, .born_ns = now_ns };
  const int sites_fd = bpf_map__fd (self->wait_sites);
  KpProcSyscall call;
  KpProcStat stat;

  if (!kp_proc_read_stat ((pid_t) thread->tid, &stat))
    return;
  if (stat.state != 'R' && kp_proc_read_syscall ((pid_t) thread->tid, &call)) {
    describe_sleep (&stat, &call, &clock);
    clock.wait.tid = thread->tid;
    bpf_map_update_elem (sites_fd, &clock.wait,
                         &(KpWaitSite){ .id = now_ns, .count = 1, .open_since_ns = now_ns },
                         BPF_ANY);
  } else {
    const gboolean may_be_in_guest = thread->role == KP_ROLE_VCPU && self->session->uses_kvm;

    clock.state = clock.phase = may_be_in_guest ? KP_STATE_UNKNOWN : KP_STATE_RUNNING;
  }
  if (bpf_map_update_elem (bpf_map__fd (self->clocks), &thread->tid, &clock, BPF_NOEXIST) != 0)
    kp_bpf_map_delete (self->wait_sites, &clock.wait);
}

static void
start_missing_clocks (KpBudgets *self)
{
  g_autoptr (GPtrArray) threads = kp_threads_list (self->session->threads);

  for (guint i = 0; i < threads->len; i++) {
    const KpThread *thread = g_ptr_array_index (threads, i);

    if (!g_hash_table_contains (self->reported, GUINT_TO_POINTER (thread->tid)))
      start_clock (self, thread);
  }
}

KpBudgets *
kp_budgets_new (KpSession *session, const struct bpf_map *clocks, const struct bpf_map *wait_sites)
{
  KpBudgets *self = g_new (KpBudgets, 1);

  *self =
      (KpBudgets){ session, clocks, wait_sites, g_hash_table_new_full (NULL, NULL, NULL, g_free) };
  start_missing_clocks (self);
  return self;
}

void
kp_budgets_free (KpBudgets *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->reported);
  g_free (self);
}

static void
report_part (KpBudgets *self, const KpThread *thread, const char *part, guint64 gain_ns)
{
  if (self->has_baseline && part != NULL && gain_ns > 0)
    kp_writer_add_tally (self->session->writer, thread,
                         &(KpTallyKey){ .name = KP_TALLY_BUDGET, .label = part },
                         &(KpHistogram){ .sum = gain_ns });
}

static guint64
sum_running_ns (const guint64 ns[KP_N_STATES])
{
  return ns[KP_STATE_GUEST] + ns[KP_STATE_KVM] + ns[KP_STATE_RUNNING] + ns[KP_STATE_POLLING];
}

/* Between the exits that are sampled, a vCPU is taken to spend its time as it does around them. */
static void
split_running_time (guint64 gains_ns[KP_N_STATES], guint64 model_ns[KP_N_STATES])
{
  if (sum_running_ns (gains_ns) > 0)
    memcpy (model_ns, gains_ns, KP_N_STATES * sizeof *model_ns);
  for (KpThreadState state = KP_STATE_GUEST; state <= KP_STATE_POLLING; state++)
    gains_ns[state] += (guint64) ((double) gains_ns[KP_STATE_UNSPLIT] * (double) model_ns[state] /
                                  (double) MAX (sum_running_ns (model_ns), 1));
}

static void
report_clock (KpBudgets *self, const KpThread *thread, const KpThreadClock *clock)
{
  Reported *reported = g_hash_table_lookup (self->reported, GUINT_TO_POINTER (thread->tid));
  /* The clock ran on while the map was being read, and the wall must not fall behind it. */
  const guint64 end_ns = clock->died_ns != 0 ? clock->died_ns : MAX (self->now_ns, clock->since_ns);
  guint64 gains_ns[KP_N_STATES];

  if (reported == NULL || reported->born_ns != clock->born_ns) {
    reported = g_new0 (Reported, 1);
    reported->born_ns = clock->born_ns;
    g_hash_table_insert (self->reported, GUINT_TO_POINTER (thread->tid), reported);
  }
  report_part (self, thread, KP_BUDGET_WALL,
               kp_take_gain (end_ns - clock->born_ns, &reported->wall_ns));
  for (KpThreadState state = 0; state < KP_N_STATES; state++) {
    const guint64 open_ns = state == clock->state ? end_ns - MIN (end_ns, clock->since_ns) : 0;

    gains_ns[state] = kp_take_gain (clock->ns[state] + open_ns, &reported->ns[state]);
  }
  split_running_time (gains_ns, reported->model_ns);
  for (KpThreadState state = 0; state < KP_N_STATES; state++)
    report_part (self, thread, state_names[state], gains_ns[state]);
}

static void
take_clock (gpointer data, const void *key, const void *value)
{
  KpBudgets *self = data;
  const guint32 tid = *(const guint32 *) key;
  const KpThreadClock *clock = value;
  const KpThread *thread = kp_threads_find (self->session->threads, (pid_t) tid);

  /* Word of a new thread may still be on its way; its time then goes into the next chunk. */
  if (thread != NULL)
    report_clock (self, thread, clock);
  if (clock->died_ns != 0 && (thread != NULL || clock->died_ns + MAX_UNCLAIMED_NS < self->now_ns)) {
    kp_bpf_map_delete (self->clocks, key);
    g_hash_table_remove (self->reported, GUINT_TO_POINTER (tid));
  }
}

void
kp_budgets_tick (KpBudgets *self, guint64 now_ns)
{
  self->now_ns = now_ns;
  kp_bpf_map_foreach (self->clocks, take_clock, self);
  self->has_baseline = TRUE;
  start_missing_clocks (self);
}
