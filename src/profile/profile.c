#include "src/profile/profile.h"

#include "src/base/search.h"
#include "src/base/text.h"
#include "src/base/time.h"
#include "src/profile/facts.h"

struct _KpProfile {
  GStringChunk *strings;
  const char *path;
  KpStackTable *stacks;
  guint64 duration_ns;
  GArray *chunks;
  KpSpan loaded_range;
  guint64 grain_ns;
  guint excluded_layers;
  GTree *facts;
  GArray *gaps;
  GArray *threads;
  GHashTable *gap_positions;    /* By id, counting from 1. */
  GHashTable *thread_positions; /* Likewise. */
  GArray *events;
  GArray *tallies;
  GArray *spells;
  GHashTable *advice; /* By KpFrame. */
};

static void
clear_tally (gpointer data)
{
  g_free ((gpointer) ((KpTally *) data)->buckets);
}

void
kp_tally_add_to (const KpTally *self, KpHistogram *total)
{
  total->count += self->count;
  total->sum += self->sum;
  for (guint i = 0; i < self->n_buckets; i++)
    total->buckets[self->first_bucket + i] += self->buckets[i];
}

KpProfile *
kp_profile_new (void)
{
  KpProfile *self = g_new0 (KpProfile, 1);

  self->strings = g_string_chunk_new (4096);
  self->stacks = kp_stack_table_new ();
  self->facts = g_tree_new ((GCompareFunc) g_strcmp0);
  self->chunks = g_array_new (FALSE, FALSE, sizeof (KpSpan));
  self->loaded_range.to_ns = G_MAXUINT64;
  self->gaps = g_array_new (FALSE, FALSE, sizeof (KpGap));
  self->threads = g_array_new (FALSE, FALSE, sizeof (KpThread));
  self->gap_positions = g_hash_table_new (NULL, NULL);
  self->thread_positions = g_hash_table_new (NULL, NULL);
  self->events = g_array_new (FALSE, FALSE, sizeof (KpEvent));
  self->tallies = g_array_new (FALSE, FALSE, sizeof (KpTally));
  self->spells = g_array_new (FALSE, FALSE, sizeof (KpSpell));
  self->advice = g_hash_table_new_full (kp_frame_hash_file, kp_frames_share_file, g_free, g_free);
  g_array_set_clear_func (self->tallies, clear_tally);
  return self;
}

void
kp_profile_free (KpProfile *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->advice);
  g_array_unref (self->spells);
  g_array_unref (self->tallies);
  g_array_unref (self->events);
  g_hash_table_unref (self->thread_positions);
  g_hash_table_unref (self->gap_positions);
  g_array_unref (self->threads);
  g_array_unref (self->gaps);
  g_array_unref (self->chunks);
  g_tree_unref (self->facts);
  kp_stack_table_free (self->stacks);
  g_string_chunk_free (self->strings);
  g_free (self);
}

/* Equal strings get one address. */
static char *
keep (KpProfile *self, const char *text)
{
  return g_string_chunk_insert_const (self->strings, text);
}

/* Returns: the index in @array that belongs to @id, appending an element if @id is new. */
static guint
claim_index (GArray *array, GHashTable *positions, gpointer id)
{
  const guint position = GPOINTER_TO_UINT (g_hash_table_lookup (positions, id));

  if (position > 0)
    return position - 1;
  g_array_set_size (array, array->len + 1);
  g_hash_table_insert (positions, id, GUINT_TO_POINTER (array->len));
  return array->len - 1;
}

KpStackTable *
kp_profile_get_stacks (const KpProfile *self)
{
  return self->stacks;
}

void
kp_profile_replace_stacks (KpProfile *self, KpStackTable *stacks, const KpStackId *ids)
{
  for (guint i = 0; i < self->events->len; i++) {
    KpStackId *stack = &g_array_index (self->events, KpEvent, i).stack;

    *stack = ids[*stack];
  }
  for (guint i = 0; i < self->tallies->len; i++) {
    KpStackId *stack = &g_array_index (self->tallies, KpTally, i).key.stack;

    *stack = ids[*stack];
  }
  for (guint i = 0; i < self->spells->len; i++) {
    KpSpell *spell = &g_array_index (self->spells, KpSpell, i);

    spell->stack = ids[spell->stack];
    spell->holder_stack = ids[spell->holder_stack];
  }
  kp_stack_table_free (self->stacks);
  self->stacks = stacks;
}

void
kp_profile_set_advice (KpProfile *self, const KpFrame *frame, const KpAdvice *advice)
{
  const KpAdvice kept = { keep (self, advice->remedy),
                          kp_text_keep (self->strings, advice->command), advice->is_fetchable,
                          kp_text_keep (self->strings, advice->server) };
  KpFrame *key = g_memdup2 (frame, sizeof *frame);

  kp_frame_keep_strings (key, self->strings);
  g_hash_table_insert (self->advice, key, g_memdup2 (&kept, sizeof kept));
}

const KpAdvice *
kp_profile_get_advice (const KpProfile *self, const KpFrame *frame)
{
  return g_hash_table_lookup (self->advice, frame);
}

