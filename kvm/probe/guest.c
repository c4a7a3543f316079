#include "kvm/probe/single-guest.h"

#include "kvm/probe/access.h"
#include "kvm/probe/broker.h"
#include "kvm/probe/process.h"
#include "kvm/reader/source.h"
#include "src/base/io.h"
#include "src/base/text.h"
#include "src/confine/child.h"
#include "src/profile/facts.h"
#include "src/unwind/flat-stack.h"

/* While the reader is busy, samples first lose their snapshots; then the reader is given up. */
#define MAX_SNAPSHOT_BACKLOG ((gsize) 64 * 1024 * 1024)
#define MAX_PENDING_SAMPLES (2 * 1000 * 1000)

/* How long the reader may owe an answer, and how long the end of a recording waits in all. */
#define PATIENCE_MS 10000
#define LOADING_PATIENCE_MS (KP_SOURCE_TOTAL_MS + 2 * KP_SOURCE_SILENCE_MS)
#define FINISH_MS (LOADING_PATIENCE_MS + PATIENCE_MS)

/* A longer time between two looks at the reader means that kvmprof itself was not running. */
#define MAX_STEP_MS 1000

/* Of gaps and facts in a whole recording. */
#define MAX_NOTICES 4096

typedef struct {
  gpointer token;
  guint64 ip_gva;
  gboolean in_guest;
  gboolean was_sent;
} Pending;

struct _KpGuest {
  KpGuestCallbacks callbacks;
  gpointer data;

  GPid reader; /* 0 once it has gone. */
  KpLink *link;
  KpBroker *broker;
  KpAccess *access;
  GError *trouble; /* Why it has gone, until a gap has said so. */

  GQueue pending;
  GArray *frames;
  guint64 n_dropped_snapshots;
  guint n_notices;
  gboolean knows_source;

  gboolean is_ready;
  gboolean is_loading;
  gboolean is_finishing;
  gint64 finish_deadline_us;
  gint64 last_look_us;
  gint64 waited_us;
};

/* Takes @trouble, which is NULL if the reader has done its work. */
static void
end_reader (KpGuest *self, GError *trouble)
{
  g_autofree char *cause = kp_child_end (self->reader);

  self->reader = 0;
  self->trouble = trouble;
  if (trouble != NULL && cause != NULL) {
    g_clear_error (&self->trouble);
    kp_fail (&self->trouble, KP_ERROR_FAILED, "%s", cause);
  }
}

/* The reader parses the user's files, as they came from the guest, so the verdict is its own. */
static gboolean
await_verdict (KpGuest *self, GError **error)
{
  KpMessage message;

  if (self->reader == 0 ||
      !kp_link_receive (self->link, &message, kp_deadline_after (LOADING_PATIENCE_MS),
                        &self->trouble))
    return kp_fail (error, KP_ERROR_FAILED, "Cannot read the guest's symbol files: %s",
                    self->trouble->message);
  return message.type == KP_MESSAGE_STARTED || kp_message_read_failure (&message.body, error);
}

KpGuest *
kp_guest_new (const KpGuestConfig *config, const KpGuestCallbacks *callbacks, gpointer data,
              GError **error)
{
  g_autoptr (KpGuest) self = g_new0 (KpGuest, 1);
  KpLink *broker_link = NULL;
  int memory_fd = -1;

  self->callbacks = *callbacks;
  self->data = data;
  self->frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  self->is_loading = TRUE;

  if (config->modules_path != NULL && config->kallsyms_path == NULL) {
    kp_fail (error, KP_ERROR_USAGE,
             "--guestmodules holds no function names; give --guestkallsyms with it");
    return NULL;
  }

  self->reader = kp_reader_process_start (&self->link, &broker_link, &memory_fd, &self->trouble);
  self->access = kp_access_new (config, memory_fd);
  if (self->reader != 0) {
    self->broker = kp_broker_new (config, broker_link, error);
    if (self->broker == NULL)
      return NULL;
    kp_message_queue_start (self->link, config);
    kp_link_flush (self->link, NULL);
  }

  if ((config->kallsyms_path != NULL || config->vmlinux_path != NULL) &&
      !await_verdict (self, error))
    return NULL;
  kp_access_await_kernel (self->access);
  self->last_look_us = g_get_monotonic_time ();
  return g_steal_pointer (&self);
}

void
kp_guest_free (KpGuest *self)
{
  if (self == NULL)
    return;
  if (self->reader != 0)
    g_free (kp_child_end (self->reader));
  kp_access_free (self->access);
  kp_broker_free (self->broker);
  kp_link_free (self->link);
  g_clear_error (&self->trouble);
  g_queue_clear_full (&self->pending, g_free);
  g_array_unref (self->frames);
  g_free (self);
}

