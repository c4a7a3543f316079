#include "src/analysis/findings/guest-case.h"

#define MOST_STOPPED_PERCENT 10

gboolean
kp_case_sees_tasks (const KpCase *self)
{
  return self->guest_waits != NULL && self->sampled_ns >= self->duration_ns / 2 &&
         !kp_case_reaches (self, self->findings->harm.stopped_ns, MOST_STOPPED_PERCENT) &&
         kp_findings_find (self->findings, "vm-paused") == NULL &&
         self->guest.noted[KP_NOTED_PANIC]->len == 0;
}

gboolean
kp_case_is_locked_up (const KpCase *self)
{
  return self->guest.noted[KP_NOTED_PANIC]->len + self->guest.noted[KP_NOTED_LOCKUP]->len > 0 &&
         kp_findings_find (self->findings, "guest-stuck") != NULL;
}

double
kp_case_count_tasks (const KpCase *self, guint64 time_ns)
{
  return (double) time_ns / (double) MAX (self->sampled_ns, 1);
}

const KpProcessWaits *
kp_case_find_waiter (const KpCase *self, KpWaitKind kind)
{
  const KpProcessWaits *worst = NULL;

  for (guint i = 0; self->guest_waits != NULL && i < self->guest_waits->len; i++) {
    const KpProcessWaits *waits = &g_array_index (self->guest_waits, KpProcessWaits, i);

    if (waits->process.name != NULL &&
        waits->imposed_ns[kind] > (worst != NULL ? worst->imposed_ns[kind] : 0))
      worst = waits;
  }
  return worst;
}

const char *
kp_stack_total_name_process (const KpStackTotal *total)
{
  return total->process != NULL ? total->process->name : "an unknown process";
}

typedef struct {
  KpWaitKind kind;
  const char *name;
} Waiters;

static gboolean
is_waiter (const KpCase *vm, const KpStackTotal *total, gconstpointer data)
{
  const Waiters *waiters = data;

  return kp_wait_kind_of_thread (total->thread) == waiters->kind &&
         kp_guest_wait_is_imposed (total) &&
         (waiters->name == NULL ||
          g_str_equal (kp_stack_total_name_process (total), waiters->name));
}

KpMatch
kp_case_match_guest_waits (const KpCase *self, KpWaitKind kind, const char *name)
{
  return kp_case_match_if (self, KP_EVENT_GUEST_WAIT, is_waiter, &(Waiters){ kind, name });
}

void
kp_finding_follow_causes (KpFinding *self, const KpCase *vm, const char *const *causes)
{
  static const char *const side_effects[] = { "profiler-overhead", "guest-page-faults", NULL };

  for (guint i = 0; i < vm->findings->list->len; i++) {
    const KpFinding *earlier = vm->findings->list->pdata[i];

    if (causes != NULL ? g_strv_contains (causes, earlier->id)
                       : !g_strv_contains (side_effects, earlier->id))
      self->rank_ns = MIN (self->rank_ns, earlier->rank_ns);
  }
}
