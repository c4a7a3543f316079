#include "src/naming/system.h"

#include "src/naming/servers.h"
#include "src/symbols/build-id.h"

/* Each costs a search of the package lists. */
#define MAX_PROGRAMS 32

static int
compare_build_ids (gconstpointer left, gconstpointer right, gpointer unused)
{
  return strcmp (left, right);
}

KpSystem
kp_system_new (void)
{
  return (KpSystem){ .owners = g_tree_new_full (compare_build_ids, NULL, g_free, g_free) };
}

void
kp_system_clear (KpSystem *self)
{
  kp_packages_free (self->packages);
  g_tree_unref (self->owners);
}

/* This machine's servers have nothing for another distribution that lies under --symfs. */
static gboolean
has_servers_for (const KpPackages *packages)
{
  g_autoptr (KpPackages) own = kp_packages_new ("");
  g_autofree char *servers = kp_servers_find ();
  const char *family = kp_packages_get_family (packages);

  return servers != NULL &&
         (family == NULL || g_strcmp0 (family, kp_packages_get_family (own)) == 0);
}

void
kp_system_examine (KpSystem *self, const KpSymbolOrigins *origins)
{
  self->packages = kp_packages_new (kp_finder_get_root (origins->host_finder));
  self->servers = origins->downloader != NULL        ? KP_SERVERS_ASKED
                  : has_servers_for (self->packages) ? KP_SERVERS_CONFIGURED
                                                     : KP_SERVERS_NONE;
}

void
kp_system_examine_program (KpSystem *self, const KpSymbolOrigins *origins, const KpMapping *program)
{
  g_autoptr (KpElfFile) copy = NULL;
  char *owner;

  if (program->path == NULL || !kp_build_id_is_valid (program->build_id) ||
      g_tree_nnodes (self->owners) >= MAX_PROGRAMS ||
      g_tree_lookup_extended (self->owners, program->build_id, NULL, NULL))
    return;
  owner = kp_packages_find_owner (self->packages, program->path, program->build_id);
  if (owner == NULL && (copy = kp_finder_find_program (origins->host_finder, program->path,
                                                       program->build_id, FALSE)) != NULL)
    owner = g_strdup ("");
  g_tree_insert (self->owners, g_strdup (program->build_id), owner);
}
