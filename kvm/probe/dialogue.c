#include "kvm/probe/dialogue.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/confine/child.h"

/* Of one turn. */
#define MAX_MESSAGES 1024
#define MAX_BYTES ((gsize) 512 * 1024)

/* A cap, and no allocation: it lets a batch of samples go in one turn. */
#define SEND_BUFFER_SIZE (512 * 1024)

/* Of messages that answer no sample: how many may come in a row, and what a batch earns back. */
#define MAX_CREDIT 4096
#define CREDIT_PER_BATCH 64

/* How long the reader may owe an answer. */
#define PATIENCE_MS 10000
#define LOADING_PATIENCE_MS (KP_AGENT_TOTAL_MS + 2 * KP_AGENT_SILENCE_MS)

/* A longer time between two looks at the reader means that kvmprof itself was not running. */
#define MAX_STEP_US G_TIME_SPAN_SECOND

#define MAX_PENDING_SAMPLES (2 * 1000 * 1000)

struct _KpDialogue {
  KpDialogueParts parts;
  GPid reader;
  KpLink *link; /* The server's. */
  GArray *frames;
  GArray *disks; /* The readings so far of one poll. */
  guint n_rows;  /* Its survey and waits so far, or the tasks of a listing. */
  gboolean has_told_net;
  guint credit;

  KpGuestPhase phase;
  gboolean has_greeted;
  gboolean is_loading;
  gboolean is_idle;
  gboolean was_dismissed;
  gboolean has_finished;
  gboolean has_given_up;

  gint64 last_look_us;
  gint64 waited_us;
};

/* The reader starts as root, so one that a stranger has put next to kvmprof won't do. */
static char *
find_reader (void)
{
  static const char *const places[] = { KP_READER_NAME, KP_HELPERS_FROM_BINDIR "/" KP_READER_NAME };
  g_autofree char *program = g_file_read_link ("/proc/self/exe", NULL);
  g_autofree char *folder = g_path_get_dirname (program != NULL ? program : "/");
  struct stat ours, theirs;

  for (gsize i = 0; i < G_N_ELEMENTS (places) && stat ("/proc/self/exe", &ours) == 0; i++) {
    g_autofree char *path = g_canonicalize_filename (places[i], folder);

    if (lstat (path, &theirs) == 0 && (theirs.st_uid == 0 || theirs.st_uid == ours.st_uid))
      return g_steal_pointer (&path);
  }
  return NULL;
}

KpDialogue *
kp_dialogue_new (const char *path, const KpDialogueParts *parts, GError **error)
{
  g_autofree char *found = path != NULL ? g_strdup (path) : find_reader ();
  KpDialogue *self;
  KpLink *link;
  GPid reader;

  if (found == NULL || access (found, F_OK) != 0) {
    kp_fail (error, KP_ERROR_UNSUPPORTED, "the program " KP_READER_NAME " is missing");
    return NULL;
  }
  reader = kp_child_start (found, (const char *const[]){ found, NULL }, &link, error);
  if (reader == 0)
    return NULL;
  kp_link_limit_input (link, KP_READER_MAX_STACK_SIZE);
  setsockopt (kp_link_get_fd (link), SOL_SOCKET, SO_SNDBUF, &(int){ SEND_BUFFER_SIZE },
              sizeof (int));
  kp_server_set_link (parts->server, link);

  self = g_new (KpDialogue, 1);
  *self = (KpDialogue){ *parts,
                        reader,
                        link,
                        g_array_new (FALSE, FALSE, sizeof (KpFrame)),
                        g_array_new (FALSE, FALSE, sizeof (KpDiskReading)),
                        .credit = MAX_CREDIT,
                        .is_loading = TRUE,
                        .last_look_us = g_get_monotonic_time () };
  return self;
}

