#include "host/sampler/tick-filter.h"

#include <bpf/bpf.h>

#include "host/qemu/proc.h"
#include "host/sampler/bpf/ticks.skel.h"
#include "kvm/probe/probe.h"

KpTickFilter *
kp_tick_filter_new (pid_t pid, int next_program_fd)
{
  KpTickFilter *self;

  kp_bpf_quieten ();
  self = kp_proc_has_host_pids () ? kp_ticks__open () : NULL;
  if (self == NULL)
    return NULL;
  self->rodata->kp_pid = pid;
  if (kp_ticks__load (self) != 0 ||
      (next_program_fd >= 0 && bpf_map_update_elem (bpf_map__fd (self->maps.kp_next), &(int){ 0 },
                                                    &next_program_fd, BPF_ANY) != 0))
    g_clear_pointer (&self, kp_tick_filter_free);
  return self;
}

void
kp_tick_filter_free (KpTickFilter *self)
{
  kp_ticks__destroy (self);
}

int
kp_tick_filter_get_program (const KpTickFilter *self)
{
  return bpf_program__fd (self->progs.kp_filter_tick);
}

void
kp_tick_filter_admit (KpTickFilter *self, pid_t tid)
{
  bpf_map_update_elem (bpf_map__fd (self->maps.kp_helpers), &tid, &(int){ TRUE }, BPF_ANY);
}
