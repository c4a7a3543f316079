#include "src/profile/migrate.h"

#include "src/profile/amounts.h"
#include "src/profile/cut-reason.h"
#include "src/profile/facts.h"
#include "src/profile/format.h"
#include "src/profile/range.h"

#define MAX_DISKS 64 /* No more were timed. */

#define MAX_HELD_CHUNKS 256
/* A hostile file could have every wait cover every chunk. */
#define PIECES_PER_WAIT 4
#define FREE_PIECES (1 << 16)
/* Stacks and counters were read a moment apart, so this small a shortfall is no missing stack. */
#define SKEW_DIVISOR 50
#define MAX_JITTER_NS (50 * KP_NS_PER_MS)

typedef struct {
  KpEvent event;
  guint64 count;
  gboolean is_untimed; /* A request whose end was missed. */
} Piece;

typedef struct {
  KpSpan span;
  GArray *pieces;
  GArray *tallies;
} Chunk;

/* The figures of one thread in one chunk, of one disk's operation, or of one reason's places. Each
 * member holds pointers to them. */
enum {
  WALL,
  STATES,
  OUTSIDE_GUEST,
  EXITS,
  TIME,
  COUNT,
  STACK_TIME,
  STACK_COUNT,
  UNTIMED,
  N_MEMBERS
};

typedef struct {
  KpEvent filler; /* For the time that has no stack. */
  GPtrArray *members[N_MEMBERS];
} Account;

struct _KpMigration {
  KpProfile *profile;
  KpFold *fold;
  gboolean holds[KP_N_EVENT_KINDS];
  gboolean holds_exits;
  GPtrArray *chunks;
  guint64 n_spare_pieces;
  GStringChunk *strings;
  GHashTable *places; /* KpTally: each place, and each reason, over the whole recording. */
};

static void
chunk_free (gpointer data)
{
  Chunk *chunk = data;

  for (guint i = 0; i < chunk->tallies->len; i++)
    g_free ((gpointer) g_array_index (chunk->tallies, KpTally, i).buckets);
  g_array_unref (chunk->tallies);
  g_array_unref (chunk->pieces);
  g_free (chunk);
}

static void
account_free (gpointer data)
{
  for (guint i = 0; i < N_MEMBERS; i++)
    g_ptr_array_unref (((Account *) data)->members[i]);
  g_free (data);
}

static int
compare_keys (gconstpointer left, gconstpointer right, gpointer unused)
{
  return g_strcmp0 (left, right);
}

static GTree *
accounts_new (void)
{
  return g_tree_new_full (compare_keys, NULL, g_free, account_free);
}

static Account *
get_account (GTree *accounts, const char *label, guint64 number)
{
  g_autofree char *key = g_strdup_printf ("%" G_GUINT64_FORMAT " %s", number, label);
  Account *account = g_tree_lookup (accounts, key);

  if (account == NULL) {
    account = g_new0 (Account, 1);
    for (guint i = 0; i < N_MEMBERS; i++)
      account->members[i] = g_ptr_array_new ();
    g_tree_insert (accounts, g_steal_pointer (&key), account);
  }
  return account;
}

static guint64
sum (const Account *account, guint member)
{
  return kp_amounts_sum (account->members[member]);
}

/* Returns: what @part lacks of @whole, once it is no more than that. */
static guint64
hold (Account *account, guint part, guint64 whole)
{
  if (sum (account, part) > whole)
    kp_amounts_scale (account->members[part], whole);
  return whole - MIN (whole, sum (account, part));
}

KpMigration *
kp_migration_new (KpProfile *profile, KpFold *fold)
{
  const gboolean is_old = kp_profile_get_fact (profile, KP_FACT_SUMS) == NULL;
  KpMigration *self = g_new (KpMigration, 1);

  *self = (KpMigration){
    profile,
    fold,
    { [KP_EVENT_WAIT] = is_old && kp_profile_get_fact (profile, KP_FACT_WAITS) != NULL,
      [KP_EVENT_IO] = is_old && kp_profile_get_fact (profile, KP_FACT_IO) != NULL },
    is_old && kp_profile_get_fact (profile, KP_FACT_EXITS) != NULL,
    g_ptr_array_new_with_free_func (chunk_free),
    FREE_PIECES,
    g_string_chunk_new (4096),
    g_hash_table_new_full (kp_tally_key_hash, kp_tally_keys_equal, g_free, NULL),
  };
  return self;
}

void
kp_migration_free (KpMigration *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->places);
  g_string_chunk_free (self->strings);
  g_ptr_array_unref (self->chunks);
  g_free (self);
}

static KpTallyKey
keep_key (KpMigration *self, KpTallyKey key)
{
  key.name = g_string_chunk_insert_const (self->strings, key.name);
  key.label = g_string_chunk_insert_const (self->strings, key.label);
  return key;
}

