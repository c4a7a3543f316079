/* Stacks whose names may come later than what they stand for. A subject adds its figures to a stack
 * at once. They are written when the names are there; until then each mark writes them as drafts,
 * so no figure waits for a name. Times count from the start of the recording. */
#pragma once

#include "src/profile/writer.h"
#include "src/record/input.h"
#include "src/record/thread-state.h"

typedef struct _KpStacks KpStacks;
typedef struct _KpStack KpStack;

/* A g_rc_box, since a figure that waits for names may outlive its thread. */
typedef struct {
  KpThread thread;
  char name[64];
  guint64 serial; /* 0 if no input has described it. */
  gboolean has_ended;
  gboolean moves_packets;
  guint64 seen_ns;
  guint64 spent_ns[KP_N_STATES]; /* In the chunk that is being marked. */
} KpLiveThread;

KpStacks *kp_stacks_new (KpWriter *writer);

/* After every stack has been let go. */
void kp_stacks_free (KpStacks *self);

/* Returns: (transfer full): the stack of @sample. */
KpStack *kp_stacks_take (KpStacks *self, const KpInput *sample);

/* Returns: (transfer full): one that shows as "not taken". If it @is_promised, its figures wait for
 * kp_stack_hand_over(). */
KpStack *kp_stacks_make_blank (KpStacks *self, gboolean is_promised);

/* @part: a guest's stack or QEMU's. One that nothing awaits any more is ignored. */
void kp_stacks_complete (KpStacks *self, const KpInput *part);

/* Writes @function as a stack that no event has. Reading gives its name to the nameless frames
 * within it, so samples that are already written get it too. */
void kp_stacks_add_guest_name (KpStacks *self, const KpFrame *function);

/* Returns: whether a text of the guest's may be written, as a label. */
gboolean kp_stacks_admit_name (KpStacks *self, const char *name);

/* The subjects add a chunk's tallies between these two. */
void kp_stacks_begin_mark (KpStacks *self, guint64 time_ns);
void kp_stacks_end_mark (KpStacks *self);

/* Stops waiting for the names of one stack. Returns: FALSE if none was waiting. */
gboolean kp_stacks_settle_oldest (KpStacks *self);

/* Returns: how many guest stacks were folded away since the last call. */
guint64 kp_stacks_take_folded (KpStacks *self);

KpStack *kp_stack_ref (KpStack *self);
void kp_stack_unref (KpStack *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpStack, kp_stack_unref)

/* Makes @place, which may hold NULL, hold @stack instead. */
void kp_stack_set (KpStack **place, KpStack *stack);

/* @thread: NULL for a guest's wait. A KP_EVENT_NET is kept only if its stack proves to be one. */
void kp_stack_add_event (KpStack *self, KpLiveThread *thread, const KpEvent *event);

/* The tally gets only the guest's innermost function. Its name must be a literal. */
void kp_stack_add_tally (KpStack *self, KpLiveThread *thread, const KpTallyKey *key, guint64 count,
                         guint64 sum);

/* Gives a promised stack's figures to @heir, or with NULL leaves them without a stack. */
void kp_stack_hand_over (KpStack *self, KpStack *heir);
