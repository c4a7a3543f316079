#include "src/base/cpu-set.h"

static KpCpus *
from_mask (guint32 mask)
{
  g_autoptr (GString) text = g_string_new (NULL);

  for (int cpu = 0; cpu < 32; cpu++)
    if (mask >> cpu & 1)
      g_string_append_printf (text, "%d,", cpu);
  return kp_cpus_parse (text->str);
}

static void
assert_is_mask (const KpCpus *cpus, guint32 mask)
{
  g_autofree char *text = kp_cpus_format (cpus);
  g_autoptr (KpCpus) again = kp_cpus_parse (text);

  g_assert_cmpuint (again->len, ==, __builtin_popcount (mask));
  for (int cpu = 0; cpu < 32; cpu++)
    g_assert_cmpint (kp_cpus_contain (again, cpu), ==, mask >> cpu & 1);
}

static void
test_sets_agree_with_masks (void)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (4);

  for (guint round = 0; round < 50; round++) {
    const guint32 one = g_rand_int (random), other = round > 0 ? g_rand_int (random) : 0;
    g_autoptr (KpCpus) ones = from_mask (one);
    g_autoptr (KpCpus) others = from_mask (other);
    g_autoptr (KpCpus) rest = kp_cpus_subtract (ones, others);
    g_autoptr (KpCpus) both = kp_cpus_intersect (ones, others);

    assert_is_mask (rest, one & ~other);
    assert_is_mask (both, one & other);
    kp_cpus_add (ones, others);
    assert_is_mask (ones, one | other);
  }
}

static void
test_odd_lists (void)
{
  static const char *const cases[][2] = {
    { "0-3,8,10-11", "0-3,8,10-11" },           { "1;77=2", "1" }, { "", "" }, { "5-2", "" },
    { "0-99999999999999999999,0-9", "0-8191" },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autoptr (KpCpus) cpus = kp_cpus_parse (cases[i][0]);
    g_autofree char *text = kp_cpus_format (cpus);

    g_assert_cmpstr (text, ==, cases[i][1]);
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/cpu-set/sets-agree-with-masks", test_sets_agree_with_masks);
  g_test_add_func ("/cpu-set/odd-lists", test_odd_lists);
  return g_test_run ();
}
