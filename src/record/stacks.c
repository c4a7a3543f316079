#include "src/record/stacks.h"

#include "src/base/hash.h"
#include "src/base/time.h"
#include "src/profile/cut-reason.h"
#include "src/profile/format.h"
#include "src/record/allowance.h"
#include "src/record/net-work.h"

/* A guest reader may take a minute and a half to load its symbols. */
#define MAX_WAIT_NS (100 * KP_NS_PER_S)
#define MAX_WAITING_STACKS 100000
#define MAX_TABLE_SIZE (1 << 19)

#define AWAITS_HEIR 0x4

enum {
  PART_GUEST,
  PART_USER,
  PART_KERNEL,
  N_PARTS
};

/* An event or, if its key has a name, a tally. */
typedef struct {
  KpLiveThread *thread;
  KpEvent event;
  KpTallyKey key;
  guint64 count, sum, from_ns, to_ns;
} Figure;

struct _KpStack {
  KpStacks *owner;
  guint n_refs;
  KpStackId parts[N_PARTS];
  guint awaits;
  guint64 sample_id;
  guint64 draft_id;
  guint64 born_ns;
  guint n_figures;       /* Those that wait. */
  Figure first_figure;   /* Most stacks have no other. */
  GArray *later_figures; /* (nullable) */
  guint n_drafted;
  GList in_all;
  GList in_waiting;
};

/* What the writer has made of a stack's parts. */
typedef struct {
  KpStackId parts[N_PARTS];
  KpEventKind kind;
  KpRole role;
  gboolean moves_packets;
} WrittenKey;

typedef struct {
  WrittenKey key;
  KpStackId stack;
  gboolean is_kept; /* Not every tick is one for the network. */
} Written;

struct _KpStacks {
  KpWriter *writer;
  KpAllowance *allowance;
  KpStackTable *table; /* Of the parts. */
  guint64 table_born_ns;
  GHashTable *written; /* Of Written. It lasts while that table and the writer's run do. */
  guint64 written_run;
  GQueue all;
  GQueue waiting; /* Oldest first. It holds a reference to each. */
  GHashTable *by_sample_id;
  GArray *frames; /* Room for one stack. */
  guint64 n_drafts;
  guint64 n_folded;
  guint64 from_ns; /* The last two marks. */
  guint64 to_ns;
  gboolean is_marking;
};

static guint
hash_written (gconstpointer key)
{
  const KpStackId *parts = ((const WrittenKey *) key)->parts;

  return kp_hash_u64 ((guint64) parts[PART_USER] << 32 | parts[PART_KERNEL]) + parts[PART_GUEST];
}

static gboolean
are_written_equal (gconstpointer one, gconstpointer other)
{
  return memcmp (one, other, sizeof (WrittenKey)) == 0;
}

KpStacks *
kp_stacks_new (KpWriter *writer)
{
  KpStacks *self = g_new (KpStacks, 1);

  *self =
      (KpStacks){ writer,
                  kp_allowance_new (),
                  kp_stack_table_new (),
                  .written = g_hash_table_new_full (hash_written, are_written_equal, g_free, NULL),
                  .by_sample_id = g_hash_table_new (NULL, NULL),
                  .frames = g_array_new (FALSE, FALSE, sizeof (KpFrame)) };
  return self;
}

void
kp_stacks_free (KpStacks *self)
{
  if (self == NULL)
    return;

  while (!g_queue_is_empty (&self->waiting))
    kp_stack_unref (g_queue_pop_head_link (&self->waiting)->data);
  g_array_unref (self->frames);
  g_hash_table_unref (self->by_sample_id);
  g_hash_table_unref (self->written);
  kp_stack_table_free (self->table);
  kp_allowance_free (self->allowance);
  g_free (self);
}

KpStack *
kp_stack_ref (KpStack *self)
{
  self->n_refs++;
  return self;
}

static Figure *
get_figure (KpStack *self, guint index)
{
  return index == 0 ? &self->first_figure : &g_array_index (self->later_figures, Figure, index - 1);
}

static void
drop_figures (KpStack *self)
{
  for (guint i = 0; i < self->n_figures; i++) {
    g_rc_box_release (get_figure (self, i)->thread);
    g_free ((char *) get_figure (self, i)->key.label);
  }
  g_clear_pointer (&self->later_figures, g_array_unref);
  self->n_figures = 0;
}

