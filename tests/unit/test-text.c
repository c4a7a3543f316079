#include "src/base/text.h"

static void
test_escape (void)
{
  static const struct {
    const char *text, *reserved, *expected;
  } cases[] = {
    { "naïve name", NULL, "naïve name" },
    { "\033[2J\n", NULL, "\\x1b[2J\\x0a" },
    { "\xff\xc3", NULL, "\\xff\\xc3" },
    { "\xc2\x9b", NULL, "\\xc2\\x9b" },          /* The one-character form of ESC [. */
    { "\xe2\x80\x8f", NULL, "\\xe2\\x80\\x8f" }, /* The right-to-left mark. */
    { "a;b", ";", "a\\x3bb" },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autofree char *escaped = kp_text_escape (cases[i].text, cases[i].reserved);

    g_assert_cmpstr (escaped, ==, cases[i].expected);
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/text/escape", test_escape);
  return g_test_run ();
}
