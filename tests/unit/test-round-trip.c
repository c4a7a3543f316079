/* Random recordings, from fixed seeds: what is written is read back, and a spoilt file gives a part
 * of it and says so. Both sides are spelt out as lines of text, and those are compared. */
#include <string.h>

#include "tests/unit/profile-file.h"

#define N_SEEDS 40
#define N_THREADS 4
#define MAX_DEPTH 6

#define HEX "%" G_GINT64_MODIFIER "x "

static const KpThread threads[N_THREADS] = {
  { 1, 100, KP_ROLE_MAIN, "qemu" },
  { 2, 101, KP_ROLE_VCPU, "CPU 0/KVM" },
  { 3, 102, KP_ROLE_WORKER, "" },
  { 70000, 102, KP_ROLE_OTHER, "\033;\n\377" },
};

/* Of any width, so that every length of varint comes up. */
static guint64
pick_number (GRand *rand)
{
  const guint64 high = g_rand_int (rand);
  const guint64 bits = high << 32 | g_rand_int (rand);

  return bits >> g_rand_int_range (rand, 0, 64);
}

static const char *
pick_text (GRand *rand)
{
  static const char *const texts[] = { NULL, "f", "g", "a;b c\n", "\303KPchnk\032", "\377" };

  return texts[g_rand_int_range (rand, 0, G_N_ELEMENTS (texts))];
}

static KpFrame
pick_frame (GRand *rand)
{
  KpFrame frame = { .layer = g_rand_int_range (rand, 0, KP_N_LAYERS) };

  frame.name = pick_text (rand);
  if (g_rand_boolean (rand))
    return frame; /* So that stacks share frames. */
  frame.kind = g_rand_int_range (rand, 0, KP_N_FRAME_KINDS);
  frame.mapping.path = pick_text (rand);
  frame.mapping.build_id = pick_text (rand);
  frame.mapping.section = pick_text (rand);
  frame.mapping.boot = g_rand_int_range (rand, 0, 3);
  frame.offset = pick_number (rand);
  frame.function_offset = pick_number (rand);
  return frame;
}

static KpEvent
pick_event (GRand *rand)
{
  KpEvent event = { .kind = g_rand_int_range (rand, 0, KP_N_EVENT_KINDS) };

  event.time_ns = pick_number (rand) / 4;
  event.span_ns = pick_number (rand) / 4;
  event.weight_ns = pick_number (rand) / 4;
  event.count = pick_number (rand) % G_MAXINT32;
  event.cpu = pick_number (rand) % 8192;
  event.flags = g_rand_boolean (rand) ? KP_EVENT_IDLE : 0;
  if (event.kind == KP_EVENT_IO)
    event.request = (KpRequestPlace){ pick_number (rand), event.cpu, event.count % KP_N_DISK_OPS };
  if (kp_event_kind_is_wait (event.kind))
    event.lock = event.count;
  return event;
}

static void
spell_frame (GString *text, const KpFrame *frame)
{
  const char *texts[] = { frame->name, frame->mapping.path, frame->mapping.build_id,
                          frame->mapping.section };

  g_string_append_printf (text, "| %d %d %u " HEX HEX, frame->kind, frame->layer,
                          frame->mapping.boot, frame->offset, frame->function_offset);
  for (gsize i = 0; i < G_N_ELEMENTS (texts); i++)
    g_string_append_printf (text, "'%s' ", texts[i] != NULL ? texts[i] : "");
}

/* @thread: (nullable) */
static void
spell_event (GString *text, const KpThread *thread, const KpEvent *event)
{
  static const KpThread none = { .name = "" };

  thread = thread != NULL ? thread : &none;
  g_string_append_printf (text, "\n%u %u %d '%s' %u %u %u %u %u %u " HEX HEX HEX HEX, thread->id,
                          thread->tid, thread->role, thread->name, event->kind, event->count,
                          event->cpu, event->flags, event->request.disk, event->request.op,
                          event->request.offset, event->time_ns, event->span_ns, event->weight_ns);
}

static void
add_event (ProfileFile *file, GRand *rand, GString *text)
{
  /* Loading adds this. */
  const KpFrame queued = kp_frame_marker (KP_FRAME_QUEUED, KP_LAYER_HOST_KERNEL, NULL);
  const KpThread *thread = &threads[g_rand_int_range (rand, 0, N_THREADS)];
  const guint depth = g_rand_int_range (rand, 0, MAX_DEPTH + 1);
  KpEvent event = pick_event (rand);
  KpFrame frames[MAX_DEPTH];

  if (event.kind == KP_EVENT_GUEST_WAIT)
    thread = NULL;
  spell_event (text, thread, &event);
  if (event.kind == KP_EVENT_QUEUE)
    spell_frame (text, &queued);
  for (guint i = depth; i-- > 0;) {
    frames[i] = pick_frame (rand);
    spell_frame (text, &frames[i]);
  }
  event.stack = kp_writer_add_stack (file->writer, frames, depth);
  kp_writer_add_event (file->writer, thread, &event);
}

/* It lasts for several runs. @n_lost: the sum of its tallies. */
static GBytes *
record (GRand *rand, GString *text, guint64 *n_lost)
{
  g_auto (ProfileFile) file = profile_file_new ();
  guint64 time_ns = 0;

