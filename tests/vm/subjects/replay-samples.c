/* Gives the real guest reader the samples that sample-reader has noted of a guest, round and round,
 * through a recording's backlog. It prints how the reader kept up.
 *
 *   replay-samples READER IMAGE SYSCALL-ENTRY SECONDS SAMPLES PER-SECOND */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "kvm/probe/backlog.h"
#include "src/base/file.h"
#include "tests/vm/subjects/ram-image.h"

#define DELIVERY_US 100000

typedef struct {
  RamImage image;
  KpBacklog *backlog;
  KpCursor samples;
  guint64 samples_per_s;
  guint64 n_made, n_dropped, n_stacks, n_with_programs;
} Replay;

static void
make_sample (Replay *self)
{
  KpGuestSample sample;

  if (kp_cursor_remaining (&self->samples) == 0)
    self->samples.offset = 0;
  g_assert_true (kp_message_read_sample (&self->samples, &sample, NULL));
  self->n_dropped += !kp_backlog_add (self->backlog, 0, &sample);
}

/* Each sample is sent once before the clock starts, so that the guest's files have been read. */
static void
add_next (RamImage *image, GByteArray *answer)
{
  Replay *self = (Replay *) image;
  const guint64 n_in_all = self->samples_per_s * image->n_seconds;

  if (image->start_us == 0 && kp_cursor_remaining (&self->samples) > 0) {
    make_sample (self);
  } else if (image->start_us == 0) {
    ram_image_start_clock (image);
    self->n_stacks = self->n_with_programs = 0;
  }
  while (image->start_us != 0 && self->n_made < n_in_all) {
    const guint64 n_due =
        (g_get_monotonic_time () - image->start_us) * self->samples_per_s / G_USEC_PER_SEC;

    for (; self->n_made < MIN (n_due, n_in_all); self->n_made++)
      make_sample (self);
    if (kp_backlog_count (self->backlog) > 0)
      break;
    g_usleep (DELIVERY_US);
  }
  kp_backlog_send (self->backlog, answer);
}

static void
take_stack (RamImage *image, KpMessage *message, GArray *frames)
{
  Replay *self = (Replay *) image;
  gboolean has_program = FALSE;

  if (message->type != KP_MESSAGE_STACK)
    return;
  g_assert_true (kp_message_read_stack (&message->body, g_array_set_size (frames, 0), NULL));
  kp_backlog_pop (self->backlog, &(KpGuestSample){ 0 });
  for (guint i = 1; i < frames->len; i++)
    has_program |= g_array_index (frames, KpFrame, i).kind == KP_FRAME_CODE &&
                   g_array_index (frames, KpFrame, i).mapping.path != NULL &&
                   g_array_index (frames, KpFrame, i).layer == KP_LAYER_GUEST_USER;
  self->n_stacks++;
  self->n_with_programs += has_program;
}

int
main (int argc, char **argv)
{
  g_autoptr (GBytes) samples = argc == 7 ? kp_file_load (argv[5], NULL) : NULL;
  Replay self;

  if (samples == NULL)
    errx (2, "usage: replay-samples READER IMAGE SYSCALL-ENTRY SECONDS SAMPLES PER-SECOND");
  self = (Replay){ { add_next, take_stack },
                   kp_backlog_new (),
                   kp_cursor_for_bytes (samples),
                   g_ascii_strtoull (argv[6], NULL, 10) };
  ram_image_open (&self.image, argv + 2);
  ram_image_serve (&self.image, argv[1], KP_GUEST_STACKS_SEARCH);
  printf ("stacks %" G_GUINT64_FORMAT "\nwith_programs %" G_GUINT64_FORMAT
          "\ndropped %" G_GUINT64_FORMAT "\nlate_s %.2f\n",
          self.n_stacks, self.n_with_programs, self.n_dropped,
          (double) (g_get_monotonic_time () - self.image.start_us) / G_USEC_PER_SEC -
              self.image.n_seconds);
  kp_backlog_free (self.backlog);
  return EXIT_SUCCESS;
}
