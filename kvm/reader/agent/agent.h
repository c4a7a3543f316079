/* The reader's conversation with kvmprof-agent: it connects, greets for as long as that takes,
 * makes requests in turn, and frees the channel when there are none. The reader has no threads, so
 * all of that happens only within the calls that advance it. */
#pragma once

#include "kvm/reader/agent/call.h"
#include "kvm/wire/messages.h"

typedef struct _KpAgent KpAgent;

/* Gets either the @answer or the @failure, which is a clause. It may ask again, but must not use
 * the link, where the reader may be out of turn. */
typedef void (*KpAgentDone) (gpointer data, GBytes *answer, const GError *failure);

/* It has no channel if @config has none, or rules the agent out. @link must outlive it. */
KpAgent *kp_agent_new (KpLink *link, const KpReaderConfig *config);
void kp_agent_free (KpAgent *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpAgent, kp_agent_free)

gboolean kp_agent_has_channel (const KpAgent *self);

/* Queues @request. It outlasts a lost connection, so @done is called once or never. */
void kp_agent_ask (KpAgent *self, const KpAgentRequest *request, KpAgentDone done, gpointer data);

/* Drops the requests that were made with @data. */
void kp_agent_cancel (KpAgent *self, gpointer data);

/* Does what is due, without waiting for the guest. It is cheap enough to call for each sample. */
void kp_agent_advance (KpAgent *self);

/* Waits for news, but not beyond @deadline_us, and advances.
 * Returns: FALSE if the time is up, or there is no connection to wait on. */
gboolean kp_agent_wait (KpAgent *self, gint64 deadline_us);

/* Keeps up the connections that there are, until the probe answers the question that it was put. */
void kp_agent_pass_time (KpAgent *self);

/* Whether it has answered on a connection that is still open. */
gboolean kp_agent_is_present (const KpAgent *self);

/* Returns: (nullable): "vsock" or "virtio-serial", where it last answered; NULL if it never has. */
const char *kp_agent_get_transport (const KpAgent *self);

/* Returns: (transfer none) (nullable): why an agent that the VM is set up for has never answered.
 * The code is KP_ERROR_NOT_FOUND for mere silence. */
const GError *kp_agent_get_failure (const KpAgent *self);
