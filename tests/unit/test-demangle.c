#include "src/symbols/demangle.h"

static void
test_names (void)
{
  static const char *const cases[][2] = {
    { "_ZN6librbd2io8ImageReqIiE4sendEv", "librbd::io::ImageReq<int>::send" },
    { "_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write" },
    { "_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar" },
    { "_ZN3app4sendEv@plt", "app::send@plt" },
    { "_RNvNtCs1234_7mycrate3foo3bar@plt", "mycrate::foo::bar@plt" },
    { "_Reserved", NULL },
    { "_Z", NULL },
    { "i", NULL },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autofree char *name = kp_demangle (cases[i][0]);

    g_assert_cmpstr (name, ==, cases[i][1]);
  }
}

/* Each argument is a pair of the one before, so the name would take terabytes. */
static void
test_endless_name_is_left_alone (void)
{
  g_autoptr (GString) name = g_string_new ("_Z1fI1PIiiE");

  for (const char *id = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *id != '\0'; id++) {
    g_autofree char *whole = g_strconcat (name->str, "Evv", NULL);
    g_autofree char *result = kp_demangle (whole);

    g_assert_true (*id != '3' || result != NULL);
    g_assert_true (*id != 'Z' || result == NULL);
    g_string_append_printf (name, "S0_IS%c_S%c_E", *id, *id);
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/demangle/names", test_names);
  g_test_add_func ("/demangle/endless", test_endless_name_is_left_alone);
  return g_test_run ();
}
