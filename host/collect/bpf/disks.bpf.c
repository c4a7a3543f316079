/* Times the VMs' disk requests in the host's file system, and takes the stacks of some.
 *
 * System calls, Linux AIO and io_uring all pass through a file's read_iter, write_iter and fsync.
 * The loader attaches a copy of these programs to those of each file system that holds an image.
 * Discards and zero writes go through fallocate(), or a block device's ioctl. */
#include <asm/errno.h>
#include <linux/falloc.h>
#include <linux/fs.h>

#include "host/collect/bpf/disks-abi.h"
#include "host/collect/bpf/file-types.bpf.h"
#include "host/collect/bpf/inquiry.bpf.h"

#define EIOCBQUEUED 529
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
  KpInquiry inquiry;
  __u32 is_metadata;
} Workspace;

MAP (kp_disk_of, HASH, 1, KpDiskFile, KpImageFile);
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

static __always_inline void
find_buffers (const struct iov_iter *data, KpRequest *request)
{
  const struct iov_iter___6_4 *newer = (const void *) data;
  const __u64 n_skipped = BPF_CORE_READ (data, iov_offset);
  const struct iovec *vector;

  if (bpf_core_enum_value_exists (enum iter_type, ITER_UBUF) &&
      BPF_CORE_READ (data, iter_type) == bpf_core_enum_value (enum iter_type, ITER_UBUF)) {
    request->buffer_hva = (__u64) BPF_CORE_READ (data, ubuf) + n_skipped;
    return;
  }
  vector = bpf_core_field_exists (newer->__iov) ? BPF_CORE_READ (newer, __iov)
                                                : BPF_CORE_READ (data, iov);
  request->buffer_hva = (__u64) BPF_CORE_READ (vector, iov_base) + n_skipped;
  if (BPF_CORE_READ (data, nr_segs) > 1) {
    request->buffer_size = BPF_CORE_READ (vector, iov_len) - n_skipped;
    request->next_buffer_hva = (__u64) BPF_CORE_READ (vector + 1, iov_base);
  }
}

/* Returns: whether @file is a disk's. */
static __always_inline bool
place (const struct file___disk *file, __u32 pid, KpRequest *request)
{
  const KpImageFile *image;

  request->file = (KpDiskFile){ (__u64) BPF_CORE_READ (file, f_inode), pid };
  image = bpf_map_lookup_elem (&kp_disk_of, &request->file);
  if (image == NULL)
    return false;
  request->lane.slot = image->slot;
  request->lane.disk = image->disk;
  request->id.start_ns = bpf_ktime_get_ns ();
  request->tid = pid != 0 ? (__u32) bpf_get_current_pid_tgid () : 0;
  return true;
}

/* io_uring tries first without waiting, and comes back with the same request. */
static __always_inline void
begin (const KpRequest *request)
{
  KpRequest *tried = bpf_map_lookup_elem (&kp_requests, &request->id.handle);

  if (tried == NULL)
    add_entry (request->lane.slot, KP_ROOM_REQUESTS, &kp_requests, &request->id.handle, request);
  else if (tried->offset != request->offset || tried->lane.op != request->lane.op ||
           tried->buffer_hva != request->buffer_hva || request->is_awaited)
    *tried = *request;
  else
    tried->is_hasty = request->is_hasty;
}

static __always_inline int
begin_transfer (const __u64 *args, KpDiskOp op)
{
  const struct kiocb *control = (const void *) args[0];
  const struct iov_iter *data = (const void *) args[1];
  KpRequest request = { .lane.op = op, .id.handle = (__u64) control };

  if (find_own_slot () == NULL ||
      !place (BPF_CORE_READ (control, ki_filp), bpf_get_current_pid_tgid () >> 32, &request))
    return 0;
  request.is_awaited = BPF_CORE_READ (control, ki_complete) == NULL;
  request.is_hasty = (BPF_CORE_READ (control, ki_flags) & RWF_NOWAIT) != 0;
  request.offset = BPF_CORE_READ (control, ki_pos);
  request.size = BPF_CORE_READ (data, count);
  find_buffers (data, &request);
  begin (&request);
  return 0;
}

/* For a request that its thread waits for, and that has no buffer. */
static __always_inline int
begin_call (__u64 file, __u32 pid, KpDiskOp op, __u64 offset, __u64 size)
{
  KpRequest request = { .lane.op = op,
                        .id.handle = bpf_get_current_task (),
                        .offset = offset,
                        .size = size,
                        .is_awaited = true };

  if (place ((const void *) file, pid, &request))
    begin (&request);
  return 0;
}

static __always_inline void
forget (const KpRequest *request)
{
  KpVmState *vm = get_vm (request->lane.slot);

  if (bpf_map_delete_elem (&kp_requests, &request->id.handle) == 0 && vm != NULL)
    __sync_fetch_and_add (&vm->room[KP_ROOM_REQUESTS], 1);
}

