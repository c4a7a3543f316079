/* What the reader tells of the guest's own counters and tasks. */
#pragma once

#include "kvm/wire/abi.h"
#include "src/profile/frame.h"
#include "src/record/rows.h"

/* Of one poll. */
#define KP_MAX_TOLD_CGROUPS 16
#define KP_MAX_NOTED_TASKS 8
#define KP_MAX_TOLD_WAITS 512

#define KP_MAX_GUEST_TASKS (1 << 17)

typedef struct {
  KpGuestCgroupRow row;
  char path[256]; /* A longer one keeps its end. */
} KpCgroupReading;

typedef struct {
  KpNotedTaskRow row;
  char name[KP_COMM_SIZE];
} KpNotedTask;

/* The answer to a poll. */
typedef struct {
  KpGuestCountersRow counters;
  guint64 n_rounds; /* In which tasks were sampled since the last; the waits follow. */
  guint64 is_calm;  /* Hardly any of them was held up. */
  guint64 n_tasks;
  KpNotedTask tasks[KP_MAX_NOTED_TASKS];
  guint64 n_cgroups;
  KpCgroupReading cgroups[KP_MAX_TOLD_CGROUPS]; /* Only @n_cgroups of these are sent. */
} KpSurvey;

#define KP_NOT_READ G_MAXUINT64

/* One thread, in a listing. */
typedef struct {
  guint64 tid;
  guint64 pid;
  guint64 state; /* The letter that ps shows. */
  guint64 flags; /* Those of a KP_EVENT_GUEST_WAIT. */
  guint64 is_on_cpu;
  guint64 cpu_ns; /* A process's first thread also has that of those that have ended. */

  /* Only that thread has the rest. The first two may be KP_NOT_READ. */
  guint64 age_ns;
  guint64 resident_pages;
  guint64 parent;
  guint64 uid;
  char name[64];
  char
      channel[128]; /* The kernel function that it sleeps in, beneath the scheduler's own; or "". */
  char cgroup[1025]; /* "" if it can't be read. */
} KpTaskReading;
