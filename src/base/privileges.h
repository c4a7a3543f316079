/* What unlocks each part of a recording for a user who is not root, as remedies. */
#pragma once

#define KP_UNLOCK_BPF                                                                              \
  "Run kvmprof with sudo, or with CAP_SYS_ADMIN, CAP_SYS_PTRACE, CAP_SYSLOG and "                  \
  "CAP_DAC_READ_SEARCH."

#define KP_UNLOCK_HOST_KERNEL                                                                      \
  KP_UNLOCK_BPF " For the host's kernel alone, 'sysctl kernel.perf_event_paranoid=1 "              \
                "kernel.kptr_restrict=0' will do."
