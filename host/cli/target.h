/* TARGET on a command line: --domain, --pid, or a QEMU command after "--". */
#pragma once

#include "host/cli/options.h"
#include "host/qemu/launch.h"

typedef struct {
  char *domain;
  char *uri;
  int pid;
  GStrv command;
  KpLaunch *launch; /* Once the command runs. */
} KpTarget;

/* Rows for a command's table of options. */
/* clang-format off */
#define KP_TARGET_OPTIONS(target)                                                                  \
  { "domain", 0, 0, KP_OPTION_ARG_TEXT, &(target)->domain, "A VM, by libvirt's or its platform's name", "NAME|UUID|ID" },   \
  { "connect", 'c', 0, KP_OPTION_ARG_TEXT, &(target)->uri, "The libvirt to ask", "URI" },          \
  { "pid", 'p', 0, G_OPTION_ARG_INT, &(target)->pid, "A running QEMU, with or without libvirt",    \
    "PID" }
/* clang-format on */

#define KP_TARGET_COMMAND "[-- qemu-system-x86_64 ARGS...]"

void kp_target_clear (KpTarget *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpTarget, kp_target_clear)

/* Keeps what follows "--". Returns: (transfer full): the arguments before it. */
GStrv kp_target_take_command (KpTarget *self, char **argv);

gboolean kp_target_is_given (const KpTarget *self);

/* @strays: the arguments that were no options. */
gboolean kp_target_check (const KpTarget *self, char **strays, gboolean is_required,
                          GError **error);

/* @for_agent: whether libvirt will be asked to talk to qemu-guest-agent. */
KpVm *kp_target_open (KpTarget *self, gboolean for_agent, GError **error);

/* Waits for the next QEMU of a command that runs already. */
KpVm *kp_target_await_launch (const KpTarget *self, GError **error);

/* Says which launched VMs are left running. If one has the terminal, it waits for that one.
 * @failure: (nullable): why the command is about to fail. */
void kp_target_leave (const KpTarget *self, const GError *failure);

/* Fails where kvmprof can only read profiles. */
gboolean kp_target_check_host (GError **error);
