#include "src/naming/module-index.h"

#include <fts.h>

struct _KpModuleIndex {
  GHashTable *paths; /* A name to a GPtrArray. */
};

char *
kp_module_name_of_file (const char *path)
{
  g_autofree char *name = g_path_get_basename (path);
  char *suffix = g_strrstr (name, ".ko");

  if (suffix == NULL || (suffix[3] != '\0' && suffix[3] != '.'))
    return NULL;
  *suffix = '\0';
  return g_strdelimit (g_steal_pointer (&name), "-", '_');
}

static void
add_file (KpModuleIndex *self, const char *path)
{
  g_autofree char *name = kp_module_name_of_file (path);

  if (name == NULL)
    return;
  if (!g_hash_table_contains (self->paths, name))
    g_hash_table_insert (self->paths, g_strdup (name), g_ptr_array_new_with_free_func (g_free));
  g_ptr_array_add (g_hash_table_lookup (self->paths, name), g_strdup (path));
}

static void
add_folder (KpModuleIndex *self, const char *root, const char *folder)
{
  g_autofree char *top = g_strconcat (root, folder, NULL);
  /* Links, such as "build", lead to whole source trees. */
  FTS *walk = fts_open ((char *[]){ top, NULL },
                        FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
  const FTSENT *entry;

  if (walk == NULL)
    return;
  while ((entry = fts_read (walk)) != NULL)
    if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP)
      add_file (self, entry->fts_path);
  fts_close (walk);
}

KpModuleIndex *
kp_module_index_new (const char *root)
{
  KpModuleIndex *self = g_new (KpModuleIndex, 1);
  g_autofree char *unmerged = g_strconcat (root, "/lib/modules", NULL);

  self->paths =
      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, (GDestroyNotify) g_ptr_array_unref);
  add_folder (self, root, "/usr/lib/debug/lib/modules");
  add_folder (self, root, "/usr/lib/debug/usr/lib/modules");
  add_folder (self, root,
              g_file_test (unmerged, G_FILE_TEST_IS_DIR) ? "/lib/modules" : "/usr/lib/modules");
  return self;
}

void
kp_module_index_free (KpModuleIndex *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->paths);
  g_free (self);
}

const GPtrArray *
kp_module_index_lookup (const KpModuleIndex *self, const char *name)
{
  return g_hash_table_lookup (self->paths, name);
}
