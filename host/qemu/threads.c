#include "host/qemu/threads.h"

#include "host/qemu/proc.h"
#include "src/base/compare.h"
#include "src/profile/roles.h"

#define KTHREADD_PID 2

typedef struct {
  KpThread thread;
  char name[64];
  const KpThreads *owner;
  gboolean is_helper;
  gboolean knows_role;
  guint64 end_ns; /* 0 while it lives. */
} LiveThread;

struct _KpThreads {
  pid_t pid;
  KpThreadFunc changed;
  gpointer data;
  guint32 last_id;
  gboolean have_any_ended;
  GHashTable *by_tid;
  GHashTable *strangers; /* TIDs that share the VM's cgroup, and nothing else. */
};

static void
announce (const LiveThread *live)
{
  if (live->owner->changed != NULL)
    live->owner->changed (live->owner->data, &live->thread, live->is_helper, live->end_ns != 0);
}

gboolean
kp_thread_knows_role (const KpThread *thread)
{
  return ((const LiveThread *) thread)->knows_role;
}

void
kp_thread_set_role (KpThread *thread, KpRole role)
{
  LiveThread *live = (LiveThread *) thread;

  if (live->knows_role && thread->role == role)
    return;
  thread->role = role;
  live->knows_role = TRUE;
  announce (live);
}

void
kp_thread_learn_role (KpThread *thread, const KpFrame *frames, guint n_frames)
{
  KpRole role;

  if (!kp_thread_knows_role (thread) && kp_role_from_stack (frames, n_frames, &role))
    kp_thread_set_role (thread, role);
}

static void
set_name (const KpThreads *self, LiveThread *live, const char *name)
{
  KpRole role = KP_ROLE_MAIN;

  g_strlcpy (live->name, name, sizeof live->name);
  if ((pid_t) live->thread.tid == self->pid || kp_role_from_name (name, &role)) {
    live->thread.role = role;
    live->knows_role = TRUE;
  }
  announce (live);
}

static LiveThread *
add_thread (KpThreads *self, pid_t tid)
{
  LiveThread *live = g_new0 (LiveThread, 1);

  live->thread = (KpThread){ ++self->last_id, tid, KP_ROLE_OTHER, live->name };
  live->owner = self;
  g_hash_table_insert (self->by_tid, GINT_TO_POINTER (tid), live);
  return live;
}

static KpThread *
add_from_proc (KpThreads *self, pid_t tid, gboolean is_helper)
{
  g_autofree char *name = kp_proc_read (tid, "comm");
  LiveThread *live = add_thread (self, tid);
  KpProcStat stat;

  live->is_helper = is_helper;
  set_name (self, live, name != NULL ? name : "ended");
  if (!live->knows_role && kp_proc_read_stat (tid, &stat) && stat.guest_ticks > 0)
    kp_thread_set_role (&live->thread, KP_ROLE_VCPU);
  return &live->thread;
}

static gboolean
is_helper (pid_t pid, pid_t tid)
{
  g_autofree char *name = kp_proc_read (tid, "comm");
  const guint32 owner = name != NULL ? kp_role_find_owner (name) : 0;
  KpProcStat stat;

  return owner != 0 && kp_proc_get_process ((pid_t) owner) == pid &&
         kp_proc_read_stat (tid, &stat) && stat.is_kernel_thread;
}

static GArray *
list_kernel_threads (void)
{
  g_autofree char *children = kp_proc_read (KTHREADD_PID, "children");
  GArray *tids;
  char *next = children;
  pid_t tid;

  if (children == NULL)
    return kp_proc_list_processes ();
  tids = g_array_new (FALSE, FALSE, sizeof (pid_t));
  while ((tid = (pid_t) g_ascii_strtoll (next, &next, 10)) != 0)
    g_array_append_val (tids, tid);
  return tids;
}

GArray *
kp_threads_find_helpers (pid_t pid)
{
  GArray *tids = list_kernel_threads ();

  for (guint i = tids->len; i-- > 0;)
    if (!is_helper (pid, g_array_index (tids, pid_t, i)))
      g_array_remove_index (tids, i);
  return tids;
}

