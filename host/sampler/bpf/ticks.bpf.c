/* Drops the ticks of a host-wide clock that don't find the VM, before any stack is copied. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define MAX_HELPERS 4096

char kp_license[] SEC ("license") = "Dual MIT/GPL";

const volatile int kp_pid;

struct {
  __uint (type, BPF_MAP_TYPE_HASH);
  __uint (max_entries, MAX_HELPERS);
  __type (key, __u32);
  __type (value, __u32);
} kp_helpers SEC (".maps");

/* An event runs only one program, so this one passes the tick on. */
struct {
  __uint (type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint (max_entries, 1);
  __uint (key_size, sizeof (__u32));
  __uint (value_size, sizeof (__u32));
} kp_next SEC (".maps");

SEC ("perf_event")
int
kp_filter_tick (void *context)
{
  const __u64 ids = bpf_get_current_pid_tgid ();
  const __u32 tid = ids;

  if (ids >> 32 != (__u64) kp_pid)
    return bpf_map_lookup_elem (&kp_helpers, &tid) != NULL;
  bpf_tail_call (context, &kp_next, 0);
  return 1;
}
