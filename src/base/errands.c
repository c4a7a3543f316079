#include "src/base/errands.h"

/* Each job holds a reference. */
struct _KpErrands {
  gpointer owner;
  GThreadPool *pool;
  guint n_jobs;
  GMutex lock;
  GMainContext *context; /* NULL once the queue has been freed. */
};

typedef struct {
  KpErrands *queue;
  KpErrand errand;
  gpointer data;
} Job;

static void
clear_queue (gpointer self)
{
  g_mutex_clear (&((KpErrands *) self)->lock);
}

static void
job_free (gpointer data)
{
  Job *job = data;

  if (job->errand.free_data != NULL)
    job->errand.free_data (job->data);
  g_atomic_rc_box_release_full (job->queue, clear_queue);
  g_free (job);
}

static gboolean
report_back (gpointer data)
{
  const Job *job = data;

  job->queue->n_jobs--;
  if (job->queue->context != NULL && job->errand.done != NULL)
    job->errand.done (job->data, job->queue->owner);
  return G_SOURCE_REMOVE;
}

/* Returns: (transfer full) (nullable) */
static GMainContext *
ref_context (KpErrands *self)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  return self->context != NULL ? g_main_context_ref (self->context) : NULL;
}

static void
run_job (gpointer data, gpointer unused)
{
  Job *job = data;
  g_autoptr (GMainContext) context = ref_context (job->queue);
  g_autoptr (GSource) source = g_idle_source_new ();

  g_source_set_priority (source, G_PRIORITY_DEFAULT);
  g_source_set_callback (source, report_back, job, job_free);
  if (context != NULL) {
    job->errand.work (job->data);
    g_source_attach (source, context);
  }
}

KpErrands *
kp_errands_new (gpointer owner)
{
  KpErrands *self = g_atomic_rc_box_new0 (KpErrands);

  self->owner = owner;
  self->pool = g_thread_pool_new (run_job, NULL, 1, FALSE, NULL);
  self->context = g_main_context_ref_thread_default ();
  g_mutex_init (&self->lock);
  return self;
}

void
kp_errands_free (KpErrands *self)
{
  if (self == NULL)
    return;

  g_mutex_lock (&self->lock);
  g_clear_pointer (&self->context, g_main_context_unref);
  g_mutex_unlock (&self->lock);
  g_thread_pool_free (self->pool, FALSE, FALSE);
  g_atomic_rc_box_release_full (self, clear_queue);
}

void
kp_errands_add (KpErrands *self, const KpErrand *errand, gpointer data)
{
  const Job job = { g_atomic_rc_box_acquire (self), *errand, data };

  self->n_jobs++;
  g_thread_pool_push (self->pool, g_memdup2 (&job, sizeof job), NULL);
}

guint
kp_errands_count (const KpErrands *self)
{
  return self->n_jobs;
}
