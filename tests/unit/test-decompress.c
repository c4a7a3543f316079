/* The packers are the real programs, so that the files are those that people have. */
#include <gio/gio.h>

#include "src/base/decompress.h"
#include "src/base/error.h"
#include "src/base/unicode.h"

#define MAX_SIZE (1 << 20)
#define N_DAMAGES 100

static const char *const packers[] = { "gzip", "xz", "zstd", "bzip2", "lz4", "lzma" };

static GBytes *
run_filter (const char *command, GBytes *input)
{
  g_autoptr (GSubprocess) shell =
      g_subprocess_new (G_SUBPROCESS_FLAGS_STDIN_PIPE | G_SUBPROCESS_FLAGS_STDOUT_PIPE, NULL, "sh",
                        "-c", command, NULL);
  GBytes *output;

  g_assert_true (g_subprocess_communicate (shell, input, NULL, &output, NULL, NULL));
  g_assert_true (g_subprocess_get_successful (shell));
  return output;
}

static GBytes *
make_text (guint n_lines)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (n_lines);
  GString *text = g_string_new (NULL);

  for (guint i = 0; i < n_lines; i++)
    g_string_append_printf (text, "ffffffff%08x T function_%u\n", g_rand_int (random), i);
  return g_string_free_to_bytes (text);
}

static void
assert_unpacks_to (GBytes *packed, GBytes *expected)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (GBytes) plain = kp_decompress (packed, MAX_SIZE, &error);

  g_assert_no_error (error);
  g_assert_true (g_bytes_equal (plain, expected));
}

static void
assert_is_refused (GBytes *packed, gsize max_size, KpErrorCode code)
{
  g_autoptr (GError) error = NULL;

  g_assert_null (kp_decompress (packed, max_size, &error));
  g_assert_error (error, KP_ERROR, (int) code);
}

static void
test_round_trip_and_limit (void)
{
  static const guint lengths[] = { 0, 1, 9000 };

  for (gsize i = 0; i < G_N_ELEMENTS (packers) * G_N_ELEMENTS (lengths); i++) {
    const char *packer = packers[i / G_N_ELEMENTS (lengths)];
    g_autoptr (GBytes) text = make_text (lengths[i % G_N_ELEMENTS (lengths)]);
    g_autoptr (GBytes) packed = run_filter (packer, text);

    g_assert_null (kp_compression_get_name (text));
    g_assert_cmpstr (kp_compression_get_name (packed), ==, packer);
    assert_unpacks_to (text, text);
    assert_unpacks_to (packed, text);
    if (g_bytes_get_size (text) > 0)
      assert_is_refused (packed, g_bytes_get_size (text) - 1, KP_ERROR_LIMIT);
  }
}

/* Parallel packers write several streams, and tapes and dd add zeros. */
static void
test_joined_and_padded (void)
{
  static const char *const commands[] = {
    "split -l 300 --filter gzip",  "split -l 300 --filter xz",   "split -l 300 --filter zstd",
    "split -l 300 --filter bzip2", "gzip; head -c 99 /dev/zero", "xz; head -c 96 /dev/zero",
    "bzip2; head -c 99 /dev/zero",
  };
  g_autoptr (GBytes) text = make_text (1000);

  for (gsize i = 0; i < G_N_ELEMENTS (commands); i++) {
    g_autoptr (GBytes) packed = run_filter (commands[i], text);

    assert_unpacks_to (packed, text);
  }
}

static void
test_only_one_layer_is_undone (void)
{
  g_autoptr (GBytes) text = make_text (10);

  for (gsize i = 0; i < G_N_ELEMENTS (packers); i++) {
    g_autoptr (GBytes) once = run_filter ("zstd", text);
    g_autoptr (GBytes) twice = run_filter (packers[i], once);

    assert_unpacks_to (twice, once);
  }
}

static void
test_damage_never_changes_the_text (void)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (1);
  g_autoptr (GBytes) text = make_text (300);

  /* The last of them, lzma, has no checksum. */
  for (gsize i = 0; i < G_N_ELEMENTS (packers) - 1; i++) {
    g_autoptr (GBytes) packed = run_filter (packers[i], text);
    const gint32 size = (gint32) g_bytes_get_size (packed);

    for (guint n = 0; n < N_DAMAGES; n++) {
      const gsize place = g_rand_int_range (random, 32, size);
      g_autofree guint8 *copy = g_memdup2 (g_bytes_get_data (packed, NULL), size);
      g_autoptr (GBytes) cut = g_bytes_new (copy, place);
      g_autoptr (GBytes) changed = g_bytes_new_static (copy, size);
      g_autoptr (GBytes) plain = NULL;

      assert_is_refused (cut, MAX_SIZE, KP_ERROR_MALFORMED);
      copy[place] ^= 1 << g_rand_int_range (random, 0, 8);
      plain = kp_decompress (changed, MAX_SIZE, NULL);
      g_assert_true (plain == NULL || g_bytes_equal (plain, text));
    }
  }
}

static void
test_encodings (void)
{
  static const char *const commands[] = {
    "cat",
    "printf '\\357\\273\\277'; cat",
    "printf '\\377\\376'; iconv -t UTF-16LE",
    "printf '\\376\\377'; iconv -t UTF-16BE",
  };
  g_autoptr (GBytes) text = make_text (100);

  for (gsize i = 0; i < G_N_ELEMENTS (commands); i++) {
    g_autoptr (GBytes) saved = run_filter (commands[i], text);
    g_autoptr (GBytes) decoded = kp_unicode_decode (saved);

    g_assert_true (g_bytes_equal (decoded, text));
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/decompress/round-trip", test_round_trip_and_limit);
  g_test_add_func ("/decompress/joined-and-padded", test_joined_and_padded);
  g_test_add_func ("/decompress/one-layer", test_only_one_layer_is_undone);
  g_test_add_func ("/decompress/damage", test_damage_never_changes_the_text);
  g_test_add_func ("/decompress/encodings", test_encodings);
  return g_test_run ();
}
