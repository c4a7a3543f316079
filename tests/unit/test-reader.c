/* The real reader program, with the test in the probe's place: it answers from a fake kernel. */
#include <stdlib.h>
#include <string.h>

#include "kvm/wire/messages.h"
#include "src/base/encode.h"
#include "src/base/io.h"
#include "src/confine/child.h"
#include "tests/unit/fake-kernel.h"

typedef struct {
  KpLink *link;
  FakeRam *ram;
  KpBootMarks marks;
  const FakeSnapshot *snapshots; /* One for each NEXT. */
  guint n_snapshots;
  GString *log;
} Probe;

static void
answer_read (const Probe *self, guint64 gpa, guint64 size, GByteArray *answer)
{
  const gsize present = gpa < sizeof *self->ram ? MIN (size, sizeof *self->ram - gpa) : 0;

  g_assert_cmpuint (size, <=, KP_MAX_READ_SIZE);
  g_byte_array_set_size (answer, size + 1);
  memset (answer->data, 0, size);
  if (present > 0)
    memcpy (answer->data, (const guint8 *) self->ram + gpa, present);
  answer->data[size] = present == size;
}

static void
answer_next (Probe *self, GByteArray *answer)
{
  g_string_append (self->log, "next\n");
  if (self->n_snapshots == 0)
    return;
  kp_message_add_sample (answer, &(KpGuestSample){ TRUE, self->snapshots->header.ip,
                                                   (const guint8 *) self->snapshots,
                                                   sizeof *self->snapshots });
  self->snapshots++;
  self->n_snapshots--;
}

static void
answer_question (Probe *self, KpMessage *question)
{
  g_autoptr (GByteArray) answer = g_byte_array_new ();
  guint64 first, second;

  g_assert_true (kp_cursor_read_varint (&question->body, &first, NULL));
  g_assert_true (kp_cursor_read_varint (&question->body, &second, NULL));
  if (question->type == KP_MESSAGE_NEXT) {
    answer_next (self, answer);
  } else if (question->type == KP_MESSAGE_READ) {
    answer_read (self, first, second, answer);
  } else if (question->type == KP_MESSAGE_RANGE) {
    kp_encode_u64 (answer, 0);
    kp_encode_u64 (answer, first < sizeof *self->ram ? sizeof *self->ram : 0);
  } else if (question->type == KP_MESSAGE_MARKS) {
    g_byte_array_append (answer, (const guint8 *) &self->marks, sizeof self->marks);
  } else {
    g_assert_cmpuint (question->type, ==, KP_MESSAGE_SET_LAYOUT);
    g_assert_cmpuint (kp_cursor_remaining (&question->body), ==, sizeof (KpGuestLayout));
  }
  kp_link_queue (self->link, KP_MESSAGE_DONE, answer);
}

static void
log_stack (Probe *self, KpCursor *body)
{
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));

  g_assert_true (kp_message_read_stack (body, frames, NULL));
  g_string_append (self->log, "stack");
  for (guint i = 0; i < frames->len; i++)
    if (g_array_index (frames, KpFrame, i).name != NULL)
      g_string_append_printf (self->log, " %s", g_array_index (frames, KpFrame, i).name);
  g_string_append_c (self->log, '\n');
}

static void
take_message (Probe *self, KpMessage *message)
{
  const char *key, *value;
  KpGap gap;

  if (message->type == KP_MESSAGE_HELLO) {
    kp_message_queue_config (self->link, &(KpReaderConfig){ .symbols = KP_GUEST_SYMBOLS_MEMORY });
  } else if (message->type == KP_MESSAGE_ATTACHED) {
    g_string_append (self->log, "attached\n");
  } else if (message->type == KP_MESSAGE_STACK) {
    log_stack (self, &message->body);
  } else if (message->type == KP_MESSAGE_FACT) {
    g_assert_true (kp_message_read_fact (&message->body, &key, &value, NULL));
    g_string_append_printf (self->log, "%s=%s\n", key, value);
  } else if (message->type == KP_MESSAGE_GAP) {
    g_assert_true (kp_message_read_gap (&message->body, &gap, NULL));
    g_string_append_printf (self->log, "%c%s\n", gap.summary[0] != '\0' ? '+' : '-', gap.id);
  } else {
    answer_question (self, message);
  }
}

static void
assert_replays_as (Probe self, const char *expected)
{
  const GPid reader =
      kp_child_start (READER_PATH, (const char *const[]){ KP_READER_NAME, NULL }, &self.link, NULL);
  KpMessage message;

  g_assert_cmpint (reader, >, 0);
  self.ram = fake_ram_new (KP_UNWIND_ORC);
  self.log = g_string_new (NULL);
  for (;;) {
    g_assert_true (kp_link_receive (self.link, &message, KP_NO_DEADLINE, NULL));
    if (message.type == KP_MESSAGE_FINISHED)
      break;
    take_message (&self, &message);
  }
  g_assert_cmpstr (self.log->str, ==, expected);

  g_assert_null (kp_child_end (reader));
  kp_link_free (self.link);
  g_string_free (self.log, TRUE);
  free (self.ram);
}

static FakeSnapshot
snapshot_of_linux (void)
{
  FakeSnapshot snapshot = fake_snapshot_new ();

  snapshot.header.marks.syscall_entry_gva = FAKE_TEXT_GVA;
  return snapshot;
}

#define FOUND "guest.symbols=memory\nguest.kernel=6.4.0-fake\n"
#define WHOLE_STACK "stack dd entry_SYSCALL_64 do_syscall_64 vfs_read\n"

/* The fake kernel's BTF knows no tasks. */
static void
test_running_guest (void)
{
  const FakeSnapshot snapshots[] = { snapshot_of_linux (), snapshot_of_linux () };

  assert_replays_as ((Probe){ .marks = { FAKE_TEXT_GVA }, snapshots, G_N_ELEMENTS (snapshots) },
                     "attached\n" FOUND "next\n" WHOLE_STACK "+guest-btf\nnext\n" WHOLE_STACK
                     "next\n");
}

/* Its first sample is of the firmware. Each gap is said when it opens, and when it closes. */
static void
test_booting_guest (void)
{
  const FakeSnapshot snapshots[] = { fake_snapshot_new (), snapshot_of_linux () };

  assert_replays_as ((Probe){ .snapshots = snapshots, G_N_ELEMENTS (snapshots) },
                     "attached\n+guest-symbols\nnext\n"
                     "stack not-unwound\n+guest-not-linux\n-guest-symbols\nnext\n" FOUND WHOLE_STACK
                     "+guest-btf\n-guest-not-linux\nnext\n");
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/reader/running-guest", test_running_guest);
  g_test_add_func ("/reader/booting-guest", test_booting_guest);
  return g_test_run ();
}
