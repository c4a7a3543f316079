/* The probe's side of the talk with one guest reader: starts it, gives it samples, checks what it
 * sends, and judges whether it keeps up. No call waits. Errors are clauses about "it". */
#pragma once

#include "kvm/probe/backlog.h"
#include "kvm/probe/notices.h"
#include "kvm/probe/server.h"

typedef struct _KpDialogue KpDialogue;

/* All of these must outlive the dialogue. */
typedef struct {
  KpServer *server;
  KpBacklog *backlog;
  KpNotices *notices;
  const KpGuestCallbacks *callbacks;
  gpointer data;
} KpDialogueParts;

/* What must happen before the next turn. */
typedef enum {
  KP_TURN_WAIT,     /* Its link must be ready, or a sample or the end must come. */
  KP_TURN_AGAIN,    /* Nothing: it has only had its share of this one. */
  KP_TURN_SERVE,    /* kp_server_answer(). */
  KP_TURN_FINISHED, /* There is none. */
  KP_TURN_FAILED,
} KpTurn;

/* @path: (nullable): of the reader. Fails with KP_ERROR_UNSUPPORTED if there is none. */
KpDialogue *kp_dialogue_new (const char *path, const KpDialogueParts *parts, GError **error);

/* Ends the reader. If it had crashed, that takes the place of @trouble (nullable). */
void kp_dialogue_free (KpDialogue *self, GError **trouble);

/* Returns: (transfer none): only for watching. */
const KpLink *kp_dialogue_get_link (const KpDialogue *self);

/* Does a bounded amount of work. Fails with KP_ERROR_UNSUPPORTED if the reader is of another
 * version. */
KpTurn kp_dialogue_take_turn (KpDialogue *self, gboolean is_ending, GError **error);

/* How far the reader has come, short of KP_GUEST_ENDED. */
KpGuestPhase kp_dialogue_get_phase (const KpDialogue *self);

/* Whether the failure was the reader's own word, and so a whole message. */
gboolean kp_dialogue_has_given_up (const KpDialogue *self);

/* Fails if the reader has owed an answer for too long. Call it at least once a second while it
 * isn't idle; it may be called during an errand. */
gboolean kp_dialogue_check_progress (KpDialogue *self, GError **error);

/* Whether it is waiting for samples. */
gboolean kp_dialogue_is_idle (const KpDialogue *self);

guint64 kp_dialogue_get_cpu_ns (const KpDialogue *self);
