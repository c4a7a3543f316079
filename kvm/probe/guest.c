#include "kvm/probe/guest.h"

#include "kvm/probe/access-advice.h"
#include "kvm/probe/dialogue.h"
#include "src/base/errands.h"
#include "src/base/io.h"
#include "src/profile/facts.h"
#include "src/unwind/flat-stack.h"

/* Finding the kernel takes about a tenth of a second; this allows for a host that is emulated. */
#define ATTACH_MS 30000
#define END_MS (KP_AGENT_TOTAL_MS + 2 * KP_AGENT_SILENCE_MS + 10000)
#define STEP_MS 500

/* QEMU makes its VM as it starts, or never, so the looks for it grow rarer. */
#define FIRST_LOOK_INTERVAL_MS 50
#define MAX_LOOK_INTERVAL_MS 60000

#define MAX_FLAT_STACKS_PER_TURN 4096

struct _KpGuest {
  GSource source;
  KpGuestCallbacks callbacks;
  KpDialogueParts parts;
  const KpReaderConfig *config;
  char *reader_path;
  KpErrands *errands; /* At most one runs, and meanwhile the server is not ours. */

  gboolean has_process; /* Without one, there are only files and agents. */
  gboolean has_vm;
  gint64 next_look_us;
  int look_interval_ms;

  KpDialogue *dialogue;
  gpointer link_watch;
  gboolean has_had_reader;
  GError *error;

  guint64 n_dropped;
  guint64 n_dropped_told;

  KpGuestPhase phase;
  gint64 phase_deadline_us;
  gint64 end_deadline_us; /* 0 until the end has begun. */
};

static void
wake (KpGuest *self)
{
  g_source_set_ready_time (&self->source, 0);
}

static gboolean
is_on_errand (const KpGuest *self)
{
  return kp_errands_count (self->errands) > 0;
}

static gboolean
has_files (const KpGuest *self)
{
  return self->config->kallsyms_path != NULL || self->config->vmlinux_path != NULL;
}

static void
say (KpGuest *self, const char *id, const char *summary, const char *remedy)
{
  kp_notices_set_gap (self->parts.notices, KP_FROM_PROBE, &(KpGap){ id, summary, remedy }, NULL);
}

static void
explain_trouble (KpGuest *self, const GError *trouble, gboolean is_verdict)
{
  g_autofree char *summary = g_strconcat (
      "The guest reader stopped, so later guest samples have no names: ", trouble->message, NULL);

  if (trouble->code == KP_ERROR_UNSUPPORTED && !is_verdict)
    say (self, "guest-reader", summary,
         "Install kvmprof afresh, or put the " KP_READER_NAME " of the same build next to it.");
  else if (self->phase != KP_GUEST_STARTING || !has_files (self))
    say (self, "guest-reader", summary,
         "Record again; if it recurs, report it with the guest kernel's version.");
  else if (is_verdict) /* The reader parses the user's files, as they came from the guest. */
    self->error = g_error_copy (trouble);
  else
    kp_fail (&self->error, KP_ERROR_FAILED, "Cannot read the guest's symbol files: %s",
             trouble->message);
}

static void
stop_watching (KpGuest *self)
{
  if (self->link_watch != NULL)
    g_source_remove_unix_fd (&self->source, g_steal_pointer (&self->link_watch));
}

/* @trouble: (transfer full): NULL if the reader has done its work. */
static void
end_reader (KpGuest *self, GError *trouble)
{
  const gboolean is_verdict = self->dialogue != NULL && kp_dialogue_has_given_up (self->dialogue);

  stop_watching (self);
  kp_dialogue_free (g_steal_pointer (&self->dialogue), &trouble);
  self->has_had_reader = TRUE;
  if (trouble != NULL)
    explain_trouble (self, trouble, is_verdict);
  g_clear_error (&trouble);
}

static void
look (gpointer server)
{
  kp_access_look_for_vm (kp_server_get_access (server));
}

static void
serve (gpointer server)
{
  kp_server_answer (server);
}

static void
come_back (gpointer server, gpointer owner)
{
  const KpAccessState *state = kp_access_get_state (kp_server_get_access (server));
  KpGuest *self = owner;

  if (self->has_process && self->phase != KP_GUEST_ENDED) {
    self->has_vm = !state->is_emulated;
    kp_access_advise (state, self->config, self->parts.notices);
  }
  wake (self);
}

static void
go_on_errand (KpGuest *self, void (*work) (gpointer server))
{
  stop_watching (self);
  kp_errands_add (self->errands, &(KpErrand){ work, come_back, (GDestroyNotify) kp_server_unref },
                  kp_server_ref (self->parts.server));
}

