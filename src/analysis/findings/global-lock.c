/* vCPUs wait for QEMU's global lock, which another thread holds. */
#include "src/analysis/findings/rules.h"

#define LEAST_PERCENT 10

typedef struct {
  const KpFunctions *functions;
  GHashTable *by_tid; /* To a guint64. */
  guint32 worst_tid;
  guint64 worst_ns;
} Holders;

static void
add_wait (gpointer data, const KpEvent *event, const KpStackTotal *total)
{
  Holders *self = data;
  gpointer tid = GUINT_TO_POINTER (event->holder_tid);
  const KpFunction *path[KP_STACK_MAX_DEPTH];
  guint64 *sum_ns;
  guint depth;

  if (event->holder_tid == 0 || total->thread->role != KP_ROLE_VCPU)
    return;
  depth = kp_functions_unfold (self->functions, total->stack, path);
  if (!g_str_equal (kp_activity_explain_wait (path, depth)->id, "global-lock"))
    return;
  if (!g_hash_table_contains (self->by_tid, tid))
    g_hash_table_insert (self->by_tid, tid, g_new0 (guint64, 1));
  sum_ns = g_hash_table_lookup (self->by_tid, tid);
  *sum_ns += event->weight_ns;
  if (*sum_ns > self->worst_ns) {
    self->worst_tid = event->holder_tid;
    self->worst_ns = *sum_ns;
  }
}

static KpHolder
find_usual_holder (const KpCase *vm)
{
  g_autoptr (GHashTable) by_tid = g_hash_table_new_full (NULL, NULL, NULL, g_free);
  Holders holders = { kp_selection_get_functions (vm->selection), by_tid };

  kp_selection_for_each_event (vm->selection, KP_EVENT_WAIT, add_wait, &holders);
  return kp_holder_find (vm->selection, holders.worst_tid, KP_STACK_EMPTY);
}

/* The holder's own stall is the same story. */
static gboolean
is_holders (const KpCase *vm, const KpStall *stall, gconstpointer data)
{
  const KpStall *waiter = data;

  return stall->proof.thread == waiter->holder.thread && stall->kind != KP_STALL_DISK &&
         kp_span_length (kp_span_clip (stall->span, waiter->span)) > 0;
}

static void
advise (const KpHolder *holder, KpFinding *finding)
{
  if (holder->thread != NULL && holder->thread->role == KP_ROLE_VCPU)
    kp_finding_advise (finding, "That vCPU holds it to drive an emulated device: use the device's "
                                "virtio form, or drive it from one vCPU.");
  else
    kp_finding_advise (
        finding, "QEMU holds it for a monitor's commands, and for devices that have no "
                 "thread of their own. Stop what asks for that work, or do it at a quiet hour.");
  finding->trade_off = "Backups and monitoring may depend on that work.";
}

gboolean
kp_rule_global_lock (KpCase *vm, KpFinding *finding)
{
  static const char *const lock[] = { KP_GLOBAL_LOCK_FUNCTIONS, NULL };
  const KpMatch wait = kp_case_match (vm, KP_EVENT_WAIT, KP_VCPUS, lock);
  const guint64 left_ns = MIN (wait.weight_ns, kp_case_get_unexplained_ns (vm, KP_PART_BLOCKED));
  const guint64 cost_ns = kp_case_weigh_vcpu_time (vm, left_ns);
  const KpStallSum stalls = kp_case_explain_stalls (vm, KP_CAUSE_GLOBAL_LOCK);
  g_autofree char *story = NULL;

  if (stalls.longest != NULL) {
    g_autofree char *victim = kp_stall_name_victim (stalls.longest);

    story = kp_case_tell_of_stalls (vm, &stalls);
    kp_finding_describe (finding, MAX (cost_ns, stalls.time_ns), "Inside QEMU, %s stalled %s.",
                         victim, story);
    kp_finding_prove_by_stalls (finding, vm, &stalls);
    if (cost_ns > stalls.time_ns)
      kp_finding_prove (finding, wait);
    kp_case_explain_stalls_if (vm, is_holders, stalls.longest);
    finding->holder = stalls.longest->holder;
  } else if (kp_case_reaches (vm, cost_ns, LEAST_PERCENT)) {
    finding->holder = find_usual_holder (vm);
    story = finding->holder.thread != NULL ? kp_holder_describe (&finding->holder, vm->selection)
                                           : NULL;
    kp_finding_describe (
        finding, cost_ns, "Waiting for QEMU's global lock took %s of the vCPUs' time%s%s.",
        kp_case_share_vcpu_time (vm, wait.weight_ns).text,
        story != NULL ? ". It was mostly held by " : "", story != NULL ? story : "");
    kp_finding_prove (finding, wait);
  } else {
    return FALSE;
  }
  kp_finding_add_evidence (finding, "global_lock_ns", wait.weight_ns);
  kp_case_explain_part (vm, KP_PART_BLOCKED, kp_excess (left_ns, stalls.time_ns));
  advise (&finding->holder, finding);
  return TRUE;
}