void
kp_stack_unref (KpStack *self)
{
  if (self == NULL || --self->n_refs > 0)
    return;

  g_queue_unlink (&self->owner->all, &self->in_all);
  drop_figures (self);
  g_free (self);
}

void
kp_stack_set (KpStack **place, KpStack *stack)
{
  kp_stack_ref (stack);
  kp_stack_unref (*place);
  *place = stack;
}

static void
append_frames (GArray *frames, const KpStackTable *table, KpStackId stack)
{
  KpFrameId ids[KP_STACK_MAX_DEPTH];
  const guint depth = kp_stack_table_unfold (table, stack, ids);

  for (guint i = 0; i < depth && frames->len < KP_STACK_MAX_DEPTH; i++)
    g_array_append_vals (frames, kp_stack_table_get_frame (table, ids[i]), 1);
}

static void
write_tally (const KpStack *self, const Figure *figure, guint64 draft_id)
{
  const KpStacks *owner = self->owner;
  const KpStackId guest = self->parts[PART_GUEST];
  const KpFrame *leaf =
      guest != KP_STACK_EMPTY
          ? kp_stack_table_get_frame (owner->table, kp_stack_table_get_leaf (owner->table, guest))
          : NULL;
  const KpHistogram gain = { figure->count, figure->sum };
  KpTallyKey key = figure->key;

  if (leaf != NULL && leaf->kind == KP_FRAME_CODE)
    key.stack = kp_writer_add_stack (owner->writer, leaf, 1);
  kp_writer_begin_draft (owner->writer, draft_id);
  if (owner->is_marking && figure->to_ns == owner->to_ns)
    kp_writer_add_tally (owner->writer, &figure->thread->thread, &key, &gain);
  else
    kp_writer_add_late_tally (owner->writer, &figure->thread->thread, &key, &gain, figure->from_ns,
                              figure->to_ns);
}

/* Returns: (transfer none): its frames, as the view of @kind has them. */
static GArray *
unfold (const KpStack *self, KpEventKind kind)
{
  const KpStacks *owner = self->owner;
  GArray *frames = g_array_set_size (owner->frames, 0);

  append_frames (frames, owner->table, self->parts[PART_GUEST]);
  kp_net_work_unlink (frames, kind);
  append_frames (frames, owner->table, self->parts[PART_USER]);
  append_frames (frames, owner->table, self->parts[PART_KERNEL]);
  return frames;
}

static KpStackId
write_frames (const KpStacks *self, const GArray *frames)
{
  return kp_writer_add_stack (self->writer, (const KpFrame *) frames->data, frames->len);
}

static const Written *
write_stack (const KpStack *self, const Figure *figure)
{
  KpStacks *owner = self->owner;
  const KpLiveThread *thread = figure->thread;
  Written wanted = { .key.kind = figure->event.kind }, *written;

  memcpy (wanted.key.parts, self->parts, sizeof self->parts);
  if (wanted.key.kind == KP_EVENT_NET) {
    wanted.key.role = thread->thread.role;
    wanted.key.moves_packets = thread->moves_packets;
  }
  if (owner->written_run != kp_writer_get_run (owner->writer))
    g_hash_table_remove_all (owner->written);
  owner->written_run = kp_writer_get_run (owner->writer);
  written = g_hash_table_lookup (owner->written, &wanted);
  if (written == NULL) {
    GArray *frames = unfold (self, wanted.key.kind);

    wanted.is_kept = wanted.key.kind != KP_EVENT_NET || kp_net_work_pick (frames, thread);
    wanted.stack = wanted.is_kept ? write_frames (owner, frames) : KP_STACK_EMPTY;
    g_hash_table_add (owner->written, written = g_memdup2 (&wanted, sizeof wanted));
  }
  return written;
}

static void
write_event (const KpStack *self, const Figure *figure, guint64 draft_id)
{
  const Written *written = write_stack (self, figure);
  KpEvent event = figure->event;

  if (!written->is_kept)
    return;
  event.stack = written->stack;
  kp_writer_begin_draft (self->owner->writer, draft_id);
  kp_writer_add_event (self->owner->writer, figure->thread != NULL ? &figure->thread->thread : NULL,
                       &event);
}

