/* What the probe does about a reader that misbehaves or falls behind. This program plays that
 * reader too, when it is run through a link that is named for the misdeed. */
#include <glib/gstdio.h>
#include <string.h>
#include <unistd.h>

#include "kvm/probe/backlog.h"
#include "kvm/probe/guest.h"
#include "kvm/wire/messages.h"
#include "kvm/wire/ram-piece.h"
#include "src/base/encode.h"
#include "src/base/io.h"
#include "src/confine/child.h"

#define MIB ((gsize) 1024 * 1024)

typedef struct {
  const char *name;
  void (*commit) (KpLink *link); /* After its greeting. */
  const char *gap_pattern;
} Misdeed;

typedef struct {
  char *gap;
  char *last_count;
  guint n_counts;
  guint n_stacks;
} Result;

static void
ask (KpLink *link, KpMessageType type, guint64 first, guint64 second)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  kp_encode_varint (body, first);
  kp_encode_varint (body, second);
  kp_link_queue (link, type, body);
}

static void
invent_keys (KpLink *link)
{
  for (int i = 0; i < 100; i++)
    kp_message_queue_fact (
        link,
        (const char[]){ 'g', 'u', 'e', 's', 't', (char) ('a' + i / 10), (char) ('a' + i % 10), 0 },
        "1");
}

static void
count_on (KpLink *link)
{
  for (int i = 1; i <= 5000; i++) {
    g_autofree char *value = g_strdup_printf ("%d", i);

    kp_message_queue_fact (link, "guest.count", value);
  }
}

static void
name_without_end (KpLink *link)
{
  for (guint64 i = 0; i < 5000; i++)
    kp_message_queue_name (link, &(KpFrame){ .name = "f", .mapping = { "/bin/sh" }, .offset = i });
}

static void
name_the_hosts_code (KpLink *link)
{
  kp_message_queue_name (
      link, &(KpFrame){ .layer = KP_LAYER_HOST_USER, "f", .mapping = { "/usr/bin/qemu" } });
}

static void
answer_unasked (KpLink *link)
{
  kp_link_queue (link, KP_MESSAGE_STACK, NULL);
}

static void
skip_a_sample (KpLink *link)
{
  ask (link, KP_MESSAGE_NEXT, 0, 0);
  ask (link, KP_MESSAGE_NEXT, 0, 0);
}

static void
send_much (KpLink *link)
{
  g_autoptr (GByteArray) body = g_byte_array_new_take (g_malloc0 (MIB), MIB);

  kp_link_queue (link, KP_MESSAGE_FACT, body);
}

/* It ends by repeating the probe's refusal. */
static void
repeat_answer (KpLink *link)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();
  KpMessage answer;

  g_assert_true (kp_link_receive (link, &answer, KP_NO_DEADLINE, NULL));
  kp_link_queue (link, answer.type, g_byte_array_append (body, answer.body.data, answer.body.size));
}

static void
read_much (KpLink *link)
{
  ask (link, KP_MESSAGE_READ, 0, KP_MAX_READ_SIZE + 1);
  repeat_answer (link);
}

static void
open_unnamed_file (KpLink *link)
{
  ask (link, KP_MESSAGE_OPEN, KP_RESOURCE_VMLINUX, 0);
  repeat_answer (link);
}

static void
gather_beyond_a_page (KpLink *link)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  kp_encode_varints (body, (const guint64[]){ 0, 0 }, 2);
  g_byte_array_append (body, (const guint8 *) &(KpRamPiece){ KP_PAGE_SIZE - 8, 16 },
                       sizeof (KpRamPiece));
  kp_link_queue (link, KP_MESSAGE_GATHER, body);
  repeat_answer (link);
}

static void
survey_unasked (KpLink *link)
{
  kp_message_queue_survey (link, &(KpSurvey){ 0 });
}

static void
list_unasked (KpLink *link)
{
  kp_message_queue_task (link, &(KpTaskReading){ .state = 'S' }, NULL);
}

static const Misdeed misdeeds[] = {
  { "other-version", NULL, "*is of version 0.0, and kvmprof of " KP_VERSION ". Install *" },
  { "invents-keys", invent_keys, "*more than 64 facts and gaps*" },
  { "floods", count_on, "*too many notices*" },
  { "names-without-end", name_without_end, "*too many notices*" },
  { "names-the-hosts-code", name_the_hosts_code, "*not one of a guest's*" },
  { "answers-unasked", answer_unasked, "*a stack for no sample*" },
  { "skips-a-sample", skip_a_sample, "*out of turn*" },
  { "sends-much", send_much, "*claims 1048576 bytes*" },
  { "reads-much", read_much, "*may not have*" },
  { "gathers-beyond-a-page", gather_beyond_a_page, "*may not have*" },
  { "surveys-unasked", survey_unasked, "*out of turn*" },
  { "lists-unasked", list_unasked, "*out of turn*" },
  { "opens-unnamed-file", open_unnamed_file, "*may not have*" },
};

