#include "host/cli/summary.h"

#include <string.h>

#include "host/cli/terminal.h"
#include "src/naming/resolve.h"
#include "src/profile/load.h"
#include "src/report/report.h"

#define PROFILE_SUFFIX ".kvmprof"

static char *
name_page (const char *profile_path)
{
  const gsize suffix_length =
      g_str_has_suffix (profile_path, PROFILE_SUFFIX) ? strlen (PROFILE_SUFFIX) : 0;

  return g_strdup_printf ("%.*s.html", (int) (strlen (profile_path) - suffix_length), profile_path);
}

/* The profile is safe by now, so this is no reason to fail. */
static void
save_page (KpProfile *profile, KpSources *sources, const char *profile_path)
{
  g_autofree char *path = name_page (profile_path);
  g_autoptr (GString) page = g_string_new (NULL);
  g_autoptr (KpSelection) all = NULL;
  g_autoptr (GError) error = NULL;

  kp_profile_resolve (profile, sources, KP_RESOLVE_INLINES);
  all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  kp_report_html (all, KP_EVENT_CPU, page);
  if (kp_output_write (path, &kp_page_kind, page, &error))
    kp_terminal_say ("Open %s in a browser for the whole picture", path);
  else
    kp_terminal_say ("No page is saved, but 'kvmprof report --format html' makes one: %s",
                     error->message);
}

static gboolean
print_summary (const KpProfile *profile, GError **error)
{
  g_autoptr (KpSelection) all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  g_autoptr (GString) text = g_string_new (NULL);

  kp_report_summary (all, text);
  /* Ctrl-C ends a program such as tee(1) first, and there is more to do and to say. */
  return kp_output_offer (text, error);
}

gboolean
kp_summarise (const KpOutput *output, KpSources *sources, gboolean saves_page, GError **error)
{
  const KpLoadOptions options = { saves_page ? KP_DETAIL_TIMELINE : KP_DETAIL_TOTALS,
                                  .is_mapped = TRUE };
  g_autoptr (GBytes) file = kp_output_read_back (output, error);
  g_autoptr (KpProfile) profile =
      file != NULL ? kp_profile_load_part (file, &options, error) : NULL;

  if (profile == NULL)
    return FALSE;
  kp_terminal_say ("Saved %s; 'kvmprof report' shows all of it", kp_output_get_path (output));
  kp_profile_resolve (profile, sources, KP_RESOLVE_NAMES);
  if (!print_summary (profile, error))
    return FALSE;
  if (saves_page)
    save_page (profile, sources, kp_output_get_path (output));
  return TRUE;
}
