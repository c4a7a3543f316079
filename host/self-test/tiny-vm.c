#include "host/self-test/tiny-vm.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "host/qemu/cpus.h"
#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/io.h"

/* For each answer. No order takes more than a second. */
#define PATIENCE_MS 20000

#define DISK_SIZE (1 << 20)

/* QEMU's numbers for the files that it is handed. */
#define FIRMWARE_FD 3
#define DISK_FD 4
#define PATH_OF(fd) "/proc/self/fd/" G_STRINGIFY (fd)

/* clang-format off */
/* RHEL's QEMU has few machines and devices, but it has these. */
static const char arguments[] =
    "-name kvmprof-self-test,debug-threads=on -no-user-config -nodefaults -display none -no-reboot "
    "-machine q35 -accel kvm -cpu host -m 32 -bios " PATH_OF (FIRMWARE_FD) " -serial stdio "
    "-drive if=none,id=disk,format=raw,file=" PATH_OF (DISK_FD) " "
    "-device virtio-blk-pci,drive=disk,disable-legacy=off,addr=" G_STRINGIFY (KP_TINY_DISK_SLOT)
    ",queue-size=" G_STRINGIFY (KP_TINY_QUEUE_SIZE);
/* clang-format on */

struct _KpTinyVm {
  char *program;
  char *version;
  GPid pid;
  int orders_fd;
  int answers_fd;
  int complaints_fd; /* A file in memory, which unlike a pipe can't fill up. */
  KpVm *vm;
};

/* Returns: (transfer full) (nullable) */
static char *
find_qemu (GError **error)
{
  static const char *const names[] = { "qemu-system-x86_64", "qemu-kvm", "kvm",
                                       "/usr/libexec/qemu-kvm" };
  char *program = NULL;

  for (gsize i = 0; i < G_N_ELEMENTS (names) && program == NULL; i++)
    program = g_find_program_in_path (names[i]);
  if (program == NULL)
    kp_fail (error, KP_ERROR_NOT_FOUND,
             "The self-test needs QEMU, and found no qemu-system-x86_64, qemu-kvm or kvm in PATH, "
             "and no /usr/libexec/qemu-kvm; install it, or add its folder to PATH");
  return program;
}

gboolean
kp_tiny_vm_check_host (GError **error)
{
  g_autofree char *program = find_qemu (error);
  kp_autofd int fd = -1;

  if (program == NULL)
    return FALSE;
  if (kp_cpus_find_kvm_module () == NULL)
    return kp_fail (
        error, KP_ERROR_UNSUPPORTED,
        "The self-test needs VT-x or AMD-V, and this CPU offers neither; turn it on in the "
        "firmware or, if this host is a VM, turn on nested virtualization");
  fd = open ("/dev/kvm", O_RDWR | O_CLOEXEC);
  return fd >= 0 || kp_fail (error, KP_ERROR_UNSUPPORTED,
                             "The self-test needs KVM, and can't open /dev/kvm: %s; 'sudo kvmprof "
                             "doctor' shows what this host lacks",
                             g_strerror (errno));
}

static gboolean
ask_version (KpTinyVm *self, GError **error)
{
  char *argv[] = { self->program, "--version", NULL };

  if (!g_spawn_sync (NULL, argv, NULL, G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &self->version, NULL,
                     NULL, error))
    return FALSE;
  self->version[strcspn (self->version, "\n")] = '\0';
  return TRUE;
}

static int
make_memory_file (const void *bytes, gsize size, GError **error)
{
  kp_autofd int fd = memfd_create ("self-test", MFD_CLOEXEC);

  if (fd >= 0 && kp_file_write (fd, bytes, size))
    return kp_steal_fd (&fd);
  kp_fail_errno (error, "Can't make a file in memory for the self-test");
  return -1;
}

/* /tmp is often in memory, and images are not. */
static int
make_disk (GError **error)
{
  const char *chosen = g_getenv ("TMPDIR");
  const char *folder = chosen != NULL && chosen[0] != '\0' ? chosen : "/var/tmp";
  g_autofree char *path = g_build_filename (folder, "kvmprof-disk-XXXXXX", NULL);
  kp_autofd int fd = g_mkstemp_full (path, O_RDWR | O_CLOEXEC, 0600);

  if (fd >= 0 && unlink (path) == 0 && ftruncate (fd, DISK_SIZE) == 0)
    return kp_steal_fd (&fd);
  kp_fail (error, KP_ERROR_FAILED,
           "Can't make the self-test's disk in %s: %s; set TMPDIR to another folder", folder,
           g_strerror (errno));
  return -1;
}

static void
die_with_parent (gpointer parent)
{
  prctl (PR_SET_PDEATHSIG, SIGKILL);
  if (getppid () != GPOINTER_TO_INT (parent))
    _exit (EXIT_FAILURE);
}

