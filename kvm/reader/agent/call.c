#include "kvm/reader/agent/call.h"

#include <zstd.h>

#include "src/base/error.h"
#include "src/base/io.h"

#define MAX_WINDOW_LOG 23
#define MAX_REASON_LENGTH 200
#define OUTPUT_STEP 65536
#define SLICE_MS 2

/* A virtio-serial port drops the answer to what comes before the guest has seen the client, so a
 * greeting is repeated soon. Other requests are repeated only for an agent that has started afresh,
 * since a repeat makes a slow one abandon its work. */
#define FIRST_GREETING_PAUSE_MS 200
#define MAX_GREETING_PAUSE_MS 3200
#define FIRST_PAUSE_MS 15000
#define MAX_PAUSE_MS 240000

#define SUBSTANTIAL_SIZE 4096
#define MIN_LOOK_INTERVAL_US (4 * G_TIME_SPAN_MILLISECOND)
#define MAX_LOOK_INTERVAL_US (250 * G_TIME_SPAN_MILLISECOND)
#define LOOKS_PER_LULL 8

struct _KpAgentCall {
  KpWire *wire;
  KpAgentRequest request;
  gboolean was_sent;
  int pause_ms;
  gint64 repeat_us;
  gint64 lull_start_us;

  /* Each try has the next tag, so that the answers to two of them are never mixed. */
  guint64 answer_tag;
  guint64 next_tag;

  ZSTD_DCtx *zstd;
  GByteArray *contents;
  gsize received_size;
  gboolean is_whole; /* The stream ended, and its checksum was right. */
};

guint64
kp_agent_new_tag (void)
{
  /* It need only differ from those of earlier clients, and of earlier tries. */
  return (guint64) g_get_monotonic_time ();
}

KpAgentCall *
kp_agent_call_new (KpWire *wire, const KpAgentRequest *request)
{
  KpAgentCall *self = g_new0 (KpAgentCall, 1);

  self->wire = wire;
  self->request = *request;
  self->lull_start_us = g_get_monotonic_time ();
  self->answer_tag = self->next_tag = kp_agent_new_tag ();
  self->zstd = ZSTD_createDCtx ();
  self->contents = g_byte_array_new ();
  ZSTD_DCtx_setParameter (self->zstd, ZSTD_d_windowLogMax, MAX_WINDOW_LOG);
  return self;
}

void
kp_agent_call_free (KpAgentCall *self)
{
  if (self == NULL)
    return;
  ZSTD_freeDCtx (self->zstd);
  g_clear_pointer (&self->contents, g_byte_array_unref);
  g_free (self);
}

static gboolean
decompress (KpAgentCall *self, const KpPacket *packet, GError **error)
{
  const gsize max_size = self->request.max_answer_size;
  ZSTD_inBuffer input = { .src = packet->payload, .size = packet->payload_size };
  guint8 buffer[OUTPUT_STEP];
  ZSTD_outBuffer output;

  self->received_size += MAX (packet->payload_size, 1);
  do {
    gsize hint;

    output = (ZSTD_outBuffer){ .dst = buffer, .size = sizeof buffer };
    hint = ZSTD_decompressStream (self->zstd, &output, &input);
    if (ZSTD_isError (hint))
      return kp_fail (error, KP_ERROR_MALFORMED, "its answer is damaged (%s)",
                      ZSTD_getErrorName (hint));
    if (MAX (self->received_size, self->contents->len + output.pos) > max_size)
      return kp_fail (error, KP_ERROR_LIMIT, "its answer passes the limit of %zu KiB",
                      max_size / 1024);
    g_byte_array_append (self->contents, buffer, output.pos);
    self->is_whole = hint == 0;
  } while (input.pos < input.size || (output.pos == output.size && !self->is_whole));
  return TRUE;
}

