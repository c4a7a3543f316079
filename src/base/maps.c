#include "src/base/maps.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>

#define DELETED_SUFFIX " (deleted)"

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
static void
take_line (const char *line, KpRegionFunc func, gpointer data)
{
  g_auto (GStrv) fields = g_strsplit (line, " ", 6);
  KpRegion region = { 0 };
  char *dash;

  if (g_strv_length (fields) < 6 || strchr (fields[1], 'x') == NULL)
    return;
  region.start = g_ascii_strtoull (fields[0], &dash, 16);
  region.end = g_ascii_strtoull (dash + 1, NULL, 16);
  region.file_offset = g_ascii_strtoull (fields[2], NULL, 16);
  region.inode = g_ascii_strtoull (fields[4], NULL, 10);
  region.path = g_strchug (fields[5]);
  func (data, &region);
}

void
kp_maps_for_each_code (const char *maps, KpRegionFunc func, gpointer data)
{
  g_auto (GStrv) lines = g_strsplit (maps, "\n", -1);

  for (char **line = lines; *line != NULL; line++)
    take_line (*line, func, data);
}

char *
kp_region_clean_path (const char *path)
{
  static const char *const anonymous[] = { "//anon", "/dev/zero", "/anon_hugepage", "/SYSV" };
  const gsize suffix_length = g_str_has_suffix (path, DELETED_SUFFIX) ? strlen (DELETED_SUFFIX) : 0;

  if (g_str_equal (path, "[vdso]"))
    return g_strdup (KP_VDSO_PATH);
  for (gsize i = 0; i < G_N_ELEMENTS (anonymous); i++)
    if (g_str_has_prefix (path, anonymous[i]))
      return NULL;
  return path[0] == '/' ? g_strndup (path, strlen (path) - suffix_length) : NULL;
}

gboolean
kp_region_may_be_generated (const KpRegion *self)
{
  return self->path == NULL || g_str_has_prefix (self->path, "/memfd:");
}

/* Its section headers are the last thing in it. */
GBytes *
kp_maps_copy_own_vdso (void)
{
  const ElfW (Ehdr) *header = GSIZE_TO_POINTER (getauxval (AT_SYSINFO_EHDR));

  return header != NULL
             ? g_bytes_new (header, header->e_shoff + (gsize) header->e_shnum * header->e_shentsize)
             : g_bytes_new (NULL, 0);
}
