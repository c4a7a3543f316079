#include "src/perfdata/jit-maps.h"

#include <fcntl.h>

#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/time.h"
#include "src/confine/sandbox.h"

#define CLOCK_SLACK_NS KP_NS_PER_S

struct _KpPerfJitMaps {
  const KpPerfData *file;
  const KpPerfHeader *header;
  const char *symfs;
  KpProfile *profile;
  GHashTable *maps; /* By process; NULL where there is none. */
};

KpPerfJitMaps *
kp_perf_jit_maps_new (const KpPerfData *file, const KpPerfHeader *header, const char *symfs,
                      KpProfile *profile)
{
  KpPerfJitMaps *self = g_new (KpPerfJitMaps, 1);

  *self =
      (KpPerfJitMaps){ file, header, symfs, profile,
                       g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) kp_jit_map_free) };
  return self;
}

void
kp_perf_jit_maps_free (KpPerfJitMaps *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->maps);
  g_free (self);
}

/* A report that root starts runs as nobody, who is not the one that asked. */
static gboolean
is_trusted_user (const KpPerfJitMaps *self, uid_t user)
{
  return user == 0 || user == self->file->owner || (user == getuid () && user != KP_NOBODY);
}

/* A copy of a perf.data looks younger than it is, and so does perf's clock after a reboot. */
static gboolean
is_older_than_process (const KpPerfJitMaps *self, const struct stat *map, guint64 started_ns)
{
  const guint64 started_at = MIN (kp_get_booted_at () + started_ns, self->file->created_at);

  return started_ns != 0 && kp_timespec_to_ns (&map->st_mtim) + CLOCK_SLACK_NS < started_at;
}

/* Returns: (nullable): why this machine's file is not to be believed, as a clause. */
static const char *
find_doubt (const KpPerfJitMaps *self, const struct stat *map, guint64 started_ns)
{
  if (!S_ISREG (map->st_mode) || map->st_nlink > 1)
    return "it is a link, or no regular file";
  if (!is_trusted_user (self, map->st_uid))
    return "it belongs neither to root, nor to you, nor to the recording's owner";
  return is_older_than_process (self, map, started_ns) ? "it is older than the process" : NULL;
}

static int
open_own (KpPerfJitMaps *self, const char *path, guint64 started_ns)
{
  kp_autofd int fd = kp_perf_header_is_of_this_host (self->header)
                         ? open (path, O_PATH | O_NOFOLLOW | O_CLOEXEC)
                         : -1;
  const char *doubt;
  struct stat map;

  if (fd < 0 || fstat (fd, &map) != 0)
    return -1;
  doubt = find_doubt (self, &map, started_ns);
  if (doubt == NULL)
    return kp_file_reopen_regular (fd, NULL);
  kp_profile_set_gap_printf (self->profile, "file-jit-map-doubted",
                             "If it is the right file, give --symfs /",
                             "The names in %s are not used: %s", path, doubt);
  return -1;
}

static KpJitMap *
load (KpPerfJitMaps *self, guint32 pid, guint64 started_ns)
{
  g_autofree char *path = g_strdup_printf ("/tmp/perf-%u.map", pid);
  g_autofree char *given = g_strconcat (self->symfs, path, NULL);
  kp_autofd int fd = self->symfs[0] != '\0' ? kp_file_open_regular (given, NULL) : -1;
  KpJitMap *map;

  if (fd < 0)
    fd = open_own (self, path, started_ns);
  if (fd < 0)
    return NULL;
  map = kp_jit_map_new ();
  kp_jit_map_read (map, fd);
  if (kp_jit_map_is_too_large (map))
    kp_profile_set_gap_printf (self->profile, "file-jit-map-size",
                               "Record a process that has run for less time",
                               "The names in %s are not used: there are too many", path);
  return map;
}

const KpJitMap *
kp_perf_jit_maps_find (KpPerfJitMaps *self, guint32 pid, guint64 started_ns)
{
  gpointer map;

  if (!g_hash_table_lookup_extended (self->maps, GUINT_TO_POINTER (pid), NULL, &map)) {
    map = load (self, pid, started_ns);
    g_hash_table_insert (self->maps, GUINT_TO_POINTER (pid), map);
  }
  return map;
}
