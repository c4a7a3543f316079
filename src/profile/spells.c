#include "src/profile/spells.h"

#include "src/base/compare.h"
#include "src/base/hash.h"
#include "src/profile/facts.h"
#include "src/profile/format.h"
#include "src/profile/range.h"

/* Less than this is left off a spell's ends. */
#define LEAST_PIECE_NS (20 * KP_NS_PER_MS)

/* Counters are read a moment apart, so the pieces of one spell may not quite touch. */
#define SLACK_NS (60 * KP_NS_PER_MS)

/* A thread that queued for all of a chunk but one part in this many never ran in it. */
#define FULL_DIVISOR 200

#define MAX_SPELLS 1024
#define MAX_PENDING (1 << 17)
#define LEAST_BATCH 4096
#define MAX_HELD_AT_ONCE 64

/* Pieces of one time are taken in this order. */
typedef enum {
  PIECE_OVERDUE, /* A request was as old as the weight, at the span's end. */
  PIECE_ENDED,   /* One that took the weight ended within the span. */
  PIECE_REQUEST, /* A long one has this stack. */
  PIECE_PAUSE,
  PIECE_TIME,    /* A thread spent the weight in one state. */
  PIECE_WITNESS, /* A thread that may have held a lock had this stack. */
} PieceKind;

typedef struct {
  KpSpell spell;
  PieceKind kind;
  guint32 tid;
  guint64 weight_ns;
  gboolean may_continue; /* Nothing began in it. */
  gboolean is_unbroken;  /* It can't be the sum of many short waits. */
} Piece;

/* A spell that may still grow. */
typedef struct {
  KpSpell spell;
  gboolean is_unbroken;
  guint64 piece_end_ns; /* Only a piece that begins just there can continue it. */
  guint64 lead_ns;      /* Of its stack, or its holder's, over all others. */
} Joint;

struct _KpSpellFinder {
  KpProfile *profile;
  KpSpan range;
  gboolean parks_only_when_paused;
  gboolean has_holders;
  GStringChunk *labels;
  GArray *pending;
  guint batch_size;
  guint64 latest_ns;
  GHashTable *open;  /* Of Joint. */
  GPtrArray *closed; /* Likewise. */
  guint64 n_dropped;
};

/* A parked vCPU is woken now and then for errands, and goes back to sleep elsewhere. */
static KpStackId
get_key_stack (const KpSpell *spell)
{
  return spell->kind == KP_SPELL_BLOCKED ? spell->stack : KP_STACK_EMPTY;
}

static guint32
get_key_thread (const KpSpell *spell)
{
  return spell->kind == KP_SPELL_DISK ? 0 : spell->thread_id;
}

static guint
hash_spell (gconstpointer spell)
{
  return kp_hash_u64 ((guint64) get_key_thread (spell) << 32 | get_key_stack (spell)) +
         g_direct_hash (((const KpSpell *) spell)->label);
}

static gboolean
spells_join (gconstpointer left, gconstpointer right)
{
  const KpSpell *a = left, *b = right;

  return a->kind == b->kind && get_key_thread (a) == get_key_thread (b) &&
         get_key_stack (a) == get_key_stack (b) && a->label == b->label &&
         a->holder_tid == b->holder_tid;
}

KpSpellFinder *
kp_spell_finder_new (KpProfile *profile, KpSpan range)
{
  const KpSpellFinder self = {
    profile,
    range,
    kp_profile_parks_only_when_paused (profile),
    kp_profile_get_fact (profile, KP_FACT_HOLDERS) != NULL,
    g_string_chunk_new (256),
    g_array_new (FALSE, FALSE, sizeof (Piece)),
    LEAST_BATCH,
    .open = g_hash_table_new (hash_spell, spells_join),
    g_ptr_array_new_with_free_func (g_free),
  };

  return g_memdup2 (&self, sizeof self);
}

void
kp_spell_finder_free (KpSpellFinder *self)
{
  g_list_free_full (g_hash_table_get_keys (self->open), g_free);
  g_hash_table_unref (self->open);
  g_ptr_array_unref (self->closed);
  g_array_unref (self->pending);
  g_string_chunk_free (self->labels);
  g_free (self);
}