static __noinline void
finish (KpRequest *request, bool was_captured)
{
  const __u64 latency_ns =
      request->latency_ns != 0 ? request->latency_ns : bpf_ktime_get_ns () - request->id.start_ns;
  KpDiskTotals *totals = bpf_map_lookup_elem (&kp_totals, &request->lane);
  KpLatency *awaited = bpf_map_lookup_elem (&kp_latencies, &request->id);
  KpImageFile *image =
      request->lane.op == KP_DISK_READ ? bpf_map_lookup_elem (&kp_disk_of, &request->file) : NULL;

  if (image != NULL) {
    __sync_fetch_and_add (&image->n_reads, 1);
    __sync_fetch_and_add (&image->read_bytes, request->size);
    __sync_fetch_and_add (&image->read_ns, latency_ns);
  }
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
  forget (request);
}

/* Two CPUs may take the same amount at once. Later requests then pay off the debt. */
static __always_inline __u64
get_balance (const __s64 *carried)
{
  const __s64 balance = *(const volatile __s64 *) carried;

  return balance > 0 ? balance : 0;
}

/* A request that has ended is picked with the chance that its time has of filling a gap. One that
 * is still in flight has no time yet, so those are picked at random gaps of the others' time. */
static __always_inline bool
is_due (const KpRequest *request, const KpDiskTotals *totals, KpVmState *vm)
{
  const __u64 gap_ns = vm->capture_gap_ns;
  const __u64 now = bpf_ktime_get_ns ();
  const __u64 random_ns = gap_ns * (bpf_get_prandom_u32 () & 0xffff) >> 16;

  return (request->latency_ns != 0
              ? request->latency_ns >= random_ns
              : get_balance (&totals->carried_ns) + (now - request->id.start_ns) >=
                    gap_ns / 2 + random_ns) &&
         bpf_map_lookup_elem (&kp_latencies, &request->id) == NULL &&
         is_within_rate (&vm->disk_window, now, CAPTURES_PER_WINDOW);
}

static __always_inline void
describe (const KpRequest *request, const KpImageFile *image, __u64 kvm, KpHostRequest *host)
{
  *host = (KpHostRequest){ request->lane.op, request->offset, request->size,
                           .is_qcow2 = image->is_qcow2, .is_backing = image->layer > 0 };
  if (kp_is_guest_memory (kvm, request->buffer_hva)) {
    host->buffer_hva = request->buffer_hva;
    host->buffer_offset = request->offset;
  } else if (kp_is_guest_memory (kvm, request->next_buffer_hva)) {
    host->buffer_hva = request->next_buffer_hva;
    host->buffer_offset = request->offset + request->buffer_size;
  }
}

/* qcow2 moves its tables in whole slices, and orders those writes with flushes of its own. All of
 * an encrypted disk's data has QEMU's buffers, and looks the same. */
static __always_inline bool
is_metadata (const KpRequestSearch *search, const KpImageFile *image)
{
  const KpHostRequest *host = &search->host;

  if (!image->is_qcow2 || image->is_encrypted || host->buffer_hva != 0 ||
      search->best.fit > KP_FIT_POSSIBLE)
    return false;
  if (host->op == KP_DISK_FLUSH)
    return search->best.fit == 0 || search->best.is_tied;
  return host->op <= KP_DISK_WRITE && ((host->size | host->offset) & (host->size - 1)) == 0;
}

