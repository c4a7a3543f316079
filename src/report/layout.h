/* Numbers, columns and paragraphs for a terminal. Nothing here depends on the locale. */
#pragma once

#include <glib.h>

#define KP_SCREEN_COLUMNS 80
#define KP_SCREEN_ROWS 24

/* Returned by value, so that several can stand in one printf(). */
typedef struct {
  char text[32];
} KpFigure;

KpFigure kp_figure_count (guint64 count);               /* 12,345 */
KpFigure kp_figure_time (guint64 ns);                   /* 12.3 ms */
KpFigure kp_figure_bytes (guint64 bytes);               /* 12.3 MiB */
KpFigure kp_figure_share (guint64 part, guint64 whole); /* 12.3%; 0% and 100% only if exactly so. */

/* Appends harmless @text, padded or cut short to @width characters. */
void kp_layout_cell (GString *out, const char *text, guint width);

/* Appends a paragraph of any bytes, wrapped to the screen, with its later lines indented. */
void kp_layout_paragraph (GString *out, const char *format, ...) G_GNUC_PRINTF (2, 3);

guint kp_layout_count_lines (const GString *text);
