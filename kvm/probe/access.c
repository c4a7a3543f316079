#include "kvm/probe/access.h"

#include <fcntl.h>
#include <string.h>

#include "kvm/probe/descriptors.h"
#include "kvm/probe/ram.h"
#include "kvm/probe/slots.h"
#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/pidfd.h"

struct _KpAccess {
  pid_t pid;
  gboolean wants_snapshots;
  KpProbe *probe; /* (nullable) */
  int pidfd;
  KpRam *ram; /* Set once the VM is found, unless it is encrypted. */
  KpAccessState state;

  GMutex lock; /* Held for whatever writes to the slot, which may be another VM's after closing. */
  KpProbedVm vm;
  gboolean is_closed;
};

KpAccess *
kp_access_new (const KpGuestConfig *config)
{
  KpAccess *self = g_new0 (KpAccess, 1);

  g_mutex_init (&self->lock);
  self->pid = config->pid;
  self->pidfd = -1;
  self->wants_snapshots = config->stacks != KP_GUEST_STACKS_OFF;
  self->state.isa = kp_probe_find_isa ();
  self->vm = (KpProbedVm){
    .slot = config->slot,
    .isa = self->state.isa,
    .is_opaque = config->is_encrypted,
    .always_search = config->stacks == KP_GUEST_STACKS_SEARCH,
    .with_programs = config->programs == KP_GUEST_PROGRAMS_ON,
  };
  if (config->probe != NULL)
    self->probe = kp_probe_ref (config->probe);
  else if (config->probe_failure != NULL)
    self->state.failure = g_error_copy (config->probe_failure);
  else
    kp_fail (&self->state.failure, KP_ERROR_UNSUPPORTED, "no BPF program was loaded");
  self->state.lacks_ticks = self->probe != NULL && kp_probe_get_tick_program (self->probe) < 0;
  return self;
}

void
kp_access_close (KpAccess *self)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  if (!self->is_closed && self->vm.kvm != 0)
    kp_probe_remove_vm (self->probe, &self->vm);
  self->is_closed = TRUE;
}

void
kp_access_free (KpAccess *self)
{
  if (self == NULL)
    return;
  kp_access_close (self);
  kp_ram_free (self->ram);
  kp_probe_free (self->probe);
  kp_clear_fd (&self->pidfd);
  g_clear_error (&self->state.failure);
  g_mutex_clear (&self->lock);
  g_free (self);
}

static gboolean
query_unless_closed (KpAccess *self, KpQueryKind kind, KpQuery *query)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  query->vm = self->vm;
  return !self->is_closed && kp_probe_query (self->probe, kind, query);
}

static gboolean
query_descriptor (KpAccess *self, KpQueryKind kind, int fd, KpQuery *query)
{
  kp_autofd int copy =
      kp_descriptors_copy (self->pidfd, fd, kind == KP_QUERY_VM ? KP_VM_LINK : KP_VCPU_LINK);

  *query = (KpQuery){ .argument = copy };
  return copy >= 0 && query_unless_closed (self, kind, query);
}

static gboolean
take_slot (KpAccess *self, const KpProbedVm *vm)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  self->vm = *vm;
  return self->is_closed || !self->wants_snapshots || kp_probe_add_vm (self->probe, vm);
}

static gboolean
find_slot (gpointer self, guint64 gpa, KpSlot *slot)
{
  return kp_access_find_slot (self, gpa, slot);
}

static KpBootMarks
query_vcpus (KpAccess *self)
{
  g_autoptr (GArray) fds = kp_descriptors_list (self->pid, KP_VCPU_LINK);
  KpBootMarks marks = { 0 };

  /* A vCPU that the guest hasn't started has none. */
  for (guint i = 0; i < fds->len; i++) {
    KpQuery query;

    if (query_descriptor (self, KP_QUERY_VCPU, g_array_index (fds, int, i), &query) &&
        marks.syscall_entry_gva == 0)
      marks = query.marks;
  }
  return marks;
}

/* @fds: QEMU's descriptors of VMs. */
static gboolean
bind_to_vm (KpAccess *self, const GArray *fds, GError **error)
{
  KpQuery query;

  self->pidfd = kp_pidfd_open (self->pid);
  if (self->pidfd < 0)
    return kp_fail_errno (error, "process %d can't be opened", self->pid);
  if (fds->len == 0)
    return kp_fail (error, KP_ERROR_PERMISSION, "process %d can't be inspected", self->pid);
  if (!query_descriptor (self, KP_QUERY_VM, g_array_index (fds, int, 0), &query))
    return kp_fail_errno (error, "the VM of process %d can't be inspected", self->pid);
  if (!take_slot (self, &query.vm))
    return kp_fail_errno (error, "the BPF program can't be told of the VM");

  query_vcpus (self); /* Which introduces each vCPU's thread to the programs. */
  if (self->vm.is_opaque)
    return TRUE;
  self->ram = kp_ram_open (self->pid, find_slot, self, error);
  return self->ram != NULL;
}

void
kp_access_look_for_vm (KpAccess *self)
{
  g_autofree char *path = g_strdup_printf ("/proc/%d/fd", self->pid);
  g_autoptr (GArray) fds = kp_descriptors_list (self->pid, KP_VM_LINK);

  /* A process whose descriptors are hidden from us may well have one. */
  self->state.is_emulated =
      fds->len == 0 && (faccessat (AT_FDCWD, path, R_OK, AT_EACCESS) == 0 || errno != EACCES);
  if (!self->state.is_emulated && self->state.failure == NULL)
    bind_to_vm (self, fds, &self->state.failure);
}

const KpAccessState *
kp_access_get_state (const KpAccess *self)
{
  return &self->state;
}

gboolean
kp_access_read (KpAccess *self, guint64 gpa, void *buffer, gsize size)
{
  gboolean is_whole;

  if (self->ram == NULL) {
    memset (buffer, 0, size);
    return FALSE;
  }
  is_whole = kp_ram_read (self->ram, gpa, buffer, size);
  self->state.bytes_read = kp_ram_get_bytes_read (self->ram);
  return is_whole;
}

void
kp_access_gather (KpAccess *self, const KpRamPiece *pieces, guint n_pieces, guint8 *bytes,
                  guint8 *are_whole)
{
  if (self->ram == NULL) {
    memset (are_whole, FALSE, n_pieces);
    return;
  }
  kp_ram_gather (self->ram, pieces, n_pieces, bytes, are_whole);
  self->state.bytes_read = kp_ram_get_bytes_read (self->ram);
}

gboolean
kp_access_find_slot (KpAccess *self, guint64 gpa, KpSlot *slot)
{
  KpQuery query = { .argument = gpa };

  if (self->ram == NULL || !query_unless_closed (self, KP_QUERY_SLOT, &query) ||
      query.slot.size == 0)
    return FALSE;
  *slot = query.slot;
  return TRUE;
}

KpBootMarks
kp_access_read_marks (KpAccess *self)
{
  return self->ram != NULL ? query_vcpus (self) : (KpBootMarks){ 0 };
}

void
kp_access_set_layout (KpAccess *self, const KpGuestLayout *layout)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  if (self->ram == NULL || self->is_closed)
    return;
  kp_probe_set_layout (self->probe, &self->vm, layout);
  self->state.has_seen_kernel |= layout->paging != 0;
}
