#include "tests/unit/guest-fixture.h"

#include <glib/gstdio.h>

static void
log_stack (gpointer data, guint64 id, const KpFrame *frames, guint n_frames)
{
  Fixture *fixture = data;

  g_assert_cmpuint (id, ==, fixture->n_answered);
  fixture->n_answered++;
  g_string_append (fixture->log, "stack");
  for (const KpFrame *frame = frames; n_frames-- > 0; frame++) {
    const char *parts[] = { frame->name, frame->mapping.path, frame->mapping.section,
                            frame->mapping.build_id };

    if (frame->kind == KP_FRAME_GUEST)
      g_string_append (fixture->log, " [guest]");
    for (gsize i = 0; i < G_N_ELEMENTS (parts); i++)
      if (parts[i] != NULL)
        g_string_append_printf (fixture->log, " %s", parts[i]);
    if (frame->kind == KP_FRAME_CODE)
      g_string_append_printf (fixture->log, " %s+%" G_GINT64_MODIFIER "x",
                              frame->layer == KP_LAYER_GUEST_USER ? "user" : "", frame->offset);
  }
  g_string_append_c (fixture->log, '\n');
}

static void
log_gap (gpointer data, const KpGap *gap)
{
  g_string_append_printf (((Fixture *) data)->log, "%s: %s. %s\n", gap->id, gap->summary,
                          gap->remedy);
}

static void
log_fact (gpointer data, const char *key, const char *value)
{
  g_string_append_printf (((Fixture *) data)->log, "%s=%s\n", key, value);
}

static void
count_lost (gpointer data, const char *label, guint64 count)
{
  g_assert_cmpstr (label, ==, "guest-stacks");
  ((Fixture *) data)->n_lost += count;
}

static const KpGuestCallbacks callbacks = { log_stack, log_gap, log_fact, count_lost };

/* Each test works in a folder of its own. */
static void
set_up (Fixture *fixture, gconstpointer data)
{
  fixture->folder = g_dir_make_tmp ("test-guest-XXXXXX", NULL);
  g_assert_no_errno (g_chdir (fixture->folder));
  g_assert_true (g_file_set_contents ("kallsyms", KALLSYMS_TEXT, -1, NULL));
  g_assert_true (g_file_set_contents ("modules", MODULES_TEXT, -1, NULL));
  fixture->log = g_string_new (NULL);
}

static void
tear_down (Fixture *fixture, gconstpointer data)
{
  kp_guest_free (fixture->guest);
  g_string_free (fixture->log, TRUE);

  g_unlink ("kallsyms");
  g_unlink ("modules");
  g_assert_no_errno (g_rmdir (fixture->folder));
  g_free (fixture->folder);
}

void
start (Fixture *fixture, KpGuestConfig config)
{
  g_autoptr (GError) error = NULL;

  if (config.reader_path == NULL)
    config.reader_path = READER_PATH;
  fixture->guest = kp_guest_new (&config, &callbacks, fixture, &error);
  g_assert_no_error (error);
}

void
submit (Fixture *fixture, guint64 ip_gva)
{
  const KpGuestSample sample = { .in_guest = ip_gva != 0, .ip_gva = ip_gva };

  kp_guest_submit (fixture->guest, fixture->n_submitted++, &sample);
}

void
await_answers (Fixture *fixture)
{
  while (fixture->n_answered < fixture->n_submitted)
    g_main_context_iteration (NULL, TRUE);
}

void
await_phase (Fixture *fixture, KpGuestPhase phase)
{
  while (kp_guest_get_phase (fixture->guest) < phase)
    g_main_context_iteration (NULL, TRUE);
}

void
assert_matches (const char *text, const char *pattern)
{
  if (!g_pattern_match_simple (pattern, text))
    g_assert_cmpstr (text, ==, pattern);
}

void
assert_finishes_with (Fixture *fixture, const char *pattern)
{
  kp_guest_end (fixture->guest);
  await_phase (fixture, KP_GUEST_ENDED);
  g_assert_no_error (kp_guest_get_error (fixture->guest));
  g_assert_cmpuint (fixture->n_answered, ==, fixture->n_submitted);
  assert_matches (fixture->log->str, pattern);
}

void
add_test (const char *name, void (*test) (Fixture *, gconstpointer), gconstpointer data)
{
  g_autofree char *path = g_strconcat ("/guest/", name, NULL);

  g_test_add (path, Fixture, data, set_up, test, tear_down);
}
