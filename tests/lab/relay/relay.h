/* Runs commands inside a VM over serial lines, with their streams, status and signals intact.
 * It needs no network, and no agent that would taint a libvirt domain. A line carries one job. */
#pragma once

enum {
  RELAY_EXIT_TIMEOUT = 124,
  RELAY_EXIT_FAILURE = 255,
  RELAY_EXIT_SIGNAL_BASE = 128,
};

/* Inside the VM: runs the jobs that arrive on the device @port, for ever. */
_Noreturn void relay_serve (const char *port);

/* Outside: runs @argv over the first free line in @folder, and exits with its status. Line N is the
 * FIFOs N.in and N.out, which QEMU's "pipe" device holds open. A call made while the VM boots waits
 * for it. After @timeout_s the job is sent SIGTERM; 0 sets no limit. */
_Noreturn void relay_call (const char *folder, unsigned timeout_s, char **argv);
