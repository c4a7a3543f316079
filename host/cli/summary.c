#include "host/cli/summary.h"

#include <string.h>

#include "host/cli/terminal.h"
#include "src/base/io.h"
#include "src/base/text.h"
#include "src/confine/unprivileged.h"
#include "src/naming/resolve.h"
#include "src/profile/load.h"
#include "src/report/report.h"

#define PROFILE_SUFFIX ".kvmprof"
#define NAMING_PATIENCE_MS 300000

typedef struct {
  KpProfile *profile;
  KpSymbolOrigins *origins;
  gboolean is_page;
} Order;

static GString *
render (const Order *order)
{
  g_autoptr (KpSelection) all = kp_selection_new (order->profile, &(KpFilter){ 0 }, NULL);
  GString *text = g_string_new (NULL);

  if (order->is_page)
    kp_report_html (all, KP_EVENT_CPU, text);
  else
    kp_report_summary (all, KP_EVENT_CPU, text);
  return text;
}

static GBytes *
name_and_render (gpointer data, GError **error)
{
  const Order *order = data;

  kp_profile_resolve (order->profile, order->origins,
                      order->is_page ? KP_RESOLVE_INLINES : KP_RESOLVE_NAMES);
  return g_string_free_to_bytes (render (order));
}

/* Naming parses the files that QEMU had mapped, and QEMU chose those. */
static GString *
render_without_privileges (Order order)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (GBytes) text = kp_unprivileged_run (name_and_render, &order,
                                                 kp_downloader_get_fd (order.origins->downloader),
                                                 kp_deadline_after (NAMING_PATIENCE_MS), &error);

  if (text != NULL)
    return g_string_new_len (g_bytes_get_data (text, NULL), (gssize) g_bytes_get_size (text));
  kp_terminal_say ("Debug files add no names here: %s", error->message);
  return render (&order);
}

static char *
name_page (const char *profile_path)
{
  const gsize suffix_length =
      g_str_has_suffix (profile_path, PROFILE_SUFFIX) ? strlen (PROFILE_SUFFIX) : 0;

  return g_strdup_printf ("%.*s.html", (int) (strlen (profile_path) - suffix_length), profile_path);
}

/* The profile is safe by now, so this is no reason to fail. */
static void
save_page (KpProfile *profile, KpSymbolOrigins *origins, const char *profile_path)
{
  g_autofree char *path = name_page (profile_path);
  g_autoptr (GString) page = render_without_privileges ((Order){ profile, origins, TRUE });
  g_autoptr (GError) error = NULL;

  if (kp_output_write (path, &kp_page_kind, page, &error))
    kp_terminal_say ("Open %s in a browser for the whole picture", path);
  else
    kp_terminal_say ("No page is saved, but 'kvmprof report --format html' makes one: %s",
                     error->message);
}

static gboolean
print_summary (KpProfile *profile, KpSymbolOrigins *origins, GError **error)
{
  g_autoptr (GString) text = render_without_privileges ((Order){ profile, origins });
  g_auto (GStrv) lines = g_strsplit (text->str, "\n", -1);

  g_string_truncate (text, 0);
  for (char **line = lines; *line != NULL; line++) {
    g_autofree char *harmless = kp_text_escape (*line, NULL);

    g_string_append_printf (text, "%s%s", line > lines ? "\n" : "", harmless);
  }
  /* Ctrl-C ends a program such as tee(1) first, and there is more to do and to say. */
  return kp_output_offer (text, error);
}

gboolean
kp_summarise (const KpOutput *output, KpSymbolOrigins *origins, gboolean saves_page, GError **error)
{
  const KpLoadOptions options = { saves_page ? KP_DETAIL_TIMELINE : KP_DETAIL_TOTALS,
                                  .is_mapped = TRUE };
  g_autoptr (GBytes) file = kp_output_read_back (output, error);
  g_autoptr (KpProfile) profile =
      file != NULL ? kp_profile_load_part (file, &options, error) : NULL;

  if (profile == NULL)
    return FALSE;
  kp_profile_set_path (profile, kp_output_get_path (output));
  kp_terminal_say ("Saved %s", kp_output_get_path (output));
  if (!print_summary (profile, origins, error))
    return FALSE;
  if (saves_page)
    save_page (profile, origins, kp_output_get_path (output));
  return TRUE;
}
