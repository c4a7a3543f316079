#include "host/unwinder/user-stacks.h"

#include "host/unwinder/answers.h"
#include "host/unwinder/mappings.h"
#include "host/unwinder/stack-pages.h"
#include "host/unwinder/stack-rereads.h"
#include "host/unwinder/unwinder.h"
#include "host/unwinder/wire.h"
#include "src/profile/cut-reason.h"

#define MAX_BACKLOG (32 << 20)
#define MAX_CHANGES 4096
#define MAX_STACK_SIZE (1 << 20)

/* A turn of about this size fits into the socket. */
#define TURN_SIZE (128 << 10)

struct _KpUnwinders {
  const KpArch *arch;
  KpUnwinder *shared;
};

/* A change to the mappings, or else a stack. */
typedef struct {
  GList link;
  KpMappingChange *change;
  guint64 id;
  guint32 tid;
  guint copied_size;
  KpRegs regs; /* With the bytes that follow, this is the unwinder's message. */
  guint8 copy[];
} Item;

G_STATIC_ASSERT (G_STRUCT_OFFSET (Item, copy) == G_STRUCT_OFFSET (Item, regs) + sizeof (KpRegs));

struct _KpUserStacks {
  KpUnwinders *unwinders;
  pid_t pid;
  guint copy_size;
  KpUserStackCallbacks callbacks;
  gpointer data;
  KpUnwinder *unwinder; /* NULL once this has been freed, which a callback may do. */
  KpErrands *errands;
  KpMappings *mappings;
  KpAnswerDecoder *decoder;
  GArray *frames;
  GHashTable *touched_tids;
  KpStackRereads *rereads;
  gint64 next_search_us; /* For coroutines, at the earliest. */

  GQueue waiting; /* One queue for both kinds of Item keeps them in order. */
  GQueue sent;
  gsize backlog;
  guint n_changes;
  guint n_prepared;     /* Of those changes, from the first. */
  gboolean is_overrun;  /* A change was dropped, so stacks could get wrong names. */
  gboolean has_changed; /* Since the unwinder last got the mappings. */
  gboolean has_turn;
  gboolean has_told_gap;
};

static void move_out (KpUserStacks *self);

static void
item_free (Item *item)
{
  g_clear_pointer (&item->change, kp_mapping_change_unref);
  g_free (item);
}

static void
push_item (GQueue *queue, Item *item)
{
  item->link = (GList){ item };
  g_queue_push_tail_link (queue, &item->link);
}

static Item *
pop_item (GQueue *queue)
{
  return g_queue_pop_head_link (queue)->data;
}

static void
clear (gpointer data)
{
  KpUserStacks *self = data;

  while (self->waiting.length > 0)
    item_free (pop_item (&self->waiting));
  while (self->sent.length > 0)
    item_free (pop_item (&self->sent));
  kp_stack_rereads_free (self->rereads);
  g_hash_table_unref (self->touched_tids);
  g_array_unref (self->frames);
  kp_answer_decoder_free (self->decoder);
  kp_mappings_free (self->mappings);
}

static gboolean
is_stack_next (KpUserStacks *self)
{
  const Item *item = g_queue_peek_head (&self->waiting);

  return item != NULL && item->change == NULL;
}

/* The mappings stay as they are during a turn, since the unwinder may ask for their files. */
static void
apply_changes (KpUserStacks *self)
{
  if (self->has_turn)
    return;
  for (; self->n_prepared > 0 && !is_stack_next (self); self->n_prepared--, self->n_changes--) {
    Item *item = pop_item (&self->waiting);

    kp_mappings_apply (self->mappings, item->change);
    item_free (item);
    self->has_changed = TRUE;
  }
  if (self->has_changed && !kp_mappings_are_trusted (self->mappings))
    move_out (self);
  if (self->is_overrun && self->n_changes == 0) {
    self->is_overrun = FALSE;
    kp_user_stacks_catch_up (self);
  }
  kp_unwinder_wake (self->unwinder);
}

static void
prepare_change (gpointer change)
{
  kp_mapping_change_prepare (change);
}

static void
note_prepared (gpointer change, gpointer data)
{
  KpUserStacks *self = data;

  self->n_prepared++;
  apply_changes (self);
}

