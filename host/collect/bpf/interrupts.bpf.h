/* For programs that run as QEMU interrupts a guest. A disk's requests are then still in flight, and
 * their tasks asleep, whatever storage has served them. */
#pragma once

#include "host/collect/bpf/vms.bpf.h"
#include "kvm/probe/bpf/peek.bpf.h"

#define INTERRUPT_HOOK "raw_tp/kvm_msi_set_irq"

int kp_add_stats (KpPeeker *peeker, KpDiskStats *sum, __u64 gva);

/* Picks about @n_wanted interrupts in a tenth of a second. Each has a known chance, so slow times
 * count for no more than they should. Returns: how many this one stands for, or 0. */
static __always_inline __u32
pick_interrupt (KpInterruptRate *rate, __u32 n_wanted)
{
  const __u64 passed_ns = bpf_ktime_get_ns () - rate->start_ns;
  __u32 stride;

  if (passed_ns > RATE_WINDOW_NS)
    *rate = (KpInterruptRate){ rate->start_ns + passed_ns, 0,
                               passed_ns < 2 * RATE_WINDOW_NS ? rate->n_now : 0 };
  stride = 1 + (rate->n_now > rate->n_before ? rate->n_now : rate->n_before) / n_wanted;
  rate->n_now++;
  return bpf_get_prandom_u32 () % stride == 0 ? stride : 0;
}

/* Adds one CPU's counts. */
__noinline int
kp_add_stats (KpPeeker *peeker, KpDiskStats *sum, __u64 gva)
{
  __u64 *words = (__u64 *) sum;

  for (unsigned i = 0; i < sizeof *sum / sizeof *words && sum != NULL; i++)
    words[i] += kp_peek (peeker, gva + i * sizeof *words);
  return 0;
}
