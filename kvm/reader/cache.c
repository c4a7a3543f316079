#include "kvm/reader/cache.h"

#include <string.h>

#include "src/base/hash.h"

typedef struct {
  KpCacheKey key;
  GList link;
  gpointer value;
  gsize weight;
  gboolean is_weighed; /* Since it was last used. */
} Entry;

struct _KpCache {
  gsize max_weight;
  KpWeigh weigh;
  GDestroyNotify free_value;
  GHashTable *entries; /* A set. */
  GQueue by_use;       /* The latest first. */
  gsize weight;
};

static guint
hash_key (gconstpointer data)
{
  const KpCacheKey *key = data;

  return kp_hash_u64 (key->parts[0] + kp_hash_u64 (key->parts[1] + kp_hash_u64 (key->parts[2])));
}

static gboolean
keys_are_equal (gconstpointer one, gconstpointer other)
{
  return memcmp (one, other, sizeof (KpCacheKey)) == 0;
}

KpCache *
kp_cache_new (gsize max_weight, KpWeigh weigh, GDestroyNotify free_value)
{
  KpCache *self = g_new (KpCache, 1);

  *self = (KpCache){ max_weight, weigh, free_value,
                     g_hash_table_new_full (hash_key, keys_are_equal, g_free, NULL) };
  return self;
}

static void
drop_oldest (KpCache *self)
{
  Entry *entry = g_queue_pop_tail_link (&self->by_use)->data;

  self->weight -= entry->weight;
  self->free_value (entry->value);
  g_hash_table_remove (self->entries, entry);
}

void
kp_cache_free (KpCache *self)
{
  if (self == NULL)
    return;
  while (self->by_use.length > 0)
    drop_oldest (self);
  g_hash_table_unref (self->entries);
  g_free (self);
}

gpointer
kp_cache_lookup (KpCache *self, KpCacheKey key)
{
  Entry *entry = g_hash_table_lookup (self->entries, &key);

  if (entry == NULL)
    return NULL;
  g_queue_unlink (&self->by_use, &entry->link);
  g_queue_push_head_link (&self->by_use, &entry->link);
  entry->is_weighed = FALSE;
  return entry->value;
}

gpointer
kp_cache_add (KpCache *self, KpCacheKey key, gpointer value)
{
  Entry *entry = g_new (Entry, 1);

  *entry = (Entry){ key, { entry }, value };
  g_hash_table_add (self->entries, entry);
  g_queue_push_head_link (&self->by_use, &entry->link);
  return value;
}

void
kp_cache_trim (KpCache *self)
{
  for (GList *link = self->by_use.head; link != NULL; link = link->next) {
    Entry *entry = link->data;

    if (entry->is_weighed)
      break;
    self->weight -= entry->weight;
    entry->weight = sizeof *entry + self->weigh (entry->value);
    entry->is_weighed = TRUE;
    self->weight += entry->weight;
  }
  while (self->weight > self->max_weight)
    drop_oldest (self);
}
