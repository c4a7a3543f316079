#include "host/collect/vhost.h"

#include <bpf/bpf.h>

#include "host/collect/bpf/vhost-abi.h"
#include "host/collect/bpf/vhost.skel.h"
#include "kvm/probe/descriptors.h"
#include "src/base/fd.h"
#include "src/base/pidfd.h"
#include "src/profile/facts.h"

struct _KpVhost {
  gsize is_loaded;
  struct kp_vhost *bpf; /* (nullable) */
};

KpVhost *
kp_vhost_new (void)
{
  return g_atomic_rc_box_new0 (KpVhost);
}

KpVhost *
kp_vhost_ref (KpVhost *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
clear (gpointer self)
{
  kp_vhost__destroy (((KpVhost *) self)->bpf);
}

void
kp_vhost_unref (KpVhost *self)
{
  if (self != NULL)
    g_atomic_rc_box_release_full (self, clear);
}

/* Returns: all zeros if it fails. */
static KpVhostQuery
ask (const struct bpf_program *program, int pidfd, int fd, const char *pattern)
{
  kp_autofd int copy = kp_descriptors_copy (pidfd, fd, pattern);
  KpVhostQuery query = { copy };
  LIBBPF_OPTS (bpf_test_run_opts, options, .ctx_in = &query, .ctx_size_in = sizeof query);

  return copy >= 0 && bpf_prog_test_run_opts (bpf_program__fd (program), &options) == 0
             ? query
             : (KpVhostQuery){ 0 };
}

static void
match_queues (const KpVhost *self, int pidfd, const GArray *answers, KpNic *nic)
{
  for (guint queue = 0; queue < nic->tap.n_queues; queue++) {
    const guint64 socket = ask (self->bpf->progs.kp_query_tap, pidfd, nic->tap.fds[queue],
                                nic->tap.is_macvtap ? KP_MACVTAP_LINK : KP_TAP_LINK)
                               .socket;

    for (guint i = 0; i < answers->len && socket != 0; i++) {
      const KpVhostQuery *vhost = &g_array_index (answers, KpVhostQuery, i);

      if (vhost->socket != socket)
        continue;
      nic->workers[queue] =
          (KpNicWorker){ vhost->tid,
                         { vhost->taken_addresses[KP_RX], vhost->taken_addresses[KP_TX] } };
      g_free (nic->backend);
      nic->backend = g_strdup (KP_NIC_BY_VHOST);
    }
  }
}

void
kp_vhost_find_workers (KpVhost *self, pid_t pid, const GArray *fds, GPtrArray *nics)
{
  g_autoptr (GArray) answers = g_array_new (FALSE, FALSE, sizeof (KpVhostQuery));
  kp_autofd int pidfd = kp_pidfd_open (pid);

  if (g_once_init_enter (&self->is_loaded)) {
    self->bpf = kp_vhost__open_and_load ();
    g_once_init_leave (&self->is_loaded, TRUE);
  }
  if (self->bpf == NULL)
    return;
  for (guint i = 0; i < fds->len; i++) {
    const KpVhostQuery answer = ask (self->bpf->progs.kp_query_vhost, pidfd,
                                     g_array_index (fds, int, i), KP_VHOST_NET_LINK);

    g_array_append_val (answers, answer);
  }
  for (guint i = 0; i < nics->len; i++)
    match_queues (self, pidfd, answers, nics->pdata[i]);
}
