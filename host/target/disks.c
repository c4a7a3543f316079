#include "host/target/disks.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "host/target/proc.h"
#include "host/target/xml.h"
#include "src/base/fd.h"
#include "src/base/process-root.h"

#define MAX_NODE_DEPTH 8

typedef struct {
  int fd;
  struct stat status;
  gboolean is_claimed;
} OpenFile;

typedef struct {
  pid_t pid;
  GArray *files;
  GPtrArray *disks;
} Search;

static void
disk_free (gpointer data)
{
  KpDisk *disk = data;
  char *strings[] = { disk->name, disk->image, disk->format,   disk->bus,
                      disk->aio,  disk->cache, disk->iothread, disk->limits };

  for (gsize i = 0; i < G_N_ELEMENTS (strings); i++)
    g_free (strings[i]);
  g_array_unref (disk->fds);
  g_free (disk);
}

/* @name: (transfer full) */
static KpDisk *
add_disk (Search *search, char *name)
{
  KpDisk *disk = g_new0 (KpDisk, 1);

  disk->name = name;
  disk->fds = g_array_new (FALSE, FALSE, sizeof (int));
  g_ptr_array_add (search->disks, disk);
  return disk;
}

/* Takes @path_fd. Stale attributes will do, and fresh ones would hang on a dead NFS server. */
static gboolean
identify (int path_fd, struct stat *status)
{
  kp_autofd int fd = path_fd;
  struct statx found;

  if (statx (fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &found) != 0)
    return FALSE;
  *status = (struct stat){ .st_mode = found.stx_mode };
  if (S_ISBLK (found.stx_mode)) {
    status->st_dev = makedev (found.stx_rdev_major, found.stx_rdev_minor);
  } else {
    status->st_dev = makedev (found.stx_dev_major, found.stx_dev_minor);
    status->st_ino = found.stx_ino;
  }
  return S_ISBLK (found.stx_mode) || S_ISREG (found.stx_mode);
}

static GArray *
list_files (pid_t pid)
{
  g_autoptr (GArray) fds = kp_proc_list_fds (pid);
  GArray *files = g_array_new (FALSE, FALSE, sizeof (OpenFile));

  for (guint i = 0; i < fds->len; i++) {
    OpenFile file = { g_array_index (fds, int, i) };
    g_autofree char *path = g_strdup_printf ("/proc/%d/fd/%d", pid, file.fd);

    if (identify (open (path, O_PATH | O_CLOEXEC), &file.status))
      g_array_append_val (files, file);
  }
  return files;
}

/* @path: (nullable): as QEMU sees it. */
static void
claim_file (Search *search, KpDisk *disk, const char *path)
{
  struct stat status;

  if (path == NULL)
    return;
  if (disk->image == NULL)
    disk->image = g_strdup (path);
  if (!identify (kp_process_root_find (search->pid, path), &status))
    return;
  for (guint i = 0; i < search->files->len; i++) {
    OpenFile *file = &g_array_index (search->files, OpenFile, i);

    if (!file->is_claimed && file->status.st_dev == status.st_dev &&
        file->status.st_ino == status.st_ino) {
      file->is_claimed = TRUE;
      g_array_append_val (disk->fds, file->fd);
    }
  }
}

static char *
describe_xml_limits (const KpXml *xml, const char *disk)
{
  g_autoptr (GString) limits = g_string_new (NULL);

  for (guint i = 1;; i++) {
    g_autofree char *name = kp_xml_get (xml, "name(%s/iotune/*[%u])", disk, i);
    g_autofree char *value = kp_xml_get (xml, "%s/iotune/*[%u]", disk, i);

    if (name == NULL || value == NULL)
      return limits->len > 0 ? g_strdup (limits->str + 1) : NULL;
    if (g_str_has_suffix (name, "_sec"))
      g_string_append_printf (limits, ",%s=%s", name, value);
  }
}

static gboolean
add_from_xml (Search *search, const KpXml *xml, guint number)
{
  g_autofree char *at = g_strdup_printf ("/domain/devices/disk[%u]", number);
  char *name = kp_xml_get (xml, "%s/target/@dev", at);
  KpDisk *disk;

  if (name == NULL)
    return FALSE;
  disk = add_disk (search, name);
  disk->format = kp_xml_get (xml, "%s/driver/@type", at);
  disk->bus = kp_xml_get (xml, "%s/target/@bus", at);
  disk->aio = kp_xml_get (xml, "%s/driver/@io", at);
  disk->cache = kp_xml_get (xml, "%s/driver/@cache", at);
  disk->iothread = kp_xml_get (
      xml,
      "%s/driver/@iothread | /domain/devices/controller[@type = 'scsi' and %s/target/@bus = 'scsi' and "
      "@index = %s/address/@controller]/driver/@iothread",
      at, at, at);
  disk->limits = describe_xml_limits (xml, at);
  for (guint i = 1;; i++) {
    g_autofree char *path = kp_xml_get (xml, "(%s//source/@file | %s//source/@dev)[%u]", at, at, i);

    if (path == NULL)
      return TRUE;
    claim_file (search, disk, path);
  }
}

/* Returns: (transfer full) (nullable): the value of whichever key comes first. */
static char *
copy_value (KpQemuOption *option, const char *key, const char *other_key)
{
  const char *value = g_hash_table_lookup (option, key);

  return g_strdup (value != NULL ? value : g_hash_table_lookup (option, other_key));
}

