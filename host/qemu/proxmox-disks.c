/* Brings the disks of a Proxmox VM's command line up to date. */
#include "host/qemu/disk-search.h"
#include "host/qemu/proxmox.h"

static gboolean
has_name (gconstpointer disk, gconstpointer name)
{
  return g_str_equal (((const KpDisk *) disk)->name, name);
}

/* Two storages may each have a volume of that name, and then neither is taken. */
static void
claim_proxmox_volume (KpDiskSearch *search, KpDisk *disk, const KpProxmoxConfig *config)
{
  const KpDiskFile *found = NULL;

  for (const KpDiskFile *file = search->files; file < search->files + search->n_files; file++) {
    g_autofree char *path = kp_open_file_get_path (search->pid, file->open.fd);

    if (file->is_known || path == NULL ||
        !kp_proxmox_config_has_volume_at (config, disk->name, path))
      continue;
    if (found != NULL && !kp_file_ids_equal (found->open.id, file->open.id))
      return;
    found = file;
  }
  if (found == NULL || !kp_disk_search_claim_id (search, disk, found->open.id, TRUE))
    return;
  g_free (disk->image);
  disk->image = g_strdup (disk->layers->pdata[0]);
  /* If it was moved here, the command line has its old format. */
  kp_disk_settings_replace (&disk->settings, "format",
                            g_strdup (kp_proxmox_config_get_format (config, disk->name)));
}

void
kp_disk_search_consult_proxmox (KpDiskSearch *search)
{
  g_autoptr (KpProxmoxConfig) config = kp_proxmox_config_read (search->tenancy->id);
  g_autoptr (GPtrArray) names = kp_proxmox_config_list_disks (config);

  for (guint i = 0; i < names->len; i++) {
    guint index;
    KpDisk *disk =
        g_ptr_array_find_with_equal_func (search->disks, names->pdata[i], has_name, &index)
            ? search->disks->pdata[index]
            : kp_disk_search_add (search, g_strdup (names->pdata[i]));

    if (disk->fds->len == 0 && kp_disk_settings_get (&disk->settings, "backend") == NULL)
      claim_proxmox_volume (search, disk, config);
  }
  for (guint i = 0; i < search->disks->len; i++) {
    KpDisk *disk = search->disks->pdata[i];

    kp_proxmox_describe_disk (config, search->args, disk->name, &disk->settings);
  }
}
