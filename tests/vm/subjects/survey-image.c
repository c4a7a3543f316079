/* Has the real guest reader survey the tasks in a saved image of a guest's RAM, at the pace of a
 * recording. It prints what the reader found.
 *
 *   survey-image READER IMAGE SYSCALL-ENTRY SECONDS [stir | spoil SEED | rename NAME]
 *
 * With stir, every thread seems to have run between any two rounds. With spoil, the pointers that
 * the reader follows also keep being swapped for others. With rename, the kernel's types lack that
 * name. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/vm/subjects/ram-image.h"

#define ROUNDS_PER_S 8
#define SPOILED_ONE_IN 60

typedef struct {
  RamImage image;
  GArray *switch_gpas; /* Of each thread's count, if they are stirred. */
  GRand *dice;         /* (nullable): to spoil with. */
  guint64 last_pointer;
  guint n_asked; /* Rounds and polls. */
  guint n_surveys, n_spoiled;
  guint64 tasks;
} Survey;

static void
spoil (RamImage *image, KpRamPiece piece)
{
  Survey *self = (Survey *) image;

  for (guint64 gpa = piece.gpa;
       piece.size % 8 == 0 && gpa < MIN (piece.gpa + piece.size, image->size); gpa += 8) {
    guint64 *word = (guint64 *) (image->ram + gpa);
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
find_switches (Survey *self)
{
  const KpMachine machine = ram_image_get_machine (&self->image);
  g_autoptr (KpKernel) kernel = kp_kernel_attach (&machine, &self->image.marks, NULL);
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

    if (gpa < self->image.size)
      g_array_append_val (self->switch_gpas, gpa);
  }
}

static void
rename_everywhere (const RamImage *image, const char *name)
{
  g_autofree char *text = g_strconcat ("-", name, NULL);
  const gsize size = strlen (text) + 1;
  guint8 *end = image->ram + image->size;

  text[0] = '\0';
  for (guint8 *at = image->ram; (at = memmem (at, end - at, text, size)) != NULL; at += size - 1)
    at[1] = 'X';
}

/* A poll comes first and last. */
static void
add_next (RamImage *image, GByteArray *answer)
{
  Survey *self = (Survey *) image;
  const guint step = self->n_asked++;
  const gint64 due_us = image->start_us + (gint64) step * G_USEC_PER_SEC / (ROUNDS_PER_S + 1);

  if (step == 1) {
    ram_image_start_clock (image);
    self->tasks = 0;
  } else if (step > 1) {
    g_usleep (MAX (due_us - g_get_monotonic_time (), 25000));
  }
  for (guint i = 0; i < self->switch_gpas->len; i++)
    ++*(guint64 *) (image->ram + g_array_index (self->switch_gpas, guint64, i));
  if (step <= image->n_seconds * (ROUNDS_PER_S + 1))
    kp_message_add_sample (answer, &(KpGuestSample){ .kind = step % (ROUNDS_PER_S + 1) == 0
                                                                 ? KP_SAMPLE_POLL
                                                                 : KP_SAMPLE_ROUND });
}

static void
take_message (RamImage *image, KpMessage *message, GArray *frames)
{
  Survey *self = (Survey *) image;
  KpGuestWaitRow wait;

  if (message->type == KP_MESSAGE_WAIT) {
    g_assert_true (kp_message_read_wait (&message->body, &wait, frames, NULL));
    self->tasks += wait.tasks;
  }
  self->n_surveys += message->type == KP_MESSAGE_SURVEY;
}

int
main (int argc, char **argv)
{
  const char *mode = argc > 5 ? argv[5] : "";
  g_autoptr (GArray) switch_gpas = g_array_new (FALSE, FALSE, sizeof (guint64));
  g_autoptr (GRand) dice = NULL;
  Survey self = { { add_next, take_message }, switch_gpas };

  if (argc < 5)
    errx (2, "usage: survey-image READER IMAGE SYSCALL-ENTRY SECONDS [MODE]");
  ram_image_open (&self.image, argv + 2);
  if (g_str_equal (mode, "stir") || g_str_equal (mode, "spoil"))
    find_switches (&self);
  if (g_str_equal (mode, "spoil") && argc > 6) {
    self.dice = dice = g_rand_new_with_seed (g_ascii_strtoull (argv[6], NULL, 10));
    self.image.before_gathering = spoil;
  } else if (g_str_equal (mode, "rename") && argc > 6) {
    rename_everywhere (&self.image, argv[6]);
  }
  ram_image_serve (&self.image, argv[1], KP_GUEST_STACKS_AUTO);
  printf ("surveys %u\nspoiled %u\ntasks %.1f\n", self.n_surveys, self.n_spoiled,
          (double) self.tasks / KP_WHOLE_TASK / self.image.n_seconds);
  return EXIT_SUCCESS;
}
