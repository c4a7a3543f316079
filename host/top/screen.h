/* The terminal, as pages of text and keys. Nothing else knows of ncurses. */
#pragma once

#include <glib.h>

/* Any other key is its byte. */
enum {
  KP_KEY_NONE = 0x100, /* The time ran out, or the terminal was resized. */
  KP_KEY_HANG_UP,
  KP_KEY_ENTER,
  KP_KEY_ESCAPE,
  KP_KEY_ERASE,
  KP_KEY_LEFT,
  KP_KEY_RIGHT,
  KP_KEY_UP,
  KP_KEY_DOWN,
  KP_KEY_PAGE_UP,
  KP_KEY_PAGE_DOWN,
};

#define KP_NO_CURSOR G_MAXUINT

/* Its text may hold any bytes. */
typedef struct {
  const char *heading;
  char *const *lines; /* NULL-terminated. */
  guint top;          /* The first line to show. */
  guint cursor;       /* The line to mark. */
  const char *status;
  const char *keys;
} KpPage;

gboolean kp_screen_open (GError **error);
void kp_screen_close (void);

guint kp_screen_count_columns (void);

/* Returns: how many of a page's lines fit, which is at least 1. */
guint kp_screen_count_lines (void);

void kp_screen_draw (const KpPage *page);

/* @deadline_us: on g_get_monotonic_time()'s clock. */
int kp_screen_read_key (gint64 deadline_us);

/* Returns: @line after a key that may move it, within 0 and @last. */
guint kp_screen_move (guint line, int key, guint last);
