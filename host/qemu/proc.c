#include "host/qemu/proc.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/qemu/kernel-file.h"
#include "src/base/compare.h"

#include "src/base/time.h"

#define PF_EXITING 0x4
#define PF_KTHREAD 0x00200000
#define FIRST_PID_NAMESPACE_INODE 0xeffffffc

/* Fields of the stat file, counted from the first after the name. */
enum {
  STAT_STATE = 0,
  STAT_PARENT = 1,
  STAT_FLAGS = 6,
  STAT_MAJOR_FAULTS = 9,
  STAT_USER_TIME = 11,
  STAT_SYSTEM_TIME = 12,
  STAT_START_TIME = 19,
  STAT_GUEST_TIME = 40
};

/* Through task/, the figures are the thread's own and not its process's. */
static char *
build_path (pid_t tid, const char *name)
{
  return g_strdup_printf ("/proc/%d/task/%d/%s", tid, tid, name);
}

char *
kp_proc_read (pid_t tid, const char *name)
{
  g_autofree char *path = build_path (tid, name);
  char *text;
  gsize size;

  if (!g_file_get_contents (path, &text, &size, NULL))
    return NULL;
  if (size > 0 && text[size - 1] == '\n')
    text[size - 1] = '\0';
  return text;
}

char *
kp_proc_read_link (pid_t tid, const char *name)
{
  g_autofree char *path = build_path (tid, name);

  return g_file_read_link (path, NULL);
}

GStrv
kp_proc_read_argv (pid_t pid)
{
  g_autofree char *path = build_path (pid, "cmdline");
  g_autoptr (GStrvBuilder) argv = g_strv_builder_new ();
  g_autofree char *text = NULL;
  gsize size;

  if (g_file_get_contents (path, &text, &size, NULL))
    for (gsize offset = 0; offset < size; offset += strlen (text + offset) + 1)
      g_strv_builder_add (argv, text + offset);
  return g_strv_builder_end (argv);
}

static guint64
measure_age_ns (guint64 start_ticks)
{
  const guint64 start_ns = start_ticks * (KP_NS_PER_S / sysconf (_SC_CLK_TCK));
  struct timespec uptime;

  clock_gettime (CLOCK_BOOTTIME, &uptime);
  return MAX (kp_timespec_to_ns (&uptime), start_ns) - start_ns;
}

static gboolean
parse_stat (const char *text, KpProcStat *stat)
{
  const char *name_end = text != NULL ? g_strrstr (text, ") ") : NULL;
  g_auto (GStrv) fields = name_end != NULL ? g_strsplit (name_end + 2, " ", -1) : NULL;

  if (fields == NULL || g_strv_length (fields) <= STAT_GUEST_TIME)
    return FALSE;
  *stat = (KpProcStat){
    .state = fields[STAT_STATE][0],
    .parent = (pid_t) g_ascii_strtoll (fields[STAT_PARENT], NULL, 10),
    .is_kernel_thread = (g_ascii_strtoull (fields[STAT_FLAGS], NULL, 10) & PF_KTHREAD) != 0,
    .is_exiting = (g_ascii_strtoull (fields[STAT_FLAGS], NULL, 10) & PF_EXITING) != 0,
    .age_ns = measure_age_ns (g_ascii_strtoull (fields[STAT_START_TIME], NULL, 10)),
    .n_major_faults = g_ascii_strtoull (fields[STAT_MAJOR_FAULTS], NULL, 10),
    .user_ticks = g_ascii_strtoull (fields[STAT_USER_TIME], NULL, 10),
    .system_ticks = g_ascii_strtoull (fields[STAT_SYSTEM_TIME], NULL, 10),
    .guest_ticks = g_ascii_strtoull (fields[STAT_GUEST_TIME], NULL, 10),
  };
  return TRUE;
}

gboolean
kp_proc_read_stat (pid_t tid, KpProcStat *stat)
{
  g_autofree char *text = kp_proc_read (tid, "stat");

  return parse_stat (text, stat);
}

gboolean
kp_proc_read_process_stat (pid_t pid, KpProcStat *stat)
{
  g_autofree char *folder = g_strdup_printf ("/proc/%d", pid);
  g_autofree char *text = kp_kernel_file_read (folder, "stat");

  return parse_stat (text, stat);
}

gboolean
kp_proc_read_syscall (pid_t tid, KpProcSyscall *syscall)
{
  g_autofree char *text = kp_proc_read (tid, "syscall");
  g_auto (GStrv) fields = g_strsplit (text != NULL ? text : "", " ", -1);
  const guint n_fields = g_strv_length (fields);

  if (n_fields != 3 && n_fields != 3 + KP_N_SYSCALL_ARGS)
    return FALSE;
  *syscall = (KpProcSyscall){
    .number = g_ascii_strtoll (fields[0], NULL, 10),
    .sp = g_ascii_strtoull (fields[n_fields - 2], NULL, 16),
    .pc = g_ascii_strtoull (fields[n_fields - 1], NULL, 16),
  };
  for (guint i = 0; i < n_fields - 3; i++)
    syscall->args[i] = g_ascii_strtoull (fields[1 + i], NULL, 16);
  return TRUE;
}

pid_t
kp_proc_get_process (pid_t tid)
{
  g_autofree char *status = kp_proc_read (tid, "status");

  return (pid_t) kp_kernel_file_get_number (status, "Tgid");
}

static int
compare_ids (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (*(const pid_t *) right, *(const pid_t *) left);
}

static GArray *
list_ids (const char *folder)
{
  g_autoptr (GDir) dir = g_dir_open (folder, 0, NULL);
  GArray *ids = g_array_new (FALSE, FALSE, sizeof (pid_t));
  const char *name;
  guint64 number;

  while (dir != NULL && (name = g_dir_read_name (dir)) != NULL)
    if (g_ascii_string_to_unsigned (name, 10, 0, G_MAXINT, &number, NULL))
      g_array_append_vals (ids, &(pid_t){ (pid_t) number }, 1);
  g_array_sort (ids, compare_ids);
  return ids;
}

GArray *
kp_proc_list_processes (void)
{
  return list_ids ("/proc");
}

GArray *
kp_proc_list_threads (pid_t pid)
{
  g_autofree char *folder = g_strdup_printf ("/proc/%d/task", pid);

  return list_ids (folder);
}

GArray *
kp_proc_list_fds (pid_t pid)
{
  g_autofree char *folder = build_path (pid, "fd");

  return list_ids (folder);
}

gboolean
kp_proc_has_open (pid_t pid, const char *prefix)
{
  g_autoptr (GArray) fds = kp_proc_list_fds (pid);

  for (guint i = 0; i < fds->len; i++) {
    g_autofree char *name = g_strdup_printf ("fd/%d", g_array_index (fds, int, i));
    g_autofree char *target = kp_proc_read_link (pid, name);

    if (target != NULL && g_str_has_prefix (target, prefix))
      return TRUE;
  }
  return FALSE;
}

gboolean
kp_proc_has_host_pids (void)
{
  struct stat space;

  return stat ("/proc/self/ns/pid", &space) != 0 || space.st_ino == FIRST_PID_NAMESPACE_INODE;
}
