#include "guest-agent/reply.h"

#include <string.h>
#include <zstd.h>

#include "src/base/error.h"
#include "src/base/io.h"

/* The guest's CPU time is what is being measured, and the channel is fast. */
#define COMPRESSION_LEVEL 1
#define SEND_TIMEOUT_MS 30000

struct _KpReply {
  KpWire *wire;
  guint64 tag;
  ZSTD_CCtx *zstd;
  gboolean is_abandoned;
};

KpReply *
kp_reply_new (KpWire *wire, guint64 tag)
{
  KpReply *self = g_new0 (KpReply, 1);

  self->wire = wire;
  self->tag = tag;
  self->zstd = ZSTD_createCCtx ();
  ZSTD_CCtx_setParameter (self->zstd, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
  ZSTD_CCtx_setParameter (self->zstd, ZSTD_c_checksumFlag, 1);
  return self;
}

void
kp_reply_free (KpReply *self)
{
  if (self == NULL)
    return;
  ZSTD_freeCCtx (self->zstd);
  g_free (self);
}

static gboolean
send_packet (KpReply *self, KpPacketType type, const void *payload, gsize size, GError **error)
{
  const KpPacket packet = { KP_PROTOCOL_VERSION, type, self->tag, payload, size };

  if (self->is_abandoned || kp_wire_has_news (self->wire))
    kp_fail (error, KP_ERROR_NOT_FOUND, "the client has gone");
  else if (kp_wire_send (self->wire, &packet, kp_deadline_after (SEND_TIMEOUT_MS), error))
    return TRUE;
  self->is_abandoned = TRUE;
  return FALSE;
}

static gboolean
compress (KpReply *self, ZSTD_inBuffer input, ZSTD_EndDirective directive, GError **error)
{
  guint8 buffer[KP_PACKET_MAX_PAYLOAD];
  gsize unflushed;

  do {
    ZSTD_outBuffer output = { .dst = buffer, .size = sizeof buffer };

    unflushed = ZSTD_compressStream2 (self->zstd, &output, &input, directive);
    if (ZSTD_isError (unflushed))
      return kp_fail (error, KP_ERROR_FAILED, "cannot compress: %s", ZSTD_getErrorName (unflushed));
    if (output.pos > 0 && !send_packet (self, KP_REPLY_DATA, buffer, output.pos, error))
      return FALSE;
  } while (input.pos < input.size || (directive == ZSTD_e_end && unflushed > 0));
  return TRUE;
}

gboolean
kp_reply_write (KpReply *self, const void *data, gsize size, GError **error)
{
  return compress (self, (ZSTD_inBuffer){ .src = data, .size = size }, ZSTD_e_continue, error);
}

gboolean
kp_reply_finish (KpReply *self, GError **error)
{
  return compress (self, (ZSTD_inBuffer){ 0 }, ZSTD_e_end, error) &&
         send_packet (self, KP_REPLY_END, NULL, 0, error);
}

void
kp_reply_refuse (KpReply *self, KpPacketType type, const char *reason)
{
  send_packet (self, type, reason, reason != NULL ? strlen (reason) + 1 : 0, NULL);
}
