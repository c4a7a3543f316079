#include "tests/unit/fake-agent.h"

#include <zstd.h>

#include "src/base/io.h"

GBytes *
fake_agent_compress (const void *data, gsize size)
{
  const gsize bound = ZSTD_compressBound (size);
  void *stream = g_malloc (bound);

  return g_bytes_new_take (stream, ZSTD_compress (stream, bound, data, size, 1));
}

gboolean
fake_agent_send (KpWire *wire, const KpPacket *request, KpPacketType type, const void *payload,
                 gsize size)
{
  const KpPacket packet = { request->version, type, request->tag, payload, size };

  return kp_wire_send (wire, &packet, kp_deadline_after (FAKE_PATIENCE_MS), NULL);
}

void
fake_agent_answer (KpWire *wire, const KpPacket *request, const void *data, gsize size)
{
  g_autoptr (GBytes) stream = fake_agent_compress (data, size);

  g_assert_cmpuint (g_bytes_get_size (stream), <=, KP_PACKET_MAX_PAYLOAD);
  fake_agent_send (wire, request, KP_REPLY_DATA, g_bytes_get_data (stream, NULL),
                   g_bytes_get_size (stream));
  fake_agent_send (wire, request, KP_REPLY_END, NULL, 0);
}
