#include "host/qemu/disks.h"

#include <string.h>

#include "host/qemu/open-files.h"
#include "host/qemu/xml.h"

#define MAX_NODES 256 /* Of one disk. */

typedef struct {
  KpOpenFile open;
  KpImageUse use;
  KpDisk *disk;      /* (nullable) */
  gboolean is_top;   /* It is that disk's own image, and not one behind it. */
  gboolean is_known; /* The VM's configuration names it, as a disk's or not. */
  KpFileId backing;  /* Zero if it has none, or that wasn't looked for. */
  GBytes *header;    /* (nullable) */
} File;

typedef struct {
  pid_t pid;
  const KpQemuArgs *args;
  File *files;
  guint n_files;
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

/* Returns: (transfer full) (nullable): the value of whichever key comes first. */
static char *
copy_value (KpQemuOption *option, const char *key, const char *other_key)
{
  const char *value = g_hash_table_lookup (option, key);

  return g_strdup (value != NULL ? value : g_hash_table_lookup (option, other_key));
}

/* @disk: (nullable). Returns: whether any of QEMU's descriptors was still to be had. */
static gboolean
claim_id (Search *search, KpDisk *disk, KpFileId id, gboolean is_top)
{
  gboolean has_claimed = FALSE;

  for (File *file = search->files; file < search->files + search->n_files; file++) {
    if (file->disk != NULL || !kp_file_ids_equal (file->open.id, id))
      continue;
    file->disk = disk;
    file->is_top = is_top;
    file->is_known = has_claimed = TRUE;
    if (disk != NULL)
      g_array_append_val (disk->fds, file->open.fd);
  }
  return has_claimed;
}

/* A QEMU that has daemonized has left the folder that its relative paths start from. */
static gboolean
identify_by_name (const Search *search, const char *path, KpFileId *id)
{
  g_autofree char *name = g_path_get_basename (path);
  guint n_found = 0;

  for (const File *file = search->files; file < search->files + search->n_files; file++) {
    g_autofree char *open_path = kp_open_file_get_path (search->pid, file->open.fd);

    if (file->use.is_image && open_path != NULL && open_path[0] == '/' &&
        g_str_equal (strrchr (open_path, '/') + 1, name)) {
      *id = file->open.id;
      n_found++;
    }
  }
  return path[0] != '/' && n_found == 1;
}

/* @disk: NULL for a file that is none. @path: (nullable): as QEMU sees it. */
static void
claim_file (Search *search, KpDisk *disk, const char *path)
{
  const gboolean is_top = disk != NULL && disk->image == NULL;
  KpFileId id;

  if (is_top)
    disk->image = g_strdup (path);
  if (path != NULL &&
      (kp_open_files_identify (search->pid, path, &id) || identify_by_name (search, path, &id)))
    claim_id (search, disk, id, is_top);
}

/* A network disk's address may hold a password, so only a path is kept. */
static void
claim_option_file (Search *search, KpDisk *disk, KpQemuOption *option, const char *key)
{
  const char *path = g_hash_table_lookup (option, key);

  if (path != NULL && path[strcspn (path, ":/")] != ':')
    claim_file (search, disk, path);
}

/* Claims the files of the -blockdev called @name, and of those that it rests on. */
static void
claim_nodes (Search *search, KpDisk *disk, const char *name)
{
  static const char *const paths[] = { "filename", "file.filename", "file.file.filename",
                                       "backing.filename", "backing.file.filename" };
  static const char *const children[] = { "file", "data-file", "backing" };
  g_autoptr (GPtrArray) names = g_ptr_array_new ();

  g_ptr_array_add (names, (gpointer) name);
  for (guint i = 0; i < MIN (names->len, MAX_NODES); i++) {
    KpQemuOption *node = kp_qemu_args_find (search->args, "blockdev", "node-name", names->pdata[i]);

    for (gsize j = 0; node != NULL && j < G_N_ELEMENTS (paths); j++)
      claim_option_file (search, disk, node, paths[j]);
    for (gsize j = 0; node != NULL && j < G_N_ELEMENTS (children); j++)
      if (g_hash_table_contains (node, children[j]))
        g_ptr_array_add (names, g_hash_table_lookup (node, children[j]));
    if (node != NULL && disk != NULL && disk->aio == NULL)
      disk->aio = copy_value (node, "aio", "file.aio");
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
  g_autofree char *index = NULL;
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
  /* The XML has no path for a storage pool's volume, but names the node that has it. */
  index = kp_xml_get (xml, "%s/source[@volume]/@index", at);
  if (index != NULL) {
    g_autofree char *node = g_strdup_printf ("libvirt-%s-storage", index);

    claim_nodes (search, disk, node);
  }
  for (guint i = 1;; i++) {
    g_autofree char *path = kp_xml_get (xml, "(%s//source/@file | %s//source/@dev)[%u]", at, at, i);

    if (path == NULL)
      return TRUE;
    claim_file (search, disk, path);
  }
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

static void
add_from_drive (Search *search, KpQemuOption *drive)
{
  const char *id = g_hash_table_lookup (drive, "id");
  KpQemuOption *device =
      id != NULL ? kp_qemu_args_find (search->args, "device", "drive", id) : NULL;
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
add_from_device (Search *search, KpQemuOption *device)
{
  const char *name = g_hash_table_lookup (device, "drive");
  KpQemuOption *node =
      name != NULL ? kp_qemu_args_find (search->args, "blockdev", "node-name", name) : NULL;
  KpDisk *disk;

  if (node == NULL)
    return;
  disk = add_disk (search, copy_value (device, "id", "drive"));
  describe_device (disk, device);
  disk->format = g_strdup (g_hash_table_lookup (node, "driver"));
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
add_from_args (Search *search)
{
  const GPtrArray *drives = kp_qemu_args_list (search->args, "drive");
  const GPtrArray *devices = kp_qemu_args_list (search->args, "device");
  const GPtrArray *cdroms = kp_qemu_args_list (search->args, "cdrom");

  for (guint i = 0; i < drives->len; i++)
    if (!is_flash (search->args, drives->pdata[i]))
      add_from_drive (search, drives->pdata[i]);
  for (guint i = 0; i < devices->len; i++)
    add_from_device (search, devices->pdata[i]);
  if (cdroms->len > 0)
    claim_option_file (search, add_disk (search, g_strdup ("cdrom")), cdroms->pdata[0], "cdrom");
}

/* Firmware, and nodes that no device uses, are locked just as disks are. */
static void
rule_out_other_images (Search *search)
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

static gboolean
is_unexplained (const File *file)
{
  return file->use.is_image && !file->is_known;
}

/* A snapshot puts a new image on top of a disk's, which is then only read. */
static KpDisk *
find_disk_beneath (const Search *search, const File *overlay)
{
  for (const File *file = search->files; file < search->files + search->n_files; file++)
    if (file->is_top && !file->use.is_written &&
        kp_file_ids_equal (file->open.id, overlay->backing))
      return file->disk;
  return NULL;
}

static KpDisk *
find_disk_that_names (const Search *search, const File *part)
{
  for (const File *file = search->files; file < search->files + search->n_files; file++)
    if (file->disk != NULL && file->header != NULL &&
        kp_open_file_is_named_in (search->pid, part->open.fd, file->header))
      return file->disk;
  return NULL;
}

static void
follow_chains (Search *search)
{
  gboolean has_grown = TRUE;

  while (has_grown) {
    has_grown = FALSE;
    for (File *file = search->files; file < search->files + search->n_files; file++) {
      KpDisk *beneath = is_unexplained (file) ? find_disk_beneath (search, file) : NULL;

      if (beneath != NULL)
        has_grown |= claim_id (search, beneath, file->open.id, TRUE);
      if (file->disk != NULL)
        has_grown |= claim_id (search, file->disk, file->backing, FALSE);
    }
  }
}

static void
gather_parts (Search *search)
{
  follow_chains (search);
  for (const File *file = search->files; file < search->files + search->n_files; file++) {
    KpDisk *owner = is_unexplained (file) ? find_disk_that_names (search, file) : NULL;

    if (owner != NULL)
      claim_id (search, owner, file->open.id, FALSE);
  }
}

static void
add_from_file (Search *search, const File *file)
{
  char *path = kp_open_file_get_path (search->pid, file->open.fd);
  KpDisk *disk;

  if (path == NULL)
    return;
  disk = add_disk (search, g_path_get_basename (path));
  disk->image = path;
  claim_id (search, disk, file->open.id, TRUE);
  gather_parts (search);
}

/* The temporary overlay of -snapshot is deleted at once, and its header names nothing. */
static void
claim_temporary_overlay (Search *search, const File *overlay)
{
  KpDisk *disk = NULL;

  for (const File *file = search->files; file < search->files + search->n_files; file++) {
    if (!file->is_top || file->use.is_written || g_str_equal (file->disk->name, "cdrom"))
      continue;
    if (disk != NULL && disk != file->disk)
      return;
    disk = file->disk;
  }
  if (disk != NULL)
    claim_id (search, disk, overlay->open.id, FALSE);
}

static gboolean
is_on_command_line (const Search *search, const File *file)
{
  KpFileId id;

  for (const char *const *word = kp_qemu_args_get_words (search->args); *word != NULL; word++)
    if ((kp_open_files_identify (search->pid, *word, &id) ||
         identify_by_name (search, *word, &id)) &&
        kp_file_ids_equal (id, file->open.id))
      return TRUE;
  return FALSE;
}

/* Without libvirt, only the images tell of their parts, and only the locks of a disk that was
 * plugged in later. */
static void
explain_locked_images (Search *search)
{
  const File *end = search->files + search->n_files;
  gboolean is_any_unexplained = FALSE;

  for (const File *file = search->files; file < end; file++)
    is_any_unexplained |= is_unexplained (file);
  for (File *file = search->files; file < end && is_any_unexplained; file++) {
    if (file->use.may_have_header)
      file->header = kp_open_file_read_header (search->pid, file->open.fd);
    if (file->header != NULL)
      kp_open_file_find_backing (search->pid, file->open.fd, file->header, &file->backing);
  }
  gather_parts (search);

  for (const File *file = search->files; file < end; file++)
    if (is_unexplained (file) && is_on_command_line (search, file))
      add_from_file (search, file);
  for (const File *file = search->files; file < end; file++) {
    g_autofree char *path = kp_open_file_get_path (search->pid, file->open.fd);

    if (!is_unexplained (file) || !file->use.is_written || file->use.is_unfinished || path == NULL)
      continue;
    if (strstr (path, "/vl.") != NULL && g_str_has_suffix (path, " (deleted)"))
      claim_temporary_overlay (search, file);
    else
      add_from_file (search, file);
  }
}

GPtrArray *
kp_disks_find (const KpVm *vm, guint *n_strays)
{
  const pid_t pid = kp_vm_get_pid (vm);
  g_autoptr (GArray) open = kp_open_files_list (pid);
  g_autofree File *files = g_new (File, open->len);
  Search search = { pid, kp_vm_get_args (vm), files, open->len,
                    g_ptr_array_new_with_free_func (disk_free) };

  for (guint i = 0; i < open->len; i++) {
    const KpOpenFile *file = &g_array_index (open, KpOpenFile, i);

    files[i] = (File){ *file, kp_open_file_get_use (pid, file->fd) };
  }
  if (kp_vm_get_domain (vm) != NULL) {
    g_autoptr (KpXml) xml = kp_xml_parse (kp_domain_get_xml (kp_vm_get_domain (vm)));

    for (guint number = 1; add_from_xml (&search, xml, number);)
      number++;
  } else {
    add_from_args (&search);
  }
  rule_out_other_images (&search);
  if (kp_vm_get_domain (vm) == NULL)
    explain_locked_images (&search);

  *n_strays = 0;
  for (guint i = 0; i < open->len; i++) {
    *n_strays += is_unexplained (&files[i]);
    g_clear_pointer (&files[i].header, g_bytes_unref);
  }
  return search.disks;
}