static void
describe_device (KpDisk *disk, KpQemuOption *device)
{
  disk->bus = g_strdup (g_hash_table_lookup (device, "driver"));
  disk->iothread = g_strdup (g_hash_table_lookup (device, "iothread"));
}

static char *
describe_drive_limits (KpQemuOption *drive)
{
  g_autoptr (GString) limits = g_string_new (NULL);
  GHashTableIter keys;
  gpointer key, value;

  g_hash_table_iter_init (&keys, drive);
  while (g_hash_table_iter_next (&keys, &key, &value))
    if (g_str_has_prefix (key, "throttling.") || g_str_has_prefix (key, "iops") ||
        g_str_has_prefix (key, "bps"))
      g_string_append_printf (limits, ",%s=%s", (char *) key, (char *) value);
  return limits->len > 0 ? g_strdup (limits->str + 1) : NULL;
}

/* A network disk's address may hold a password, so only a path is kept. */
static void
claim_option_file (Search *search, KpDisk *disk, KpQemuOption *option, const char *key)
{
  const char *path = g_hash_table_lookup (option, key);

  if (path != NULL && path[strcspn (path, ":/")] != ':')
    claim_file (search, disk, path);
}

static void
add_from_drive (Search *search, const KpQemuArgs *args, KpQemuOption *drive)
{
  const char *id = g_hash_table_lookup (drive, "id");
  KpQemuOption *device = id != NULL ? kp_qemu_args_find (args, "device", "drive", id) : NULL;
  KpDisk *disk = add_disk (search, id != NULL ? g_strdup (id)
                                              : g_strdup_printf ("drive%u", search->disks->len));

  if (device != NULL)
    describe_device (disk, device);
  else
    disk->bus = g_strdup (g_hash_table_lookup (drive, "if"));
  disk->format = copy_value (drive, "format", "driver");
  disk->aio = copy_value (drive, "aio", "file.aio");
  disk->cache = g_strdup (g_hash_table_lookup (drive, "cache"));
  disk->limits = describe_drive_limits (drive);
  claim_option_file (search, disk, drive, "file");
  claim_option_file (search, disk, drive, "file.filename");
}

static void
add_from_device (Search *search, const KpQemuArgs *args, KpQemuOption *device)
{
  const char *name = g_hash_table_lookup (device, "drive");
  KpQemuOption *node =
      name != NULL ? kp_qemu_args_find (args, "blockdev", "node-name", name) : NULL;
  KpDisk *disk;

  if (node == NULL)
    return;
  disk = add_disk (search, copy_value (device, "id", "drive"));
  describe_device (disk, device);
  disk->format = g_strdup (g_hash_table_lookup (node, "driver"));
  for (guint depth = 0; depth < MAX_NODE_DEPTH && node != NULL; depth++) {
    claim_option_file (search, disk, node, "filename");
    claim_option_file (search, disk, node, "file.filename");
    claim_option_file (search, disk, node, "file.file.filename");
    if (disk->aio == NULL)
      disk->aio = copy_value (node, "aio", "file.aio");
    name = g_hash_table_lookup (node, "file");
    node = name != NULL ? kp_qemu_args_find (args, "blockdev", "node-name", name) : NULL;
  }
}

static void
add_from_args (Search *search, const KpQemuArgs *args)
{
  const GPtrArray *drives = kp_qemu_args_list (args, "drive");
  const GPtrArray *devices = kp_qemu_args_list (args, "device");

  for (guint i = 0; i < drives->len; i++)
    add_from_drive (search, args, g_ptr_array_index (drives, i));
  for (guint i = 0; i < devices->len; i++)
    add_from_device (search, args, g_ptr_array_index (devices, i));
}

/* QEMU locks its images. This finds those that were plugged in later, or named by another image. */
static void
add_from_lock (Search *search, int fd)
{
  g_autofree char *info_name = g_strdup_printf ("fdinfo/%d", fd);
  g_autofree char *link_name = g_strdup_printf ("fd/%d", fd);
  g_autofree char *info = kp_proc_read (search->pid, info_name);
  g_autofree char *path = kp_proc_read_link (search->pid, link_name);

  if (info != NULL && path != NULL && strstr (info, "OFDLCK") != NULL)
    claim_file (search, add_disk (search, g_path_get_basename (path)), path);
}

GPtrArray *
kp_disks_find (const KpVm *vm)
{
  g_autoptr (GArray) files = list_files (kp_vm_get_pid (vm));
  Search search = { kp_vm_get_pid (vm), files, g_ptr_array_new_with_free_func (disk_free) };

  if (kp_vm_get_domain (vm) != NULL) {
    g_autoptr (KpXml) xml = kp_xml_parse (kp_domain_get_xml (kp_vm_get_domain (vm)));

    for (guint number = 1; add_from_xml (&search, xml, number);)
      number++;
  } else {
    add_from_args (&search, kp_vm_get_args (vm));
  }
  for (guint i = 0; i < files->len; i++)
    if (!g_array_index (files, OpenFile, i).is_claimed)
      add_from_lock (&search, g_array_index (files, OpenFile, i).fd);
  return search.disks;
}
