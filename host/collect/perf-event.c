#include "host/collect/perf-event.h"

#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "src/base/error.h"

struct perf_event_attr
kp_perf_attr_new (guint64 config)
{
  return (struct perf_event_attr){
    .size = sizeof (struct perf_event_attr),
    .type = PERF_TYPE_SOFTWARE,
    .config = config,
    .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
    .sample_id_all = 1,
    .read_format = PERF_FORMAT_LOST,
    .use_clockid = 1,
    .clockid = CLOCK_MONOTONIC,
    .disabled = 1,
  };
}

int
kp_perf_event_open (struct perf_event_attr *attr, pid_t pid, gboolean is_cgroup, int cpu)
{
  const unsigned long flags = PERF_FLAG_FD_CLOEXEC | (is_cgroup ? PERF_FLAG_PID_CGROUP : 0);
  long fd = syscall (SYS_perf_event_open, attr, pid, cpu, -1, flags);

  /* PERF_FORMAT_LOST came with Linux 6.0. */
  if (fd < 0 && errno == EINVAL && attr->read_format != 0) {
    attr->read_format = 0;
    fd = syscall (SYS_perf_event_open, attr, pid, cpu, -1, flags);
    if (fd < 0)
      attr->read_format = PERF_FORMAT_LOST;
  }
  return (int) fd;
}

static const char *
advise_on_permission (void)
{
  if (geteuid () == 0)
    return "in a container, kvmprof needs CAP_SYS_ADMIN";
  /* Levels above 2 are Debian's and Ubuntu's own. */
  if (kp_perf_read_setting ("paranoid", 2) > 2)
    return "for a QEMU of your own set 'sysctl kernel.perf_event_paranoid=2', or else run kvmprof "
           "with sudo";
  return "run kvmprof with sudo";
}

gboolean
kp_perf_event_fail (GError **error)
{
  switch (errno) {
  case EACCES:
  case EPERM:
    return kp_fail (error, KP_ERROR_PERMISSION,
                    "No permission to sample the VM (kernel.perf_event_paranoid is %d); %s",
                    (int) kp_perf_read_setting ("paranoid", 2), advise_on_permission ());
  case ENOSYS:
    return kp_fail (error, KP_ERROR_UNSUPPORTED,
                    "This kernel has no perf events; boot one with CONFIG_PERF_EVENTS");
  case EMFILE:
    return kp_fail (
        error, KP_ERROR_LIMIT,
        "The VM has too many threads to sample one by one; give it a cgroup of its own, "
        "or raise 'ulimit -Hn'");
  default:
    return kp_fail_errno (error, "Can't open a perf event");
  }
}

guint64
kp_perf_event_read_lost (int fd)
{
  struct {
    guint64 value;
    guint64 lost;
  } counts;

  return read (fd, &counts, sizeof counts) == sizeof counts ? counts.lost : 0;
}

gint64
kp_perf_read_setting (const char *name, gint64 fallback)
{
  g_autofree char *path = g_strconcat ("/proc/sys/kernel/perf_event_", name, NULL);
  g_autofree char *text = NULL;

  return g_file_get_contents (path, &text, NULL, NULL) ? g_ascii_strtoll (text, NULL, 10)
                                                       : fallback;
}
