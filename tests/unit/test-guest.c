/* KpGuest with its real reader process, fed by files and by agents that the test plays. */
#include <glib/gstdio.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "kvm/probe/guest.h"
#include "src/base/encode.h"
#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/io.h"
#include "tests/unit/fake-agent.h"

#define IN_VFS_READ 0xffffffff9a000110
#define IN_MODULE 0xffffffffc0000050
#define IN_USER_MODE 0x401000

static const char kallsyms[] = "ffffffff9a000000 T _stext\n"
                               "ffffffff9a000100 T vfs_read\n"
                               "ffffffff9a000200 T _etext\n"
                               "ffffffffc0000040 t virtio_queue_rq\t[virtio_blk]\n";
static const char modules[] = "virtio_blk 16384 2 - Live 0xffffffffc0000000\n";

typedef struct {
  char *folder;
  KpGuest *guest;
  GString *log; /* A line for each callback. */
  guint n_submitted;
  guint n_answered;
  guint64 n_lost;

  int listener;
  GThread *agent;
  const char *agent_kallsyms;
  guint8 agent_version;
} Fixture;

static void
log_stack (gpointer data, guint64 id, const KpFrame *frames, guint n_frames)
{
  Fixture *fixture = data;

  g_assert_cmpuint (id, ==, fixture->n_answered);
  fixture->n_answered++;
  g_string_append (fixture->log, "stack");
  for (const KpFrame *frame = frames; n_frames-- > 0; frame++) {
    const char *parts[] = { frame->name, frame->mapping.path, frame->mapping.section,
                            frame->mapping.build_id };

    if (frame->kind == KP_FRAME_GUEST)
      g_string_append (fixture->log, " [guest]");
    for (gsize i = 0; i < G_N_ELEMENTS (parts); i++)
      if (parts[i] != NULL)
        g_string_append_printf (fixture->log, " %s", parts[i]);
    if (frame->kind == KP_FRAME_CODE)
      g_string_append_printf (fixture->log, " %s+%" G_GINT64_MODIFIER "x",
                              frame->layer == KP_LAYER_GUEST_USER ? "user" : "", frame->offset);
  }
  g_string_append_c (fixture->log, '\n');
}

static void
log_gap (gpointer data, const KpGap *gap)
{
  g_string_append_printf (((Fixture *) data)->log, "%s: %s. %s\n", gap->id, gap->summary,
                          gap->remedy);
}

static void
log_fact (gpointer data, const char *key, const char *value)
{
  g_string_append_printf (((Fixture *) data)->log, "%s=%s\n", key, value);
}

static void
count_lost (gpointer data, const char *label, guint64 count)
{
  g_assert_cmpstr (label, ==, "guest-stacks");
  ((Fixture *) data)->n_lost += count;
}

static const KpGuestCallbacks callbacks = { log_stack, log_gap, log_fact, count_lost };

/* Each test works in a folder of its own. */
static void
set_up (Fixture *fixture, gconstpointer data)
{
  fixture->folder = g_dir_make_tmp ("test-guest-XXXXXX", NULL);
  g_assert_no_errno (g_chdir (fixture->folder));
  g_assert_true (g_file_set_contents ("kallsyms", kallsyms, -1, NULL));
  g_assert_true (g_file_set_contents ("modules", modules, -1, NULL));
  fixture->log = g_string_new (NULL);
  fixture->listener = -1;
  fixture->agent_kallsyms = kallsyms;
  fixture->agent_version = KP_PROTOCOL_VERSION;
}

static void
tear_down (Fixture *fixture, gconstpointer data)
{
  kp_guest_free (fixture->guest);
  g_clear_pointer (&fixture->agent, g_thread_join);
  kp_clear_fd (&fixture->listener);
  g_string_free (fixture->log, TRUE);

  g_unlink ("channel");
  g_unlink ("kallsyms");
  g_unlink ("modules");
  g_assert_no_errno (g_rmdir (fixture->folder));
  g_free (fixture->folder);
}

static void
start (Fixture *fixture, KpGuestConfig config)
{
  g_autoptr (GError) error = NULL;

  if (config.reader_path == NULL)
    config.reader_path = READER_PATH;
  fixture->guest = kp_guest_new (&config, &callbacks, fixture, &error);
  g_assert_no_error (error);
}

static void
submit (Fixture *fixture, guint64 ip_gva)
{
  const KpGuestSample sample = { .in_guest = ip_gva != 0, .ip_gva = ip_gva };

  kp_guest_submit (fixture->guest, fixture->n_submitted++, &sample);
}

static void
await_answers (Fixture *fixture)
{
  while (fixture->n_answered < fixture->n_submitted)
    g_main_context_iteration (NULL, TRUE);
}

static void
await_phase (Fixture *fixture, KpGuestPhase phase)
{
  while (kp_guest_get_phase (fixture->guest) < phase)
    g_main_context_iteration (NULL, TRUE);
}

static void
assert_matches (const char *text, const char *pattern)
{
  if (!g_pattern_match_simple (pattern, text))
    g_assert_cmpstr (text, ==, pattern);
}

