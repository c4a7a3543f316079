/* The guest's own requests. Its reader answers a moment after each mark, so the gains are written
 * late, for the chunks that have had no answer yet. The guest chooses every figure, so all are
 * bounded.
 *
 * Where the host has no I/O to time, the guest's time is shared out among sampled stacks. Each
 * stands for what ended between it and the next. */
#include "src/base/compare.h"
#include "src/profile/range.h"
#include "src/record/answers.h"

#define MAX_DISKS 64
#define MAX_SAMPLES 1024     /* Of one lane, between two answers. */
#define MAX_DEPTH 65536      /* Requests in flight at once. */
#define MAX_COUNT (1u << 30) /* In one answer. */
#define MAX_BYTES (1ull << 50)
#define MAX_AGE_NS (1ull << 55)

typedef struct {
  KpGuestRequestRow row;
  KpStack *stack;
  guint32 tid;
  guint64 seen_ns;
  guint64 time_ns, count; /* Its weights, and then its shares of one chunk. */
  guint64 share_ns, n_shared;
} Sample;

/* One kind of request to one disk. */
typedef struct {
  char *name;
  KpGuestDiskRow owed;
  GArray *samples;  /* The first may be left from before the last answer. */
  guint64 ended_ns; /* The running totals at that answer. */
  guint64 n_ended;
  KpStack *promised; /* (nullable): for the time of requests that no interrupt has ended yet. */
} Lane;

/* What the last answer's writes had, beyond its zero writes. */
typedef struct {
  guint64 count, bytes, time_ns;
} SpareWrites;

typedef struct {
  KpRecordContext *context;
  Lane *lanes[MAX_DISKS][KP_N_DISK_OPS];
  SpareWrites spare_writes[MAX_DISKS];
  KpAnswers answers; /* The first is only a baseline. */
} GuestDisks;

static gpointer
open_subject (KpRecordContext *context)
{
  return g_memdup2 (&(GuestDisks){ context, .answers = kp_answers_new (context) },
                    sizeof (GuestDisks));
}

static void
sample_clear (gpointer sample)
{
  kp_stack_unref (((Sample *) sample)->stack);
}

static Lane *
get_lane (GuestDisks *self, guint64 disk, guint64 op)
{
  Lane **lane = &self->lanes[disk % MAX_DISKS][op % KP_N_DISK_OPS];

  if (*lane == NULL) {
    *lane = g_new0 (Lane, 1);
    (*lane)->samples = g_array_new (FALSE, FALSE, sizeof (Sample));
    g_array_set_clear_func ((*lane)->samples, sample_clear);
  }
  return *lane;
}

static void
keep_promise (Lane *lane, KpStack *heir)
{
  kp_stack_hand_over (lane->promised, heir);
  g_clear_pointer (&lane->promised, kp_stack_unref);
}

static void
take_sample (GuestDisks *self, const KpInput *input)
{
  Sample sample = { .tid = input->tid, .seen_ns = self->context->to_ns };
  Lane *lane;

  kp_input_read_row (input, &sample.row, sizeof sample.row);
  sample.row.op %= KP_N_DISK_OPS;
  lane = get_lane (self, sample.row.disk, kp_disk_op_get_whole (sample.row.op));
  if (lane->samples->len >= MAX_SAMPLES)
    return;
  sample.stack = kp_stacks_take (self->context->stacks, input);
  keep_promise (lane, sample.stack);
  g_array_append_val (lane->samples, sample);
}

static void
add_bounded (KpHistogram *total, const KpHistogram *gain, guint64 max_sum)
{
  total->count = MIN (total->count + MIN (gain->count, MAX_COUNT), MAX_COUNT);
  total->sum = MIN (total->sum + MIN (gain->sum, max_sum), max_sum);
  for (guint i = 0; i < KP_HISTOGRAM_BUCKETS; i++)
    total->buckets[i] = MIN (total->buckets[i] + MIN (gain->buckets[i], MAX_COUNT), MAX_COUNT);
}

