/* Where a profile's bytes go: to a file, or to memory. */
#pragma once

#include <glib.h>

typedef struct {
  /* @piece: whole chunks, which take the profile up to @time_ns. The first has the file's header.
   */
  gboolean (*put) (gpointer data, GBytes *piece, guint64 time_ns, GError **error);
  gpointer data;
} KpSink;

/* Returns: a sink that appends to @file. */
KpSink kp_sink_for_bytes (GByteArray *file);