/* @draft_id: 0 unless it is a draft. */
static void
write_figure (const KpStack *self, const Figure *figure, guint64 draft_id)
{
  (figure->key.name != NULL ? write_tally : write_event) (self, figure, draft_id);
}

static void
add_figure (KpStack *self, Figure figure)
{
  if (self->awaits == 0) {
    write_figure (self, &figure, 0);
    return;
  }
  figure.thread = g_rc_box_acquire (figure.thread);
  figure.key.label = g_strdup (figure.key.label);
  if (self->n_figures++ == 0) {
    self->first_figure = figure;
    return;
  }
  if (self->later_figures == NULL)
    self->later_figures = g_array_new (FALSE, FALSE, sizeof (Figure));
  g_array_append_val (self->later_figures, figure);
}

void
kp_stack_add_event (KpStack *self, KpLiveThread *thread, const KpEvent *event)
{
  add_figure (self, (Figure){ thread, *event });
}

void
kp_stack_add_tally (KpStack *self, KpLiveThread *thread, const KpTallyKey *key, guint64 count,
                    guint64 sum)
{
  add_figure (
      self, (Figure){ thread, .key = *key, count, sum, self->owner->from_ns, self->owner->to_ns });
}

/* Ends the wait, and gives the figures to @heir, which may be @self. */
static void
settle (KpStack *self, KpStack *heir)
{
  KpStacks *owner = self->owner;

  self->awaits = 0;
  g_queue_unlink (&owner->waiting, &self->in_waiting);
  g_hash_table_remove (owner->by_sample_id, GSIZE_TO_POINTER (self->sample_id));
  if (self->n_drafted > 0)
    kp_writer_withdraw_drafts (owner->writer, self->draft_id);
  for (guint i = 0; i < self->n_figures; i++)
    add_figure (heir, *get_figure (self, i));
  drop_figures (self);
  kp_stack_unref (self);
}

void
kp_stack_hand_over (KpStack *self, KpStack *heir)
{
  if (self != NULL && self->awaits == AWAITS_HEIR)
    settle (self, heir != NULL ? heir : self);
}

gboolean
kp_stacks_settle_oldest (KpStacks *self)
{
  KpStack *oldest = g_queue_peek_head (&self->waiting);

  if (oldest != NULL)
    settle (oldest, oldest);
  return oldest != NULL;
}

static KpStack *
stack_new (KpStacks *owner, guint awaits)
{
  KpStack *self = g_new (KpStack, 1);

  *self = (KpStack){ owner,
                     1,
                     .awaits = awaits,
                     .born_ns = owner->to_ns,
                     .in_all.data = self,
                     .in_waiting.data = self };
  g_queue_push_tail_link (&owner->all, &self->in_all);
  if (awaits != 0)
    g_queue_push_tail_link (&owner->waiting, &kp_stack_ref (self)->in_waiting);
  if (owner->waiting.length > MAX_WAITING_STACKS)
    kp_stacks_settle_oldest (owner);
  return self;
}

static void
set_part (KpStack *self, guint part, const KpFrame *frames, guint n_frames)
{
  KpStacks *owner = self->owner;
  gboolean is_folded = FALSE;

  self->parts[part] = part == PART_GUEST ? kp_allowance_add_stack (owner->allowance, owner->table,
                                                                   frames, n_frames, &is_folded)
                                         : kp_stack_table_add (owner->table, frames, n_frames);
  owner->n_folded += is_folded && !(self->awaits & KP_AWAITS_GUEST);
}

static guint
find_part (const KpFrame *frame)
{
  if (kp_layer_is_guest (frame->layer))
    return PART_GUEST;
  return frame->layer == KP_LAYER_HOST_USER ? PART_USER : PART_KERNEL;
}

