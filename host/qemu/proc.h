/* Small readers of /proc. A task may vanish at any time, so most just return nothing. */
#pragma once

#include <glib.h>
#include <sys/types.h>

#define KP_N_SYSCALL_ARGS 6

/* Where a sleeping thread entered the kernel. */
typedef struct {
  gint64 number; /* -1: by a fault. */
  guint64 args[KP_N_SYSCALL_ARGS];
  guint64 sp;
  guint64 pc;
} KpProcSyscall;

typedef struct {
  char state;
  pid_t parent;
  gboolean is_kernel_thread;
  gboolean is_exiting;
  guint64 age_ns;
  guint64 n_major_faults;
  guint64 user_ticks; /* With the guest's. */
  guint64 system_ticks;
  guint64 guest_ticks;
} KpProcStat;

/* Reads the file @name of a process or a thread, without its last newline.
 * Returns: (transfer full) (nullable) */
char *kp_proc_read (pid_t tid, const char *name);
char *kp_proc_read_link (pid_t tid, const char *name);

/* Returns: (transfer full): the arguments; none for a kernel thread. */
GStrv kp_proc_read_argv (pid_t pid);

gboolean kp_proc_read_stat (pid_t tid, KpProcStat *stat);

/* The sum over all threads, those that have ended included. */
gboolean kp_proc_read_process_stat (pid_t pid, KpProcStat *stat);

/* Returns: FALSE if the thread is running, too. */
gboolean kp_proc_read_syscall (pid_t tid, KpProcSyscall *syscall);

/* Returns: the process that @tid belongs to, or 0. */
pid_t kp_proc_get_process (pid_t tid);

/* These return (transfer full) arrays of int, in rising order. */
GArray *kp_proc_list_processes (void);
GArray *kp_proc_list_threads (pid_t pid);
GArray *kp_proc_list_fds (pid_t pid);

/* Whether @pid has a descriptor whose target starts with @prefix. */
gboolean kp_proc_has_open (pid_t pid, const char *prefix);

/* Whether we know tasks by the same ids as BPF does, which is not so in a pid namespace. */
gboolean kp_proc_has_host_pids (void);