guint64
kp_profile_get_duration_ns (const KpProfile *self)
{
  return self->duration_ns;
}

void
kp_profile_extend_to (KpProfile *self, guint64 time_ns)
{
  self->duration_ns = MAX (self->duration_ns, time_ns);
}

void
kp_profile_add_chunk (KpProfile *self, KpSpan span)
{
  const KpSpan added = kp_span_clip (span, (KpSpan){ self->duration_ns, G_MAXUINT64 });

  if (kp_span_length (added) > 0)
    g_array_append_val (self->chunks, added);
  kp_profile_extend_to (self, span.to_ns);
}

guint64
kp_profile_count_skipped_ns (const KpProfile *self, KpSpan range)
{
  guint64 skipped_ns = 0, end_ns = 0;

  for (guint i = 0; i < self->chunks->len; i++) {
    const KpSpan chunk = g_array_index (self->chunks, KpSpan, i);

    skipped_ns += kp_span_length (kp_span_clip ((KpSpan){ end_ns, chunk.from_ns }, range));
    end_ns = chunk.to_ns;
  }
  return skipped_ns;
}

const GArray *
kp_profile_get_chunks (const KpProfile *self)
{
  return self->chunks;
}

KpSpan
kp_profile_find_chunk (const KpProfile *self, guint64 time_ns)
{
  const KpSpan *chunks = (const KpSpan *) self->chunks->data;
  const guint n_past = kp_array_count_up_to (self->chunks, KpSpan, to_ns, time_ns);

  if (n_past < self->chunks->len && chunks[n_past].from_ns <= time_ns)
    return chunks[n_past];
  return (KpSpan){ time_ns, time_ns };
}

void
kp_profile_set_loaded (KpProfile *self, KpSpan range, guint64 grain_ns)
{
  self->loaded_range = range;
  self->grain_ns = grain_ns;
}

KpSpan
kp_profile_get_loaded_range (const KpProfile *self)
{
  return self->loaded_range;
}

guint64
kp_profile_get_grain_ns (const KpProfile *self)
{
  return self->grain_ns;
}

void
kp_profile_set_fact (KpProfile *self, const char *key, const char *value)
{
  if (value != NULL)
    g_tree_insert (self->facts, keep (self, key), keep (self, value));
  else
    g_tree_remove (self->facts, key);
}

void
kp_profile_set_gap (KpProfile *self, const KpGap *gap)
{
  char *id = keep (self, gap->id);
  const guint index = claim_index (self->gaps, self->gap_positions, id);

  g_array_index (self->gaps, KpGap, index) =
      (KpGap){ id, keep (self, gap->summary), keep (self, gap->remedy) };
  if (gap->summary[0] != '\0')
    return;

  /* The last takes its place, so that no file can make this slow. */
  g_hash_table_insert (self->gap_positions,
                       (gpointer) g_array_index (self->gaps, KpGap, self->gaps->len - 1).id,
                       GUINT_TO_POINTER (index + 1));
  g_hash_table_remove (self->gap_positions, id);
  g_array_remove_index_fast (self->gaps, index);
}

void
kp_profile_set_gap_printf (KpProfile *self, const char *id, const char *remedy,
                           const char *summary_format, ...)
{
  g_autofree char *summary = NULL;
  va_list args;

  va_start (args, summary_format);
  summary = g_strdup_vprintf (summary_format, args);
  va_end (args);
  kp_profile_set_gap (self, &(KpGap){ id, summary, remedy });
}

void
kp_profile_set_thread (KpProfile *self, const KpThread *thread)
{
  const guint index =
      claim_index (self->threads, self->thread_positions, GUINT_TO_POINTER (thread->id));
  KpThread *kept = &g_array_index (self->threads, KpThread, index);

  *kept = *thread;
  kept->name = keep (self, thread->name);
  kept->label = NULL;
}

void
kp_profile_label_threads (KpProfile *self)
{
  g_autoptr (GHashTable) first_by_name = g_hash_table_new (g_str_hash, g_str_equal);
  g_autoptr (GHashTable) shared_names = g_hash_table_new (g_str_hash, g_str_equal);

  for (guint i = 0; i < self->threads->len; i++) {
    KpThread *thread = &g_array_index (self->threads, KpThread, i);
    const KpThread *first = g_hash_table_lookup (first_by_name, thread->name);

    if (first == NULL)
      g_hash_table_insert (first_by_name, (gpointer) thread->name, thread);
    else if (!kp_thread_is_namesake (first, thread))
      g_hash_table_add (shared_names, (gpointer) thread->name);
  }
  for (guint i = 0; i < self->threads->len; i++) {
    KpThread *thread = &g_array_index (self->threads, KpThread, i);

    if (g_hash_table_contains (shared_names, thread->name)) {
      const char *role = kp_role_name (thread->role);
      g_autofree char *label = kp_thread_stands_alone (thread)
                                   ? g_strdup_printf ("%s (%s %u)", thread->name, role, thread->tid)
                                   : g_strdup_printf ("%s (%s)", thread->name, role);

      thread->label = keep (self, label);
    }
  }
}

void
kp_profile_set_path (KpProfile *self, const char *path)
{
  self->path = keep (self, path);
}