static void
add_change (KpUserStacks *self, KpMappingChangeKind kind, const KpRegion *region)
{
  static const KpErrand errand = { prepare_change, note_prepared,
                                   (GDestroyNotify) kp_mapping_change_unref };
  Item *item;

  self->is_overrun |= self->n_changes == MAX_CHANGES;
  if (self->is_overrun)
    return;
  item = g_new0 (Item, 1);
  item->change = kp_mapping_change_new (self->mappings, kind, region);
  push_item (&self->waiting, item);
  self->n_changes++;
  kp_errands_add (self->errands, &errand, kp_mapping_change_ref (item->change));
}

static gboolean
has_work (gpointer data)
{
  KpUserStacks *self = data;

  return is_stack_next (self) || (self->has_changed && self->n_changes == 0);
}

static guint
begin_turn (gpointer data, KpLink *link, gboolean is_new)
{
  KpUserStacks *self = data;
  gsize size = 0;

  if (link != NULL && (is_new || self->has_changed)) {
    g_autoptr (GByteArray) mappings = g_byte_array_new ();

    kp_mappings_encode (self->mappings, mappings);
    kp_link_queue (link, KP_UNWINDER_MAPPINGS, mappings);
  }
  while (size < TURN_SIZE && is_stack_next (self)) {
    Item *item = pop_item (&self->waiting);
    const guint message_size = sizeof item->regs + item->copied_size;

    if (link != NULL)
      kp_link_queue_bytes (link, KP_UNWINDER_STACK, (guint8 *) item + G_STRUCT_OFFSET (Item, regs),
                           message_size);
    size += message_size;
    push_item (&self->sent, item);
  }
  self->backlog -= size;
  self->has_changed = FALSE;
  self->has_turn = TRUE;
  return self->sent.length;
}

static KpBinary *
find_binary (gpointer data, guint64 number)
{
  return kp_mappings_find_binary (((KpUserStacks *) data)->mappings, number);
}

/* QEMU makes coroutines in bursts, so where one has a hole, others that are new have it too. */
static void
mend_holes (KpUserStacks *self, const Item *item)
{
  const gint64 now_us = g_get_monotonic_time ();

  kp_stack_rereads_ask (self->rereads, item->tid, &item->regs,
                        item->regs.values[self->unwinders->arch->sp_reg], item->copied_size);
  if (now_us >= self->next_search_us && kp_stack_pages_touch_coroutines (self->errands, self->pid))
    self->next_search_us = now_us + G_USEC_PER_SEC;
}

static void
deliver (KpUserStacks *self, const KpFrame *frames, guint n_frames, guint64 top)
{
  g_autofree Item *item = pop_item (&self->sent);

  if (top == 0 && item->copied_size < self->copy_size)
    mend_holes (self, item);
  self->callbacks.stack (self->data, item->id, item->tid, frames, n_frames, top);
}

static gboolean
take_answer (gpointer data, KpCursor bytes, GError **error)
{
  KpUserStacks *self = data;
  guint64 top;

  if (!kp_answer_decode (self->decoder, bytes, self->frames, &top, error))
    return FALSE;
  deliver (g_rc_box_acquire (self), (const KpFrame *) self->frames->data, self->frames->len, top);
  g_rc_box_release_full (self, clear);
  return TRUE;
}

static void
cut_sent_stacks (KpUserStacks *self, const GError *failure)
{
  const KpFrame cut = kp_frame_marker (KP_FRAME_CUT, KP_LAYER_HOST_USER,
                                       kp_stack_end_id (KP_STACK_UNWINDER_FAILED));
  g_autofree char *summary = g_strdup_printf (
      "Some of QEMU's own stacks are missing, since their unwinder failed: %s", failure->message);

  if (!self->has_told_gap && self->sent.length > 0) {
    self->has_told_gap = TRUE;
    self->callbacks.gap (self->data,
                         &(KpGap){ "host-unwinder", summary,
                                   "Record again; if it happens again, please report a bug." });
  }
  while (self->unwinder != NULL && self->sent.length > 0)
    deliver (self, &cut, 1, KP_STACK_TOP_UNKNOWN);
}

static void
end_turn (gpointer data, const GError *failure)
{
  KpUserStacks *self = g_rc_box_acquire (data);

  if (failure != NULL) {
    /* Its stacks may be to blame, and must not hold up the others again. */
    move_out (self);
    cut_sent_stacks (self, failure);
  }
  self->has_turn = FALSE;
  if (self->unwinder != NULL)
    apply_changes (self);
  g_rc_box_release_full (self, clear);
}

static const KpUnwinderCallbacks unwinder_callbacks = { has_work, begin_turn, find_binary,
                                                        take_answer, end_turn };

