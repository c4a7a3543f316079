#include "host/qemu/kernel-file.h"

char *
kp_kernel_file_read (const char *folder, const char *name)
{
  g_autofree char *path = g_build_filename (folder, name, NULL);
  char *text;

  return g_file_get_contents (path, &text, NULL, NULL) ? g_strchomp (text) : NULL;
}

char *
kp_kernel_file_get_field (const char *text, const char *key)
{
  const gsize length = strlen (key);

  for (const char *line = text; line != NULL; line = strchr (line, '\n')) {
    line += *line == '\n';
    if (g_str_has_prefix (line, key) && (line[length] == ':' || line[length] == ' ')) {
      const char *value = line + length + strspn (line + length, ": \t");

      return g_strndup (value, strcspn (value, "\n"));
    }
  }
  return NULL;
}

guint64
kp_kernel_file_get_number (const char *text, const char *key)
{
  g_autofree char *value = kp_kernel_file_get_field (text, key);

  return value != NULL ? g_ascii_strtoull (value, NULL, 10) : 0;
}
