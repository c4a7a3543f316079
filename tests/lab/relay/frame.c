#include "tests/lab/relay/frame.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

enum {
  DELIMITER = '\n',
  ESCAPE = 0x1b,
  ESCAPE_MASK = 0x40,
  HEADER_SIZE = offsetof (Frame, payload),
  MAX_SIZE = HEADER_SIZE + FRAME_MAX_PAYLOAD,
};

bool
write_all (int fd, const char *bytes, size_t size)
{
  while (size > 0) {
    ssize_t n_written = TEMP_FAILURE_RETRY (write (fd, bytes, size));

    if (n_written < 0)
      return false;
    bytes += n_written;
    size -= n_written;
  }
  return true;
}

static char *
escape (char *out, const char *bytes, size_t size)
{
  for (size_t i = 0; i < size; i++) {
    if (bytes[i] == DELIMITER || bytes[i] == ESCAPE) {
      *out++ = ESCAPE;
      *out++ = (char) (bytes[i] ^ ESCAPE_MASK);
    } else {
      *out++ = bytes[i];
    }
  }
  return out;
}

bool
frame_write (int fd, uint32_t job, FrameType type, const void *payload, size_t size)
{
  const uint32_t words[] = { job, type };
  char header[sizeof words];
  char wire[2 * MAX_SIZE + 2];
  char *end = wire;

  assert (size <= FRAME_MAX_PAYLOAD);
  *end++ = DELIMITER;
  memcpy (header, words, sizeof header);
  end = escape (end, header, sizeof header);
  end = escape (end, payload, size);
  *end++ = DELIMITER;
  return write_all (fd, wire, end - wire);
}

bool
frame_read (FrameReader *reader, int fd, FrameHandler handler, void *data)
{
  char wire[4 * FRAME_CHUNK];
  char *frame_bytes = (char *) &reader->frame;
  ssize_t n_read = TEMP_FAILURE_RETRY (read (fd, wire, sizeof wire));

  for (ssize_t i = 0; i < n_read; i++) {
    if (wire[i] == DELIMITER) {
      if (reader->n_filled >= HEADER_SIZE) {
        reader->frame.size = reader->n_filled - HEADER_SIZE;
        handler (&reader->frame, data);
      }
      reader->n_filled = 0;
    } else if (wire[i] != ESCAPE && reader->n_filled < MAX_SIZE) {
      frame_bytes[reader->n_filled++] = (char) (reader->escaped ? wire[i] ^ ESCAPE_MASK : wire[i]);
    }
    reader->escaped = wire[i] == ESCAPE;
  }
  return n_read > 0;
}
