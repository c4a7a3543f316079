/* Runs the real guest reader on a saved image of a guest's RAM, at the pace of a recording.
 *
 *   survey-image READER IMAGE SYSCALL-ENTRY SECONDS [MODE]
 *
 * MODE is stir, spoil SEED, rename NAME, or replay SAMPLES PER-SECOND.
 * With stir, every thread seems to have run between any two rounds. With spoil, the pointers that
 * the reader follows also keep being swapped for others. With rename, the kernel's types lack that
 * name. With replay, the reader also gets the samples that sample-reader has noted of that guest,
 * round and round, through a recording's backlog.
 * It prints a line for each gap, and then what the reader found and what that cost it. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "kvm/probe/backlog.h"
#include "kvm/reader/linux/tasks.h"
#include "kvm/wire/messages.h"
#include "src/base/encode.h"
#include "src/base/file.h"
#include "src/base/io.h"
#include "src/base/time.h"
#include "src/confine/child.h"

#define ROUNDS_PER_S 8
#define SPOILED_ONE_IN 60
#define PATIENCE_MS 90000
#define DELIVERY_US 100000

typedef struct {
  guint8 *ram;
  gsize size;
  KpBootMarks marks;
  KpLink *link;
  GArray *switch_gpas; /* Of each thread's count, if they are stirred. */
  GRand *dice;         /* (nullable): to spoil with. */
  guint64 last_pointer;

  guint n_seconds;
  guint n_asked; /* Rounds and polls. */
  gint64 start_us;
  guint64 start_cpu_ns;
  guint n_surveys, n_spoiled;
  guint64 tasks, n_trips;

  KpBacklog *backlog; /* (nullable): for a replay, as are the rest. */
  KpCursor samples;
  guint64 samples_per_s;
  guint64 n_made, n_dropped, n_stacks, n_with_programs;
} Image;

static gboolean
read_ram (gpointer data, guint64 gpa, void *buffer, gsize size)
{
  const Image *self = data;
  const gboolean is_inside = gpa < self->size && size <= self->size - gpa;

  if (is_inside)
    memcpy (buffer, self->ram + gpa, size);
  else
    memset (buffer, 0, size);
  return is_inside;
}

static gboolean
find_range (gpointer data, guint64 gpa, guint64 *start_gpa, guint64 *end_gpa)
{
  *start_gpa = 0;
  *end_gpa = gpa < ((const Image *) data)->size ? ((const Image *) data)->size : 0;
  return *end_gpa != 0;
}

static void
ignore_layout (gpointer data, const KpGuestLayout *layout)
{
}

static void
spoil (Image *self, KpRamPiece piece)
{
  for (guint64 gpa = piece.gpa;
       piece.size % 8 == 0 && gpa < MIN (piece.gpa + piece.size, self->size); gpa += 8) {
    guint64 *word = (guint64 *) (self->ram + gpa);
    const guint64 pointer = *word;

    if (pointer < -KP_USER_END_GVA)
      continue;
    if (g_rand_int_range (self->dice, 0, SPOILED_ONE_IN) == 0) {
      *word = self->last_pointer;
      self->n_spoiled++;
    }
    self->last_pointer = pointer;
  }
}

static void
gather (gpointer data, const KpRamPiece *pieces, guint n_pieces, guint8 *bytes, guint8 *are_whole)
{
  Image *self = data;

  for (guint i = 0; i < n_pieces; bytes += pieces[i++].size) {
    if (self->dice != NULL)
      spoil (self, pieces[i]);
    are_whole[i] = read_ram (self, pieces[i].gpa, bytes, pieces[i].size);
  }
}

static void
find_switches (Image *self)
{
  const KpMachine machine = { read_ram, find_range, NULL, ignore_layout, self, gather };
  g_autoptr (KpKernel) kernel = kp_kernel_attach (&machine, &self->marks, NULL);
  const KpGuestLayout *guest = kp_kernel_get_layout (kernel);
  g_autoptr (KpGlance) glance = kp_glance_new (&machine, guest);
  g_autoptr (GArray) ids = NULL;
  KpTaskLayout layout;
  const KpTasks tasks = { kernel, guest, &layout, glance };

  if (!kp_task_layout_describe (&layout, kernel))
    errx (EXIT_FAILURE, "the image has no tasks");
  ids = kp_tasks_list (&tasks, &(gboolean){ 0 }, &(guint){ 0 });
  kp_tasks_look_up_all (&tasks, ids);
  for (guint i = 0; i < ids->len; i++) {
    const guint64 gpa =
        g_array_index (ids, KpTaskId, i).gva - guest->direct_map_gva + layout.task_sleeps;

    if (gpa < self->size)
      g_array_append_val (self->switch_gpas, gpa);
  }
}

static void
rename_everywhere (const Image *self, const char *name)
{
  g_autofree char *text = g_strconcat ("-", name, NULL);
  const gsize size = strlen (text) + 1;
  guint8 *end = self->ram + self->size;

  text[0] = '\0';
  for (guint8 *at = self->ram; (at = memmem (at, end - at, text, size)) != NULL; at += size - 1)
    at[1] = 'X';
}

