/* The time budget: one row for each thread, which adds up to all of its wall time. */
#include "src/analysis/budget.h"
#include "src/profile/facts.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define NAME_WIDTH 18
#define IDLE_SHARE 0.99
#define IDLE_NAMES_WIDTH 56

/* A column that doesn't apply to a thread stays empty. */
static void
append_share (gboolean applies, guint64 part_ns, const KpBudget *budget, GString *out)
{
  g_string_append_printf (out, " %5s", applies ? kp_budget_share (budget, part_ns).text : "");
}

static void
append_row (const char *name, const KpBudget *budget, GString *out)
{
  const guint64 *parts_ns = budget->parts_ns;
  const gboolean in_kvm = parts_ns[KP_PART_GUEST] + parts_ns[KP_PART_KVM] > 0;
  const gboolean is_vhost = budget->thread->role == KP_ROLE_VHOST;
  guint64 user_ns, kernel_ns;

  kp_layout_cell (out, name, NAME_WIDTH);
  if (kp_budget_split_guest (budget, &user_ns, &kernel_ns)) {
    append_share (in_kvm, user_ns, budget, out);
    append_share (in_kvm, kernel_ns, budget, out);
  } else {
    g_string_append_printf (out, " %5s both ",
                            kp_budget_share (budget, parts_ns[KP_PART_GUEST]).text);
  }
  append_share (in_kvm || is_vhost, parts_ns[is_vhost ? KP_PART_RUNNING : KP_PART_KVM], budget,
                out);
  append_share (!is_vhost, kp_budget_get_shown_ns (budget, KP_PART_RUNNING), budget, out);
  append_share (in_kvm || budget->thread->role == KP_ROLE_IOTHREAD || budget->n_polling_ticks > 0,
                kp_budget_get_shown_ns (budget, KP_PART_POLLING), budget, out);
  for (KpBudgetPart part = KP_PART_IDLE; part <= KP_PART_THROTTLED; part++)
    append_share (TRUE, parts_ns[part], budget, out);
  g_string_append_printf (out, " %7s\n",
                          kp_budget_share (budget, kp_budget_get_unaccounted_ns (budget)).text);
}

/* vCPUs come first. */
static void
merge_vcpus (GArray *budgets)
{
  KpBudget *first = &g_array_index (budgets, KpBudget, 0);

  while (budgets->len > 1 && g_array_index (budgets, KpBudget, 1).thread->role == KP_ROLE_VCPU) {
    kp_budget_merge (first, &g_array_index (budgets, KpBudget, 1));
    g_array_remove_index (budgets, 1);
  }
}

static gboolean
is_idle (const KpBudget *budget)
{
  return budget->thread->role != KP_ROLE_VCPU &&
         kp_budget_get_fraction (budget, budget->parts_ns[KP_PART_IDLE]) >= IDLE_SHARE;
}

/* Takes the idle threads out of @budgets, unless it has no others.
 * Returns: (transfer full) (nullable): a line that stands for them. */
static char *
fold_idle (GArray *budgets)
{
  g_autoptr (GString) names = g_string_new (NULL);
  guint n_kept = 0, n_idle = 0, n_named = 0;

  for (guint i = 0; i < budgets->len; i++) {
    const KpBudget *budget = &g_array_index (budgets, KpBudget, i);
    const char *label = kp_thread_get_label (budget->thread);

    if (!is_idle (budget)) {
      g_array_index (budgets, KpBudget, n_kept++) = *budget;
      continue;
    }
    n_idle += budget->n_threads;
    if (names->len + strlen (label) <= IDLE_NAMES_WIDTH) {
      g_string_append_printf (names, "%s%s", n_named > 0 ? ", " : "", label);
      n_named += budget->n_threads;
    }
  }
  if (n_kept == 0 || n_idle == 0)
    return NULL;
  g_array_set_size (budgets, n_kept);
  if (n_named < n_idle)
    g_string_append_printf (names, " and %u more", n_idle - n_named);
  return g_strconcat ("Idle: ", names->str, NULL);
}

