#include "src/base/numbering.h"

struct _KpNumbering {
  GPtrArray *texts;
  GHashTable *numbers; /* Counting from 1. */
};

KpNumbering *
kp_numbering_new (void)
{
  KpNumbering *self = g_new (KpNumbering, 1);

  *self = (KpNumbering){ g_ptr_array_new_with_free_func (g_free),
                         g_hash_table_new (g_str_hash, g_str_equal) };
  return self;
}

void
kp_numbering_free (KpNumbering *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->numbers);
  g_ptr_array_unref (self->texts);
  g_free (self);
}

guint
kp_numbering_add (KpNumbering *self, const char *text, gboolean *is_new)
{
  const guint position = GPOINTER_TO_UINT (g_hash_table_lookup (self->numbers, text));

  if (is_new != NULL)
    *is_new = position == 0;
  if (position > 0)
    return position - 1;
  g_ptr_array_add (self->texts, g_strdup (text));
  g_hash_table_insert (self->numbers, g_ptr_array_index (self->texts, self->texts->len - 1),
                       GUINT_TO_POINTER (self->texts->len));
  return self->texts->len - 1;
}

const GPtrArray *
kp_numbering_get_all (const KpNumbering *self)
{
  return self->texts;
}
