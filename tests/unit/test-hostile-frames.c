/* A guest that never shows the same stack twice must not make the recorder grow. */
#include <fcntl.h>

#include "src/base/fd.h"
#include "src/profile/writer.h"
#include "tests/unit/caps.h"

#define DEPTH 100

typedef struct {
  guint n_stacks;
  guint n_offsets;
  guint name_size;
} Flood;

static gboolean
discard (gpointer data, GBytes *piece, guint64 time_ns, GError **error)
{
  return TRUE;
}

static void
test_flood (gconstpointer data)
{
  const Flood *flood = data;
  g_autoptr (KpWriter) writer = kp_writer_new ((KpSink){ discard });
  g_autoptr (GRand) rand = g_rand_new_with_seed (1);
  g_autofree char *text = g_strnfill (flood->name_size, 'a');

  if (KP_SANITIZED) {
    g_test_skip ("needs a cap on memory");
    return;
  }
  for (guint i = 0; i < flood->n_stacks; i++) {
    g_autoptr (GPtrArray) names = g_ptr_array_new_with_free_func (g_free);
    KpFrame frames[DEPTH];

    for (guint depth = 0; depth < DEPTH; depth++) {
      const guint offset = g_rand_int (rand) % flood->n_offsets;

      g_ptr_array_add (names, g_strdup_printf ("%u%s", offset, text));
      frames[depth] = (KpFrame){ .name = g_ptr_array_index (names, depth), .offset = offset };
    }
    kp_writer_add_stack (writer, frames, DEPTH);
    g_assert_true (!kp_writer_is_full (writer) || kp_writer_flush (writer, i, NULL));
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  cap_resources (256, 60);
  g_test_add_data_func ("/hostile-frames/endless-stacks", &(Flood){ 80000, 100, 0 }, test_flood);
  g_test_add_data_func ("/hostile-frames/endless-frames", &(Flood){ 25000, G_MAXUINT, 0 },
                        test_flood);
  g_test_add_data_func ("/hostile-frames/endless-text", &(Flood){ 1000, G_MAXUINT, 4000 },
                        test_flood);
  return g_test_run ();
}
