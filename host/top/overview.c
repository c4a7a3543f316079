#include "host/top/screen.h"
#include "host/top/top.h"
#include "src/base/time.h"

#define FIRST_DELAY_NS (500 * KP_NS_PER_MS)

typedef struct {
  const KpTopOptions *options;
  KpTableView view;
  GString *filter;
  gboolean is_typing;
  pid_t
      chosen_pid; /* 0 until the user moves. The cursor stays with this VM as the order changes. */
  guint cursor;
  guint top;
} Overview;

static const KpVm *
get_vm (const GPtrArray *rows, guint index)
{
  return ((const KpLoad *) g_ptr_array_index (rows, index))->vm;
}

static void
follow_cursor (Overview *self, const GPtrArray *rows)
{
  const guint n_lines = kp_screen_count_lines ();

  for (guint i = 0; i < rows->len; i++)
    if (kp_vm_get_pid (get_vm (rows, i)) == self->chosen_pid)
      self->cursor = i;
  self->cursor = MIN (self->cursor, MAX (rows->len, 1) - 1);
  self->top = CLAMP (self->top, MAX (self->cursor + 1, n_lines) - n_lines, self->cursor);
  self->top = MIN (self->top, MAX (rows->len, n_lines) - n_lines);
}

static void
draw (const Overview *self, const GPtrArray *rows)
{
  g_autoptr (GString) table = g_string_new (NULL);
  g_autoptr (GString) status = g_string_new (NULL);
  g_auto (GStrv) lines = NULL;

  kp_table_write_text (rows, kp_screen_count_columns (), table);
  lines = g_strsplit (table->str, "\n", -1);
  g_string_printf (status, "%u VM%s, sorted by %s. 100%% is one host CPU.", rows->len,
                   rows->len == 1 ? "" : "s", kp_sort_names[self->view.sort_key]);
  if (self->is_typing || self->filter->len > 0)
    g_string_append_printf (status, " Filter: %s%s", self->filter->str, self->is_typing ? "_" : "");
  kp_screen_draw (&(KpPage){
      lines[0], lines + 1, self->top, rows->len > 0 ? self->cursor : KP_NO_CURSOR, status->str,
      self->is_typing ? "Type part of a name   Enter keep   Esc clear"
                      : "Up/Down choose   Enter open   Left/Right sort   / filter   q quit" });
}

static void
type_filter (Overview *self, int key)
{
  const char *last =
      g_utf8_find_prev_char (self->filter->str, self->filter->str + self->filter->len);

  if (key == KP_KEY_ERASE)
    g_string_truncate (self->filter, last != NULL ? last - self->filter->str : 0);
  else if (key >= ' ' && key < KP_KEY_NONE)
    g_string_append_c (self->filter, (char) key);
  self->is_typing = key != KP_KEY_ENTER;
}

/* Returns: FALSE to quit. */
static gboolean
take_key (Overview *self, const GPtrArray *rows, int key)
{
  const guint cursor = kp_screen_move (self->cursor, key, MAX (rows->len, 1) - 1);

  if (key == KP_KEY_HANG_UP || (key == 'q' && !self->is_typing))
    return FALSE;
  if (key == KP_KEY_ESCAPE) {
    g_string_truncate (self->filter, 0);
    self->is_typing = FALSE;
  } else if (self->is_typing) {
    type_filter (self, key);
  } else if (key == '/') {
    self->is_typing = TRUE;
  } else if (key == KP_KEY_RIGHT || key == '>') {
    self->view.sort_key = (self->view.sort_key + 1) % KP_N_SORT_KEYS;
  } else if (key == KP_KEY_LEFT || key == '<') {
    self->view.sort_key = (self->view.sort_key + KP_N_SORT_KEYS - 1) % KP_N_SORT_KEYS;
  } else if (key == KP_KEY_ENTER && rows->len > 0) {
    return kp_top_show_vm (self->options, get_vm (rows, self->cursor));
  } else if (cursor != self->cursor) {
    self->chosen_pid = kp_vm_get_pid (get_vm (rows, cursor));
  }
  return TRUE;
}

void
kp_top_show_overview (const KpTopOptions *options)
{
  g_autoptr (KpFleet) fleet = kp_fleet_new (options->uri);
  g_autoptr (GString) filter = g_string_new (options->view.filter);
  Overview self = { options, { options->view.sort_key }, filter };
  guint64 delay_ns = MIN (FIRST_DELAY_NS, options->delay_ns);
  gint64 due_us = 0;

  for (;;) {
    g_autoptr (GPtrArray) rows = NULL;

    if (g_get_monotonic_time () >= due_us) {
      kp_fleet_refresh (fleet);
      due_us = g_get_monotonic_time () + (gint64) (delay_ns / KP_NS_PER_US);
      delay_ns = options->delay_ns;
    }
    self.view.filter = filter->str;
    rows = kp_table_choose_rows (fleet, &self.view);
    follow_cursor (&self, rows);
    draw (&self, rows);
    if (!take_key (&self, rows, kp_screen_read_key (due_us)))
      return;
  }
}
