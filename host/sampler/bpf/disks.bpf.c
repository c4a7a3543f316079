/* Times the VM's disk requests in the host's file system, and takes the stacks of some.
 *
 * System calls, Linux AIO and io_uring all pass through a file's read_iter, write_iter and fsync.
 * The loader attaches a copy of these programs to those of each file system that holds an image. */
#include <asm/errno.h>

#include "host/sampler/bpf/disks-abi.h"
#include "host/sampler/bpf/file-types.bpf.h"
#include "kvm/probe/bpf/submitter.bpf.h"

#define EIOCBQUEUED 529
#define SNAPSHOT_SIZE_MASK 0x7fff
#define PF_IO_WORKER 0x10
#define PF_WQ_WORKER 0x20

/* Bounds a burst, before the loader has raised kp_capture_gap. */
#define WINDOW_NS 100000000ull
#define CAPTURES_PER_WINDOW 30

char kp_license[] SEC ("license") = "Dual MIT/GPL";

const volatile int kp_pid;

typedef struct _Request {
  KpRequestId id;
  __u64 end_ns; /* 0 if it is now. */
  __u64 offset;
  __u64 size;
  __u64 buffer_hva;
  __u32 disk;
  __u32 op;
  __u32 is_captured;
} Request;

/* Where the guest last had a request for this disk. */
typedef struct {
  __u64 disk_gva;
  __u32 queue;
} GuestDisk;

typedef struct {
  __u64 window_start_ns;
  __u64 n_window_captures;
  GuestDisk disks[KP_MAX_DISKS];
} Shared;

/* Too large for BPF's stack. */
typedef struct {
  __u32 is_used;   /* With the scratch space: these programs can be preempted. */
  Request request; /* A copy, since the device may finish it meanwhile. */
  KpRequestSearch search;
} Workspace;

