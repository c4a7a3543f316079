#include "host/qemu/disks.h"

#include <string.h>

#include "host/qemu/disk-search.h"
#include "host/qemu/platform.h"
#include "src/profile/facts.h"

#define MAX_NODES 256 /* Of one disk. */

static void
disk_clear (gpointer data)
{
  KpDisk *disk = data;

  g_free (disk->name);
  g_free (disk->target);
  g_free (disk->image);
  kp_disk_settings_clear (&disk->settings);
  g_array_unref (disk->fds);
  g_ptr_array_unref (disk->layers);
}

KpDisk *
kp_disk_ref (KpDisk *self)
{
  return g_atomic_rc_box_acquire (self);
}

void
kp_disk_unref (KpDisk *self)
{
  g_atomic_rc_box_release_full (self, disk_clear);
}

gboolean
kp_disk_has_host_io (const KpDisk *self)
{
  return self->fds->len > 0 && kp_disk_settings_get (&self->settings, "backend") == NULL;
}

/* Returns: (transfer full) (nullable): the value of whichever key comes first. */
static char *
copy_value (KpQemuOption *option, const char *key, const char *other_key)
{
  const char *value = g_hash_table_lookup (option, key);

  return g_strdup (value != NULL ? value : g_hash_table_lookup (option, other_key));
}

/* A network disk's address may hold a password, so only a path is kept. */
static void
claim_option_file (KpDiskSearch *search, KpDisk *disk, KpQemuOption *option, const char *key)
{
  const char *path = g_hash_table_lookup (option, key);

  if (path != NULL && path[strcspn (path, ":/")] != ':')
    kp_disk_search_claim_path (search, disk, path);
}

/* A backing file's key is that of the image above it, with one more "backing" in it. */
static int
compare_depths (gconstpointer left, gconstpointer right)
{
  const gboolean is_left_behind = strstr (left, "backing") != NULL;
  const gboolean is_right_behind = strstr (right, "backing") != NULL;

  return is_left_behind != is_right_behind ? is_left_behind - is_right_behind
                                           : (int) strlen (left) - (int) strlen (right);
}

/* Proxmox nests a disk's whole chain of images in one -blockdev. */
static void
claim_nested_files (KpDiskSearch *search, KpDisk *disk, KpQemuOption *node)
{
  g_autoptr (GList) keys = g_list_sort (g_hash_table_get_keys (node), compare_depths);

  for (const GList *key = keys; key != NULL; key = key->next)
    if (g_str_has_suffix (key->data, "filename"))
      claim_option_file (search, disk, node, key->data);
}

/* Claims the files of the -blockdev called @name, and of those that it rests on. */
static void
claim_nodes (KpDiskSearch *search, KpDisk *disk, const char *name)
{
  static const char *const children[] = { "file", "data-file", "backing" };
  g_autoptr (GPtrArray) names = g_ptr_array_new ();

  g_ptr_array_add (names, (gpointer) name);
  for (guint i = 0; i < MIN (names->len, MAX_NODES); i++) {
    KpQemuOption *node = kp_qemu_args_find (search->args, "blockdev", "node-name", names->pdata[i]);

    if (node != NULL)
      claim_nested_files (search, disk, node);
    for (gsize j = 0; node != NULL && j < G_N_ELEMENTS (children); j++)
      if (g_hash_table_contains (node, children[j]))
        g_ptr_array_add (names, g_hash_table_lookup (node, children[j]));
  }
}

/* The XML has no path for a storage pool's volume, but names the node that has it. One that was
 * plugged in later is not on the command line, and goes by its file's name. */
static void
claim_volume (KpDiskSearch *search, KpDisk *disk, const KpXml *xml, const char *at)
{
  g_autofree char *volume = kp_xml_get (xml, "%s/source/@volume", at);
  g_autofree char *index = kp_xml_get (xml, "%s/source/@index", at);
  g_autofree char *node = g_strconcat ("libvirt-", index, "-storage", NULL);
  KpFileId id;

  if (volume == NULL)
    return;
  claim_nodes (search, disk, node);
  if (disk->image == NULL && kp_disk_search_identify (search, volume, &id) &&
      kp_disk_search_claim_id (search, disk, id, TRUE))
    disk->image = g_strdup (disk->layers->pdata[0]);
}

static gboolean
add_from_xml (KpDiskSearch *search, const KpXml *xml, guint number)
{
  g_autofree char *at = g_strdup_printf ("/domain/devices/disk[%u]", number);
  char *target = kp_xml_get (xml, "%s/target/@dev", at);
  char *alias = NULL;
  KpDisk *disk;

  if (target == NULL)
    return FALSE;
  if (kp_tenancy_is_on (search->tenancy, KP_PLATFORM_KUBEVIRT))
    alias = kp_xml_get (xml, "%s/alias/@name[starts-with(., 'ua-')]", at);
  disk = kp_disk_search_add (search, alias != NULL ? alias : g_strdup (target));
  disk->target = target;
  kp_disk_settings_read_xml (&disk->settings, xml, at);
  claim_volume (search, disk, xml, at);
  for (guint i = 1;; i++) {
    g_autofree char *path = kp_xml_get (xml, "(%s//source/@file | %s//source/@dev)[%u]", at, at, i);

    if (path == NULL)
      return TRUE;
    kp_disk_search_claim_path (search, disk, path);
  }
}

static void
add_from_drive (KpDiskSearch *search, KpQemuOption *drive)
{
  const char *id = g_hash_table_lookup (drive, "id");
  KpQemuOption *device =
      id != NULL ? kp_qemu_args_find (search->args, "device", "drive", id) : NULL;
  KpDisk *disk = kp_disk_search_add (
      search, id != NULL ? g_strdup (id) : g_strdup_printf ("drive%u", search->disks->len));

  kp_disk_settings_read_args (&disk->settings, search->args, device, drive);
  claim_option_file (search, disk, drive, "file");
  claim_option_file (search, disk, drive, "file.filename");
}

