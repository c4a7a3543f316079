#include "host/sampler/requests.h"

#include <bpf/bpf.h>

#include "host/sampler/bpf/disks-abi.h"
#include "src/base/hash.h"
#include "src/base/time.h"

/* By then a latency's stacks would have come, if they hadn't been lost. */
#define OVERDUE_NS (5 * KP_NS_PER_S)

typedef struct {
  KpRequestCapture capture;
  KpRequests *requests;
  KpThread *thread; /* NULL until the capture has come. */
  guint cpu;
  GArray *frames;
  guint64 latency_ns; /* 0 while it is in flight. */
} Request;

struct _KpRequests {
  KpSession *session;
  const KpDiskHooks *hooks;
  const struct bpf_map *latencies;
  GHashTable *pending;
  GStringChunk *strings; /* Guest frames only lend theirs. */
  guint64 now_ns;
  gboolean is_finished;
};

static void
request_free (gpointer data)
{
  Request *request = data;

  g_clear_pointer (&request->frames, g_array_unref);
  g_clear_pointer (&request->thread, kp_thread_unref);
  g_free (request);
}

static guint
hash_id (gconstpointer id)
{
  return kp_hash_u64_key (&((const KpRequestId *) id)->start_ns);
}

static gboolean
ids_equal (gconstpointer left, gconstpointer right)
{
  return memcmp (left, right, sizeof (KpRequestId)) == 0;
}

static Request *
get_request (KpRequests *self, const KpRequestId *id)
{
  Request *request = g_hash_table_lookup (self->pending, id);

  if (request == NULL) {
    request = g_new (Request, 1);
    *request = (Request){ .capture.id = *id, .requests = self };
    g_hash_table_insert (self->pending, &request->capture.id, request);
  }
  return request;
}

static void
keep_stack (gpointer data, const KpFrame *frames, guint n_frames)
{
  Request *request = data;

  /* Below the file system's function are only the frames that took the stack. */
  for (guint i = n_frames; i-- > 0 && frames[i].layer == KP_LAYER_HOST_KERNEL;) {
    if (kp_disk_hooks_are_on (request->requests->hooks, frames[i].name)) {
      n_frames = i + 1;
      break;
    }
  }
  request->frames = kp_frames_copy (frames, n_frames, request->requests->strings);
}

static void
take_capture (gpointer data, const KpPerfRecord *record, const KpPerfRecord *vcpu_snapshot)
{
  KpRequests *self = data;
  KpThread *thread = kp_session_get_sampled_thread (self->session, record);
  KpCursor raw = record->sample.raw;
  KpRequestCapture capture;
  guint32 snapshot_size;
  Request *request;

  if (thread == NULL || !kp_cursor_read_u32 (&raw, &snapshot_size, NULL) ||
      !kp_cursor_skip (&raw, snapshot_size - sizeof snapshot_size, NULL) ||
      !kp_cursor_read_copy (&raw, &capture, sizeof capture, NULL))
    return;
  request = get_request (self, &capture.id);
  if (request->thread != NULL)
    return;
  request->capture = capture;
  request->thread = kp_thread_ref (thread);
  request->cpu = record->cpu;
  /* The record begins with its own snapshot. */
  kp_session_unwind (self->session, thread, record, capture.has_submitter ? record : NULL,
                     keep_stack, request);
}

KpRequests *
kp_requests_new (KpSession *session, const KpDiskHooks *hooks)
{
  KpRequests *self = g_new (KpRequests, 1);
  g_autoptr (GError) error = NULL;

  *self = (KpRequests){ session, hooks, kp_disk_hooks_get_map (hooks, "kp_latencies"),
                        g_hash_table_new_full (hash_id, ids_equal, NULL, request_free),
                        g_string_chunk_new (4096) };
  if (!kp_sampler_add_output (session->sampler, "io-stacks",
                              kp_disk_hooks_get_map (hooks, "kp_captures"), TRUE, take_capture,
                              self, &error) ||
      !kp_sampler_add_output (session->sampler, "io-stacks",
                              kp_disk_hooks_get_map (hooks, "kp_iou_captures"), FALSE, take_capture,
                              self, &error))
    kp_writer_set_gap (session->writer,
                       &(KpGap){ "io-stacks", "Disk requests have no stacks", error->message });
  return self;
}

void
kp_requests_free (KpRequests *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->pending);
  g_string_chunk_free (self->strings);
  g_free (self);
}

static void
take_latency (gpointer data, const void *id, const void *latency_ns)
{
  KpRequests *self = data;

  get_request (self, id)->latency_ns = MAX (*(const guint64 *) latency_ns, 1);
  kp_bpf_map_delete (self->latencies, id);
}

static void
write_request (const KpRequests *self, const Request *request, guint64 latency_ns)
{
  const KpRequestCapture *capture = &request->capture;
  KpWriter *writer = self->session->writer;
  const KpEvent event = {
    .kind = KP_EVENT_IO,
    .time_ns = kp_session_elapsed_ns (self->session, capture->id.start_ns),
    .span_ns = latency_ns,
    .weight_ns = latency_ns + capture->carried_ns,
    .count = MIN (1 + capture->carried_count, G_MAXUINT32),
    .stack =
        kp_writer_add_stack (writer, (const KpFrame *) request->frames->data, request->frames->len),
    .cpu = request->cpu,
    .request = { capture->offset, capture->disk, capture->op },
  };

  kp_writer_add_event (writer, request->thread, &event);
}

/* Returns: whether @value is done with. */
static gboolean
write_if_complete (gpointer id, gpointer value, gpointer data)
{
  const KpRequests *self = data;
  const Request *request = value;
  const guint64 age_ns = self->now_ns - MIN (self->now_ns, request->capture.id.start_ns);

  if (request->thread == NULL)
    return age_ns > request->latency_ns + OVERDUE_NS;
  if (request->frames == NULL || (request->latency_ns == 0 && !self->is_finished))
    return FALSE;
  if (age_ns > 0)
    write_request (self, request, request->latency_ns != 0 ? request->latency_ns : age_ns);
  return age_ns > 0;
}

void
kp_requests_tick (KpRequests *self, guint64 now_ns)
{
  self->now_ns = now_ns;
  kp_bpf_map_foreach (self->latencies, take_latency, self);
  g_hash_table_foreach_remove (self->pending, write_if_complete, self);
}

void
kp_requests_finish (KpRequests *self)
{
  self->is_finished = TRUE;
  kp_requests_tick (self, self->now_ns);
}
