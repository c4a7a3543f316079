#include "host/top/fleet.h"

#include "host/qemu/census.h"
#include "host/top/cpu-meter.h"
#include "host/top/disk-meter.h"
#include "host/top/net-meter.h"
#include "src/base/io.h"

#define DISK_PATIENCE_MS 500

typedef struct {
  KpVm *vm;
  KpCpuMeter *cpu;
  KpDiskMeter *disk;
  KpNetMeter *net;
  KpLoad load;
} Member;

struct _KpFleet {
  char *uri;
  GPtrArray *members;
  KpCensus *census;
  KpExitCounter *exits;
};

static void
member_free (gpointer data)
{
  Member *self = data;

  kp_net_meter_free (self->net);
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
  self->census = kp_census_new (FALSE);
  self->exits = kp_exit_counter_new ();
  return self;
}

void
kp_fleet_free (KpFleet *self)
{
  if (self == NULL)
    return;
  kp_census_unref (self->census);
  g_ptr_array_unref (self->members);
  kp_exit_counter_free (self->exits);
  g_free (self->uri);
  g_free (self);
}

static void
find_newcomers (KpFleet *self)
{
  g_autoptr (GPtrArray) vms = kp_census_take_round (self->census);

  for (guint i = 0; i < vms->len; i++) {
    KpVm *vm = kp_vm_ref (vms->pdata[i]);
    const Member member = { vm,
                            kp_cpu_meter_new (vm, self->exits),
                            kp_disk_meter_new (vm, self->uri),
                            kp_net_meter_new (vm),
                            { vm } };

    g_ptr_array_add (self->members, g_memdup2 (&member, sizeof member));
  }
}

void
kp_fleet_refresh (KpFleet *self)
{
  g_autoptr (GHashTable) net_round = kp_net_meter_new_round ();
  gint64 deadline_us;

  for (guint i = self->members->len; i-- > 0;)
    if (kp_vm_has_exited (((Member *) g_ptr_array_index (self->members, i))->vm))
      g_ptr_array_remove_index_fast (self->members, i);
  find_newcomers (self);

  for (guint i = 0; i < self->members->len; i++) {
    Member *member = g_ptr_array_index (self->members, i);

    for (guint kind = 0; kind < KP_N_LOADS; kind++)
      member->load.values[kind] = KP_LOAD_UNKNOWN;
    kp_net_meter_read (member->net, net_round, &member->load);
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
