#include "src/confine/sandbox.h"

#include <errno.h>
#include <fcntl.h>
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

#define CAPABILITY(name) ((guint64) 1 << CAP_##name)

/* These read any file (a container's root has only the second), the addresses in /proc/kallsyms,
 * and /proc/PID/root. The filter takes away all else that they allow. */
#define READING_CAPABILITIES                                                                       \
  (CAPABILITY (DAC_READ_SEARCH) | CAPABILITY (DAC_OVERRIDE) | CAPABILITY (SYSLOG) |                \
   CAPABILITY (SYS_PTRACE))

static guint64
get_capabilities (void)
{
  struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
  struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

  syscall (SYS_capget, &header, sets);
  return (guint64) sets[1].permitted << 32 | sets[0].permitted;
}

static long
set_capabilities (guint64 mask)
{
  struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
  struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
    { .effective = (guint32) mask, .permitted = (guint32) mask },
    { .effective = mask >> 32, .permitted = mask >> 32 },
  };

  return syscall (SYS_capset, &header, sets);
}

gboolean
kp_sandbox_has_privileges (void)
{
  return geteuid () == 0 || get_capabilities () != 0;
}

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

static gboolean
leave_root (GError **error)
{
  return geteuid () != 0 ||
         (prctl (PR_SET_KEEPCAPS, 1) == 0 && setgroups (0, NULL) == 0 &&
          setresgid (KP_NOBODY, KP_NOBODY, KP_NOBODY) == 0 &&
          setresuid (KP_NOBODY, KP_NOBODY, KP_NOBODY) == 0) ||
         kp_fail_errno (error, "cannot give up root");
}

/* Changing user resets two of these, so this comes after. Other processes of the same user must
 * not read the guest's memory out of this one.
 * @kept: a mask of the capabilities that stay, if they are held. */
static gboolean
drop_privileges (guint64 kept, GError **error)
{
  if (set_capabilities (kept & get_capabilities ()) < 0 || prctl (PR_SET_DUMPABLE, 0) < 0 ||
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

static int
allow_reading_files (scmp_filter_ctx filter)
{
  static const int allowed[] = {
    SCMP_SYS (fstat),      SCMP_SYS (newfstatat), SCMP_SYS (statx),
    SCMP_SYS (getdents64), SCMP_SYS (readlink),   SCMP_SYS (readlinkat),
    SCMP_SYS (getcwd),     SCMP_SYS (uname),      SCMP_SYS (sysinfo),
  };
  int result =
      seccomp_rule_add (filter, SCMP_ACT_ALLOW, SCMP_SYS (openat), 1,
                        SCMP_A2 (SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY));

  /* The later commands take locks and leases, and send signals. */
  if (result == 0)
    result = seccomp_rule_add (filter, SCMP_ACT_ALLOW, SCMP_SYS (fcntl), 1,
                               SCMP_A1 (SCMP_CMP_LE, F_GETFL));
  for (gsize i = 0; result == 0 && i < G_N_ELEMENTS (allowed); i++)
    result = seccomp_rule_add (filter, SCMP_ACT_ALLOW, allowed[i], 0);
  return result;
}

static gboolean
filter_system_calls (gboolean may_read_files, GError **error)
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
    SCMP_SYS (getrandom), /* json-c seeds its hash tables. */
  };

  /* The rest fail rather than kill: libc and GLib look for optional files, such as translations. */
  scmp_filter_ctx filter = seccomp_init (SCMP_ACT_ERRNO (EPERM));
  int result = filter != NULL ? allow_plain_memory (filter) : -ENOMEM;

  for (gsize i = 0; result == 0 && i < G_N_ELEMENTS (allowed); i++)
    result = seccomp_rule_add (filter, SCMP_ACT_ALLOW, allowed[i], 0);
  if (result == 0 && may_read_files)
    result = allow_reading_files (filter);
  if (result == 0)
    result = seccomp_load (filter);
  seccomp_release (filter);

  return result == 0 || kp_fail (error, KP_ERROR_FAILED, "cannot filter its system calls: %s",
                                 g_strerror (-result));
}

gboolean
kp_sandbox_enter (GError **error)
{
  return limit_resources (error) && leave_root (error) && drop_privileges (0, error) &&
         filter_system_calls (FALSE, error);
}

gboolean
kp_sandbox_enter_read_only (GError **error)
{
  /* The root of some containers can't become another user, and is held by the filter alone. */
  leave_root (NULL);

  /* qemu-user has no filters, and without one no capability is safe to keep. */
  return drop_privileges (READING_CAPABILITIES, error) &&
         (filter_system_calls (TRUE, NULL) || drop_privileges (0, error));
}