static guint64
get_cpu_ns (void)
{
  return kp_children_get_cpu_times (KP_READER_NAME).named_ns;
}

/* A poll comes first and last. */
static void
add_next (Image *self, GByteArray *answer)
{
  const guint step = self->n_asked++;
  const gint64 due_us = self->start_us + (gint64) step * G_USEC_PER_SEC / (ROUNDS_PER_S + 1);

  if (step == 1) {
    self->start_us = g_get_monotonic_time ();
    self->start_cpu_ns = get_cpu_ns ();
    self->n_trips = self->tasks = 0;
  } else if (step > 1) {
    g_usleep (MAX (due_us - g_get_monotonic_time (), 25000));
  }
  for (guint i = 0; i < self->switch_gpas->len; i++)
    ++*(guint64 *) (self->ram + g_array_index (self->switch_gpas, guint64, i));
  if (step <= self->n_seconds * (ROUNDS_PER_S + 1))
    kp_message_add_sample (answer, &(KpGuestSample){ .kind = step % (ROUNDS_PER_S + 1) == 0
                                                                 ? KP_SAMPLE_POLL
                                                                 : KP_SAMPLE_ROUND });
}

static void
make_sample (Image *self)
{
  KpGuestSample sample;

  if (kp_cursor_remaining (&self->samples) == 0)
    self->samples.offset = 0;
  g_assert_true (kp_message_read_sample (&self->samples, &sample, NULL));
  self->n_dropped += !kp_backlog_add (self->backlog, 0, &sample);
}

/* Each sample is sent once before the clock starts, so that the guest's files have been read. */
static void
add_next_replayed (Image *self, GByteArray *answer)
{
  const guint64 n_in_all = self->samples_per_s * self->n_seconds;

  if (self->start_us == 0 && kp_cursor_remaining (&self->samples) > 0) {
    make_sample (self);
  } else if (self->start_us == 0) {
    self->start_us = g_get_monotonic_time ();
    self->start_cpu_ns = get_cpu_ns ();
    self->n_trips = self->n_stacks = self->n_with_programs = 0;
  }
  while (self->start_us != 0 && self->n_made < n_in_all) {
    const guint64 n_due =
        (g_get_monotonic_time () - self->start_us) * self->samples_per_s / G_USEC_PER_SEC;

    for (; self->n_made < MIN (n_due, n_in_all); self->n_made++)
      make_sample (self);
    if (kp_backlog_count (self->backlog) > 0)
      break;
    g_usleep (DELIVERY_US);
  }
  kp_backlog_send (self->backlog, answer);
}

static void
take_replayed_stack (Image *self, KpMessage *message, GArray *frames)
{
  gboolean has_program = FALSE;

  g_assert_true (kp_message_read_stack (&message->body, g_array_set_size (frames, 0), NULL));
  kp_backlog_pop (self->backlog, &(KpGuestSample){ 0 });
  for (guint i = 1; i < frames->len; i++)
    has_program |= g_array_index (frames, KpFrame, i).kind == KP_FRAME_CODE &&
                   g_array_index (frames, KpFrame, i).mapping.path != NULL &&
                   g_array_index (frames, KpFrame, i).layer == KP_LAYER_GUEST_USER;
  self->n_stacks++;
  self->n_with_programs += has_program;
}

static void
add_gathered (Image *self, KpCursor *body, GByteArray *answer)
{
  KpRamPiece pieces[KP_MAX_RAM_PIECES];
  const guint n_pieces = kp_cursor_remaining (body) / sizeof *pieces;
  gsize size = 0;

  g_assert_true (n_pieces <= KP_MAX_RAM_PIECES &&
                 kp_cursor_read_copy (body, pieces, n_pieces * sizeof *pieces, NULL));
  for (guint i = 0; i < n_pieces; i++)
    size += pieces[i].size;
  g_assert_cmpuint (size, <=, KP_MAX_READ_SIZE);
  g_byte_array_set_size (answer, size + n_pieces);
  gather (self, pieces, n_pieces, answer->data, answer->data + size);
}

static void
answer_question (Image *self, KpMessage *question)
{
  g_autoptr (GByteArray) answer = g_byte_array_new ();
  guint64 first = 0, second = 0;

  kp_cursor_read_varint (&question->body, &first, NULL);
  kp_cursor_read_varint (&question->body, &second, NULL);
  self->n_trips++;
  if (question->type == KP_MESSAGE_NEXT) {
    (self->backlog != NULL ? add_next_replayed : add_next) (self, answer);
  } else if (question->type == KP_MESSAGE_READ) {
    g_byte_array_set_size (answer, second + 1);
    answer->data[second] = read_ram (self, first, answer->data, second);
  } else if (question->type == KP_MESSAGE_GATHER) {
    add_gathered (self, &question->body, answer);
  } else if (question->type == KP_MESSAGE_RANGE) {
    kp_encode_u64 (answer, 0);
    kp_encode_u64 (answer, first < self->size ? self->size : 0);
  } else if (question->type == KP_MESSAGE_MARKS) {
    g_byte_array_append (answer, (const guint8 *) &self->marks, sizeof self->marks);
  }
  kp_link_queue (self->link, KP_MESSAGE_DONE, answer);
}