static void
look_if_due (KpGuest *self)
{
  if (self->has_vm || is_on_errand (self) || g_get_monotonic_time () < self->next_look_us)
    return;
  self->next_look_us = kp_deadline_after (self->look_interval_ms);
  self->look_interval_ms = MIN (self->look_interval_ms * 5 / 4, MAX_LOOK_INTERVAL_MS);
  go_on_errand (self, look);
}

/* Under TCG there are no guest samples, but files are still judged, and agents tell facts. */
static gboolean
needs_reader (const KpGuest *self)
{
  const KpReaderConfig *config = self->config;

  return self->has_vm || has_files (self) || config->has_agent_socket || config->has_vsock ||
         config->has_qemu_ga_socket || config->has_qemu_ga_command;
}

static void
talk (KpGuest *self)
{
  const KpLink *link = kp_dialogue_get_link (self->dialogue);
  GError *trouble = NULL;
  const KpTurn turn = kp_dialogue_take_turn (self->dialogue, self->end_deadline_us != 0, &trouble);
  const GIOCondition events = kp_link_get_backlog (link) > 0 ? G_IO_IN | G_IO_OUT : G_IO_IN;

  if (self->phase == KP_GUEST_STARTING && kp_dialogue_get_phase (self->dialogue) > self->phase) {
    self->phase = KP_GUEST_ATTACHED;
    self->phase_deadline_us = kp_deadline_after (KP_AGENT_SILENCE_MS);
  }
  self->phase = MAX (self->phase, kp_dialogue_get_phase (self->dialogue));

  if (turn == KP_TURN_FINISHED || turn == KP_TURN_FAILED)
    end_reader (self, trouble);
  else if (turn == KP_TURN_SERVE)
    go_on_errand (self, serve);
  else if (turn == KP_TURN_AGAIN)
    wake (self);
  else if (self->link_watch == NULL)
    self->link_watch = g_source_add_unix_fd (&self->source, kp_link_get_fd (link), events);
  else
    g_source_modify_unix_fd (&self->source, self->link_watch, events);
}

static void
tend_reader (KpGuest *self)
{
  const gint64 now_us = g_get_monotonic_time ();
  const gboolean is_overdue = self->end_deadline_us != 0 && now_us >= self->end_deadline_us;
  GError *trouble = NULL;

  if (!self->has_had_reader && !is_on_errand (self) && needs_reader (self)) {
    self->dialogue = kp_dialogue_new (self->reader_path, &self->parts, &trouble);
    self->has_had_reader = TRUE;
  }
  if (self->dialogue != NULL && !is_on_errand (self))
    talk (self);

  if (self->dialogue != NULL && kp_dialogue_check_progress (self->dialogue, &trouble) && is_overdue)
    kp_fail (&trouble, KP_ERROR_TIMEOUT, "it took too long");
  if (!self->has_had_reader && self->phase == KP_GUEST_STARTING &&
      now_us >= self->phase_deadline_us)
    kp_fail (&trouble, KP_ERROR_TIMEOUT, "QEMU could not be inspected in time");
  if (trouble != NULL)
    end_reader (self, trouble);
}

/* Whether there is a reader, or the first look may yet call for one. */
static gboolean
expects_answers (const KpGuest *self)
{
  return self->dialogue != NULL ||
         (!self->has_had_reader && self->phase == KP_GUEST_STARTING && is_on_errand (self));
}

static void
hand_over_flat (KpGuest *self)
{
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));

  for (guint i = 0; i < MAX_FLAT_STACKS_PER_TURN && kp_backlog_count (self->parts.backlog) > 0;
       i++) {
    KpGuestSample sample;
    const guint64 id = kp_backlog_pop (self->parts.backlog, &sample);

    g_array_set_size (frames, 0);
    if (sample.in_guest)
      kp_flat_stack_append (frames, sample.ip_gva);
    self->callbacks.stack (self->parts.data, id, (const KpFrame *) frames->data, frames->len);
  }
  if (kp_backlog_count (self->parts.backlog) > 0)
    wake (self);
}

static void
tell_of_drops (KpGuest *self)
{
  const guint64 n_new = self->n_dropped - self->n_dropped_told;
  g_autofree char *summary = NULL;

  if (n_new == 0)
    return;
  self->n_dropped_told = self->n_dropped;
  summary = g_strdup_printf ("%" G_GUINT64_FORMAT
                             " guest stacks were dropped while the guest reader was busy",
                             self->n_dropped);
  self->callbacks.lost (self->parts.data, "guest-stacks", n_new);
  say (self, "guest-backlog", summary, "Sample less often, with -F.");
}

