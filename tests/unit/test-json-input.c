#include <string.h>

#include "src/base/json-input.h"

#define MAX_BRACKETS 3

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
    g_autoptr (JsonNode) node =
        kp_json_parse_object (cases[i][0], strlen (cases[i][0]), MAX_BRACKETS);

    g_assert_nonnull (node);
    g_assert_cmpstr (json_object_get_string_member (json_node_get_object (node), "a"), ==,
                     cases[i][1]);
  }
}

static void
test_anything_else_is_refused (void)
{
  static const char *const cases[] = {
    "", "[]", "{", "{}}", "{}{}", "{} 1", "1 {}", "{/*\"*/}{/*\"*/}", "{\"a\":[[[]]]}", "{\"a\\",
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++)
    g_assert_null (kp_json_parse_object (cases[i], strlen (cases[i]), MAX_BRACKETS));
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/json-input/one-object", test_one_object_is_read);
  g_test_add_func ("/json-input/anything-else", test_anything_else_is_refused);
  return g_test_run ();
}
