#include "host/unwinder/unwinder.h"

#include <signal.h>

#include "host/unwinder/handover.h"
#include "host/unwinder/wire.h"
#include "src/base/encode.h"
#include "src/base/text.h"
#include "src/confine/child.h"

#define MAX_STARTS 5
#define MAX_SILENT_S 30

typedef struct {
  gpointer vm; /* NULL once it has been removed. */
  guint number;
  gboolean is_known; /* To the process. */
} Seat;

struct _KpUnwinder {
  GSource source;
  const KpArch *arch;
  const KpUnwinderCallbacks *callbacks;
  GQueue seats; /* The next to be served comes first. */
  guint last_number;
  guint n_starts;
  GError *failure; /* The last. */

  /* These are of the process, if there is one. */
  GPid pid;
  KpLink *link;
  gpointer link_tag;
  KpErrands *handovers;
  GSource *clock; /* Exists until the process asks for its next turn. */
  guint silent_s;
  Seat *turn;
  guint n_owed;
};

static gpointer
get_turn_vm (const KpUnwinder *self)
{
  return self->turn != NULL ? self->turn->vm : NULL;
}

/* Seconds are counted one by one, so that those for which kvmprof was stopped count as one. */
static gboolean
count_second (gpointer data)
{
  KpUnwinder *self = data;

  if (++self->silent_s >= MAX_SILENT_S)
    kp_unwinder_wake (self);
  return G_SOURCE_CONTINUE;
}

static void
set_busy (KpUnwinder *self, gboolean is_busy)
{
  if (self->clock != NULL)
    g_source_destroy (self->clock);
  g_clear_pointer (&self->clock, g_source_unref);
  self->silent_s = 0;
  if (!is_busy)
    return;
  self->clock = g_timeout_source_new (1000);
  g_source_set_callback (self->clock, count_second, self, NULL);
  g_source_attach (self->clock, g_source_get_context (&self->source));
}

static gboolean
start (KpUnwinder *self, GError **error)
{
  const char *const argv[] = { KP_UNWINDER_NAME, KP_UNWINDER_ARGUMENT, self->arch->name, NULL };

  self->n_starts++;
  self->pid = kp_child_start ("/proc/self/exe", argv, &self->link, error);
  if (self->pid == 0)
    return FALSE;
  self->link_tag = g_source_add_unix_fd (&self->source, kp_link_get_fd (self->link), G_IO_IN);
  self->handovers = kp_errands_new (NULL);
  set_busy (self, TRUE);
  return TRUE;
}

static gpointer
reap (gpointer pid)
{
  g_free (kp_child_end (GPOINTER_TO_INT (pid)));
  return NULL;
}

static void
stop (KpUnwinder *self)
{
  if (self->link == NULL)
    return;
  /* One that waits for a FUSE server may not die for a long time. */
  kill (self->pid, SIGKILL);
  g_thread_unref (g_thread_new ("reap", reap, GINT_TO_POINTER (self->pid)));
  set_busy (self, FALSE);
  g_source_remove_unix_fd (&self->source, self->link_tag);
  kp_link_shut_down (self->link);
  g_clear_pointer (&self->link, kp_link_free);
  g_clear_pointer (&self->handovers, kp_errands_free);
  for (GList *item = self->seats.head; item != NULL; item = item->next)
    ((Seat *) item->data)->is_known = FALSE;
}

static void
end_turn (KpUnwinder *self, const GError *failure)
{
  gpointer vm = get_turn_vm (self);

  self->turn = NULL;
  self->n_owed = 0;
  if (vm != NULL)
    self->callbacks->end_turn (vm, failure);
}

static gboolean
take_failure (KpCursor body, GError **error)
{
  g_autofree char *text = g_strndup ((const char *) body.data, MIN (body.size, 256));
  g_autofree char *harmless = kp_text_escape (text, NULL);

  return kp_fail (error, KP_ERROR_FAILED, "%s", harmless);
}

static gboolean
take_message (KpUnwinder *self, KpMessage *message, GError **error)
{
  gpointer vm = get_turn_vm (self);
  const char *build_id;
  guint64 number;

  self->silent_s = 0;
  if (message->type == KP_UNWINDER_FAILURE)
    return take_failure (message->body, error);
  if (message->type == KP_UNWINDER_NEXT && self->clock != NULL && self->n_owed == 0) {
    set_busy (self, FALSE);
    end_turn (self, NULL);
    return TRUE;
  }
  if (message->type == KP_UNWINDER_ANSWER && self->n_owed > 0) {
    self->n_owed--;
    return vm == NULL || self->callbacks->answer (vm, message->body, error);
  }
  if (message->type == KP_UNWINDER_BINARY && self->turn != NULL)
    return kp_cursor_read_varint (&message->body, &number, error) &&
           kp_hand_over_binary (self->handovers, self->link,
                                vm != NULL ? self->callbacks->find_binary (vm, number) : NULL,
                                error);
  if (message->type == KP_UNWINDER_DEBUG_FILE && self->turn != NULL)
    return kp_cursor_read_string (&message->body, &build_id, error) &&
           kp_hand_over_debug_file (self->handovers, self->link, build_id, error);
  return kp_fail (error, KP_ERROR_MALFORMED, "it spoke out of turn");
}

