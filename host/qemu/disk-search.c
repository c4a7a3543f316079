#include "host/qemu/disk-search.h"

#include <string.h>

#include "host/qemu/platform.h"

KpDisk *
kp_disk_search_add (KpDiskSearch *search, char *id)
{
  KpDisk *disk = g_atomic_rc_box_new (KpDisk);
  char *name = g_strdup (kp_platform_name_disk (search->tenancy, id));

  g_free (id);
  *disk = (KpDisk){ name, NULL, kp_disk_settings_new (), g_array_new (FALSE, FALSE, sizeof (int)),
                    g_ptr_array_new_with_free_func (g_free) };
  g_ptr_array_add (search->disks, disk);
  return disk;
}

gboolean
kp_disk_search_claim_id (KpDiskSearch *search, KpDisk *disk, KpFileId id, gboolean is_top)
{
  gboolean has_claimed = FALSE;

  for (KpDiskFile *file = search->files; file < search->files + search->n_files; file++) {
    if (file->disk != NULL || !kp_file_ids_equal (file->open.id, id))
      continue;
    file->disk = disk;
    file->is_top = is_top;
    if (disk != NULL && !has_claimed) {
      const guint layer = is_top ? 0 : disk->fds->len;

      if (layer == 0)
        disk->device = file->open.id.device;
      g_array_insert_val (disk->fds, layer, file->open.fd);
      g_ptr_array_insert (disk->layers, (int) layer,
                          kp_open_file_get_path (search->pid, file->open.fd));
    }
    file->is_known = has_claimed = TRUE;
  }
  return has_claimed;
}

gboolean
kp_disk_search_identify (const KpDiskSearch *search, const char *path, KpFileId *id)
{
  g_autofree char *name = g_path_get_basename (path);
  guint n_found = 0;

  for (const KpDiskFile *file = search->files; file < search->files + search->n_files; file++) {
    g_autofree char *open_path = kp_open_file_get_path (search->pid, file->open.fd);

    if (file->use.is_image && open_path != NULL && open_path[0] == '/' &&
        g_str_equal (strrchr (open_path, '/') + 1, name)) {
      *id = file->open.id;
      n_found++;
    }
  }
  return path[0] != '/' && n_found == 1;
}

void
kp_disk_search_claim_path (KpDiskSearch *search, KpDisk *disk, const char *path)
{
  const gboolean is_top = disk != NULL && disk->image == NULL;
  KpFileId id;

  if (is_top)
    disk->image = g_strdup (path);
  if (path != NULL && (kp_open_files_identify (search->pid, path, &id) ||
                       kp_disk_search_identify (search, path, &id)))
    kp_disk_search_claim_id (search, disk, id, is_top);
}

gboolean
kp_disk_file_is_unexplained (const KpDiskFile *file)
{
  return file->use.is_image && !file->is_known;
}
