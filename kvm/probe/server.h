/* Answers the guest reader's questions about one VM, on a thread of its own, so that the reader
 * never waits for the recording's loop. A request that makes no sense ends the service. */
#pragma once

#include "kvm/probe/single-probe.h"

typedef struct _KpMemoryServer KpMemoryServer;

/* @probe must outlive the server. @socket_fd: (transfer full). Errors are clauses. */
KpMemoryServer *kp_memory_server_new (pid_t pid, KpProbe *probe, int socket_fd, GError **error);
void kp_memory_server_free (KpMemoryServer *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpMemoryServer, kp_memory_server_free)

/* Waits until the reader has looked for the guest's kernel once, with or without success. */
void kp_memory_server_await_layout (KpMemoryServer *self, gint64 timeout_us);

/* Whether the reader has ever given a layout with which stacks can be copied. */
gboolean kp_memory_server_has_seen_kernel (KpMemoryServer *self);

guint64 kp_memory_server_get_bytes_read (const KpMemoryServer *self);
