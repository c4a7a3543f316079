/* Times the VMs' disk requests in the host's file system, and takes the stacks of some.
 *
 * System calls, Linux AIO and io_uring all pass through a file's read_iter, write_iter and fsync.
 * The loader attaches a copy of these programs to those of each file system that holds an image. */
#include <asm/errno.h>

#include "host/collect/bpf/disks-abi.h"
#include "host/collect/bpf/file-types.bpf.h"
#include "host/collect/bpf/vms.bpf.h"
#include "kvm/probe/bpf/submitter.bpf.h"

#define EIOCBQUEUED 529
#define SNAPSHOT_SIZE_MASK 0x7fff
#define PF_IO_WORKER 0x10
#define PF_WQ_WORKER 0x20

/* Bounds a burst, before the loader has raised the VM's capture_gap_ns. */
#define CAPTURES_PER_WINDOW 30

char kp_license[] SEC ("license") = "Dual MIT/GPL";

/* Too large for BPF's stack. */
typedef struct {
  __u32 is_used;     /* With the scratch space: these programs can be preempted. */
  KpRequest request; /* A copy, since the device may finish it meanwhile. */
  KpLatency latency;
  KpRequestSearch search;
} Workspace;

MAP (kp_disk_of, HASH, 1, KpDiskFile, KpLane);
MAP (kp_totals, HASH, 1, KpLane, KpDiskTotals);
MAP (kp_requests, HASH, 1, __u64, KpRequest);
MAP (kp_latencies, HASH, 1, KpRequestId, KpLatency);
MAP (kp_workspace, PERCPU_ARRAY, 1, __u32, Workspace);
MAP (kp_captures, PERF_EVENT_ARRAY, 0, __u32, __u32);
MAP (kp_iou_captures, PERF_EVENT_ARRAY, 0, __u32, __u32);

static __always_inline void
add_to_histogram (KpSharedHistogram *histogram, __u64 value)
{
  __u64 bucket = kp_histogram_bucket (value);

  barrier_var (bucket);
  if (bucket < KP_HISTOGRAM_BUCKETS)
    __sync_fetch_and_add (&histogram->buckets[bucket], 1);
  __sync_fetch_and_add (&histogram->sum, value);
  __sync_fetch_and_add (&histogram->count, 1);
}

static __always_inline bool
has_task_flag (unsigned int flag)
{
  const struct task_struct___disk *task = (const void *) bpf_get_current_task ();

  return BPF_CORE_READ (task, flags) & flag;
}

static __always_inline __u64
find_buffer (const struct iov_iter *data)
{
  const struct iov_iter___6_4 *newer = (const void *) data;
  const struct iovec *vector;

  if (bpf_core_enum_value_exists (enum iter_type, ITER_UBUF) &&
      BPF_CORE_READ (data, iter_type) == bpf_core_enum_value (enum iter_type, ITER_UBUF))
    return (__u64) BPF_CORE_READ (data, ubuf) + BPF_CORE_READ (data, iov_offset);
  vector = bpf_core_field_exists (newer->__iov) ? BPF_CORE_READ (newer, __iov)
                                                : BPF_CORE_READ (data, iov);
  return (__u64) BPF_CORE_READ (vector, iov_base) + BPF_CORE_READ (data, iov_offset);
}

/* io_uring tries first without waiting, and comes back with the same request. */
static __always_inline void
begin (const struct file___disk *file, __u32 pid, KpRequest *request)
{
  const KpDiskFile key = { (__u64) BPF_CORE_READ (file, f_inode), pid };
  const KpLane *disk = bpf_map_lookup_elem (&kp_disk_of, &key);
  KpRequest *tried;

  if (disk == NULL)
    return;
  request->lane.slot = disk->slot;
  request->lane.disk = disk->disk;
  request->id.start_ns = bpf_ktime_get_ns ();
  request->tid = pid != 0 ? (__u32) bpf_get_current_pid_tgid () : 0;

  tried = bpf_map_lookup_elem (&kp_requests, &request->id.handle);
  if (tried == NULL)
    add_entry (disk->slot, KP_ROOM_REQUESTS, &kp_requests, &request->id.handle, request);
  else if (tried->offset != request->offset || tried->lane.op != request->lane.op ||
           tried->buffer_hva != request->buffer_hva || request->lane.op == KP_DISK_FLUSH)
    *tried = *request;
}