void
kp_dialogue_free (KpDialogue *self, GError **trouble)
{
  g_autofree char *cause = NULL;

  if (self == NULL)
    return;
  cause = kp_child_end (self->reader);
  kp_link_shut_down (self->link);
  if (cause != NULL && trouble != NULL && *trouble != NULL &&
      (*trouble)->code != KP_ERROR_UNSUPPORTED) {
    g_clear_error (trouble);
    kp_fail (trouble, KP_ERROR_FAILED, "%s", cause);
  }
  g_array_unref (self->disks);
  g_array_unref (self->frames);
  g_free (self);
}

const KpLink *
kp_dialogue_get_link (const KpDialogue *self)
{
  return self->link;
}

static gboolean
fail_out_of_turn (GError **error)
{
  return kp_fail (error, KP_ERROR_MALFORMED, "it sent a message out of turn");
}

static gboolean
take_hello (KpDialogue *self, KpMessage *message, GError **error)
{
  const char *version;

  if (message->type != KP_MESSAGE_HELLO || !kp_cursor_read_string (&message->body, &version, NULL))
    return fail_out_of_turn (error);
  if (!g_str_equal (version, KP_VERSION))
    return kp_fail (error, KP_ERROR_UNSUPPORTED,
                    KP_READER_NAME " is of version %.32s, and kvmprof of " KP_VERSION, version);
  self->has_greeted = TRUE;
  kp_message_queue_config (self->link, kp_server_get_reader_config (self->parts.server));
  return TRUE;
}

/* A reader that asked without reading its answers would make them pile up here. */
static gboolean
take_next (KpDialogue *self, GError **error)
{
  if (self->was_dismissed || kp_backlog_count_sent (self->parts.backlog) > 0 ||
      kp_link_get_backlog (self->link) > 0)
    return fail_out_of_turn (error);
  self->phase = KP_GUEST_NAMED;
  self->is_idle = TRUE;
  self->is_loading = FALSE;
  self->waited_us = 0;
  return TRUE;
}

static gboolean
take_stack (KpDialogue *self, KpCursor *body, GError **error)
{
  const KpDialogueParts *parts = &self->parts;
  KpGuestSample sample;

  if (kp_backlog_count_sent (parts->backlog) == 0)
    return kp_fail (error, KP_ERROR_MALFORMED, "it sent a stack for no sample");
  if (!kp_message_read_stack (body, self->frames, error))
    return FALSE;
  parts->callbacks->stack (parts->data, kp_backlog_pop (parts->backlog, &sample),
                           (const KpFrame *) self->frames->data, self->frames->len);
  self->n_rows = 0;
  self->has_told_net = FALSE;
  self->is_loading = FALSE;
  self->waited_us = 0;
  return TRUE;
}

static gboolean
take_disk (KpDialogue *self, KpCursor *body, GError **error)
{
  const guint n_earlier = self->disks->len;

  if (n_earlier == KP_MAX_GUEST_DISKS)
    return kp_fail (error, KP_ERROR_LIMIT, "it told of too many disks");
  g_array_set_size (self->disks, n_earlier + 1);
  return kp_message_read_disk (body, &g_array_index (self->disks, KpDiskReading, n_earlier), error);
}

static void
hand_over_disks (KpDialogue *self)
{
  if (self->parts.callbacks->disks != NULL)
    self->parts.callbacks->disks (self->parts.data, (const KpDiskReading *) self->disks->data,
                                  self->disks->len);
  g_array_set_size (self->disks, 0);
}

static gboolean
take_net (KpDialogue *self, KpCursor *body, GError **error)
{
  const KpDialogueParts *parts = &self->parts;
  g_autofree KpNetReading *reading = g_new (KpNetReading, 1);

  if (kp_backlog_peek_kind (parts->backlog) != KP_SAMPLE_POLL || self->has_told_net)
    return fail_out_of_turn (error);
  self->has_told_net = TRUE;
  if (!kp_message_read_net (body, reading, error))
    return FALSE;
  if (parts->callbacks->net != NULL)
    parts->callbacks->net (parts->data, reading);
  return TRUE;
}

