#include "src/report/html-table.h"

#include "src/base/encode.h"

KpPageTable
kp_page_table_new (guint n_columns)
{
  KpPageTable self = { n_columns };

  for (guint i = 0; i < n_columns; i++)
    self.columns[i] = g_byte_array_new ();
  return self;
}

void
kp_page_table_clear (KpPageTable *self)
{
  for (guint i = 0; i < self->n_columns; i++)
    g_byte_array_unref (self->columns[i]);
}

void
kp_page_table_add_row (KpPageTable *self, const guint64 values[KP_PAGE_MAX_COLUMNS])
{
  for (guint i = 0; i < self->n_columns; i++)
    kp_encode_varint (self->columns[i], values[i]);
  self->n_rows++;
}

guint64
kp_page_table_step_to (KpPageTable *self, guint64 value)
{
  const guint64 last = self->last_value;

  self->last_value = value;
  return value >= last ? 2 * (value - last) : 2 * (last - value) - 1;
}

void
kp_page_table_encode (const KpPageTable *self, GByteArray *out)
{
  kp_encode_varint (out, self->n_rows);
  for (guint i = 0; i < self->n_columns; i++)
    g_byte_array_append (out, self->columns[i]->data, self->columns[i]->len);
}
