#include "src/analysis/findings/stall-case.h"

#include "src/analysis/findings/disk-case.h"
#include "src/analysis/findings/finding.h"

KpStallSum
kp_case_explain_stalls_if (KpCase *self, KpStallTest test, gconstpointer data)
{
  const GArray *stalls = self->findings->stalls;
  KpStallSum sum = { .all = g_ptr_array_new () };

  g_ptr_array_add (self->matches, sum.all);
  for (guint i = 0; i < stalls->len; i++) {
    const KpStall *stall = &g_array_index (stalls, KpStall, i);
    const guint64 length_ns = kp_span_length (stall->span);

    if (self->is_stall_explained[i] || !test (self, stall, data))
      continue;
    self->is_stall_explained[i] = TRUE;
    if (stall->kind == KP_STALL_VCPU && stall->cause >= KP_CAUSE_GLOBAL_LOCK)
      kp_case_explain_part (self, KP_PART_BLOCKED, length_ns * stall->n_threads);
    if (sum.longest == NULL || length_ns > kp_span_length (sum.longest->span))
      sum.longest = stall;
    g_ptr_array_add (sum.all, (gpointer) stall);
    sum.count++;
    sum.time_ns += length_ns;
  }
  return sum;
}

static gboolean
has_cause (const KpCase *vm, const KpStall *stall, gconstpointer cause)
{
  return stall->cause == *(const KpStallCause *) cause;
}

KpStallSum
kp_case_explain_stalls (KpCase *self, KpStallCause cause)
{
  return kp_case_explain_stalls_if (self, has_cause, &cause);
}

const KpStall *
kp_case_find_stall (const KpCase *self, KpStallCause cause)
{
  const GArray *stalls = self->findings->stalls;

  for (guint i = 0; i < stalls->len; i++)
    if (!self->is_stall_explained[i] && g_array_index (stalls, KpStall, i).cause == cause)
      return &g_array_index (stalls, KpStall, i);
  return NULL;
}

char *
kp_case_tell_of_stalls (const KpCase *self, const KpStallSum *stalls)
{
  const KpStall *stall = stalls->longest;
  g_autofree char *cause = kp_stall_explain (stall, self->selection);
  GString *text = g_string_new (NULL);

  g_string_append_printf (text, "for %s%s from %.1f s on, because of %s",
                          kp_figure_time (kp_span_length (stall->span)).text,
                          stall->has_ended ? "" : " and counting",
                          (double) stall->span.from_ns / KP_NS_PER_S, cause);
  if (stalls->count > 1)
    g_string_append_printf (text, ". That was the longest of %u stalls, of %s in all",
                            stalls->count, kp_figure_time (stalls->time_ns).text);
  return g_string_free (text, FALSE);
}

static gboolean
is_stop (const KpCase *vm, const KpStackTotal *total, gconstpointer unused)
{
  KpStallCause cause;

  return total->thread->role == KP_ROLE_VCPU &&
         kp_stall_cause_is_stop (vm->selection, total, &cause);
}

KpMatch
kp_case_match_stops (const KpCase *self)
{
  return kp_case_match_if (self, KP_EVENT_WAIT, is_stop, NULL);
}

static gboolean
is_blocked_vcpu (const KpCase *vm, const KpStackTotal *total, gconstpointer unused)
{
  return total->thread->role == KP_ROLE_VCPU && !total->is_idle && !is_stop (vm, total, NULL);
}

KpMatch
kp_case_match_blocked_vcpus (const KpCase *self)
{
  return kp_case_match_if (self, KP_EVENT_WAIT, is_blocked_vcpu, NULL);
}

static gboolean
is_stalled_stack (const KpCase *vm, const KpStackTotal *total, gconstpointer data)
{
  const GPtrArray *stalls = data;

  for (guint i = 0; i < stalls->len; i++) {
    const KpStall *stall = stalls->pdata[i];

    if (total->stack == stall->proof.stack && stall->proof.thread != NULL &&
        total->thread->role == stall->proof.thread->role)
      return TRUE;
  }
  return FALSE;
}

static gboolean
is_of_stalled_thread (const KpCase *vm, const KpStackTotal *total, gconstpointer data)
{
  const GPtrArray *stalls = data;

  for (guint i = 0; i < stalls->len && !total->is_idle; i++)
    if (total->thread == ((const KpStall *) stalls->pdata[i])->proof.thread)
      return TRUE;
  return FALSE;
}

static gboolean
is_of_stalled_disk (const KpCase *vm, const KpStackTotal *total, gconstpointer data)
{
  const GPtrArray *stalls = data;

  for (guint i = 0; i < stalls->len; i++) {
    const KpStall *stall = stalls->pdata[i];

    if (stall->disk != NULL && kp_stack_total_is_request (total, stall->disk, stall->ops))
      return TRUE;
  }
  return FALSE;
}

/* A stall keeps one stack, but its victim may have had several in that time, or none. */
KpMatch
kp_case_match_stalls (const KpCase *self, const KpStallSum *stalls)
{
  const KpStall *longest = stalls->longest;
  KpMatch wider;

  if (longest->kind == KP_STALL_VM)
    return kp_case_match_stops (self);
  if (longest->cause == KP_CAUSE_NO_CPU || longest->cause == KP_CAUSE_CPU_QUOTA)
    return kp_case_match_if (self, KP_EVENT_QUEUE, is_of_stalled_thread, stalls->all);

  wider = kp_case_match_if (self, KP_EVENT_WAIT, is_of_stalled_thread, stalls->all);
  if (longest->kind == KP_STALL_DISK) {
    const KpMatch requests = kp_case_match_if (self, KP_EVENT_IO, is_of_stalled_disk, stalls->all);

    wider = longest->view == KP_EVENT_IO ? kp_match_choose (requests, wider, stalls->time_ns)
                                         : kp_match_choose (wider, requests, stalls->time_ns);
    if (longest->disk != NULL)
      wider =
          kp_match_choose (wider, kp_case_match_disk_waits (self, longest->disk), stalls->time_ns);
  }
  return kp_match_choose (kp_case_match_if (self, longest->view, is_stalled_stack, stalls->all),
                          wider, stalls->time_ns);
}

void
kp_finding_prove_by_stalls (KpFinding *self, const KpCase *vm, const KpStallSum *stalls)
{
  kp_finding_add_evidence (self, "stalls", stalls->count);
  kp_finding_add_evidence (self, "longest_ns", kp_span_length (stalls->longest->span));
  kp_finding_prove (self, kp_case_match_stalls (vm, stalls));
}
