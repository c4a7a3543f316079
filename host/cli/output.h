/* A file for results: private to whoever ran the command, and never written through a symlink.
 * It takes the place only of an empty file or of an earlier result of its kind, and not before
 * kp_output_begin(), so a command that fails early loses nothing. */
#pragma once

#include "src/profile/sink.h"
#include "src/report/report.h"

typedef struct _KpOutput KpOutput;

/* For a profile. One that it replaces is kept as "@path.old". */
KpOutput *kp_output_open (const char *path, GError **error);

KpOutput *kp_output_open_journal (const char *path, GError **error);

/* Makes a new file for a profile, named for @vm_name and the time.
 * @folder: (nullable): the user's, or "" for the working directory as one. */
KpOutput *kp_output_create_default (const char *folder, const char *vm_name, GError **error);

/* Makes @folder, unless it exists, and checks that files can be made in it. */
gboolean kp_output_prepare_folder (const char *folder, GError **error);

/* Removes a file that was made and never begun. */
void kp_output_free (KpOutput *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpOutput, kp_output_free)

const char *kp_output_get_path (const KpOutput *self);

/* What is put into it waits in memory until kp_output_begin(). */
KpSink kp_output_get_sink (KpOutput *self);

/* Returns: how much has been written. */
guint64 kp_output_get_size (const KpOutput *self);

/* Fails if the next few writes could take the last of the file system's room. */
gboolean kp_output_check_room (KpOutput *self, GError **error);

/* Puts the new file in its place, unless it is there already. */
gboolean kp_output_begin (KpOutput *self, GError **error);

gboolean kp_output_is_begun (const KpOutput *self);

/* Forgets what was written to one that isn't begun. */
void kp_output_start_over (KpOutput *self);

/* Returns: (transfer full): the file of one that is begun, mapped. */
GBytes *kp_output_read_back (const KpOutput *self, GError **error);

/* Whether @path stands for stdout, as NULL and "-" do. */
gboolean kp_output_is_stdout (const char *path);

/* Writes @text to @path, or to stdout. */
gboolean kp_output_write (const char *path, const KpResultKind *kind, const GString *text,
                          GError **error);

gboolean kp_output_print (const GString *text, GError **error);

/* The same, but goes on if nothing is left to read it. */
gboolean kp_output_offer (const GString *text, GError **error);
