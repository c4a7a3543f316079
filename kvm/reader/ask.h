/* The reader's questions to the probe. It may say nothing more until it has the answer. */
#pragma once

#include "kvm/wire/messages.h"

/* @answer: (out): valid until the next question. */
gboolean kp_ask (KpLink *link, KpMessageType type, guint64 first, guint64 second, KpCursor *answer,
                 GError **error);

/* The same, for a question that is more than two numbers. */
gboolean kp_ask_with (KpLink *link, KpMessageType type, const GByteArray *body, KpCursor *answer,
                      GError **error);

/* kp_ask() in steps, for a caller that has other work meanwhile. A broken link counts as an answer.
 */
void kp_ask_ahead (KpLink *link, KpMessageType type, guint64 first, guint64 second);
gboolean kp_ask_is_answered_by (KpLink *link, gint64 deadline_us);
gboolean kp_ask_take_answer (KpLink *link, KpCursor *answer, GError **error);

/* Sockets come non-blocking, and one of vsock may still be connecting.
 * Returns: (transfer full): a descriptor, or -1. */
int kp_ask_to_open (KpLink *link, KpResource resource, GError **error);