static gboolean
spawn (KpTinyVm *self, GError **error)
{
  g_autofree char *quoted = g_shell_quote (self->program);
  g_autofree char *command = g_strjoin (" ", quoted, arguments, NULL);
  kp_autofd int firmware_fd = -1, disk_fd = -1;
  g_auto (GStrv) argv = NULL;

  return (disk_fd = make_disk (error)) >= 0 &&
         (firmware_fd = make_memory_file (kp_tiny_firmware, sizeof kp_tiny_firmware, error)) >= 0 &&
         (self->complaints_fd = make_memory_file ("", 0, error)) >= 0 &&
         g_shell_parse_argv (command, NULL, &argv, error) &&
         g_spawn_async_with_pipes_and_fds (
             NULL, (const char *const *) argv, NULL, G_SPAWN_DO_NOT_REAP_CHILD, die_with_parent,
             GINT_TO_POINTER (getpid ()), -1, -1, self->complaints_fd,
             (const int[]){ firmware_fd, disk_fd }, (const int[]){ FIRMWARE_FD, DISK_FD }, 2,
             &self->pid, &self->orders_fd, &self->answers_fd, NULL, error);
}

/* A script's child would be neither recorded nor ended with kvmprof, so its guest must end it. */
static gboolean
check_process (KpTinyVm *self, GError **error)
{
  guint64 answer;

  if (kp_vm_uses_kvm (self->vm))
    return TRUE;
  kp_tiny_vm_order (self, &(KpOrder){ KP_JOB_QUIT }, 1, &answer, NULL, NULL);
  return kp_fail (error, KP_ERROR_UNSUPPORTED,
                  "%s only starts QEMU, and the self-test needs QEMU itself; put its folder first "
                  "in PATH",
                  self->program);
}

KpTinyVm *
kp_tiny_vm_start (GError **error)
{
  g_autoptr (KpTinyVm) self = g_new (KpTinyVm, 1);
  guint64 answer;

  *self = (KpTinyVm){ find_qemu (error), .orders_fd = -1, .answers_fd = -1, .complaints_fd = -1 };
  if (self->program == NULL || !ask_version (self, error) || !spawn (self, error) ||
      !kp_tiny_vm_order (self, &(KpOrder){ KP_JOB_HALT, 1 }, 1, &answer, NULL, error))
    return NULL;
  self->vm = kp_vm_open_pid (self->pid, error);
  return self->vm != NULL && check_process (self, error) ? g_steal_pointer (&self) : NULL;
}

void
kp_tiny_vm_free (KpTinyVm *self)
{
  if (self == NULL)
    return;
  if (self->pid != 0) {
    kill (self->pid, SIGKILL);
    TEMP_FAILURE_RETRY (waitpid (self->pid, NULL, 0));
  }
  kp_clear_fd (&self->orders_fd);
  kp_clear_fd (&self->answers_fd);
  kp_clear_fd (&self->complaints_fd);
  kp_vm_free (self->vm);
  g_free (self->version);
  g_free (self->program);
  g_free (self);
}

KpVm *
kp_tiny_vm_get_vm (const KpTinyVm *self)
{
  return self->vm;
}

const char *
kp_tiny_vm_get_qemu_version (const KpTinyVm *self)
{
  return self->version;
}

/* Returns: (transfer full): what QEMU has said first, other than warnings. */
static char *
read_complaint (const KpTinyVm *self)
{
  char text[8192] = "";
  g_auto (GStrv) lines =
      g_strsplit (pread (self->complaints_fd, text, sizeof text - 1, 0) > 0 ? text : "", "\n", -1);

  for (char **line = lines; *line != NULL; line++)
    if (**line != '\0' && strstr (*line, "warning: ") == NULL)
      return g_strdup_printf ("said '%s'", *line);
  return g_strdup ("gave no reason");
}

static gboolean
fail_for_silence (const KpTinyVm *self, const GError *cause, GError **error)
{
  g_autofree char *complaint = read_complaint (self);

  return kp_fail (error, KP_ERROR_FAILED,
                  "The self-test's VM %s, and %s %s; if other VMs run on this host, report that",
                  cause->code == KP_ERROR_TIMEOUT ? "doesn't answer" : "has ended", self->program,
                  complaint);
}

/* The collector wakes by itself many times a second. */
static void
collect_until_answer (const KpTinyVm *self, GMainContext *collecting, gint64 deadline_us)
{
  GPollFD answers = { self->answers_fd, G_IO_IN };

  while (g_poll (&answers, 1, 0) <= 0 && g_get_monotonic_time () < deadline_us)
    g_main_context_iteration (collecting, TRUE);
}

gboolean
kp_tiny_vm_order (KpTinyVm *self, const KpOrder *orders, guint n_orders, guint64 *answers,
                  GMainContext *collecting, GError **error)
{
  const gsize size = n_orders * sizeof *answers;
  g_autoptr (GError) cause = NULL;

  /* The pipe has room for them all. */
  kp_io_write_all (self->orders_fd, orders, n_orders * sizeof *orders,
                   kp_deadline_after (PATIENCE_MS), &cause);
  for (gsize done = 0; done < size && cause == NULL;) {
    const gint64 deadline_us = kp_deadline_after (PATIENCE_MS);

    if (collecting != NULL)
      collect_until_answer (self, collecting, deadline_us);
    done += kp_io_read_some (self->answers_fd, (guint8 *) answers + done, size - done, deadline_us,
                             &cause);
  }
  return cause == NULL || fail_for_silence (self, cause, error);
}
