/* The VM's threads are ready to run, but other tasks have the host's CPUs. */
#include "src/analysis/findings/rules.h"
#include "src/profile/range.h"

#define LEAST_PERCENT 20

/* Threads that wake each other queue behind each other even on an idle host. */
#define LEAST_OWN_PERCENT 50

static const char own_threads[] = "this VM's other threads";

typedef struct {
  guint64 own_pid;
  GHashTable *by_name; /* To a guint64. */
  guint64 all_ns;
  const char *worst; /* (nullable) */
  guint64 worst_ns;
} Rivals;

static void
add_rival (gpointer data, const KpTally *tally, const KpThread *thread)
{
  Rivals *self = data;
  const char *name = tally->key.code == 0               ? "many small tasks"
                     : tally->key.code == self->own_pid ? own_threads
                                                        : tally->key.label;
  guint64 *sum_ns;

  /* The profiler is no rival that the user could move. */
  if (g_str_equal (tally->key.label, KP_RIVAL_PROFILER))
    return;
  if (!g_hash_table_contains (self->by_name, name))
    g_hash_table_insert (self->by_name, (gpointer) name, g_new0 (guint64, 1));
  sum_ns = g_hash_table_lookup (self->by_name, name);
  *sum_ns += tally->sum;
  self->all_ns += tally->sum;
  if (*sum_ns > self->worst_ns) {
    self->worst = name;
    self->worst_ns = *sum_ns;
  }
}

/* Returns: (transfer full) (nullable): the CPUs that @thread is confined to. */
static char *
find_pinning (const KpCase *vm, const KpThread *thread)
{
  g_auto (GStrv) pins = g_strsplit (kp_case_get_fact (vm, KP_FACT_PINNING), ";", -1);
  g_autofree char *prefix = g_strdup_printf ("%u=", thread->tid);

  for (char **pin = pins; *pin != NULL; pin++)
    if (g_str_has_prefix (*pin, prefix))
      return g_strdup (*pin + strlen (prefix));
  return NULL;
}

static char *
unpin (const KpCase *vm, const KpThread *thread, const char *element)
{
  g_autofree char *cpus = kp_remedy_quote (kp_case_get_fact (vm, KP_FACT_HOST_CPUS));
  /* "CPU 0/KVM" and "IO iothread1" hold the numbers that libvirt uses. */
  const char *digits = thread->name + strcspn (thread->name, G_CSET_DIGITS);

  if (!kp_remedy_has_libvirt (vm))
    return g_strdup_printf ("taskset -pc %s %u", cpus, thread->tid);
  if (g_str_equal (element, "emulatorpin"))
    return kp_remedy_virsh (vm, element, "%s --live", cpus);
  return kp_remedy_virsh (vm, element, "%.*s %s --live", (int) strspn (digits, G_CSET_DIGITS),
                          digits, cpus);
}

static void
advise (const KpCase *vm, const KpThread *thread, KpFinding *finding)
{
  g_autofree char *cpus = find_pinning (vm, thread);
  const char *element = thread->role == KP_ROLE_VCPU       ? "vcpupin"
                        : thread->role == KP_ROLE_IOTHREAD ? "iothreadpin"
                                                           : "emulatorpin";

  if (cpus == NULL) {
    kp_finding_advise (
        finding,
        "The host has too few free CPUs: move work off it, or give this VM CPUs of its own with %s.",
        kp_remedy_pick (vm, "<vcpupin> in <cputune>", "taskset"));
    finding->trade_off = "CPUs set aside for one VM are lost to the others, even while it idles.";
    return;
  }
  kp_finding_advise (finding, "It is pinned to CPU %s, of the host's %s.", cpus,
                     kp_case_get_fact (vm, KP_FACT_HOST_CPUS));
  if (kp_remedy_has_libvirt (vm))
    kp_finding_advise (
        finding, "Widen or remove its <%s> in <cputune>, or move the other work away.", element);
  else
    kp_finding_advise (finding, "Widen its affinity, or move the other work away.");
  finding->command = unpin (vm, thread, element);
  finding->trade_off = "An unpinned thread moves between caches and NUMA nodes.";
}

gboolean
kp_rule_cpu_contention (KpCase *vm, KpFinding *finding)
{
  g_autoptr (GHashTable) by_name = g_hash_table_new_full (g_str_hash, g_str_equal, NULL, g_free);
  Rivals rivals = { kp_case_get_number (vm, KP_FACT_PID), by_name };
  guint64 cost_ns = 0, queued_ns = 0;
  const KpBudget *victim = kp_case_find_victim (vm, KP_PART_RUN_QUEUE, &cost_ns);

  kp_selection_for_each_tally (vm->selection, KP_TALLY_RIVAL, add_rival, &rivals);
  for (guint i = 0; i < vm->budgets->len; i++)
    queued_ns += g_array_index (vm->budgets, KpBudget, i).parts_ns[KP_PART_RUN_QUEUE];
  /* Only the waiting that rivals caused is a cost that the remedy would save. */
  if (rivals.all_ns < queued_ns)
    cost_ns = kp_pro_rata (cost_ns, rivals.all_ns, queued_ns);
  if (!kp_case_reaches (vm, cost_ns,
                        rivals.worst == own_threads ? LEAST_OWN_PERCENT : LEAST_PERCENT))
    return FALSE;
  kp_finding_describe (
      finding, cost_ns,
      "%s waited for a host CPU for %s of its time. In %s of the whole VM's waiting, %s ran instead.",
      victim->thread->name, kp_budget_share (victim, victim->parts_ns[KP_PART_RUN_QUEUE]).text,
      kp_figure_share (rivals.worst_ns, rivals.all_ns).text, rivals.worst);
  kp_finding_add_evidence (finding, "run_queue_ns", victim->parts_ns[KP_PART_RUN_QUEUE]);
  kp_finding_add_evidence (finding, "whole_vm_run_queue_ns", queued_ns);
  kp_finding_add_evidence (finding, "behind_rivals_ns", rivals.all_ns);
  advise (vm, victim->thread, finding);
  return TRUE;
}
