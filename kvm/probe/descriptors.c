#include "kvm/probe/descriptors.h"

#include <errno.h>

#include "src/base/fd.h"
#include "src/base/pidfd.h"

/* @directory: a process's fd folder. */
static gboolean
links_to (const char *directory, const char *name, const char *pattern)
{
  g_autofree char *path = g_build_filename (directory, name, NULL);
  g_autofree char *target = g_file_read_link (path, NULL);

  return target != NULL && g_pattern_match_simple (pattern, target);
}

GArray *
kp_descriptors_list (pid_t pid, const char *pattern)
{
  g_autofree char *path = g_strdup_printf ("/proc/%d/fd", pid);
  g_autoptr (GDir) directory = g_dir_open (path, 0, NULL);
  GArray *fds = g_array_new (FALSE, FALSE, sizeof (int));
  const char *name;

  while (directory != NULL && (name = g_dir_read_name (directory)) != NULL) {
    const int fd = (int) g_ascii_strtoll (name, NULL, 10);

    if (links_to (path, name, pattern))
      g_array_append_val (fds, fd);
  }
  return fds;
}

int
kp_descriptors_copy (int pidfd, int fd, const char *pattern)
{
  int copy = kp_pidfd_copy_fd (pidfd, fd);
  g_autofree char *name = NULL;

  if (copy < 0)
    return -1;

  /* QEMU may have put something else under that number since it was listed. */
  name = g_strdup_printf ("%d", copy);
  if (!links_to ("/proc/self/fd", name, pattern)) {
    kp_clear_fd (&copy);
    errno = ESTALE;
  }
  return copy;
}
