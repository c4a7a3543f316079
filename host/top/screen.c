#include "host/top/screen.h"

#include <curses.h>
#include <poll.h>
#include <unistd.h>

#include "src/base/error.h"
#include "src/report/layout.h"

#define FIXED_LINES 3
#define ESCAPE_DELAY_MS 50
#define ESCAPE 0x1b
#define DELETE 0x7f

gboolean
kp_screen_open (GError **error)
{
  const char *type = g_getenv ("TERM");

  if (newterm (NULL, stdout, stdin) != NULL) {
    if (tigetstr ("cup") != NULL) {
      cbreak ();
      noecho ();
      keypad (stdscr, TRUE);
      curs_set (0);
      set_escdelay (ESCAPE_DELAY_MS);
      return TRUE;
    }
    endwin ();
  }
  return kp_fail (error, KP_ERROR_UNSUPPORTED,
                  "Can't draw on a terminal of type '%s'; set TERM=xterm, or add --format text",
                  type != NULL ? type : "");
}

void
kp_screen_close (void)
{
  endwin ();
}

guint
kp_screen_count_columns (void)
{
  return COLS;
}

guint
kp_screen_count_lines (void)
{
  return MAX (LINES - FIXED_LINES, 1);
}

static void
draw_line (int row, const char *text, attr_t look)
{
  g_autoptr (GString) line = g_string_new (NULL);

  kp_layout_cell (line, text, COLS);
  attrset (look);
  mvaddstr (row, 0, line->str);
}

void
kp_screen_draw (const KpPage *page)
{
  const guint end =
      MIN (g_strv_length ((char **) page->lines), page->top + kp_screen_count_lines ());

  erase ();
  draw_line (0, page->heading, A_BOLD);
  for (guint i = page->top; i < end; i++)
    draw_line ((int) (1 + i - page->top), page->lines[i], i == page->cursor ? A_REVERSE : A_NORMAL);
  draw_line (LINES - 2, page->status, A_BOLD);
  draw_line (LINES - 1, page->keys, A_REVERSE);
  refresh ();
}

static gboolean
has_hung_up (void)
{
  struct pollfd input = { STDIN_FILENO };

  return poll (&input, 1, 0) > 0;
}

int
kp_screen_read_key (gint64 deadline_us)
{
  static const int keys[][2] = {
    { '\n', KP_KEY_ENTER },          { KEY_ENTER, KP_KEY_ENTER },   { ESCAPE, KP_KEY_ESCAPE },
    { KEY_BACKSPACE, KP_KEY_ERASE }, { DELETE, KP_KEY_ERASE },      { '\b', KP_KEY_ERASE },
    { KEY_LEFT, KP_KEY_LEFT },       { KEY_RIGHT, KP_KEY_RIGHT },   { KEY_UP, KP_KEY_UP },
    { KEY_DOWN, KP_KEY_DOWN },       { KEY_PPAGE, KP_KEY_PAGE_UP }, { KEY_NPAGE, KP_KEY_PAGE_DOWN },
  };
  const gint64 wait_ms = (deadline_us - g_get_monotonic_time ()) / G_TIME_SPAN_MILLISECOND + 1;
  int key;

  timeout ((int) CLAMP (wait_ms, 0, G_MAXINT));
  key = getch ();
  if (key == ERR)
    return has_hung_up () ? KP_KEY_HANG_UP : KP_KEY_NONE;
  for (gsize i = 0; i < G_N_ELEMENTS (keys); i++)
    if (keys[i][0] == key)
      return keys[i][1];
  return key < KP_KEY_NONE ? key : KP_KEY_NONE;
}

guint
kp_screen_move (guint line, int key, guint last)
{
  const guint step =
      key == KP_KEY_PAGE_UP || key == KP_KEY_PAGE_DOWN ? kp_screen_count_lines () : 1;

  if (key == KP_KEY_UP || key == KP_KEY_PAGE_UP || key == 'k')
    line -= MIN (line, step);
  else if (key == KP_KEY_DOWN || key == KP_KEY_PAGE_DOWN || key == 'j')
    line += step;
  return MIN (line, last);
}