KpThreads *
kp_threads_new (pid_t pid, KpThreadFunc changed, gpointer data)
{
  KpThreads *self = g_new (KpThreads, 1);
  g_autoptr (GArray) tids = kp_proc_list_threads (pid);

  *self = (KpThreads){
    .pid = pid,
    .changed = changed,
    .data = data,
    .by_tid = g_hash_table_new_full (NULL, NULL, NULL, g_free),
    .strangers = g_hash_table_new (NULL, NULL),
  };
  for (guint i = 0; i < tids->len; i++)
    add_from_proc (self, g_array_index (tids, pid_t, i), FALSE);
  return self;
}

void
kp_threads_free (KpThreads *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->by_tid);
  g_hash_table_unref (self->strangers);
  g_free (self);
}

static int
compare_tids (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling ((*(KpThread *const *) right)->tid, (*(KpThread *const *) left)->tid);
}

GPtrArray *
kp_threads_list (const KpThreads *self)
{
  GPtrArray *threads = g_ptr_array_new ();
  GHashTableIter all;
  LiveThread *live;

  g_hash_table_iter_init (&all, self->by_tid);
  while (g_hash_table_iter_next (&all, NULL, (gpointer *) &live))
    if (live->end_ns == 0)
      g_ptr_array_add (threads, live);
  g_ptr_array_sort (threads, compare_tids);
  return threads;
}

KpThread *
kp_threads_find (const KpThreads *self, pid_t tid)
{
  return g_hash_table_lookup (self->by_tid, GINT_TO_POINTER (tid));
}

KpThread *
kp_threads_identify (KpThreads *self, pid_t pid, pid_t tid)
{
  KpThread *thread = kp_threads_find (self, tid);

  /* A thread loses its id, and is reported as -1, in its last moments. */
  if (thread != NULL || tid <= 0 || g_hash_table_contains (self->strangers, GINT_TO_POINTER (tid)))
    return thread;
  if (pid == self->pid || is_helper (self->pid, tid))
    return add_from_proc (self, tid, pid != self->pid);
  g_hash_table_add (self->strangers, GINT_TO_POINTER (tid));
  return NULL;
}

void
kp_threads_note_start (KpThreads *self, pid_t pid, pid_t tid, pid_t parent_tid)
{
  const LiveThread *parent = (LiveThread *) kp_threads_find (self, parent_tid);
  const LiveThread *known = (LiveThread *) kp_threads_find (self, tid);

  if (pid != self->pid) {
    g_hash_table_remove (self->by_tid, GINT_TO_POINTER (tid));
  } else if (known == NULL || known->end_ns != 0) {
    LiveThread *live = add_thread (self, tid);

    /* It has its creator's name until it takes its own, so that says nothing of its role. */
    g_strlcpy (live->name, parent != NULL && parent != known ? parent->name : "new",
               sizeof live->name);
    announce (live);
  }
}

void
kp_threads_note_name (KpThreads *self, pid_t pid, pid_t tid, const char *name)
{
  LiveThread *live = (LiveThread *) kp_threads_identify (self, pid, tid);

  if (live != NULL)
    set_name (self, live, name);
}

void
kp_threads_note_end (KpThreads *self, pid_t tid, guint64 time_ns)
{
  LiveThread *live = (LiveThread *) kp_threads_find (self, tid);

  if (live == NULL)
    return;
  live->end_ns = time_ns;
  self->have_any_ended = TRUE;
  announce (live);
}

gboolean
kp_threads_have_any_ended (const KpThreads *self)
{
  return self->have_any_ended;
}

static gboolean
ended_before (gpointer tid, gpointer thread, gpointer before_ns)
{
  const LiveThread *live = thread;

  return live->end_ns != 0 && live->end_ns < *(guint64 *) before_ns;
}

void
kp_threads_forget_ended (KpThreads *self, guint64 before_ns)
{
  g_hash_table_foreach_remove (self->by_tid, ended_before, &before_ns);
  g_hash_table_remove_all (self->strangers);
}
