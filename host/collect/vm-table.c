#include "host/collect/vm-table.h"

#include <sys/mman.h>

#include "host/qemu/proc.h"
#include "kvm/probe/probe.h"
#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/privileges.h"

/* A QEMU, and its kernel threads: before Linux 6.4, one for each of vhost's queue pairs. */
#define SPARE_PIDS 1024
#define PIDS_PER_VM 16

/* Until its first mark gives it its share. */
#define FIRST_ROOM 256

struct _KpVmTable {
  guint max_vms;
  int pids_fd;
  int states_fd;
  KpVmState *states;
};

gboolean
kp_bpf_fail (GError **error)
{
  const int number = errno;
  const KpBpfLack *lack = kp_bpf_find_lack (FALSE);

  if (lack != NULL)
    return kp_fail (error, KP_ERROR_UNSUPPORTED, "%s", lack->remedy);
  if (number == EPERM)
    return kp_fail (error, KP_ERROR_PERMISSION, "%s",
                    geteuid () != 0
                        ? KP_UNLOCK_BPF
                        : "BPF is forbidden: check the kernel's lockdown mode, and CAP_BPF.");
  return kp_fail (error, KP_ERROR_FAILED, "The kernel refuses their programs. " KP_REPORT_BPF);
}

static gboolean
create_maps (KpVmTable *self)
{
  LIBBPF_OPTS (bpf_map_create_opts, mappable, .map_flags = BPF_F_MMAPABLE);
  void *states;

  self->pids_fd = bpf_map_create (BPF_MAP_TYPE_HASH, "kp_pids", sizeof (guint32), sizeof (guint32),
                                  SPARE_PIDS + PIDS_PER_VM * self->max_vms, NULL);
  if (self->pids_fd < 0)
    return FALSE;
  self->states_fd = bpf_map_create (BPF_MAP_TYPE_ARRAY, "kp_vms", sizeof (guint32),
                                    sizeof (KpVmState), self->max_vms, &mappable);
  if (self->states_fd < 0)
    return FALSE;
  states = mmap (NULL, self->max_vms * sizeof (KpVmState), PROT_READ | PROT_WRITE, MAP_SHARED,
                 self->states_fd, 0);
  self->states = states != MAP_FAILED ? states : NULL;
  return self->states != NULL;
}

KpVmTable *
kp_vm_table_new (guint max_vms, GError **error)
{
  g_autoptr (KpVmTable) self = g_new (KpVmTable, 1);

  *self = (KpVmTable){ max_vms, -1, -1 };
  if (!kp_proc_has_host_pids ())
    kp_fail (error, KP_ERROR_UNSUPPORTED, "Run kvmprof in the host's pid namespace.");
  else if (!create_maps (self))
    kp_bpf_fail (error);
  else
    return g_steal_pointer (&self);
  return NULL;
}

void
kp_vm_table_free (KpVmTable *self)
{
  if (self == NULL)
    return;

  if (self->states != NULL)
    munmap (self->states, self->max_vms * sizeof (KpVmState));
  kp_clear_fd (&self->states_fd);
  kp_clear_fd (&self->pids_fd);
  g_free (self);
}

gboolean
kp_vm_table_share (const KpVmTable *self, struct bpf_object *object)
{
  return bpf_map__reuse_fd (bpf_object__find_map_by_name (object, "kp_pids"), self->pids_fd) == 0 &&
         bpf_map__reuse_fd (bpf_object__find_map_by_name (object, "kp_vms"), self->states_fd) == 0;
}

KpVmState *
kp_vm_table_get (const KpVmTable *self, guint slot)
{
  return &self->states[slot];
}

void
kp_vm_table_reset (KpVmTable *self, guint slot)
{
  self->states[slot] = (KpVmState){ 0 };
  for (KpRoom room = 0; room < KP_N_ROOMS; room++)
    self->states[slot].room[room] = FIRST_ROOM;
}

void
kp_vm_table_route (KpVmTable *self, pid_t pid, guint slot)
{
  if (slot < self->max_vms)
    bpf_map_update_elem (self->pids_fd, &pid, &slot, BPF_ANY);
  else
    bpf_map_delete_elem (self->pids_fd, &pid);
}
