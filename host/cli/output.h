/* A file for results: private to whoever ran the command, and never written through a symlink.
 * What it held before is kept until kp_output_begin(), so a command that fails early loses nothing.
 */
#pragma once

#include <glib.h>

typedef struct _KpOutput KpOutput;

KpOutput *kp_output_open (const char *path, GError **error);

/* Makes a new file here, named for @vm_name and the time. */
KpOutput *kp_output_create_default (const char *vm_name, const char *extension, GError **error);

/* Removes a file that was made and never begun. */
void kp_output_free (KpOutput *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpOutput, kp_output_free)

const char *kp_output_get_path (const KpOutput *self);

/* Returns: (transfer none): open for reading too. */
int kp_output_get_fd (const KpOutput *self);

/* Puts a new file in the place of an old one. */
gboolean kp_output_begin (KpOutput *self, GError **error);

GBytes *kp_output_read_back (const KpOutput *self, GError **error);

/* Writes @text to @path, or to stdout if that is NULL or "-". */
gboolean kp_output_write (const char *path, const GString *text, GError **error);
