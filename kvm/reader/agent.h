/* The host's side of a conversation with kvmprof-agent. It parses the guest's bytes, so it runs in
 * the guest reader. */
#pragma once

#include "src/protocol/protocol.h"

typedef struct {
  int silence_ms; /* The longest wait for the next part of the answer. */
  gint64 deadline_us;
  gsize max_size; /* Of the answer, compressed and not. */
} KpAgentLimits;

/* Makes one request on the non-blocking @fd, skipping whatever earlier clients left unread.
 * Fails with KP_ERROR_UNSUPPORTED if the agent is of another version or lacks the request.
 * @payload: (nullable). Returns: (transfer full): the answer, decompressed. */
GBytes *kp_agent_request (int fd, KpPacketType type, const GByteArray *payload,
                          const KpAgentLimits *limits, GError **error);

/* Asks for the kernel's release, again and again for @timeout_ms: a virtio-serial port drops the
 * answer to what comes before the guest has seen the client connect. */
GBytes *kp_agent_greet (int fd, int timeout_ms, GError **error);

/* Returns: a number that no earlier request to this guest has carried. */
guint64 kp_agent_new_tag (void);
