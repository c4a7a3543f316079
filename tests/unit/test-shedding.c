/* The plan for the overhead, run against a model of what each detail costs. */
#include "host/collect/shedding.h"

#define N_ROUNDS 12

typedef struct {
  double fixed;
  double events_per_s[KP_N_SHEDDABLES];
  double always[KP_N_SHEDDABLES]; /* What each costs at any stride, */
  double whole[KP_N_SHEDDABLES];  /* and on top of that when nothing is thinned. */
  guint strides[KP_N_SHEDDABLES];
} Model;

static double
measure (const Model *model, KpSheddableUse uses[KP_N_SHEDDABLES])
{
  double cost = model->fixed;

  for (KpSheddable i = 0; i < KP_N_SHEDDABLES; i++) {
    const guint stride = MAX (model->strides[i], 1);

    uses[i] = (KpSheddableUse){ model->always[i] + model->whole[i] / stride, stride,
                                model->events_per_s[i] };
    cost += uses[i].cost;
  }
  return cost;
}

/* Returns: the cost under the last plan. */
static double
run (Model *model, double allowed, guint n_rounds)
{
  KpSheddableUse uses[KP_N_SHEDDABLES];

  for (guint i = 0; i < n_rounds; i++) {
    const double cost = measure (model, uses);

    kp_shedding_plan (uses, (KpBurden){ cost, uses[KP_SHED_TICKS].cost }, allowed, model->strides);
  }
  return measure (model, uses);
}

static Model
make_busy_model (void)
{
  return (Model){ 0.001, { 400, 16000, 160000, 6400 }, .whole = { 0.01, 0.02, 0.04, 0.02 } };
}

static void
assert_strides (const Model *model, guint stacks, guint waits, guint exits, guint ticks)
{
  const guint expected[KP_N_SHEDDABLES] = { stacks, waits, exits, ticks };

  for (KpSheddable i = 0; i < KP_N_SHEDDABLES; i++)
    g_assert_cmpuint (model->strides[i], ==, expected[i]);
}

static void
test_order (void)
{
  Model model = make_busy_model ();

  run (&model, 0.2, 1);
  assert_strides (&model, 1, 1, 1, 1);
  run (&model, 0.11, 1);
  assert_strides (&model, 2, 1, 1, 1);
  run (&model, 0.085, 1);
  assert_strides (&model, 2, 1, 2, 1);
  run (&model, 0.04, 1);
  assert_strides (&model, 2, 8, 16, 1);
  run (&model, 0.02, 1);
  assert_strides (&model, 2, 32, 16, 4);
  run (&model, 0.2, 1);
  assert_strides (&model, 1, 1, 1, 1);
}

static void
test_kept_rate (void)
{
  Model model = make_busy_model ();

  model.events_per_s[KP_SHED_TICKS] = 0;
  run (&model, 0.0001, N_ROUNDS);
  assert_strides (&model, 2, 32, 16, 1);
}

static void
test_nothing_is_shed_in_vain (void)
{
  Model model = make_busy_model ();

  model.fixed = 1;
  run (&model, 0.01, N_ROUNDS);
  assert_strides (&model, 1, 1, 1, 1);
}

/* 512 vCPUs allow five CPUs, but their samples would take three, all on one thread. */
static void
test_saturated_thread (void)
{
  Model model = { 0.01, { [KP_SHED_TICKS] = 512 * 99 }, .whole = { [KP_SHED_TICKS] = 3 } };

  g_assert_cmpfloat (run (&model, 5.12, N_ROUNDS), <, 0.8);
  assert_strides (&model, 1, 1, 1, 8);
  model.whole[KP_SHED_TICKS] = 0.5;
  run (&model, 5.12, N_ROUNDS);
  assert_strides (&model, 1, 1, 1, 1);
}

static void
test_any_load (void)
{
  static const double kept_per_s[KP_N_SHEDDABLES] = { 60, 500, 10000, 100 };
  g_autoptr (GRand) random = g_rand_new_with_seed (1);

  for (guint round = 0; round < 20000; round++) {
    const double allowed = g_rand_double_range (random, 0.005, 0.2);
    Model model = { g_rand_double_range (random, 0, 0.005) }, barest;

    for (KpSheddable i = 0; i < KP_N_SHEDDABLES; i++) {
      model.events_per_s[i] = kept_per_s[i] * g_rand_double_range (random, 0, 100);
      model.whole[i] = g_rand_double_range (random, 0, 0.1);
      model.always[i] = model.whole[i] * g_rand_double_range (random, 0, 0.1);
    }
    barest = model;
    if (run (&barest, 0, N_ROUNDS) <= allowed)
      g_assert_cmpfloat (run (&model, allowed, N_ROUNDS), <=, allowed);
    for (KpSheddable i = 0; i < KP_N_SHEDDABLES; i++)
      g_assert_true (barest.strides[i] == 1 ||
                     model.events_per_s[i] / barest.strides[i] >= kept_per_s[i]);
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/shedding/order", test_order);
  g_test_add_func ("/shedding/kept-rate", test_kept_rate);
  g_test_add_func ("/shedding/nothing-in-vain", test_nothing_is_shed_in_vain);
  g_test_add_func ("/shedding/saturated-thread", test_saturated_thread);
  g_test_add_func ("/shedding/any-load", test_any_load);
  return g_test_run ();
}
