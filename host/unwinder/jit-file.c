#include "host/unwinder/jit-file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "host/qemu/proc.h"
#include "src/base/fd.h"

/* The owner of /proc/PID won't do: that is root once a process has changed its user. */
static gboolean
runs_as (pid_t pid, uid_t user)
{
  g_autofree char *status = kp_proc_read (pid, "status");
  g_autofree char *line = g_strdup_printf ("\nUid:\t%u\t", user);

  return status != NULL && strstr (status, line) != NULL;
}

/* The number in the name is not compared, as it is another in a container. */
static gboolean
leads_to_map (const char *link)
{
  g_autofree char *target = g_file_read_link (link, NULL);

  return target != NULL && g_pattern_match_simple ("/tmp/perf-*.map", target);
}

static int
open_if_map (pid_t pid, int number, guint64 *inode)
{
  g_autofree char *link = g_strdup_printf ("/proc/%d/fd/%d", pid, number);
  kp_autofd int fd = leads_to_map (link) ? open (link, O_PATH | O_CLOEXEC) : -1;
  struct stat file;

  if (fd < 0 || fstat (fd, &file) != 0 || !runs_as (pid, file.st_uid))
    return -1;
  *inode = file.st_ino;
  return kp_steal_fd (&fd);
}

int
kp_jit_file_find (pid_t pid, guint64 *inode)
{
  g_autoptr (GArray) numbers = kp_proc_list_fds (pid);
  int fd = -1;

  for (guint i = 0; i < numbers->len && fd < 0; i++)
    fd = open_if_map (pid, g_array_index (numbers, int, i), inode);
  return fd;
}
