/* Reads a few fixed files of the guest through the stock qemu-guest-agent. */
#pragma once

#include "kvm/reader/agent.h"

#define KP_QEMU_GA_PORT_NAME "org.qemu.guest_agent.0"

typedef enum {
  KP_QEMU_GA_KALLSYMS,
  KP_QEMU_GA_MODULES,
  KP_QEMU_GA_RELEASE,
  KP_QEMU_GA_NOTES,
  KP_QEMU_GA_N_FILES,
} KpQemuGaFile;

/* All that is ever asked, so that whoever relays a command needn't trust its text. */
typedef enum {
  KP_QEMU_GA_OPEN,  /* The argument is a KpQemuGaFile. */
  KP_QEMU_GA_READ,  /* The argument is a handle. */
  KP_QEMU_GA_CLOSE, /* Likewise. */
} KpQemuGaVerb;

/* Returns: (transfer full) (nullable): the command as JSON, or NULL if there is no such command. */
char *kp_qemu_ga_format (guint64 verb, guint64 argument);

/* Returns: (transfer full): the agent's JSON reply. */
typedef GBytes *(*KpQemuGaRun) (gpointer data, KpQemuGaVerb verb, guint64 argument, GError **error);

/* Fails with KP_ERROR_UNSUPPORTED if the guest has blocked the commands. */
GBytes *kp_qemu_ga_read_file (KpQemuGaRun run, gpointer data, KpQemuGaFile file,
                              const KpAgentLimits *limits, GError **error);

/* A direct connection to the agent's socket. */
typedef struct {
  int fd; /* Non-blocking. */
  int timeout_ms;
} KpQemuGaSocket;

/* Discards what earlier clients left behind, in both directions. Call it first. */
gboolean kp_qemu_ga_socket_sync (const KpQemuGaSocket *self, GError **error);

/* A KpQemuGaRun whose @data is a KpQemuGaSocket. */
GBytes *kp_qemu_ga_socket_run (gpointer data, KpQemuGaVerb verb, guint64 argument, GError **error);
