/* The first bytes of a packet, which the guest or anyone on its network may have chosen. */
#include <string.h>

#include "kvm/reader/net-flow.h"
#include "tests/fuzz/fuzz.h"

void
fuzz_write_seed (GByteArray *seed)
{
  static const guint8 headers[KP_PACKET_HEADERS_SIZE] = {
    [12] = 0x08, [14] = 0x45, [17] = 40, [23] = IPPROTO_TCP, [46] = 5 << 4
  };

  g_byte_array_append (seed, headers, sizeof headers);
}

void
fuzz_one (KpCursor input)
{
  g_autofree char *text = NULL;
  KpNetFlow flow;

  if (!kp_net_flow_parse (&flow, input, input.size % KP_N_WAYS))
    return;
  text = kp_net_flow_describe (&flow);
  g_assert_true (text[strspn (text, "0123456789abcdef.: ptu")] == '\0');
  g_assert_cmpuint (
      kp_net_flow_fit (&flow, &(KpSocket){ .port = flow.port, .protocol = flow.protocol }), ==, 1);
}
