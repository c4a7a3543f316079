#include "host/top/watch.h"

#include <sys/mman.h>

#include "host/qemu/vm.h"
#include "host/sampler/recorder.h"
#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/io.h"
#include "src/profile/excerpt.h"
#include "src/profile/facts.h"
#include "src/profile/load.h"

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
record (KpWatch *self, const KpVm *vm, GError **error)
{
  const KpRecordOptions options = { KP_RECORDER_DEFAULT_HZ, KP_RECORDER_DEFAULT_MAX_EXITS };
  g_autoptr (KpRecorder) recorder =
      kp_recorder_new (vm, &options, (KpSink){ keep_piece, self }, error);

  if (recorder == NULL || !kp_recorder_start (recorder, error))
    return FALSE;
  while (!g_atomic_int_get (&self->should_stop) && !kp_vm_has_exited (vm)) {
    if (!kp_recorder_step (recorder, error))
      return FALSE;
    g_usleep (KP_RECORDER_STEP_MS * G_TIME_SPAN_MILLISECOND);
  }
  return !kp_vm_has_exited (vm) || kp_recorder_finish (recorder, KP_ENDED_BY_VM, error);
}

static gpointer
run (gpointer data)
{
  KpWatch *self = data;
  g_autoptr (GError) error = NULL;
  g_autoptr (KpVm) vm = kp_vm_open_pid (self->pid, &error);

  if (vm != NULL) {
    kp_vm_find_domain (vm, self->uri);
    self->vm = vm;
    record (self, vm, &error);
  }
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
