/* Prints what the tick program takes on this CPU, in nanoseconds, to look at a thread's packets.
 * The VM is real but never runs, and its rings are as dear as any can be: every queue is weighed,
 * and no search for a packet's start ends early.
 *
 *   packet-look N-QUEUES */
#include <bpf/bpf.h>
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "host/collect/perf-event.h"
#include "kvm/probe/slots.h"
#include "src/base/time.h"

#define RAM_SIZE (1 << 20)
#define RING_SIZE 256
#define USED_GPA 0x2000
#define PERIOD_NS KP_NS_PER_MS

static void
make_vm (KpProbe *probe, guint8 *ram)
{
  const int vm_fd = ioctl (open ("/dev/kvm", O_RDWR | O_CLOEXEC), KVM_CREATE_VM, 0);
  KpQuery query = { .argument = vm_fd };

  memset (ram, 0, RAM_SIZE);
  if (ioctl (vm_fd, KVM_SET_USER_MEMORY_REGION,
             &(struct kvm_userspace_memory_region){ .memory_size = RAM_SIZE, (guint64) ram }) !=
          0 ||
      !kp_probe_query (probe, KP_QUERY_VM, &query) || !kp_probe_add_vm (probe, &query.vm))
    err (1, "can't make a VM");
}

int
main (int argc, char **argv)
{
  const KpVirtRing ring = { 0, 0x1000, USED_GPA, RING_SIZE };
  guint8 *ram = mmap (NULL, RAM_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  volatile guint16 *used = (guint16 *) (ram + USED_GPA + KP_RING_INDEX);
  struct perf_event_attr attr = kp_perf_attr_new (PERF_COUNT_SW_CPU_CLOCK);
  KpMover mover = { argc == 2 ? g_ascii_strtoull (argv[1], NULL, 10) : 1 };
  g_autoptr (GError) error = NULL;
  g_autoptr (KpProbe) probe = kp_probe_new (1, &error);
  struct bpf_prog_info info = { 0 };
  int clock_fd;

  if (probe == NULL)
    errx (1, "%s", error->message);
  make_vm (probe, ram);
  for (guint i = 0; i < KP_MAX_MOVED_QUEUES; i++)
    mover.queues[i] = (KpMovedQueue){ { ring, ring }, .mac = 1 };
  attr.sample_period = PERIOD_NS;
  clock_fd = kp_perf_event_open (&attr, 0, FALSE, -1);
  if (!kp_probe_set_mover (probe, gettid (), &mover) || bpf_enable_stats (BPF_STATS_RUN_TIME) < 0 ||
      ioctl (clock_fd, PERF_EVENT_IOC_SET_BPF, kp_probe_get_tick_program (probe)) != 0 ||
      ioctl (clock_fd, PERF_EVENT_IOC_ENABLE, 0) != 0)
    err (1, "can't run the program");

  for (const guint64 end_ns = kp_now_ns () + 2 * KP_NS_PER_S; kp_now_ns () < end_ns;)
    ++*used;
  bpf_obj_get_info_by_fd (kp_probe_get_tick_program (probe), &info, &(guint32){ sizeof info });
  printf ("%.0f\n", (double) info.run_time_ns / (double) info.run_cnt);
  return 0;
}
