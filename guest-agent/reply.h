/* The answer to one request, compressed and sent as it is written. */
#pragma once

#include "src/protocol/wire.h"

typedef struct _KpReply KpReply;

/* @wire must outlive it. */
KpReply *kp_reply_new (KpWire *wire, guint64 tag);
void kp_reply_free (KpReply *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpReply, kp_reply_free)

/* These fail if the client has gone, has stopped reading, or has been replaced by another. */
gboolean kp_reply_write (KpReply *self, const void *data, gsize size, GError **error);
gboolean kp_reply_finish (KpReply *self, GError **error);

/* Ends it with a refusal of @type, unless sending has already failed. @reason: (nullable). */
void kp_reply_refuse (KpReply *self, KpPacketType type, const char *reason);
