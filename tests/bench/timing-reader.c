/* Makes of the guest reader one that notes a line for each stack: its CPU time in nanoseconds, how
 * many of its frames are a program's, how many the kernel's, and how many are at a new place. */
#include "kvm/reader/stacker.h"
#include "src/base/time.h"
#include "tests/vm/grader/notes.h"

DECLARE_WRAPPED (kp_stacker_build);
DECLARE_WRAPPED (kp_kernel_update);

/* What the present stack has spent on the reader's regular look at the kernel's modules. */
static gint64 update_ns;

static guint
count_frames (const GArray *frames, KpLayer layer)
{
  guint n_frames = 0;

  for (guint i = 0; i < frames->len; i++) {
    const KpFrame *frame = &g_array_index (frames, KpFrame, i);

    n_frames += frame->kind == KP_FRAME_CODE && frame->layer == layer;
  }
  return n_frames;
}

/* Returns: how many of them no earlier stack had. */
static guint
note_places (const GArray *frames)
{
  static GHashTable *seen;
  guint n_new = 0;

  if (seen == NULL)
    seen = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  for (guint i = 0; i < frames->len; i++) {
    const KpFrame *frame = &g_array_index (frames, KpFrame, i);

    if (frame->kind == KP_FRAME_CODE && frame->mapping.path != NULL)
      n_new += g_hash_table_add (
          seen, g_strdup_printf ("%s %" G_GINT64_MODIFIER "x", frame->mapping.path, frame->offset));
  }
  return n_new;
}

static gint64
read_cpu_ns (void)
{
  return (gint64) kp_read_clock_ns (CLOCK_THREAD_CPUTIME_ID);
}

gboolean
wrap_kp_kernel_update (KpKernel *self, gboolean thoroughly)
{
  const gint64 start_ns = read_cpu_ns ();
  const gboolean has_changed = real_kp_kernel_update (self, thoroughly);

  update_ns += read_cpu_ns () - start_ns;
  return has_changed;
}

void
wrap_kp_stacker_build (KpStacker *self, const KpGuestSample *sample, GArray *frames)
{
  /* Reading this clock is a system call, whose own time would flatter the ratio. */
  const gint64 idle_ns = read_cpu_ns (), start_ns = read_cpu_ns ();
  g_autofree char *line = NULL;
  gint64 cost_ns;

  update_ns = 0;
  real_kp_stacker_build (self, sample, frames);
  cost_ns = read_cpu_ns () - start_ns - (start_ns - idle_ns) - update_ns;
  line = g_strdup_printf ("%" G_GINT64_FORMAT " %u %u %u\n", cost_ns,
                          count_frames (frames, KP_LAYER_GUEST_USER),
                          count_frames (frames, KP_LAYER_GUEST_KERNEL), note_places (frames));
  notes_append (line, strlen (line));
}
