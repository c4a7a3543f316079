/* Disk I/O. A disk's time is that of its requests that have ended, and the ages of those in flight.
 * Each chunk's gain is shared out among stacks, and never exceeded: a known request takes its own
 * time, and the sampled ones take the rest, as much of it as each was sampled for. */
#include "src/base/compare.h"
#include "src/base/hash.h"
#include "src/record/subject.h"

typedef struct {
  KpLayerRow row;
  KpLayerRow paid;
} Layer;

/* One kind of request to one disk. */
typedef struct {
  char *name; /* NULL until its totals have come. */
  KpDiskRow row;
  KpDiskRow paid; /* Its latency's sum takes in the requests in flight. */
  KpQemuDiskRow qemu_first;
  GArray *layers;
  GHashTable *requests;
  KpStack *latest; /* (nullable): the last that was taken, and where. */
  guint32 latest_tid;
  guint8 latest_flags;
  guint64 latest_ns;
} Lane;

typedef struct {
  KpRequestRow row;
  guint32 tid;
  guint64 seen_ns;
  gboolean is_open; /* At this mark. */
  gboolean is_sampled;
  gboolean is_counted;
  guint64 paid_ns;
  KpStack *stack; /* (nullable): promised, until it is sampled. */
} Request;

typedef struct {
  Request *request;
  guint64 own_ns, own_count;
  guint64 others_ns, others_count;
} Claim;

typedef struct {
  KpRecordContext *context;
  GPtrArray *lanes; /* By disk and operation; NULL where there is none. */
} Disks;

static void
request_free (gpointer data)
{
  Request *request = data;

  kp_stack_hand_over (request->stack, NULL);
  kp_stack_unref (request->stack);
  g_free (request);
}

static guint
hash_request (gconstpointer request)
{
  return kp_hash_u64 (((const Request *) request)->row.start_ns);
}

static gboolean
requests_equal (gconstpointer left, gconstpointer right)
{
  const Request *a = left, *b = right;

  return a->row.start_ns == b->row.start_ns && a->row.handle == b->row.handle;
}

static void
lane_free (gpointer data)
{
  Lane *lane = data;

  if (lane == NULL)
    return;

  g_array_unref (lane->layers);
  g_hash_table_unref (lane->requests);
  kp_stack_unref (lane->latest);
  g_free (lane->name);
  g_free (lane);
}

static gpointer
open_subject (KpRecordContext *context)
{
  return g_memdup2 (&(Disks){ context, g_ptr_array_new_with_free_func (lane_free) },
                    sizeof (Disks));
}

/* Every row begins with its disk and its operation. */
static Lane *
get_lane (const Disks *self, const KpInput *input)
{
  guint64 key[2];
  guint index;
  Lane *lane;

  kp_input_read_row (input, key, sizeof key);
  index = key[0] % KP_MAX_PROFILE_DISKS * KP_N_DISK_OPS + key[1] % KP_N_DISK_OPS;
  g_ptr_array_set_size (self->lanes, (int) MAX (self->lanes->len, index + 1));
  if (self->lanes->pdata[index] == NULL) {
    self->lanes->pdata[index] = lane = g_new0 (Lane, 1);
    lane->layers = g_array_new (FALSE, TRUE, sizeof (Layer));
    lane->requests = g_hash_table_new_full (hash_request, requests_equal, request_free, NULL);
  }
  return self->lanes->pdata[index];
}

static guint8
get_flags (const KpRequestRow *row)
{
  return row->is_metadata ? KP_EVENT_METADATA : 0;
}

static void
take_layer (Lane *lane, const KpInput *input)
{
  KpLayerRow row;

  kp_input_read_row (input, &row, sizeof row);
  if (row.layer >= KP_MAX_DISK_LAYERS)
    return;
  g_array_set_size (lane->layers, MAX (lane->layers->len, row.layer + 1));
  g_array_index (lane->layers, Layer, row.layer).row = row;
}

static void
take_request (const Disks *self, Lane *lane, const KpInput *input)
{
  Request news = { .tid = input->tid };
  Request *request;

  kp_input_read_row (input, &news.row, sizeof news.row);
  request = g_hash_table_lookup (lane->requests, &news);
  if (request == NULL) {
    request = g_memdup2 (&news, sizeof news);
    g_hash_table_add (lane->requests, request);
  }
  request->seen_ns = self->context->to_ns;
  news.row.latency_ns = request->row.latency_ns =
      MAX (request->row.latency_ns, news.row.latency_ns);

  if (input->kind == KP_INPUT_COUNTERS) {
    request->is_open |= input->form == KP_DISKS_OPEN;
  } else if (!request->is_sampled) {
    g_autoptr (KpStack) stack = kp_stacks_take (self->context->stacks, input);

    kp_stack_hand_over (request->stack, stack);
    kp_stack_set (&request->stack, stack);
    kp_stack_set (&lane->latest, stack);
    request->row = news.row;
    request->tid = lane->latest_tid = input->tid;
    request->is_sampled = TRUE;
    lane->latest_flags = get_flags (&news.row);
    lane->latest_ns = self->context->to_ns;
  }
}