static __always_inline int
begin_transfer (const __u64 *args, KpDiskOp op)
{
  const struct kiocb *control = (const void *) args[0];
  const struct iov_iter *data = (const void *) args[1];

  if (find_own_slot () != NULL)
    begin (BPF_CORE_READ (control, ki_filp), bpf_get_current_pid_tgid () >> 32,
           &(KpRequest){ .lane.op = op,
                         .id.handle = (__u64) control,
                         .is_awaited = BPF_CORE_READ (control, ki_complete) == NULL,
                         .offset = BPF_CORE_READ (control, ki_pos),
                         .size = BPF_CORE_READ (data, count),
                         .buffer_hva = find_buffer (data) });
  return 0;
}

static __noinline void
finish (KpRequest *request, bool was_captured)
{
  const __u64 latency_ns =
      request->latency_ns != 0 ? request->latency_ns : bpf_ktime_get_ns () - request->id.start_ns;
  KpDiskTotals *totals = bpf_map_lookup_elem (&kp_totals, &request->lane);
  KpLatency *awaited = bpf_map_lookup_elem (&kp_latencies, &request->id);
  KpVmState *vm = get_vm (request->lane.slot);

  if (totals != NULL) {
    add_to_histogram (&totals->latency, latency_ns);
    add_to_histogram (&totals->size, request->size);
  }
  if (awaited != NULL) {
    awaited->latency_ns = latency_ns;
  } else if (totals != NULL && !was_captured) {
    __sync_fetch_and_add (&totals->carried_ns, latency_ns);
    __sync_fetch_and_add (&totals->carried_count, 1);
  }
  if (bpf_map_delete_elem (&kp_requests, &request->id.handle) == 0 && vm != NULL)
    __sync_fetch_and_add (&vm->room[KP_ROOM_REQUESTS], 1);
}

/* Two CPUs may take the same amount at once. Later requests then pay off the debt. */
static __always_inline __u64
get_balance (const __s64 *carried)
{
  const __s64 balance = *(const volatile __s64 *) carried;

  return balance > 0 ? balance : 0;
}

/* Picks requests by the time that they took, at random gaps so as not to beat with a pattern. */
static __always_inline bool
is_due (const KpRequest *request, const KpDiskTotals *totals, KpVmState *vm)
{
  const __u64 gap_ns = vm->capture_gap_ns;
  const __u64 now = bpf_ktime_get_ns ();

  return get_balance (&totals->carried_ns) + (now - request->id.start_ns) >=
             gap_ns / 2 + (gap_ns * (bpf_get_prandom_u32 () & 0xff) >> 8) &&
         bpf_map_lookup_elem (&kp_latencies, &request->id) == NULL &&
         is_within_rate (&vm->disk_window, now, CAPTURES_PER_WINDOW);
}

static __always_inline bool
snapshot_submitter (const KpRequest *request, KpGuestDisk *disk, KpRequestSearch *search)
{
  const KpGuestLayout *layout = kp_get_layout ();
  bool is_found;

  *search = (KpRequestSearch){
    .op = request->lane.op,
    .first_queue = disk->queue,
    .buffer_hva = request->buffer_hva,
    .offset = request->offset,
    .flushed_disk_gva = request->lane.op == KP_DISK_FLUSH ? disk->disk_gva : 0,
  };
  is_found = kp_snapshot_submitter (search);

  /* A reboot moves the guest's disks, so a flush that isn't found forgets where it was. */
  if (request->lane.op == KP_DISK_FLUSH && search->best.agreement == 0)
    disk->disk_gva = 0;
  else if (is_found && layout != NULL)
    *disk =
        (KpGuestDisk){ kp_get_queue (layout, search->best.queue)->disk_gva, search->best.queue };
  return is_found;
}

/* Asked for the user stack of an io_uring worker, which has none, Linux 6.1 writes a word past the
 * record. If a tick has come meanwhile, that word is the header of its sample. */
static __always_inline long
output (void *context, void *bytes, __u64 size)
{
  if (has_task_flag (PF_IO_WORKER))
    return bpf_perf_event_output (context, &kp_iou_captures, BPF_F_CURRENT_CPU, bytes, size);
  return bpf_perf_event_output (context, &kp_captures, BPF_F_CURRENT_CPU, bytes, size);
}

