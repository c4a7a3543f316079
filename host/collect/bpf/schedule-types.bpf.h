/* The members of the host kernel's structures that the scheduling programs read. The suffix keeps
 * these apart from kvm/bpf's views of the same structures; libbpf ignores it. */
#pragma once

#include "kvm/probe/bpf/host-types.bpf.h"

#define TASK_INTERRUPTIBLE 0x1
#define TASK_DEAD 0x80
#define TASK_WAKING 0x200
#define TASK_NOLOAD 0x400
#define JOBCTL_TRAP_FREEZE (1ul << 23)

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct cfs_rq___sched {
  int throttle_count;
  __u64 throttled_clock_self_time; /* From Linux 6.6. */
  __u64 throttled_clock_pelt_time;
  __u64 throttled_clock_task_time; /* The same, until Linux 5.18. */
};

struct sched_entity___sched {
  __u64 sum_exec_runtime;
  __u64 prev_sum_exec_runtime;
  struct cfs_rq___sched *cfs_rq;
};

struct task_struct___sched {
  unsigned int __state; /* NOLINT: the kernel's name. */
  unsigned int flags;
  unsigned long jobctl;
  int pid;
  int tgid;
  __u64 gtime;
  struct task_struct___sched *group_leader;
  char comm[16];
  struct sched_entity___sched se;
  struct hlist_head preempt_notifiers;
};

struct pt_regs___sched {
  unsigned long dx;
  unsigned long si;
  unsigned long di;
  unsigned long orig_ax;
  unsigned long ip;
  unsigned long sp;
};

struct kvm_vcpu___sched {
  struct preempt_notifier preempt_notifier;
  struct {
    struct {
      bool halted;
    } apf;
  } arch;
  struct {
    struct {
      __u64 halt_poll_success_ns;
      __u64 halt_poll_fail_ns;
      __u64 blocking;
    } generic;
    __u64 exits;
  } stat;
};

struct trace_event_raw_kvm_exit {
  unsigned long guest_rip;
};

#pragma clang attribute pop
