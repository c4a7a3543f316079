/* Helps a test play an agent, well-behaved or not. */
#pragma once

#include "src/protocol/wire.h"

/* Far longer than any test needs, however loaded the machine. */
#define FAKE_PATIENCE_MS 120000

/* Returns: (transfer full): @size bytes at @data as a zstd stream. */
GBytes *fake_agent_compress (const void *data, gsize size);

/* Returns: whether the client is still there. */
gboolean fake_agent_send (KpWire *wire, const KpPacket *request, KpPacketType type,
                          const void *payload, gsize size);

/* Sends a whole answer. */
void fake_agent_answer (KpWire *wire, const KpPacket *request, const void *data, gsize size);
