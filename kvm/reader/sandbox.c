#include "kvm/reader/sandbox.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "src/base/error.h"

#define NOBODY 65534
#define MAX_DATA_SIZE ((rlim_t) 1024 * 1024 * 1024)

static gboolean
limit_resources (GError **error)
{
  /* A core file would hold guest memory. */
  const struct rlimit no_core = { 0, 0 };
  struct rlimit data;

  if (setrlimit (RLIMIT_CORE, &no_core) < 0 || getrlimit (RLIMIT_DATA, &data) < 0)
    return kp_fail_errno (error, "cannot limit its resources");

  /* A sanitizer reserves terabytes. */
  if (!KP_SANITIZED)
    data.rlim_cur = data.rlim_max = MIN (data.rlim_cur, MAX_DATA_SIZE);
  return setrlimit (RLIMIT_DATA, &data) == 0 || kp_fail_errno (error, "cannot limit its memory");
}

static gboolean
drop_privileges (GError **error)
{
  struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
  struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

  if (geteuid () == 0 && (setgroups (0, NULL) < 0 || setresgid (NOBODY, NOBODY, NOBODY) < 0 ||
                          setresuid (NOBODY, NOBODY, NOBODY) < 0))
    return kp_fail_errno (error, "cannot give up root");

  /* Changing user resets these two, so they come after. Other processes of the same user must not
   * read the guest's memory out of this one. */
  if (syscall (SYS_capset, &header, none) < 0 || prctl (PR_SET_DUMPABLE, 0) < 0 ||
      prctl (PR_SET_PDEATHSIG, SIGKILL) < 0)
    return kp_fail_errno (error, "cannot give up its privileges");
  return TRUE;
}

static gboolean
filter_system_calls (GError **error)
{
  static const int allowed[] = {
    SCMP_SYS (brk),           SCMP_SYS (mmap),
    SCMP_SYS (mremap),        SCMP_SYS (munmap),
    SCMP_SYS (mprotect),      SCMP_SYS (madvise),
    SCMP_SYS (read),          SCMP_SYS (write),
    SCMP_SYS (lseek),         SCMP_SYS (close),
    SCMP_SYS (recvmsg),       SCMP_SYS (sendmsg),
    SCMP_SYS (poll),          SCMP_SYS (ppoll),
    SCMP_SYS (futex),         SCMP_SYS (restart_syscall),
    SCMP_SYS (clock_gettime), SCMP_SYS (exit_group),
    SCMP_SYS (recvfrom),      SCMP_SYS (sendto),
    SCMP_SYS (sigaltstack),
  };

  /* The rest fail rather than kill: libc and GLib look for optional files, such as translations. */
  scmp_filter_ctx filter = seccomp_init (SCMP_ACT_ERRNO (EPERM));
  int result = filter != NULL ? 0 : -ENOMEM;

  for (gsize i = 0; result == 0 && i < G_N_ELEMENTS (allowed); i++)
    result = seccomp_rule_add (filter, SCMP_ACT_ALLOW, allowed[i], 0);
  if (result == 0)
    result = seccomp_load (filter);
  seccomp_release (filter);

  return result == 0 || kp_fail (error, KP_ERROR_FAILED, "cannot filter its system calls: %s",
                                 g_strerror (-result));
}

gboolean
kp_sandbox_enter (GError **error)
{
  return limit_resources (error) && drop_privileges (error) && filter_system_calls (error);
}
