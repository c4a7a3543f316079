/* The time budget. A thread's wall time is its life within the chunk, and its states are held to
 * that. The subjects that follow hold their own figures to these states. */
#include "src/base/compare.h"
#include "src/record/subject.h"

#define N_RUNNING_STATES (KP_STATE_POLLING - KP_STATE_GUEST + 1)

static const char *const state_labels[KP_N_STATES] = {
  [KP_STATE_GUEST] = KP_BUDGET_GUEST,         [KP_STATE_KVM] = KP_BUDGET_KVM,
  [KP_STATE_RUNNING] = KP_BUDGET_RUNNING,     [KP_STATE_POLLING] = KP_BUDGET_POLLING,
  [KP_STATE_IDLE] = KP_BUDGET_IDLE,           [KP_STATE_BLOCKED] = KP_BUDGET_BLOCKED,
  [KP_STATE_RUN_QUEUE] = KP_BUDGET_RUN_QUEUE, [KP_STATE_THROTTLED] = KP_BUDGET_THROTTLED,
};

typedef struct {
  KpClockRow row;
  gboolean is_fresh; /* Its row has come since the last mark. */
  guint64 seen_ns;
  guint64 paid_ns[KP_N_STATES];
  guint64 model_ns[N_RUNNING_STATES]; /* Of the last chunk that measured any of these. */
} Clock;

typedef struct {
  KpRecordContext *context;
  GHashTable *clocks; /* By TID. */
} Schedule;

static gpointer
open_subject (KpRecordContext *context)
{
  const Schedule self = { context, g_hash_table_new_full (NULL, NULL, NULL, g_free) };

  return g_memdup2 (&self, sizeof self);
}

static void
feed (gpointer data, const KpInput *input)
{
  const Schedule *self = data;
  Clock *clock = g_hash_table_lookup (self->clocks, GUINT_TO_POINTER (input->tid));
  KpClockRow row;

  kp_input_read_row (input, &row, sizeof row);
  if (clock == NULL || clock->row.born_ns != row.born_ns) {
    clock = g_new0 (Clock, 1);
    g_hash_table_insert (self->clocks, GUINT_TO_POINTER (input->tid), clock);
  }
  clock->row = row;
  clock->is_fresh = TRUE;
  clock->seen_ns = self->context->to_ns;
}

/* What doesn't fit stays owed, unless it is too much to have come from the reading's delay. */
static void
take_gains (Clock *clock, guint64 wall_ns, guint64 gains_ns[KP_N_STATES])
{
  gboolean writes_off;

  for (KpThreadState state = 0; state < KP_N_STATES; state++)
    gains_ns[state] = kp_excess (clock->row.spent_ns[state], clock->paid_ns[state]);
  writes_off =
      wall_ns == 0 || kp_parts_sum (KP_PARTS (gains_ns, KP_N_STATES)) > wall_ns + KP_MAX_LEAD_NS;

  kp_parts_limit (KP_PARTS (gains_ns, KP_N_STATES), wall_ns);
  for (KpThreadState state = 0; state < KP_N_STATES; state++)
    clock->paid_ns[state] =
        MAX (clock->paid_ns[state] + gains_ns[state], writes_off ? clock->row.spent_ns[state] : 0);
}

/* Between the exits that are sampled, a vCPU is taken to spend its time as it does around them. */
static void
split_running_time (Clock *clock, guint64 gains_ns[KP_N_STATES])
{
  guint64 *running_ns = gains_ns + KP_STATE_GUEST;
  const guint64 measured_ns = kp_parts_sum (KP_PARTS (running_ns, N_RUNNING_STATES));

  if (measured_ns > 0)
    memcpy (clock->model_ns, running_ns, sizeof clock->model_ns);
  else
    memcpy (running_ns, clock->model_ns, sizeof clock->model_ns);
  kp_parts_fit (KP_PARTS (running_ns, N_RUNNING_STATES), measured_ns + gains_ns[KP_STATE_UNSPLIT]);
}

static void
write_part (const Schedule *self, const KpLiveThread *live, const char *label, guint64 time_ns)
{
  if (label != NULL && time_ns > 0)
    kp_writer_add_tally (self->context->writer, &live->thread,
                         &(KpTallyKey){ KP_TALLY_BUDGET, label }, &(KpHistogram){ .sum = time_ns });
}

/* Returns: whether it can be forgotten. */
static gboolean
mark_clock (gpointer tid, gpointer value, gpointer data)
{
  const Schedule *self = data;
  KpRecordContext *context = self->context;
  Clock *clock = value;
  const guint64 end_ns = clock->row.died_ns != 0 ? clock->row.died_ns : context->to_ns;
  const guint64 wall_ns =
      kp_excess (MIN (end_ns, context->to_ns), MAX (clock->row.born_ns, context->from_ns));
  KpLiveThread *live;

  if (!clock->is_fresh || clock->row.born_ns > context->to_ns)
    return kp_record_is_stale (context, clock->seen_ns);
  clock->is_fresh = FALSE;

  live = kp_record_get_thread (context, GPOINTER_TO_UINT (tid));
  take_gains (clock, wall_ns, live->spent_ns);
  split_running_time (clock, live->spent_ns);
  write_part (self, live, KP_BUDGET_WALL, wall_ns);
  for (KpThreadState state = 0; state < KP_N_STATES; state++)
    write_part (self, live, state_labels[state], live->spent_ns[state]);
  return FALSE;
}

static void
mark (gpointer self)
{
  g_hash_table_foreach_remove (((Schedule *) self)->clocks, mark_clock, self);
}

static void
close_subject (gpointer self)
{
  g_hash_table_unref (((Schedule *) self)->clocks);
  g_free (self);
}

const KpSubject kp_schedule_subject = { open_subject, feed, mark, close_subject };
