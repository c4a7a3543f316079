#include "src/profile/drafts.h"

#include "src/base/hash.h"
#include "src/profile/format.h"

#define SWEEP_NS (10 * KP_NS_PER_S)

typedef struct Draft {
  guint64 id;
  guint64 written_ns;
  struct Draft *earlier; /* With the same id. */
  KpTally *tally;        /* NULL for an event. */
  KpEvent event;
} Draft;

struct _KpDrafts {
  KpMigration *next;
  GHashTable *latest; /* Draft, by id. */
  guint64 now_ns;
  guint64 swept_ns;
};

static void
drafts_free (gpointer data)
{
  for (Draft *draft = data, *earlier; draft != NULL; draft = earlier) {
    earlier = draft->earlier;
    if (draft->tally != NULL) {
      g_free ((gpointer) draft->tally->key.name);
      g_free ((gpointer) draft->tally->key.label);
      g_free ((gpointer) draft->tally->buckets);
      g_free (draft->tally);
    }
    g_free (draft);
  }
}

KpDrafts *
kp_drafts_new (KpMigration *next)
{
  KpDrafts *self = g_new (KpDrafts, 1);

  *self =
      (KpDrafts){ next, g_hash_table_new_full (kp_hash_u64_key, g_int64_equal, drafts_free, NULL) };
  return self;
}

void
kp_drafts_free (KpDrafts *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->latest);
  g_free (self);
}

static Draft *
add_draft (KpDrafts *self, guint64 id)
{
  Draft *draft = g_new (Draft, 1);

  *draft = (Draft){ id, self->now_ns, g_hash_table_lookup (self->latest, &id) };
  if (draft->earlier != NULL) {
    draft->written_ns = draft->earlier->written_ns;
    g_hash_table_steal (self->latest, &id);
  }
  g_hash_table_add (self->latest, draft);
  return draft;
}

void
kp_drafts_add_event (KpDrafts *self, guint64 id, const KpEvent *event)
{
  add_draft (self, id)->event = *event;
}

void
kp_drafts_add_tally (KpDrafts *self, guint64 id, const KpTally *tally)
{
  KpTally *kept = g_memdup2 (tally, sizeof *tally);

  kept->key.name = g_strdup (tally->key.name);
  kept->key.label = g_strdup (tally->key.label);
  kept->buckets = g_memdup2 (tally->buckets, tally->n_buckets * sizeof *tally->buckets);
  add_draft (self, id)->tally = kept;
}

void
kp_drafts_withdraw (KpDrafts *self, guint64 id)
{
  g_hash_table_remove (self->latest, &id);
}

static gboolean
adopt_if_due (gpointer key, gpointer value, gpointer data)
{
  const KpDrafts *self = data;

  if (self->now_ns - ((const Draft *) key)->written_ns <= KP_FORMAT_LATE_NS)
    return FALSE;
  for (const Draft *draft = key; draft != NULL; draft = draft->earlier) {
    if (draft->tally != NULL)
      kp_migration_add_tally (self->next, draft->tally);
    else
      kp_migration_add_event (self->next, &draft->event);
  }
  return TRUE;
}

void
kp_drafts_advance (KpDrafts *self, guint64 time_ns)
{
  self->now_ns = MAX (self->now_ns, time_ns);
  if (self->now_ns - self->swept_ns < SWEEP_NS)
    return;
  self->swept_ns = self->now_ns;
  g_hash_table_foreach_remove (self->latest, adopt_if_due, self);
}
