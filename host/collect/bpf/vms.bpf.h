/* Tells the VMs that are being recorded from all else on the host. The loader replaces these two
 * maps with its own, which all the programs share. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "host/collect/bpf/vms-abi.h"

#define RATE_WINDOW_NS 100000000ull

/* Where a size is 1, the loader chooses it. */
#define MAP(name, map_type, n_entries, key_type, value_type)                                       \
  struct {                                                                                         \
    __uint (type, BPF_MAP_TYPE_##map_type);                                                        \
    __uint (max_entries, n_entries);                                                               \
    __type (key, key_type);                                                                        \
    __type (value, value_type);                                                                    \
  } name SEC (".maps")

MAP (kp_pids, HASH, 1, __u32,
     __u32); /* A QEMU, or a kernel thread that works for it, to its slot. */
MAP (kp_vms, ARRAY, 1, __u32, KpVmState);

static __always_inline void *
get_only (void *map)
{
  const __u32 only = 0;

  return bpf_map_lookup_elem (map, &only);
}

static __always_inline const __u32 *
find_slot (__u32 pid)
{
  return bpf_map_lookup_elem (&kp_pids, &pid);
}

static __always_inline const __u32 *
find_own_slot (void)
{
  return find_slot (bpf_get_current_pid_tgid () >> 32);
}

static __always_inline KpVmState *
get_vm (__u32 slot)
{
  return bpf_map_lookup_elem (&kp_vms, &slot);
}

/* Adds an entry that @map lacks, if the VM has room for it. Returns: (nullable): the entry. */
static __always_inline void *
add_entry (__u32 slot, KpRoom room, void *map, const void *key, const void *value)
{
  KpVmState *vm = get_vm (slot);
  void *entry;

  if (vm == NULL)
    return NULL;
  if (vm->room[room] > 0 && bpf_map_update_elem (map, key, value, BPF_NOEXIST) == 0)
    __sync_fetch_and_add (&vm->room[room], -1);
  entry = bpf_map_lookup_elem (map, key);
  if (entry == NULL)
    __sync_fetch_and_add (&vm->n_refused[room], 1);
  return entry;
}

static __always_inline bool
is_within_rate (KpRateWindow *window, __u64 now, __u64 most)
{
  if (now - window->start_ns > RATE_WINDOW_NS)
    *window = (KpRateWindow){ now, 0 };
  if (window->n_taken >= most)
    return false;
  window->n_taken++;
  return true;
}

/* At random, so as not to beat with a loop. */
static __always_inline bool
is_picked (__u32 stride)
{
  return stride <= 1 || bpf_get_prandom_u32 () % stride == 0;
}
