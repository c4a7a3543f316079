#include "host/qemu/cgroup.h"

#include <mntent.h>
#include <string.h>

#include "host/qemu/kernel-file.h"
#include "host/qemu/proc.h"
#include "src/base/compare.h"

/* Room for helpers such as swtpm, vhost threads and a shell, but not for a whole login session,
 * whose stacks would be copied only to be thrown away. */
#define MAX_PROCESSES 16

/* The kernel gives the first one a fixed number. Any other hides the cgroups above its own. */
#define HOST_NAMESPACE "cgroup:[4026531835]"

/* Where a process is, for one controller. Version 1 has a hierarchy for each, or for a few
 * together. Those that it doesn't have are in version 2's. */
static char *
read_cgroup (pid_t tid, const char *controller, gboolean *is_v1)
{
  g_autofree char *text = kp_proc_read (tid, "cgroup");
  g_auto (GStrv) lines = g_strsplit (text != NULL ? text : "", "\n", -1);
  char *path = NULL;

  *is_v1 = FALSE;
  for (char **line = lines; *line != NULL && !*is_v1; line++) {
    g_auto (GStrv) fields = g_strsplit (*line, ":", 3);
    g_auto (GStrv) controllers = NULL;

    if (g_strv_length (fields) < 3)
      continue;
    controllers = g_strsplit (fields[1], ",", -1);
    *is_v1 = g_strv_contains ((const char *const *) controllers, controller);
    if (*is_v1 || fields[1][0] == '\0') {
      g_free (path);
      path = g_strdup (fields[2]);
    }
  }
  return path;
}

static char *
find_mount (const char *controller, gboolean is_v1)
{
  FILE *mounts = setmntent ("/proc/self/mounts", "re");
  char *folder = NULL;
  struct mntent mount;
  char buffer[4096];

  if (mounts == NULL)
    return NULL;
  while (folder == NULL && getmntent_r (mounts, &mount, buffer, sizeof buffer) != NULL)
    if (is_v1 ? g_str_equal (mount.mnt_type, "cgroup") && hasmntopt (&mount, controller) != NULL
              : g_str_equal (mount.mnt_type, "cgroup2"))
      folder = g_strdup (mount.mnt_dir);
  endmntent (mounts);
  return folder;
}

static gboolean
holds_all_threads (const char *top, pid_t pid, const char *controller)
{
  g_autoptr (GArray) tids = kp_proc_list_threads (pid);

  for (guint i = 0; i < tids->len; i++) {
    gboolean is_v1;
    g_autofree char *path = read_cgroup (g_array_index (tids, pid_t, i), controller, &is_v1);

    if (path != NULL && !(g_str_has_prefix (path, top) && strchr ("/", path[strlen (top)]) != NULL))
      return FALSE;
  }
  return TRUE;
}

static gboolean
is_crowded (const char *folder)
{
  g_autofree char *text = kp_kernel_file_read (folder, "cgroup.procs");
  g_auto (GStrv) pids = NULL;
  guint n_processes = 0;

  /* This also fails for a threaded cgroup, whose processes belong to its parent. */
  if (text == NULL)
    return FALSE;
  pids = g_strsplit (text, "\n", -1);
  for (char **pid = pids; *pid != NULL; pid++) {
    KpProcStat stat;

    if (kp_proc_read_stat ((pid_t) g_ascii_strtoll (*pid, NULL, 10), &stat) &&
        !stat.is_kernel_thread)
      n_processes++;
  }
  return n_processes > MAX_PROCESSES;
}

char *
kp_cgroup_find (pid_t pid, const char *controller)
{
  gboolean is_v1;
  g_autofree char *path = read_cgroup (pid, controller, &is_v1);
  g_autofree char *mount = find_mount (controller, is_v1);
  g_autofree char *folder = NULL;

  if (path == NULL || mount == NULL)
    return NULL;
  /* libvirt puts the main thread here, beside vcpuN and iothreadN. */
  if (g_str_has_suffix (path, "/emulator"))
    *strrchr (path, '/') = '\0';
  if (strlen (path) <= 1 || g_str_has_prefix (path, "/..") ||
      !holds_all_threads (path, pid, controller))
    return NULL;

  folder = g_build_filename (mount, path, NULL);
  return is_crowded (folder) ? NULL : g_steal_pointer (&folder);
}

static int
compare_depths (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (strlen (*(char *const *) left), strlen (*(char *const *) right));
}

/* Returns: whether the cgroup @path is to be seen under @mount. */
static gboolean
add_lineage (GPtrArray *folders, const char *mount, const char *path, gboolean with_ancestors)
{
  g_autofree char *rest = g_strdup (g_str_equal (path, "/") ? "" : path);

  if (mount == NULL || g_str_has_prefix (path, "/.."))
    return rest[0] == '\0';
  for (;; *strrchr (rest, '/') = '\0') {
    g_autofree char *folder = g_strconcat (mount, rest, NULL);

    if (g_ptr_array_find_with_equal_func (folders, folder, g_str_equal, NULL))
      return TRUE;
    if (!g_file_test (folder, G_FILE_TEST_IS_DIR))
      return FALSE;
    g_ptr_array_add (folders, g_steal_pointer (&folder));
    if (!with_ancestors || rest[0] != '/')
      return TRUE;
  }
}

/* In version 1, a limit on I/O doesn't reach the cgroups below its own. */
static gboolean
add_hierarchy (GPtrArray *folders, const GArray *tids, const char *controller)
{
  g_autofree char *mount = NULL;
  gboolean are_all_seen = TRUE;

  for (guint i = 0; i < tids->len; i++) {
    gboolean is_v1;
    g_autofree char *path = read_cgroup (g_array_index (tids, pid_t, i), controller, &is_v1);

    if (path == NULL)
      continue;
    if (mount == NULL)
      mount = find_mount (controller, is_v1);
    are_all_seen &=
        add_lineage (folders, mount, path, !is_v1 || !g_str_equal (controller, "blkio"));
  }
  return are_all_seen;
}

GPtrArray *
kp_cgroup_list_enclosing (pid_t pid, gboolean *are_all_seen)
{
  static const char *const controllers[] = { "cpu", "memory", "blkio" };
  g_autoptr (GArray) tids = kp_proc_list_threads (pid);
  g_autofree char *own_namespace = g_file_read_link ("/proc/self/ns/cgroup", NULL);
  GPtrArray *folders = g_ptr_array_new_with_free_func (g_free);

  *are_all_seen = own_namespace == NULL || g_str_equal (own_namespace, HOST_NAMESPACE);
  for (gsize i = 0; i < G_N_ELEMENTS (controllers); i++)
    *are_all_seen &= add_hierarchy (folders, tids, controllers[i]);
  g_ptr_array_sort (folders, compare_depths);
  return folders;
}

guint
kp_cgroup_get_version (pid_t pid)
{
  gboolean is_v1;

  g_free (read_cgroup (pid, "cpu", &is_v1));
  return is_v1 ? 1 : 2;
}
