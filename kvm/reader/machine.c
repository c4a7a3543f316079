#include "kvm/reader/machine.h"

#include <string.h>

#include "kvm/reader/ask.h"
#include "src/base/encode.h"

static gboolean
read_remote (gpointer link, guint64 gpa, void *buffer, gsize size)
{
  gboolean is_whole = TRUE;

  for (gsize done = 0; done < size; done += KP_MAX_READ_SIZE) {
    const gsize part_size = MIN (size - done, KP_MAX_READ_SIZE);
    guint8 *part = (guint8 *) buffer + done;
    guint8 part_is_whole;
    KpCursor answer;

    if (!kp_ask (link, KP_MESSAGE_READ, gpa + done, part_size, &answer, NULL) ||
        !kp_cursor_read_copy (&answer, part, part_size, NULL) ||
        !kp_cursor_read_copy (&answer, &part_is_whole, sizeof part_is_whole, NULL)) {
      memset (part, 0, size - done);
      return FALSE;
    }
    is_whole &= part_is_whole;
  }
  return is_whole;
}

static gboolean
find_remote_range (gpointer link, guint64 gpa, guint64 *start_gpa, guint64 *end_gpa)
{
  guint64 start, end;
  KpCursor answer;

  if (!kp_ask (link, KP_MESSAGE_RANGE, gpa, 0, &answer, NULL) ||
      !kp_cursor_read_u64 (&answer, &start, NULL) || !kp_cursor_read_u64 (&answer, &end, NULL) ||
      end <= gpa)
    return FALSE;
  *start_gpa = start;
  *end_gpa = end;
  return TRUE;
}

static KpBootMarks
get_remote_marks (gpointer link)
{
  KpBootMarks marks = { 0 };
  KpCursor answer;

  if (kp_ask (link, KP_MESSAGE_MARKS, 0, 0, &answer, NULL))
    kp_cursor_read_copy (&answer, &marks, sizeof marks, NULL);
  return marks;
}

static void
set_remote_layout (gpointer link, const KpGuestLayout *layout)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();
  KpCursor answer;

  kp_encode_varint (body, 0);
  kp_encode_varint (body, 0);
  g_byte_array_append (body, (const guint8 *) layout, sizeof *layout);
  kp_ask_with (link, KP_MESSAGE_SET_LAYOUT, body, &answer, NULL);
}

KpMachine
kp_machine_behind (KpLink *link)
{
  return (KpMachine){ read_remote, find_remote_range, get_remote_marks, set_remote_layout, link };
}