static gboolean
take_survey (KpDialogue *self, KpCursor *body, GError **error)
{
  const KpDialogueParts *parts = &self->parts;
  KpSurvey survey;

  if (kp_backlog_peek_kind (parts->backlog) != KP_SAMPLE_POLL || self->n_rows++ > 0)
    return fail_out_of_turn (error);
  if (!kp_message_read_survey (body, &survey, error))
    return FALSE;
  if (parts->callbacks->survey != NULL)
    parts->callbacks->survey (parts->data, &survey);
  return TRUE;
}

static gboolean
take_wait (KpDialogue *self, KpCursor *body, GError **error)
{
  const KpDialogueParts *parts = &self->parts;
  KpGuestWaitRow wait;

  if (kp_backlog_peek_kind (parts->backlog) != KP_SAMPLE_POLL || self->n_rows == 0)
    return fail_out_of_turn (error);
  if (self->n_rows++ > KP_MAX_TOLD_WAITS)
    return kp_fail (error, KP_ERROR_LIMIT, "it told of too many waits");
  if (!kp_message_read_wait (body, &wait, self->frames, error))
    return FALSE;
  if (parts->callbacks->wait != NULL)
    parts->callbacks->wait (parts->data, &wait, (const KpFrame *) self->frames->data,
                            self->frames->len);
  return TRUE;
}

static gboolean
take_task (KpDialogue *self, KpCursor *body, GError **error)
{
  const KpDialogueParts *parts = &self->parts;
  KpTaskReading task;

  if (kp_backlog_peek_kind (parts->backlog) < KP_SAMPLE_LISTING)
    return fail_out_of_turn (error);
  if (self->n_rows++ == KP_MAX_GUEST_TASKS)
    return kp_fail (error, KP_ERROR_LIMIT, "it told of too many tasks");
  if (!kp_message_read_task (body, &task, self->frames, error))
    return FALSE;
  if (parts->callbacks->task != NULL)
    parts->callbacks->task (parts->data, &task, (const KpFrame *) self->frames->data,
                            self->frames->len);
  return TRUE;
}

static gboolean
take_name (KpDialogue *self, KpCursor *body, GError **error)
{
  KpFrame function;

  if (!kp_message_read_name (body, &function, error))
    return FALSE;
  if (self->parts.callbacks->name != NULL)
    self->parts.callbacks->name (self->parts.data, &function);
  return TRUE;
}

static gboolean
take_notice (KpDialogue *self, KpMessage *message, GError **error)
{
  const char *key, *value;
  KpGap gap;

  if (self->credit-- == 0)
    return kp_fail (error, KP_ERROR_LIMIT, "it sent too many notices");

  switch (message->type) {
  case KP_MESSAGE_GAP:
    return kp_message_read_gap (&message->body, &gap, error) &&
           kp_notices_set_gap (self->parts.notices, KP_FROM_READER, &gap, error);
  case KP_MESSAGE_FACT:
    return kp_message_read_fact (&message->body, &key, &value, error) &&
           kp_notices_set_fact (self->parts.notices, KP_FROM_READER, key, value, error);
  case KP_MESSAGE_NAME:
    return take_name (self, &message->body, error);
  case KP_MESSAGE_ATTACHED:
    self->phase = MAX (self->phase, KP_GUEST_ATTACHED);
    return TRUE;
  case KP_MESSAGE_LOADING:
    self->is_loading = TRUE;
    return TRUE;
  case KP_MESSAGE_POLLED:
    hand_over_disks (self);
    return TRUE;
  case KP_MESSAGE_FINISHED:
    self->has_finished = self->was_dismissed;
    return self->has_finished || fail_out_of_turn (error);
  default:
    return fail_out_of_turn (error);
  }
}

