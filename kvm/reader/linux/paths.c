#include "kvm/reader/linux/paths.h"

#define MAX_NAME_LENGTH 255
#define MAX_STEPS 256

/* @name_gva: where the pointer to the name lies. */
static gboolean
prepend_name (const KpKernelView *view, GString *path, guint64 name_gva)
{
  g_autofree char *name =
      kp_memory_read_string (view->recent, kp_peek (view->recent, name_gva), MAX_NAME_LENGTH);

  if (name == NULL || name[0] == '\0')
    return FALSE;
  g_string_prepend (path, name);
  g_string_prepend_c (path, '/');
  return path->len <= KP_MAX_PATH_LENGTH;
}

static char *
finish (const GString *path)
{
  return g_strdup (path->len > 0 ? path->str : "/");
}

/* An overlay's name has an inode of its own, but with the size of the file beneath. */
static gboolean
is_still_named (const KpKernelView *view, const KpGuestFile *file)
{
  KpMemory *memory = view->recent;
  const guint64 own_gva = kp_peek (memory, file->cache_gva + view->program->cache_inode);
  const guint64 named_gva = kp_peek (memory, file->dentry_gva + view->lookup->dentry_inode);

  return named_gva != 0 && kp_peek_stamp (memory, view->program, file->cache_gva) == file->stamp &&
         kp_peek (memory, named_gva + view->lookup->inode_size) ==
             kp_peek (memory, own_gva + view->lookup->inode_size);
}

char *
kp_path_read_file (const KpKernelView *view, const KpGuestFile *file)
{
  const KpLookupLayout *layout = view->lookup;
  g_autoptr (GString) path = g_string_new (NULL);
  guint64 mount_gva = file->mount_gva - layout->mount_public;
  guint64 dentry_gva = file->dentry_gva;

  if (file->cache_gva == 0 || !is_still_named (view, file))
    return NULL;
  for (guint i = 0; i < MAX_STEPS && dentry_gva != 0; i++) {
    guint64 parent_gva;

    if (dentry_gva == kp_peek (view->recent, mount_gva + layout->mount_root)) {
      parent_gva = kp_peek (view->recent, mount_gva + layout->mount_parent);
      if (parent_gva == mount_gva)
        return finish (path);
      dentry_gva = kp_peek (view->recent, mount_gva + layout->mount_point);
      mount_gva = parent_gva;
      continue;
    }
    if (!prepend_name (view, path, dentry_gva + layout->dentry_name))
      return NULL;
    parent_gva = kp_peek (view->recent, dentry_gva + layout->dentry_parent);
    if (parent_gva == dentry_gva)
      return i == 0 ? finish (path) : NULL;
    dentry_gva = parent_gva;
  }
  return NULL;
}

gboolean
kp_path_is_made_up (const KpKernelView *view, const KpGuestFile *file)
{
  return file->dentry_gva != 0 &&
         kp_peek (view->recent, file->dentry_gva + view->lookup->dentry_parent) == file->dentry_gva;
}

char *
kp_path_read_cgroup (const KpKernelView *view, guint64 gva, guint64 id)
{
  const KpLookupLayout *layout = view->lookup;
  g_autoptr (GString) path = g_string_new (NULL);

  if (kp_peek_u32 (view->recent, gva + layout->node_count) == 0 ||
      kp_peek (view->recent, gva + view->program->node_id) != id)
    return NULL;
  for (guint i = 0; i < MAX_STEPS; i++) {
    const guint64 parent_gva = kp_peek (view->recent, gva + layout->node_parent);

    if (parent_gva == 0)
      return finish (path);
    if (!prepend_name (view, path, gva + layout->node_name))
      break;
    gva = parent_gva;
  }
  return NULL;
}