static void
move_out (KpUserStacks *self)
{
  if (self->unwinder != self->unwinders->shared)
    return;
  kp_unwinder_remove (self->unwinder, self);
  self->unwinder = kp_unwinder_new (self->unwinders->arch, &unwinder_callbacks);
  kp_unwinder_add (self->unwinder, self);
}

KpUnwinders *
kp_unwinders_new (const KpArch *arch)
{
  KpUnwinders *self = g_new (KpUnwinders, 1);

  *self = (KpUnwinders){ arch, kp_unwinder_new (arch, &unwinder_callbacks) };
  return self;
}

void
kp_unwinders_free (KpUnwinders *self)
{
  if (self == NULL)
    return;
  kp_unwinder_free (self->shared);
  g_free (self);
}

KpUserStacks *
kp_user_stacks_new (KpUnwinders *unwinders, pid_t pid, guint copy_size,
                    const KpUserStackCallbacks *callbacks, gpointer data)
{
  KpUserStacks *self = g_rc_box_new (KpUserStacks);

  *self = (KpUserStacks){
    .unwinders = unwinders,
    .pid = pid,
    .copy_size = copy_size,
    .callbacks = *callbacks,
    .data = data,
    .unwinder = unwinders->shared,
    .errands = kp_errands_new (self),
    .mappings = kp_mappings_new (pid),
    .decoder = kp_answer_decoder_new (),
    .frames = g_array_new (FALSE, FALSE, sizeof (KpFrame)),
    .touched_tids = g_hash_table_new (NULL, NULL),
  };
  self->rereads = kp_stack_rereads_new (self->errands, pid, copy_size);
  kp_unwinder_add (self->unwinder, self);
  kp_user_stacks_catch_up (self);
  return self;
}

void
kp_user_stacks_free (KpUserStacks *self)
{
  if (self == NULL)
    return;
  if (self->unwinder == self->unwinders->shared)
    kp_unwinder_remove (self->unwinder, self);
  else
    kp_unwinder_free (self->unwinder);
  self->unwinder = NULL;
  kp_errands_free (self->errands);
  g_rc_box_release_full (self, clear);
}

gboolean
kp_user_stacks_is_idle (const KpUserStacks *self)
{
  return self->waiting.length == 0 && !self->has_changed && !self->has_turn;
}

const GError *
kp_user_stacks_get_error (const KpUserStacks *self)
{
  return kp_mappings_get_error (self->mappings);
}

void
kp_user_stacks_catch_up (KpUserStacks *self)
{
  kp_stack_pages_touch_all (self->errands, self->pid);
  kp_stack_pages_touch_coroutines (self->errands, self->pid);
  add_change (self, KP_MAPPING_LOAD, NULL);
}

void
kp_user_stacks_map (KpUserStacks *self, const KpRegion *region)
{
  add_change (self, KP_MAPPING_ADD, region);
}

void
kp_user_stacks_unmap_all (KpUserStacks *self)
{
  add_change (self, KP_MAPPING_CLEAR, NULL);
}

void
kp_user_stacks_forget_thread (KpUserStacks *self, guint32 tid)
{
  g_hash_table_remove (self->touched_tids, GUINT_TO_POINTER (tid));
  kp_stack_rereads_forget (self->rereads, tid);
}

gboolean
kp_user_stacks_submit (KpUserStacks *self, guint64 id, guint32 tid, const KpRegs *regs,
                       KpCursor copy)
{
  const KpCursor stack = kp_stack_rereads_complete (self->rereads, tid, regs, copy);
  const guint size = MIN (stack.size, MAX_STACK_SIZE);
  const guint64 sp = regs->values[self->unwinders->arch->sp_reg];
  Item *item;

  if (self->is_overrun || self->backlog >= MAX_BACKLOG)
    return FALSE;
  if (!g_hash_table_contains (self->touched_tids, GUINT_TO_POINTER (tid)) &&
      kp_stack_pages_touch_below (self->errands, self->pid, sp))
    g_hash_table_add (self->touched_tids, GUINT_TO_POINTER (tid));

  item = g_malloc (sizeof *item + size);
  *item = (Item){ .id = id, .tid = tid, .copied_size = size, .regs = *regs };
  if (size > 0)
    memcpy (item->copy, stack.data, size);
  self->backlog += sizeof *regs + size;
  push_item (&self->waiting, item);
  /* Otherwise the end of the turn, or whatever is ahead in the queue, wakes it. */
  if (!self->has_turn && self->waiting.length == 1)
    kp_unwinder_wake (self->unwinder);
  return TRUE;
}
