/* Hashing for tables keyed by addresses and ids. GLib's own drops the upper half of 64 bits. */
#pragma once

#include <glib.h>

static inline guint
kp_hash_u64 (guint64 value)
{
  return (value * G_GUINT64_CONSTANT (0x9e3779b97f4a7c15)) >> 32;
}

/* A GHashFunc for keys that begin with a guint64, to go with g_int64_equal(). */
static inline guint
kp_hash_u64_key (gconstpointer key)
{
  return kp_hash_u64 (*(const guint64 *) key);
}

/* A GHashFunc for numbers of 64 bits that are kept in the pointer itself. */
static inline guint
kp_hash_direct_u64 (gconstpointer key)
{
  return kp_hash_u64 (GPOINTER_TO_SIZE (key));
}