/* However short a pause is, it names the spell of the vCPUs. */
static void
close_joint (KpSpellFinder *self, Joint *joint)
{
  const KpSpan span = joint->spell.span;

  if (joint->is_unbroken && span.to_ns >= self->range.from_ns && span.from_ns < self->range.to_ns &&
      (kp_span_length (span) >= KP_LEAST_SPELL_NS || joint->spell.kind == KP_SPELL_PAUSE))
    g_ptr_array_add (self->closed, joint);
  else
    g_free (joint);
}

static Joint *
begin_joint (KpSpellFinder *self, const Piece *piece, KpSpan span)
{
  Joint *joint = g_hash_table_lookup (self->open, piece);

  if (joint != NULL) {
    g_hash_table_remove (self->open, joint);
    close_joint (self, joint);
  }
  joint = g_memdup2 (&(Joint){ piece->spell, piece->is_unbroken }, sizeof *joint);
  joint->spell.span = span;
  g_hash_table_add (self->open, joint);
  return joint;
}

/* Returns: (nullable): the spell like @piece that lasted until @time_ns. */
static Joint *
find_joint (const KpSpellFinder *self, const Piece *piece, guint64 time_ns)
{
  Joint *joint = g_hash_table_lookup (self->open, piece);

  return joint != NULL && kp_excess (time_ns, joint->spell.span.to_ns) <= SLACK_NS ? joint : NULL;
}

/* A spell's first piece lies at the end of its span, and its last at the start. */
static void
join_time (KpSpellFinder *self, const Piece *piece)
{
  const KpSpan span = piece->spell.span;
  const guint64 length_ns = MIN (piece->weight_ns, kp_span_length (span));
  Joint *joint = find_joint (self, piece, span.from_ns);

  if (joint != NULL && joint->piece_end_ns == span.from_ns && piece->may_continue &&
      (joint->is_unbroken || piece->is_unbroken)) {
    joint->spell.span.to_ns = MAX (joint->spell.span.to_ns, span.from_ns + length_ns);
    joint->is_unbroken = TRUE;
  } else {
    joint = begin_joint (self, piece, (KpSpan){ span.to_ns - length_ns, span.to_ns });
  }
  joint->piece_end_ns = span.to_ns;
}

static void
join_overdue (KpSpellFinder *self, const Piece *piece)
{
  const guint64 seen_ns = piece->spell.span.to_ns;
  const KpSpan life = { kp_excess (seen_ns, piece->weight_ns), seen_ns };
  Joint *joint = find_joint (self, piece, life.from_ns);

  if (joint == NULL)
    joint = begin_joint (self, piece, life);
  if (life.from_ns < joint->spell.span.from_ns)
    joint->spell.op = piece->spell.op;
  joint->spell.span = kp_span_unite (joint->spell.span, life);
  joint->spell.is_on_host |= piece->spell.is_on_host;
  joint->spell.n_requests = MAX (joint->spell.n_requests, piece->spell.n_requests);
}

/* Of a request that was never seen under way, it is known only in which chunk it ended. */
static void
join_ended (KpSpellFinder *self, const Piece *piece)
{
  const KpSpan chunk = piece->spell.span;
  const guint64 middle_ns = chunk.from_ns + kp_span_length (chunk) / 2;
  Joint *joint = find_joint (self, piece, chunk.from_ns);

  if (joint != NULL)
    joint->spell.is_on_host |= piece->spell.is_on_host;
  if (joint != NULL && joint->spell.span.to_ns >= chunk.to_ns)
    joint->spell.n_ended += MIN (piece->spell.n_ended, G_MAXUINT32 - joint->spell.n_ended);
  else if (joint != NULL)
    joint->spell.span.to_ns = MAX (joint->spell.span.to_ns,
                                   MIN (joint->spell.span.from_ns + piece->weight_ns, chunk.to_ns));
  else if (piece->weight_ns >= KP_LEAST_SPELL_NS)
    begin_joint (self, piece, (KpSpan){ kp_excess (middle_ns, piece->weight_ns), middle_ns });
}

static void
join_request (const KpSpellFinder *self, const Piece *piece)
{
  Joint *joint = find_joint (self, piece, piece->spell.span.from_ns);

  if (joint != NULL && piece->weight_ns > joint->lead_ns) {
    joint->spell.thread_id = piece->spell.thread_id;
    joint->spell.stack = piece->spell.stack;
    joint->lead_ns = piece->weight_ns;
  }
}

