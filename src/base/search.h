/* Binary search for the place of a number among ascending ones, which bsearch() can't tell. */
#pragma once

#include <glib.h>

typedef guint64 (*KpGetKey) (gconstpointer table, gsize index);

/* Returns: how many of the @n_keys in @table are at most @limit. */
static inline gsize
kp_count_up_to (gconstpointer table, gsize n_keys, KpGetKey get_key, guint64 limit)
{
  gsize low = 0;

  for (gsize high = n_keys; low < high;) {
    const gsize middle = low + (high - low) / 2;

    if (get_key (table, middle) <= limit)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

typedef struct {
  const char *first_key;
  gsize stride;
} KpKeyColumn;

static inline guint64
kp_key_column_get (gconstpointer data, gsize index)
{
  const KpKeyColumn *column = data;

  return *(const guint64 *) (column->first_key + index * column->stride);
}

/* The same for a GArray of @Type, whose guint64 @member is the key. */
#define kp_array_count_up_to(array, Type, member, limit)                                           \
  ((array)->len == 0                                                                               \
       ? 0                                                                                         \
       : (guint) kp_count_up_to (                                                                  \
             &(KpKeyColumn){ (array)->data + offsetof (Type, member), sizeof (Type) },             \
             (array)->len, kp_key_column_get, limit))
