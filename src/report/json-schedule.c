/* The members of the JSON report that tell where threads' time went. */
#include "src/analysis/budget.h"
#include "src/analysis/exits.h"
#include "src/analysis/waits.h"
#include "src/profile/facts.h"
#include "src/report/json.h"

#define MAX_PLACES 20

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

  if (kp_profile_get_fact (profile, KP_FACT_WAITS) == NULL) {
    kp_json_add_null (json, "budget");
    return;
  }
  kp_json_begin_array (json, "budget");
  for (guint i = 0; i < budgets->len; i++)
    add_thread_budget (json, &g_array_index (budgets, KpBudget, i),
                       kp_profile_get_fact (profile, KP_FACT_EXITS) != NULL);
  json_builder_end_array (json);
}

void
kp_json_add_waits (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GArray) shares = kp_waits_measure (selection);

  if (shares == NULL) {
    kp_json_add_null (json, "waits");
    return;
  }
  kp_json_begin_array (json, "waits");
  for (guint i = 0; i < shares->len; i++) {
    const KpWaitShare *share = &g_array_index (shares, KpWaitShare, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "thread", share->thread->name);
    kp_json_add_text (json, "role", kp_role_name (share->thread->role));
    kp_json_add_text (json, "cause", share->cause->id);
    kp_json_add_number (json, "count", share->amount.count);
    kp_json_add_number (json, "time_ns", share->amount.weight_ns);
    kp_json_add_stack (json, "stack", selection, share->heaviest_stack);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}

static void
add_exit_place (JsonBuilder *json, const KpExitPlace *place)
{
  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "access", place->access);
  if (place->access != NULL)
    kp_json_add_address (json, "address", place->address);
  else
    kp_json_add_null (json, "address");
  kp_json_add_text (json, "function", place->function != NULL ? place->function->name : NULL);
  kp_json_add_number (json, "count", place->count);
  kp_json_add_number (json, "time_ns", place->time_ns);
  json_builder_end_object (json);
}

static void
add_other_places (JsonBuilder *json, const GArray *places)
{
  KpAmount others = { 0 };

  for (guint i = MAX_PLACES; i < places->len; i++) {
    const KpExitPlace *place = &g_array_index (places, KpExitPlace, i);

    kp_amount_merge (&others, (KpAmount){ place->count, place->time_ns });
  }
  kp_json_begin_object (json, "other_places");
  kp_json_add_number (json, "count", others.count);
  kp_json_add_number (json, "time_ns", others.weight_ns);
  json_builder_end_object (json);
}

static void
add_exit_reason (JsonBuilder *json, const KpExitReason *reason, const char *isa)
{
  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "reason", reason->reason);
  kp_json_add_text (json, "isa", isa);
  kp_json_add_number (json, "code", reason->code);
  kp_json_add_latency_members (json, &reason->latency);

  kp_json_begin_array (json, "vcpus");
  for (guint i = 0; i < reason->vcpus->len; i++) {
    const KpTallyTotal *vcpu = g_ptr_array_index (reason->vcpus, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_thread_members (json, vcpu->thread);
    kp_json_add_latency_members (json, &vcpu->total);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);

  kp_json_begin_array (json, "places");
  for (guint i = 0; i < MIN (reason->places->len, MAX_PLACES); i++)
    add_exit_place (json, &g_array_index (reason->places, KpExitPlace, i));
  json_builder_end_array (json);
  add_other_places (json, reason->places);
  json_builder_end_object (json);
}

void
kp_json_add_exits (JsonBuilder *json, const KpSelection *selection)
{
  const char *isa = kp_profile_get_fact (kp_selection_get_profile (selection), KP_FACT_EXITS_ISA);
  g_autoptr (GPtrArray) reasons = kp_exits_measure (selection);

  if (reasons == NULL) {
    kp_json_add_null (json, "exits");
    return;
  }
  kp_json_begin_array (json, "exits");
  for (guint i = 0; i < reasons->len; i++)
    add_exit_reason (json, g_ptr_array_index (reasons, i), isa);
  json_builder_end_array (json);
}
