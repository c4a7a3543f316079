/* The few commands that kvmprof ever gives to the stock qemu-guest-agent. */
#pragma once

#include <glib.h>

#define KP_QEMU_GA_PORT_NAME "org.qemu.guest_agent.0"

/* libvirt gives a command five seconds and its reply 4 MiB; a slow guest must manage in those. */
#define KP_QEMU_GA_READ_SIZE (256 * 1024)

#define KP_QEMU_GA_COMMAND(name, arguments)                                                        \
  "{\"execute\":\"" name "\",\"arguments\":{" arguments "}}"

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