static void
advance_phase (KpGuest *self)
{
  const gboolean is_late = g_get_monotonic_time () >= self->phase_deadline_us;

  /* The verdict on the user's files is awaited for as long as the reader is. */
  if (!expects_answers (self) || (is_late && self->phase == KP_GUEST_ATTACHED)) {
    self->phase = MAX (self->phase, KP_GUEST_NAMED);
  } else if (is_late && self->phase == KP_GUEST_STARTING && !has_files (self)) {
    self->phase = KP_GUEST_ATTACHED;
    self->phase_deadline_us = kp_deadline_after (KP_AGENT_SILENCE_MS);
  }

  if (self->phase == KP_GUEST_NAMED &&
      !kp_notices_has_fact (self->parts.notices, KP_FACT_GUEST_SYMBOLS))
    kp_notices_set_fact (self->parts.notices, KP_FROM_READER, KP_FACT_GUEST_SYMBOLS, "none", NULL);
  if (self->end_deadline_us != 0 && !expects_answers (self) &&
      kp_backlog_count (self->parts.backlog) == 0) {
    kp_notices_flush (self->parts.notices, KP_NO_DEADLINE);
    self->phase = KP_GUEST_ENDED;
  }
}

static void
plan_next_turn (KpGuest *self, gboolean holds_notices)
{
  const gboolean is_at_work = holds_notices || self->phase < KP_GUEST_NAMED ||
                              (self->dialogue != NULL && !kp_dialogue_is_idle (self->dialogue));
  gint64 next_us = is_at_work ? kp_deadline_after (STEP_MS) : KP_NO_DEADLINE;

  if (!self->has_vm && !is_on_errand (self) && self->phase != KP_GUEST_ENDED)
    next_us = MIN (next_us, self->next_look_us);
  if (next_us != KP_NO_DEADLINE && g_source_get_ready_time (&self->source) != 0)
    g_source_set_ready_time (&self->source, next_us);
}

static gboolean
dispatch (GSource *source, GSourceFunc unused, gpointer unused_data)
{
  KpGuest *self = (KpGuest *) source;

  g_source_set_ready_time (source, -1);
  if (self->phase != KP_GUEST_ENDED)
    tend_reader (self);
  if (!expects_answers (self))
    hand_over_flat (self);
  tell_of_drops (self);
  advance_phase (self);
  if (self->phase != KP_GUEST_ENDED)
    look_if_due (self);
  plan_next_turn (self, kp_notices_flush (self->parts.notices, g_get_monotonic_time ()));
  return G_SOURCE_CONTINUE;
}

KpGuest *
kp_guest_new (const KpGuestConfig *config, const KpGuestCallbacks *callbacks, gpointer data,
              GError **error)
{
  static GSourceFuncs funcs = { .dispatch = dispatch };
  KpGuest *self;

  if (config->modules_path != NULL && config->kallsyms_path == NULL) {
    kp_fail (error, KP_ERROR_USAGE,
             "--guestmodules holds no function names; give --guestkallsyms with it");
    return NULL;
  }

  self = (KpGuest *) g_source_new (&funcs, sizeof *self);
  self->callbacks = *callbacks;
  self->parts = (KpDialogueParts){ kp_server_new (config), kp_backlog_new (),
                                   kp_notices_new (callbacks, data), &self->callbacks, data };
  self->config = kp_server_get_reader_config (self->parts.server);
  self->reader_path = g_strdup (config->reader_path);
  self->errands = kp_errands_new (self);
  self->has_process = config->pid != 0;
  self->has_vm = !self->has_process;
  self->look_interval_ms = FIRST_LOOK_INTERVAL_MS;
  self->phase_deadline_us = kp_deadline_after (ATTACH_MS);
  look_if_due (self);
  wake (self);
  g_source_attach (&self->source, g_main_context_get_thread_default ());
  return self;
}

void
kp_guest_free (KpGuest *self)
{
  if (self == NULL)
    return;
  g_source_destroy (&self->source);
  kp_errands_free (self->errands);
  kp_dialogue_free (self->dialogue, NULL);
  kp_access_close (kp_server_get_access (self->parts.server));
  kp_server_unref (self->parts.server);
  kp_backlog_free (self->parts.backlog);
  kp_notices_free (self->parts.notices);
  g_clear_error (&self->error);
  g_free (self->reader_path);
  g_source_unref (&self->source);
}

void
kp_guest_submit (KpGuest *self, guint64 id, const KpGuestSample *sample)
{
  self->n_dropped += !kp_backlog_add (self->parts.backlog, id, sample);
  if (sample->in_guest)
    self->next_look_us = 0; /* So QEMU has a VM by now. */
  wake (self);
}

void
kp_guest_end (KpGuest *self)
{
  if (self->end_deadline_us == 0)
    self->end_deadline_us = kp_deadline_after (END_MS);
  wake (self);
}

KpGuestPhase
kp_guest_get_phase (const KpGuest *self)
{
  return self->phase;
}

const GError *
kp_guest_get_error (const KpGuest *self)
{
  return self->error;
}

guint64
kp_guest_get_cpu_ns (const KpGuest *self)
{
  return self->dialogue != NULL ? kp_dialogue_get_cpu_ns (self->dialogue) : 0;
}