/* QEMU is asked only at the two ends, so all its gain goes into the last chunk. */
static void
write_qemu_gain (const Disks *self, Lane *lane, const KpInput *input)
{
  const KpRecordContext *context = self->context;
  const guint64 from_ns = kp_record_elapsed_ns (context, context->from_ns);
  const guint64 to_ns = kp_record_elapsed_ns (context, context->to_ns);
  const KpQemuDiskRow *first = &lane->qemu_first;
  KpTallyKey key = { KP_TALLY_DISK_QEMU_TIME, kp_input_get_text (input, 0) };
  KpHistogram gain;
  KpQemuDiskRow last;

  kp_input_read_row (input, &last, sizeof last);
  key.code = last.op;
  gain = (KpHistogram){ kp_excess (last.count, first->count),
                        kp_excess (last.time_ns, first->time_ns) };
  kp_writer_add_late_tally (context->writer, NULL, &key, &gain, from_ns, to_ns);
  key.name = KP_TALLY_DISK_QEMU_SIZE;
  gain.sum = kp_excess (last.bytes, first->bytes);
  kp_writer_add_late_tally (context->writer, NULL, &key, &gain, from_ns, to_ns);
}

static void
feed (gpointer data, const KpInput *input)
{
  const Disks *self = data;
  Lane *lane = get_lane (self, input);

  switch (input->form) {
  case KP_DISKS_TOTALS:
    kp_input_read_row (input, &lane->row, sizeof lane->row);
    if (lane->name == NULL)
      lane->name = g_strdup (kp_input_get_text (input, 0));
    break;
  case KP_DISKS_QEMU_FIRST:
    kp_input_read_row (input, &lane->qemu_first, sizeof lane->qemu_first);
    break;
  case KP_DISKS_QEMU_LAST:
    write_qemu_gain (self, lane, input);
    break;
  case KP_DISKS_LAYER:
    take_layer (lane, input);
    break;
  default:
    take_request (self, lane, input);
  }
}

/* Returns: how far the request is known to have lasted. One whose end was missed claims no more. */
static guint64
get_end_ns (const Disks *self, const Request *request)
{
  if (request->row.latency_ns > 0)
    return request->row.start_ns + request->row.latency_ns;
  return request->is_open ? self->context->to_ns : 0;
}

/* Returns: (transfer full): a Claim for each request. Adds the ages of those in flight to @open_ns.
 */
static GArray *
list_claims (const Disks *self, const Lane *lane, guint64 *open_ns)
{
  GArray *claims = g_array_new (FALSE, FALSE, sizeof (Claim));
  GHashTableIter all;
  Request *request;

  g_hash_table_iter_init (&all, lane->requests);
  while (g_hash_table_iter_next (&all, (gpointer *) &request, NULL)) {
    const guint64 start_ns = MAX (request->row.start_ns, self->context->start_ns);
    const Claim claim = {
      request,
      kp_excess (get_end_ns (self, request), start_ns + request->paid_ns),
      request->is_sampled && request->row.latency_ns > 0 && !request->is_counted,
      request->row.carried_ns,
      request->row.carried_count,
    };

    if (request->is_open)
      *open_ns += kp_excess (self->context->to_ns, request->row.start_ns);
    if (claim.own_ns + claim.own_count + claim.others_ns + claim.others_count > 0)
      g_array_append_val (claims, claim);
  }
  return claims;
}

static void
write_claim (const Disks *self, const Claim *claim)
{
  Request *request = claim->request;
  const KpRequestRow *row = &request->row;
  KpEvent event = {
    .kind = KP_EVENT_IO,
    .weight_ns = claim->own_ns + claim->others_ns,
    .count = MIN (claim->own_count + claim->others_count, G_MAXUINT32),
    .cpu = row->cpu,
    .flags = get_flags (row),
    .request = { row->offset, row->disk, row->op },
  };

  request->paid_ns += claim->own_ns;
  request->is_counted |= claim->own_count > 0;
  request->row.carried_ns = request->row.carried_count = 0;
  if (event.weight_ns + event.count == 0)
    return;
  if (request->stack == NULL)
    request->stack = kp_stacks_make_blank (self->context->stacks, TRUE);
  kp_record_place_event (self->context, &event, row->start_ns, get_end_ns (self, request));
  kp_stack_add_event (request->stack, kp_record_get_thread (self->context, request->tid), &event);
}

/* Returns: (nullable): the last stack that was taken, while it may still stand for other requests.
 */
static KpStack *
get_recent_stack (const Disks *self, const Lane *lane)
{
  return kp_record_is_stale (self->context, lane->latest_ns) ? NULL : lane->latest;
}

