#include "host/qemu/census.h"

#include <sys/syscall.h>

#include "host/qemu/proc.h"
#include "src/base/time.h"

/* Any process may yet exec QEMU, but most that do so are young. */
#define YOUNG_ROUNDS 3
#define ROUNDS_PER_RECHECK 30

/* These stand in place of a round. A latecomer is a QEMU that has been starting since the first. */
#define RETURNED G_MAXUINT
#define LATECOMER (RETURNED - 1)

#define LEAST_SET_UP_NS (300 * KP_NS_PER_MS)
#define USUAL_SET_UP_NS (2 * KP_NS_PER_S)
#define MOST_SET_UP_NS (10 * KP_NS_PER_S)

struct _KpCensus {
  gboolean awaits_set_up;
  GHashTable *first_rounds; /* By pid: when each process was first seen. */
  guint round;
  guint n_latecomers;
};

KpCensus *
kp_census_new (gboolean awaits_set_up)
{
  KpCensus *self = g_atomic_rc_box_new (KpCensus);

  *self = (KpCensus){ awaits_set_up, g_hash_table_new (NULL, NULL) };
  return self;
}

KpCensus *
kp_census_ref (KpCensus *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
clear (gpointer self)
{
  g_hash_table_unref (((KpCensus *) self)->first_rounds);
}

void
kp_census_unref (KpCensus *self)
{
  if (self != NULL)
    g_atomic_rc_box_release_full (self, clear);
}

/* A QEMU is set up once it sleeps in its main loop, which the process that leaves a daemon behind
 * never does. One that is busy, or can't be looked into, is given some time. */
static gboolean
is_set_up (const KpVm *vm)
{
  const pid_t pid = kp_vm_get_pid (vm);
  KpProcSyscall call;
  KpProcStat stat;

  if (!kp_proc_read_stat (pid, &stat) || stat.age_ns < LEAST_SET_UP_NS)
    return FALSE;
  if (stat.age_ns > MOST_SET_UP_NS || g_ascii_toupper (stat.state) == 'T')
    return TRUE;
  return (kp_vm_uses_kvm (vm) || !kp_qemu_args_ask_for_kvm (kp_vm_get_args (vm))) &&
         (kp_proc_read_syscall (pid, &call) ? call.number == SYS_ppoll
                                            : stat.age_ns > USUAL_SET_UP_NS);
}

/* Returns: what to remember of @pid. */
static guint
examine (const KpCensus *self, pid_t pid, guint first_round, GPtrArray *newcomers)
{
  g_autoptr (KpVm) vm = NULL;

  if (first_round != RETURNED &&
      (first_round == LATECOMER || self->round - first_round < YOUNG_ROUNDS ||
       (self->round + pid) % ROUNDS_PER_RECHECK == 0))
    vm = kp_vm_open_if_qemu (pid);
  if (vm == NULL)
    return first_round != LATECOMER ? first_round : self->round;
  if (self->awaits_set_up && !is_set_up (vm))
    return self->round == 1 || first_round == LATECOMER ? LATECOMER : self->round;
  g_ptr_array_add (newcomers, g_steal_pointer (&vm));
  return RETURNED;
}

GPtrArray *
kp_census_take_round (KpCensus *self)
{
  GPtrArray *newcomers = g_ptr_array_new_with_free_func ((GDestroyNotify) kp_vm_free);
  g_autoptr (GHashTable) known = g_steal_pointer (&self->first_rounds);
  g_autoptr (GArray) pids = kp_proc_list_processes ();

  self->round++;
  self->n_latecomers = 0;
  self->first_rounds = g_hash_table_new (NULL, NULL);
  for (guint i = 0; i < pids->len; i++) {
    const pid_t pid = g_array_index (pids, pid_t, i);
    const guint seen = GPOINTER_TO_UINT (g_hash_table_lookup (known, GINT_TO_POINTER (pid)));
    const guint verdict = examine (self, pid, seen > 0 ? seen : self->round, newcomers);

    g_hash_table_insert (self->first_rounds, GINT_TO_POINTER (pid), GUINT_TO_POINTER (verdict));
    self->n_latecomers += verdict == LATECOMER;
  }
  return newcomers;
}

gboolean
kp_census_has_latecomers (const KpCensus *self)
{
  return self->n_latecomers > 0;
}
