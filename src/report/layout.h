/* Columns and paragraphs for a terminal. */
#pragma once

#include "src/base/figure.h"

#define KP_SCREEN_COLUMNS 80
#define KP_SCREEN_ROWS 24

/* Appends any bytes, escaped, and padded or cut short to @width characters. */
void kp_layout_cell (GString *out, const char *raw, guint width);

/* Appends a paragraph of any bytes, wrapped to the screen, with its later lines indented. */
void kp_layout_paragraph (GString *out, const char *format, ...) G_GNUC_PRINTF (2, 3);

guint kp_layout_count_lines (const GString *text);
