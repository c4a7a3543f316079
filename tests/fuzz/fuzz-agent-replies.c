/* What an agent sends, as the guest reader takes it. Each piece's number says how it is sent. */
#include <string.h>
#include <sys/socket.h>

#include "kvm/reader/agent/kernel-fetch.h"
#include "kvm/reader/agent/program-names.h"
#include "src/base/fd.h"
#include "src/base/io.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/fake-agent.h"

/* Any other is the type of one packet, which has the right tag. */
enum {
  AS_WHOLE_ANSWER,
  AS_BARE_BYTES,
  N_WAYS = 256,
};

#define ADD_ANSWER(seed, text) fuzz_add_piece (seed, AS_WHOLE_ANSWER, text, sizeof (text) - 1)

typedef struct {
  KpCursor script;
  int fd;
} Agent;

void
fuzz_write_seed (GByteArray *seed)
{
  ADD_ANSWER (seed, "6.1\0");
  ADD_ANSWER (seed, "6.1\0");
  ADD_ANSWER (seed, "ffffffff81000000 T _stext\nffffffffc0000040 t f\t[blk]\n");
  ADD_ANSWER (seed, "blk 16384 2 - Live 0xffffffffc0000000\n");
  ADD_ANSWER (seed, "blk\0.text\0\0\0\0\300\377\377\377\377");
  ADD_ANSWER (seed, "blk\0\22\0\0\0\4\0\0\0\2\0\0\0\3\0\0\0GNU\0\253\315");
  ADD_ANSWER (seed, "6.1\0");
  ADD_ANSWER (seed, "/bin/dd\0abcd\0main\0\20\1\0\0\0\0\0\0\0\1\0\0\0\0\0\0\40\0\0\0\0\0\0\0");
}

/* Returns: FALSE once the script has run out. */
static gboolean
answer (Agent *self, KpWire *wire, const KpPacket *request)
{
  KpCursor piece;
  guint16 number;

  while (fuzz_next_piece (&self->script, &number, &piece)) {
    const guint way = number % N_WAYS;

    if (way == AS_WHOLE_ANSWER)
      fake_agent_answer (wire, request, piece.data, piece.size);
    else if (way == AS_BARE_BYTES)
      kp_io_write_all (self->fd, piece.data, piece.size, KP_NO_DEADLINE, NULL);
    else
      fake_agent_send (wire, request, way, piece.data, piece.size);
    if (way != AS_BARE_BYTES && way != KP_REPLY_DATA)
      return TRUE;
  }
  return FALSE;
}

static gpointer
play (gpointer data)
{
  Agent *self = data;
  g_autoptr (KpWire) wire = kp_wire_new (self->fd);
  KpPacket request;

  while (kp_wire_receive (wire, &request, KP_NO_DEADLINE, NULL) && answer (self, wire, &request))
    continue;
  kp_clear_fd (&self->fd);
  return NULL;
}

/* @use gets a conversation that can connect to @agent once. */
static void
converse (Agent *agent, void (*use) (KpAgent *conversation, KpLink *link))
{
  int link_ends[2], agent_ends[2];
  g_autoptr (KpLink) parent = NULL;
  KpAgent *conversation;
  KpLink *link;
  GThread *thread;

  g_assert_no_errno (socketpair (AF_UNIX, SOCK_STREAM, 0, link_ends));
  g_assert_no_errno (socketpair (AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, agent_ends));
  parent = kp_link_new (link_ends[0]);
  link = kp_link_new (link_ends[1]);
  kp_link_accept_fds (link);
  kp_link_queue (parent, KP_MESSAGE_DONE, NULL);
  kp_link_attach_fd (parent, agent_ends[0]);
  kp_link_drain (parent, NULL);
  shutdown (link_ends[0], SHUT_WR);

  agent->fd = agent_ends[1];
  thread = g_thread_new ("agent", play, agent);
  conversation = kp_agent_new (link, &(KpReaderConfig){ .has_agent_socket = TRUE });
  use (conversation, link);
  kp_agent_free (conversation);
  kp_link_free (link);
  g_thread_join (thread);
}

static void
load_symbols (KpAgent *conversation, KpLink *link)
{
  g_autoptr (KpKernelFetch) fetch = kp_kernel_fetch_new (conversation);
  g_autoptr (KpKernelInfo) info = NULL;
  g_autoptr (GError) error = NULL;

  while (!kp_kernel_fetch_is_over (fetch))
    if (!kp_agent_wait (conversation, KP_NO_DEADLINE))
      return;
  info = kp_kernel_fetch_take_result (fetch, &error);
  g_assert_true ((info == NULL) == (error != NULL));
  if (info != NULL) {
    kp_kallsyms_seal (info->symbols);
    kp_kallsyms_locate (info->symbols, KP_LAYER_GUEST_KERNEL, 0xffffffffc0000050);
  }
}

static void
locate_code (KpAgent *conversation, KpLink *link)
{
  g_autoptr (KpProgramNames) names = kp_program_names_new (conversation, link);

  for (guint64 offset = 0x110; offset < 0x150; offset += 8) {
    KpFrame frame = { .mapping = { "/bin/dd", "abcd" },
                      .offset = offset,
                      .function_offset = offset };

    kp_program_names_apply (names, &(KpSnapshotTask){ 1, "dd", 7 }, 0x401000 + offset, &frame);
    g_assert_true (frame.name == NULL || strlen (frame.name) <= KP_READER_MAX_TEXT_LENGTH);
    g_assert_cmpuint (frame.function_offset, <=, offset);
    kp_program_names_ask (names, TRUE);
    while (kp_program_names_is_owed (names) && kp_agent_wait (conversation, KP_NO_DEADLINE))
      continue;
  }
  kp_program_names_tell (names, G_MAXUINT);
}

void
fuzz_one (KpCursor input)
{
  Agent agent = { input };

  converse (&agent, load_symbols);
  converse (&agent, locate_code);
}