static gboolean
take_messages (KpUnwinder *self, GError **error)
{
  g_autoptr (GError) trouble = NULL;
  KpMessage message;

  while (self->link != NULL && kp_link_receive (self->link, &message, 0, &trouble))
    if (!take_message (self, &message, error))
      return FALSE;
  if (trouble != NULL && trouble->code == KP_ERROR_NOT_FOUND)
    return kp_fail (error, KP_ERROR_FAILED, "it crashed, or was killed");
  if (trouble != NULL && trouble->code != KP_ERROR_TIMEOUT)
    return kp_fail (error, KP_ERROR_FAILED, "%s", trouble->message);
  return self->silent_s < MAX_SILENT_S ||
         kp_fail (error, KP_ERROR_TIMEOUT, "it was silent for %d s", MAX_SILENT_S);
}

/* Returns: (nullable): the first seat that needs a turn; one is needed to forget a VM, too. */
static Seat *
find_work (KpUnwinder *self)
{
  for (GList *item = self->seats.head, *next; item != NULL; item = next) {
    Seat *seat = item->data;

    next = item->next;
    if (seat->vm != NULL ? self->callbacks->has_work (seat->vm) : seat->is_known)
      return seat;
    if (seat->vm == NULL) {
      g_queue_delete_link (&self->seats, item);
      g_free (seat);
    }
  }
  return NULL;
}

static void
begin_turn (KpUnwinder *self, Seat *seat)
{
  g_autoptr (GByteArray) number = g_byte_array_new ();

  kp_encode_varint (number, seat->number);
  kp_link_queue (self->link, KP_UNWINDER_TURN, number);
  if (seat->vm != NULL)
    self->n_owed = self->callbacks->begin_turn (seat->vm, self->link, !seat->is_known);
  else
    kp_link_queue (self->link, KP_UNWINDER_FORGET, NULL);
  kp_link_queue (self->link, KP_UNWINDER_END, NULL);
  kp_link_flush (self->link, NULL);
  seat->is_known = seat->vm != NULL;
  set_busy (self, TRUE);
}

static gboolean
serve (KpUnwinder *self, GError **error)
{
  Seat *seat = self->clock == NULL ? find_work (self) : NULL;

  if (seat == NULL)
    return TRUE;
  if (self->link == NULL && self->n_starts < MAX_STARTS)
    return start (self, error);

  self->turn = seat;
  g_queue_remove (&self->seats, seat);
  g_queue_push_tail (&self->seats, seat);
  if (self->link == NULL) {
    self->callbacks->begin_turn (seat->vm, NULL, TRUE);
    g_propagate_error (error, g_error_copy (self->failure));
    return FALSE;
  }
  begin_turn (self, seat);
  return TRUE;
}

static gboolean
dispatch (GSource *source, GSourceFunc callback, gpointer data)
{
  KpUnwinder *self = (KpUnwinder *) source;
  GError *error = NULL;

  g_source_set_ready_time (source, -1);
  if (!take_messages (self, &error) || !serve (self, &error)) {
    g_clear_error (&self->failure);
    self->failure = error;
    stop (self);
    kp_unwinder_wake (self);
    end_turn (self, error);
  }
  if (self->link != NULL)
    g_source_modify_unix_fd (source, self->link_tag,
                             kp_link_get_backlog (self->link) > 0 ? G_IO_IN | G_IO_OUT : G_IO_IN);
  return G_SOURCE_CONTINUE;
}

static void
finalize (GSource *source)
{
  g_clear_error (&((KpUnwinder *) source)->failure);
}

KpUnwinder *
kp_unwinder_new (const KpArch *arch, const KpUnwinderCallbacks *callbacks)
{
  static GSourceFuncs funcs = { .dispatch = dispatch, .finalize = finalize };
  KpUnwinder *self = (KpUnwinder *) g_source_new (&funcs, sizeof (KpUnwinder));

  self->arch = arch;
  self->callbacks = callbacks;
  g_source_attach (&self->source, g_main_context_get_thread_default ());
  return self;
}

void
kp_unwinder_free (KpUnwinder *self)
{
  if (self == NULL)
    return;
  stop (self);
  self->turn = NULL;
  g_queue_clear_full (&self->seats, g_free);
  g_source_destroy (&self->source);
  g_source_unref (&self->source);
}

void
kp_unwinder_add (KpUnwinder *self, gpointer vm)
{
  const Seat seat = { vm, ++self->last_number };

  g_queue_push_tail (&self->seats, g_memdup2 (&seat, sizeof seat));
}

void
kp_unwinder_remove (KpUnwinder *self, gpointer vm)
{
  for (GList *item = self->seats.head; item != NULL; item = item->next) {
    Seat *seat = item->data;

    if (seat->vm == vm)
      seat->vm = NULL;
  }
  kp_unwinder_wake (self);
}

void
kp_unwinder_wake (KpUnwinder *self)
{
  g_source_set_ready_time (&self->source, 0);
}
