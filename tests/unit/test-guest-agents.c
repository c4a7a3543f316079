/* KpGuest with its real reader process, and with agents that the test plays. */
#include <glib/gstdio.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "src/base/encode.h"
#include "src/base/fd.h"
#include "src/base/io.h"
#include "tests/unit/fake-agent.h"
#include "tests/unit/guest-fixture.h"

/* A channel as QEMU offers it: clients can connect whether or not an agent runs. */
typedef struct {
  const char *kallsyms;
  guint8 version;
  int listener;
  GThread *thread;
  int n_clients_gone; /* Atomic. */
} Agent;

static const KpGuestConfig with_channel = { .agent_socket_path = "channel" };

static void
write_answer (const Agent *agent, guint8 request, GByteArray *out)
{
  static const char note[] = "\4\0\0\0\2\0\0\0\3\0\0\0GNU\0\xab\xcd";
  const char *text = request == KP_REQUEST_KALLSYMS ? agent->kallsyms : MODULES_TEXT;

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

static void
serve (const Agent *agent, int fd)
{
  g_autoptr (KpWire) wire = kp_wire_new (fd);
  KpPacket request;

  while (kp_wire_receive (wire, &request, KP_NO_DEADLINE, NULL)) {
    g_autoptr (GByteArray) answer = g_byte_array_new ();

    write_answer (agent, request.type, answer);
    request.version = agent->version;
    fake_agent_answer (wire, &request, answer->data, answer->len);
  }
}

static gpointer
play_agent (gpointer data)
{
  Agent *agent = data;
  int fd;

  while ((fd = accept4 (agent->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0) {
    serve (agent, fd);
    close (fd);
    g_atomic_int_inc (&agent->n_clients_gone);
  }
  return NULL;
}

static Agent
open_channel (void)
{
  const struct sockaddr_un address = { .sun_family = AF_UNIX, .sun_path = "channel" };
  const int listener = socket (AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

  g_assert_no_errno (bind (listener, (const struct sockaddr *) &address, sizeof address));
  g_assert_no_errno (listen (listener, 1));
  return (Agent){ KALLSYMS_TEXT, KP_PROTOCOL_VERSION, listener };
}

static void
start_agent (Agent *agent)
{
  agent->thread = g_thread_new ("agent", play_agent, agent);
}

static void
close_channel (Agent *agent)
{
  shutdown (agent->listener, SHUT_RDWR);
  g_clear_pointer (&agent->thread, g_thread_join);
  kp_clear_fd (&agent->listener);
  g_assert_no_errno (g_unlink ("channel"));
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Agent, close_channel)

/* The reader speaks only when it is given samples. */
static void
sample_until (Fixture *fixture, guint64 ip_gva, const char *text)
{
  while (strstr (fixture->log->str, text) == NULL) {
    g_usleep (G_USEC_PER_SEC / 20);
    submit (fixture, ip_gva);
    await_answers (fixture);
  }
}

/* The start has gone ahead without the agent, and yet no sample lacks a name. */
static void
test_early_samples_queue (Fixture *fixture, gconstpointer data)
{
  g_auto (Agent) agent = open_channel ();

  start (fixture, with_channel);
  await_phase (fixture, KP_GUEST_NAMED);
  start_agent (&agent);

  /* More than the socket holds, in either direction. */
  for (int i = 0; i < 50000; i++)
    submit (fixture, i % 3 == 0 ? 0 : IN_VFS_READ);
  submit (fixture, IN_MODULE);
  assert_finishes_with (fixture, "*guest.symbols=agent (virtio-serial)\nguest.kernel=6.1\\x1b[2J\n"
                                 "*virtio_queue_rq virtio_blk .text abcd +30\n*");
  g_assert_null (strstr (fixture->log->str, "+ffff"));
}

static void
test_start_waits_on_request (Fixture *fixture, gconstpointer data)
{
  g_auto (Agent) agent = open_channel ();

  start_agent (&agent);
  start (fixture,
         (KpGuestConfig){ .agent_socket_path = "channel", .symbols = KP_GUEST_SYMBOLS_AGENT });
  await_phase (fixture, KP_GUEST_NAMED);
  assert_finishes_with (fixture,
                        "guest.symbols=agent (virtio-serial)\n*guest.agent=virtio-serial\n");
}

static void
test_channel_comes_late (Fixture *fixture, gconstpointer data)
{
  g_auto (Agent) agent = { .listener = -1 };

  start (fixture, with_channel);
  submit (fixture, IN_VFS_READ);
  await_answers (fixture);

  agent = open_channel ();
  start_agent (&agent);
  sample_until (fixture, IN_VFS_READ, "vfs_read");
  assert_finishes_with (fixture, "*guest-symbols-late: The first *");
}

static void
test_answer_comes_late (Fixture *fixture, gconstpointer data)
{
  g_auto (Agent) agent = open_channel ();

  start (fixture, with_channel);
  for (int i = 0; i < 1000; i++)
    submit (fixture, IN_VFS_READ);
  await_answers (fixture);
  sample_until (fixture, IN_VFS_READ, "guest-agent: kvmprof-agent never answered");

  start_agent (&agent);
  sample_until (fixture, IN_VFS_READ, "vfs_read");
  assert_finishes_with (fixture, "*guest-symbols-late: The first 1??? *");
  assert_matches (fixture->log->str, "*\nguest-symbols: . \n*");
  assert_matches (fixture->log->str, "*\nguest-agent: . \n*");
}

static void
test_agent_is_silent (Fixture *fixture, gconstpointer data)
{
  G_GNUC_UNUSED g_auto (Agent) agent = open_channel ();

  start (fixture, with_channel);
  submit (fixture, IN_VFS_READ);
  assert_finishes_with (fixture, "*guest-symbols: *no answer from kvmprof-agent. Run *");
  assert_matches (fixture->log->str, "*guest.symbols=none\n*"
                                     "stack [guest] not-unwound +ffffffff9a000110\n*");
  assert_matches (fixture->log->str, "*guest-agent: kvmprof-agent never answered*");
}

/* No sample comes, so the reader does it while it waits for one. */
static void
test_channel_is_freed (Fixture *fixture, gconstpointer data)
{
  g_auto (Agent) agent = open_channel ();

  start_agent (&agent);
  start (fixture, (KpGuestConfig){ .agent_socket_path = "channel", .kallsyms_path = "kallsyms" });
  await_phase (fixture, KP_GUEST_NAMED);
  while (g_atomic_int_get (&agent.n_clients_gone) == 0)
    g_usleep (1000);
  assert_finishes_with (fixture, "guest.symbols=files\nguest.agent=virtio-serial\n");
}

static void
test_agent_is_ruled_out (Fixture *fixture, gconstpointer data)
{
  g_auto (Agent) agent = open_channel ();

  for (int i = 0; i < 2; i++) {
    start (fixture,
           (KpGuestConfig){ .agent_socket_path = "channel",
                            .symbols = i == 0 ? KP_GUEST_SYMBOLS_NONE : KP_GUEST_SYMBOLS_MEMORY });
    submit (fixture, IN_VFS_READ);
    assert_finishes_with (fixture, "*");
    g_clear_pointer (&fixture->guest, kp_guest_free);
  }
  g_assert_null (strstr (fixture->log->str, "guest-agent"));
  g_assert_cmpint (poll (&(struct pollfd){ agent.listener, POLLIN }, 1, 0), ==, 0);
}

static void
test_agent_is_newer (Fixture *fixture, gconstpointer data)
{
  g_auto (Agent) agent = open_channel ();

  agent.version = 9;
  start_agent (&agent);
  start (fixture, with_channel);
  sample_until (fixture, IN_VFS_READ, "protocol version 9");
  assert_finishes_with (fixture,
                        "*guest-symbols: *protocol version 9*that came with this kvmprof*");
}

static void
test_addresses_hidden (Fixture *fixture, gconstpointer data)
{
  g_auto (Agent) agent = open_channel ();

  agent.kallsyms = "0000000000000000 T _stext\n";
  start_agent (&agent);
  start (fixture, with_channel);
  sample_until (fixture, IN_VFS_READ, "hides");
  assert_finishes_with (fixture, "*guest-symbols: *hides*sysctl kernel.kptr_restrict=1*");
}

static void
test_no_channel (Fixture *fixture, gconstpointer data)
{
  start (fixture, (KpGuestConfig){ .is_libvirt_domain = TRUE });
  await_phase (fixture, KP_GUEST_NAMED);
  assert_matches (fixture->log->str, "*guest-symbols: *");
  assert_finishes_with (fixture, "*no channel*name='org.kvmprof.agent.0'*virsh*");
  g_assert_null (strstr (fixture->log->str, "guest-agent"));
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

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  (void) signal (SIGPIPE, SIG_IGN);
  add_test ("agent/early-samples-queue", test_early_samples_queue, NULL);
  add_test ("agent/start-waits-on-request", test_start_waits_on_request, NULL);
  add_test ("agent/channel-comes-late", test_channel_comes_late, NULL);
  add_test ("agent/answer-comes-late", test_answer_comes_late, NULL);
  add_test ("agent/channel-is-freed", test_channel_is_freed, NULL);
  add_test ("agent/ruled-out", test_agent_is_ruled_out, NULL);
  add_test ("agent/silent", test_agent_is_silent, NULL);
  add_test ("agent/newer", test_agent_is_newer, NULL);
  add_test ("agent/addresses-hidden", test_addresses_hidden, NULL);
  add_test ("agent/no-channel", test_no_channel, NULL);
  add_test ("qemu-ga/only-on-request", test_qemu_ga_only_on_request, NULL);
  add_test ("qemu-ga/bad-replies", test_qemu_ga_bad_replies, NULL);
  add_test ("qemu-ga/hangs", test_qemu_ga_hangs, NULL);
  return g_test_run ();
}