const char *
kp_profile_get_path (const KpProfile *self)
{
  return self->path;
}

void
kp_profile_add_event (KpProfile *self, const KpEvent *event)
{
  g_array_append_vals (self->events, event, 1);
}

void
kp_profile_add_tally (KpProfile *self, const KpTally *tally)
{
  KpTally kept = *tally;

  kept.key.name = keep (self, tally->key.name);
  kept.key.label = keep (self, tally->key.label);
  kept.buckets = g_memdup2 (tally->buckets, tally->n_buckets * sizeof *tally->buckets);
  g_array_append_val (self->tallies, kept);
}

void
kp_profile_add_spell (KpProfile *self, const KpSpell *spell)
{
  KpSpell kept = *spell;

  kept.label = spell->label != NULL ? keep (self, spell->label) : NULL;
  g_array_append_val (self->spells, kept);
}

const char *
kp_profile_get_fact (const KpProfile *self, const char *key)
{
  return g_tree_lookup (self->facts, key);
}

const char *
kp_profile_get_disk_fact (const KpProfile *self, guint disk, const char *key)
{
  g_autofree char *whole_key = g_strdup_printf (KP_FACT_DISK_FORMAT, disk, key);

  return kp_profile_get_fact (self, whole_key);
}

const char *
kp_profile_get_nic_fact (const KpProfile *self, guint nic, const char *key)
{
  g_autofree char *whole_key = g_strdup_printf (KP_FACT_NIC_FORMAT, nic, key);

  return kp_profile_get_fact (self, whole_key);
}

const char *
kp_profile_get_cgroup_fact (const KpProfile *self, guint cgroup, const char *key)
{
  g_autofree char *whole_key = g_strdup_printf (KP_FACT_CGROUP_FORMAT, cgroup, key);

  return kp_profile_get_fact (self, whole_key);
}

const char *
kp_profile_get_neighbour (const KpProfile *self, guint64 pid)
{
  g_autofree char *key = g_strdup_printf (KP_FACT_NEIGHBOUR_FORMAT, pid);

  return kp_profile_get_fact (self, key);
}

gboolean
kp_profile_parks_only_when_paused (const KpProfile *self)
{
  return kp_profile_get_fact (self, KP_FACT_EXITS) != NULL &&
         g_strcmp0 (kp_profile_get_fact (self, KP_FACT_IRQCHIP), "off") != 0;
}

guint64
kp_profile_get_wall_start_ns (const KpProfile *self)
{
  const char *text = kp_profile_get_fact (self, KP_FACT_STARTED);
  g_autoptr (GDateTime) time = text != NULL ? g_date_time_new_from_iso8601 (text, NULL) : NULL;

  return time != NULL ? MAX (g_date_time_to_unix (time), 0) * KP_NS_PER_S : 0;
}

gboolean
kp_profile_is_imported (const KpProfile *self)
{
  return kp_profile_get_fact (self, KP_FACT_EVENT) != NULL;
}

gboolean
kp_profile_weighs_time (const KpProfile *self)
{
  return kp_profile_get_fact (self, KP_FACT_WEIGHT) == NULL;
}

gboolean
kp_profile_has_even_samples (const KpProfile *self)
{
  const KpEvent *events = (const KpEvent *) self->events->data;
  const gboolean is_imported = kp_profile_is_imported (self);

  for (guint i = 1; i < self->events->len && is_imported; i++)
    if (events[i].weight_ns != events[0].weight_ns)
      return FALSE;
  return TRUE;
}

void
kp_profile_exclude_layers (KpProfile *self, guint layers)
{
  self->excluded_layers = layers;
}

gboolean
kp_profile_excludes_layer (const KpProfile *self, KpLayer layer)
{
  return (self->excluded_layers >> layer & 1) != 0 ||
         (layer != KP_LAYER_HOST_USER && kp_profile_has_gap (self, KP_GAP_PERMISSION));
}

const KpThread *
kp_profile_find_thread (const KpProfile *self, guint32 id)
{
  const guint position =
      GPOINTER_TO_UINT (g_hash_table_lookup (self->thread_positions, GUINT_TO_POINTER (id)));

  return position > 0 ? &g_array_index (self->threads, KpThread, position - 1) : NULL;
}

GTree *
kp_profile_get_facts (const KpProfile *self)
{
  return self->facts;
}

gboolean
kp_profile_has_gap (const KpProfile *self, const char *id)
{
  for (guint i = 0; i < self->gaps->len; i++)
    if (g_str_equal (g_array_index (self->gaps, KpGap, i).id, id))
      return TRUE;
  return FALSE;
}

const GArray *
kp_profile_get_gaps (const KpProfile *self)
{
  return self->gaps;
}

const GArray *
kp_profile_get_threads (const KpProfile *self)
{
  return self->threads;
}

const GArray *
kp_profile_get_events (const KpProfile *self)
{
  return self->events;
}

const GArray *
kp_profile_get_tallies (const KpProfile *self)
{
  return self->tallies;
}

const GArray *
kp_profile_get_spells (const KpProfile *self)
{
  return self->spells;
}
