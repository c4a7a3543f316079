/* Reads option values. Every failure here is a KP_ERROR_USAGE. */
#pragma once

#include "src/analysis/selection.h"
#include "src/naming/origins.h"

/* Text options are declared as file names, so that GLib passes their bytes on whatever the locale.
 */
#define KP_OPTION_ARG_TEXT G_OPTION_ARG_FILENAME
#define KP_OPTION_ARG_TEXTS G_OPTION_ARG_FILENAME_ARRAY

/* An option that holds one text or number is refused if it is given two.
 * @symbols: (nullable): takes the options that name symbol files.
 * Returns: (transfer full) (nullable): the arguments that are no options. */
GStrv kp_options_parse (char **argv, const char *parameters, const char *summary,
                        const GOptionEntry *entries, KpSymbolPaths *symbols, GError **error);

/* @choices: NULL-terminated. A NULL @text picks the first. */
gboolean kp_options_parse_choice (const char *option, const char *text, const char *const *choices,
                                  guint *index, GError **error);

/* For a --format of text, the default, or json. */
gboolean kp_options_parse_plain_format (const char *text, gboolean *as_json, GError **error);

/* Seconds, unless the number is followed by ms, s, m or h. */
gboolean kp_options_parse_time (const char *option, const char *text, guint64 *ns, GError **error);

/* All three may be NULL. @filter borrows @thread. */
gboolean kp_options_parse_range (const char *option, const char *text, KpFilter *filter,
                                 GError **error);
gboolean kp_options_parse_filter (const char *thread, char **roles, const char *range,
                                  KpFilter *filter, GError **error);
