/* Waits. Each site's counters say how a thread's time off a CPU is divided, and a stack that is
 * taken there stands for about the site's time until the next. What no site explains is shown with
 * no stack. */
#include "src/base/compare.h"
#include "src/base/hash.h"
#include "src/record/subject.h"

/* A shortfall of less than one part in this many comes from the reading's delay. */
#define NEGLIGIBLE_DIVISOR 100

/* A site counts each of these apart. */
typedef enum {
  ASLEEP,
  QUEUED,
  THROTTLED,
  N_COUNTERS,
} Counter;

typedef struct {
  guint64 count;
  guint64 total_ns;
} Reading;

/* A state that has stacks. */
typedef struct {
  KpThreadState state;
  Counter counter;
  KpEvent event; /* What its events have in common. */
} Kind;

static const Kind kinds[] = {
  { KP_STATE_BLOCKED, ASLEEP, { .kind = KP_EVENT_WAIT } },
  { KP_STATE_IDLE, ASLEEP, { .kind = KP_EVENT_WAIT, .flags = KP_EVENT_IDLE } },
  { KP_STATE_RUN_QUEUE, QUEUED, { .kind = KP_EVENT_QUEUE } },
  { KP_STATE_THROTTLED, THROTTLED, { .kind = KP_EVENT_QUEUE, .flags = KP_EVENT_THROTTLED } },
};

typedef struct {
  guint64 time_ns;
  KpWaitRow row;
  KpStack *stack; /* NULL where a stall begins whose stack is still to come. */
} Sample;

typedef struct {
  guint64 id;
  guint32 tid;
  KpWaitRow row;
  guint64 seen_ns;
  Reading paid[N_COUNTERS];
  gboolean has_stack; /* Until then, @stack is NULL or promised. */
  KpStack *stack;
  guint cpu;
  guint32 holder_tid; /* For a wait that began before the recording, only its sample has this. */
  GArray *samples;    /* Since the last mark. */
} Site;

/* The part of a site's gain that one stack stands for. */
typedef struct {
  Site *site;
  KpStack *stack;
  KpEvent event;
  guint64 picked_ns; /* See KpWaitRow. */
} Piece;

typedef struct {
  KpRecordContext *context;
  GHashTable *sites;
  GHashTable *pieces[KP_N_STATES]; /* During a mark, a TID to its array of Piece. */
} Waits;

static Reading
read_counter (const KpWaitRow *row, Counter counter)
{
  return counter == ASLEEP   ? (Reading){ row->count, row->total_ns }
         : counter == QUEUED ? (Reading){ row->n_queued, row->queued_ns }
                             : (Reading){ row->n_throttled, row->throttled_ns };
}

static KpThreadState
get_state (const Site *site, Counter counter)
{
  if (counter == ASLEEP)
    return site->row.is_idle ? KP_STATE_IDLE : KP_STATE_BLOCKED;
  return counter == QUEUED ? KP_STATE_RUN_QUEUE : KP_STATE_THROTTLED;
}

static void
sample_clear (gpointer sample)
{
  kp_stack_unref (((Sample *) sample)->stack);
}

static void
piece_clear (gpointer piece)
{
  kp_stack_unref (((Piece *) piece)->stack);
}

static void
site_free (gpointer data)
{
  Site *site = data;

  kp_stack_hand_over (site->stack, NULL);
  kp_stack_unref (site->stack);
  g_array_unref (site->samples);
  g_free (site);
}

static gboolean
sites_equal (gconstpointer left, gconstpointer right)
{
  const Site *a = left, *b = right;

  return a->id == b->id && a->tid == b->tid;
}

static gpointer
open_subject (KpRecordContext *context)
{
  Waits self = { context, g_hash_table_new_full (kp_hash_u64_key, sites_equal, site_free, NULL) };

  for (gsize i = 0; i < G_N_ELEMENTS (self.pieces); i++)
    self.pieces[i] = g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) g_array_unref);
  return g_memdup2 (&self, sizeof self);
}

static void
feed (gpointer data, const KpInput *input)
{
  const Waits *self = data;
  KpWaitRow row;
  Site *site;

  kp_input_read_row (input, &row, sizeof row);
  site = g_hash_table_lookup (self->sites, &(Site){ row.site, input->tid });
  if (site == NULL) {
    site = g_new (Site, 1);
    *site = (Site){ row.site, input->tid, .samples = g_array_new (FALSE, FALSE, sizeof (Sample)) };
    g_array_set_clear_func (site->samples, sample_clear);
    g_hash_table_add (self->sites, site);
  }
  site->seen_ns = self->context->to_ns;
  if (site->holder_tid == 0)
    site->holder_tid = row.holder_tid;
  if (input->kind == KP_INPUT_COUNTERS)
    site->row = row;
  else
    g_array_append_vals (
        site->samples,
        &(Sample){ input->time_ns, row, kp_stacks_take (self->context->stacks, input) }, 1);
}

