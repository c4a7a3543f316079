/* Tells which thread and which of a tap's queues a vhost-net descriptor stands for. The loader runs
 * it, with a descriptor that it has borrowed; it is attached to nothing. */
#include "host/collect/bpf/vhost-abi.h"
#include "kvm/probe/bpf/object.bpf.h"

char kp_license[] SEC ("license") = "Dual MIT/GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct task_struct___vhost {
  int pid;
};

struct socket {
  void *sk;
};

struct vhost_task {
  struct task_struct___vhost *task;
};

struct vhost_worker {
  struct task_struct___vhost *kthread_task;
  struct vhost_task *vtsk;
};

struct vhost_virtqueue {
  struct vhost_worker *worker; /* From Linux 6.5. */
  __u16 last_avail_idx;
  void *private_data;
};

struct vhost_net_virtqueue {
  struct vhost_virtqueue vq;
};

struct vhost_net {
  struct {
    struct task_struct___vhost *worker; /* Up to Linux 6.3. */
  } dev;
  struct vhost_net_virtqueue vqs[2];
};

#pragma clang attribute pop

static __always_inline __u32
find_worker (const struct vhost_net *net)
{
  const struct vhost_worker *worker;

  if (!bpf_core_field_exists (net->vqs[0].vq.worker))
    return BPF_CORE_READ (net, dev.worker, pid);
  worker = BPF_CORE_READ (net, vqs[0].vq.worker);
  if (bpf_core_field_exists (worker->kthread_task) && BPF_CORE_READ (worker, kthread_task) != NULL)
    return BPF_CORE_READ (worker, kthread_task, pid);
  return BPF_CORE_READ (worker, vtsk, task, pid);
}

SEC ("syscall")
int
kp_query_vhost (KpVhostQuery *query)
{
  const struct vhost_net *net = kp_find_object (query->fd);
  const struct socket *backend = BPF_CORE_READ (net, vqs[0].vq.private_data);

  query->tid = find_worker (net);
  query->socket = (__u64) BPF_CORE_READ (backend, sk);
  query->taken_addresses[KP_RX] = (__u64) &net->vqs[0].vq.last_avail_idx;
  query->taken_addresses[KP_TX] = (__u64) &net->vqs[1].vq.last_avail_idx;
  return 0;
}

/* A queue of a tap or a macvtap begins with its socket. */
SEC ("syscall")
int
kp_query_tap (KpVhostQuery *query)
{
  query->socket = (__u64) kp_find_object (query->fd);
  return 0;
}
