#include "guest-agent/server.h"

#include "guest-agent/content.h"
#include "src/base/io.h"

static void
answer (KpWire *wire, const KpPacket *request)
{
  const KpContentWriter write_content = kp_content_find_writer (request->type);
  g_autoptr (KpReply) reply = kp_reply_new (wire, request->tag);
  g_autoptr (GError) error = NULL;

  if (request->version != KP_PROTOCOL_VERSION || write_content == NULL)
    kp_reply_refuse (reply, KP_REPLY_UNSUPPORTED, NULL);
  else if (!write_content (reply, kp_cursor (request->payload, request->payload_size), &error) ||
           !kp_reply_finish (reply, &error))
    kp_reply_refuse (reply, KP_REPLY_FAILED, error->message);
}

void
kp_server_serve (int fd, int idle_ms)
{
  g_autoptr (KpWire) wire = kp_wire_new (fd);
  KpPacket request;

  while (kp_wire_receive (wire, &request, kp_deadline_after (idle_ms), NULL))
    answer (wire, &request);
}
