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

static gboolean
ask_about (KpLink *link, KpMessageType type, const void *bytes, gsize size, KpCursor *answer)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  kp_encode_varint (body, 0);
  kp_encode_varint (body, 0);
  g_byte_array_append (body, bytes, size);
  return kp_ask_with (link, type, body, answer, NULL);
}

static void
set_remote_layout (gpointer link, const KpGuestLayout *layout)
{
  KpCursor answer;

  ask_about (link, KP_MESSAGE_SET_LAYOUT, layout, sizeof *layout, &answer);
}

static void
gather_remote (gpointer link, const KpRamPiece *pieces, guint n_pieces, guint8 *bytes,
               guint8 *are_whole)
{
  gsize size = 0;
  KpCursor answer;

  for (guint i = 0; i < n_pieces; i++)
    size += pieces[i].size;
  if (!ask_about (link, KP_MESSAGE_GATHER, pieces, n_pieces * sizeof *pieces, &answer) ||
      !kp_cursor_read_copy (&answer, bytes, size, NULL) ||
      !kp_cursor_read_copy (&answer, are_whole, n_pieces, NULL)) {
    memset (bytes, 0, size);
    memset (are_whole, FALSE, n_pieces);
  }
}

KpMachine
kp_machine_behind (KpLink *link)
{
  return (KpMachine){ read_remote, find_remote_range, get_remote_marks, set_remote_layout,
                      link,        gather_remote };
}