static void
take_message (Image *self, KpMessage *message, GArray *frames)
{
  KpGuestWaitRow wait;
  KpGap gap;

  if (message->type == KP_MESSAGE_HELLO) {
    kp_message_queue_config (self->link, &(KpReaderConfig){ .stacks = self->backlog != NULL
                                                                          ? KP_GUEST_STACKS_SEARCH
                                                                          : KP_GUEST_STACKS_AUTO,
                                                            .samples_tasks = TRUE });
  } else if (message->type == KP_MESSAGE_STACK && self->backlog != NULL) {
    take_replayed_stack (self, message, frames);
  } else if (message->type >= KP_MESSAGE_NEXT && message->type <= KP_MESSAGE_QEMU_GA) {
    answer_question (self, message);
  } else if (message->type == KP_MESSAGE_WAIT) {
    g_assert_true (kp_message_read_wait (&message->body, &wait, frames, NULL));
    self->tasks += wait.tasks;
  } else if (message->type == KP_MESSAGE_GAP && kp_message_read_gap (&message->body, &gap, NULL)) {
    printf ("gap %s: %s\n", gap.id, gap.summary);
  }
  self->n_surveys += message->type == KP_MESSAGE_SURVEY;
}

static void
serve (Image *self, const char *reader_path)
{
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  g_autoptr (GError) error = NULL;
  const GPid reader = kp_child_start (reader_path, (const char *const[]){ KP_READER_NAME, NULL },
                                      &self->link, &error);
  KpMessage message = { 0 };

  while (message.type != KP_MESSAGE_FINISHED) {
    if (reader == 0 ||
        !kp_link_receive (self->link, &message, kp_deadline_after (PATIENCE_MS), &error))
      errx (EXIT_FAILURE, "the reader stopped: %s", error->message);
    take_message (self, &message, frames);
  }
  g_free (kp_child_end (reader));
  printf ("surveys %u\nspoiled %u\ntasks %.1f\ntrips_per_s %.0f\npercent_of_a_core %.3f\n",
          self->n_surveys, self->n_spoiled, (double) self->tasks / KP_WHOLE_TASK / self->n_seconds,
          (double) self->n_trips / self->n_seconds,
          (double) (get_cpu_ns () - self->start_cpu_ns) / 1e7 / self->n_seconds);
  if (self->backlog != NULL)
    printf ("stacks %" G_GUINT64_FORMAT "\nwith_programs %" G_GUINT64_FORMAT
            "\ndropped %" G_GUINT64_FORMAT "\nlate_s %.2f\n",
            self->n_stacks, self->n_with_programs, self->n_dropped,
            (double) (g_get_monotonic_time () - self->start_us) / G_USEC_PER_SEC - self->n_seconds);
  kp_link_free (self->link);
}

int
main (int argc, char **argv)
{
  const int fd = argc >= 5 ? open (argv[2], O_RDONLY | O_CLOEXEC) : -1;
  const char *mode = argc > 5 ? argv[5] : "";
  g_autoptr (GArray) switch_gpas = g_array_new (FALSE, FALSE, sizeof (guint64));
  g_autoptr (GRand) dice = NULL;
  g_autoptr (GBytes) samples = NULL;
  struct stat status;
  Image image;

  if (fd < 0 || fstat (fd, &status) != 0)
    errx (2, "usage: survey-image READER IMAGE SYSCALL-ENTRY SECONDS [MODE]");
  image = (Image){ mmap (NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0),
                   status.st_size,
                   { g_ascii_strtoull (argv[3], NULL, 16) },
                   .switch_gpas = switch_gpas,
                   .n_seconds = g_ascii_strtoull (argv[4], NULL, 10) };
  if (image.ram == MAP_FAILED)
    err (EXIT_FAILURE, "%s", argv[2]);
  if (g_str_equal (mode, "stir") || g_str_equal (mode, "spoil"))
    find_switches (&image);
  if (g_str_equal (mode, "spoil") && argc > 6)
    image.dice = dice = g_rand_new_with_seed (g_ascii_strtoull (argv[6], NULL, 10));
  else if (g_str_equal (mode, "rename") && argc > 6)
    rename_everywhere (&image, argv[6]);
  if (g_str_equal (mode, "replay") && argc > 7 &&
      (samples = kp_file_load (argv[6], NULL)) != NULL) {
    image.backlog = kp_backlog_new ();
    image.samples = kp_cursor_for_bytes (samples);
    image.samples_per_s = g_ascii_strtoull (argv[7], NULL, 10);
  }
  serve (&image, argv[1]);
  kp_backlog_free (image.backlog);
  return EXIT_SUCCESS;
}
