/* Reads a few fixed files of the guest through the stock qemu-guest-agent. */
#pragma once

#include "kvm/wire/qemu-ga.h"

typedef struct {
  gint64 deadline_us;
  gsize max_size;
} KpQemuGaLimits;

/* Returns: (transfer full): the agent's JSON reply. */
typedef GBytes *(*KpQemuGaRun) (gpointer data, KpQemuGaVerb verb, guint64 argument, GError **error);

/* Fails with KP_ERROR_UNSUPPORTED if the guest has blocked the commands. */
GBytes *kp_qemu_ga_read_file (KpQemuGaRun run, gpointer data, KpQemuGaFile file,
                              const KpQemuGaLimits *limits, GError **error);

/* A direct connection to the agent's socket. */
typedef struct {
  int fd; /* Non-blocking. */
  int timeout_ms;
} KpQemuGaSocket;

/* Discards what earlier clients left behind, in both directions. Call it first. */
gboolean kp_qemu_ga_socket_sync (const KpQemuGaSocket *self, GError **error);

/* A KpQemuGaRun whose @data is a KpQemuGaSocket. */
GBytes *kp_qemu_ga_socket_run (gpointer data, KpQemuGaVerb verb, guint64 argument, GError **error);
