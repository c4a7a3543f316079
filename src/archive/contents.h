/* Says what an archive holds. It counts what is there, and takes no archive's word for it. */
#pragma once

#include <glib.h>

/* @with_files: whether each file of code gets a row. Messages follow the archive's name. */
gboolean kp_archive_describe (GBytes *file, gboolean with_files, GString *out, GError **error);
