#include "host/top/fleet.h"

#include "host/qemu/proc.h"
#include "host/top/cpu-meter.h"
#include "host/top/disk-meter.h"
#include "src/base/io.h"

#define DISK_PATIENCE_MS 500

/* Any process may yet exec QEMU, but most that do so are young. */
#define YOUNG_ROUNDS 3
#define ROUNDS_PER_RECHECK 30

typedef struct {
  KpVm *vm;
  KpCpuMeter *cpu;
  KpDiskMeter *disk;
  KpLoad load;
} Member;

struct _KpFleet {
  char *uri;
  GPtrArray *members;
  GHashTable *first_rounds; /* By pid: when each process was first seen. */
  guint round;
};

static void
member_free (gpointer data)
{
  Member *self = data;

  kp_disk_meter_free (self->disk);
  kp_cpu_meter_free (self->cpu);
  kp_vm_free (self->vm);
  g_free (self);
}

KpFleet *
kp_fleet_new (const char *uri)
{
  KpFleet *self = g_new0 (KpFleet, 1);

  self->uri = g_strdup (uri);
  self->members = g_ptr_array_new_with_free_func (member_free);
  self->first_rounds = g_hash_table_new (NULL, NULL);
  return self;
}

void
kp_fleet_free (KpFleet *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->first_rounds);
  g_ptr_array_unref (self->members);
  g_free (self->uri);
  g_free (self);
}

static void
admit_if_qemu (KpFleet *self, pid_t pid)
{
  Member member = { 0 };

  for (guint i = 0; i < self->members->len; i++)
    if (kp_vm_get_pid (((Member *) g_ptr_array_index (self->members, i))->vm) == pid)
      return;
  member.vm = kp_vm_open_if_qemu (pid);
  if (member.vm == NULL)
    return;
  member.cpu = kp_cpu_meter_new (member.vm);
  member.disk = kp_disk_meter_new (member.vm, self->uri);
  member.load.vm = member.vm;
  g_ptr_array_add (self->members, g_memdup2 (&member, sizeof member));
}

static void
find_newcomers (KpFleet *self)
{
  g_autoptr (GArray) pids = kp_proc_list_processes ();
  g_autoptr (GHashTable) known = g_steal_pointer (&self->first_rounds);

  self->round++;
  self->first_rounds = g_hash_table_new (NULL, NULL);
  for (guint i = 0; i < pids->len; i++) {
    const pid_t pid = g_array_index (pids, pid_t, i);
    const guint seen = GPOINTER_TO_UINT (g_hash_table_lookup (known, GINT_TO_POINTER (pid)));
    const guint first_round = seen > 0 ? seen : self->round;

    g_hash_table_insert (self->first_rounds, GINT_TO_POINTER (pid), GUINT_TO_POINTER (first_round));
    if (self->round - first_round < YOUNG_ROUNDS || (self->round + pid) % ROUNDS_PER_RECHECK == 0)
      admit_if_qemu (self, pid);
  }
}

void
kp_fleet_refresh (KpFleet *self)
{
  gint64 deadline_us;

  for (guint i = self->members->len; i-- > 0;)
    if (kp_vm_has_exited (((Member *) g_ptr_array_index (self->members, i))->vm))
      g_ptr_array_remove_index_fast (self->members, i);
  find_newcomers (self);

  for (guint i = 0; i < self->members->len; i++) {
    Member *member = g_ptr_array_index (self->members, i);

    for (guint kind = 0; kind < KP_N_LOADS; kind++)
      member->load.values[kind] = KP_LOAD_UNKNOWN;
    kp_disk_meter_refresh (member->disk, kp_cpu_meter_read (member->cpu, &member->load));
  }
  deadline_us = kp_deadline_after (DISK_PATIENCE_MS);
  for (guint i = 0; i < self->members->len; i++) {
    Member *member = g_ptr_array_index (self->members, i);

    kp_disk_meter_collect (member->disk, deadline_us, &member->load);
  }
}

GPtrArray *
kp_fleet_list (const KpFleet *self)
{
  GPtrArray *loads = g_ptr_array_sized_new (self->members->len);

  for (guint i = 0; i < self->members->len; i++)
    g_ptr_array_add (loads, &((Member *) g_ptr_array_index (self->members, i))->load);
  return loads;
}
