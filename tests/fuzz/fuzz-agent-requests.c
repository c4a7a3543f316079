/* What a host sends, as the agent takes it. */
#include <sys/socket.h>

#include "guest-agent/server.h"
#include "src/base/encode.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/protocol/wire.h"
#include "tests/fuzz/fuzz.h"

/* A request may cost a reading of /proc/kallsyms. */
#define MAX_SIZE 256

void
fuzz_write_seed (GByteArray *seed)
{
  g_autoptr (GByteArray) question = g_byte_array_new ();

  kp_encode_u32 (question, getpid ());
  kp_encode_string (question, "fuzz-agent-requ");
  kp_encode_u64 (question, GPOINTER_TO_SIZE (g_free));
  kp_wire_encode (seed, &(KpPacket){ KP_PROTOCOL_VERSION, KP_REQUEST_HELLO, 0xc0db });
  kp_wire_encode (seed, &(KpPacket){ KP_PROTOCOL_VERSION, KP_REQUEST_LOCATE, 2, question->data,
                                     question->len });
}

void
fuzz_one (KpCursor input)
{
  int ends[2];

  g_assert_no_errno (socketpair (AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
  g_assert_true (kp_file_write (ends[0], input.data, MIN (input.size, MAX_SIZE)));
  kp_clear_fd (&ends[0]);
  kp_server_serve (ends[1], G_MAXINT);
  kp_clear_fd (&ends[1]);
}