int
kp_guest_get_sampler_program (const KpGuest *self)
{
  return kp_access_get_sampler (self->access);
}

KpProbe *
kp_guest_get_probe (const KpGuest *self)
{
  return kp_access_get_probe (self->access);
}

gboolean
kp_guest_set_snapshot_output (KpGuest *self, int cpu, int event_fd, GError **error)
{
  KpProbe *probe = kp_access_get_probe (self->access);

  if (probe == NULL)
    return kp_fail (error, KP_ERROR_UNSUPPORTED, "There is no sampler program to write snapshots");
  return kp_probe_set_output (probe, cpu, event_fd, error);
}

void
kp_guest_submit (KpGuest *self, const KpGuestSample *sample, gpointer token)
{
  Pending *pending = g_new (Pending, 1);
  KpGuestSample kept = *sample;

  *pending = (Pending){ .token = token, .ip_gva = sample->ip_gva, .in_guest = sample->in_guest };
  g_queue_push_tail (&self->pending, pending);
  if (self->reader == 0)
    return;

  if (kept.snapshot != NULL && kp_link_get_backlog (self->link) > MAX_SNAPSHOT_BACKLOG) {
    kept.snapshot = NULL;
    self->n_dropped_snapshots++;
  }
  if (kept.in_guest || kept.snapshot != NULL) {
    kp_message_queue_sample (self->link, &kept);
    kp_link_flush (self->link, NULL);
    pending->was_sent = TRUE;
  }
}

static gboolean
is_taker_full (const KpGuest *self)
{
  return self->callbacks.is_full (self->data);
}

static void
deliver_oldest (KpGuest *self)
{
  g_autofree Pending *pending = g_queue_pop_head (&self->pending);

  self->callbacks.stack (self->data, pending->token, (const KpFrame *) self->frames->data,
                         self->frames->len);
}

/* Hands over the oldest samples, as far as no answer to them will come. */
static void
deliver_unanswered (KpGuest *self)
{
  const Pending *pending;

  while ((pending = g_queue_peek_head (&self->pending)) != NULL &&
         (!pending->was_sent || self->reader == 0) && !is_taker_full (self)) {
    g_array_set_size (self->frames, 0);
    if (pending->in_guest)
      kp_flat_stack_append (self->frames, pending->ip_gva);
    deliver_oldest (self);
  }
}

static gboolean
take_stack (KpGuest *self, KpCursor *body, GError **error)
{
  if (g_queue_is_empty (&self->pending))
    return kp_fail (error, KP_ERROR_MALFORMED, "it sent a stack for no sample");
  if (!kp_message_read_stack (body, self->frames, error))
    return FALSE;

  deliver_oldest (self);
  self->is_loading = FALSE;
  self->waited_us = 0;
  return TRUE;
}

static void
report_gap (KpGuest *self, const char *id, const char *raw_summary, const char *raw_remedy)
{
  g_autofree char *summary = kp_text_escape (raw_summary, NULL);
  g_autofree char *remedy = kp_text_escape (raw_remedy, NULL);

  /* Under TCG there is nothing to name. */
  if (g_str_equal (id, "guest-symbols") && kp_access_is_emulated (self->access))
    return;
  self->callbacks.gap (self->data, &(KpGap){ id, summary, remedy });
}

static void
report_fact (KpGuest *self, const char *key, const char *raw_value)
{
  g_autofree char *value = kp_text_escape (raw_value, NULL);

  self->knows_source |= g_str_equal (key, KP_FACT_GUEST_SYMBOLS);
  self->callbacks.fact (self->data, key, value);
}

static gboolean
take_notice (KpGuest *self, KpMessage *message, GError **error)
{
  const char *key, *value;
  KpGap gap;

  if (++self->n_notices > MAX_NOTICES)
    return kp_fail (error, KP_ERROR_LIMIT, "it sent more than %d notices", MAX_NOTICES);

  if (message->type == KP_MESSAGE_GAP && kp_message_read_gap (&message->body, &gap, error))
    report_gap (self, gap.id, gap.summary, gap.remedy);
  else if (message->type == KP_MESSAGE_FACT &&
           kp_message_read_fact (&message->body, &key, &value, error))
    report_fact (self, key, value);
  else
    return FALSE;
  return TRUE;
}

static gboolean
take_message (KpGuest *self, KpMessage *message, GError **error)
{
  switch (message->type) {
  case KP_MESSAGE_STACK:
    return take_stack (self, &message->body, error);
  case KP_MESSAGE_GAP:
  case KP_MESSAGE_FACT:
    return take_notice (self, message, error);
  case KP_MESSAGE_STARTED:
  case KP_MESSAGE_LOADING:
    self->is_loading = TRUE;
    return TRUE;
  case KP_MESSAGE_READY:
    self->is_ready = TRUE;
    return TRUE;
  case KP_MESSAGE_FAILED:
    return kp_message_read_failure (&message->body, error);
  case KP_MESSAGE_FINISHED:
    if (self->is_finishing) {
      end_reader (self, NULL);
      return TRUE;
    }
    G_GNUC_FALLTHROUGH;
  default:
    return kp_fail (error, KP_ERROR_MALFORMED, "it sent a message out of turn");
  }
}

