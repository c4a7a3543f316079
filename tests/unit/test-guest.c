/* KpGuest with its real reader process, fed by files. */
#include <signal.h>
#include <string.h>

#include "src/base/error.h"
#include "tests/unit/guest-fixture.h"

static void
test_files (Fixture *fixture, gconstpointer data)
{
  start (fixture, (KpGuestConfig){ .kallsyms_path = "kallsyms", .modules_path = "modules" });
  submit (fixture, IN_VFS_READ);
  submit (fixture, 0);
  submit (fixture, IN_USER_MODE);
  submit (fixture, IN_MODULE);
  assert_finishes_with (fixture, "guest.symbols=files\n"
                                 "stack [guest] not-unwound vfs_read vmlinux _stext +110\n"
                                 "stack\n"
                                 "stack [guest] user+0\n"
                                 "stack [guest] not-unwound virtio_queue_rq virtio_blk +50\n");
}

static void
test_files_of_another_boot (Fixture *fixture, gconstpointer data)
{
  start (fixture, (KpGuestConfig){ .kallsyms_path = "kallsyms" });
  for (int i = 0; i < 50; i++)
    submit (fixture, IN_VFS_READ + 0x200000);
  assert_finishes_with (fixture, "*guest.void-boot=0*guest-symbols-mismatch: *was set aside*");
}

static void
test_unfit_files (Fixture *fixture, gconstpointer data)
{
  static const struct {
    KpGuestConfig config;
    const char *message;
  } cases[] = {
    { { .kallsyms_path = "absent" }, "Cannot open --guestkallsyms 'absent': No such file*" },
    { { .kallsyms_path = "." }, "*'.': it cannot be read: Is a directory" },
    { { .kallsyms_path = "modules" }, "*--guestkallsyms 'modules': it is /proc/modules;*" },
    { { .kallsyms_path = "/dev/zero" }, "*larger than the limit*" },
    { { .kallsyms_path = "kallsyms", .modules_path = "kallsyms" }, "*--guestmodules 'kallsyms'*" },
    { { .vmlinux_path = "kallsyms" },
      "*--guestvmlinux 'kallsyms': it is some other kind of file;*" },
    { { .vmlinux_path = "/bin/sh" }, "*it is not a kernel*" },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    start (fixture, cases[i].config);
    await_phase (fixture, KP_GUEST_ATTACHED);
    g_assert_nonnull (kp_guest_get_error (fixture->guest));
    assert_matches (kp_guest_get_error (fixture->guest)->message, cases[i].message);
    g_clear_pointer (&fixture->guest, kp_guest_free);
  }
}

static void
test_modules_alone (Fixture *fixture, gconstpointer data)
{
  g_autoptr (GError) error = NULL;

  g_assert_null (kp_guest_new (&(KpGuestConfig){ .modules_path = "modules" },
                               &(KpGuestCallbacks){ 0 }, fixture, &error));
  g_assert_error (error, KP_ERROR, KP_ERROR_USAGE);
  assert_matches (error->message, "*give --guestkallsyms*");
}

/* These make this very program pass for a kernel with one function. */
__asm__(".pushsection .text\n"
        "_stext: .skip 0x100\n"
        "from_the_binary: .skip 0x100\n"
        "_etext:\n"
        ".popsection");

static void
start_with_vmlinux (Fixture *fixture, const char *kallsyms_text)
{
  g_assert_true (g_file_set_contents ("kallsyms", kallsyms_text, -1, NULL));
  start (fixture, (KpGuestConfig){ .vmlinux_path = "/proc/self/exe", .kallsyms_path = "kallsyms" });
  submit (fixture, IN_VFS_READ);
}

static void
test_vmlinux (Fixture *fixture, gconstpointer data)
{
  start_with_vmlinux (fixture, "ffffffff9a000000 T _stext\n");
  assert_finishes_with (fixture, "guest.symbols=files\nstack * from_the_binary vmlinux*+110\n");
}

static void
test_vmlinux_of_another_kernel (Fixture *fixture, gconstpointer data)
{
  start_with_vmlinux (fixture, "ffffffff9a000000 T _stext\nffffffff9a000300 T _etext\n");
  assert_finishes_with (
      fixture,
      "guest.symbols=files\nguest-vmlinux: *differs in size*not-unwound vmlinux _stext +110\n");
}

static void
test_vmlinux_alone (Fixture *fixture, gconstpointer data)
{
  start (fixture, (KpGuestConfig){ .vmlinux_path = "/proc/self/exe" });
  submit (fixture, IN_VFS_READ);
  assert_finishes_with (fixture, "*guest-vmlinux: *KASLR*not-unwound +ffffffff9a000110\n");
}

/* Returns: (transfer full) (nullable): /proc/PID/status, if that is a child of this process. */
static char *
read_child_status (const char *pid)
{
  g_autofree char *path = g_build_filename ("/proc", pid, "status", NULL);
  g_autofree char *parent_line = g_strdup_printf ("\nPPid:\t%d\n", getpid ());
  g_autofree char *status = NULL;

  return g_file_get_contents (path, &status, NULL, NULL) && strstr (status, parent_line) != NULL
             ? g_steal_pointer (&status)
             : NULL;
}

