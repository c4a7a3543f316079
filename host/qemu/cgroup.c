#include "host/qemu/cgroup.h"

#include <mntent.h>
#include <string.h>

#include "host/qemu/kernel-file.h"
#include "host/qemu/proc.h"
#include "src/base/compare.h"

/* Room for helpers such as swtpm, vhost threads and a shell, but not for a whole login session,
 * whose stacks would be copied only to be thrown away. */
#define MAX_PROCESSES 16

/* In version 1, perf events have a hierarchy to themselves; @is_v1 says whether that is in use. */
static char *
read_cgroup (pid_t tid, gboolean *is_v1)
{
  g_autofree char *text = kp_proc_read (tid, "cgroup");
  g_auto (GStrv) lines = g_strsplit (text != NULL ? text : "", "\n", -1);
  char *path = NULL;

  *is_v1 = FALSE;
  for (char **line = lines; *line != NULL && !*is_v1; line++) {
    g_auto (GStrv) fields = g_strsplit (*line, ":", 3);

    if (g_strv_length (fields) < 3)
      continue;
    *is_v1 = strstr (fields[1], "perf_event") != NULL;
    if (*is_v1 || fields[1][0] == '\0') {
      g_free (path);
      path = g_strdup (fields[2]);
    }
  }
  return path;
}

static char *
find_mount (gboolean is_v1)
{
  FILE *mounts = setmntent ("/proc/self/mounts", "re");
  char *folder = NULL;
  struct mntent mount;
  char buffer[4096];

  if (mounts == NULL)
    return NULL;
  while (folder == NULL && getmntent_r (mounts, &mount, buffer, sizeof buffer) != NULL)
    if (is_v1 ? g_str_equal (mount.mnt_type, "cgroup") && hasmntopt (&mount, "perf_event") != NULL
              : g_str_equal (mount.mnt_type, "cgroup2"))
      folder = g_strdup (mount.mnt_dir);
  endmntent (mounts);
  return folder;
}

static gboolean
holds_all_threads (const char *top, pid_t pid)
{
  g_autoptr (GArray) tids = kp_proc_list_threads (pid);

  for (guint i = 0; i < tids->len; i++) {
    gboolean is_v1;
    g_autofree char *path = read_cgroup (g_array_index (tids, pid_t, i), &is_v1);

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
kp_cgroup_find (pid_t pid)
{
  gboolean is_v1;
  g_autofree char *path = read_cgroup (pid, &is_v1);
  g_autofree char *mount = find_mount (is_v1);
  g_autofree char *folder = NULL;

  if (path == NULL || mount == NULL)
    return NULL;
  /* libvirt puts the main thread here, beside vcpuN and iothreadN. */
  if (g_str_has_suffix (path, "/emulator"))
    *strrchr (path, '/') = '\0';
  if (strlen (path) <= 1 || g_str_has_prefix (path, "/..") || !holds_all_threads (path, pid))
    return NULL;

  folder = g_build_filename (mount, path, NULL);
  return is_crowded (folder) ? NULL : g_steal_pointer (&folder);
}

static int
compare_depths (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (strlen (*(char *const *) left), strlen (*(char *const *) right));
}

GPtrArray *
kp_cgroup_list_enclosing (pid_t pid)
{
  g_autoptr (GArray) tids = kp_proc_list_threads (pid);
  g_autofree char *mount = find_mount (FALSE);
  GPtrArray *folders = g_ptr_array_new_with_free_func (g_free);

  for (guint i = 0; i < tids->len && mount != NULL; i++) {
    gboolean is_v1;
    g_autofree char *path = read_cgroup (g_array_index (tids, pid_t, i), &is_v1);

    if (path == NULL || is_v1 || g_str_has_prefix (path, "/.."))
      continue;
    for (; path[0] == '/' && path[1] != '\0'; *strrchr (path, '/') = '\0') {
      g_autofree char *folder = g_strconcat (mount, path, NULL);

      if (!g_ptr_array_find_with_equal_func (folders, folder, g_str_equal, NULL))
        g_ptr_array_add (folders, g_steal_pointer (&folder));
    }
  }
  g_ptr_array_sort (folders, compare_depths);
  return folders;
}

guint
kp_cgroup_get_version (pid_t pid)
{
  g_autofree char *text = kp_proc_read (pid, "cgroup");
  g_autofree char *mount = find_mount (FALSE);

  /* Only version 1 lists its controllers there. */
  return text != NULL && mount != NULL && strstr (text, ":memory") == NULL &&
                 strstr (text, ":cpu") == NULL
             ? 2
             : 1;
}
