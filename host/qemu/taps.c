#include "host/qemu/taps.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/qemu/kernel-file.h"
#include "host/qemu/proc.h"

/* A line of /proc/net/dev has these for what was received, and then for what was sent. */
enum {
  COLUMN_BYTES = 0,
  COLUMN_PACKETS = 1,
  COLUMN_DROPS = 3,
  COLUMNS_PER_WAY = 8,
};

struct _KpLinkCounts {
  GHashTable *columns; /* By name. */
  guint names_hash;
};

guint64
kp_net_space_identify (pid_t pid)
{
  g_autofree char *path = g_strdup_printf ("/proc/%d/ns/net", pid);
  struct stat space;

  return stat (path, &space) == 0 ? space.st_ino : 0;
}

/* A macvtap's device is named for its index, which holds only within its own namespace. */
static KpTap
identify (pid_t pid, int fd)
{
  g_autofree char *fd_name = g_strdup_printf ("fd/%d", fd);
  g_autofree char *link = kp_proc_read_link (pid, fd_name);
  KpTap tap = { .is_macvtap = link != NULL && g_pattern_match_simple (KP_MACVTAP_LINK, link) };

  if (tap.is_macvtap && kp_net_space_identify (pid) == kp_net_space_identify (getpid ())) {
    if_indextoname (g_ascii_strtoull (link + strcspn (link, G_CSET_DIGITS), NULL, 10), tap.name);
  } else if (link != NULL && g_pattern_match_simple (KP_TAP_LINK, link)) {
    g_autofree char *info_name = g_strdup_printf ("fdinfo/%d", fd);
    g_autofree char *info = kp_proc_read (pid, info_name);
    g_autofree char *name = kp_kernel_file_get_field (info, "iff");

    g_strlcpy (tap.name, name != NULL ? name : "", sizeof tap.name);
  }
  return tap;
}

GArray *
kp_taps_list (pid_t pid)
{
  g_autoptr (GArray) fds = kp_proc_list_fds (pid);
  GArray *taps = g_array_new (FALSE, FALSE, sizeof (KpTap));

  for (guint i = 0; i < fds->len; i++) {
    const KpTap found = identify (pid, g_array_index (fds, int, i));
    guint index = 0;
    KpTap *tap;

    while (index < taps->len && !g_str_equal (g_array_index (taps, KpTap, index).name, found.name))
      index++;
    if (found.name[0] == '\0' || index == KP_MAX_NICS)
      continue;
    if (index == taps->len)
      g_array_append_val (taps, found);
    tap = &g_array_index (taps, KpTap, index);
    if (tap->n_queues < KP_MAX_NIC_QUEUES)
      tap->fds[tap->n_queues++] = g_array_index (fds, int, i);
  }
  return taps;
}

KpLinkCounts *
kp_link_counts_parse (const char *text)
{
  g_auto (GStrv) lines = g_strsplit (text, "\n", -1);
  KpLinkCounts self = { g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free) };

  for (char **line = lines; *line != NULL; line++) {
    char *rest = strchr (*line, ':'), *name;
    guint64 columns[2 * COLUMNS_PER_WAY];

    if (rest == NULL)
      continue;
    name = g_strchug (g_strndup (*line, rest++ - *line));
    for (gsize i = 0; i < G_N_ELEMENTS (columns); i++)
      columns[i] = g_ascii_strtoull (rest, &rest, 10);
    self.names_hash += g_str_hash (name);
    g_hash_table_insert (self.columns, name, g_memdup2 (columns, sizeof columns));
  }
  return g_memdup2 (&self, sizeof self);
}

KpLinkCounts *
kp_link_counts_read (pid_t pid)
{
  g_autofree char *text = kp_proc_read (pid, "net/dev");

  return kp_link_counts_parse (text != NULL ? text : "");
}

void
kp_link_counts_free (KpLinkCounts *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->columns);
  g_free (self);
}

guint
kp_link_counts_hash_names (const KpLinkCounts *self)
{
  return self->names_hash;
}

guint64
kp_link_counts_get (const KpLinkCounts *self, const KpTap *tap, guint64 values[KP_N_NET_COUNTERS])
{
  const guint64 *columns = g_hash_table_lookup (self->columns, tap->name);

  for (KpNetWay way = 0; way < KP_N_WAYS && columns != NULL; way++) {
    const guint64 *own = columns + (gsize) kp_tap_turn (tap, way) * COLUMNS_PER_WAY;

    values[KP_NET_PACKETS + way] = own[COLUMN_PACKETS];
    values[KP_NET_BYTES + way] = own[COLUMN_BYTES];
    values[KP_NET_DROPS + way] = own[COLUMN_DROPS];
  }
  return columns != NULL ? (1 << KP_NET_LIMIT_DROPS) - 1 : 0;
}
