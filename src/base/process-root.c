#include "src/base/process-root.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "src/base/fd.h"

/* A rename anywhere on the host makes the kernel unsure of "..". */
#define MAX_TRIES 8

static char *
build_link (pid_t pid, const char *name)
{
  return g_strdup_printf ("/proc/%d/%s", pid, name);
}

/* The kernel gives both links as we would name them, so under chroot they share a prefix. */
static char *
make_absolute (pid_t pid, const char *path)
{
  g_autofree char *cwd_link = build_link (pid, "cwd");
  g_autofree char *root_link = build_link (pid, "root");
  g_autofree char *cwd = g_file_read_link (cwd_link, NULL);
  g_autofree char *root = g_file_read_link (root_link, NULL);

  if (cwd == NULL || root == NULL || !g_str_has_prefix (cwd, root))
    return g_strdup ("");
  return g_build_filename ("/", cwd + strlen (root), path, NULL);
}

int
kp_process_root_find (pid_t pid, const char *path)
{
  const struct open_how how = { .flags = O_PATH | O_CLOEXEC,
                                .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
  g_autofree char *absolute = path[0] == '/' ? g_strdup (path) : make_absolute (pid, path);
  g_autofree char *root_link = build_link (pid, "root");
  kp_autofd int root = open (root_link, O_PATH | O_CLOEXEC);

  for (int i = 0; i < MAX_TRIES && root >= 0; i++) {
    const long fd = syscall (SYS_openat2, root, absolute, &how, sizeof how);

    if (fd >= 0 || errno != EAGAIN)
      return (int) fd;
  }
  return -1;
}

gboolean
kp_process_root_is_ours (pid_t pid)
{
  g_autofree char *root_link = build_link (pid, "root");
  struct stat ours, theirs;

  return stat ("/", &ours) == 0 && stat (root_link, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
         ours.st_ino == theirs.st_ino;
}
