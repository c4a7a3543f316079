#include "kvm/reader/ask.h"

#include "src/base/encode.h"
#include "src/base/io.h"

gboolean
kp_ask_with (KpLink *link, KpMessageType type, const GByteArray *body, KpCursor *answer,
             GError **error)
{
  KpMessage message;

  kp_link_queue (link, type, body);
  if (!kp_link_receive (link, &message, KP_NO_DEADLINE, error))
    return FALSE;
  *answer = message.body;
  return message.type == KP_MESSAGE_DONE || kp_message_read_failure (&message.body, error);
}

gboolean
kp_ask (KpLink *link, KpMessageType type, guint64 first, guint64 second, KpCursor *answer,
        GError **error)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  kp_encode_varint (body, first);
  kp_encode_varint (body, second);
  return kp_ask_with (link, type, body, answer, error);
}

int
kp_ask_to_open (KpLink *link, KpResource resource, int timeout_ms, GError **error)
{
  KpCursor answer;
  int fd;

  if (!kp_ask (link, KP_MESSAGE_OPEN, resource, timeout_ms, &answer, error))
    return -1;
  fd = kp_link_take_fd (link);
  if (fd < 0)
    kp_fail (error, KP_ERROR_FAILED, "the descriptor did not reach the guest reader");
  return fd;
}