static void
assert_finishes_with (Fixture *fixture, const char *pattern)
{
  kp_guest_end (fixture->guest);
  await_phase (fixture, KP_GUEST_ENDED);
  g_assert_no_error (kp_guest_get_error (fixture->guest));
  g_assert_cmpuint (fixture->n_answered, ==, fixture->n_submitted);
  assert_matches (fixture->log->str, pattern);
}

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
    { { .vmlinux_path = "kallsyms" }, "*--guestvmlinux 'kallsyms': it is text;*" },
    { { .vmlinux_path = "/bin/sh" }, "*stripped, or not a kernel*" },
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

  g_assert_null (
      kp_guest_new (&(KpGuestConfig){ .modules_path = "modules" }, &callbacks, fixture, &error));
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

static void
write_answer (const Fixture *fixture, guint8 request, GByteArray *out)
{
  static const char note[] = "\4\0\0\0\2\0\0\0\3\0\0\0GNU\0\xab\xcd";
  const char *text = request == KP_REQUEST_KALLSYMS ? fixture->agent_kallsyms : modules;

  if (request == KP_REQUEST_HELLO) {
    kp_encode_string (out, "6.1\033[2J");
  } else if (request == KP_REQUEST_SECTIONS) {
    kp_encode_string (out, "virtio_blk");
    kp_encode_string (out, ".text");
    kp_encode_u64 (out, 0xffffffffc0000020);
  } else if (request == KP_REQUEST_BUILD_IDS) {
    kp_encode_string (out, "virtio_blk");
    kp_encode_u32 (out, sizeof note - 1);
    g_byte_array_append (out, (const guint8 *) note, sizeof note - 1);
  } else {
    g_byte_array_append (out, (const guint8 *) text, strlen (text));
  }
}

