/* The subcommands. Each gets its arguments with its own name first, and leaves errors to main(). */
#pragma once

#include <glib.h>

/* What kvmprof does with no subcommand: a recording that ends by itself. */
gboolean kp_command_default (char **argv, GError **error);

gboolean kp_command_record (char **argv, GError **error);
gboolean kp_command_report (char **argv, GError **error);
gboolean kp_command_annotate (char **argv, GError **error);
gboolean kp_command_diff (char **argv, GError **error);
gboolean kp_command_archive (char **argv, GError **error);
gboolean kp_command_top (char **argv, GError **error);
gboolean kp_command_ps (char **argv, GError **error);
gboolean kp_command_list (char **argv, GError **error);
gboolean kp_command_doctor (char **argv, GError **error);