/* Returns: (transfer full) (nullable): the status of this process's child. */
static char *
find_child (pid_t *pid)
{
  g_autoptr (GDir) processes = g_dir_open ("/proc", 0, NULL);
  char *status = NULL;
  const char *name;

  while (status == NULL && (name = g_dir_read_name (processes)) != NULL) {
    status = read_child_status (name);
    *pid = (pid_t) g_ascii_strtoll (name, NULL, 10);
  }
  return status;
}

/* This process, which has no KVM VM, stands for QEMU. */
static void
test_no_reader_under_tcg (Fixture *fixture, gconstpointer data)
{
  const char *all = "guest.stacks=flat\nguest.bytes_read=0\nguest-tcg: *'-accel kvm'.\n"
                    "guest.symbols=none\n";
  pid_t pid;

  start (fixture, (KpGuestConfig){ .pid = getpid () });
  await_phase (fixture, KP_GUEST_NAMED);
  assert_matches (fixture->log->str, all);
  g_assert_null (find_child (&pid));
  assert_finishes_with (fixture, all);
}

static void
test_reader_is_missing (Fixture *fixture, gconstpointer data)
{
  start (fixture, (KpGuestConfig){ .reader_path = "absent", .kallsyms_path = "kallsyms" });
  for (int i = 0; i < 10000; i++)
    submit (fixture, IN_VFS_READ);
  g_assert_cmpstr (fixture->log->str, ==, "");

  /* No turn of the main loop is long. */
  g_main_context_iteration (NULL, TRUE);
  g_assert_cmpuint (fixture->n_answered, <, fixture->n_submitted);
  assert_finishes_with (fixture, "guest-reader: *kvmprof-reader is missing. Install *"
                                 "not-unwound +ffffffff9a000110\n");
}

/* Returns: the pid of a reader that has named one sample, and has been seen to be confined. */
static pid_t
start_reader (Fixture *fixture)
{
  g_autofree char *status = NULL;
  pid_t pid = 0;

  start (fixture, (KpGuestConfig){ .kallsyms_path = "kallsyms" });
  submit (fixture, IN_VFS_READ);
  await_answers (fixture);

  status = find_child (&pid);
  g_assert_nonnull (status);
  g_assert_null (strstr (status, "\nUid:\t0\t"));
  g_assert_nonnull (strstr (status, "\nCapPrm:\t0000000000000000\n"));
  g_assert_nonnull (strstr (status, "\nSeccomp:\t2\n"));
  return pid;
}

typedef struct {
  int signal_number;
  const char *log_pattern;
} Signalling;

static void
test_reader_is_signalled (Fixture *fixture, gconstpointer data)
{
  const Signalling *signalling = data;

  g_assert_no_errno (kill (start_reader (fixture), signalling->signal_number));
  submit (fixture, IN_MODULE);
  assert_finishes_with (fixture, signalling->log_pattern);
}

static void
test_backlog_is_bounded (Fixture *fixture, gconstpointer data)
{
  static const guint8 snapshot[32768];
  const KpGuestSample sample = { TRUE, IN_VFS_READ, snapshot, sizeof snapshot };
  const pid_t reader = start_reader (fixture);

  g_assert_no_errno (kill (reader, SIGSTOP));
  for (int i = 0; i < 3000; i++)
    kp_guest_submit (fixture->guest, fixture->n_submitted++, &sample);
  g_assert_no_errno (kill (reader, SIGCONT));
  assert_finishes_with (fixture,
                        "*guest-backlog: 952 guest stacks *vfs_read vmlinux _stext +110\n");
  g_assert_cmpuint (fixture->n_lost, ==, 952);
}

int
main (int argc, char **argv)
{
  static const Signalling interrupted = { SIGINT, "*virtio_queue_rq *+10\n" };
  static const Signalling crashed = { SIGABRT,
                                      "*vfs_read*guest-reader: *crashed*+ffffffffc0000050\n" };
  static const Signalling hung = { SIGSTOP,
                                   "*vfs_read*guest-reader: *not answer*+ffffffffc0000050\n" };

  g_test_init (&argc, &argv, NULL);
  (void) signal (SIGPIPE, SIG_IGN);
  add_test ("files/named", test_files, NULL);
  add_test ("files/of-another-boot", test_files_of_another_boot, NULL);
  add_test ("files/unfit", test_unfit_files, NULL);
  add_test ("files/modules-alone", test_modules_alone, NULL);
  add_test ("vmlinux/slid", test_vmlinux, NULL);
  add_test ("vmlinux/of-another-kernel", test_vmlinux_of_another_kernel, NULL);
  add_test ("vmlinux/alone", test_vmlinux_alone, NULL);
  add_test ("reader/missing", test_reader_is_missing, NULL);
  add_test ("reader/none-under-tcg", test_no_reader_under_tcg, NULL);
  add_test ("reader/interrupted", test_reader_is_signalled, &interrupted);
  add_test ("reader/crashed", test_reader_is_signalled, &crashed);
  add_test ("reader/hung", test_reader_is_signalled, &hung);
  add_test ("reader/backlog", test_backlog_is_bounded, NULL);
  return g_test_run ();
}
