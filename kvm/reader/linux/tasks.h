/* Finds a guest's tasks, and tells what state each is in.
 *
 * They are found through the tree of their ids, not through their list. A list takes a round trip
 * for each task, and a tree only one for each level. Nothing is locked, so a task may be gone. */
#pragma once

#include "kvm/reader/linux/task-layout.h"
#include "kvm/reader/x86/glance.h"
#include "kvm/wire/survey.h"
#include "src/profile/event.h"

/* So many tasks fit into one glance. */
#define KP_TASKS_PER_GLANCE 512

/* All of these outlive it. */
typedef struct {
  const KpKernel *kernel;
  const KpGuestLayout *guest;
  const KpTaskLayout *layout;
  KpGlance *glance;
} KpTasks;

typedef struct {
  guint32 tid;
  gboolean is_first; /* Of its process. It is known once @gva is. */
  guint64 pid_gva;
  guint64 gva; /* 0 until it has been looked up, or if it has gone. */
} KpTaskId;

typedef struct {
  guint64 n_switches; /* While it stays the same, the task has not left a CPU. */
  char letter;        /* As ps shows its state. */
  gboolean is_on_cpu;
  gboolean is_kernels;
  gboolean has_ended;
  guint flags; /* Those of a KP_EVENT_GUEST_WAIT. */
} KpTaskState;

/* Each of the next three begins a glance of its own. */

/* Returns: a number that changes when a task begins or ends. */
guint64 kp_tasks_read_version (const KpTasks *self, KpTrail *trail);

/* @n_branches: (out): how many it read, which is its cost.
 * Returns: (transfer full): KpTaskId, by rising ids; some of them if @is_whole is FALSE. */
GArray *kp_tasks_list (const KpTasks *self, gboolean *is_whole, guint *n_branches);

/* Finds those of @ids that have no address yet. There are at most KP_TASKS_PER_GLANCE. */
void kp_tasks_look_up (const KpTasks *self, KpTaskId *const *ids, guint n_ids);

/* The same, for a whole list. */
void kp_tasks_look_up_all (const KpTasks *self, GArray *ids);

void kp_tasks_want_members (const KpTasks *self, guint64 task_gva, const guint32 *offsets,
                            gsize n_offsets);
void kp_tasks_want_state (const KpTasks *self, guint64 task_gva);

/* Fails if it can't be read. */
gboolean kp_tasks_read_state (const KpTasks *self, guint64 task_gva, KpTaskState *state);

/* Whether the task at that address is still the one that had that id. */
gboolean kp_tasks_is_same (const KpTasks *self, const KpTaskId *id);

/* These read the id and the name of a task's process. */
void kp_tasks_read_process (const KpTasks *self, guint64 task_gva, KpSnapshotTask *task);
KpNotedTask kp_tasks_note (const KpTasks *self, guint64 task_gva, KpNotedKind kind);
