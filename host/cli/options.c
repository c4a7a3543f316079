#include "host/cli/options.h"

#include <string.h>

#include "src/base/error.h"

#define MAX_SECONDS 1e7

static void
add_symbol_options (GOptionContext *context, KpSymbolPaths *paths)
{
  const GOptionEntry entries[] = {
    { "symfs", 0, 0, KP_OPTION_ARG_TEXT, &paths->symfs,
      "Look for programs, modules and debug files under this root", "DIR" },
    { "vmlinux", 'k', 0, KP_OPTION_ARG_TEXT, &paths->host.vmlinux,
      "The host's kernel, with symbols", "FILE" },
    { "kallsyms", 0, 0, KP_OPTION_ARG_TEXT, &paths->host.kallsyms,
      "A copy of the host's /proc/kallsyms", "FILE" },
    { "guestkallsyms", 0, 0, KP_OPTION_ARG_TEXT, &paths->guest.kallsyms,
      "A copy of the guest's /proc/kallsyms", "FILE" },
    { "guestmodules", 0, 0, KP_OPTION_ARG_TEXT, &paths->guest.modules,
      "A copy of the guest's /proc/modules", "FILE" },
    { "guestvmlinux", 0, 0, KP_OPTION_ARG_TEXT, &paths->guest.vmlinux,
      "The guest's kernel, with symbols", "FILE" },
    { NULL },
  };

  g_option_context_add_main_entries (context, entries, NULL);
}

GStrv
kp_options_parse (char **argv, const char *parameters, const char *summary,
                  const GOptionEntry *entries, KpSymbolPaths *symbols, GError **error)
{
  g_autoptr (GOptionContext) context = g_option_context_new (parameters);
  g_auto (GStrv) rest = g_strdupv (argv);
  g_autoptr (GError) parse_error = NULL;

  g_option_context_set_summary (context, summary);
  g_option_context_add_main_entries (context, entries, NULL);
  if (symbols != NULL)
    add_symbol_options (context, symbols);
  if (!g_option_context_parse_strv (context, &rest, &parse_error)) {
    kp_fail (error, KP_ERROR_USAGE, "%s; see '%s --help'", parse_error->message,
             g_str_equal (g_get_prgname (), "kvmprof") ? "kvmprof record" : g_get_prgname ());
    return NULL;
  }
  return g_strdupv (rest + (g_strcmp0 (rest[1], "--") == 0 ? 2 : 1));
}

gboolean
kp_options_parse_choice (const char *option, const char *text, const char *const *choices,
                         guint *index, GError **error)
{
  g_autofree char *all = g_strjoinv (", ", (char **) choices);

  for (guint i = 0; choices[i] != NULL; i++) {
    if (text == NULL || g_str_equal (text, choices[i])) {
      *index = i;
      return TRUE;
    }
  }
  return kp_fail (error, KP_ERROR_USAGE, "%s can't be '%s'; use one of: %s", option, text, all);
}

gboolean
kp_options_parse_plain_format (const char *text, gboolean *as_json, GError **error)
{
  static const char *const formats[] = { "text", "json", NULL };
  guint index = 0;
  const gboolean is_known = kp_options_parse_choice ("--format", text, formats, &index, error);

  *as_json = index > 0;
  return is_known;
}

gboolean
kp_options_parse_time (const char *option, const char *text, guint64 *ns, GError **error)
{
  static const struct {
    const char *name;
    double seconds;
  } units[] = { { "", 1 }, { "ms", 0.001 }, { "s", 1 }, { "m", 60 }, { "min", 60 }, { "h", 3600 } };
  char *unit;
  const double number = g_ascii_strtod (text, &unit);

  for (gsize i = 0; i < G_N_ELEMENTS (units) && unit != text; i++) {
    const double seconds = number * units[i].seconds;

    if (g_str_equal (unit + strspn (unit, " "), units[i].name) && seconds >= 0 &&
        seconds <= MAX_SECONDS) {
      *ns = (guint64) (seconds * 1e9);
      return TRUE;
    }
  }
  return kp_fail (error, KP_ERROR_USAGE, "%s can't be '%s'; give a time such as 30s, 500ms or 2m",
                  option, text);
}

static gboolean
parse_roles (const char *text, guint *roles, GError **error)
{
  g_auto (GStrv) names = g_strsplit (text, ",", -1);

  for (char **name = names; *name != NULL; name++) {
    KpRole role;

    if (!kp_role_parse (g_strstrip (*name), &role, error))
      return FALSE;
    *roles |= 1U << role;
  }
  return TRUE;
}

/* Either end may be left out. */
static gboolean
parse_range (const char *text, KpFilter *filter, GError **error)
{
  g_auto (GStrv) ends = g_strsplit (text, ",", -1);

  if (g_strv_length (ends) != 2)
    return kp_fail (error, KP_ERROR_USAGE,
                    "--time can't be '%s'; give FROM,TO in seconds, such as 2,4.5", text);
  if (ends[0][0] != '\0' && !kp_options_parse_time ("--time", ends[0], &filter->from_ns, error))
    return FALSE;
  if (ends[1][0] == '\0')
    return TRUE;
  if (!kp_options_parse_time ("--time", ends[1], &filter->to_ns, error))
    return FALSE;
  return filter->from_ns < filter->to_ns ||
         kp_fail (error, KP_ERROR_USAGE, "--time %s is empty; FROM must come before TO", text);
}

gboolean
kp_options_parse_filter (const char *thread, const char *roles, const char *range, KpFilter *filter,
                         GError **error)
{
  *filter = (KpFilter){ .thread_glob = thread };
  return (roles == NULL || parse_roles (roles, &filter->roles, error)) &&
         (range == NULL || parse_range (range, filter, error));
}
