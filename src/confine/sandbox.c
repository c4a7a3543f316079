#include "src/confine/sandbox.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "src/base/error.h"

#define GIB ((rlim_t) 1 << 30)

static gboolean
limit_resources (GError **error)
{
  static const struct {
    int resource;
    rlim_t most;
  } limits[] = {
    { RLIMIT_CORE, 0 }, /* A core file would hold guest memory. */
    { RLIMIT_FSIZE, KP_SANITIZED ? RLIM_INFINITY : 0 },
    { RLIMIT_NOFILE, 64 },
    /* A sanitizer reserves terabytes. */
    { RLIMIT_DATA, KP_SANITIZED ? RLIM_INFINITY : GIB },
    { RLIMIT_AS, KP_SANITIZED ? RLIM_INFINITY : 8 * GIB }, /* With room to map a vmlinux. */
  };

  for (gsize i = 0; i < G_N_ELEMENTS (limits); i++) {
    struct rlimit limit = { 0 };

    getrlimit (limits[i].resource, &limit);
    limit.rlim_cur = limit.rlim_max = MIN (limit.rlim_cur, limits[i].most);
    if (setrlimit (limits[i].resource, &limit) < 0)
      return kp_fail_errno (error, "cannot limit its resources");
  }
  return TRUE;
}

gboolean
kp_sandbox_drop_privileges (uid_t uid, gid_t gid, GError **error)
{
  struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
  struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

  if (geteuid () == 0 &&
      (setgroups (0, NULL) < 0 || setresgid (gid, gid, gid) < 0 || setresuid (uid, uid, uid) < 0))
    return kp_fail_errno (error, "cannot give up root");

  /* Changing user resets these two, so they come after. Other processes of the same user must not
   * read the guest's memory out of this one. */
  if (syscall (SYS_capset, &header, none) < 0 || prctl (PR_SET_DUMPABLE, 0) < 0 ||
      prctl (PR_SET_PDEATHSIG, SIGKILL) < 0 || prctl (PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
    return kp_fail_errno (error, "cannot give up its privileges");
  return TRUE;
}

/* No new code; and no shared or growing memory, which RLIMIT_DATA doesn't count. */
static int
allow_plain_memory (scmp_filter_ctx filter)
{
  const struct scmp_arg_cmp is_data = SCMP_A2 (SCMP_CMP_MASKED_EQ, PROT_EXEC, 0);
  const int result =
      seccomp_rule_add (filter, SCMP_ACT_ALLOW, SCMP_SYS (mmap), 2, is_data,
                        SCMP_A3 (SCMP_CMP_MASKED_EQ, MAP_SHARED | MAP_GROWSDOWN | MAP_HUGETLB, 0));

  return result != 0 ? result
                     : seccomp_rule_add (filter, SCMP_ACT_ALLOW, SCMP_SYS (mprotect), 1, is_data);
}

static gboolean
filter_system_calls (GError **error)
{
  static const int allowed[] = {
    SCMP_SYS (brk),           SCMP_SYS (mremap),
    SCMP_SYS (munmap),        SCMP_SYS (madvise),
    SCMP_SYS (read),          SCMP_SYS (write),
    SCMP_SYS (lseek),         SCMP_SYS (close),
    SCMP_SYS (recvmsg),       SCMP_SYS (sendmsg),
    SCMP_SYS (recvfrom),      SCMP_SYS (sendto),
    SCMP_SYS (poll),          SCMP_SYS (ppoll),
    SCMP_SYS (futex),         SCMP_SYS (restart_syscall),
    SCMP_SYS (clock_gettime), SCMP_SYS (sigaltstack),
    SCMP_SYS (pread64),       SCMP_SYS (exit_group),
  };

  /* The rest fail rather than kill: libc and GLib look for optional files, such as translations. */
  scmp_filter_ctx filter = seccomp_init (SCMP_ACT_ERRNO (EPERM));
  int result = filter != NULL ? allow_plain_memory (filter) : -ENOMEM;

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
  return limit_resources (error) && kp_sandbox_drop_privileges (KP_NOBODY, KP_NOBODY, error) &&
         filter_system_calls (error);
}
