#include "host/cli/recorder.h"

#include <glib-unix.h>

#include "host/cli/terminal.h"
#include "src/profile/facts.h"
#include "src/record/journal.h"
#include "src/record/recording.h"

struct _KpRecorder {
  KpVm *vm;
  KpOutput *output;
  KpOutput *journal_output;
  KpRecording *recording;
  KpJournal *journal;
  KpCollection *collection;
  gboolean is_short_of_room;
  GError *journal_error;
};

static gboolean
put_piece (gpointer data, GBytes *piece, guint64 time_ns, GError **error)
{
  KpRecorder *self = data;
  const KpSink file = kp_output_get_sink (self->output);

  if (!file.put (file.data, piece, time_ns, error))
    return FALSE;

  /* An older profile makes way only for one that holds something. */
  if (!kp_output_is_begun (self->output) && (time_ns == 0 || kp_vm_has_exited (self->vm)))
    return TRUE;
  if (kp_collection_get_phase (self->collection) == KP_COLLECTION_RUNNING &&
      !self->is_short_of_room && !kp_output_check_room (self->output, NULL)) {
    kp_terminal_say ("Ending now, while the file system of %s has room left; to record for longer, "
                     "free some or give a file elsewhere with -o",
                     kp_output_get_path (self->output));
    kp_collection_end (self->collection, KP_ENDED_BY_DISK);
    self->is_short_of_room = TRUE;
  }
  return kp_output_begin (self->output, error) &&
         (self->journal == NULL || kp_output_begin (self->journal_output, error));
}

static void
take_input (gpointer data, const KpInput *input)
{
  KpRecorder *self = data;

  if (self->journal != NULL && self->journal_error == NULL)
    kp_journal_add (self->journal, input, &self->journal_error);
  kp_recording_feed (self->recording, input);
}

KpRecorder *
kp_recorder_new (KpCollector *collector, KpVm *vm, guint64 duration_ns, KpOutput *output,
                 KpOutput *journal, GError **error)
{
  g_autoptr (KpRecorder) self = g_new (KpRecorder, 1);

  *self =
      (KpRecorder){ kp_vm_ref (vm), output, journal, kp_recording_new ((KpSink){ put_piece, self }),
                    journal != NULL ? kp_journal_new (kp_output_get_sink (journal)) : NULL };
  self->collection =
      kp_collection_new (collector, vm, duration_ns, (KpFeed){ take_input, self }, error);
  return self->collection != NULL ? g_steal_pointer (&self) : NULL;
}

void
kp_recorder_free (KpRecorder *self)
{
  if (self == NULL)
    return;

  kp_collection_free (self->collection);
  kp_journal_free (self->journal);
  kp_recording_free (self->recording);
  kp_vm_free (self->vm);
  g_clear_error (&self->journal_error);
  g_free (self);
}

KpCollection *
kp_recorder_get_collection (const KpRecorder *self)
{
  return self->collection;
}

gboolean
kp_recorder_is_over (const KpRecorder *self, GError **error)
{
  const GError *const failures[] = { kp_collection_get_error (self->collection),
                                     kp_recording_get_error (self->recording),
                                     self->journal_error };

  for (gsize i = 0; i < G_N_ELEMENTS (failures); i++) {
    if (failures[i] != NULL) {
      g_propagate_error (error, g_error_copy (failures[i]));
      return TRUE;
    }
  }
  return kp_collection_get_phase (self->collection) == KP_COLLECTION_ENDED;
}

static gboolean
note_signal (gpointer has_come)
{
  /* With the handler gone, a second Ctrl-C ends kvmprof at once. */
  *(gboolean *) has_come = TRUE;
  return G_SOURCE_REMOVE;
}

static gboolean
is_under_nohup (void)
{
  struct sigaction action;

  return sigaction (SIGHUP, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

void
kp_stop_signal_catch (KpStopSignal *self)
{
  g_unix_signal_add (SIGINT, note_signal, &self->has_come);
  g_unix_signal_add (SIGTERM, note_signal, &self->has_come);
  if (!is_under_nohup ())
    g_unix_signal_add (SIGHUP, note_signal, &self->has_come);
}

void
kp_stop_signal_release (KpStopSignal *self)
{
  while (g_source_remove_by_user_data (&self->has_come))
    continue;
}