static void
add_to_places (KpMigration *self, KpTallyKey key, const KpTally *gain)
{
  KpTally *total = g_hash_table_lookup (self->places, &key);

  if (total == NULL) {
    total = g_new (KpTally, 1);
    *total = (KpTally){ keep_key (self, key), 0, kp_profile_get_duration_ns (self->profile) };
    g_hash_table_add (self->places, total);
  }
  total->count += gain->count;
  total->sum += gain->sum;
}

/* Returns: G_MAXUINT32 if there is none by that name. */
static guint32
find_disk (const KpProfile *profile, const char *name)
{
  for (guint32 number = 0; number < MAX_DISKS; number++) {
    const char *found = kp_profile_get_disk_fact (profile, number, "name");

    if (found == NULL || g_str_equal (found, name))
      return found != NULL ? number : G_MAXUINT32;
  }
  return G_MAXUINT32;
}

static void
enter_tally (const KpMigration *self, GTree *threads, GTree *stacks, KpTally *tally)
{
  const char *label = tally->key.label;
  const guint32 id = tally->key.thread_id;
  Account *account;

  if (g_str_equal (tally->key.name, KP_TALLY_DISK_TIME)) {
    account = get_account (stacks, label, tally->key.code);
    account->filler =
        (KpEvent){ .thread_id = KP_THREAD_UNKNOWN,
                   .kind = KP_EVENT_IO,
                   .request = { KP_NO_OFFSET, find_disk (self->profile, label), tally->key.code } };
    g_ptr_array_add (account->members[TIME], &tally->sum);
    g_ptr_array_add (account->members[COUNT], &tally->count);
    return;
  }
  account = get_account (threads, "", id);
  account->filler.thread_id = id;
  g_ptr_array_add (account->members[g_str_equal (tally->key.name, KP_TALLY_EXIT) ? EXITS
                                    : g_str_equal (label, KP_BUDGET_WALL)        ? WALL
                                                                                 : STATES],
                   &tally->sum);
  if (g_str_equal (label, KP_BUDGET_KVM) || g_str_equal (label, KP_BUDGET_RUNNING))
    g_ptr_array_add (account->members[OUTSIDE_GUEST], &tally->sum);
  if (id != 0 && (g_str_equal (label, KP_BUDGET_IDLE) || g_str_equal (label, KP_BUDGET_BLOCKED))) {
    account = get_account (stacks, label, id);
    account->filler = (KpEvent){ .thread_id = id,
                                 .kind = KP_EVENT_WAIT,
                                 .flags = g_str_equal (label, KP_BUDGET_IDLE) ? KP_EVENT_IDLE : 0 };
    g_ptr_array_add (account->members[TIME], &tally->sum);
  }
}

static void
enter_piece (const KpMigration *self, GTree *stacks, Piece *piece)
{
  const KpEvent *event = &piece->event;
  Account *account;

  if (event->kind == KP_EVENT_IO) {
    const char *disk = kp_profile_get_disk_fact (self->profile, event->request.disk, "name");

    account = get_account (stacks, disk != NULL ? disk : "", event->request.op);
    g_ptr_array_add (account->members[STACK_COUNT], &piece->count);
  } else {
    account =
        get_account (stacks, event->flags & KP_EVENT_IDLE ? KP_BUDGET_IDLE : KP_BUDGET_BLOCKED,
                     event->thread_id);
  }
  g_ptr_array_add (account->members[piece->is_untimed ? UNTIMED : STACK_TIME],
                   &piece->event.weight_ns);
}

typedef struct {
  KpMigration *migration;
  KpSpan span;
} Settling;

/* Counters were read a little before or after each chunk's end, and a thread's first state may
 * count from long before the recording. The longest state takes up the difference, which keeps
 * totals. */
static void
hold_wall_time (Account *account, guint64 length_ns)
{
  const GPtrArray *states = account->members[STATES];
  const guint64 states_ns = sum (account, STATES);
  guint64 *longest = NULL;

  if (sum (account, WALL) + MAX_JITTER_NS >= length_ns)
    kp_amounts_scale (account->members[WALL], length_ns);
  for (guint i = 0; i < states->len; i++)
    if (longest == NULL || *(guint64 *) states->pdata[i] > *longest)
      longest = states->pdata[i];
  if (longest != NULL && states_ns + MAX_JITTER_NS >= sum (account, WALL))
    *longest = MAX (*longest + sum (account, WALL), states_ns) - states_ns;
}

