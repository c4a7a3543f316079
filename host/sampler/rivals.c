#include "host/sampler/rivals.h"

#include "host/sampler/bpf/schedule-abi.h"
#include "src/base/time.h"

#define NAMED_SHARE_DIVISOR 10

typedef struct {
  char name[sizeof ((KpRivalKey *) NULL)->name + 1];
  guint32 pid;
  guint64 waited_ns;
} Rival;

struct _KpRivals {
  KpSession *session;
  const struct bpf_map *map;
  GHashTable *names; /* Those that may be saved. */
  GArray *rivals;    /* Of this tick. */
  guint64 now_ns;
};

KpRivals *
kp_rivals_new (KpSession *session, const struct bpf_map *map)
{
  KpRivals *self = g_new (KpRivals, 1);

  *self = (KpRivals){ session, map, g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL),
                      g_array_new (FALSE, FALSE, sizeof (Rival)) };
  g_hash_table_add (self->names, g_strdup (KP_RIVAL_PROFILER));
  return self;
}

void
kp_rivals_free (KpRivals *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->names);
  g_array_unref (self->rivals);
  g_free (self);
}

static void
take_rival (gpointer data, const void *key, const void *value)
{
  const KpRivals *self = data;
  const KpRivalKey *task = key;
  Rival rival = { .pid = task->pid, .waited_ns = *(const guint64 *) value };

  memcpy (rival.name, task->name, sizeof task->name);
  kp_bpf_map_delete (self->map, key);
  g_array_append_val (self->rivals, rival);
}

/* Namesakes count together, since a build's compilers each live only for a moment. */
static void
admit_costly_names (KpRivals *self, guint64 least_ns)
{
  g_autoptr (GHashTable) sums = g_hash_table_new (g_str_hash, g_str_equal);

  for (guint i = 0; i < self->rivals->len; i++) {
    Rival *rival = &g_array_index (self->rivals, Rival, i);
    const gsize sum_ns =
        GPOINTER_TO_SIZE (g_hash_table_lookup (sums, rival->name)) + rival->waited_ns;

    g_hash_table_insert (sums, rival->name, GSIZE_TO_POINTER (sum_ns));
    if (sum_ns >= least_ns)
      g_hash_table_add (self->names, g_strdup (rival->name));
  }
}

static void
add_row (const KpRivals *self, const char *name, guint32 pid, guint64 waited_ns)
{
  kp_writer_add_tally (self->session->writer, NULL, &(KpTallyKey){ KP_TALLY_RIVAL, name, pid },
                       &(KpHistogram){ .sum = waited_ns });
}

void
kp_rivals_tick (KpRivals *self, guint64 now_ns)
{
  const gboolean is_first = self->now_ns == 0;
  const guint64 span_ns = kp_take_gain (now_ns, &self->now_ns);
  guint64 others_ns = 0;

  g_array_set_size (self->rivals, 0);
  kp_bpf_map_foreach (self->map, take_rival, self);
  if (is_first)
    return;
  admit_costly_names (self, MAX (span_ns, KP_NS_PER_S) / NAMED_SHARE_DIVISOR);
  for (guint i = 0; i < self->rivals->len; i++) {
    const Rival *rival = &g_array_index (self->rivals, Rival, i);
    const gboolean is_own = (pid_t) rival->pid == kp_vm_get_pid (self->session->vm);

    if (is_own || g_hash_table_contains (self->names, rival->name))
      add_row (self, rival->name, rival->pid, rival->waited_ns);
    else
      others_ns += rival->waited_ns;
  }
  if (others_ns > 0)
    add_row (self, KP_RIVAL_OTHERS, 0, others_ns);
}
