#include "host/top/watch.h"

#include "host/collect/collector.h"
#include "src/base/error.h"
#include "src/profile/excerpt.h"
#include "src/profile/facts.h"
#include "src/profile/load.h"
#include "src/record/recording.h"

struct _KpWatch {
  pid_t pid;
  char *uri;
  const KpVm *vm; /* The thread's. */
  GThread *thread;
  gint should_stop;
  GMutex lock; /* Over what follows. */
  KpTail *tail;
  char *pause;
  char *end;
};

static gboolean
keep_piece (gpointer data, GBytes *piece, guint64 time_ns, GError **error)
{
  KpWatch *self = data;
  char *pause = kp_vm_explain_pause (self->vm);

  g_mutex_lock (&self->lock);
  kp_tail_append (self->tail, piece, time_ns);
  g_free (self->pause);
  self->pause = pause;
  g_mutex_unlock (&self->lock);
  return TRUE;
}

static gboolean
record (KpWatch *self, KpVm *vm, GError **error)
{
  const KpCollectOptions options = { KP_DEFAULT_FREQUENCY_HZ, KP_DEFAULT_MAX_EXITS_PER_S,
                                     KP_DEFAULT_MAX_OVERHEAD, .finds_domains = TRUE,
                                     .uri = self->uri };
  g_autoptr (KpRecording) recording = kp_recording_new ((KpSink){ keep_piece, self });
  g_autoptr (KpCollector) collector = kp_collector_new_for_vm (&options, vm, error);
  g_autoptr (KpCollection) collection =
      collector != NULL
          ? kp_collection_new (collector, vm, 0, kp_recording_get_feed (recording), error)
          : NULL;

  if (collection == NULL)
    return FALSE;
  while (!g_atomic_int_get (&self->should_stop) &&
         kp_collection_get_phase (collection) != KP_COLLECTION_ENDED)
    g_main_context_iteration (g_main_context_get_thread_default (), TRUE);
  if (kp_collection_get_error (collection) != NULL)
    g_propagate_error (error, g_error_copy (kp_collection_get_error (collection)));
  return kp_collection_get_error (collection) == NULL;
}

static gpointer
run (gpointer data)
{
  KpWatch *self = data;
  g_autoptr (GError) error = NULL;
  g_autoptr (KpVm) vm = kp_vm_open_pid (self->pid, &error);
  g_autoptr (GMainContext) context = g_main_context_new ();

  self->vm = vm;
  g_main_context_push_thread_default (context);
  if (vm != NULL)
    record (self, vm, &error);
  g_main_context_pop_thread_default (context);

  g_mutex_lock (&self->lock);
  self->end = g_strdup (error != NULL ? error->message : "The VM has stopped");
  g_mutex_unlock (&self->lock);
  return NULL;
}

KpWatch *
kp_watch_new (pid_t pid, const char *uri)
{
  KpWatch *self = g_new0 (KpWatch, 1);

  self->pid = pid;
  self->uri = g_strdup (uri);
  self->tail = kp_tail_new ();
  g_mutex_init (&self->lock);
  self->thread = g_thread_new ("watch", run, self);
  return self;
}

void
kp_watch_free (KpWatch *self)
{
  if (self == NULL)
    return;
  g_atomic_int_set (&self->should_stop, TRUE);
  g_thread_join (self->thread);
  g_mutex_clear (&self->lock);
  kp_tail_free (self->tail);
  g_free (self->end);
  g_free (self->pause);
  g_free (self->uri);
  g_free (self);
}

char *
kp_watch_explain_end (KpWatch *self)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  return g_strdup (self->end);
}

static KpProfile *
read_tail (KpWatch *self, GError **error)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);
  g_autoptr (GBytes) file = kp_tail_join (self->tail);
  g_autofree char *pause = g_strdup (self->pause);
  KpProfile *profile;

  g_clear_pointer (&locker, g_mutex_locker_free);
  if (file == NULL) {
    kp_fail (error, KP_ERROR_NOT_FOUND, "Nothing has been recorded yet; try again in a moment");
    return NULL;
  }
  profile = kp_profile_load (file, error);
  if (profile != NULL)
    kp_profile_set_fact (profile, KP_FACT_PAUSED, pause);
  return profile;
}

KpProfile *
kp_watch_read (KpWatch *self, guint64 length_ns, GError **error)
{
  g_autoptr (KpProfile) tail = read_tail (self, error);
  g_autoptr (GByteArray) bytes = g_byte_array_new ();
  g_autoptr (GBytes) file = NULL;

  if (tail == NULL || !kp_excerpt_write (tail, length_ns, kp_sink_for_bytes (bytes), error))
    return NULL;
  file = g_bytes_new (bytes->data, bytes->len);
  return kp_profile_load (file, error);
}
