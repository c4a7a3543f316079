#include "kvm/reader/wait-tally.h"

#include "src/analysis/task-wait.h"
#include "src/base/figure.h"
#include "src/base/hash.h"

#define MAX_SITES_SIZE (8 << 20)

/* Of idle waits, and of the others. Thinning leaves at most one more. */
#define MAX_IDLE_ROWS 127
#define MAX_BUSY_ROWS (KP_MAX_TOLD_WAITS - MAX_IDLE_ROWS - 2)

struct _KpWaitSite {
  KpWaitTally *owner;
  GBytes *stack;
  guint n_refs;
  guint64 id;
  guint64 told;       /* In the answer with this number, or 0. */
  KpTaskWait meaning; /* For a task that is plainly asleep. Its place is void. */
};

typedef struct {
  KpWait wait; /* It holds a reference. */
  double for_rounds, for_all;
  guint64 n_samples;
} Row;

struct _KpWaitTally {
  GHashTable *sites; /* By their stacks. */
  gsize sites_size;
  guint64 n_sites_made;
  GHashTable *rows;
  guint64 n_answers; /* From 1. */
};

static guint
hash_row (gconstpointer row)
{
  const KpWait *wait = row;

  return kp_hash_u64 (wait->site->id << 8 ^ wait->flags ^ (guint64) wait->lock << 32);
}

static gboolean
rows_equal (gconstpointer left, gconstpointer right)
{
  const KpWait *a = left, *b = right;

  return a->site == b->site && a->flags == b->flags && a->lock == b->lock;
}

static void
row_free (gpointer row)
{
  kp_wait_site_unref (((Row *) row)->wait.site);
  g_free (row);
}

KpWaitTally *
kp_wait_tally_new (void)
{
  return g_memdup2 (
      &(KpWaitTally){ g_hash_table_new (g_bytes_hash, g_bytes_equal),
                      .rows = g_hash_table_new_full (hash_row, rows_equal, row_free, NULL),
                      .n_answers = 1 },
      sizeof (KpWaitTally));
}

void
kp_wait_tally_free (KpWaitTally *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->rows);
  g_hash_table_unref (self->sites);
  g_free (self);
}

KpWaitSite *
kp_wait_tally_find_site (KpWaitTally *self, const GArray *frames)
{
  g_autoptr (GBytes) stack = kp_message_encode_stack (frames);
  KpWaitSite *site = g_hash_table_lookup (self->sites, stack);

  if (site == NULL) {
    site = g_new (KpWaitSite, 1);
    *site = (KpWaitSite){ self, g_bytes_ref (stack), .id = ++self->n_sites_made,
                          .meaning = kp_task_wait_explain ((const KpFrame *) frames->data,
                                                           frames->len, 0) };
    g_hash_table_insert (self->sites, stack, site);
    self->sites_size += g_bytes_get_size (stack);
  }
  site->n_refs++;
  return site;
}

void
kp_wait_site_unref (KpWaitSite *site)
{
  if (site == NULL || --site->n_refs > 0)
    return;
  g_hash_table_remove (site->owner->sites, site->stack);
  site->owner->sites_size -= g_bytes_get_size (site->stack);
  g_bytes_unref (site->stack);
  g_free (site);
}

gboolean
kp_wait_tally_is_full (const KpWaitTally *self)
{
  return self->sites_size > MAX_SITES_SIZE;
}

void
kp_wait_tally_add (KpWaitTally *self, KpWait wait, KpWaitWeight weight)
{
  const KpLockKind lock = wait.site->meaning.lock;
  Row *row;

  /* Each thread of a parked pool may have a futex of its own, and would have a row of its own. */
  if ((lock != KP_LOCK_FILE && lock != KP_LOCK_FUTEX) || (wait.flags & KP_TASK_RUNNABLE))
    wait.lock = 0;
  row = g_hash_table_lookup (self->rows, &wait);
  if (row == NULL) {
    row = g_memdup2 (&(Row){ wait }, sizeof *row);
    wait.site->n_refs++;
    g_hash_table_add (self->rows, row);
  }
  *(weight.is_for_round ? &row->for_rounds : &row->for_all) += weight.tasks;
  row->n_samples++;
}

static gboolean
is_idle (const Row *row)
{
  return row->wait.flags == KP_EVENT_IDLE ||
         (row->wait.flags == 0 && row->wait.site->meaning.kind == KP_WAIT_WORK);
}

static double
count_tasks (const Row *row, guint n_rounds)
{
  return row->for_all + row->for_rounds / MAX (n_rounds, 1);
}

double
kp_wait_tally_count_busy (const KpWaitTally *self, guint n_rounds)
{
  double n_tasks = 0;
  GHashTableIter all;
  const Row *row;

  g_hash_table_iter_init (&all, self->rows);
  while (g_hash_table_iter_next (&all, (gpointer *) &row, NULL))
    n_tasks += is_idle (row) ? 0 : count_tasks (row, n_rounds);
  return n_tasks;
}

static void
tell_row (const KpWaitTally *self, const Row *row, double tasks, guint64 n_samples, KpLink *link)
{
  KpWaitSite *site = row->wait.site;
  const gboolean is_known = site->told != 0 && site->told + 1 >= self->n_answers;

  kp_message_queue_wait (link,
                         &(KpGuestWaitRow){ site->id, row->wait.flags, row->wait.lock,
                                            kp_figure_round (tasks * KP_WHOLE_TASK), n_samples },
                         is_known ? NULL : site->stack);
  site->told = self->n_answers;
}

/* Of too many rows, the light ones take turns: each time that they have made up a whole step, the
 * one at which they did stands for them. So no weight is lost, and none is favoured. */
static void
tell_rows (const KpWaitTally *self, const GPtrArray *rows, guint max_rows, KpLink *link)
{
  double step = 0, carried = 0;
  guint64 n_carried = 0;
  const Row *light = NULL;

  for (guint i = 0; i < rows->len && rows->len > max_rows; i++)
    step += ((const Row *) rows->pdata[i])->for_all / max_rows;
  for (guint i = 0; i < rows->len; i++) {
    const Row *row = rows->pdata[i];

    if (row->for_all >= step) {
      tell_row (self, row, row->for_all, row->n_samples, link);
      continue;
    }
    light = row;
    carried += row->for_all;
    n_carried += row->n_samples;
    if (carried >= step) {
      tell_row (self, row, step, n_carried, link);
      carried -= step;
      n_carried = 0;
    }
  }
  if (light != NULL && carried > 0)
    tell_row (self, light, carried, n_carried, link);
}

void
kp_wait_tally_tell (KpWaitTally *self, guint n_rounds, KpLink *link)
{
  g_autoptr (GPtrArray) idle = g_ptr_array_new ();
  g_autoptr (GPtrArray) busy = g_ptr_array_new ();
  GHashTableIter all;
  Row *row;

  g_hash_table_iter_init (&all, self->rows);
  while (g_hash_table_iter_next (&all, (gpointer *) &row, NULL)) {
    row->for_all = count_tasks (row, n_rounds);
    g_ptr_array_add (is_idle (row) ? idle : busy, row);
  }
  tell_rows (self, busy, MAX_BUSY_ROWS, link);
  tell_rows (self, idle, MAX_IDLE_ROWS, link);
  g_hash_table_remove_all (self->rows);
  self->n_answers++;
}