  *n_lost = 0;
  for (guint n_left = g_rand_int_range (rand, 1, 30); n_left > 0; n_left--) {
    const guint64 gain = pick_number (rand);

    for (guint n_events = g_rand_int_range (rand, 0, 20); n_events > 0; n_events--)
      add_event (&file, rand, text);
    kp_writer_add_lost (file.writer, "cpu", gain);
    *n_lost += gain;
    time_ns += g_rand_int_range (rand, 1, 20) * KP_NS_PER_S;
    g_assert_true ((n_left > 1 ? kp_writer_flush : kp_writer_finish) (file.writer, time_ns, NULL));
  }
  return profile_file_get_bytes (&file);
}

static GString *
spell_profile (const KpProfile *profile)
{
  const GArray *events = kp_profile_get_events (profile);
  const KpStackTable *stacks = kp_profile_get_stacks (profile);
  GString *text = g_string_new (NULL);

  for (guint i = 0; i < events->len; i++) {
    const KpEvent *event = &g_array_index (events, KpEvent, i);

    spell_event (text, kp_profile_find_thread (profile, event->thread_id), event);
    for (KpStackId id = event->stack; id != 0; id = kp_stack_table_get_caller (stacks, id))
      spell_frame (text, kp_stack_table_get_frame (stacks, kp_stack_table_get_leaf (stacks, id)));
  }
  return text;
}

static void
assert_is_whole (GBytes *file, const GString *written, guint64 n_lost)
{
  g_autoptr (KpProfile) profile = kp_profile_load (file, NULL);
  g_autoptr (GString) found = spell_profile (profile);
  const GArray *tallies = kp_profile_get_tallies (profile);

  g_assert_cmpstr (found->str, ==, written->str);
  for (guint i = 0; i < tallies->len; i++)
    n_lost -= g_array_index (tallies, KpTally, i).count;
  g_assert_cmpuint (n_lost, ==, 0);
  g_assert_cmpuint (kp_profile_get_gaps (profile)->len, ==, 0);
}

/* Returns: whether the file still opens. */
static gboolean
check_cut_gives_a_start (GBytes *file, const GString *written, GRand *rand)
{
  g_autoptr (GBytes) cut = g_bytes_new_from_bytes (
      file, 0, g_rand_int_range (rand, 0, (gint32) g_bytes_get_size (file)));
  g_autoptr (KpProfile) profile = kp_profile_load (cut, NULL);
  g_autoptr (GString) found = profile != NULL ? spell_profile (profile) : NULL;

  g_assert_true (profile == NULL || (g_str_has_prefix (written->str, found->str) &&
                                     kp_profile_has_gap (profile, "file-unfinished")));
  return profile != NULL;
}

/* Returns: whether the file still opens. */
static gboolean
check_damage_is_told (GBytes *file, GRand *rand)
{
  g_autoptr (GByteArray) bytes = g_bytes_unref_to_array (g_bytes_ref (file));
  g_autoptr (GBytes) spoilt = g_bytes_new_static (bytes->data, bytes->len);
  g_autoptr (KpProfile) profile = NULL;

  bytes->data[g_rand_int_range (rand, 0, (gint32) bytes->len)] ^= 0x10;
  profile = kp_profile_load (spoilt, NULL);
  g_assert_true (profile == NULL || kp_profile_has_gap (profile, "file-damaged") ||
                 kp_profile_has_gap (profile, "file-unfinished"));
  return profile != NULL;
}

static void
test_round_trip (void)
{
  guint n_cut_opened = 0, n_damaged_opened = 0;

  for (guint32 seed = 1; seed <= N_SEEDS; seed++) {
    g_autoptr (GRand) rand = g_rand_new_with_seed (seed);
    g_autoptr (GString) written = g_string_new (NULL);
    guint64 n_lost;
    g_autoptr (GBytes) file = record (rand, written, &n_lost);

    assert_is_whole (file, written, n_lost);
    n_cut_opened += check_cut_gives_a_start (file, written, rand);
    n_damaged_opened += check_damage_is_told (file, rand);
  }
  /* A reader that refused every spoilt file would pass those checks too. */
  g_assert_cmpuint (n_cut_opened, >, N_SEEDS / 2);
  g_assert_cmpuint (n_damaged_opened, >, N_SEEDS / 2);
}

static void
test_gap_is_withdrawn (void)
{
  static const KpGap steps[] = {
    { "a", "A", "" }, { "b", "B", "" },     { "c", "C", "" }, { "a", "", "" },
    { "d", "", "" },  { "c", "New C", "" }, { "b", "", "" },  { "a", "New A", "" },
  };
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpProfile) profile = NULL;
  const GArray *gaps;

  for (gsize i = 0; i < G_N_ELEMENTS (steps); i++)
    kp_writer_set_gap (file.writer, &steps[i]);
  profile = profile_file_finish (&file, KP_NS_PER_S);
  gaps = kp_profile_get_gaps (profile);
  g_assert_cmpuint (gaps->len, ==, 2);
  g_assert_cmpstr (g_array_index (gaps, KpGap, 0).summary, ==, "New C");
  g_assert_cmpstr (g_array_index (gaps, KpGap, 1).summary, ==, "New A");
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/profile/round-trip", test_round_trip);
  g_test_add_func ("/round-trip/withdrawn-gap", test_gap_is_withdrawn);
  return g_test_run ();
}