KpStack *
kp_stacks_take (KpStacks *self, const KpInput *sample)
{
  KpStack *stack = stack_new (self, sample->awaits & (KP_AWAITS_GUEST | KP_AWAITS_USER));

  for (guint first = 0, end = 0; first < sample->n_frames; first = end) {
    const guint part = find_part (&sample->frames[first]);

    while (end < sample->n_frames && find_part (&sample->frames[end]) == part)
      end++;
    set_part (stack, part, sample->frames + first, end - first);
  }
  if (stack->awaits != 0) {
    stack->sample_id = sample->id;
    g_hash_table_insert (self->by_sample_id, GSIZE_TO_POINTER (sample->id), stack);
  }
  return stack;
}

KpStack *
kp_stacks_make_blank (KpStacks *self, gboolean is_promised)
{
  const KpFrame cut =
      kp_frame_marker (KP_FRAME_CUT, KP_LAYER_HOST_USER, kp_stack_end_id (KP_STACK_NOT_TAKEN));
  KpStack *stack = stack_new (self, is_promised ? AWAITS_HEIR : 0);

  set_part (stack, PART_USER, &cut, 1);
  return stack;
}

void
kp_stacks_complete (KpStacks *self, const KpInput *part)
{
  KpStack *stack = g_hash_table_lookup (self->by_sample_id, GSIZE_TO_POINTER (part->id));
  const gboolean is_guest = part->kind == KP_INPUT_GUEST_STACK;

  if (stack == NULL)
    return;
  stack->awaits &= ~(guint) (is_guest ? KP_AWAITS_GUEST : KP_AWAITS_USER);
  set_part (stack, is_guest ? PART_GUEST : PART_USER, part->frames, part->n_frames);
  if (stack->awaits == 0)
    settle (stack, stack);
}

void
kp_stacks_add_guest_name (KpStacks *self, const KpFrame *function)
{
  if (kp_allowance_admit_frame (self->allowance, self->table, function))
    kp_writer_add_stack (self->writer, function, 1);
  else
    self->n_folded++;
}

gboolean
kp_stacks_admit_name (KpStacks *self, const char *name)
{
  const gboolean is_admitted = kp_allowance_admit_name (self->allowance, name);

  self->n_folded += !is_admitted;
  return is_admitted;
}

void
kp_stacks_begin_mark (KpStacks *self, guint64 time_ns)
{
  self->from_ns = self->to_ns;
  self->to_ns = time_ns;
  self->is_marking = TRUE;
  kp_allowance_renew (self->allowance, self->to_ns - self->from_ns);
}

/* Leaves behind the parts that no stack has any more. */
static void
renew_table (KpStacks *self)
{
  g_autoptr (KpStackTable) old = g_steal_pointer (&self->table);

  self->table = kp_stack_table_new ();
  self->table_born_ns = self->to_ns;
  g_hash_table_remove_all (self->written);
  for (const GList *link = self->all.head; link != NULL; link = link->next) {
    KpStackId *parts = ((KpStack *) link->data)->parts;

    for (guint part = 0; part < N_PARTS; part++) {
      append_frames (g_array_set_size (self->frames, 0), old, parts[part]);
      parts[part] =
          kp_stack_table_add (self->table, (const KpFrame *) self->frames->data, self->frames->len);
    }
  }
}

static void
write_drafts (gpointer data, gpointer unused)
{
  KpStack *self = data;

  for (; self->n_drafted < self->n_figures; self->n_drafted++) {
    if (self->draft_id == 0)
      self->draft_id = ++self->owner->n_drafts;
    write_figure (self, get_figure (self, self->n_drafted), self->draft_id);
  }
}

void
kp_stacks_end_mark (KpStacks *self)
{
  const KpStack *oldest;

  while ((oldest = g_queue_peek_head (&self->waiting)) != NULL &&
         oldest->born_ns + MAX_WAIT_NS < self->to_ns)
    kp_stacks_settle_oldest (self);
  g_queue_foreach (&self->waiting, write_drafts, NULL);
  self->is_marking = FALSE;

  if (self->table_born_ns + KP_FORMAT_RUN_NS <= self->to_ns ||
      kp_stack_table_count_stacks (self->table) > MAX_TABLE_SIZE ||
      g_hash_table_size (self->written) > MAX_TABLE_SIZE)
    renew_table (self);
}

guint64
kp_stacks_take_folded (KpStacks *self)
{
  const guint64 n_folded = self->n_folded;

  self->n_folded = 0;
  return n_folded;
}
