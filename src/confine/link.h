/* Typed messages over a stream socket between kvmprof and a confined child. Both directions are
 * buffered, so that a side which must not block never has to. */
#pragma once

#include "src/base/cursor.h"

#define KP_LINK_MAX_MESSAGE_SIZE (16 * 1024 * 1024)

typedef struct _KpLink KpLink;

typedef struct {
  guint32 type;
  KpCursor body; /* Valid until the link next receives. */
} KpMessage;

/* Takes @fd. */
KpLink *kp_link_new (int fd);
void kp_link_free (KpLink *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpLink, kp_link_free)

/* Returns: (transfer none): for a main loop to watch. */
int kp_link_get_fd (const KpLink *self);

/* For a side that has many links: refuses messages above @max_size, and reads in small steps. */
void kp_link_limit_input (KpLink *self, gsize max_size);

/* Gives back the room of what has been sent. */
void kp_link_trim (KpLink *self);

/* Makes every call fail from now on, on both sides. Any thread may call it. */
void kp_link_shut_down (KpLink *self);

/* @body: (nullable). */
void kp_link_queue (KpLink *self, guint32 type, const GByteArray *body);
void kp_link_queue_bytes (KpLink *self, guint32 type, const void *body, guint size);

/* Returns: how many bytes are queued. */
gsize kp_link_get_backlog (const KpLink *self);

/* Sends what the socket will take now. */
gboolean kp_link_flush (KpLink *self, GError **error);

/* @fd: (transfer full): travels with the next bytes that are sent, for kp_link_take_fd(). */
void kp_link_attach_fd (KpLink *self, int fd);

/* Sends all that is queued, waiting as long as that takes. */
gboolean kp_link_drain (KpLink *self, GError **error);

/* Flushes, and waits until @deadline_us for a message; with 0, not at all. Fails with
 * KP_ERROR_TIMEOUT if none has come, and with KP_ERROR_NOT_FOUND if the other side has gone. */
gboolean kp_link_receive (KpLink *self, KpMessage *message, gint64 deadline_us, GError **error);

/* A link discards the descriptors sent to it, until this is called. */
void kp_link_accept_fds (KpLink *self);

/* Returns: (transfer full): the descriptor last received, or -1. */
int kp_link_take_fd (KpLink *self);
