#include "src/protocol/wire.h"

#include <poll.h>

#include "src/base/cursor.h"
#include "src/base/encode.h"
#include "src/base/io.h"

#define DELIMITER 0xc0
#define ESCAPE 0xdb
#define ESCAPED_DELIMITER 0xdc
#define ESCAPED_ESCAPE 0xdd

#define MAGIC 0x4741504b /* "KPAG" */
#define HEADER_SIZE 18

struct _KpWire {
  int fd;

  guint8 input[KP_PACKET_MAX_PAYLOAD];
  gsize input_size;
  gsize input_offset;

  /* One byte spare, so that an overlong packet never passes for a whole one. */
  guint8 packet[HEADER_SIZE + KP_PACKET_MAX_PAYLOAD + 1];
  gsize packet_size;
  gboolean is_escaped;
};

KpWire *
kp_wire_new (int fd)
{
  KpWire *self = g_new0 (KpWire, 1);

  self->fd = fd;
  return self;
}

void
kp_wire_free (KpWire *self)
{
  g_free (self);
}

static void
append_escaped (GByteArray *out, const guint8 *bytes, gsize size)
{
  gsize length = out->len;

  g_byte_array_set_size (out, length + 2 * size);
  for (gsize i = 0; i < size; i++) {
    if (bytes[i] == DELIMITER || bytes[i] == ESCAPE) {
      out->data[length++] = ESCAPE;
      out->data[length++] = bytes[i] == DELIMITER ? ESCAPED_DELIMITER : ESCAPED_ESCAPE;
    } else {
      out->data[length++] = bytes[i];
    }
  }
  g_byte_array_set_size (out, length);
}

void
kp_wire_encode (GByteArray *out, const KpPacket *packet)
{
  static const guint8 delimiter = DELIMITER;
  g_autoptr (GByteArray) header = g_byte_array_sized_new (HEADER_SIZE);

  kp_encode_u32 (header, MAGIC);
  g_byte_array_append (header, &packet->version, 1);
  g_byte_array_append (header, &packet->type, 1);
  kp_encode_u64 (header, packet->tag);
  kp_encode_u32 (header, packet->payload_size);

  g_byte_array_append (out, &delimiter, 1);
  append_escaped (out, header->data, header->len);
  append_escaped (out, packet->payload, packet->payload_size);
  g_byte_array_append (out, &delimiter, 1);
}

gboolean
kp_wire_send (KpWire *self, const KpPacket *packet, gint64 deadline_us, GError **error)
{
  g_autoptr (GByteArray) bytes = g_byte_array_new ();

  kp_wire_encode (bytes, packet);
  return kp_io_write_all (self->fd, bytes->data, bytes->len, deadline_us, error);
}

static gboolean
parse_packet (KpCursor cursor, KpPacket *packet)
{
  guint32 magic, size;

  if (!kp_cursor_read_u32 (&cursor, &magic, NULL) || magic != MAGIC ||
      !kp_cursor_read_u8 (&cursor, &packet->version, NULL) ||
      !kp_cursor_read_u8 (&cursor, &packet->type, NULL) ||
      !kp_cursor_read_u64 (&cursor, &packet->tag, NULL) ||
      !kp_cursor_read_u32 (&cursor, &size, NULL))
    return FALSE;

  packet->payload = cursor.data + cursor.offset;
  packet->payload_size = size;
  return size <= KP_PACKET_MAX_PAYLOAD && size == kp_cursor_remaining (&cursor);
}

/* Returns: whether @byte completed @packet. */
static gboolean
take_byte (KpWire *self, guint8 byte, KpPacket *packet)
{
  const gboolean was_escaped = self->is_escaped;
  const gsize size = self->packet_size;

  self->is_escaped = byte == ESCAPE;
  if (byte == DELIMITER) {
    self->packet_size = 0;
    return parse_packet (kp_cursor (self->packet, size), packet);
  }
  if (byte != ESCAPE && size < sizeof self->packet) {
    if (was_escaped)
      byte = byte == ESCAPED_DELIMITER ? DELIMITER : ESCAPE;
    self->packet[self->packet_size++] = byte;
  }
  return FALSE;
}

gboolean
kp_wire_receive (KpWire *self, KpPacket *packet, gint64 deadline_us, GError **error)
{
  do {
    while (self->input_offset < self->input_size)
      if (take_byte (self, self->input[self->input_offset++], packet))
        return TRUE;

    self->input_offset = 0;
    self->input_size =
        kp_io_read_some (self->fd, self->input, sizeof self->input, deadline_us, error);
  } while (self->input_size > 0);
  return FALSE;
}

gboolean
kp_wire_has_news (const KpWire *self)
{
  struct pollfd entry = { .fd = self->fd, .events = POLLIN };

  return self->input_offset < self->input_size || poll (&entry, 1, 0) > 0;
}
