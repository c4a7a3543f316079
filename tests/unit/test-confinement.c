/* What the guest reader can't do, and where a path of QEMU's can't lead. */
#include <fcntl.h>
#include <glib/gstdio.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "kvm/probe/connect.h"
#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/process-root.h"
#include "src/confine/sandbox.h"

#define PAGE 4096

typedef struct {
  const char *name;
  long number;
  long args[6];
} Call;

/* Returns: the errno of @call in a child, or 0. */
static int
try_call (const Call *call, gboolean is_confined)
{
  const pid_t child = fork ();
  const long *args = call->args;
  int status;

  if (child == 0) {
    long result;

    if (is_confined && !kp_sandbox_enter (NULL))
      abort ();
    result = syscall (call->number, args[0], args[1], args[2], args[3], args[4], args[5]);
    syscall (SYS_exit_group, result < 0 ? errno : 0);
  }
  g_assert_cmpint (waitpid (child, &status, 0), ==, child);
  g_assert_true (WIFEXITED (status));
  return WEXITSTATUS (status);
}

static void
test_sandbox_refuses (void)
{
  static const char *const argv[] = { "/bin/true", NULL };
  int ends[2];
  const Call calls[] = {
    { "openat", SYS_openat, { AT_FDCWD, (long) "/dev/null", O_RDONLY } },
    { "memfd_create", SYS_memfd_create, { (long) "file" } },
    { "socket, local", SYS_socket, { AF_UNIX, SOCK_STREAM } },
    { "socket, network", SYS_socket, { AF_INET, SOCK_DGRAM } },
    { "socketpair", SYS_socketpair, { AF_UNIX, SOCK_STREAM, 0, (long) ends } },
    { "execve", SYS_execve, { (long) argv[0], (long) argv, (long) (argv + 1) } },
    { "clone", SYS_clone, { SIGCHLD } },
    { "kill", SYS_kill, { getpid (), 0 } },
    { "process_vm_readv", SYS_process_vm_readv, { getpid () } },
    { "new code", SYS_mmap, { 0, PAGE, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1 } },
    { "shared memory", SYS_mmap, { 0, PAGE, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1 } },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (calls); i++) {
    g_test_message ("%s", calls[i].name);
    g_assert_cmpint (try_call (&calls[i], FALSE), ==, 0);
    g_assert_cmpint (try_call (&calls[i], TRUE), ==, EPERM);
  }
}

static void
test_sandbox_caps_memory (void)
{
  Call map = { "mmap", SYS_mmap, { 0, PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1 } };

  g_assert_cmpint (try_call (&map, TRUE), ==, 0);
  map.args[1] = 1L << 30;
  g_assert_cmpint (try_call (&map, TRUE), ==, KP_SANITIZED ? 0 : ENOMEM);
}

typedef struct {
  char *folder;
  int listener;
} Fixture;

/* Works in a folder that holds "outside", and "jail" with a file, a socket and traps. */
static void
set_up (Fixture *fixture, gconstpointer data)
{
  const struct sockaddr_un address = { AF_UNIX, "jail/socket" };
  g_autofree char *outside = NULL;

  fixture->folder = g_dir_make_tmp (NULL, NULL);
  outside = g_build_filename (fixture->folder, "outside", NULL);
  g_assert_no_errno (chdir (fixture->folder));
  g_assert_no_errno (mkdir ("jail", 0700));
  g_assert_true (g_file_set_contents ("outside", "", 0, NULL));
  g_assert_true (g_file_set_contents ("jail/inside", "", 0, NULL));
  g_assert_no_errno (symlink (outside, "jail/absolute"));
  g_assert_no_errno (symlink ("../outside", "jail/upwards"));
  g_assert_no_errno (symlink ("/inside", "jail/fair"));
  g_assert_no_errno (symlink ("socket", "jail/channel"));
  g_assert_no_errno (mkfifo ("jail/fifo", 0600));
  fixture->listener = socket (AF_UNIX, SOCK_STREAM, 0);
  g_assert_no_errno (bind (fixture->listener, (const struct sockaddr *) &address, sizeof address));
  g_assert_no_errno (listen (fixture->listener, 8));
}

