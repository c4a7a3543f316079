#include "src/profile/sink.h"

static gboolean
append_piece (gpointer file, GBytes *piece, guint64 time_ns, GError **error)
{
  g_byte_array_append (file, g_bytes_get_data (piece, NULL), g_bytes_get_size (piece));
  return TRUE;
}

KpSink
kp_sink_for_bytes (GByteArray *file)
{
  return (KpSink){ append_piece, file };
}
