#include "host/top/screen.h"
#include "host/top/top.h"
#include "host/top/watch.h"
#include "src/report/layout.h"
#include "src/report/report.h"

#define SHOWN_NS (10 * KP_NS_PER_S)

typedef struct {
  const KpTopOptions *options;
  const KpVm *vm;
  KpWatch *watch;
  GStrv lines;
  char *status; /* (nullable) */
  guint top;
} VmPage;

static void
vm_page_clear (VmPage *self)
{
  kp_watch_free (self->watch);
  g_strfreev (self->lines);
  g_free (self->status);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (VmPage, vm_page_clear)

static void
rewrite (VmPage *self)
{
  g_autofree char *end = kp_watch_explain_end (self->watch);
  g_autoptr (KpProfile) profile = kp_watch_read (self->watch, SHOWN_NS, NULL);
  g_autoptr (KpSelection) all =
      profile != NULL ? kp_selection_new (profile, &(KpFilter){ 0 }, NULL) : NULL;
  g_autoptr (GString) text = g_string_new (NULL);

  if (end != NULL)
    kp_layout_paragraph (text, "%s.", end);
  if (all != NULL)
    kp_report_live (all, text);
  else if (end == NULL)
    kp_layout_paragraph (text, "Attaching...");
  g_strfreev (self->lines);
  self->lines = g_strsplit (g_strchomp (text->str), "\n", -1);
}

static void
save (VmPage *self)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (KpProfile) profile = kp_watch_read (self->watch, KP_TAIL_NS, &error);
  g_autofree char *path =
      profile != NULL ? self->options->save (profile, kp_vm_get_name (self->vm), &error) : NULL;

  g_free (self->status);
  self->status = path != NULL ? g_strconcat ("Saved ", path, NULL) : g_strdup (error->message);
}

gboolean
kp_top_show_vm (const KpTopOptions *options, const KpVm *vm)
{
  g_auto (VmPage) self = { options, vm, kp_watch_new (kp_vm_get_pid (vm), options->uri) };
  gint64 due_us = 0;

  for (int key = KP_KEY_NONE;; key = kp_screen_read_key (due_us)) {
    guint n_hidden;

    if (key == 'q' || key == KP_KEY_HANG_UP)
      return FALSE;
    if (key == KP_KEY_ESCAPE || key == KP_KEY_LEFT || key == KP_KEY_ERASE)
      return TRUE;
    if (key == 's')
      save (&self);
    if (self.lines == NULL || g_get_monotonic_time () >= due_us) {
      rewrite (&self);
      due_us = g_get_monotonic_time () + (gint64) (options->delay_ns / KP_NS_PER_US);
    }
    n_hidden =
        MAX (g_strv_length (self.lines) - 1, kp_screen_count_lines ()) - kp_screen_count_lines ();
    self.top = kp_screen_move (self.top, key, n_hidden);
    kp_screen_draw (&(KpPage){ self.lines[0], self.lines + 1, self.top, KP_NO_CURSOR,
                               self.status != NULL   ? self.status
                               : self.top < n_hidden ? "More below."
                                                     : "",
                               "Up/Down scroll   s save the last minute   Esc back   q quit" });
  }
}