static void
take_gain (GuestDisks *self, const KpInput *input)
{
  KpGuestDiskRow row, before;
  Lane *lane;

  kp_input_read_row (input, &row, sizeof row);
  lane = get_lane (self, row.disk, row.op);
  if (lane->name == NULL)
    lane->name = g_strdup (kp_input_get_text (input, 0));
  before = lane->owed;
  add_bounded (&before.latency, &row.latency, MAX_AGE_NS);
  add_bounded (&before.size, &row.size, MAX_BYTES);
  lane->owed = (KpGuestDiskRow){ row.disk % MAX_DISKS,
                                 row.op % KP_N_DISK_OPS,
                                 row.has_stacks,
                                 row.ended_ns,
                                 row.n_ended,
                                 MIN (row.n_open, MAX_DEPTH),
                                 MIN (row.oldest_ns, MAX_AGE_NS),
                                 before.latency,
                                 before.size };
}

/* Returns: @part of @whole of what is @owed, which loses that, but keeps its buckets' shape. */
static KpHistogram
take_part (KpHistogram *owed, guint64 part, guint64 whole)
{
  KpHistogram gain = *owed;

  gain.count = MIN (kp_pro_rata (owed->count, part, whole), owed->count);
  gain.sum = MIN (kp_pro_rata (owed->sum, part, whole), owed->sum);
  kp_parts_fit (KP_PARTS (gain.buckets, KP_HISTOGRAM_BUCKETS), gain.count);
  owed->count -= gain.count;
  owed->sum -= gain.sum;
  return gain;
}

static int
compare_samples (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const Sample *) right)->row.ended_ns,
                             ((const Sample *) left)->row.ended_ns);
}

/* Adds one with no stack if it needs that: for requests that are under way, or if there is no
 * other. */
static void
weigh_samples (const GuestDisks *self, Lane *lane)
{
  const KpGuestDiskRow *owed = &lane->owed;
  guint64 until_ns = owed->ended_ns, until_count = owed->n_ended, ended_ns = 0;
  Sample open = { { .position = KP_NO_OFFSET, .op = owed->op } };

  g_array_sort (lane->samples, compare_samples);
  for (guint i = lane->samples->len; i-- > 0;) {
    Sample *sample = &g_array_index (lane->samples, Sample, i);
    const guint64 from_ns =
        MIN (i > 0 ? MAX (sample->row.ended_ns, lane->ended_ns) : lane->ended_ns, until_ns);
    const guint64 from_count =
        MIN (i > 0 ? MAX (sample->row.n_ended, lane->n_ended) : lane->n_ended, until_count);

    sample->time_ns = MIN (until_ns - from_ns, owed->latency.sum);
    sample->count = MIN (until_count - from_count, owed->latency.count);
    ended_ns += sample->time_ns;
    until_ns = from_ns;
    until_count = from_count;
  }
  if (ended_ns > 0 && (owed->n_open == 0 || ended_ns >= owed->latency.sum / 2))
    return;

  if (lane->promised == NULL && owed->n_open > 0)
    lane->promised = kp_stacks_make_blank (self->context->stacks, TRUE);
  open.stack = owed->n_open > 0 ? kp_stack_ref (lane->promised)
                                : kp_stacks_make_blank (self->context->stacks, FALSE);
  open.time_ns = MAX (kp_excess (owed->latency.sum, ended_ns), 1);
  g_array_prepend_val (lane->samples, open);
}