/* While it isn't known which of the guest's disks is which, only a buffer is evidence. */
static __always_inline bool
snapshot_submitter (Workspace *work, KpGuestDisks *disks)
{
  const KpImageFile *image = bpf_map_lookup_elem (&kp_disk_of, &work->request.file);
  const __u32 own = disks->of_host[work->request.lane.disk % KP_MAX_DISKS];
  KpRequestSearch *search = &work->inquiry.search;
  const KpGuestLayout *layout = kp_peeker_init (&search->peeker);

  if (image == NULL || layout == NULL || layout->submitter.pages_gva == 0)
    return false;
  describe (&work->request, image, search->peeker.kvm, &search->host);
  search->first_disk = own != 0 ? own - 1 : 0;
  search->end_disk = own != 0 ? own : layout->block.n_disks;
  if (search->host.buffer_hva == 0 && search->end_disk - search->first_disk > 1)
    return false;
  if (!kp_search_all (search)) {
    __sync_fetch_and_add (&disks->n_given_up, 1);
    return false;
  }
  work->is_metadata = is_metadata (search, image);
  return !work->is_metadata && kp_tells_process (&search->best) && inquire (&work->inquiry, disks);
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

/* A request that was picked by its own time stands for its like, and not for those just before it.
 */
static __always_inline void
weigh_capture (KpRequestCapture *capture, __u64 gap_ns)
{
  const __u64 latency_ns = capture->request.latency_ns;

  if (latency_ns == 0 || gap_ns == 0)
    return;
  capture->carried_ns = gap_ns > latency_ns ? gap_ns - latency_ns : 0;
  capture->carried_count = (capture->carried_ns + bpf_get_prandom_u32 () % latency_ns) / latency_ns;
}

static __always_inline bool
send_capture (void *context, const Workspace *work, KpDiskTotals *totals, __u64 gap_ns,
              KpScratch *scratch, bool has_submitter)
{
  const __u64 carried_ns = get_balance (&totals->carried_ns);
  const __u64 carried_count = get_balance (&totals->carried_count);
  const __u64 used = get_snapshot_size (scratch);
  KpRequestCapture *capture = (void *) (scratch->bytes + used);

  if (used != scratch->header.size)
    return false;
  capture->request = work->request;
  capture->carried_ns = carried_ns;
  capture->carried_count = carried_count;
  weigh_capture (capture, gap_ns);
  capture->has_submitter = has_submitter;
  capture->is_metadata = work->is_metadata;
  if (output (context, scratch, used + sizeof *capture) != 0)
    return false;
  __sync_fetch_and_add (&totals->carried_ns, -carried_ns);
  __sync_fetch_and_add (&totals->carried_count, -carried_count);
  return true;
}

/* On the way out rather than in, by when a synchronous submitter has gone to sleep. A request in
 * flight may end on another CPU at any moment, so nothing is written to it. Its latency is awaited
 * in a map of its own; if it has ended before that, it has simply been carried like the rest. */
static __always_inline bool
capture (void *context, __u64 handle, const KpRequest *request, bool with_guest)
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
  work->is_metadata = false;
  kp_begin_submitter (scratch);
  if (work->request.id.handle == handle)
    is_sent = send_capture (context, work, totals, vm->capture_gap_ns, scratch,
                            with_guest && snapshot_submitter (work, &vm->guest_disks));
  if (!is_sent)
    bpf_map_delete_elem (&kp_latencies, &work->request.id);
  work->is_used = false;
  return is_sent;
}

static __always_inline int
leave (void *context, __u64 handle, long result, bool with_guest)
{
  KpRequest *request = bpf_map_lookup_elem (&kp_requests, &handle);
  bool was_captured;

  if (request == NULL)
    return 0;
  /* Nothing was done. QEMU then tries another way, and io_uring the same without the haste. */
  if (result == -EAGAIN || (result == -EOPNOTSUPP && (request->is_hasty || request->is_awaited))) {
    if (request->is_awaited)
      forget (request);
    return 0;
  }

  /* The time that the capture takes is not the request's. */
  if (result != -EIOCBQUEUED)
    request->latency_ns = bpf_ktime_get_ns () - request->id.start_ns;
  was_captured = request->tid != 0 && capture (context, handle, request, with_guest);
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
  return begin_call (args[0], has_task_flag (PF_WQ_WORKER) ? 0 : bpf_get_current_pid_tgid () >> 32,
                     KP_DISK_FLUSH, 0, 0);
}

SEC ("fentry")
int
kp_on_allocate (const __u64 *args)
{
  return begin_call (args[0], bpf_get_current_pid_tgid () >> 32,
                     args[1] & FALLOC_FL_PUNCH_HOLE ? KP_DISK_DISCARD : KP_DISK_ZERO, args[2],
                     args[3]);
}

SEC ("fentry")
int
kp_on_ioctl (const __u64 *args)
{
  const __u32 command = args[1];
  __u64 range[2];

  if ((command != BLKDISCARD && command != BLKZEROOUT) ||
      bpf_probe_read_user (range, sizeof range, (const void *) args[2]) != 0)
    return 0;
  return begin_call (args[0], bpf_get_current_pid_tgid () >> 32,
                     command == BLKDISCARD ? KP_DISK_DISCARD : KP_DISK_ZERO, range[0], range[1]);
}

/* Defines the programs NAME and NAME_guest, of which the loader picks one. Only the second looks
 * into the guest, so requests are timed even if the kernel refuses that one. */
#define DEFINE_RETURN(name, may_be_ours, handle, result)                                           \
  SEC ("fexit") int name (__u64 *args)                                                             \
  {                                                                                                \
    return (may_be_ours) ? leave (args, handle, (long) (result), false) : 0;                       \
  }                                                                                                \
  SEC ("fexit") int name##_guest (__u64 *args)                                                     \
  {                                                                                                \
    return (may_be_ours) ? leave (args, handle, (long) (result), true) : 0;                        \
  }

DEFINE_RETURN (kp_after_read, find_own_slot () != NULL, args[0], args[2])
DEFINE_RETURN (kp_after_write, find_own_slot () != NULL, args[0], args[2])
DEFINE_RETURN (kp_after_flush, true, bpf_get_current_task (), 0)
DEFINE_RETURN (kp_after_allocate, true, bpf_get_current_task (), args[4])
DEFINE_RETURN (kp_after_ioctl, true, bpf_get_current_task (), args[3])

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

/* A request that met a full queue is sent again. */
SEC ("fentry/io_complete_rw")
int
kp_on_uring_done (const __u64 *args)
{
  return (long) args[1] != -EAGAIN ? complete (args[0]) : 0;
}