static gpointer
play_agent (gpointer data)
{
  const Fixture *fixture = data;
  kp_autofd int fd = accept4 (fixture->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
  g_autoptr (KpWire) wire = kp_wire_new (fd);
  KpPacket request;

  while (kp_wire_receive (wire, &request, KP_NO_DEADLINE, NULL)) {
    g_autoptr (GByteArray) answer = g_byte_array_new ();

    write_answer (fixture, request.type, answer);
    request.version = fixture->agent_version;
    fake_agent_answer (wire, &request, answer->data, answer->len);
  }
  return NULL;
}

static void
open_channel (Fixture *fixture)
{
  const struct sockaddr_un address = { .sun_family = AF_UNIX, .sun_path = "channel" };

  fixture->listener = socket (AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  g_assert_no_errno (bind (fixture->listener, (const struct sockaddr *) &address, sizeof address));
  g_assert_no_errno (listen (fixture->listener, 1));
}

static void
start_agent (Fixture *fixture)
{
  open_channel (fixture);
  fixture->agent = g_thread_new ("agent", play_agent, fixture);
}

static const KpGuestConfig with_channel = { .agent_socket_path = "channel" };

static void
test_agent (Fixture *fixture, gconstpointer data)
{
  start_agent (fixture);
  start (fixture, with_channel);

  /* More than the socket holds, in either direction. */
  for (int i = 0; i < 50000; i++)
    submit (fixture, i % 3 == 0 ? 0 : IN_VFS_READ);
  submit (fixture, IN_MODULE);
  assert_finishes_with (fixture, "*guest.symbols=agent (virtio-serial)\nguest.kernel=6.1\\x1b[2J\n"
                                 "*virtio_queue_rq virtio_blk .text abcd +30\n");
  g_assert_null (strstr (fixture->log->str, "+ffff"));
}

static void
test_agent_starts_late (Fixture *fixture, gconstpointer data)
{
  start (fixture, with_channel);
  submit (fixture, IN_VFS_READ);
  await_answers (fixture);

  start_agent (fixture);
  while (strstr (fixture->log->str, "vfs_read") == NULL) {
    g_usleep (G_USEC_PER_SEC / 10);
    submit (fixture, IN_VFS_READ);
    await_answers (fixture);
  }
  assert_finishes_with (fixture, "*vfs_read vmlinux _stext +110\nguest-symbols-late: The first *\n"
                                 "guest-symbols: . \n");
}

static void
test_agent_is_silent (Fixture *fixture, gconstpointer data)
{
  open_channel (fixture);
  start (fixture, with_channel);
  submit (fixture, IN_VFS_READ);
  assert_finishes_with (fixture, "*guest-symbols: *no answer from kvmprof-agent. Run *"
                                 "stack [guest] not-unwound +ffffffff9a000110\n*");
  assert_matches (fixture->log->str, "*guest.symbols=none\n*");
}

static void
test_agent_is_newer (Fixture *fixture, gconstpointer data)
{
  fixture->agent_version = 9;
  start_agent (fixture);
  start (fixture, with_channel);
  assert_finishes_with (fixture, "*protocol version 9*that came with this kvmprof*");
}

static void
test_addresses_hidden (Fixture *fixture, gconstpointer data)
{
  fixture->agent_kallsyms = "0000000000000000 T _stext\n";
  start_agent (fixture);
  start (fixture, with_channel);
  assert_finishes_with (fixture, "*guest-symbols: *hides*sysctl kernel.kptr_restrict=1*");
}

static void
test_no_channel (Fixture *fixture, gconstpointer data)
{
  start (fixture, (KpGuestConfig){ .is_libvirt_domain = TRUE });
  await_phase (fixture, KP_GUEST_NAMED);
  assert_matches (fixture->log->str, "*guest-symbols: *");
  assert_finishes_with (fixture, "*no channel*name='org.kvmprof.agent.0'*virsh*");
}

static char *
reply_with_data (gpointer reply, const char *request, GError **error)
{
  g_assert_nonnull (reply);
  return g_strdup (reply);
}

static void
test_qemu_ga_only_on_request (Fixture *fixture, gconstpointer data)
{
  start (fixture, (KpGuestConfig){ .qemu_ga_command = reply_with_data, .qemu_ga_data = NULL });
  assert_finishes_with (fixture, "*no channel for kvmprof-agent*");
}

static void
test_qemu_ga_bad_replies (Fixture *fixture, gconstpointer data)
{
  g_autofree char *deep = g_strnfill (100000, '[');
  const char *const cases[][2] = {
    { "{\"error\":{\"desc\":\"Command guest-file-open has been disabled\"}}",
      "*commands are blocked. Allow guest-file-open*" },
    { "{\"return\":1}", "*makes no sense*" },
    { "{\"return\":null,\"error\":[]}", "*makes no sense*" },
    { "", "*makes no sense*" },
    { deep, "*makes no sense*" },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    start (fixture, (KpGuestConfig){ .symbols = KP_GUEST_SYMBOLS_QEMU_GA,
                                     .qemu_ga_command = reply_with_data,
                                     .qemu_ga_data = (gpointer) cases[i][0] });
    assert_finishes_with (fixture, cases[i][1]);
    g_clear_pointer (&fixture->guest, kp_guest_free);
    g_string_truncate (fixture->log, 0);
  }
}

typedef struct {
  int n_references; /* All three are atomic. */
  int is_asked;
  int may_answer;
} Domain;

static gpointer
ref_domain (gpointer domain)
{
  g_atomic_int_inc (&((Domain *) domain)->n_references);
  return domain;
}

static void
unref_domain (gpointer domain)
{
  g_atomic_int_add (&((Domain *) domain)->n_references, -1);
}

static char *
reply_when_allowed (gpointer data, const char *request, GError **error)
{
  Domain *domain = data;

  g_atomic_int_set (&domain->is_asked, TRUE);
  while (!g_atomic_int_get (&domain->may_answer))
    g_usleep (1000);
  return g_strdup ("");
}

static void
test_qemu_ga_hangs (Fixture *fixture, gconstpointer data)
{
  Domain domain = { 0 };

  start (fixture, (KpGuestConfig){ .symbols = KP_GUEST_SYMBOLS_QEMU_GA,
                                   .qemu_ga_command = reply_when_allowed,
                                   .qemu_ga_data = &domain,
                                   .ref_qemu_ga_data = ref_domain,
                                   .unref_qemu_ga_data = unref_domain });
  while (!g_atomic_int_get (&domain.is_asked))
    g_main_context_iteration (NULL, TRUE);
  g_clear_pointer (&fixture->guest, kp_guest_free);
  g_assert_cmpint (g_atomic_int_get (&domain.n_references), ==, 1);

  g_atomic_int_set (&domain.may_answer, TRUE);
  for (; g_atomic_int_get (&domain.n_references) > 0; g_usleep (1000))
    g_main_context_iteration (NULL, FALSE);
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

static void
add_test (const char *name, void (*test) (Fixture *, gconstpointer), gconstpointer data)
{
  g_autofree char *path = g_strconcat ("/guest/", name, NULL);

  g_test_add (path, Fixture, data, set_up, test, tear_down);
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
  add_test ("agent/named", test_agent, NULL);
  add_test ("agent/starts-late", test_agent_starts_late, NULL);
  add_test ("agent/silent", test_agent_is_silent, NULL);
  add_test ("agent/newer", test_agent_is_newer, NULL);
  add_test ("agent/addresses-hidden", test_addresses_hidden, NULL);
  add_test ("agent/no-channel", test_no_channel, NULL);
  add_test ("qemu-ga/only-on-request", test_qemu_ga_only_on_request, NULL);
  add_test ("qemu-ga/bad-replies", test_qemu_ga_bad_replies, NULL);
  add_test ("qemu-ga/hangs", test_qemu_ga_hangs, NULL);
  add_test ("reader/missing", test_reader_is_missing, NULL);
  add_test ("reader/none-under-tcg", test_no_reader_under_tcg, NULL);
  add_test ("reader/interrupted", test_reader_is_signalled, &interrupted);
  add_test ("reader/crashed", test_reader_is_signalled, &crashed);
  add_test ("reader/hung", test_reader_is_signalled, &hung);
  add_test ("reader/backlog", test_backlog_is_bounded, NULL);
  return g_test_run ();
}
