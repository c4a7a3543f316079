/* What a thread can be doing. BPF programs include this file too. */
#pragma once

typedef enum {
  KP_STATE_UNKNOWN,
  KP_STATE_GUEST,
  KP_STATE_KVM,
  KP_STATE_RUNNING, /* Outside KVM_RUN. */
  KP_STATE_POLLING,
  KP_STATE_IDLE,
  KP_STATE_BLOCKED,
  KP_STATE_RUN_QUEUE,
  KP_STATE_THROTTLED,
  KP_STATE_UNSPLIT, /* On a CPU, between two of the exits that are sampled. */
  KP_N_STATES,
} KpThreadState;

/* What a vCPU left its guest to reach. */
typedef enum {
  KP_ACCESS_NONE,
  KP_ACCESS_MSR,
  KP_ACCESS_PORT,
  KP_ACCESS_MMIO,
  KP_N_ACCESSES,
} KpExitAccess;

/* In place of the guest's address, for an exit that has none. */
#define KP_UNKNOWN_IP 1
