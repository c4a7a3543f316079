#include "kvm/reader/ask.h"

#include <poll.h>

#include "src/base/encode.h"
#include "src/base/io.h"

void
kp_ask_ahead (KpLink *link, KpMessageType type, guint64 first, guint64 second)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  kp_encode_varint (body, first);
  kp_encode_varint (body, second);
  kp_link_queue (link, type, body);
}

gboolean
kp_ask_is_answered_by (KpLink *link, gint64 deadline_us)
{
  g_autoptr (GError) error = NULL;

  return (kp_link_drain (link, &error) &&
          kp_io_wait (kp_link_get_fd (link), POLLIN, deadline_us, &error)) ||
         error->code != KP_ERROR_TIMEOUT;
}

gboolean
kp_ask_take_answer (KpLink *link, KpCursor *answer, GError **error)
{
  KpMessage message;

  if (!kp_link_receive (link, &message, KP_NO_DEADLINE, error))
    return FALSE;
  *answer = message.body;
  return message.type == KP_MESSAGE_DONE || kp_message_read_failure (&message.body, error);
}

gboolean
kp_ask_with (KpLink *link, KpMessageType type, const GByteArray *body, KpCursor *answer,
             GError **error)
{
  kp_link_queue (link, type, body);
  return kp_ask_take_answer (link, answer, error);
}

gboolean
kp_ask (KpLink *link, KpMessageType type, guint64 first, guint64 second, KpCursor *answer,
        GError **error)
{
  kp_ask_ahead (link, type, first, second);
  return kp_ask_take_answer (link, answer, error);
}

int
kp_ask_to_open (KpLink *link, KpResource resource, GError **error)
{
  KpCursor answer;
  int fd;

  if (!kp_ask (link, KP_MESSAGE_OPEN, resource, 0, &answer, error))
    return -1;
  fd = kp_link_take_fd (link);
  if (fd < 0)
    kp_fail (error, KP_ERROR_FAILED, "the descriptor did not reach the guest reader");
  return fd;
}
