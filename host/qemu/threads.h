/* The threads that work for one VM, as they come and go: QEMU's own, and the kernel's helpers. */
#pragma once

#include <sys/types.h>

#include "src/profile/frame.h"
#include "src/profile/thread.h"

typedef struct _KpThreads KpThreads;

/* @thread has begun, ended, or gained a name or a role. A helper is a kernel thread. */
typedef void (*KpThreadFunc) (gpointer data, const KpThread *thread, gboolean is_helper,
                              gboolean has_ended);

/* Starts with the threads that the process has now. @changed: (nullable) */
KpThreads *kp_threads_new (pid_t pid, KpThreadFunc changed, gpointer data);
void kp_threads_free (KpThreads *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpThreads, kp_threads_free)

/* Returns: (transfer full): of pid_t, the kernel threads outside @pid that work for it. */
GArray *kp_threads_find_helpers (pid_t pid);

/* Returns: (transfer container): the KpThread pointers of those that haven't ended, by TID. */
GPtrArray *kp_threads_list (const KpThreads *self);

/* Returns: (transfer none) (nullable): the thread last known as @tid. */
KpThread *kp_threads_find (const KpThreads *self, pid_t tid);

/* Looks a stranger up in /proc.
 * Returns: (transfer none) (nullable): NULL if the task has nothing to do with the VM. */
KpThread *kp_threads_identify (KpThreads *self, pid_t pid, pid_t tid);

/* What perf's side-band records tell. */
void kp_threads_note_start (KpThreads *self, pid_t pid, pid_t tid, pid_t parent_tid);
void kp_threads_note_name (KpThreads *self, pid_t pid, pid_t tid, const char *name);
void kp_threads_note_end (KpThreads *self, pid_t tid, guint64 time_ns);

gboolean kp_threads_have_any_ended (const KpThreads *self);
void kp_threads_forget_ended (KpThreads *self, guint64 before_ns);

/* For the threads of a KpThreads only. */
gboolean kp_thread_knows_role (const KpThread *thread);
void kp_thread_set_role (KpThread *thread, KpRole role);

/* Settles an unknown role, if the host's @frames, root first, give it away. */
void kp_thread_learn_role (KpThread *thread, const KpFrame *frames, guint n_frames);
