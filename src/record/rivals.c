/* The tasks that ran while the VM waited for a CPU. A profile gets passed on, so it names only
 * those that have cost the VM a tenth of a CPU in some second. */
#include "src/record/subject.h"

#define NAMED_SHARE_DIVISOR 10

typedef struct {
  char name[16];
  KpRivalRow row;
} Rival;

typedef struct {
  KpRecordContext *context;
  GHashTable *names; /* Those that may be saved. */
  GHashTable *sums;  /* By name, since a build's compilers each live only for a moment. */
  GArray *rivals;
} Rivals;

static gpointer
open_subject (KpRecordContext *context)
{
  const Rivals self = { context, g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL),
                        g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL),
                        g_array_new (FALSE, FALSE, sizeof (Rival)) };

  return g_memdup2 (&self, sizeof self);
}

static void
feed (gpointer data, const KpInput *input)
{
  const Rivals *self = data;
  Rival rival;
  gsize sum_ns;

  if (!self->context->has_begun)
    return;
  kp_input_read_row (input, &rival.row, sizeof rival.row);
  g_strlcpy (rival.name, kp_input_get_text (input, 0), sizeof rival.name);
  g_array_append_val (self->rivals, rival);
  sum_ns = GPOINTER_TO_SIZE (g_hash_table_lookup (self->sums, rival.name)) + rival.row.waited_ns;
  g_hash_table_insert (self->sums, g_strdup (rival.name), GSIZE_TO_POINTER (sum_ns));
}

static void
write_rival (const Rivals *self, const char *name, guint64 pid, guint64 waited_ns)
{
  if (waited_ns > 0)
    kp_writer_add_tally (self->context->writer, NULL, &(KpTallyKey){ KP_TALLY_RIVAL, name, pid },
                         &(KpHistogram){ .sum = waited_ns });
}

static void
mark (gpointer data)
{
  const Rivals *self = data;
  const guint64 span_ns = MAX (self->context->to_ns - self->context->from_ns, KP_NS_PER_S);
  guint64 others_ns = 0;

  for (guint i = 0; i < self->rivals->len; i++) {
    const Rival *rival = &g_array_index (self->rivals, Rival, i);

    if (GPOINTER_TO_SIZE (g_hash_table_lookup (self->sums, rival->name)) >=
        span_ns / NAMED_SHARE_DIVISOR)
      g_hash_table_add (self->names, g_strdup (rival->name));
    if (rival->row.is_own || kp_rival_is_profiler (rival->name) ||
        g_hash_table_contains (self->names, rival->name))
      write_rival (self, rival->name, rival->row.pid, rival->row.waited_ns);
    else
      others_ns += rival->row.waited_ns;
  }
  write_rival (self, KP_RIVAL_OTHERS, 0, others_ns);
  g_array_set_size (self->rivals, 0);
  g_hash_table_remove_all (self->sums);
}

static void
close_subject (gpointer data)
{
  Rivals *self = data;

  g_array_unref (self->rivals);
  g_hash_table_unref (self->sums);
  g_hash_table_unref (self->names);
  g_free (self);
}

const KpSubject kp_rivals_subject = { open_subject, feed, mark, close_subject };