void
kp_text_budget (const KpSelection *selection, guint max_rows, GString *out)
{
  g_autoptr (GArray) budgets = kp_budgets_measure (selection, TRUE);
  g_autofree char *idle = max_rows != KP_ALL_ROWS ? fold_idle (budgets) : NULL;
  const guint n_rows = budgets->len, max_vcpus = max_rows / 2;
  guint n_shown = 0;

  if (n_rows == 0)
    return;
  if (n_rows > max_rows &&
      g_array_index (budgets, KpBudget, max_vcpus).thread->role == KP_ROLE_VCPU)
    merge_vcpus (budgets);
  g_string_append (
      out, "\n"
           "Share of each      -- guest -- ------ host ----- -- asleep - -- no CPU -   unac-\n"
           "thread's time       user  kern   KVM  QEMU  poll  idle block queue quota counted\n");
  for (; n_shown < MIN (budgets->len, max_rows); n_shown++) {
    const KpBudget *budget = &g_array_index (budgets, KpBudget, n_shown);
    const gboolean is_all_vcpus = budget->thread->role == KP_ROLE_VCPU && budget->n_threads > 1;
    g_autofree char *name = kp_text_name_namesakes (
        is_all_vcpus ? "vCPUs" : kp_thread_get_label (budget->thread), budget->n_threads);

    append_row (name, budget, out);
  }
  if (idle != NULL)
    kp_layout_last_cell (out, idle);
  /* Each vCPU that is summed has a row of its own in the full report. */
  kp_layout_left_out (out, n_rows, n_shown, "row");
}

static void
add_thread_budget (JsonBuilder *json, const KpBudget *budget, gboolean has_exits)
{
  const gboolean is_vcpu = budget->thread->role == KP_ROLE_VCPU;
  const gboolean in_kvm = is_vcpu && has_exits;
  const guint64 *parts_ns = budget->parts_ns;
  guint64 user_ns, kernel_ns;
  const gboolean is_split = kp_budget_split_guest (budget, &user_ns, &kernel_ns) && in_kvm;

  kp_json_begin_object (json, NULL);
  kp_json_add_thread_members (json, budget->thread);
  kp_json_add_number (json, "wall_ns", budget->wall_ns);
  kp_json_add_number (json, "running_ns",
                      parts_ns[KP_PART_GUEST] + parts_ns[KP_PART_KVM] + parts_ns[KP_PART_RUNNING] +
                          parts_ns[KP_PART_POLLING]);
  kp_json_add_measure (json, "guest_ns", in_kvm, parts_ns[KP_PART_GUEST]);
  kp_json_add_measure (json, "guest_user_ns", is_split, user_ns);
  kp_json_add_measure (json, "guest_kernel_ns", is_split, kernel_ns);
  kp_json_add_measure (json, "kvm_ns", in_kvm, parts_ns[KP_PART_KVM]);
  kp_json_add_measure (json, "qemu_ns", in_kvm, parts_ns[KP_PART_RUNNING]);
  kp_json_add_measure (json, "halt_polling_ns", in_kvm, parts_ns[KP_PART_POLLING]);
  kp_json_add_measure (json, "polling_ns",
                       !is_vcpu && (budget->n_ticks > 0 || parts_ns[KP_PART_RUNNING] == 0),
                       kp_budget_get_polling_ns (budget));
  kp_json_add_number (json, "idle_ns", parts_ns[KP_PART_IDLE]);
  kp_json_add_number (json, "blocked_ns", parts_ns[KP_PART_BLOCKED]);
  kp_json_add_number (json, "run_queue_ns", parts_ns[KP_PART_RUN_QUEUE]);
  kp_json_add_number (json, "throttled_ns", parts_ns[KP_PART_THROTTLED]);
  kp_json_add_number (json, "unaccounted_ns", kp_budget_get_unaccounted_ns (budget));
  json_builder_end_object (json);
}

void
kp_json_add_budget (JsonBuilder *json, const KpSelection *selection)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  g_autoptr (GArray) budgets = kp_budgets_measure (selection, FALSE);

  if (kp_profile_get_fact (profile, KP_FACT_WAITS) == NULL ||
      kp_selection_get_process (selection) != NULL) {
    kp_json_add_null (json, "budget");
    return;
  }
  kp_json_begin_array (json, "budget");
  for (guint i = 0; i < budgets->len; i++)
    add_thread_budget (json, &g_array_index (budgets, KpBudget, i),
                       kp_profile_get_fact (profile, KP_FACT_EXITS) != NULL);
  json_builder_end_array (json);
}
