#include "host/cli/record-all.h"

#include <stdio.h>

#include "host/cli/recorder.h"
#include "host/cli/terminal.h"
#include "host/qemu/census.h"
#include "src/base/compare.h"
#include "src/base/errands.h"
#include "src/base/error.h"
#include "src/base/figure.h"
#include "src/base/text.h"
#include "src/base/time.h"
#include "src/profile/facts.h"

#define CHECK_MS 50
#define CHECKS_PER_ROUND 10

typedef struct {
  KpVm *vm;
  KpOutput *output;
  KpRecorder *recorder;
  gboolean has_begun;
} Member;

typedef struct {
  const char *folder;
  guint64 end_ns;          /* After which no VM is taken in; 0 after a failure. */
  gboolean has_latecomers; /* This is a copy, since an errand may be using the census. */
  KpStopSignal signal;
  KpCollector *collector;
  KpCensus *census;
  KpErrands *errands; /* Reading a command line takes that process's memory lock. */
  GPtrArray *members;
  guint n_checks;
  guint n_saved;
  guint n_failed;
} Host;

typedef struct {
  KpCensus *census;
  GPtrArray *newcomers;
} Round;

static void
member_free (gpointer data)
{
  Member *self = data;

  kp_recorder_free (self->recorder);
  kp_output_free (self->output);
  kp_vm_free (self->vm);
  g_free (self);
}

static void
host_clear (Host *self)
{
  kp_stop_signal_release (&self->signal);
  kp_errands_free (self->errands);
  g_ptr_array_unref (self->members);
  kp_collector_free (self->collector);
  kp_census_unref (self->census);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Host, host_clear)

static gboolean
is_open (const Host *self)
{
  return !self->signal.has_come && self->end_ns != 0 &&
         (kp_now_ns () < self->end_ns || self->has_latecomers);
}

static void
tell_of_failure (Host *self, const KpVm *vm, const GError *failure)
{
  kp_terminal_say ("%s (pid %d): %s", kp_vm_get_name (vm), kp_vm_get_pid (vm), failure->message);
  self->n_failed += !kp_vm_has_exited (vm) && !self->signal.has_come;
}

static void
admit (Host *self, const GPtrArray *vms, guint64 duration_ns)
{
  for (guint i = 0; i < vms->len; i++) {
    Member *member = g_memdup2 (&(Member){ kp_vm_ref (vms->pdata[i]) }, sizeof (Member));
    g_autoptr (GError) error = NULL;

    member->output = kp_output_create_default (self->folder, kp_vm_get_name (member->vm), &error);
    if (member->output != NULL && kp_output_check_room (member->output, &error))
      member->recorder =
          kp_recorder_new (self->collector, member->vm, duration_ns, member->output, NULL, &error);
    if (member->recorder != NULL) {
      g_ptr_array_add (self->members, member);
    } else {
      tell_of_failure (self, member->vm, error);
      /* Where one profile can't be made, no later one can. */
      if (error->code != KP_ERROR_LIMIT)
        self->end_ns = 0;
      member_free (member);
    }
  }
}

static void
take_round (gpointer data)
{
  Round *round = data;

  round->newcomers = kp_census_take_round (round->census);
}

/* A newcomer gets what is left of the duration, in whole seconds. */
static void
admit_newcomers (gpointer round, gpointer data)
{
  Host *self = data;
  const guint64 n_seconds = kp_excess (self->end_ns, kp_now_ns ()) / KP_NS_PER_S + 1;

  if (is_open (self))
    admit (self, ((Round *) round)->newcomers,
           self->end_ns != G_MAXUINT64 ? n_seconds * KP_NS_PER_S : 0);
  self->has_latecomers = kp_census_has_latecomers (self->census);
}

static void
round_free (gpointer data)
{
  Round *round = data;

  g_clear_pointer (&round->newcomers, g_ptr_array_unref);
  kp_census_unref (round->census);
  g_free (round);
}

