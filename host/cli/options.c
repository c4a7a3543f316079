#include "host/cli/options.h"

#include <string.h>

#include "src/base/error.h"

#define MAX_SECONDS 1e7

/* An option that takes one value. GLib would keep only the last, so it is asked for them all. */
typedef struct {
  GOptionEntry entry;
  GStrv values;
} Single;

static void
single_free (gpointer data)
{
  g_strfreev (((Single *) data)->values);
  g_free (data);
}

static void
add_options (GOptionContext *context, const GOptionEntry *entries, GPtrArray *singles)
{
  for (; entries->long_name != NULL; entries++) {
    GOptionEntry table[] = { *entries, { NULL } };

    if (entries->arg == KP_OPTION_ARG_TEXT || entries->arg == G_OPTION_ARG_INT) {
      Single *single = g_new (Single, 1);

      *single = (Single){ *entries };
      g_ptr_array_add (singles, single);
      table[0].arg = KP_OPTION_ARG_TEXTS;
      table[0].arg_data = &single->values;
    }
    g_option_context_add_main_entries (context, table, NULL);
  }
}

static gboolean
store_single (const Single *self, GError **error)
{
  const GOptionEntry *entry = &self->entry;
  gint64 number;

  if (self->values == NULL)
    return TRUE;
  for (char **value = self->values; *value != NULL; value++)
    if (!g_str_equal (*value, self->values[0]))
      return kp_fail (error, KP_ERROR_USAGE, "--%s is given as both '%s' and '%s'; give only one",
                      entry->long_name, self->values[0], *value);

  if (entry->arg == KP_OPTION_ARG_TEXT)
    *(char **) entry->arg_data = g_strdup (self->values[0]);
  else if (g_ascii_string_to_signed (self->values[0], 10, -G_MAXINT, G_MAXINT, &number, NULL))
    *(int *) entry->arg_data = (int) number;
  else
    return kp_fail (error, KP_ERROR_USAGE, "--%s can't be '%s'; give a whole number",
                    entry->long_name, self->values[0]);
  return TRUE;
}

static void
add_symbol_options (GOptionContext *context, KpSymbolPaths *paths, GPtrArray *singles)
{
  const GOptionEntry entries[] = {
    { "debuginfod", 0, 0, G_OPTION_ARG_NONE, &paths->downloads,
      "Fetch the host's debug files from the distribution's server" },
    { "symfs", 0, 0, KP_OPTION_ARG_TEXT, &paths->symfs,
      "Look for programs, modules and debug files under this root", "DIR" },
    { "vmlinux", 'k', 0, KP_OPTION_ARG_TEXT, &paths->host.vmlinux,
      "The host's kernel: its vmlinuz or vmlinux", "FILE" },
    { "kallsyms", 0, 0, KP_OPTION_ARG_TEXT, &paths->host.kallsyms,
      "A copy of the host's /proc/kallsyms", "FILE" },
    { "guestkallsyms", 0, 0, KP_OPTION_ARG_TEXT, &paths->guest.kallsyms,
      "A copy of the guest's /proc/kallsyms", "FILE" },
    { "guestmodules", 0, 0, KP_OPTION_ARG_TEXT, &paths->guest.modules,
      "A copy of the guest's /proc/modules", "FILE" },
    { "guestvmlinux", 0, 0, KP_OPTION_ARG_TEXT, &paths->guest.vmlinux,
      "The guest's kernel: its vmlinuz or vmlinux", "FILE" },
    { NULL },
  };

  add_options (context, entries, singles);
}

GStrv
kp_options_parse (char **argv, const char *parameters, const char *summary,
                  const GOptionEntry *entries, KpSymbolPaths *symbols, GError **error)
{
  g_autoptr (GOptionContext) context = g_option_context_new (parameters);
  g_auto (GStrv) rest = g_strdupv (argv);
  g_autoptr (GPtrArray) singles = g_ptr_array_new_with_free_func (single_free);
  g_autoptr (GError) parse_error = NULL;

  g_option_context_set_summary (context, summary);
  add_options (context, entries, singles);
  if (symbols != NULL)
    add_symbol_options (context, symbols, singles);
  if (!g_option_context_parse_strv (context, &rest, &parse_error)) {
    kp_fail (error, KP_ERROR_USAGE, "%s; see '%s --help'", parse_error->message,
             g_str_equal (g_get_prgname (), "kvmprof") ? "kvmprof record" : g_get_prgname ());
    return NULL;
  }
  for (guint i = 0; i < singles->len; i++)
    if (!store_single (singles->pdata[i], error))
      return NULL;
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
parse_roles (char **lists, guint *roles, GError **error)
{
  g_autofree char *text = g_strjoinv (",", lists);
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
gboolean
kp_options_parse_range (const char *option, const char *text, KpFilter *filter, GError **error)
{
  g_auto (GStrv) ends = g_strsplit (text, ",", -1);

  filter->from_ns = filter->to_ns = 0;
  if (g_strv_length (ends) != 2)
    return kp_fail (error, KP_ERROR_USAGE,
                    "%s can't be '%s'; give FROM,TO in seconds, such as 2,4.5", option, text);
  if (ends[0][0] != '\0' && !kp_options_parse_time (option, ends[0], &filter->from_ns, error))
    return FALSE;
  if (ends[1][0] == '\0')
    return TRUE;
  if (!kp_options_parse_time (option, ends[1], &filter->to_ns, error))
    return FALSE;
  return filter->from_ns < filter->to_ns ||
         kp_fail (error, KP_ERROR_USAGE, "%s %s is empty; FROM must come before TO", option, text);
}

gboolean
kp_options_parse_filter (const char *thread, char **roles, const char *range, KpFilter *filter,
                         GError **error)
{
  *filter = (KpFilter){ .thread_glob = thread };
  return (roles == NULL || parse_roles (roles, &filter->roles, error)) &&
         (range == NULL || kp_options_parse_range ("--time", range, filter, error));
}
