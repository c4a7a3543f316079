#include "src/analysis/findings/match.h"

#include "src/analysis/findings/case.h"

/* Samples stray from the time that they stand for, so this much counts as all of it. */
#define NEARLY_ALL_PERCENT 80

static KpMatch
filter (const KpCase *self, KpEventKind view, const GPtrArray *totals, KpStackTest test,
        gconstpointer data)
{
  KpMatch match = { view, 0, g_ptr_array_new () };

  g_ptr_array_add (self->matches, match.stacks);
  for (guint i = 0; totals != NULL && i < totals->len; i++) {
    const KpStackTotal *total = totals->pdata[i];

    if (test (self, total, data)) {
      match.weight_ns += total->weight_ns;
      g_ptr_array_add (match.stacks, totals->pdata[i]);
    }
  }
  return match;
}

KpMatch
kp_case_match_if (const KpCase *self, KpEventKind view, KpStackTest test, gconstpointer data)
{
  return filter (self, view, kp_selection_get_stacks (self->selection, view), test, data);
}

static gboolean
is_sign (const KpFunction *function, const char *const *signs)
{
  g_autofree char *label = g_strdup (function->label);
  char *clone = function->frame->kind == KP_FRAME_CODE ? strchr (label, '.') : NULL;

  if (clone != NULL)
    g_strlcpy (clone, function->label + strlen (function->name), strlen (clone) + 1);
  /* A guest may run the same programs as its host, so no pattern covers their functions. */
  for (; *signs != NULL; signs++)
    if ((function->frame->layer != KP_LAYER_GUEST_USER && g_pattern_match_simple (*signs, label)) ||
        g_str_equal (*signs, function->label))
      return TRUE;
  return FALSE;
}

typedef struct {
  guint roles;
  const gboolean *is_sign; /* For each function. */
} Search;

static gboolean
has_sign (const KpCase *vm, const KpStackTotal *total, gconstpointer data)
{
  const Search *search = data;
  const KpFunction *path[KP_STACK_MAX_DEPTH];
  guint depth;

  if (search->roles != KP_ANY_ROLE && (search->roles >> total->thread->role & 1) == 0)
    return FALSE;
  depth = kp_functions_unfold (kp_selection_get_functions (vm->selection), total->stack, path);
  while (depth > 0 && !search->is_sign[path[depth - 1]->index])
    depth--;
  return depth > 0;
}

static KpMatch
filter_by_signs (const KpCase *self, KpEventKind view, const GPtrArray *totals, guint roles,
                 const char *const *signs)
{
  const KpFunctions *functions = kp_selection_get_functions (self->selection);
  g_autofree gboolean *marks = g_new (gboolean, kp_functions_count (functions));

  for (guint i = 0; i < kp_functions_count (functions); i++)
    marks[i] = is_sign (kp_functions_get (functions, i), signs);
  return filter (self, view, totals, has_sign, &(Search){ roles, marks });
}

KpMatch
kp_case_match (const KpCase *self, KpEventKind view, guint roles, const char *const *signs)
{
  return filter_by_signs (self, view, kp_selection_get_stacks (self->selection, view), roles,
                          signs);
}

KpMatch
kp_case_match_wall_time (const KpCase *self, guint roles, const char *const *signs)
{
  const KpMatch running = kp_case_match (self, KP_EVENT_CPU, roles, signs);
  const KpMatch waiting = kp_case_match (self, KP_EVENT_WAIT, roles, signs);
  KpMatch both = kp_match_choose_heavier (running, waiting);

  both.weight_ns = running.weight_ns + waiting.weight_ns;
  return both;
}

KpMatch
kp_case_narrow_match (const KpCase *self, KpMatch match, const char *const *signs)
{
  return filter_by_signs (self, match.view, match.stacks, KP_ANY_ROLE, signs);
}

static gboolean
is_work_of (const KpCase *vm, const KpStackTotal *total, gconstpointer thread)
{
  return !total->is_idle && kp_thread_is_namesake (total->thread, thread);
}

KpMatch
kp_case_match_thread (const KpCase *self, KpEventKind view, const KpThread *thread)
{
  return kp_case_match_if (self, view, is_work_of, thread);
}

KpMatch
kp_case_match_busy_thread (const KpCase *self, const KpThread *thread)
{
  return kp_match_choose_heavier (kp_case_match_thread (self, KP_EVENT_CPU, thread),
                                  kp_case_match_thread (self, KP_EVENT_WAIT, thread));
}

const KpStackTotal *
kp_match_get_heaviest (KpMatch self)
{
  return self.stacks != NULL && self.stacks->len > 0 ? self.stacks->pdata[0] : NULL;
}

KpMatch
kp_match_choose_heavier (KpMatch one, KpMatch other)
{
  return kp_match_sum_stacks (other) > kp_match_sum_stacks (one) ? other : one;
}

KpMatch
kp_match_choose (KpMatch telling, KpMatch wider, guint64 time_ns)
{
  return kp_match_sum_stacks (telling) >= time_ns / 100 * NEARLY_ALL_PERCENT
             ? telling
             : kp_match_choose_heavier (telling, wider);
}

guint64
kp_match_sum_stacks (KpMatch self)
{
  guint64 sum_ns = 0;

  for (guint i = 0; self.stacks != NULL && i < self.stacks->len; i++)
    sum_ns += ((const KpStackTotal *) self.stacks->pdata[i])->weight_ns;
  return sum_ns;
}
