/* One request to kvmprof-agent, and its answer. There is no deadline: a request that meets silence
 * is repeated ever more rarely, and the answer to any of the tries counts. */
#pragma once

#include "src/protocol/wire.h"

typedef struct _KpAgentCall KpAgentCall;

typedef struct {
  KpPacketType type;
  gsize max_answer_size; /* Compressed and not. */
  GBytes *payload;       /* (nullable) */
} KpAgentRequest;

typedef enum {
  KP_CALL_UNSENT, /* The channel is still connecting, or is full. */
  KP_CALL_WAITING,
  KP_CALL_ANSWERED,
  KP_CALL_FAILED, /* With KP_ERROR_UNSUPPORTED if the agent lacks the request or its version. */
  KP_CALL_CUT_OFF,
} KpCallState;

/* @wire and the request's payload must outlive it. */
KpAgentCall *kp_agent_call_new (KpWire *wire, const KpAgentRequest *request);
void kp_agent_call_free (KpAgentCall *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpAgentCall, kp_agent_call_free)

/* Does a few milliseconds' work at most, and skips whatever earlier clients left unread.
 * Only KP_CALL_FAILED sets @error, to a clause. */
KpCallState kp_agent_call_advance (KpAgentCall *self, GError **error);

/* Returns: when to advance it next. The longer nothing of substance comes, the later that is, so
 * neither silence nor noise costs much. */
gint64 kp_agent_call_plan_look (const KpAgentCall *self);

/* Returns: (transfer full): the answer, decompressed. Call it once, after KP_CALL_ANSWERED. */
GBytes *kp_agent_call_take_answer (KpAgentCall *self);

/* Returns: a number that no earlier request to this guest has carried. */
guint64 kp_agent_new_tag (void);
