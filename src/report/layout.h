/* Columns and paragraphs for a terminal. */
#pragma once

#include "src/base/figure.h"

#define KP_SCREEN_COLUMNS 80
#define KP_SCREEN_ROWS 40
#define KP_ALL_ROWS G_MAXUINT

/* Appends any bytes, escaped, and padded or cut short to @width characters. */
void kp_layout_cell (GString *out, const char *raw, guint width);

/* Likewise in what is left of the line, which it ends. */
void kp_layout_last_cell (GString *out, const char *raw);

/* Ends a line whose last cells may be empty. */
void kp_layout_end_line (GString *out);

/* Appends a paragraph of any bytes, wrapped to the screen, with its later lines indented. */
void kp_layout_paragraph (GString *out, const char *format, ...) G_GNUC_PRINTF (2, 3);

/* Likewise on a line that has begun. Its later lines start under its first word. */
void kp_layout_hanging (GString *out, const char *raw);

/* A paragraph after a blank line. */
#define kp_layout_title(out, ...) kp_layout_paragraph (g_string_append_c (out, '\n'), __VA_ARGS__)

/* Counts the rows beyond @n_shown, if there are any, and says how to see them.
 * @noun: one whose plural adds an s. */
void kp_layout_left_out (GString *out, guint n_rows, guint n_shown, const char *noun);

/* Returns: the rows that it takes on the screen, where a long line takes several. */
guint kp_layout_count_lines (const GString *text);