static void
write_stacks (const GuestDisks *self, const Lane *lane, KpSpan chunk, const KpHistogram *gain)
{
  Sample *samples = (Sample *) lane->samples->data;
  const guint n_samples = lane->samples->len;

  for (guint i = 0; i < n_samples; i++) {
    samples[i].share_ns = samples[i].time_ns;
    samples[i].n_shared = samples[i].count;
  }
  kp_parts_fit (KP_PARTS_IN (samples, n_samples, share_ns), gain->sum);
  if (!kp_parts_fit (KP_PARTS_IN (samples, n_samples, n_shared), gain->count))
    samples[0].n_shared = gain->count;

  for (const Sample *sample = samples; sample < samples + n_samples; sample++)
    if (sample->share_ns + sample->n_shared > 0)
      kp_stack_add_event (
          sample->stack, kp_record_get_thread (self->context, sample->tid),
          &(KpEvent){ chunk.from_ns, kp_span_length (chunk), sample->share_ns, sample->n_shared,
                      .kind = KP_EVENT_IO, .flags = KP_EVENT_GUEST_TIME,
                      .request = { sample->row.position, lane->owed.disk, sample->row.op } });
}

/* The latest stands for what follows, until there is another or it is too old. */
static void
forget_samples (const GuestDisks *self, Lane *lane)
{
  GArray *samples = lane->samples;
  const Sample *latest =
      samples->len > 0 ? &g_array_index (samples, Sample, samples->len - 1) : NULL;

  if (latest != NULL)
    g_array_remove_range (
        samples, 0,
        samples->len - (latest->tid != 0 && !kp_record_is_stale (self->context, latest->seen_ns)));
  if (lane->owed.n_open == 0)
    keep_promise (lane, NULL);
}

/* @read_ns: the time over which the gains were made. */
static void
write_lane (const GuestDisks *self, Lane *lane, guint64 read_ns)
{
  KpGuestDiskRow *owed = &lane->owed;
  const gboolean has_stacks = owed->has_stacks && owed->op == kp_disk_op_get_whole (owed->op);

  owed->latency.sum = MIN (owed->latency.sum, MIN (read_ns, G_MAXUINT64 / MAX_DEPTH) * MAX_DEPTH);
  if (has_stacks)
    weigh_samples (self, lane);
  for (guint i = 0; i < self->answers.unanswered->len; i++) {
    const KpSpan chunk = g_array_index (self->answers.unanswered, KpSpan, i);
    const KpHistogram latency = take_part (&owed->latency, kp_span_length (chunk), read_ns);
    const KpHistogram size = take_part (&owed->size, kp_span_length (chunk), read_ns);

    read_ns -= kp_span_length (chunk);
    kp_writer_add_late_tally (self->context->writer, NULL,
                              &(KpTallyKey){ KP_TALLY_DISK_GUEST_TIME, lane->name, owed->op },
                              &latency, chunk.from_ns, chunk.to_ns);
    kp_writer_add_late_tally (self->context->writer, NULL,
                              &(KpTallyKey){ KP_TALLY_DISK_GUEST_SIZE, lane->name, owed->op },
                              &size, chunk.from_ns, chunk.to_ns);
    if (has_stacks)
      write_stacks (self, lane, chunk, &latency);
  }
  lane->ended_ns = owed->ended_ns;
  lane->n_ended = owed->n_ended;
}

static void
write_unfinished (const GuestDisks *self, const Lane *lane)
{
  const guint64 end_ns = kp_record_elapsed_ns (self->context, self->context->to_ns);

  kp_writer_add_late_tally (self->context->writer, NULL,
                            &(KpTallyKey){ KP_TALLY_DISK_UNFINISHED, lane->name, lane->owed.op },
                            &(KpHistogram){ lane->owed.n_open, lane->owed.oldest_ns }, end_ns - 1,
                            end_ns);
}

/* @delay_ns: how long after the last mark the guest was read. */
static void
write_overdue (const GuestDisks *self, const Lane *lane, guint64 delay_ns)
{
  const KpSpan chunk =
      g_array_index (self->answers.unanswered, KpSpan, self->answers.unanswered->len - 1);
  const KpHistogram overdue = { lane->owed.n_open, kp_excess (lane->owed.oldest_ns, delay_ns) };

  if (overdue.count > 0 && overdue.sum >= KP_OVERDUE_NS)
    kp_writer_add_late_tally (
        self->context->writer, NULL,
        &(KpTallyKey){ KP_TALLY_DISK_GUEST_OVERDUE, lane->name, lane->owed.op }, &overdue,
        chunk.from_ns, chunk.to_ns);
}

