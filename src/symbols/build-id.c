#include "src/symbols/build-id.h"

#include <elf.h>
#include <string.h>

#include "src/base/cursor.h"
#include "src/base/file.h"
#include "src/base/text.h"

/* The most that debuginfod takes. A longer one is known by its start. */
#define MAX_BUILD_ID_SIZE 64
#define NOTE_ALIGNMENT 4

static gboolean
read_padded (KpCursor *cursor, guint32 size, KpCursor *field)
{
  const gsize padding = -size % NOTE_ALIGNMENT;

  return kp_cursor_read_slice (cursor, size, field, NULL) &&
         kp_cursor_skip (cursor, MIN (padding, kp_cursor_remaining (cursor)), NULL);
}

char *
kp_build_id_from_notes (const void *notes, gsize size)
{
  KpCursor cursor = kp_cursor (notes, size), name, id;
  guint32 name_size, id_size, type;

  while (kp_cursor_read_u32 (&cursor, &name_size, NULL) &&
         kp_cursor_read_u32 (&cursor, &id_size, NULL) &&
         kp_cursor_read_u32 (&cursor, &type, NULL) && read_padded (&cursor, name_size, &name) &&
         read_padded (&cursor, id_size, &id)) {
    if (type == NT_GNU_BUILD_ID && name.size == sizeof ELF_NOTE_GNU &&
        memcmp (name.data, ELF_NOTE_GNU, name.size) == 0 && id.size > 0)
      return kp_text_hex (id.data, MIN (id.size, MAX_BUILD_ID_SIZE));
  }
  return NULL;
}

char *
kp_build_id_from_notes_file (const char *path)
{
  g_autoptr (GBytes) notes = kp_file_load (path, NULL);

  return notes != NULL
             ? kp_build_id_from_notes (g_bytes_get_data (notes, NULL), g_bytes_get_size (notes))
             : NULL;
}

gboolean
kp_build_id_is_valid (const char *text)
{
  const gsize length = text != NULL ? strspn (text, "0123456789abcdef") : 0;

  return length > 0 && length / 2 <= MAX_BUILD_ID_SIZE && length % 2 == 0 && text[length] == '\0';
}

gboolean
kp_build_ids_match (const char *of_file, const char *wanted)
{
  if (of_file == NULL || wanted == NULL)
    return FALSE;
  if (!g_str_has_prefix (wanted, of_file))
    return strlen (wanted) == KP_BUILD_ID_PERF_LENGTH && g_str_has_prefix (of_file, wanted);
  wanted += strlen (of_file);
  return wanted[strspn (wanted, "0")] == '\0';
}

char *
kp_build_id_locate_debug_file (const char *root, const char *build_id)
{
  if (!kp_build_id_is_valid (build_id))
    return NULL;
  return g_strdup_printf ("%s/usr/lib/debug/.build-id/%.2s/%s.debug", root, build_id, build_id + 2);
}