/* How far one of a site's counters has been cut into pieces. */
typedef struct {
  guint64 time_ns;
  Reading reading;
} Progress;

/* Adds a piece for the time from @last to the sample @next, and moves @last on. */
static void
add_piece (Waits *self, Site *site, Counter counter, Progress *last, const Sample *next)
{
  GHashTable *by_tid = self->pieces[get_state (site, counter)];
  GArray *pieces = g_hash_table_lookup (by_tid, GUINT_TO_POINTER (site->tid));
  const Reading then = read_counter (&next->row, counter), now = read_counter (&site->row, counter);
  KpEvent event = { .cpu = site->cpu, .holder_tid = counter == ASLEEP ? site->holder_tid : 0 };

  event.weight_ns = kp_take_gain (MIN (then.total_ns, now.total_ns), &last->reading.total_ns);
  if (event.weight_ns == 0)
    return;
  event.count = kp_take_gain (MIN (then.count, now.count), &last->reading.count);
  kp_record_place_event (self->context, &event, last->time_ns, next->time_ns);
  last->time_ns = next->time_ns;

  if (pieces == NULL) {
    pieces = g_array_new (FALSE, FALSE, sizeof (Piece));
    g_array_set_clear_func (pieces, piece_clear);
    g_hash_table_insert (by_tid, GUINT_TO_POINTER (site->tid), pieces);
  }
  if (site->stack == NULL)
    site->stack = kp_stacks_make_blank (self->context->stacks, TRUE);
  g_array_append_vals (pieces,
                       &(Piece){ site, kp_stack_ref (site->stack), event,
                                 event.count > 1 ? next->row.picked_ns : 0 },
                       1);
}

static void
add_pieces (Waits *self, Site *site, Progress last[N_COUNTERS], const Sample *next)
{
  for (Counter counter = 0; counter < N_COUNTERS; counter++)
    add_piece (self, site, counter, &last[counter], next);
}

static int
compare_samples (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const Sample *) right)->time_ns, ((const Sample *) left)->time_ns);
}

static void
add_start_of_stall (const Waits *self, Site *site)
{
  Sample start = { site->row.stall_since_ns - 1, site->row };

  start.row.count--;
  start.row.total_ns =
      kp_excess (site->row.total_ns, kp_excess (self->context->to_ns, site->row.stall_since_ns));
  g_array_append_val (site->samples, start);
  site->row.stall_since_ns = 0;
}

/* Returns: whether it can be forgotten. */
static gboolean
cut_into_pieces (gpointer key, gpointer unused, gpointer data)
{
  Waits *self = data;
  Site *site = key;
  Progress last[N_COUNTERS];

  if (kp_record_is_stale (self->context, site->seen_ns))
    return TRUE;
  if (!self->context->has_begun) {
    for (Counter counter = 0; counter < N_COUNTERS; counter++)
      site->paid[counter] = read_counter (&site->row, counter);
    site->paid[ASLEEP].count = kp_excess (site->row.count, site->row.is_open);
    return FALSE;
  }

  for (Counter counter = 0; counter < N_COUNTERS; counter++)
    last[counter] = (Progress){ site->id, site->paid[counter] };
  if (site->row.stall_since_ns != 0)
    add_start_of_stall (self, site);
  g_array_sort (site->samples, compare_samples);
  for (guint i = 0; i < site->samples->len; i++) {
    const Sample *sample = &g_array_index (site->samples, Sample, i);

    /* A site's first stack also stands for the time before it. */
    if (site->has_stack)
      add_pieces (self, site, last, sample);
    else
      kp_stack_hand_over (site->stack, sample->stack);
    site->has_stack = sample->stack != NULL;
    if (site->has_stack)
      kp_stack_set (&site->stack, sample->stack);
    else
      g_clear_pointer (&site->stack, kp_stack_unref);
    site->cpu = sample->row.cpu;
  }
  g_array_set_size (site->samples, 0);
  add_pieces (self, site, last, &(Sample){ self->context->to_ns, site->row });
  return FALSE;
}

/* A sleep's chance of a stack doesn't depend on its length, so the stacks of one site are dealt out
 * among its pieces anew, each by the length of its own sleep. Their order is kept. */
