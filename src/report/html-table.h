/* A table of numbers for the page. It is packed a column at a value, which compresses well. */
#pragma once

#include <glib.h>

#define KP_PAGE_MAX_COLUMNS 7

typedef struct {
  guint n_columns;
  guint64 n_rows;
  GByteArray *columns[KP_PAGE_MAX_COLUMNS];
  guint64 last_value;
} KpPageTable;

KpPageTable kp_page_table_new (guint n_columns);
void kp_page_table_clear (KpPageTable *self);

void kp_page_table_add_row (KpPageTable *self, const guint64 values[KP_PAGE_MAX_COLUMNS]);
#define KP_PAGE_ROW(...) ((guint64[KP_PAGE_MAX_COLUMNS]){ __VA_ARGS__ })

/* Returns: the zigzag difference from the value that the row before gave. */
guint64 kp_page_table_step_to (KpPageTable *self, guint64 value);

void kp_page_table_encode (const KpPageTable *self, GByteArray *out);