static void
write_unclaimed (const Disks *self, const Lane *lane, guint64 time_ns, guint64 count)
{
  KpStack *recent = get_recent_stack (self, lane);
  g_autoptr (KpStack) stack =
      recent != NULL ? kp_stack_ref (recent) : kp_stacks_make_blank (self->context->stacks, FALSE);
  KpEvent event = { .kind = KP_EVENT_IO,
                    .weight_ns = time_ns,
                    .count = MIN (count, G_MAXUINT32),
                    .flags = recent != NULL ? lane->latest_flags : 0,
                    .request = { KP_NO_OFFSET, lane->row.disk, lane->row.op } };

  kp_record_place_event (self->context, &event, 0, G_MAXUINT64);
  kp_stack_add_event (
      stack, kp_record_get_thread (self->context, recent != NULL ? lane->latest_tid : 0), &event);
}

static void
share_out (const Disks *self, const Lane *lane, GArray *array, const KpHistogram *gain)
{
  Claim *claims = (Claim *) array->data;
  guint64 rest_ns = kp_parts_limit (KP_PARTS_IN (claims, array->len, own_ns), gain->sum);
  guint64 n_rest = kp_parts_limit (KP_PARTS_IN (claims, array->len, own_count), gain->count);

  if (kp_parts_fit (KP_PARTS_IN (claims, array->len, others_ns), rest_ns))
    rest_ns = 0;
  if (kp_parts_fit (KP_PARTS_IN (claims, array->len, others_count), n_rest))
    n_rest = 0;
  for (guint i = 0; i < array->len; i++)
    write_claim (self, &claims[i]);
  if (rest_ns + n_rest > 0)
    write_unclaimed (self, lane, rest_ns, n_rest);
}

static void
forget_old_requests (const Disks *self, const Lane *lane)
{
  GHashTableIter all;
  Request *request;

  g_hash_table_iter_init (&all, lane->requests);
  while (g_hash_table_iter_next (&all, (gpointer *) &request, NULL)) {
    request->is_open = FALSE;
    if (kp_record_is_stale (self->context, request->seen_ns)) {
      kp_stack_hand_over (request->stack,
                          lane->latest_ns >= request->seen_ns ? lane->latest : NULL);
      g_hash_table_iter_remove (&all);
    }
  }
}

static void
mark_layers (const Disks *self, const Lane *lane)
{
  for (guint i = 0; i < lane->layers->len; i++) {
    Layer *layer = &g_array_index (lane->layers, Layer, i);
    const guint64 count = kp_take_gain (layer->row.count, &layer->paid.count);
    const KpHistogram time = { count, kp_take_gain (layer->row.time_ns, &layer->paid.time_ns) };
    const KpHistogram size = { count, kp_take_gain (layer->row.bytes, &layer->paid.bytes) };

    if (!self->context->has_begun || count == 0)
      continue;
    kp_writer_add_tally (self->context->writer, NULL,
                         &(KpTallyKey){ KP_TALLY_DISK_LAYER_TIME, lane->name, i }, &time);
    kp_writer_add_tally (self->context->writer, NULL,
                         &(KpTallyKey){ KP_TALLY_DISK_LAYER_SIZE, lane->name, i }, &size);
  }
}

static void
write_overdue (const Disks *self, const Lane *lane)
{
  KpHistogram overdue = { 0 };
  GHashTableIter all;
  const Request *request;

  g_hash_table_iter_init (&all, lane->requests);
  while (g_hash_table_iter_next (&all, (gpointer *) &request, NULL)) {
    if (request->is_open) {
      overdue.count++;
      overdue.sum = MAX (overdue.sum, kp_excess (self->context->to_ns, request->row.start_ns));
    }
  }
  if (overdue.sum >= KP_OVERDUE_NS)
    kp_writer_add_tally (self->context->writer, NULL,
                         &(KpTallyKey){ KP_TALLY_DISK_OVERDUE, lane->name, lane->row.op },
                         &overdue);
}

static void
mark_lane (const Disks *self, Lane *lane)
{
  KpHistogram total = lane->row.latency;
  g_autoptr (GArray) claims = list_claims (self, lane, &total.sum);
  const KpHistogram latency = kp_histogram_take_gain (&total, &lane->paid.latency);
  const KpHistogram size = kp_histogram_take_gain (&lane->row.size, &lane->paid.size);
  KpWriter *writer = self->context->writer;

  if (self->context->has_begun && latency.sum + latency.count + size.count > 0) {
    kp_writer_add_tally (writer, NULL,
                         &(KpTallyKey){ KP_TALLY_DISK_TIME, lane->name, lane->row.op }, &latency);
    kp_writer_add_tally (writer, NULL,
                         &(KpTallyKey){ KP_TALLY_DISK_SIZE, lane->name, lane->row.op }, &size);
    share_out (self, lane, claims, &latency);
    write_overdue (self, lane);
  }
  mark_layers (self, lane);
}

static void
mark (gpointer data)
{
  const Disks *self = data;

  for (guint i = 0; i < self->lanes->len; i++) {
    Lane *lane = self->lanes->pdata[i];

    if (lane != NULL && lane->name != NULL)
      mark_lane (self, lane);
    if (lane != NULL)
      forget_old_requests (self, lane);
  }
}

static void
close_subject (gpointer self)
{
  g_ptr_array_unref (((Disks *) self)->lanes);
  g_free (self);
}

const KpSubject kp_disks_subject = { open_subject, feed, mark, close_subject };