static gboolean
take_message (KpDialogue *self, KpMessage *message, GError **error)
{
  if (message->type == KP_MESSAGE_FAILED) {
    self->has_given_up = TRUE;
    kp_message_read_failure (&message->body, error);
    return FALSE;
  }
  if (!self->has_greeted)
    return take_hello (self, message, error);
  if (self->is_idle)
    return fail_out_of_turn (error);
  if (message->type == KP_MESSAGE_NEXT)
    return take_next (self, error);
  if (message->type == KP_MESSAGE_STACK)
    return take_stack (self, &message->body, error);
  if (message->type == KP_MESSAGE_DISK)
    return take_disk (self, &message->body, error);
  if (message->type == KP_MESSAGE_NET)
    return take_net (self, &message->body, error);
  if (message->type == KP_MESSAGE_SURVEY)
    return take_survey (self, &message->body, error);
  if (message->type == KP_MESSAGE_WAIT)
    return take_wait (self, &message->body, error);
  if (message->type == KP_MESSAGE_TASK)
    return take_task (self, &message->body, error);
  /* A kernel that boots during the recording takes thousands of questions to find. */
  self->is_loading |= kp_server_answers (message->type);
  return kp_server_answers (message->type) || take_notice (self, message, error);
}

static void
answer_next (KpDialogue *self, gboolean is_ending)
{
  g_autoptr (GByteArray) body = NULL;

  if (!self->is_idle || (kp_backlog_count (self->parts.backlog) == 0 && !is_ending))
    return;
  body = g_byte_array_new ();
  kp_backlog_send (self->parts.backlog, body);
  kp_link_queue (self->link, KP_MESSAGE_DONE, body);
  self->was_dismissed = body->len == 0;
  self->credit = MIN (self->credit + CREDIT_PER_BATCH, MAX_CREDIT);
  self->is_idle = FALSE;
  self->last_look_us = g_get_monotonic_time ();
}

static KpTurn
explain_silence (KpDialogue *self, const GError *failure, GError **error)
{
  if (failure->code == KP_ERROR_TIMEOUT) {
    kp_link_trim (self->link);
    return KP_TURN_WAIT;
  }
  /* Waiting for it to hang up means that reaping it takes no time. */
  if (self->has_finished)
    return KP_TURN_FINISHED;
  kp_fail (error, KP_ERROR_FAILED, "%s",
           failure->code == KP_ERROR_NOT_FOUND ? "it was killed" : failure->message);
  return KP_TURN_FAILED;
}

KpTurn
kp_dialogue_take_turn (KpDialogue *self, gboolean is_ending, GError **error)
{
  gsize n_bytes = 0;

  for (guint i = 0; i < MAX_MESSAGES && n_bytes < MAX_BYTES; i++) {
    g_autoptr (GError) failure = NULL;
    KpMessage message;

    answer_next (self, is_ending);
    if (!kp_server_receive (self->parts.server, &message, &failure))
      return explain_silence (self, failure, error);
    n_bytes += message.body.size;
    if (!take_message (self, &message, error))
      return KP_TURN_FAILED;
    if (kp_server_answers (message.type))
      return KP_TURN_SERVE;
  }
  return KP_TURN_AGAIN;
}

KpGuestPhase
kp_dialogue_get_phase (const KpDialogue *self)
{
  return self->phase;
}

gboolean
kp_dialogue_has_given_up (const KpDialogue *self)
{
  return self->has_given_up;
}

gboolean
kp_dialogue_check_progress (KpDialogue *self, GError **error)
{
  const int patience_ms = self->is_loading ? LOADING_PATIENCE_MS : PATIENCE_MS;
  const gint64 now_us = g_get_monotonic_time ();

  if (!self->is_idle)
    self->waited_us += MIN (now_us - self->last_look_us, MAX_STEP_US);
  self->last_look_us = now_us;

  if (self->waited_us > patience_ms * G_TIME_SPAN_MILLISECOND)
    return kp_fail (error, KP_ERROR_TIMEOUT, "it did not answer for %d s", patience_ms / 1000);
  if (kp_backlog_count (self->parts.backlog) > MAX_PENDING_SAMPLES)
    return kp_fail (error, KP_ERROR_LIMIT, "it fell %d samples behind", MAX_PENDING_SAMPLES);
  return TRUE;
}

gboolean
kp_dialogue_is_idle (const KpDialogue *self)
{
  return self->is_idle;
}

guint64
kp_dialogue_get_cpu_ns (const KpDialogue *self)
{
  return kp_child_get_cpu_ns (self->reader);
}
