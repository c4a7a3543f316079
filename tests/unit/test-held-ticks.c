/* Ticks that wait for a guest's timer. Each must reach the guest exactly once. */
#include "host/collect/held-ticks.h"

#define USER_GVA 0x401000

typedef struct {
  KpGuest *guest;
  KpHeldTicks *held;
  GString *ids; /* Of the stacks that have come back; a census has 0. */
} Fixture;

static void
take_stack (gpointer fixture, guint64 id, const KpFrame *frames, guint n_frames)
{
  g_string_append_printf (((Fixture *) fixture)->ids, "%u", (guint) id);
}

static void
ignore_gap (gpointer fixture, const KpGap *gap)
{
}

static void
ignore_fact (gpointer fixture, const char *key, const char *value)
{
}

static void
set_up (Fixture *fixture, gconstpointer unused)
{
  static const KpGuestCallbacks callbacks = { take_stack, ignore_gap, ignore_fact };

  fixture->ids = g_string_new (NULL);
  fixture->guest = kp_guest_new (&(KpGuestConfig){ 0 }, &callbacks, fixture, NULL);
  fixture->held = kp_held_ticks_new (fixture->guest);
}

static void
tear_down (Fixture *fixture, gconstpointer unused)
{
  kp_held_ticks_free (fixture->held);
  kp_guest_free (fixture->guest);
  g_string_free (fixture->ids, TRUE);
}

static KpSnapshotHeader
make_header (guint32 flags, guint64 task_gva)
{
  return (KpSnapshotHeader){ sizeof (KpSnapshotHeader), flags, .task.gva = task_gva };
}

/* Its id serves as its time too. */
static gboolean
tick (const Fixture *fixture, guint64 id, guint64 ip_gva, KpSnapshotHeader header)
{
  return kp_held_ticks_hold (fixture->held, id, id,
                             &(KpGuestSample){ TRUE, ip_gva, (guint8 *) &header, sizeof header });
}

static void
interrupt (const Fixture *fixture, KpSnapshotHeader header)
{
  kp_held_ticks_take_timer (fixture->held, kp_cursor (&header, sizeof header));
}

static void
assert_submitted (const Fixture *fixture, const char *ids)
{
  kp_guest_end (fixture->guest);
  while (kp_guest_get_phase (fixture->guest) != KP_GUEST_ENDED)
    g_main_context_iteration (NULL, TRUE);
  g_assert_cmpstr (fixture->ids->str, ==, ids);
}

static void
test_only_user_mode_is_held (Fixture *fixture, gconstpointer unused)
{
  g_assert_false (tick (fixture, 1, KP_KERNEL_MAP_GVA, make_header (KP_SNAPSHOT_AWAITS_TIMER, 8)));
  g_assert_false (tick (fixture, 2, USER_GVA, make_header (0, 8)));
  g_assert_true (tick (fixture, 3, USER_GVA, make_header (KP_SNAPSHOT_AWAITS_TIMER, 8)));
  assert_submitted (fixture, "");
}

static void
test_timer_serves_its_own_task (Fixture *fixture, gconstpointer unused)
{
  for (guint id = 1; id <= 5; id++)
    tick (fixture, id, USER_GVA, make_header (KP_SNAPSHOT_AWAITS_TIMER, id % 2));
  interrupt (fixture, make_header (KP_SNAPSHOT_TIMER, 0));
  interrupt (fixture, make_header (KP_SNAPSHOT_TIMER, 0));
  kp_held_ticks_release (fixture->held, 4);
  kp_held_ticks_release (fixture->held, 4);
  assert_submitted (fixture, "2413");
}

static void
test_no_census_is_dropped (Fixture *fixture, gconstpointer unused)
{
  KpSnapshotHeader header = make_header (KP_SNAPSHOT_AWAITS_TIMER, 8);

  header.program.census_end_gva = KP_USER_END_GVA;
  interrupt (fixture, header);
  tick (fixture, 1, USER_GVA, header);
  interrupt (fixture, header);
  assert_submitted (fixture, "001");
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add ("/held-ticks/user-mode", Fixture, NULL, set_up, test_only_user_mode_is_held,
              tear_down);
  g_test_add ("/held-ticks/own-task", Fixture, NULL, set_up, test_timer_serves_its_own_task,
              tear_down);
  g_test_add ("/held-ticks/census", Fixture, NULL, set_up, test_no_census_is_dropped, tear_down);
  return g_test_run ();
}