/* Returns: as much of @part as @whole and what was @spare can hold. The rest of @whole is spare. */
static guint64
fit_into (guint64 part, guint64 whole, guint64 *spare)
{
  part = MIN (part, whole + *spare);
  *spare = MIN (whole + *spare - part, whole);
  return part;
}

/* Zero writes are estimated and flushes are read at another instant, but neither may pass the
 * writes. A zero write's sight can come one answer after the write was counted. */
static void
hold_to_writes (Lane *const lanes[KP_N_DISK_OPS], SpareWrites *spare)
{
  const KpGuestDiskRow writes =
      lanes[KP_DISK_WRITE] != NULL ? lanes[KP_DISK_WRITE]->owed : (KpGuestDiskRow){ 0 };
  KpGuestDiskRow none = { 0 };
  KpGuestDiskRow *flushes = lanes[KP_DISK_FLUSH] != NULL ? &lanes[KP_DISK_FLUSH]->owed : &none;
  KpGuestDiskRow *zeros = lanes[KP_DISK_ZERO] != NULL ? &lanes[KP_DISK_ZERO]->owed : &none;

  flushes->latency.sum = MIN (flushes->latency.sum, writes.latency.sum);
  zeros->latency.sum = fit_into (zeros->latency.sum, writes.latency.sum, &spare->time_ns);
  zeros->size.sum = fit_into (zeros->size.sum, writes.size.sum, &spare->bytes);
  zeros->latency.count = zeros->size.count =
      fit_into (zeros->size.count, writes.size.count, &spare->count);
}

static void
take_answer (GuestDisks *self, const KpInput *input)
{
  const guint64 read_ns = kp_answers_measure (&self->answers, input->time_ns);
  const gboolean is_baseline = self->answers.answered_ns == 0;

  if (read_ns == 0 && !is_baseline)
    return;
  for (guint disk = 0; disk < MAX_DISKS; disk++) {
    hold_to_writes (self->lanes[disk], &self->spare_writes[disk]);
    for (KpDiskOp op = 0; op < KP_N_DISK_OPS; op++) {
      Lane *lane = self->lanes[disk][op];

      if (lane == NULL)
        continue;
      if (!is_baseline && lane->owed.latency.count + lane->owed.latency.sum > 0 &&
          self->answers.unanswered->len > 0)
        write_lane (self, lane, read_ns);
      if (self->answers.unanswered->len > 0)
        write_overdue (self, lane, kp_excess (input->time_ns, self->context->to_ns));
      if (input->form == KP_GUEST_DISKS_LAST && lane->owed.n_open > 0 &&
          self->answers.unanswered->len > 0)
        write_unfinished (self, lane);
      forget_samples (self, lane);
      lane->owed = (KpGuestDiskRow){ 0 };
    }
  }
  g_array_unref (kp_answers_take (&self->answers, input->time_ns));
}

static void
feed (gpointer self, const KpInput *input)
{
  if (input->kind == KP_INPUT_SAMPLE)
    take_sample (self, input);
  else if (input->form == KP_GUEST_DISKS_GAIN)
    take_gain (self, input);
  else
    take_answer (self, input);
}

static void
mark (gpointer self)
{
  kp_answers_mark (&((GuestDisks *) self)->answers);
}

static void
lane_free (Lane *lane)
{
  keep_promise (lane, NULL);
  g_array_unref (lane->samples);
  g_free (lane->name);
  g_free (lane);
}

static void
close_subject (gpointer data)
{
  GuestDisks *self = data;

  for (guint disk = 0; disk < MAX_DISKS; disk++)
    for (KpDiskOp op = 0; op < KP_N_DISK_OPS; op++)
      g_clear_pointer (&self->lanes[disk][op], lane_free);
  kp_answers_clear (&self->answers);
  g_free (self);
}

const KpSubject kp_guest_disks_subject = { open_subject, feed, mark, close_subject };