static void
tear_down (Fixture *fixture, gconstpointer data)
{
  kp_clear_fd (&fixture->listener);
  g_assert_no_errno (chdir ("/"));
  g_assert_true (g_spawn_sync (NULL, (char *[]){ "/bin/rm", "-r", fixture->folder, NULL }, NULL, 0,
                               NULL, NULL, NULL, NULL, NULL, NULL));
  g_free (fixture->folder);
}

static gboolean
can_read (pid_t pid, const char *path)
{
  kp_autofd int found = kp_process_root_find (pid, path);
  kp_autofd int fd = kp_file_reopen_regular (found, NULL);

  return fd >= 0;
}

static void
test_paths_stay_in_the_root (Fixture *fixture, gconstpointer data)
{
  const pid_t child = fork ();
  int status;

  if (child == 0) {
    prctl (PR_SET_PDEATHSIG, SIGKILL);
    if (chroot ("jail") == 0 && chdir ("/") == 0)
      (void) raise (SIGSTOP);
    _exit (0);
  }
  g_assert_cmpint (waitpid (child, &status, WUNTRACED), ==, child);
  if (!WIFSTOPPED (status)) {
    g_test_skip ("needs root, for chroot");
    return;
  }
  g_assert_false (kp_process_root_is_ours (child));
  g_assert_true (can_read (child, "/inside") && can_read (child, "inside"));
  g_assert_true (can_read (child, "/fair"));
  g_assert_false (can_read (child, "/absolute"));
  g_assert_false (can_read (child, "/upwards"));
  g_assert_false (can_read (child, "../outside"));
  kill (child, SIGKILL);
  waitpid (child, NULL, 0);
}

static void
test_nothing_blocks (Fixture *fixture, gconstpointer data)
{
  g_assert_false (can_read (getpid (), "jail/fifo"));
  g_assert_false (can_read (getpid (), "/dev/zero"));
  g_assert_cmpint (kp_connect_unix (getpid (), "jail/fifo", NULL), ==, -1);
}

/* A plain open() would wait until the kernel broke the lease, and then succeed. */
static void
test_lease_does_not_block (Fixture *fixture, gconstpointer data)
{
  kp_autofd int holder = open ("jail/inside", O_RDWR);

  (void) signal (SIGIO, SIG_IGN);
  g_assert_true (can_read (getpid (), "jail/inside"));
  g_assert_no_errno (fcntl (holder, F_SETLEASE, F_WRLCK));
  g_assert_false (can_read (getpid (), "jail/inside"));
  g_assert_cmpint (errno, ==, EWOULDBLOCK);
}

static void
test_link_to_another_socket (Fixture *fixture, gconstpointer data)
{
  g_autoptr (GError) error = NULL;
  kp_autofd int fd = kp_connect_unix (getpid (), "jail/socket", &error);

  g_assert_no_error (error);
  g_assert_cmpint (fd, >=, 0);
  g_assert_cmpint (kp_connect_unix (getpid (), "jail/channel", &error), ==, -1);
  g_assert_cmpstr (error->message, ==, "jail/channel leads to some other socket");
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/sandbox/refuses", test_sandbox_refuses);
  g_test_add_func ("/sandbox/caps-memory", test_sandbox_caps_memory);
  g_test_add ("/paths/stay-in-the-root", Fixture, NULL, set_up, test_paths_stay_in_the_root,
              tear_down);
  g_test_add ("/paths/nothing-blocks", Fixture, NULL, set_up, test_nothing_blocks, tear_down);
  g_test_add ("/paths/lease-does-not-block", Fixture, NULL, set_up, test_lease_does_not_block,
              tear_down);
  g_test_add ("/paths/link-to-another-socket", Fixture, NULL, set_up, test_link_to_another_socket,
              tear_down);
  return g_test_run ();
}
