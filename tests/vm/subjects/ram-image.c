#include "tests/vm/subjects/ram-image.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/encode.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/io.h"
#include "src/confine/child.h"

#define PATIENCE_MS 90000

void
ram_image_open (RamImage *self, char **args)
{
  kp_autofd int fd = kp_file_open_regular (args[0], NULL);
  GBytes *ram = fd >= 0 ? kp_file_map (fd, TRUE) : NULL;

  if (ram == NULL)
    err (EXIT_FAILURE, "%s", args[0]);
  self->ram = (guint8 *) g_bytes_get_data (ram, &self->size);
  self->marks = (KpBootMarks){ g_ascii_strtoull (args[1], NULL, 16) };
  self->n_seconds = g_ascii_strtoull (args[2], NULL, 10);
}

static gboolean
read_ram (gpointer data, guint64 gpa, void *buffer, gsize size)
{
  const RamImage *self = data;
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
  *end_gpa = gpa < ((const RamImage *) data)->size ? ((const RamImage *) data)->size : 0;
  return *end_gpa != 0;
}

static void
ignore_layout (gpointer data, const KpGuestLayout *layout)
{
}

static void
gather (gpointer data, const KpRamPiece *pieces, guint n_pieces, guint8 *bytes, guint8 *are_whole)
{
  RamImage *self = data;

  for (guint i = 0; i < n_pieces; bytes += pieces[i++].size) {
    if (self->before_gathering != NULL)
      self->before_gathering (self, pieces[i]);
    are_whole[i] = read_ram (self, pieces[i].gpa, bytes, pieces[i].size);
  }
}

KpMachine
ram_image_get_machine (RamImage *self)
{
  return (KpMachine){ read_ram, find_range, NULL, ignore_layout, self, gather };
}

static guint64
get_cpu_ns (void)
{
  return kp_children_get_cpu_times (KP_READER_NAME).named_ns;
}

void
ram_image_start_clock (RamImage *self)
{
  self->start_us = g_get_monotonic_time ();
  self->start_cpu_ns = get_cpu_ns ();
  self->n_trips = 0;
}

static void
add_gathered (RamImage *self, KpCursor *body, GByteArray *answer)
{
  KpRamPiece pieces[KP_MAX_RAM_PIECES] = { 0 };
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
answer_question (RamImage *self, KpMessage *question)
{
  g_autoptr (GByteArray) answer = g_byte_array_new ();
  guint64 first = 0, second = 0;

  kp_cursor_read_varint (&question->body, &first, NULL);
  kp_cursor_read_varint (&question->body, &second, NULL);
  self->n_trips++;
  if (question->type == KP_MESSAGE_NEXT) {
    self->add_next (self, answer);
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

void
ram_image_serve (RamImage *self, const char *reader_path, KpGuestStacks stacks)
{
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  g_autoptr (GError) error = NULL;
  const GPid reader = kp_child_start (reader_path, (const char *const[]){ KP_READER_NAME, NULL },
                                      &self->link, &error);
  KpMessage message = { 0 };
  KpGap gap;

  while (message.type != KP_MESSAGE_FINISHED) {
    if (reader == 0 ||
        !kp_link_receive (self->link, &message, kp_deadline_after (PATIENCE_MS), &error))
      errx (EXIT_FAILURE, "the reader stopped: %s", error->message);
    if (message.type == KP_MESSAGE_HELLO)
      kp_message_queue_config (self->link,
                               &(KpReaderConfig){ .stacks = stacks, .samples_tasks = TRUE });
    else if (message.type >= KP_MESSAGE_NEXT && message.type <= KP_MESSAGE_QEMU_GA)
      answer_question (self, &message);
    else if (message.type == KP_MESSAGE_GAP && kp_message_read_gap (&message.body, &gap, NULL))
      printf ("gap %s: %s\n", gap.id, gap.summary);
    else
      self->take (self, &message, frames);
  }
  g_free (kp_child_end (reader));
  printf ("trips_per_s %.0f\npercent_of_a_core %.3f\n", (double) self->n_trips / self->n_seconds,
          (double) (get_cpu_ns () - self->start_cpu_ns) / 1e7 / self->n_seconds);
  kp_link_free (self->link);
}
