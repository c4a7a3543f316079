/* Keeps what was used most lately, up to a weight. Nothing leaves it except when it is trimmed. */
#pragma once

#include <glib.h>

typedef struct _KpCache KpCache;

typedef struct {
  guint64 parts[3];
} KpCacheKey;

/* Returns: about how many bytes @value takes. That may change whenever it has been looked up. */
typedef gsize (*KpWeigh) (gconstpointer value);

KpCache *kp_cache_new (gsize max_weight, KpWeigh weigh, GDestroyNotify free_value);
void kp_cache_free (KpCache *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpCache, kp_cache_free)

/* Returns: (transfer none) (nullable) */
gpointer kp_cache_lookup (KpCache *self, KpCacheKey key);

/* @key must be new. @value: (transfer full). Returns: (transfer none): @value. */
gpointer kp_cache_add (KpCache *self, KpCacheKey key, gpointer value);

void kp_cache_trim (KpCache *self);
