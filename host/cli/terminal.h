/* Everything that goes to stderr. */
#pragma once

#include <glib.h>

/* One line, made harmless, after the program's name. */
void kp_terminal_say (const char *format, ...) G_GNUC_PRINTF (1, 2);

/* Both do nothing unless stderr is a terminal. @duration_ns is 0 if there is no set end. */
void kp_terminal_show_progress (guint64 elapsed_ns, guint64 duration_ns);
void kp_terminal_clear_progress (void);

/* A KpDownloadProgress. It shows nothing unless stderr is a terminal. */
void kp_terminal_show_download (const char *name, guint64 done, guint64 total);
