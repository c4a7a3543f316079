#include "kvm/probe/exit-counter.h"

#include <bpf/bpf.h>

#include "kvm/probe/bpf/counter.skel.h"
#include "kvm/probe/descriptors.h"
#include "kvm/probe/probe.h"
#include "src/base/fd.h"
#include "src/base/pidfd.h"

struct _KpExitCounter {
  gboolean has_tried;
  struct kp_counter *bpf; /* (nullable) */
};

KpExitCounter *
kp_exit_counter_new (void)
{
  return g_new0 (KpExitCounter, 1);
}

void
kp_exit_counter_free (KpExitCounter *self)
{
  kp_counter__destroy (self->bpf);
  g_free (self);
}

static gboolean
add_vcpu (const KpExitCounter *self, int pidfd, int fd)
{
  kp_autofd int copy = kp_descriptors_copy (pidfd, fd, KP_VCPU_LINK);

  self->bpf->bss->kp_vcpu_fd = copy;
  return copy >= 0 &&
         bpf_prog_test_run_opts (bpf_program__fd (self->bpf->progs.kp_add_exits), NULL) == 0;
}

gboolean
kp_exit_counter_read (KpExitCounter *self, pid_t pid, const GArray *vcpu_fds, guint64 *n_exits)
{
  kp_autofd int pidfd = -1;

  if (vcpu_fds->len == 0)
    return FALSE;
  if (!self->has_tried) {
    kp_bpf_quieten ();
    self->bpf = kp_counter__open_and_load ();
    self->has_tried = TRUE;
  }
  if (self->bpf == NULL)
    return FALSE;

  pidfd = kp_pidfd_open (pid);
  self->bpf->bss->kp_n_exits = 0;
  for (guint i = 0; i < vcpu_fds->len; i++)
    if (!add_vcpu (self, pidfd, g_array_index (vcpu_fds, int, i)))
      return FALSE;
  *n_exits = self->bpf->bss->kp_n_exits;
  return TRUE;
}