static void
join_pause (KpSpellFinder *self, const Piece *piece)
{
  Joint *joint = find_joint (self, piece, piece->spell.span.from_ns);

  if (joint == NULL)
    joint = begin_joint (self, piece, piece->spell.span);
  joint->spell.span = kp_span_unite (joint->spell.span, piece->spell.span);
}

/* This is Boyer and Moore's vote: a stack that has most of the time wins it. */
static void
hear_witness (Joint *joint, const Piece *piece)
{
  const KpSpan span = piece->spell.span;
  const guint64 shared_ns = kp_span_length (kp_span_clip (span, joint->spell.span));
  const guint64 weight_ns =
      shared_ns > 0 ? kp_pro_rata (piece->weight_ns, shared_ns, kp_span_length (span)) : 0;

  if (piece->tid != joint->spell.holder_tid || weight_ns == 0)
    return;
  if (piece->spell.stack == joint->spell.holder_stack) {
    joint->lead_ns += weight_ns;
  } else if (weight_ns > joint->lead_ns) {
    joint->spell.holder_stack = piece->spell.stack;
    joint->lead_ns = weight_ns - joint->lead_ns;
  } else {
    joint->lead_ns -= weight_ns;
  }
}

static void
find_holders_stacks (const KpSpellFinder *self, guint first_closed, const Piece *pieces,
                     guint n_pieces)
{
  g_autoptr (GList) joints = g_hash_table_get_keys (self->open);
  guint n_held = 0;

  for (guint i = first_closed; i < self->closed->len; i++)
    joints = g_list_prepend (joints, self->closed->pdata[i]);
  for (const GList *link = joints; link != NULL && n_held < MAX_HELD_AT_ONCE; link = link->next) {
    Joint *joint = link->data;

    if (joint->spell.holder_tid == 0 || kp_span_length (joint->spell.span) < KP_LEAST_SPELL_NS)
      continue;
    n_held++;
    for (const Piece *piece = pieces; piece < pieces + n_pieces; piece++)
      if (piece->kind == PIECE_WITNESS || piece->spell.kind == KP_SPELL_BLOCKED)
        hear_witness (joint, piece);
  }
}

static int
compare_pieces (gconstpointer left, gconstpointer right)
{
  const Piece *a = left, *b = right;

  return a->spell.span.from_ns != b->spell.span.from_ns
             ? kp_compare_falling (b->spell.span.from_ns, a->spell.span.from_ns)
             : kp_compare_falling (b->kind, a->kind);
}

static int
compare_lengths (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (kp_span_length ((*(KpSpell *const *) left)->span),
                             kp_span_length ((*(KpSpell *const *) right)->span));
}

static void
close_joints_before (KpSpellFinder *self, guint64 time_ns)
{
  GHashTableIter all;
  Joint *joint;

  g_hash_table_iter_init (&all, self->open);
  while (g_hash_table_iter_next (&all, (gpointer *) &joint, NULL)) {
    if (kp_excess (time_ns, joint->spell.span.to_ns) > SLACK_NS) {
      g_hash_table_iter_remove (&all);
      close_joint (self, joint);
    }
  }
  if (self->closed->len > MAX_SPELLS) {
    g_ptr_array_sort (self->closed, compare_lengths);
    self->n_dropped += self->closed->len - MAX_SPELLS;
    g_ptr_array_set_size (self->closed, MAX_SPELLS);
  }
}

static void
join_pieces_before (KpSpellFinder *self, guint64 time_ns)
{
  const guint first_closed = self->closed->len;
  const Piece *pieces;
  guint n_pieces = 0;

  g_array_sort (self->pending, compare_pieces);
  pieces = (const Piece *) self->pending->data;
  for (; n_pieces < self->pending->len && pieces[n_pieces].spell.span.from_ns < time_ns;
       n_pieces++) {
    const Piece *piece = &pieces[n_pieces];

    if (piece->kind == PIECE_TIME)
      join_time (self, piece);
    else if (piece->kind == PIECE_OVERDUE)
      join_overdue (self, piece);
    else if (piece->kind == PIECE_ENDED)
      join_ended (self, piece);
    else if (piece->kind == PIECE_REQUEST)
      join_request (self, piece);
    else if (piece->kind == PIECE_PAUSE)
      join_pause (self, piece);
  }
  find_holders_stacks (self, first_closed, pieces, n_pieces);
  close_joints_before (self, time_ns);
  g_array_remove_range (self->pending, 0, n_pieces);
  self->batch_size = CLAMP (2 * self->pending->len, LEAST_BATCH, MAX_PENDING);
}

