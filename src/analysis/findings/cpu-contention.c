/* The VM's threads are ready to run, but other tasks have the host's CPUs. */
#include "src/analysis/findings/rules.h"
#include "src/profile/tallies.h"

#define LEAST_PERCENT 20

/* Threads that wake each other queue behind each other even on an idle host. */
#define LEAST_OWN_PERCENT 50

typedef struct {
  guint64 all_ns;
  const char *worst; /* (nullable) */
  guint64 worst_ns;
  gboolean is_own;
} Rivals;

/* Returns: what the tasks of that name have cost so far. */
static guint64
add_to_name (GHashTable *sums, const KpTallyTotal *tally)
{
  const gsize sum_ns =
      GPOINTER_TO_SIZE (g_hash_table_lookup (sums, tally->key.label)) + tally->total.sum;

  g_hash_table_insert (sums, (gpointer) tally->key.label, GSIZE_TO_POINTER (sum_ns));
  return sum_ns;
}

/* Neither the profiler nor a CPU's waking from idle is a rival that the user could move. */
static Rivals
find_rivals (const KpCase *vm)
{
  g_autoptr (GPtrArray) tallies = kp_selection_sum_tallies (vm->selection, KP_TALLY_RIVAL);
  const guint64 own_pid = kp_case_get_number (vm, KP_FACT_PID);
  const KpTallyTotal *worst = NULL;
  g_autoptr (GHashTable) sums = g_hash_table_new (g_str_hash, g_str_equal);
  Rivals rivals = { 0 };
  guint64 worst_ns = 0;

  for (guint i = 0; i < tallies->len; i++) {
    const KpTallyTotal *tally = g_ptr_array_index (tallies, i);
    guint64 sum_ns;

    if (g_str_equal (tally->key.label, KP_RIVAL_PROFILER))
      continue;
    rivals.all_ns += tally->total.sum;
    sum_ns = tally->key.code == own_pid ? tally->total.sum : add_to_name (sums, tally);
    if (worst == NULL || sum_ns > worst_ns) {
      worst = tally;
      worst_ns = sum_ns;
    }
  }
  if (worst != NULL && worst->key.code == own_pid)
    return (Rivals){ rivals.all_ns, "this VM's other threads", worst->total.sum, TRUE };
  if (worst != NULL)
    return (Rivals){ rivals.all_ns, worst->key.code != 0 ? worst->key.label : "many small tasks",
                     worst_ns };
  return rivals;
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
  const Rivals rivals = find_rivals (vm);
  guint64 cost_ns = 0, queued_ns = 0;
  const KpBudget *victim = kp_case_find_victim (vm, KP_PART_RUN_QUEUE, &cost_ns);

  for (guint i = 0; i < vm->budgets->len; i++)
    queued_ns += g_array_index (vm->budgets, KpBudget, i).parts_ns[KP_PART_RUN_QUEUE];
  if (rivals.all_ns < queued_ns)
    cost_ns = (guint64) ((double) cost_ns * (double) rivals.all_ns / (double) queued_ns);
  if (!kp_case_reaches (vm, cost_ns, rivals.is_own ? LEAST_OWN_PERCENT : LEAST_PERCENT))
    return FALSE;
  kp_finding_describe (
      finding, cost_ns,
      "%s waited for a host CPU for %s of the time. Most often (%s), %s ran instead.",
      victim->thread->name, kp_figure_share (cost_ns, vm->duration_ns).text,
      kp_figure_share (rivals.worst_ns, rivals.all_ns).text, rivals.worst);
  kp_finding_add_evidence (finding, "run_queue_ns", victim->parts_ns[KP_PART_RUN_QUEUE]);
  kp_finding_add_evidence (finding, "behind_rivals_ns", rivals.all_ns);
  advise (vm, victim->thread, finding);
  return TRUE;
}
