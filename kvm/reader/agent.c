#include "kvm/reader/agent.h"

#include <zstd.h>

#include "src/base/error.h"
#include "src/base/io.h"
#include "src/protocol/wire.h"

#define MAX_WINDOW_LOG 23
#define MAX_REASON_LENGTH 200
#define OUTPUT_STEP 65536
#define MAX_GREETING_SIZE 4096
#define FIRST_REPEAT_MS 200

G_DEFINE_AUTOPTR_CLEANUP_FUNC (ZSTD_DCtx, ZSTD_freeDCtx)

typedef struct {
  ZSTD_DCtx *zstd;
  GByteArray *contents;
  gsize max_size;
  gsize received_size;
  gboolean is_whole; /* The stream ended, and its checksum was right. */
} Answer;

static gboolean
decompress (Answer *answer, const KpPacket *packet, GError **error)
{
  ZSTD_inBuffer input = { .src = packet->payload, .size = packet->payload_size };
  guint8 buffer[OUTPUT_STEP];
  ZSTD_outBuffer output;

  answer->received_size += MAX (packet->payload_size, 1);
  do {
    gsize hint;

    output = (ZSTD_outBuffer){ .dst = buffer, .size = sizeof buffer };
    hint = ZSTD_decompressStream (answer->zstd, &output, &input);
    if (ZSTD_isError (hint))
      return kp_fail (error, KP_ERROR_MALFORMED, "its answer is damaged (%s)",
                      ZSTD_getErrorName (hint));
    if (MAX (answer->received_size, answer->contents->len + output.pos) > answer->max_size)
      return kp_fail (error, KP_ERROR_LIMIT, "its answer passes the limit of %zu KiB",
                      answer->max_size / 1024);
    g_byte_array_append (answer->contents, buffer, output.pos);
    answer->is_whole = hint == 0;
  } while (input.pos < input.size || (output.pos == output.size && !answer->is_whole));
  return TRUE;
}

static gboolean
take_packet (Answer *answer, const KpPacket *packet, GError **error)
{
  if (packet->version != KP_PROTOCOL_VERSION)
    return kp_fail (error, KP_ERROR_UNSUPPORTED, "it speaks protocol version %u, and kvmprof %u",
                    packet->version, KP_PROTOCOL_VERSION);

  switch (packet->type) {
  case KP_REPLY_DATA:
    return decompress (answer, packet, error);
  case KP_REPLY_END:
    return answer->is_whole || kp_fail (error, KP_ERROR_MALFORMED, "its answer is cut short");
  case KP_REPLY_FAILED:
    return kp_fail (error, KP_ERROR_FAILED, "it says \"%.*s\"",
                    (int) MIN (packet->payload_size, MAX_REASON_LENGTH), packet->payload);
  case KP_REPLY_UNSUPPORTED:
    return kp_fail (error, KP_ERROR_UNSUPPORTED, "it does not know the request");
  default:
    return kp_fail (error, KP_ERROR_MALFORMED, "it sent a packet of type %u", packet->type);
  }
}

static gint64
next_deadline (const KpAgentLimits *limits)
{
  return MIN (kp_deadline_after (limits->silence_ms), limits->deadline_us);
}

/* Packets with other tags were meant for a client that has gone, and buy no time. */
static gboolean
receive_tagged (KpWire *wire, guint64 tag, gint64 deadline_us, KpPacket *packet, GError **error)
{
  while (kp_wire_receive (wire, packet, deadline_us, error))
    if (packet->tag == tag)
      return TRUE;
  return FALSE;
}

/* @packet: the answer's first. */
static GBytes *
receive_answer (KpWire *wire, KpPacket packet, const KpAgentLimits *limits, GError **error)
{
  g_autoptr (ZSTD_DCtx) zstd = ZSTD_createDCtx ();
  g_autoptr (GByteArray) contents = g_byte_array_new ();
  Answer answer = { .zstd = zstd, .contents = contents, .max_size = limits->max_size };

  ZSTD_DCtx_setParameter (zstd, ZSTD_d_windowLogMax, MAX_WINDOW_LOG);
  while (take_packet (&answer, &packet, error)) {
    if (packet.type == KP_REPLY_END)
      return g_byte_array_free_to_bytes (g_steal_pointer (&contents));
    if (!receive_tagged (wire, packet.tag, next_deadline (limits), &packet, error))
      break;
  }
  return NULL;
}

GBytes *
kp_agent_request (int fd, KpPacketType type, const GByteArray *payload, const KpAgentLimits *limits,
                  GError **error)
{
  g_autoptr (KpWire) wire = kp_wire_new (fd);
  KpPacket request = { KP_PROTOCOL_VERSION, type, kp_agent_new_tag () };
  KpPacket first;

  if (payload != NULL) {
    request.payload = payload->data;
    request.payload_size = payload->len;
  }
  if (!kp_wire_send (wire, &request, next_deadline (limits), error) ||
      !receive_tagged (wire, request.tag, next_deadline (limits), &first, error))
    return NULL;
  return receive_answer (wire, first, limits, error);
}

/* The tag stays the same, so that a slow agent's answer to an earlier try counts too. */
GBytes *
kp_agent_greet (int fd, int timeout_ms, GError **error)
{
  const gint64 deadline_us = kp_deadline_after (timeout_ms);
  const KpPacket request = { KP_PROTOCOL_VERSION, KP_REQUEST_HELLO, kp_agent_new_tag () };
  g_autoptr (KpWire) wire = kp_wire_new (fd);

  for (int wait_ms = FIRST_REPEAT_MS; kp_wire_send (wire, &request, deadline_us, error);
       wait_ms *= 2) {
    g_autoptr (GError) failure = NULL;
    KpPacket first;

    if (receive_tagged (wire, request.tag, MIN (kp_deadline_after (wait_ms), deadline_us), &first,
                        &failure))
      return receive_answer (
          wire, first,
          &(KpAgentLimits){ timeout_ms, kp_deadline_after (timeout_ms), MAX_GREETING_SIZE }, error);
    if (failure->code != KP_ERROR_TIMEOUT) {
      g_propagate_error (error, g_steal_pointer (&failure));
      break;
    }
  }
  return NULL;
}

guint64
kp_agent_new_tag (void)
{
  /* It need only differ from those of earlier clients. */
  return (guint64) g_get_monotonic_time ();
}