static void
add_piece (KpSpellFinder *self, Piece piece)
{
  const KpSpan whole = { 0, kp_profile_get_duration_ns (self->profile) };

  piece.spell.span = kp_span_clip (piece.spell.span, whole);
  if (kp_span_length (piece.spell.span) == 0)
    return;
  if (piece.spell.label != NULL)
    piece.spell.label = g_string_chunk_insert_const (self->labels, piece.spell.label);
  g_array_append_val (self->pending, piece);
  self->latest_ns = MAX (self->latest_ns, piece.spell.span.from_ns);
  if (self->pending->len >= self->batch_size)
    join_pieces_before (self, self->pending->len < MAX_PENDING
                                  ? kp_excess (self->latest_ns, KP_FORMAT_LATE_NS)
                                  : G_MAXUINT64);
}

static gboolean
has_function (const KpSpellFinder *self, KpStackId stack, const char *name)
{
  const KpStackTable *stacks = kp_profile_get_stacks (self->profile);

  for (; stack != KP_STACK_EMPTY; stack = kp_stack_table_get_caller (stacks, stack)) {
    const KpFrame *frame =
        kp_stack_table_get_frame (stacks, kp_stack_table_get_leaf (stacks, stack));

    if (!kp_layer_is_guest (frame->layer) && frame->name != NULL &&
        g_str_has_prefix (frame->name, name))
      return TRUE;
  }
  return FALSE;
}

/* Two kinds of waiting look idle and aren't. A vCPU halts inside KVM, so one that sleeps in QEMU is
 * parked. The main loop calls aio_poll() only to wait for requests, with all else held up. */
static void
add_wait (KpSpellFinder *self, const KpEvent *event, KpRole role, Piece piece)
{
  const gboolean is_idle = (event->flags & KP_EVENT_IDLE) != 0;

  piece.kind = PIECE_TIME;
  piece.may_continue = event->count == 0;
  piece.is_unbroken = event->count <= 1;
  if (is_idle && role == KP_ROLE_VCPU && self->parks_only_when_paused &&
      has_function (self, event->stack, "futex_wait")) {
    piece.spell.kind = KP_SPELL_PARKED;
    piece.may_continue = piece.is_unbroken = TRUE;
  } else if (!is_idle || (role == KP_ROLE_MAIN && has_function (self, event->stack, "aio_poll"))) {
    piece.spell.kind = KP_SPELL_BLOCKED;
    piece.spell.holder_tid = event->holder_tid;
  } else if (role == KP_ROLE_MAIN && self->has_holders) {
    piece.kind = PIECE_WITNESS;
  } else {
    return;
  }
  add_piece (self, piece);
}

static void
add_request (KpSpellFinder *self, const KpEvent *event, Piece piece)
{
  piece.kind = PIECE_REQUEST;
  piece.spell.kind = KP_SPELL_DISK;
  piece.weight_ns = event->weight_ns / MAX (event->count, 1);
  if (piece.weight_ns < KP_OVERDUE_NS)
    return;
  piece.spell.label = kp_profile_get_disk_fact (self->profile, event->request.disk, "name");
  add_piece (self, piece);
}

void
kp_spell_finder_add_event (KpSpellFinder *self, const KpEvent *event)
{
  const KpThread *thread;
  Piece piece;

  /* Spells without a CPU are found in the budget, which every profile has. */
  if (event->kind == KP_EVENT_QUEUE || event->kind == KP_EVENT_NET ||
      (event->kind == KP_EVENT_CPU ? !self->has_holders : event->weight_ns < LEAST_PIECE_NS))
    return;
  thread = kp_profile_find_thread (self->profile, event->thread_id);
  if (thread == NULL)
    return;
  piece = (Piece){ { kp_event_get_span (event), .thread_id = thread->id, .stack = event->stack },
                   PIECE_WITNESS,
                   thread->tid,
                   event->weight_ns };
  if (event->kind == KP_EVENT_WAIT) {
    add_wait (self, event, thread->role, piece);
  } else if (event->kind == KP_EVENT_IO) {
    add_request (self, event, piece);
  } else if (thread->role == KP_ROLE_MAIN || thread->role == KP_ROLE_OTHER) {
    piece.spell.span.to_ns = piece.spell.span.from_ns + 1;
    add_piece (self, piece);
  }
}