/* Each path is a line on stdout, for a script to go on with. */
static void
tell_of_profile (Host *self, const Member *member)
{
  g_autofree char *path = kp_text_escape (kp_output_get_path (member->output), NULL);

  printf ("%s\n", path);
  (void) fflush (stdout);
  self->n_saved++;
}

/* Returns: whether it is done with. */
static gboolean
check_member (Host *self, Member *member)
{
  KpCollection *collection = kp_recorder_get_collection (member->recorder);
  g_autoptr (GError) error = NULL;

  if (self->signal.has_come)
    kp_collection_end (collection, KP_ENDED_BY_SIGNAL);
  if (!member->has_begun && kp_collection_get_elapsed_ns (collection) > 0) {
    kp_terminal_say ("Recording %s (pid %d) into %s", kp_vm_get_name (member->vm),
                     kp_vm_get_pid (member->vm), kp_output_get_path (member->output));
    member->has_begun = TRUE;
  }
  if (!kp_recorder_is_over (member->recorder, &error))
    return FALSE;

  if (!kp_output_check_room (member->output, NULL))
    self->end_ns = 0;
  if (error == NULL && kp_output_begin (member->output, &error))
    tell_of_profile (self, member);
  else
    tell_of_failure (self, member->vm, error);
  return TRUE;
}

static gboolean
check_host (gpointer data)
{
  static const KpErrand counting = { take_round, admit_newcomers, round_free };
  Host *self = data;

  for (guint i = 0; i < self->members->len;)
    if (check_member (self, self->members->pdata[i]))
      g_ptr_array_remove_index (self->members, i);
    else
      i++;
  if (++self->n_checks % CHECKS_PER_ROUND == 0 && is_open (self) &&
      kp_errands_count (self->errands) == 0)
    kp_errands_add (self->errands, &counting,
                    g_memdup2 (&(Round){ kp_census_ref (self->census) }, sizeof (Round)));
  return G_SOURCE_CONTINUE;
}

static gboolean
judge (const Host *self, GError **error)
{
  if (self->n_failed > 0)
    return kp_fail (error, KP_ERROR_FAILED,
                    "%u of %u VMs could not be recorded; the lines above say why", self->n_failed,
                    self->n_failed + self->n_saved);
  if (self->n_saved == 0)
    return kp_fail (error, KP_ERROR_NOT_FOUND,
                    "No VM was recorded; 'kvmprof list' shows those that run");
  kp_terminal_say ("Saved %u %s; 'kvmprof report' shows one", self->n_saved,
                   self->n_saved == 1 ? "profile" : "profiles");
  return TRUE;
}

gboolean
kp_record_all (const KpCollectOptions *options, const char *folder, guint64 duration_ns,
               GError **error)
{
  g_auto (Host) self = { folder != NULL ? folder : "", .census = kp_census_new (TRUE),
                         .errands = kp_errands_new (&self),
                         .members = g_ptr_array_new_with_free_func (member_free) };
  g_autoptr (GPtrArray) vms = kp_census_take_round (self.census);
  guint timer;

  self.collector = kp_collector_new (options, vms->len, error);
  if (self.collector == NULL || !kp_output_prepare_folder (folder != NULL ? folder : ".", error))
    return FALSE;

  kp_stop_signal_catch (&self.signal);
  if (duration_ns > 0)
    kp_terminal_say ("Recording every VM for %s; Ctrl-C ends it early",
                     kp_figure_time (duration_ns).text);
  else
    kp_terminal_say ("Recording every VM, and those that start later; Ctrl-C ends it");
  self.end_ns = duration_ns > 0 ? kp_now_ns () + duration_ns : G_MAXUINT64;
  self.has_latecomers = kp_census_has_latecomers (self.census);
  admit (&self, vms, duration_ns);
  g_ptr_array_set_size (vms, 0);

  timer = g_timeout_add (CHECK_MS, check_host, &self);
  while (is_open (&self) || self.members->len > 0)
    g_main_context_iteration (NULL, TRUE);
  g_source_remove (timer);
  return judge (&self, error);
}
