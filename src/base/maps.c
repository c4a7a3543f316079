#include "src/base/maps.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/uio.h>
#include <unistd.h>

#define DELETED_SUFFIX " (deleted)"
#define MAX_VDSO_SIZE (1 << 20)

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

GBytes *
kp_maps_copy_own_vdso (const KpRegion *region)
{
  const gsize size = MIN (region->end - region->start, MAX_VDSO_SIZE);
  const struct iovec copy = { g_malloc (size), size };
  const struct iovec vdso = { GSIZE_TO_POINTER (getauxval (AT_SYSINFO_EHDR)), size };
  const gssize n_read = process_vm_readv (getpid (), &copy, 1, &vdso, 1, 0);

  return g_bytes_new_take (copy.iov_base, MAX (n_read, 0));
}