static __always_inline bool
send_capture (void *context, const KpRequest *request, KpDiskTotals *totals, KpScratch *scratch,
              bool has_submitter)
{
  const __u64 carried_ns = get_balance (&totals->carried_ns);
  const __u64 carried_count = get_balance (&totals->carried_count);
  /* The verifier keeps a mask's bound through a spill to the stack, but not a comparison's. */
  const __u64 used = *(volatile __u32 *) &scratch->header.size & SNAPSHOT_SIZE_MASK;

  if (used != scratch->header.size)
    return false;
  *(KpRequestCapture *) (scratch->bytes + used) =
      (KpRequestCapture){ *request, carried_ns, carried_count, has_submitter };
  if (output (context, scratch, used + sizeof (KpRequestCapture)) != 0)
    return false;
  __sync_fetch_and_add (&totals->carried_ns, -carried_ns);
  __sync_fetch_and_add (&totals->carried_count, -carried_count);
  return true;
}

/* On the way out rather than in, by when a synchronous submitter has gone to sleep. A request in
 * flight may end on another CPU at any moment, so nothing is written to it. Its latency is awaited
 * in a map of its own; if it has ended before that, it has simply been carried like the rest. */
static __always_inline bool
capture (void *context, __u64 handle, const KpRequest *request)
{
  KpDiskTotals *totals = bpf_map_lookup_elem (&kp_totals, &request->lane);
  KpVmState *vm = get_vm (request->lane.slot);
  Workspace *work = get_only (&kp_workspace);
  KpScratch *scratch = kp_get_scratch ();
  bool is_sent = false;

  if (totals == NULL || vm == NULL || work == NULL || scratch == NULL || work->is_used ||
      !is_due (request, totals, vm))
    return false;

  work->is_used = true;
  work->request = *request;
  work->latency = (KpLatency){ work->request.lane };
  if (work->request.latency_ns == 0)
    bpf_map_update_elem (&kp_latencies, &work->request.id, &work->latency, BPF_NOEXIST);
  if (work->request.id.handle == handle) {
    KpGuestDisk *disk = &vm->disks[work->request.lane.disk % KP_MAX_DISKS];

    is_sent = send_capture (context, &work->request, totals, scratch,
                            snapshot_submitter (&work->request, disk, &work->search));
  }
  if (!is_sent)
    bpf_map_delete_elem (&kp_latencies, &work->request.id);
  work->is_used = false;
  return is_sent;
}

static __always_inline int
leave (void *context, __u64 handle, long result)
{
  KpRequest *request = bpf_map_lookup_elem (&kp_requests, &handle);
  bool was_captured;

  if (request == NULL || result == -EAGAIN)
    return 0;

  /* The time that the capture takes is not the request's. */
  if (result != -EIOCBQUEUED)
    request->latency_ns = bpf_ktime_get_ns () - request->id.start_ns;
  was_captured = request->tid != 0 && capture (context, handle, request);
  if (result != -EIOCBQUEUED)
    finish (request, was_captured);
  return 0;
}

SEC ("fentry")
int
kp_on_read (const __u64 *args)
{
  return begin_transfer (args, KP_DISK_READ);
}

SEC ("fentry")
int
kp_on_write (const __u64 *args)
{
  return begin_transfer (args, KP_DISK_WRITE);
}

/* Linux AIO flushes from a workqueue. */
SEC ("fentry")
int
kp_on_flush (const __u64 *args)
{
  begin ((const void *) args[0],
         has_task_flag (PF_WQ_WORKER) ? 0 : bpf_get_current_pid_tgid () >> 32,
         &(KpRequest){
             .lane.op = KP_DISK_FLUSH, .id.handle = bpf_get_current_task (), .is_awaited = true });
  return 0;
}

SEC ("fexit")
int
kp_after_read (__u64 *args)
{
  return find_own_slot () != NULL ? leave (args, args[0], (long) args[2]) : 0;
}

SEC ("fexit")
int
kp_after_write (__u64 *args)
{
  return find_own_slot () != NULL ? leave (args, args[0], (long) args[2]) : 0;
}

SEC ("fexit")
int
kp_after_flush (__u64 *args)
{
  return leave (args, bpf_get_current_task (), 0);
}

static __always_inline int
complete (__u64 handle)
{
  KpRequest *request = bpf_map_lookup_elem (&kp_requests, &handle);

  if (request != NULL)
    finish (request, false);
  return 0;
}

SEC ("fentry/aio_complete_rw")
int
kp_on_aio_done (const __u64 *args)
{
  return complete (args[0]);
}

SEC ("fentry/io_complete_rw")
int
kp_on_uring_done (const __u64 *args)
{
  return complete (args[0]);
}
