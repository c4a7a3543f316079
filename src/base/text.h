/* Makes text from a guest, a file or a user harmless to show. */
#pragma once

#include <glib.h>

/* Writes control characters, invisible format characters, bytes that aren't UTF-8 and the ASCII
 * characters in @reserved (nullable) as \xNN.
 * Returns: (transfer full): valid UTF-8 on one line. */
char *kp_text_escape (const char *text, const char *reserved);

/* Returns: (transfer full): @size bytes as lower-case hex. */
char *kp_text_hex (const guint8 *bytes, gsize size);

/* Returns: (transfer none): the one copy of @text in @strings, or NULL if @text is. */
static inline const char *
kp_text_keep (GStringChunk *strings, const char *text)
{
  return text != NULL ? g_string_chunk_insert_const (strings, text) : NULL;
}