static void
add_time_without_cpu (KpSpellFinder *self, const KpTally *tally, Piece piece)
{
  const guint64 chunk_ns = kp_span_length (piece.spell.span);

  if (g_str_equal (tally->key.label, KP_BUDGET_RUN_QUEUE))
    piece.spell.kind = KP_SPELL_QUEUED;
  else if (g_str_equal (tally->key.label, KP_BUDGET_THROTTLED))
    piece.spell.kind = KP_SPELL_THROTTLED;
  else
    return;
  piece.spell.thread_id = tally->key.thread_id;
  piece.kind = PIECE_TIME;
  piece.may_continue = TRUE;
  piece.is_unbroken = tally->key.thread_id < KP_THREAD_FIRST_MERGED &&
                      chunk_ns >= KP_LEAST_SPELL_NS / 2 &&
                      tally->sum >= chunk_ns - chunk_ns / FULL_DIVISOR;
  add_piece (self, piece);
}

/* Its weight is about how long the slowest took. */
static void
count_slow_requests (const KpTally *tally, Piece *piece)
{
  piece->weight_ns = 0;
  for (guint i = 0; i < tally->n_buckets; i++) {
    const guint64 least_ns = kp_histogram_bucket_floor (tally->first_bucket + i);

    if (tally->buckets[i] == 0 || least_ns < KP_OVERDUE_NS)
      continue;
    piece->weight_ns = (least_ns + kp_histogram_bucket_floor (tally->first_bucket + i + 1)) / 2;
    piece->spell.n_ended += MIN (tally->buckets[i], G_MAXUINT16);
  }
}

void
kp_spell_finder_add_tally (KpSpellFinder *self, const KpTally *tally)
{
  const char *name = tally->key.name;
  Piece piece = { { { tally->from_ns, tally->to_ns } }, .weight_ns = tally->sum };

  if (g_str_equal (name, KP_TALLY_BUDGET)) {
    if (tally->sum >= LEAST_PIECE_NS)
      add_time_without_cpu (self, tally, piece);
    return;
  }
  piece.spell.kind = KP_SPELL_DISK;
  piece.spell.label = tally->key.label;
  piece.spell.op = tally->key.code % KP_N_DISK_OPS;
  piece.spell.n_requests = 1;
  piece.spell.is_on_host = !g_str_has_prefix (name, "disk.guest-");
  piece.is_unbroken = TRUE;
  if (g_str_equal (name, KP_TALLY_PAUSE)) {
    piece.kind = PIECE_PAUSE;
    piece.spell.kind = KP_SPELL_PAUSE;
  } else if (g_str_equal (name, KP_TALLY_DISK_OVERDUE) ||
             g_str_equal (name, KP_TALLY_DISK_GUEST_OVERDUE)) {
    piece.kind = PIECE_OVERDUE;
    piece.spell.n_requests = MIN (tally->count, G_MAXUINT16);
  } else if (g_str_equal (name, KP_TALLY_DISK_TIME) ||
             g_str_equal (name, KP_TALLY_DISK_GUEST_TIME)) {
    piece.kind = PIECE_ENDED;
    count_slow_requests (tally, &piece);
  } else {
    return;
  }
  if (piece.kind == PIECE_PAUSE || piece.weight_ns >= KP_OVERDUE_NS)
    add_piece (self, piece);
}

void
kp_spell_finder_finish (KpSpellFinder *self)
{
  join_pieces_before (self, G_MAXUINT64);
  for (guint i = 0; i < self->closed->len; i++)
    kp_profile_add_spell (self->profile, self->closed->pdata[i]);
  if (self->n_dropped > 0)
    kp_profile_set_gap_printf (self->profile, "stalls", "Give --time a shorter range",
                               "Only the longest stalls are listed; %" G_GUINT64_FORMAT
                               " of a thread or a disk are left out",
                               self->n_dropped);
}
