#include "src/profile/event.h"

#include "src/base/hash.h"

guint
kp_tally_key_hash (gconstpointer key)
{
  const KpTallyKey *self = key;

  return (31 * g_str_hash (self->name) + g_str_hash (self->label)) ^ 31 * kp_hash_u64 (self->code) ^
         kp_hash_u64 ((guint64) self->thread_id << 32 | self->stack);
}

gboolean
kp_tally_keys_equal (gconstpointer key, gconstpointer other)
{
  const KpTallyKey *a = key, *b = other;

  return a->code == b->code && a->thread_id == b->thread_id && a->stack == b->stack &&
         g_str_equal (a->label, b->label) && g_str_equal (a->name, b->name);
}

gboolean
kp_tally_is_exit_place (const char *name)
{
  return g_str_has_prefix (name, KP_TALLY_EXIT_PLACES);
}
