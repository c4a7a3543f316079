#include "src/confine/link.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "src/base/encode.h"
#include "src/base/fd.h"
#include "src/base/io.h"

#define READ_SIZE (256 * 1024)
#define SMALL_SIZE (8 * 1024)

typedef struct {
  GByteArray *bytes;
  gsize offset; /* What lies before it is done with. */
} Buffer;

typedef union {
  struct cmsghdr header;
  char space[CMSG_SPACE (sizeof (int))];
} FdControl;

struct _KpLink {
  int fd;
  Buffer input;
  Buffer output;
  gsize max_size;
  gsize read_size;
  gboolean accepts_fds;
  int attached_fd;
  int received_fd;
};

/* Waiting until half is spent keeps the copying linear. */
static void
buffer_compact (Buffer *buffer)
{
  if (buffer->offset > buffer->bytes->len / 2) {
    g_byte_array_remove_range (buffer->bytes, 0, buffer->offset);
    buffer->offset = 0;
  }
}

KpLink *
kp_link_new (int fd)
{
  KpLink *self = g_new0 (KpLink, 1);

  self->fd = fd;
  self->max_size = KP_LINK_MAX_MESSAGE_SIZE;
  self->read_size = READ_SIZE;
  self->input.bytes = g_byte_array_sized_new (1);
  self->output.bytes = g_byte_array_new ();
  self->attached_fd = self->received_fd = -1;
  return self;
}

void
kp_link_free (KpLink *self)
{
  if (self == NULL)
    return;
  kp_clear_fd (&self->fd);
  kp_clear_fd (&self->attached_fd);
  kp_clear_fd (&self->received_fd);
  g_byte_array_unref (self->input.bytes);
  g_byte_array_unref (self->output.bytes);
  g_free (self);
}

int
kp_link_get_fd (const KpLink *self)
{
  return self->fd;
}

void
kp_link_limit_input (KpLink *self, gsize max_size)
{
  self->max_size = max_size;
  self->read_size = SMALL_SIZE;
}

void
kp_link_trim (KpLink *self)
{
  if (kp_link_get_backlog (self) > 0)
    return;
  g_free (g_byte_array_steal (self->output.bytes, NULL));
  self->output.offset = 0;
}

void
kp_link_shut_down (KpLink *self)
{
  shutdown (self->fd, SHUT_RDWR);
}

void
kp_link_accept_fds (KpLink *self)
{
  self->accepts_fds = TRUE;
}

int
kp_link_take_fd (KpLink *self)
{
  return kp_steal_fd (&self->received_fd);
}

void
kp_link_queue_bytes (KpLink *self, guint32 type, const void *body, guint size)
{
  kp_encode_u32 (self->output.bytes, type);
  kp_encode_u32 (self->output.bytes, size);
  g_byte_array_append (self->output.bytes, body, size);
}

void
kp_link_queue (KpLink *self, guint32 type, const GByteArray *body)
{
  kp_link_queue_bytes (self, type, body != NULL ? body->data : NULL, body != NULL ? body->len : 0);
}

gsize
kp_link_get_backlog (const KpLink *self)
{
  return self->output.bytes->len - self->output.offset;
}

static gboolean
fail_closed (GError **error)
{
  return kp_fail (error, KP_ERROR_NOT_FOUND, "the connection was closed");
}

void
kp_link_attach_fd (KpLink *self, int fd)
{
  kp_clear_fd (&self->attached_fd);
  self->attached_fd = fd;
}

gboolean
kp_link_flush (KpLink *self, GError **error)
{
  struct iovec vector = { .iov_len = kp_link_get_backlog (self) };
  struct msghdr header = { .msg_iov = &vector, .msg_iovlen = 1 };
  FdControl control = { .space = { 0 } };
  gssize n_sent;

  if (vector.iov_len == 0)
    return TRUE;
  vector.iov_base = self->output.bytes->data + self->output.offset;

  if (self->attached_fd >= 0) {
    header.msg_control = &control;
    header.msg_controllen = sizeof control;
    control.header.cmsg_len = CMSG_LEN (sizeof (int));
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy (CMSG_DATA (&control.header), &self->attached_fd, sizeof (int));
  }

  n_sent = sendmsg (self->fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (n_sent < 0)
    return errno == EAGAIN || fail_closed (error);
  kp_clear_fd (&self->attached_fd);
  self->output.offset += n_sent;
  buffer_compact (&self->output);
  return TRUE;
}

gboolean
kp_link_drain (KpLink *self, GError **error)
{
  while (kp_link_flush (self, error)) {
    if (kp_link_get_backlog (self) == 0)
      return TRUE;
    if (!kp_io_wait (self->fd, POLLOUT, KP_NO_DEADLINE, error))
      break;
  }
  return FALSE;
}

/* Returns: as recvmsg(). */
static gssize
receive_some (KpLink *self)
{
  GByteArray *bytes = self->input.bytes;
  struct iovec vector = { .iov_len = self->read_size };
  struct msghdr header = { .msg_iov = &vector, .msg_iovlen = 1 };
  FdControl control;
  gssize n_read;

  if (self->accepts_fds) {
    header.msg_control = &control;
    header.msg_controllen = sizeof control;
  }

  buffer_compact (&self->input);
  g_byte_array_set_size (bytes, bytes->len + self->read_size);
  vector.iov_base = bytes->data + bytes->len - self->read_size;
  n_read = recvmsg (self->fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  g_byte_array_set_size (bytes, bytes->len - self->read_size + MAX (n_read, 0));

  if (n_read > 0 && CMSG_FIRSTHDR (&header) != NULL) {
    kp_clear_fd (&self->received_fd);
    memcpy (&self->received_fd, CMSG_DATA (&control.header), sizeof self->received_fd);
  }
  return n_read;
}

/* Sets @size to what the next message claims. Returns: whether all of it is here. */
static gboolean
take_message (KpLink *self, KpMessage *message, guint32 *size)
{
  KpCursor cursor = kp_cursor (self->input.bytes->data, self->input.bytes->len);

  cursor.offset = self->input.offset;
  if (!kp_cursor_read_u32 (&cursor, &message->type, NULL) ||
      !kp_cursor_read_u32 (&cursor, size, NULL) ||
      !kp_cursor_read_slice (&cursor, *size, &message->body, NULL))
    return FALSE;
  self->input.offset = cursor.offset;
  return TRUE;
}

gboolean
kp_link_receive (KpLink *self, KpMessage *message, gint64 deadline_us, GError **error)
{
  guint32 size = 0;

  while (!take_message (self, message, &size)) {
    gssize n_read;

    if (size > self->max_size)
      return kp_fail (error, KP_ERROR_LIMIT, "a message claims %u bytes", size);

    /* If the other side has gone, its last words are still worth reading. */
    kp_link_flush (self, NULL);
    n_read = receive_some (self);
    if (n_read == 0 || (n_read < 0 && errno != EAGAIN))
      return fail_closed (error);
    if (n_read < 0 &&
        !kp_io_wait (self->fd, kp_link_get_backlog (self) > 0 ? POLLIN | POLLOUT : POLLIN,
                     deadline_us, error))
      return FALSE;
  }
  return TRUE;
}
