/* Gathers bytes whose size isn't known beforehand. Beyond a few MiB they go to a private temporary
 * file, if one can be made, so that they need not be held in memory. */
#pragma once

#include <glib.h>

typedef struct {
  GByteArray *bytes; /* What is not in the file. */
  int fd;
  gsize size;
  gboolean may_spill;
} KpSpool;

KpSpool kp_spool_new (gboolean may_spill);
void kp_spool_clear (KpSpool *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpSpool, kp_spool_clear)

/* Errors are clauses about "it". */
gboolean kp_spool_append (KpSpool *self, const void *data, gsize size, GError **error);

/* @is_mapped: (optional). Returns: (transfer full): all that was appended. */
GBytes *kp_spool_finish (KpSpool *self, gboolean *is_mapped, GError **error);

/* As kp_file_load_large(), but what comes from a pipe is spooled. */
GBytes *kp_spool_file (const char *path, gboolean *is_mapped, GError **error);