static gboolean
hold_thread (gpointer key, gpointer value, gpointer data)
{
  const guint64 length_ns = kp_span_length (((const Settling *) data)->span);
  Account *account = value;

  if (account->members[WALL]->len == 0)
    return FALSE;
  if (account->filler.thread_id < KP_THREAD_FIRST_MERGED)
    hold_wall_time (account, length_ns);
  kp_amounts_level (account->members[STATES], sum (account, WALL));
  kp_amounts_level (account->members[EXITS], sum (account, OUTSIDE_GUEST));
  return FALSE;
}

static gboolean
hold_stacks (gpointer key, gpointer value, gpointer data)
{
  const Settling *settling = data;
  KpProfile *profile = settling->migration->profile;
  const KpFrame cut =
      kp_frame_marker (KP_FRAME_CUT, KP_LAYER_HOST_USER, kp_stack_end_id (KP_STACK_NOT_TAKEN));
  Account *account = value;
  const guint64 time_ns = sum (account, TIME);
  const guint64 n_missing = hold (account, STACK_COUNT, sum (account, COUNT));
  KpEvent filler = account->filler;

  filler.count = MIN (n_missing, G_MAXUINT32);
  filler.weight_ns = hold (account, STACK_TIME, time_ns);
  if (account->members[UNTIMED]->len > 0) {
    kp_amounts_scale (account->members[UNTIMED], filler.weight_ns);
    filler.weight_ns = 0;
  } else if (filler.count == 0 && filler.weight_ns <= time_ns / SKEW_DIVISOR) {
    kp_amounts_scale (account->members[STACK_TIME], time_ns);
    filler.weight_ns = 0;
  }
  if (filler.count == 0 && filler.weight_ns == 0)
    return FALSE;
  if (filler.thread_id == KP_THREAD_UNKNOWN)
    kp_profile_set_thread (profile, &(KpThread){ KP_THREAD_UNKNOWN, .name = "(unknown thread)" });
  filler.time_ns = settling->span.from_ns;
  filler.span_ns = kp_span_length (settling->span);
  filler.stack = kp_stack_table_add (kp_profile_get_stacks (profile), &cut, 1);
  kp_fold_add_event (settling->migration->fold, &filler);
  return FALSE;
}

static void
pass_on (KpMigration *self, Chunk *chunk)
{
  for (guint i = 0; i < chunk->tallies->len; i++) {
    KpTally tally = g_array_index (chunk->tallies, KpTally, i);

    if (g_str_equal (tally.key.name, KP_TALLY_EXIT)) {
      /* An exit that was longer than all together had slept, for an unknown part of its time. */
      while (tally.n_buckets > 0 &&
             kp_histogram_bucket_floor (tally.first_bucket + tally.n_buckets - 1) > tally.sum)
        tally.n_buckets--;
      add_to_places (self, (KpTallyKey){ KP_TALLY_EXIT, tally.key.label }, &tally);
    }
    kp_fold_add_tally (self->fold, &tally);
  }
  for (guint i = 0; i < chunk->pieces->len; i++) {
    Piece *piece = &g_array_index (chunk->pieces, Piece, i);

    piece->event.count = piece->count;
    if (piece->count > 0 || piece->event.weight_ns > 0)
      kp_fold_add_event (self->fold, &piece->event);
  }
}

static void
settle_oldest (KpMigration *self)
{
  Chunk *chunk = self->chunks->pdata[0];
  g_autoptr (GTree) threads = accounts_new ();
  g_autoptr (GTree) stacks = accounts_new ();
  Settling settling = { self, chunk->span };

  for (guint i = 0; i < chunk->tallies->len; i++)
    enter_tally (self, threads, stacks, &g_array_index (chunk->tallies, KpTally, i));
  for (guint i = 0; i < chunk->pieces->len; i++)
    enter_piece (self, stacks, &g_array_index (chunk->pieces, Piece, i));
  g_tree_foreach (threads, hold_thread, &settling);
  g_tree_foreach (stacks, hold_stacks, &settling);
  pass_on (self, chunk);
  g_ptr_array_remove_index (self->chunks, 0);
}

static Chunk *
get_chunk (const KpMigration *self, guint index)
{
  return self->chunks->pdata[index];
}

void
kp_migration_begin_chunk (KpMigration *self, KpSpan span)
{
  const Chunk chunk = { span, g_array_new (FALSE, FALSE, sizeof (Piece)),
                        g_array_new (FALSE, FALSE, sizeof (KpTally)) };

  g_ptr_array_add (self->chunks, g_memdup2 (&chunk, sizeof chunk));
  while (self->chunks->len > MAX_HELD_CHUNKS ||
         get_chunk (self, 0)->span.to_ns + KP_FORMAT_LATE_NS < span.from_ns)
    settle_oldest (self);
}

