#include "src/analysis/budget.h"

#include "src/base/compare.h"
#include "src/profile/range.h"

static const char *const part_labels[KP_N_PARTS] = {
  [KP_PART_GUEST] = KP_BUDGET_GUEST,         [KP_PART_KVM] = KP_BUDGET_KVM,
  [KP_PART_RUNNING] = KP_BUDGET_RUNNING,     [KP_PART_POLLING] = KP_BUDGET_POLLING,
  [KP_PART_IDLE] = KP_BUDGET_IDLE,           [KP_PART_BLOCKED] = KP_BUDGET_BLOCKED,
  [KP_PART_RUN_QUEUE] = KP_BUDGET_RUN_QUEUE, [KP_PART_THROTTLED] = KP_BUDGET_THROTTLED,
};

typedef struct {
  GHashTable *by_thread;
  GHashTable *seen;
} Budgets;

static void
add_tally (gpointer data, const KpTally *tally, const KpThread *thread)
{
  const Budgets *budgets = data;
  KpBudget *self;

  if (thread == NULL)
    return;
  self = g_hash_table_lookup (budgets->by_thread, thread);
  if (self == NULL) {
    self = g_memdup2 (&(KpBudget){ thread }, sizeof *self);
    g_hash_table_insert (budgets->by_thread, (gpointer) thread, self);
  }
  if (g_str_equal (tally->key.label, KP_BUDGET_WALL)) {
    self->wall_ns += tally->sum;
    self->n_threads += g_hash_table_add (budgets->seen, (gpointer) thread);
  }
  for (KpBudgetPart part = 0; part < KP_N_PARTS; part++)
    if (g_str_equal (tally->key.label, part_labels[part]))
      self->parts_ns[part] += tally->sum;
}

static void
count_ticks (const KpSelection *selection, GHashTable *by_thread)
{
  const KpStackTable *stacks = kp_profile_get_stacks (kp_selection_get_profile (selection));
  const GPtrArray *totals = kp_selection_get_stacks (selection, KP_EVENT_CPU);

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (totals, i);
    KpBudget *budget = g_hash_table_lookup (by_thread, total->thread);
    KpLayer layer;

    if (budget == NULL || total->stack == KP_STACK_EMPTY)
      continue;
    budget->n_ticks += total->count;
    budget->n_polling_ticks += total->is_idle ? total->count : 0;
    layer =
        kp_stack_table_get_frame (stacks, kp_stack_table_get_leaf (stacks, total->stack))->layer;
    if (layer == KP_LAYER_GUEST_USER)
      budget->n_guest_user_ticks += total->count;
    else if (layer == KP_LAYER_GUEST_KERNEL)
      budget->n_guest_kernel_ticks += total->count;
  }
}

static guint64
get_busy_ns (const KpBudget *self)
{
  return self->wall_ns - MIN (self->wall_ns, self->parts_ns[KP_PART_IDLE]);
}

static int
compare_budgets (gconstpointer left, gconstpointer right)
{
  const KpBudget *a = left;
  const KpBudget *b = right;
  const gboolean is_vcpu = a->thread->role == KP_ROLE_VCPU;

  if (is_vcpu != (b->thread->role == KP_ROLE_VCPU))
    return is_vcpu ? -1 : 1;
  if (is_vcpu || get_busy_ns (a) == get_busy_ns (b))
    return kp_compare_falling (b->thread->id, a->thread->id);
  return kp_compare_falling (get_busy_ns (a), get_busy_ns (b));
}

GArray *
kp_budgets_measure (const KpSelection *selection, gboolean merge_namesakes)
{
  g_autoptr (GHashTable) seen = kp_thread_table_new (FALSE, NULL);
  g_autoptr (GHashTable) by_thread = kp_thread_table_new (merge_namesakes, g_free);
  GArray *budgets = g_array_new (FALSE, FALSE, sizeof (KpBudget));
  GHashTableIter all;
  KpBudget *budget;

  kp_selection_for_each_tally (selection, KP_TALLY_BUDGET, add_tally,
                               &(Budgets){ by_thread, seen });
  count_ticks (selection, by_thread);

  g_hash_table_iter_init (&all, by_thread);
  while (g_hash_table_iter_next (&all, NULL, (gpointer *) &budget))
    g_array_append_vals (budgets, budget, 1);
  g_array_sort (budgets, compare_budgets);
  return budgets;
}

void
kp_budget_merge (KpBudget *self, const KpBudget *other)
{
  self->n_threads += other->n_threads;
  self->wall_ns += other->wall_ns;
  for (KpBudgetPart part = 0; part < KP_N_PARTS; part++)
    self->parts_ns[part] += other->parts_ns[part];
  self->n_guest_user_ticks += other->n_guest_user_ticks;
  self->n_guest_kernel_ticks += other->n_guest_kernel_ticks;
  self->n_ticks += other->n_ticks;
  self->n_polling_ticks += other->n_polling_ticks;
}

double
kp_budget_get_fraction (const KpBudget *self, guint64 time_ns)
{
  return (double) MIN (time_ns, self->wall_ns) / (double) MAX (self->wall_ns, 1);
}

KpFigure
kp_budget_share (const KpBudget *self, guint64 time_ns)
{
  return kp_figure_share (MIN (time_ns, self->wall_ns), self->wall_ns);
}

guint64
kp_budget_get_unaccounted_ns (const KpBudget *self)
{
  guint64 left_ns = self->wall_ns;

  for (KpBudgetPart part = 0; part < KP_N_PARTS; part++)
    left_ns -= MIN (left_ns, self->parts_ns[part]);
  return left_ns;
}

gboolean
kp_budget_split_guest (const KpBudget *self, guint64 *user_ns, guint64 *kernel_ns)
{
  const guint64 n_ticks = self->n_guest_user_ticks + self->n_guest_kernel_ticks;
  const guint64 guest_ns = self->parts_ns[KP_PART_GUEST];

  *user_ns =
      (guint64) ((double) guest_ns * (double) self->n_guest_user_ticks / (double) MAX (n_ticks, 1));
  *kernel_ns = guest_ns - MIN (guest_ns, *user_ns);
  return n_ticks > 0 || guest_ns == 0;
}

guint64
kp_budget_get_polling_ns (const KpBudget *self)
{
  const guint64 running_ns = self->parts_ns[KP_PART_RUNNING];

  if (self->n_polling_ticks == 0 || self->thread->role == KP_ROLE_VCPU)
    return 0;
  return MIN (kp_pro_rata (running_ns, self->n_polling_ticks, self->n_ticks), running_ns);
}

guint64
kp_budget_get_shown_ns (const KpBudget *self, KpBudgetPart part)
{
  if (part == KP_PART_RUNNING)
    return self->parts_ns[part] - kp_budget_get_polling_ns (self);
  return self->parts_ns[part] + (part == KP_PART_POLLING ? kp_budget_get_polling_ns (self) : 0);
}

const char *
kp_budget_part_id (KpBudgetPart part)
{
  return part_labels[part];
}