#define MAP(name, map_type, n_entries, key_type, value_type)                                       \
  struct {                                                                                         \
    __uint (type, BPF_MAP_TYPE_##map_type);                                                        \
    __uint (max_entries, n_entries);                                                               \
    __type (key, key_type);                                                                        \
    __type (value, value_type);                                                                    \
  } name SEC (".maps")

MAP (kp_disk_of, HASH, KP_MAX_DISK_FILES, __u64, __u32); /* By inode. */
MAP (kp_requests, LRU_HASH, KP_MAX_REQUESTS, __u64, Request);
MAP (kp_latencies, HASH, KP_MAX_REQUESTS, KpRequestId, __u64); /* Of those that were captured. */
MAP (kp_totals, ARRAY, KP_MAX_DISKS *KP_N_DISK_OPS, __u32, KpDiskTotals);
MAP (kp_capture_gap, ARRAY, 1, __u32, __u64); /* The I/O time from one capture to the next. */
MAP (kp_is_recording, ARRAY, 1, __u32, __u32);
MAP (kp_shared, ARRAY, 1, __u32, Shared);
MAP (kp_workspace, PERCPU_ARRAY, 1, __u32, Workspace);
MAP (kp_captures, PERF_EVENT_ARRAY, 0, __u32, __u32);
MAP (kp_iou_captures, PERF_EVENT_ARRAY, 0, __u32, __u32);

static __always_inline void *
get_only (void *map)
{
  const __u32 only = 0;

  return bpf_map_lookup_elem (map, &only);
}

static __always_inline KpDiskTotals *
get_totals (const Request *request)
{
  const __u32 index = request->disk * KP_N_DISK_OPS + request->op;

  return bpf_map_lookup_elem (&kp_totals, &index);
}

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

static __always_inline bool
is_qemu (void)
{
  return bpf_get_current_pid_tgid () >> 32 == (__u64) kp_pid;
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
begin (const struct file___disk *file, Request *request)
{
  const __u64 inode = (__u64) BPF_CORE_READ (file, f_inode);
  const __u32 *disk = bpf_map_lookup_elem (&kp_disk_of, &inode);
  const __u32 *is_recording = get_only (&kp_is_recording);
  const Request *tried;

  if (disk == NULL || is_recording == NULL || !*is_recording)
    return;
  request->disk = *disk;
  request->id.start_ns = bpf_ktime_get_ns ();
  tried = bpf_map_lookup_elem (&kp_requests, &request->id.handle);
  if (tried == NULL || tried->offset != request->offset || tried->op != request->op ||
      tried->buffer_hva != request->buffer_hva)
    bpf_map_update_elem (&kp_requests, &request->id.handle, request, BPF_ANY);
}

static __always_inline int
begin_transfer (const __u64 *args, KpDiskOp op)
{
  const struct kiocb *control = (const void *) args[0];
  const struct iov_iter *data = (const void *) args[1];

  if (is_qemu ())
    begin (BPF_CORE_READ (control, ki_filp), &(Request){ .id.handle = (__u64) control,
                                                         .offset = BPF_CORE_READ (control, ki_pos),
                                                         .size = BPF_CORE_READ (data, count),
                                                         .buffer_hva = find_buffer (data),
                                                         .op = op });
  return 0;
}

static __noinline void
finish (Request *request)
{
  const __u64 latency_ns =
      (request->end_ns != 0 ? request->end_ns : bpf_ktime_get_ns ()) - request->id.start_ns;
  KpDiskTotals *totals = get_totals (request);

  if (totals == NULL)
    return;
  add_to_histogram (&totals->latency, latency_ns);
  add_to_histogram (&totals->size, request->size);
  if (request->is_captured) {
    bpf_map_update_elem (&kp_latencies, &request->id, &latency_ns, BPF_ANY);
  } else {
    __sync_fetch_and_add (&totals->carried_ns, latency_ns);
    __sync_fetch_and_add (&totals->carried_count, 1);
  }
  bpf_map_delete_elem (&kp_requests, &request->id.handle);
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
is_due (const Request *request, const KpDiskTotals *totals, Shared *shared)
{
  const __u64 *gap_ns = get_only (&kp_capture_gap);
  const __u64 now = bpf_ktime_get_ns ();

  if (gap_ns == NULL || get_balance (&totals->carried_ns) + (now - request->id.start_ns) <
                            *gap_ns / 2 + (*gap_ns * (bpf_get_prandom_u32 () & 0xff) >> 8))
    return false;
  if (now - shared->window_start_ns > WINDOW_NS) {
    shared->window_start_ns = now;
    shared->n_window_captures = 0;
  }
  return shared->n_window_captures++ < CAPTURES_PER_WINDOW;
}

static __always_inline bool
snapshot_submitter (const Request *request, GuestDisk *disk, KpRequestSearch *search)
{
  const KpGuestLayout *layout = kp_get_layout ();
  bool is_found;

  *search = (KpRequestSearch){
    .op = request->op,
    .first_queue = disk->queue,
    .buffer_hva = request->buffer_hva,
    .offset = request->offset,
    .flushed_disk_gva = request->op == KP_DISK_FLUSH ? disk->disk_gva : 0,
  };
  is_found = kp_snapshot_submitter (search);

  /* A reboot moves the guest's disks, so a flush that isn't found forgets where it was. */
  if (request->op == KP_DISK_FLUSH && search->best.agreement == 0)
    disk->disk_gva = 0;
  else if (is_found && layout != NULL)
    *disk = (GuestDisk){ kp_get_queue (layout, search->best.queue)->disk_gva, search->best.queue };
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
send_capture (void *context, const Request *request, KpDiskTotals *totals, KpScratch *scratch,
              bool has_submitter)
{
  const __u64 carried_ns = get_balance (&totals->carried_ns);
  const __u64 carried_count = get_balance (&totals->carried_count);
  /* The verifier keeps a mask's bound through a spill to the stack, but not a comparison's. */
  const __u64 used = *(volatile __u32 *) &scratch->header.size & SNAPSHOT_SIZE_MASK;

  if (used != scratch->header.size)
    return false;
  *(KpRequestCapture *) (scratch->bytes + used) =
      (KpRequestCapture){ request->id,   request->offset, carried_ns,   carried_count,
                          request->disk, request->op,     has_submitter };
  if (output (context, scratch, used + sizeof (KpRequestCapture)) != 0)
    return false;
  __sync_fetch_and_add (&totals->carried_ns, -carried_ns);
  __sync_fetch_and_add (&totals->carried_count, -carried_count);
  return true;
}

/* On the way out rather than in, by when a synchronous submitter has gone to sleep. */
static __always_inline void
capture (void *context, Request *request)
{
  KpDiskTotals *totals = get_totals (request);
  KpScratch *scratch = kp_get_scratch ();
  Workspace *work = get_only (&kp_workspace);
  Shared *shared = get_only (&kp_shared);
  bool has_submitter;

  if (totals == NULL || scratch == NULL || shared == NULL || work == NULL || work->is_used ||
      !is_due (request, totals, shared))
    return;
  work->is_used = true;
  work->request = *request;
  request->is_captured = true;
  has_submitter = snapshot_submitter (
      &work->request, &shared->disks[work->request.disk % KP_MAX_DISKS], &work->search);
  if (!send_capture (context, &work->request, totals, scratch, has_submitter))
    request->is_captured = false;
  work->is_used = false;
}

static __always_inline int
leave (void *context, __u64 handle, long result)
{
  Request *request = bpf_map_lookup_elem (&kp_requests, &handle);

  if (request == NULL || result == -EAGAIN)
    return 0;
  /* The time that the capture takes is not the request's. */
  if (result != -EIOCBQUEUED)
    request->end_ns = bpf_ktime_get_ns ();
  if (!request->is_captured && is_qemu ())
    capture (context, request);
  if (result != -EIOCBQUEUED)
    finish (request);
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
  if (is_qemu () || has_task_flag (PF_WQ_WORKER))
    begin ((const void *) args[0],
           &(Request){ .id.handle = bpf_get_current_task (), .op = KP_DISK_FLUSH });
  return 0;
}

SEC ("fexit")
int
kp_after_read (__u64 *args)
{
  return is_qemu () ? leave (args, args[0], (long) args[2]) : 0;
}

SEC ("fexit")
int
kp_after_write (__u64 *args)
{
  return is_qemu () ? leave (args, args[0], (long) args[2]) : 0;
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
  Request *request = bpf_map_lookup_elem (&kp_requests, &handle);

  if (request != NULL)
    finish (request);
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