static void
add_piece (Chunk *chunk, Piece piece)
{
  const KpSpan span = kp_span_clip (kp_event_get_span (&piece.event), chunk->span);

  piece.event.time_ns = kp_span_length (span) > 0 ? span.from_ns : chunk->span.from_ns;
  piece.event.span_ns = kp_span_length (span);
  g_array_append_val (chunk->pieces, piece);
}

static void
spread_wait (KpMigration *self, const KpEvent *event)
{
  const KpSpan span = kp_event_get_span (event);

  self->n_spare_pieces += PIECES_PER_WAIT;
  for (guint i = self->chunks->len; i-- > 0 && self->n_spare_pieces > 0;) {
    Chunk *chunk = get_chunk (self, i);
    const guint64 part_ns = kp_span_length (kp_span_clip (span, chunk->span));
    const gboolean is_first = chunk->span.from_ns <= span.from_ns;
    Piece piece = { *event, is_first ? event->count : 0 };

    if (part_ns > 0 || is_first) {
      piece.event.weight_ns = kp_pro_rata (event->weight_ns, part_ns, event->span_ns);
      add_piece (chunk, piece);
      self->n_spare_pieces--;
    }
    if (is_first)
      break;
  }
}

/* A request was counted when it ended. One whose end was missed was charged until the recording's,
 * so all that is known is when it began. */
static void
place_request (KpMigration *self, const KpEvent *event)
{
  const guint64 end_ns = kp_event_get_span (event).to_ns;
  Piece piece = { *event, event->count, end_ns >= kp_profile_get_duration_ns (self->profile) };

  if (piece.is_untimed) {
    piece.event.span_ns = 0;
    piece.event.weight_ns = 1;
  }
  for (guint i = self->chunks->len; i-- > 0;) {
    if (get_chunk (self, i)->span.from_ns <= (piece.is_untimed ? event->time_ns : end_ns)) {
      add_piece (get_chunk (self, i), piece);
      return;
    }
  }
}

void
kp_migration_add_event (KpMigration *self, const KpEvent *event)
{
  if (!self->holds[event->kind])
    kp_fold_add_event (self->fold, event);
  else if (event->kind == KP_EVENT_WAIT)
    spread_wait (self, event);
  else
    place_request (self, event);
}

void
kp_migration_add_tally (KpMigration *self, const KpTally *tally)
{
  const char *name = tally->key.name;
  KpTally kept = *tally;

  if (self->holds_exits && kp_tally_is_exit_place (name)) {
    add_to_places (self, tally->key, tally);
  } else if (self->chunks->len > 0 &&
             ((self->holds[KP_EVENT_WAIT] && g_str_equal (name, KP_TALLY_BUDGET)) ||
              (self->holds[KP_EVENT_IO] && g_str_equal (name, KP_TALLY_DISK_TIME)) ||
              (self->holds_exits && g_str_equal (name, KP_TALLY_EXIT)))) {
    kept.key = keep_key (self, tally->key);
    kept.buckets = g_memdup2 (tally->buckets, tally->n_buckets * sizeof *tally->buckets);
    g_array_append_val (get_chunk (self, self->chunks->len - 1)->tallies, kept);
  } else {
    kp_fold_add_tally (self->fold, tally);
  }
}

/* Places were written whenever their names came, so they are known only for the whole recording. */
static void
settle_places (KpMigration *self)
{
  g_autoptr (GList) all = g_hash_table_get_keys (self->places);
  g_autoptr (GTree) reasons = accounts_new ();

  for (GList *link = all; link != NULL; link = link->next) {
    KpTally *tally = link->data;
    Account *account = get_account (reasons, tally->key.label, 0);

    if (kp_tally_is_exit_place (tally->key.name)) {
      g_ptr_array_add (account->members[STACK_TIME], &tally->sum);
      g_ptr_array_add (account->members[STACK_COUNT], &tally->count);
    }
  }
  /* Each reason turns into the place of its exits that have none. */
  for (GList *link = all; link != NULL; link = link->next) {
    KpTally *tally = link->data;
    Account *account = get_account (reasons, tally->key.label, 0);

    if (!kp_tally_is_exit_place (tally->key.name)) {
      kp_amounts_level (account->members[STACK_TIME], tally->sum);
      tally->key.name = KP_TALLY_EXIT_SITE;
      tally->sum = hold (account, STACK_TIME, tally->sum);
      tally->count = hold (account, STACK_COUNT, tally->count);
    }
  }
  for (GList *link = all; link != NULL; link = link->next) {
    const KpTally *tally = link->data;

    if (tally->count > 0 || tally->sum > 0)
      kp_fold_add_tally (self->fold, tally);
  }
}

void
kp_migration_finish (KpMigration *self)
{
  while (self->chunks->len > 0)
    settle_oldest (self);
  settle_places (self);
}
