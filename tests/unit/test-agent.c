/* The agent's protocol: the client against the real server, and against agents that misbehave. */
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include "guest-agent/server.h"
#include "kvm/reader/agent/call.h"
#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/io.h"
#include "tests/unit/caps.h"
#include "tests/unit/fake-agent.h"

#define N_LOOKS 50
#define MAX_SIZE ((gsize) 64 * 1024 * 1024)
#define SMALL_SIZE ((gsize) 64 * 1024)

/* Answers the one request. */
typedef void (*Behaviour) (KpWire *wire, KpPacket *request);

typedef struct {
  int fd;
  int agent_fd;
  Behaviour behaviour; /* NULL for the real server. */
  GThread *thread;
} Peer;

static gpointer
run_agent (gpointer data)
{
  const Peer *peer = data;
  g_autoptr (KpWire) wire = kp_wire_new (peer->agent_fd);
  KpPacket request;

  if (peer->behaviour == NULL)
    kp_server_serve (peer->agent_fd, FAKE_PATIENCE_MS);
  else if (kp_wire_receive (wire, &request, KP_NO_DEADLINE, NULL))
    peer->behaviour (wire, &request);
  shutdown (peer->agent_fd, SHUT_RDWR);
  return NULL;
}

static void
peer_start (Peer *peer, Behaviour behaviour)
{
  const int small_buffer = 4096;
  int ends[2];

  g_assert_no_errno (socketpair (AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
  g_assert_no_errno (setsockopt (ends[1], SOL_SOCKET, SO_SNDBUF, &small_buffer, sizeof (int)));
  *peer = (Peer){ .fd = ends[0], .agent_fd = ends[1], .behaviour = behaviour };
  peer->thread = g_thread_new ("agent", run_agent, peer);
}

static void
peer_stop (Peer *peer)
{
  close (peer->fd);
  g_thread_join (peer->thread);
  close (peer->agent_fd);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Peer, peer_stop)

/* Advances a call until it is over, or @max_looks times. @answer: (out): set if one came. */
static KpCallState
drive (const Peer *peer, const KpAgentRequest *request, guint max_looks, GBytes **answer,
       GError **error)
{
  g_autoptr (KpWire) wire = kp_wire_new (peer->fd);
  g_autoptr (KpAgentCall) call = kp_agent_call_new (wire, request);
  KpCallState state;

  while ((state = kp_agent_call_advance (call, error)) <= KP_CALL_WAITING &&
         (state == KP_CALL_UNSENT || --max_looks > 0))
    kp_io_wait (peer->fd, POLLIN, kp_deadline_after (5), NULL);
  if (state == KP_CALL_ANSWERED)
    *answer = kp_agent_call_take_answer (call);
  return state;
}

static GBytes *
request (const Peer *peer, KpPacketType type, GError **error)
{
  GBytes *answer = NULL;

  drive (peer, &(KpAgentRequest){ type, MAX_SIZE }, G_MAXUINT, &answer, error);
  return answer;
}

static void
assert_says_hello (const Peer *peer)
{
  g_autoptr (GError) error = NULL;
  g_autoptr (GBytes) hello = request (peer, KP_REQUEST_HELLO, &error);
  struct utsname names;

  g_assert_no_error (error);
  g_assert_no_errno (uname (&names));
  g_assert_cmpstr (g_bytes_get_data (hello, NULL), ==, names.release);
}

static void
send_part (const Peer *peer, const KpPacket *packet, gsize n_bytes)
{
  g_autoptr (GByteArray) bytes = g_byte_array_new ();

  kp_wire_encode (bytes, packet);
  g_assert_true (
      kp_io_write_all (peer->fd, bytes->data, MIN (n_bytes, bytes->len), KP_NO_DEADLINE, NULL));
}

static void
test_serves_a_large_file (void)
{
  g_auto (Peer) peer;
  g_autoptr (GError) error = NULL;
  g_autoptr (GBytes) btf = NULL;
  g_autofree char *expected = NULL;
  gsize size;

  peer_start (&peer, NULL);
  btf = request (&peer, KP_REQUEST_BTF, &error);
  if (g_file_get_contents ("/sys/kernel/btf/vmlinux", &expected, &size, NULL)) {
    g_assert_no_error (error);
    g_assert_cmpmem (g_bytes_get_data (btf, NULL), g_bytes_get_size (btf), expected, size);
  } else {
    g_assert_error (error, KP_ERROR, KP_ERROR_FAILED);
    g_assert_nonnull (strstr (error->message, "cannot read /sys/kernel/btf/vmlinux"));
    g_test_skip ("needs a kernel with BTF, for the large file");
  }
  assert_says_hello (&peer);
}

static void
test_client_dies_mid_request (void)
{
  /* Its tag needs escaping, so that it is also cut inside an escape. */
  const KpPacket packet = { KP_PROTOCOL_VERSION, KP_REQUEST_KALLSYMS, 0xc0dbc0db };
  g_auto (Peer) peer;

  peer_start (&peer, NULL);
  for (gsize n_bytes = 1; n_bytes <= 24; n_bytes++) {
    send_part (&peer, &packet, n_bytes);
    assert_says_hello (&peer);
  }
}

static void
test_client_dies_mid_reply (void)
{
  g_auto (Peer) peer;
  char start[100];

  peer_start (&peer, NULL);
  send_part (&peer, &(KpPacket){ KP_PROTOCOL_VERSION, KP_REQUEST_KALLSYMS, 1 }, G_MAXSIZE);
  g_assert_cmpuint (kp_io_read_some (peer.fd, start, sizeof start, KP_NO_DEADLINE, NULL), >, 0);
  assert_says_hello (&peer);
}

static void
test_agent_refuses_the_unknown (void)
{
  g_auto (Peer) peer;
  g_autoptr (GError) error = NULL;
  g_autoptr (KpWire) wire = NULL;
  KpPacket packet = { KP_PROTOCOL_VERSION + 1, KP_REQUEST_HELLO, 7 };

  peer_start (&peer, NULL);
  g_assert_null (request (&peer, KP_REQUEST_LOCATE + 1, &error));
  g_assert_error (error, KP_ERROR, KP_ERROR_UNSUPPORTED);

  wire = kp_wire_new (peer.fd);
  send_part (&peer, &packet, G_MAXSIZE);
  g_assert_true (kp_wire_receive (wire, &packet, KP_NO_DEADLINE, NULL));
  g_assert_cmpuint (packet.type, ==, KP_REPLY_UNSUPPORTED);
  g_assert_cmpuint (packet.version, ==, KP_PROTOCOL_VERSION);
  g_assert_cmpuint (packet.tag, ==, 7);
}

static void
be_silent (KpWire *wire, KpPacket *request)
{
  while (kp_wire_receive (wire, request, KP_NO_DEADLINE, NULL))
    continue;
}

static void
hang_up (KpWire *wire, KpPacket *request)
{
}

static void
repeat (KpWire *wire, const KpPacket *request, gsize n_zeros, gulong pause_us)
{
  g_autofree guint8 *zeros = g_malloc0 (n_zeros + 1);
  g_autoptr (GBytes) stream = fake_agent_compress (zeros, n_zeros);

  while (fake_agent_send (wire, request, KP_REPLY_DATA, g_bytes_get_data (stream, NULL),
                          g_bytes_get_size (stream)))
    g_usleep (pause_us);
}

static void
be_slow (KpWire *wire, KpPacket *request)
{
  repeat (wire, request, 1, 10000);
}

static void
be_endless (KpWire *wire, KpPacket *request)
{
  repeat (wire, request, 0, 0);
}

static void
send_a_bomb (KpWire *wire, KpPacket *request)
{
  repeat (wire, request, 16 * SMALL_SIZE, 0);
}

static void
talk_to_another (KpWire *wire, KpPacket *request)
{
  request->tag--;
  repeat (wire, request, 1, 0);
}

static void
be_newer (KpWire *wire, KpPacket *request)
{
  request->version++;
  fake_agent_send (wire, request, KP_REPLY_UNSUPPORTED, NULL, 0);
}

static void
stop_short (KpWire *wire, KpPacket *request)
{
  g_autoptr (GBytes) stream = fake_agent_compress ("6.1.0", 6);

  fake_agent_send (wire, request, KP_REPLY_DATA, g_bytes_get_data (stream, NULL),
                   g_bytes_get_size (stream) - 1);
  fake_agent_send (wire, request, KP_REPLY_END, NULL, 0);
}

static void
send_no_zstd (KpWire *wire, KpPacket *request)
{
  fake_agent_send (wire, request, KP_REPLY_DATA, "plain text", 10);
}

static void
miss_the_first_try (KpWire *wire, KpPacket *request)
{
  g_assert_true (kp_wire_receive (wire, request, KP_NO_DEADLINE, NULL));
  fake_agent_answer (wire, request, "6.1.0", 6);
  be_silent (wire, request);
}

static void
answer_the_first_try_late (KpWire *wire, KpPacket *request)
{
  KpPacket later;

  for (int i = 0; i < 2; i++)
    g_assert_true (kp_wire_receive (wire, &later, KP_NO_DEADLINE, NULL));
  fake_agent_answer (wire, request, "6.1.0", 6);
  be_silent (wire, request);
}

static void
abandon_the_first_try (KpWire *wire, KpPacket *request)
{
  g_autoptr (GBytes) stream = fake_agent_compress ("other", 6);

  fake_agent_send (wire, request, KP_REPLY_DATA, g_bytes_get_data (stream, NULL),
                   g_bytes_get_size (stream) - 1);
  miss_the_first_try (wire, request);
}

static void
test_any_try_counts (void)
{
  static const Behaviour behaviours[] = { miss_the_first_try, answer_the_first_try_late,
                                          abandon_the_first_try };

  for (gsize i = 0; i < G_N_ELEMENTS (behaviours); i++) {
    g_auto (Peer) peer;
    g_autoptr (GBytes) hello = NULL;

    peer_start (&peer, behaviours[i]);
    hello = request (&peer, KP_REQUEST_HELLO, NULL);
    g_assert_nonnull (hello);
    g_assert_cmpmem (g_bytes_get_data (hello, NULL), g_bytes_get_size (hello), "6.1.0", 6);
  }
}

/* Those that never finish must still give the reader back its turn. */
static void
test_bad_agents (void)
{
  static const struct {
    Behaviour behaviour;
    KpCallState state;
    KpErrorCode code;
  } cases[] = {
    { be_silent, KP_CALL_WAITING },
    { talk_to_another, KP_CALL_WAITING },
    { be_slow, KP_CALL_WAITING },
    { hang_up, KP_CALL_CUT_OFF },
    { be_endless, KP_CALL_FAILED, KP_ERROR_LIMIT },
    { send_a_bomb, KP_CALL_FAILED, KP_ERROR_LIMIT },
    { be_newer, KP_CALL_FAILED, KP_ERROR_UNSUPPORTED },
    { stop_short, KP_CALL_FAILED, KP_ERROR_MALFORMED },
    { send_no_zstd, KP_CALL_FAILED, KP_ERROR_MALFORMED },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    const guint max_looks = cases[i].state == KP_CALL_WAITING ? N_LOOKS : G_MAXUINT;
    g_autoptr (GError) error = NULL;
    g_autoptr (GBytes) answer = NULL;
    g_auto (Peer) peer;

    peer_start (&peer, cases[i].behaviour);
    g_assert_cmpint (drive (&peer, &(KpAgentRequest){ KP_REQUEST_MODULES, SMALL_SIZE }, max_looks,
                            &answer, &error),
                     ==, cases[i].state);
    if (cases[i].state == KP_CALL_FAILED)
      g_assert_error (error, KP_ERROR, (int) cases[i].code);
    else
      g_assert_no_error (error);
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  cap_resources (256, 60);
  (void) signal (SIGPIPE, SIG_IGN);
  g_test_add_func ("/agent/serves-a-large-file", test_serves_a_large_file);
  g_test_add_func ("/agent/client-dies-mid-request", test_client_dies_mid_request);
  g_test_add_func ("/agent/client-dies-mid-reply", test_client_dies_mid_reply);
  g_test_add_func ("/agent/refuses-the-unknown", test_agent_refuses_the_unknown);
  g_test_add_func ("/agent/any-try-counts", test_any_try_counts);
  g_test_add_func ("/agent/bad-agents", test_bad_agents);
  return g_test_run ();
}