static gboolean
take_packet (KpAgentCall *self, const KpPacket *packet, GError **error)
{
  if (packet->version != KP_PROTOCOL_VERSION)
    return kp_fail (error, KP_ERROR_UNSUPPORTED, "it speaks protocol version %u, and kvmprof %u",
                    packet->version, KP_PROTOCOL_VERSION);

  switch (packet->type) {
  case KP_REPLY_DATA:
    return decompress (self, packet, error);
  case KP_REPLY_END:
    return self->is_whole || kp_fail (error, KP_ERROR_MALFORMED, "its answer is cut short");
  case KP_REPLY_FAILED:
    return kp_fail (error, KP_ERROR_FAILED, "it says \"%.*s\"",
                    (int) MIN (packet->payload_size, MAX_REASON_LENGTH), packet->payload);
  case KP_REPLY_UNSUPPORTED:
    return kp_fail (error, KP_ERROR_UNSUPPORTED, "it does not know the request");
  default:
    return kp_fail (error, KP_ERROR_MALFORMED, "it sent a packet of type %u", packet->type);
  }
}

/* Returns: FALSE if @packet was meant for another client, or for a try that the agent has left. */
static gboolean
follow_try (KpAgentCall *self, const KpPacket *packet)
{
  if (packet->tag < self->answer_tag || packet->tag >= self->next_tag)
    return FALSE;
  if (packet->tag > self->answer_tag) {
    ZSTD_DCtx_reset (self->zstd, ZSTD_reset_session_only);
    g_byte_array_set_size (self->contents, 0);
    self->answer_tag = packet->tag;
    self->received_size = 0;
    self->is_whole = FALSE;
  }
  self->repeat_us = kp_deadline_after (self->pause_ms);
  if (packet->payload_size >= SUBSTANTIAL_SIZE)
    self->lull_start_us = g_get_monotonic_time ();
  return TRUE;
}

/* What is left of a packet that didn't fit is dropped at the other end. */
static gboolean
send_try (KpAgentCall *self, GError **error)
{
  const gboolean is_greeting = self->request.type == KP_REQUEST_HELLO;
  KpPacket packet = { KP_PROTOCOL_VERSION, self->request.type, self->next_tag++ };

  if (self->request.payload != NULL)
    packet.payload = g_bytes_get_data (self->request.payload, &packet.payload_size);
  if (!kp_wire_send (self->wire, &packet, kp_deadline_after (SLICE_MS), error))
    return FALSE;
  self->was_sent = TRUE;
  self->pause_ms = is_greeting
                       ? CLAMP (2 * self->pause_ms, FIRST_GREETING_PAUSE_MS, MAX_GREETING_PAUSE_MS)
                       : CLAMP (2 * self->pause_ms, FIRST_PAUSE_MS, MAX_PAUSE_MS);
  self->repeat_us = kp_deadline_after (self->pause_ms);
  return TRUE;
}

KpCallState
kp_agent_call_advance (KpAgentCall *self, GError **error)
{
  const gint64 deadline_us = kp_deadline_after (SLICE_MS);
  g_autoptr (GError) trouble = NULL;
  KpPacket packet;

  while (self->was_sent && kp_wire_has_news (self->wire) &&
         kp_wire_receive (self->wire, &packet, deadline_us, &trouble)) {
    if (!follow_try (self, &packet))
      continue;
    if (!take_packet (self, &packet, error))
      return KP_CALL_FAILED;
    if (packet.type == KP_REPLY_END)
      return KP_CALL_ANSWERED;
  }
  if (g_error_matches (trouble, KP_ERROR, KP_ERROR_TIMEOUT))
    g_clear_error (&trouble);
  if (trouble == NULL && g_get_monotonic_time () >= self->repeat_us)
    send_try (self, &trouble);
  if (trouble != NULL && trouble->code != KP_ERROR_TIMEOUT)
    return KP_CALL_CUT_OFF;
  return self->was_sent ? KP_CALL_WAITING : KP_CALL_UNSENT;
}

gint64
kp_agent_call_plan_look (const KpAgentCall *self)
{
  const gint64 now_us = g_get_monotonic_time ();

  return now_us + CLAMP ((now_us - self->lull_start_us) / LOOKS_PER_LULL, MIN_LOOK_INTERVAL_US,
                         MAX_LOOK_INTERVAL_US);
}

GBytes *
kp_agent_call_take_answer (KpAgentCall *self)
{
  return g_byte_array_free_to_bytes (g_steal_pointer (&self->contents));
}
