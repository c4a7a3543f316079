/* A JIT's perf-PID.map, against a table with a name for each byte. */
#include "src/symbols/jit-map.h"

#define BASE G_GUINT64_CONSTANT (0x7f0000000000)
#define SPAN 20000
#define N_SEEDS 20
#define CONTESTED "?"

static void
add_text (KpJitMap *map, const char *text)
{
  kp_jit_map_add (map, kp_cursor (text, strlen (text)));
}

static const char *
name_at (const KpJitMap *map, guint64 address)
{
  guint64 start;

  return kp_jit_map_lookup (map, address, &start);
}

static void
check_random_map (guint32 seed)
{
  static const char *const names[] = { "guest-0x1000", "JS:*run file.js:1:2", "long a::b(int)" };
  g_autoptr (GRand) random = g_rand_new_with_seed (seed);
  g_autofree const char **truth = g_new0 (const char *, SPAN);
  g_autoptr (GString) text = g_string_new (NULL);
  g_autoptr (KpJitMap) map = kp_jit_map_new ();

  for (guint i = 0; i < 30; i++) {
    const guint size = g_rand_int_range (random, 0, i == 0 ? 9000 : 500);
    const guint start = g_rand_int_range (random, 0, SPAN - (int) size);
    const char *name = names[i % G_N_ELEMENTS (names)];

    g_string_append_printf (text,
                            g_rand_boolean (random) ? "%" G_GINT64_MODIFIER "x %x %s\n"
                                                    : "0x%016" G_GINT64_MODIFIER "X 0x%x %s\r\n",
                            BASE + start, size, name);
    for (guint at = start; at < start + size; at++)
      truth[at] = truth[at] == NULL || truth[at] == name ? name : CONTESTED;
  }
  /* The file may be read at any point of its growth. */
  for (gsize done = 0, size; done < text->len; done += size) {
    size = g_rand_int_range (random, 1, 100);
    kp_jit_map_add (map, kp_cursor (text->str + done, MIN (size, text->len - done)));
  }
  for (guint at = 0; at < SPAN; at++)
    g_assert_cmpstr (name_at (map, BASE + at), ==,
                     g_strcmp0 (truth[at], CONTESTED) != 0 ? truth[at] : NULL);
}

static void
test_each_byte_has_its_one_name (void)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++)
    check_random_map (seed);
}

static void
test_bad_lines_name_nothing (void)
{
  g_autoptr (KpJitMap) map = kp_jit_map_new ();

  add_text (
      map, "\n10\n10 8\n10 8 \n10 -8 a\n10 8z a\n10 ffffffffffffffff a\n20 8 good\n10 8 half a na");
  g_assert_null (name_at (map, 0x10));
  g_assert_cmpstr (name_at (map, 0x20), ==, "good");
  add_text (map, "me\n");
  g_assert_cmpstr (name_at (map, 0x10), ==, "half a name");
}

static void
test_too_large_a_map_names_nothing (void)
{
  g_autoptr (KpJitMap) map = kp_jit_map_new ();

  add_text (map, "10 8 early\n");
  g_assert_cmpstr (name_at (map, 0x10), ==, "early");
  for (guint i = 1; i <= 256; i++) {
    g_autofree char *line = g_strdup_printf ("%x 400000 vast\n", i << 22);

    add_text (map, line);
  }
  g_assert_true (kp_jit_map_is_too_large (map));
  g_assert_null (name_at (map, 0x10));
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/jit-map/one-name", test_each_byte_has_its_one_name);
  g_test_add_func ("/jit-map/bad-lines", test_bad_lines_name_nothing);
  g_test_add_func ("/jit-map/too-large", test_too_large_a_map_names_nothing);
  return g_test_run ();
}
