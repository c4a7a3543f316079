/* The reader's questions to the probe. Each waits for its answer. */
#pragma once

#include "kvm/wire/messages.h"

/* @answer: (out): valid until the next question. */
gboolean kp_ask (KpLink *link, KpMessageType type, guint64 first, guint64 second, KpCursor *answer,
                 GError **error);

/* The same, for a question that is more than two numbers. */
gboolean kp_ask_with (KpLink *link, KpMessageType type, const GByteArray *body, KpCursor *answer,
                      GError **error);

/* Sockets come connected and non-blocking. Returns: (transfer full): a descriptor, or -1. */
int kp_ask_to_open (KpLink *link, KpResource resource, int timeout_ms, GError **error);