static void
deal_stacks (Piece *pieces, guint n_pieces)
{
  g_autoptr (GPtrArray) stacks = g_ptr_array_new_with_free_func ((GDestroyNotify) kp_stack_unref);
  double all_ns = 0, all_picked_ns = 0, passed_ns = 0, passed_picked_ns = 0;
  guint giver = 0;

  for (guint i = 0; i < n_pieces; i++) {
    g_ptr_array_add (stacks, kp_stack_ref (pieces[i].stack));
    all_picked_ns += (double) pieces[i].picked_ns;
    all_ns += pieces[i].picked_ns > 0 ? (double) pieces[i].event.weight_ns : 0;
  }
  for (guint i = 0; i < n_pieces; i++) {
    const double weight_ns = (double) pieces[i].event.weight_ns;

    if (pieces[i].picked_ns == 0)
      continue;
    while (giver + 1 < n_pieces && passed_picked_ns + (double) pieces[giver].picked_ns <=
                                       (passed_ns + weight_ns / 2) / all_ns * all_picked_ns)
      passed_picked_ns += (double) pieces[giver++].picked_ns;
    kp_stack_set (&pieces[i].stack, stacks->pdata[giver]);
    passed_ns += weight_ns;
  }
}

/* The pieces of each site lie together. */
static void
deal_stacks_of_sites (Piece *pieces, guint n_pieces)
{
  for (guint first = 0, end = 1; end <= n_pieces; end++) {
    if (end < n_pieces && pieces[end].site == pieces[first].site)
      continue;
    if (end - first > 1)
      deal_stacks (pieces + first, end - first);
    first = end;
  }
}

/* Such pieces fall short of their state by chance, as often as they pass it. */
static gboolean
are_estimates (const Piece *pieces, guint n_pieces)
{
  return n_pieces > 0 && pieces[0].site->row.is_thinned;
}

static void
write_state (const Waits *self, KpLiveThread *live, const Kind *kind)
{
  GArray *array =
      g_hash_table_lookup (self->pieces[kind->state], GUINT_TO_POINTER (live->thread.tid));
  Piece *pieces = array != NULL ? (Piece *) array->data : NULL;
  const KpParts parts = KP_PARTS_IN (pieces, array != NULL ? array->len : 0, event.weight_ns);
  const guint64 spent_ns = live->spent_ns[kind->state];
  KpEvent rest = kind->event;

  if (kind->state == KP_STATE_BLOCKED)
    deal_stacks_of_sites (pieces, parts.count);
  rest.weight_ns = kp_parts_limit (parts, spent_ns);
  if (rest.weight_ns > spent_ns / NEGLIGIBLE_DIVISOR && !are_estimates (pieces, parts.count)) {
    g_autoptr (KpStack) blank = kp_stacks_make_blank (self->context->stacks, FALSE);

    kp_record_place_event (self->context, &rest, 0, G_MAXUINT64);
    kp_stack_add_event (blank, live, &rest);
  } else {
    kp_parts_fit (parts, spent_ns);
  }

  for (guint i = 0; i < parts.count; i++) {
    Reading *paid = &pieces[i].site->paid[kind->counter];

    if (pieces[i].event.weight_ns == 0)
      continue;
    pieces[i].event.kind = rest.kind;
    pieces[i].event.flags = rest.flags;
    paid->total_ns += pieces[i].event.weight_ns;
    paid->count += pieces[i].event.count;
    kp_stack_add_event (pieces[i].stack, live, &pieces[i].event);
  }
}

static void
write_thread (gpointer tid, gpointer live, gpointer self)
{
  for (gsize i = 0; i < G_N_ELEMENTS (kinds); i++)
    write_state (self, live, &kinds[i]);
}

/* A little stays owed, since a site is read just after its thread's clock. */
static void
write_off (gpointer key, gpointer unused, gpointer data)
{
  Site *site = key;

  for (Counter counter = 0; counter < N_COUNTERS; counter++) {
    const guint64 total_ns = read_counter (&site->row, counter).total_ns;
    guint64 *paid_ns = &site->paid[counter].total_ns;

    if (*paid_ns > total_ns || *paid_ns + KP_MAX_LEAD_NS < total_ns)
      *paid_ns = total_ns;
  }
}

static void
mark (gpointer data)
{
  Waits *self = data;

  g_hash_table_foreach_remove (self->sites, cut_into_pieces, self);
  g_hash_table_foreach (self->context->threads, write_thread, self);
  g_hash_table_foreach (self->sites, write_off, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (self->pieces); i++)
    g_hash_table_remove_all (self->pieces[i]);
}

static void
close_subject (gpointer data)
{
  Waits *self = data;

  for (gsize i = 0; i < G_N_ELEMENTS (self->pieces); i++)
    g_hash_table_unref (self->pieces[i]);
  g_hash_table_unref (self->sites);
  g_free (self);
}

const KpSubject kp_waits_subject = { open_subject, feed, mark, close_subject };
