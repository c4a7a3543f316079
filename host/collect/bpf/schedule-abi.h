/* What schedule.bpf.c keeps in its maps, and what it shares with its loader. */
#pragma once

#include <asm/unistd.h>
#include <linux/futex.h>
#include <linux/types.h>

#include "src/profile/histogram-bucket.h"
#include "src/record/thread-state.h"

#define KP_SPARE_EXIT_PLACES 128

/* While waits are thinned, one of this length still counts, and only for itself. */
#define KP_LONG_WAIT_NS 20000000ull

/* A stack that is taken at a wait's start has come through the ring after this long. */
#define KP_OVERDUE_STACK_NS 300000000ull

/* A process that held a CPU for which one of a VM's threads was waiting. */
typedef struct {
  __u32 slot;
  __u32 pid;
  char name[16];
} KpRivalKey;

typedef struct {
  __u64 slot;
  __u64 waited_ns;
} KpRivalTotal;

/* A place where one thread sleeps. These few words all but fix its stack, and are cheap to read,
 * so every wait is timed though only some have their stack taken. It may also be a place where the
 * thread is preempted, and there its stack varies. */
typedef struct {
  __u32 tid;
  __u32 is_idle;
  __u64 user_sp;
  __u64 user_pc;
  __u64 kernel_hash;
  __u64 guest_ip;
  __u64 holder_tid;      /* Of the mutex that it waits for, or 0. */
  __u32 preempted_state; /* The KpThreadState that preemption left it in, or 0 for a sleep. */
  __u32 exit_code;       /* Of the exit in which a vCPU was preempted. */
} KpWaitKey;

typedef struct {
  __u64 count;
  __u64 total_ns;
} KpSiteTotal;

/* User space copies values while they change. Here and in KpThreadClock the totals lie before the
 * time that they run up to, and are written after it, so a torn copy falls short and never over. */
typedef struct {
  __u64 slot;
  __u64 id; /* Tells it from an earlier site with the same key. */
  __u64 count;
  __u64 total_ns;
  KpSiteTotal queued; /* These two are of the thread's waits for a CPU. */
  KpSiteTotal throttled;
  __u64 open_since_ns;     /* 0 unless the thread is asleep here. */
  __u64 runnable_since_ns; /* 0 unless it waits here for a CPU, */
  __u64 is_throttled;      /* and how that wait began. */
  __u64 captured_ns;
  __u64 captured_runnable_ns; /* The sum of those two totals then. */
  __u64 closed_ns;
  __u64 usual_gap_ns; /* From one sleep here to the next. */
  __u64 picked_ns;    /* See KpWaitRow. */
} KpWaitSite;

/* The raw part of a sample that holds a wait's stack. */
typedef struct {
  KpWaitKey key;
  KpWaitSite site;
} KpWaitCapture;

typedef struct {
  __u32 tid;
  __u32 code;
} KpExitKey;

typedef struct {
  __u64 slot;
  __u64 buckets[KP_HISTOGRAM_BUCKETS];
} KpExitSpread;

typedef struct {
  KpExitKey exit;
  __u64 access; /* KpExitAccess */
  __u64 address;
  __u64 guest_ip; /* 0 in user mode if it has no context, or KP_UNKNOWN_IP. */
  __u64 context;  /* A KpContext, if the guest isn't Linux. */
} KpExitPlaceKey;

/* Of the exits that have ended. */
typedef struct {
  __u64 slot;
  __u64 born_ns;
  __u64 used_ns;
  __u64 count;
  __u64 total_ns;
} KpExitPlaceTotal;

typedef struct {
  __u64 slot;
  __u64 ns[KP_N_STATES];
  __u32 state;
  __u32 phase; /* Its state whenever it is on a CPU. */
  __u64 since_ns;
  __u64 born_ns;
  __u64 died_ns;
  KpWaitKey wait;
  __u64 n_waits;
  __u64 window_ns;  /* The first few waits from then on are never thinned. */
  __u64 thinned_ns; /* When one last was. */
  __u16 n_in_window;
  __u16 is_wait_skipped; /* Its site doesn't know of it. */
  __u32 wait_stride;     /* If it is short, it stands for so many; 0 for itself alone. */

  __u64 queue; /* The cfs_rq on which it became runnable, and that queue's throttled time then. */
  __u64 queue_throttled_ns;
  KpRivalKey usual_rival;

  KpExitPlaceKey place;
  __u64 exit_ns;
  __u64 polled_ns; /* KVM's own total, when last read. */
  __u32 is_in_exit;
  __u32 exit_weight; /* How many exits this one stands for. */
  __u64 n_exits;     /* With those. */
  __s64 n_exits_to_skip;
  __u64 vcpu; /* Its struct kvm_vcpu, once it has had an exit. */
} KpThreadClock;

/* One CPU's exits. The rest is of its vCPU while that is between two measured exits of a storm,
 * which spares it the lookup of its clock. */
typedef struct {
  __u64 n_exits; /* Of any VM. */
  __u32 skipping_tid;
  __u32 slot;
  __s64 n_exits_to_skip;
} KpCpuExits;

/* Asks for KVM's own counts for one vCPU. They stay 0 if they can't be read. */
typedef struct {
  __u64 tid;
  __u64 n_exits;
  __u64 failed_poll_ns;
} KpExitQuery;

/* Where glibc's pthread_mutex_t keeps its owner's TID, counted from its futex. */
#define KP_MUTEX_OWNER_OFFSET 8

/* Only a mutex waits with plain FUTEX_WAIT for the value 2. Condition variables and semaphores use
 * FUTEX_WAIT_BITSET, and QemuEvent waits for -1. */
static inline int
kp_is_mutex_call (__s64 number, __u64 second_argument, __u64 third_argument)
{
  return number == __NR_futex && (second_argument & FUTEX_CMD_MASK) == FUTEX_WAIT &&
         (__u32) third_argument == 2;
}

/* Whether a thread that sleeps interruptibly in this system call is waiting for work. */
static inline int
kp_is_idle_call (__s64 number, __u64 second_argument, __u64 third_argument)
{
  switch (number) {
  case __NR_futex:
    return !kp_is_mutex_call (number, second_argument, third_argument);
  case __NR_ppoll:
  case __NR_pselect6:
  case __NR_epoll_pwait:
  case __NR_epoll_pwait2:
  case __NR_io_uring_enter:
  case __NR_nanosleep:
  case __NR_clock_nanosleep:
  case __NR_restart_syscall:
  case __NR_rt_sigtimedwait:
#ifdef __NR_poll
  case __NR_poll:
  case __NR_select:
  case __NR_epoll_wait:
#endif
    return 1;
  default:
    return 0;
  }
}
