#include <string.h>

#include "src/base/json-input.h"

#define MAX_DEPTH 3

static void
test_one_object_is_read (void)
{
  static const char *const cases[][2] = {
    { "{\"a\":\"b\"}", "b" },
    { " {\"a\": \"/b\", \"c\": [{}]}\r\n", "/b" },
    { "{\"a\":\"}\\\"'\"}", "}\"'" },
    { "{'a':'}\"'}", "}\"" },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (json_object) node =
        kp_json_parse_object (cases[i][0], (int) strlen (cases[i][0]), MAX_DEPTH);

    g_assert_nonnull (node);
    g_assert_cmpstr (json_object_get_string (json_object_object_get (node, "a")), ==, cases[i][1]);
  }
}

static void
test_anything_else_is_refused (void)
{
  static const char *const cases[] = {
    "", "[]", "{", "{}}", "{}{}", "{} 1", "1 {}", "{/*\"*/}{/*\"*/}", "{\"a\":[[[]]]}", "{\"a\\",
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++)
    g_assert_null (kp_json_parse_object (cases[i], (int) strlen (cases[i]), MAX_DEPTH));
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/json-input/one-object", test_one_object_is_read);
  g_test_add_func ("/json-input/anything-else", test_anything_else_is_refused);
  return g_test_run ();
}
