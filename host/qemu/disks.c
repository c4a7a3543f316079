#include "host/qemu/disks.h"

#include <string.h>

#include "host/qemu/open-files.h"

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
disk_clear (gpointer data)
{
  KpDisk *disk = data;

  g_free (disk->name);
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

/* @name: (transfer full) */
static KpDisk *
add_disk (Search *search, char *name)
{
  KpDisk *disk = g_atomic_rc_box_new (KpDisk);

  *disk = (KpDisk){ name, NULL, kp_disk_settings_new (), g_array_new (FALSE, FALSE, sizeof (int)),
                    g_ptr_array_new_with_free_func (g_free) };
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
  }
}

/* The XML has no path for a storage pool's volume, but names the node that has it. One that was
 * plugged in later is not on the command line, and goes by its file's name. */
static void
claim_volume (Search *search, KpDisk *disk, const KpXml *xml, const char *at)
{
  g_autofree char *volume = kp_xml_get (xml, "%s/source/@volume", at);
  g_autofree char *index = kp_xml_get (xml, "%s/source/@index", at);
  g_autofree char *node = g_strconcat ("libvirt-", index, "-storage", NULL);
  KpFileId id;

  if (volume == NULL)
    return;
  claim_nodes (search, disk, node);
  if (disk->image == NULL && identify_by_name (search, volume, &id) &&
      claim_id (search, disk, id, TRUE))
    disk->image = g_strdup (disk->layers->pdata[0]);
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
  kp_disk_settings_read_xml (&disk->settings, xml, at);
  claim_volume (search, disk, xml, at);
  for (guint i = 1;; i++) {
    g_autofree char *path = kp_xml_get (xml, "(%s//source/@file | %s//source/@dev)[%u]", at, at, i);

    if (path == NULL)
      return TRUE;
    claim_file (search, disk, path);
  }
}

static void
add_from_drive (Search *search, KpQemuOption *drive)
{
  const char *id = g_hash_table_lookup (drive, "id");
  KpQemuOption *device =
      id != NULL ? kp_qemu_args_find (search->args, "device", "drive", id) : NULL;
  KpDisk *disk = add_disk (search, id != NULL ? g_strdup (id)
                                              : g_strdup_printf ("drive%u", search->disks->len));

  kp_disk_settings_read_args (&disk->settings, search->args, device, drive);
  claim_option_file (search, disk, drive, "file");
  claim_option_file (search, disk, drive, "file.filename");
}

static void
add_from_device (Search *search, KpQemuOption *device)
{
  const char *name = g_hash_table_lookup (device, "drive");
  const char *driver = g_hash_table_lookup (device, "driver");
  KpQemuOption *node =
      name != NULL ? kp_qemu_args_find (search->args, "blockdev", "node-name", name) : NULL;
  KpDisk *disk;

  if (node == NULL && (driver == NULL || !g_str_has_prefix (driver, "vhost-user-blk")))
    return;
  disk = add_disk (search, copy_value (device, "id", node != NULL ? "drive" : "driver"));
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
  if (cdroms->len > 0) {
    KpDisk *drive = add_disk (search, g_strdup ("cdrom"));

    drive->settings.is_drive = TRUE;
    claim_option_file (search, drive, cdroms->pdata[0], "cdrom");
  }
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
    if (!file->is_top || file->use.is_written || file->disk->settings.is_drive)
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

/* A raw disk's first bytes are the guest's, and may look like any header. */
static void
read_headers (const Search *search)
{
  for (File *file = search->files; file < search->files + search->n_files; file++) {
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
  g_autofree File *files = g_new (File, open->len);
  Search search = { pid, kp_vm_get_args (vm), files, open->len,
                    g_ptr_array_new_with_free_func ((GDestroyNotify) kp_disk_unref) };

  for (guint i = 0; i < open->len; i++) {
    const KpOpenFile *file = &g_array_index (open, KpOpenFile, i);

    files[i] = (File){ *file, kp_open_file_get_use (pid, file->fd) };
  }
  if (xml_text != NULL) {
    g_autoptr (KpXml) xml = kp_xml_parse (xml_text);

    for (guint number = 1; add_from_xml (&search, xml, number);)
      number++;
  } else {
    add_from_args (&search);
  }
  rule_out_other_images (&search);
  if (xml_text == NULL)
    explain_locked_images (&search);
  read_headers (&search);

  *n_strays = 0;
  for (guint i = 0; i < open->len; i++) {
    *n_strays += is_unexplained (&files[i]);
    g_clear_pointer (&files[i].header, g_bytes_unref);
  }
  return search.disks;
}
