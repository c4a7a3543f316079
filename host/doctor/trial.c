#include "host/doctor/trial.h"

#include "src/profile/facts.h"
#include "src/profile/load.h"
#include "src/record/recording.h"

struct _KpTrial {
  GByteArray *bytes;
  KpRecording *recording;
  KpCollector *collector;
  KpCollection *collection;
};

KpTrial *
kp_trial_new (KpVm *vm, const KpCollectOptions *options, guint64 duration_ns, GError **error)
{
  g_autoptr (KpTrial) self = g_new0 (KpTrial, 1);

  self->bytes = g_byte_array_new ();
  self->recording = kp_recording_new (kp_sink_for_bytes (self->bytes));
  self->collector = kp_collector_new_for_vm (options, vm, error);
  if (self->collector == NULL)
    return NULL;
  self->collection = kp_collection_new (self->collector, vm, duration_ns,
                                        kp_recording_get_feed (self->recording), error);
  return self->collection != NULL ? g_steal_pointer (&self) : NULL;
}

void
kp_trial_free (KpTrial *self)
{
  if (self == NULL)
    return;
  kp_collection_free (self->collection);
  kp_collector_free (self->collector);
  kp_recording_free (self->recording);
  g_byte_array_unref (self->bytes);
  g_free (self);
}

gboolean
kp_trial_await (KpTrial *self, KpCollectionPhase phase, GError **error)
{
  while (kp_collection_get_phase (self->collection) < phase)
    g_main_context_iteration (NULL, TRUE);
  if (kp_collection_get_error (self->collection) == NULL)
    return TRUE;
  g_propagate_error (error, g_error_copy (kp_collection_get_error (self->collection)));
  return FALSE;
}

void
kp_trial_end (KpTrial *self)
{
  kp_collection_end (self->collection, KP_ENDED_BY_DURATION);
}

KpProfile *
kp_trial_finish (KpTrial *self, GError **error)
{
  g_autoptr (GBytes) file = NULL;

  if (!kp_trial_await (self, KP_COLLECTION_ENDED, error))
    return NULL;
  file = g_bytes_new (self->bytes->data, self->bytes->len);
  return kp_profile_load (file, error);
}