/* Waits until @deadline_us for the first. The count is bounded, so a flood can't hold the caller.
 */
static gboolean
take_messages (KpGuest *self, gint64 deadline_us, GError **error)
{
  for (guint n_left = self->pending.length + MAX_NOTICES; n_left > 0 && self->reader != 0;
       n_left--) {
    g_autoptr (GError) failure = NULL;
    KpMessage message;

    deliver_unanswered (self);
    if (is_taker_full (self))
      break;
    if (!kp_link_receive (self->link, &message, deadline_us, &failure))
      return failure->code == KP_ERROR_TIMEOUT ||
             kp_fail (error, KP_ERROR_FAILED, "%s",
                      failure->code == KP_ERROR_NOT_FOUND ? "it was killed" : failure->message);
    if (!take_message (self, &message, error))
      return FALSE;
    deadline_us = 0;
  }
  return TRUE;
}

static gboolean
check_progress (KpGuest *self, GError **error)
{
  const int patience_ms = self->is_loading ? LOADING_PATIENCE_MS : PATIENCE_MS;
  const gint64 now_us = g_get_monotonic_time ();

  deliver_unanswered (self);
  if ((self->is_finishing || !g_queue_is_empty (&self->pending)) && !is_taker_full (self))
    self->waited_us += MIN (now_us - self->last_look_us, MAX_STEP_MS * G_TIME_SPAN_MILLISECOND);
  self->last_look_us = now_us;

  if (self->reader != 0 && self->waited_us > patience_ms * G_TIME_SPAN_MILLISECOND)
    return kp_fail (error, KP_ERROR_TIMEOUT, "it did not answer for %d s", patience_ms / 1000);
  if (self->pending.length > MAX_PENDING_SAMPLES)
    return kp_fail (error, KP_ERROR_LIMIT, "it fell %d samples behind", MAX_PENDING_SAMPLES);
  return TRUE;
}

static void
dispatch (KpGuest *self, gint64 deadline_us)
{
  GError *error = NULL;

  if (self->reader != 0 &&
      (!take_messages (self, deadline_us, &error) || !check_progress (self, &error)))
    end_reader (self, error);
  deliver_unanswered (self);

  if (self->trouble != NULL) {
    g_autofree char *summary = g_strconcat (
        "The guest reader stopped, so later guest samples have no names: ", self->trouble->message,
        NULL);

    report_gap (self, "guest-reader", summary,
                "Record again; if it recurs, report it with the guest kernel's version.");
    g_clear_error (&self->trouble);
  }
}

void
kp_guest_await_symbols (KpGuest *self)
{
  const gint64 deadline_us = kp_deadline_after (KP_SOURCE_SILENCE_MS);

  while (self->reader != 0 && !self->is_ready && g_get_monotonic_time () < deadline_us)
    dispatch (self, deadline_us);
}

void
kp_guest_dispatch (KpGuest *self)
{
  kp_access_update (self->access);
  dispatch (self, 0);
}

/* Returns: whether the reader has gone, and every sample has been handed over. */
static gboolean
drain (KpGuest *self)
{
  if (!self->is_finishing) {
    self->is_finishing = TRUE;
    self->finish_deadline_us = kp_deadline_after (FINISH_MS);
    if (self->reader != 0)
      kp_link_queue (self->link, KP_MESSAGE_FINISH, NULL);
  }
  while (self->reader != 0 && g_get_monotonic_time () < self->finish_deadline_us) {
    if (is_taker_full (self))
      return FALSE;
    dispatch (self, kp_deadline_after (MAX_STEP_MS));
  }
  if (self->reader != 0)
    end_reader (self, g_error_new_literal (KP_ERROR, KP_ERROR_TIMEOUT, "it took too long"));
  dispatch (self, 0);
  return g_queue_is_empty (&self->pending);
}

gboolean
kp_guest_finish (KpGuest *self)
{
  if (!drain (self))
    return FALSE;

  kp_access_finish (self->access, &self->callbacks, self->data);
  if (!self->knows_source)
    report_fact (self, KP_FACT_GUEST_SYMBOLS, "none");
  if (self->n_dropped_snapshots > 0) {
    g_autofree char *summary = g_strdup_printf (
        "%" G_GUINT64_FORMAT " guest stacks were dropped while the guest reader was busy",
        self->n_dropped_snapshots);

    report_gap (self, "guest-backlog", summary, "Sample less often, with -F.");
  }
  return TRUE;
}