static void
add_from_device (KpDiskSearch *search, KpQemuOption *device)
{
  const char *name = g_hash_table_lookup (device, "drive");
  const char *driver = g_hash_table_lookup (device, "driver");
  KpQemuOption *node =
      name != NULL ? kp_qemu_args_find (search->args, "blockdev", "node-name", name) : NULL;
  KpDisk *disk;

  if (node == NULL && (driver == NULL || !g_str_has_prefix (driver, "vhost-user-blk")))
    return;
  disk = kp_disk_search_add (search, copy_value (device, "id", node != NULL ? "drive" : "driver"));
  kp_disk_settings_read_args (&disk->settings, search->args, device, node);
  if (node != NULL)
    claim_nodes (search, disk, name);
}

static gboolean
is_flash (const KpQemuArgs *args, KpQemuOption *drive)
{
  const char *id = g_hash_table_lookup (drive, "id");

  return g_strcmp0 (g_hash_table_lookup (drive, "if"), "pflash") == 0 ||
         kp_qemu_args_find (args, "machine", "pflash0", id) != NULL ||
         kp_qemu_args_find (args, "machine", "pflash1", id) != NULL;
}

static void
add_from_args (KpDiskSearch *search)
{
  const GPtrArray *drives = kp_qemu_args_list (search->args, "drive");
  const GPtrArray *devices = kp_qemu_args_list (search->args, "device");
  const GPtrArray *cdroms = kp_qemu_args_list (search->args, "cdrom");

  for (guint i = 0; i < drives->len; i++)
    if (!is_flash (search->args, drives->pdata[i]))
      add_from_drive (search, drives->pdata[i]);
  for (guint i = 0; i < devices->len; i++)
    add_from_device (search, devices->pdata[i]);
  if (cdroms->len > 0) {
    KpDisk *drive = kp_disk_search_add (search, g_strdup ("cdrom"));

    drive->settings.is_drive = TRUE;
    claim_option_file (search, drive, cdroms->pdata[0], "cdrom");
  }
}

/* Firmware, and nodes that no device uses, are locked just as disks are. */
static void
rule_out_other_images (KpDiskSearch *search)
{
  const GPtrArray *nodes = kp_qemu_args_list (search->args, "blockdev");
  const GPtrArray *drives = kp_qemu_args_list (search->args, "drive");
  const GPtrArray *flashes = kp_qemu_args_list (search->args, "pflash");

  for (guint i = 0; i < nodes->len; i++)
    claim_nodes (search, NULL, g_hash_table_lookup (nodes->pdata[i], "node-name"));
  for (guint i = 0; i < drives->len; i++)
    claim_option_file (search, NULL, drives->pdata[i], "file");
  for (guint i = 0; i < flashes->len; i++)
    claim_option_file (search, NULL, flashes->pdata[i], "pflash");
}

/* A raw disk's first bytes are the guest's, and may look like any header. */
static void
read_headers (const KpDiskSearch *search)
{
  for (KpDiskFile *file = search->files; file < search->files + search->n_files; file++) {
    const char *format = file->is_top ? kp_disk_settings_get (&file->disk->settings, "format") : "";

    if (format != NULL ? !g_str_equal (format, "qcow2") : !file->use.may_have_header)
      continue;
    if (file->header == NULL)
      file->header = kp_open_file_read_header (search->pid, file->open.fd);
    if (file->header != NULL)
      kp_disk_settings_read_header (&file->disk->settings, file->header);
  }
}

GPtrArray *
kp_disks_find (const KpVm *vm, const char *xml_text, guint *n_strays)
{
  const pid_t pid = kp_vm_get_pid (vm);
  g_autoptr (GArray) open = kp_open_files_list (pid);
  g_autofree KpDiskFile *files = g_new (KpDiskFile, open->len);
  KpDiskSearch search = { pid,
                          kp_vm_get_args (vm),
                          files,
                          open->len,
                          g_ptr_array_new_with_free_func ((GDestroyNotify) kp_disk_unref),
                          kp_vm_get_tenancy (vm) };
  g_autofree char *saved_xml = NULL;

  for (guint i = 0; i < open->len; i++) {
    const KpOpenFile *file = &g_array_index (open, KpOpenFile, i);

    files[i] = (KpDiskFile){ *file, kp_open_file_get_use (pid, file->fd) };
  }
  /* Nova's libvirt may be out of reach, and gives a disk its limits through QEMU's monitor. */
  if (xml_text == NULL && kp_tenancy_is_on (search.tenancy, KP_PLATFORM_OPENSTACK))
    xml_text = saved_xml = kp_platform_read_saved_domain (search.args);
  if (xml_text != NULL) {
    g_autoptr (KpXml) xml = kp_xml_parse (xml_text);

    for (guint number = 1; add_from_xml (&search, xml, number);)
      number++;
  } else {
    add_from_args (&search);
  }
  if (kp_tenancy_is_on (search.tenancy, KP_PLATFORM_PROXMOX))
    kp_disk_search_consult_proxmox (&search);
  rule_out_other_images (&search);
  if (xml_text == NULL)
    kp_disk_search_explain_locks (&search);
  read_headers (&search);

  *n_strays = 0;
  for (guint i = 0; i < open->len; i++) {
    *n_strays += kp_disk_file_is_unexplained (&files[i]);
    g_clear_pointer (&files[i].header, g_bytes_unref);
  }
  return search.disks;
}