G_GNUC_NORETURN static void
play (const Misdeed *misdeed)
{
  KpLink *link = kp_link_new (KP_CHILD_FD);
  GByteArray *hello = g_byte_array_new ();
  KpMessage message;

  kp_encode_string (hello, misdeed->commit != NULL ? KP_VERSION : "0.0");
  kp_link_queue (link, KP_MESSAGE_HELLO, hello);
  if (kp_link_receive (link, &message, KP_NO_DEADLINE, NULL) && misdeed->commit != NULL)
    misdeed->commit (link);
  while (kp_link_receive (link, &message, KP_NO_DEADLINE, NULL))
    continue;
  _exit (0);
}

static void
take_stack (gpointer result, guint64 id, const KpFrame *frames, guint n_frames)
{
  g_assert_cmpuint (n_frames, >, 0);
  ((Result *) result)->n_stacks++;
}

static void
take_gap (gpointer data, const KpGap *gap)
{
  Result *result = data;

  g_assert_cmpstr (gap->id, ==, "guest-reader");
  g_assert_null (result->gap);
  result->gap = g_strdup_printf ("%s. %s", gap->summary, gap->remedy);
}

static void
take_fact (gpointer data, const char *key, const char *value)
{
  Result *result = data;

  if (!g_str_equal (key, "guest.count"))
    return;
  g_free (result->last_count);
  result->last_count = g_strdup (value);
  result->n_counts++;
}

static void
test_misdeed (gconstpointer data)
{
  const Misdeed *misdeed = data;
  g_autofree char *program = g_file_read_link ("/proc/self/exe", NULL);
  g_autofree char *folder = g_dir_make_tmp ("test-hostile-reader-XXXXXX", NULL);
  g_autofree char *path = g_build_filename (folder, misdeed->name, NULL);
  g_autoptr (KpGuest) guest = NULL;
  Result result = { 0 };

  g_assert_no_errno (symlink (program, path));
  guest = kp_guest_new (&(KpGuestConfig){ .reader_path = path },
                        &(KpGuestCallbacks){ take_stack, take_gap, take_fact }, &result, NULL);
  kp_guest_submit (guest, 1, &(KpGuestSample){ TRUE, 0xffffffff81000000 });
  kp_guest_end (guest);
  while (kp_guest_get_phase (guest) < KP_GUEST_ENDED)
    g_main_context_iteration (NULL, TRUE);

  g_assert_cmpuint (result.n_stacks, ==, 1);
  g_assert_nonnull (result.gap);
  if (!g_pattern_match_simple (misdeed->gap_pattern, result.gap))
    g_assert_cmpstr (result.gap, ==, misdeed->gap_pattern);
  /* One more comes through every ten seconds, until the probe's patience ends. */
  if (misdeed->commit == count_on) {
    g_assert_cmpuint (result.n_counts, <, 100);
    g_assert_cmpstr (result.last_count, ==, "4096");
  }

  g_free (result.gap);
  g_free (result.last_count);
  g_assert_no_errno (g_unlink (path));
  g_assert_no_errno (g_rmdir (folder));
}

/* Returns: how many MiB it took. */
static guint
fill (KpBacklog *backlog)
{
  static const guint8 snapshot[MIB];
  guint count = 0;

  while (kp_backlog_add (backlog, count, &(KpGuestSample){ TRUE, 0, snapshot, sizeof snapshot }))
    count++;
  return count;
}

static void
test_backlogs_share (void)
{
  static const guint shares[] = { 64, 32, 16, 8, 4, 2, 1, 1, 1 };
  KpBacklog *backlogs[G_N_ELEMENTS (shares)];

  for (int round = 0; round < 2; round++) {
    for (gsize i = 0; i < G_N_ELEMENTS (shares); i++) {
      backlogs[i] = kp_backlog_new ();
      g_assert_cmpuint (fill (backlogs[i]), ==, shares[i]);
    }
    for (gsize i = 0; i < G_N_ELEMENTS (shares); i++)
      kp_backlog_free (backlogs[i]);
  }
}

int
main (int argc, char **argv)
{
  for (gsize i = 0; i < G_N_ELEMENTS (misdeeds); i++)
    if (g_str_has_suffix (argv[0], misdeeds[i].name))
      play (&misdeeds[i]);

  g_test_init (&argc, &argv, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (misdeeds); i++) {
    g_autofree char *path = g_strconcat ("/hostile-reader/", misdeeds[i].name, NULL);

    g_test_add_data_func (path, &misdeeds[i], test_misdeed);
  }
  g_test_add_func ("/hostile-reader/backlogs-share", test_backlogs_share);
  return g_test_run ();
}
