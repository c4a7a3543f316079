#include "src/base/cursor.h"
#include "src/base/encode.h"

static void
test_reads_what_was_encoded (void)
{
  g_autoptr (GByteArray) bytes = g_byte_array_new ();
  KpCursor cursor;
  const char *text = NULL;
  guint32 small = 0;
  guint64 large = 0;

  kp_encode_u32 (bytes, 0x01020304);
  kp_encode_varint (bytes, G_MAXUINT64);
  kp_encode_string (bytes, "vm1");
  g_assert_cmphex (bytes->data[0], ==, 4);

  cursor = kp_cursor (bytes->data, bytes->len);
  g_assert_true (kp_cursor_read_u32 (&cursor, &small, NULL));
  g_assert_true (kp_cursor_read_varint (&cursor, &large, NULL));
  g_assert_true (kp_cursor_read_string (&cursor, &text, NULL));
  g_assert_cmphex (small, ==, 0x01020304);
  g_assert_cmphex (large, ==, G_MAXUINT64);
  g_assert_cmpstr (text, ==, "vm1");
  g_assert_cmpuint (kp_cursor_remaining (&cursor), ==, 0);
}

static void
test_failed_read_moves_nothing (void)
{
  const guint8 bytes[] = { 1, 0x80, 0x80 };
  KpCursor cursor = kp_cursor (bytes, sizeof bytes);
  g_autoptr (GError) error = NULL;
  const char *text = NULL;
  guint64 value = 7;

  g_assert_true (kp_cursor_skip (&cursor, 1, NULL));
  g_assert_false (kp_cursor_read_varint (&cursor, &value, NULL));
  g_assert_false (kp_cursor_read_string (&cursor, &text, NULL));
  g_assert_false (kp_cursor_skip (&cursor, G_MAXUINT64, NULL));
  g_assert_false (kp_cursor_seek (&cursor, 4, NULL));
  g_assert_false (kp_cursor_read_u64 (&cursor, &value, &error));
  g_assert_cmpstr (error->message, ==, "8 bytes are needed but 2 remain, at byte 1");
  g_assert_cmpuint (value, ==, 7);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/cursor/reads-what-was-encoded", test_reads_what_was_encoded);
  g_test_add_func ("/cursor/failed-read-moves-nothing", test_failed_read_moves_nothing);
  return g_test_run ();
}
