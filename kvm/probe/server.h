/* Does for the guest reader what the reader may not do itself: it reads the guest's memory, opens
 * files and sockets, and relays to qemu-guest-agent. The reader can only pick from what the
 * KpGuestConfig names, and never supplies a path or a command.
 *
 * Any of that may hang, so it is done on an errand, which holds a reference to the server and has
 * the use of its link and its access until it is done. */
#pragma once

#include "kvm/probe/access.h"
#include "kvm/wire/messages.h"

typedef struct _KpServer KpServer;

KpServer *kp_server_new (const KpGuestConfig *config);
KpServer *kp_server_ref (KpServer *self);
void kp_server_unref (KpServer *self);

/* Each returns: (transfer none) */
KpAccess *kp_server_get_access (const KpServer *self);
const KpReaderConfig *kp_server_get_reader_config (const KpServer *self);

/* Takes @link. */
void kp_server_set_link (KpServer *self, KpLink *link);

/* Takes the next message from the reader, without waiting. One that is a question for the server
 * stays with it too, for kp_server_answer(). Fails as kp_link_receive(). */
gboolean kp_server_receive (KpServer *self, KpMessage *message, GError **error);

gboolean kp_server_answers (guint32 type);

/* Answers that question, and those that follow closely: finding a kernel takes thousands, which
 * should not each wait for a turn of the main loop. */
void kp_server_answer (KpServer *self);
