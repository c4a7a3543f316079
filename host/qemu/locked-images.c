/* Places the images that QEMU has locked, but that no configuration names. */
#include <string.h>

#include "host/qemu/disk-search.h"

/* A snapshot puts a new image on top of a disk's, which is then only read. */
static KpDisk *
find_disk_beneath (const KpDiskSearch *search, const KpDiskFile *overlay)
{
  for (const KpDiskFile *file = search->files; file < search->files + search->n_files; file++)
    if (file->is_top && !file->use.is_written &&
        kp_file_ids_equal (file->open.id, overlay->backing))
      return file->disk;
  return NULL;
}

static KpDisk *
find_disk_that_names (const KpDiskSearch *search, const KpDiskFile *part)
{
  for (const KpDiskFile *file = search->files; file < search->files + search->n_files; file++)
    if (file->disk != NULL && file->header != NULL &&
        kp_open_file_is_named_in (search->pid, part->open.fd, file->header))
      return file->disk;
  return NULL;
}

static void
follow_chains (KpDiskSearch *search)
{
  gboolean has_grown = TRUE;

  while (has_grown) {
    has_grown = FALSE;
    for (KpDiskFile *file = search->files; file < search->files + search->n_files; file++) {
      KpDisk *beneath =
          kp_disk_file_is_unexplained (file) ? find_disk_beneath (search, file) : NULL;

      if (beneath != NULL)
        has_grown |= kp_disk_search_claim_id (search, beneath, file->open.id, TRUE);
      if (file->disk != NULL)
        has_grown |= kp_disk_search_claim_id (search, file->disk, file->backing, FALSE);
    }
  }
}

static void
gather_parts (KpDiskSearch *search)
{
  follow_chains (search);
  for (const KpDiskFile *file = search->files; file < search->files + search->n_files; file++) {
    KpDisk *owner = kp_disk_file_is_unexplained (file) ? find_disk_that_names (search, file) : NULL;

    if (owner != NULL)
      kp_disk_search_claim_id (search, owner, file->open.id, FALSE);
  }
}

static void
add_from_file (KpDiskSearch *search, const KpDiskFile *file)
{
  char *path = kp_open_file_get_path (search->pid, file->open.fd);
  KpDisk *disk;

  if (path == NULL)
    return;
  disk = kp_disk_search_add (search, g_path_get_basename (path));
  disk->image = path;
  kp_disk_search_claim_id (search, disk, file->open.id, TRUE);
  gather_parts (search);
}

/* The temporary overlay of -snapshot is deleted at once, and its header names nothing. */
static void
claim_temporary_overlay (KpDiskSearch *search, const KpDiskFile *overlay)
{
  KpDisk *disk = NULL;

  for (const KpDiskFile *file = search->files; file < search->files + search->n_files; file++) {
    if (!file->is_top || file->use.is_written || file->disk->settings.is_drive)
      continue;
    if (disk != NULL && disk != file->disk)
      return;
    disk = file->disk;
  }
  if (disk != NULL)
    kp_disk_search_claim_id (search, disk, overlay->open.id, FALSE);
}

static gboolean
is_on_command_line (const KpDiskSearch *search, const KpDiskFile *file)
{
  KpFileId id;

  for (const char *const *word = kp_qemu_args_get_words (search->args); *word != NULL; word++)
    if ((kp_open_files_identify (search->pid, *word, &id) ||
         kp_disk_search_identify (search, *word, &id)) &&
        kp_file_ids_equal (id, file->open.id))
      return TRUE;
  return FALSE;
}

void
kp_disk_search_explain_locks (KpDiskSearch *search)
{
  const KpDiskFile *end = search->files + search->n_files;
  gboolean is_any_unexplained = FALSE;

  for (const KpDiskFile *file = search->files; file < end; file++)
    is_any_unexplained |= kp_disk_file_is_unexplained (file);
  for (KpDiskFile *file = search->files; file < end && is_any_unexplained; file++) {
    if (file->use.may_have_header)
      file->header = kp_open_file_read_header (search->pid, file->open.fd);
    if (file->header != NULL)
      kp_open_file_find_backing (search->pid, file->open.fd, file->header, &file->backing);
  }
  gather_parts (search);

  for (const KpDiskFile *file = search->files; file < end; file++)
    if (kp_disk_file_is_unexplained (file) && is_on_command_line (search, file))
      add_from_file (search, file);
  for (const KpDiskFile *file = search->files; file < end; file++) {
    g_autofree char *path = kp_open_file_get_path (search->pid, file->open.fd);

    if (!kp_disk_file_is_unexplained (file) || !file->use.is_written || file->use.is_unfinished ||
        path == NULL)
      continue;
    if (strstr (path, "/vl.") != NULL && g_str_has_suffix (path, " (deleted)"))
      claim_temporary_overlay (search, file);
    else
      add_from_file (search, file);
  }
}
