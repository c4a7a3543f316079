#include "src/archive/sections.h"
#include "src/base/encode.h"

/* Sums of this many weights can't overflow. The importer keeps to the same limit. */
#define MAX_WEIGHT (G_MAXUINT64 >> 24)

static void
write_heading (GByteArray *out, const KpProfile *profile)
{
  guint excluded_layers = 0;

  for (KpLayer layer = 0; layer < KP_N_LAYERS; layer++)
    excluded_layers |= (guint) kp_profile_excludes_layer (profile, layer) << layer;
  kp_encode_varint (out, kp_profile_get_duration_ns (profile));
  kp_encode_varint (out, excluded_layers);
  kp_fields_write_pairs (out, kp_profile_get_facts (profile));
  kp_fields_write_gaps (out, kp_profile_get_gaps (profile));
}

static void
read_heading (KpFields *fields, KpProfile *profile)
{
  kp_profile_extend_to (profile, kp_fields_read_number (fields, G_MAXINT64));
  kp_profile_exclude_layers (profile, kp_fields_read_number (fields, (1 << KP_N_LAYERS) - 1));
  while (kp_fields_next_item (fields)) {
    const char *key = kp_fields_read_string (fields);

    kp_profile_set_fact (profile, key, kp_fields_read_nullable (fields));
  }
  while (kp_fields_next_item (fields)) {
    const KpGap gap = kp_fields_read_gap (fields);

    kp_profile_set_gap (profile, &gap);
  }
  kp_fields_require (fields, kp_profile_is_imported (profile));
}

static void
write_threads (GByteArray *out, const GArray *threads)
{
  for (guint i = 0; i < threads->len; i++) {
    const KpThread *thread = &g_array_index (threads, KpThread, i);
    const guint64 numbers[] = { thread->id, thread->tid, thread->role };

    kp_fields_begin_item (out);
    kp_encode_varints (out, numbers, G_N_ELEMENTS (numbers));
    kp_encode_string (out, thread->name);
  }
  kp_fields_end_list (out);
}

static void
read_threads (KpFields *fields, KpProfile *profile)
{
  while (kp_fields_next_item (fields)) {
    KpThread thread = { 0 };

    thread.id = kp_fields_read_number (fields, KP_THREAD_FIRST_MERGED - 1);
    thread.tid = kp_fields_read_number (fields, G_MAXUINT32);
    thread.role = kp_fields_read_number (fields, KP_N_ROLES - 1);
    thread.name = kp_fields_read_string (fields);
    kp_profile_set_thread (profile, &thread);
  }
}

static void
write_stacks (GByteArray *out, const KpStackTable *stacks)
{
  for (KpFrameId id = 0; id < kp_stack_table_count_frames (stacks); id++) {
    kp_fields_begin_item (out);
    kp_frame_encode (kp_stack_table_get_frame (stacks, id), out);
  }
  kp_fields_end_list (out);
  for (KpStackId id = KP_STACK_EMPTY + 1; id < kp_stack_table_count_stacks (stacks); id++) {
    kp_fields_begin_item (out);
    kp_encode_varint (out, id - 1 - kp_stack_table_get_caller (stacks, id));
    kp_encode_varint (out, kp_stack_table_get_leaf (stacks, id));
  }
  kp_fields_end_list (out);
}

/* Returns: (transfer full): the KpStackId of each of the file's stacks. */
static GArray *
read_stacks (KpFields *fields, KpStackTable *stacks)
{
  g_autoptr (GArray) frame_ids = g_array_new (FALSE, FALSE, sizeof (KpFrameId));
  GArray *ids = g_array_set_size (g_array_new (FALSE, TRUE, sizeof (KpStackId)), 1);

  while (kp_fields_next_item (fields)) {
    const KpFrame frame = kp_fields_read_frame (fields);
    const KpFrameId id = kp_stack_table_add_frame (stacks, &frame);

    g_array_append_val (frame_ids, id);
  }
  while (kp_fields_next_item (fields)) {
    const guint n_between = kp_fields_read_number (fields, ids->len - 1);
    const guint leaf = kp_fields_read_number (fields, G_MAXUINT32);
    KpStackId id = g_array_index (ids, KpStackId, ids->len - 1 - n_between);

    if (!kp_fields_require (fields, leaf < frame_ids->len &&
                                        kp_stack_table_get_depth (stacks, id) < KP_STACK_MAX_DEPTH))
      break;
    id = kp_stack_table_push (stacks, id, g_array_index (frame_ids, KpFrameId, leaf));
    g_array_append_val (ids, id);
  }
  return ids;
}

static void
write_ticks (GByteArray *out, const GArray *events)
{
  guint64 last_ns = 0;

  for (guint i = 0; i < events->len; i++) {
    const KpEvent *event = &g_array_index (events, KpEvent, i);
    const guint64 numbers[] = {
      event->time_ns - last_ns, event->weight_ns, event->count, event->stack,
      event->thread_id,         event->cpu
    };

    kp_fields_begin_item (out);
    kp_encode_varints (out, numbers, G_N_ELEMENTS (numbers));
    last_ns = event->time_ns;
  }
  kp_fields_end_list (out);
}

static void
read_ticks (KpFields *fields, const GArray *stack_ids, KpProfile *profile)
{
  KpEvent event = { .kind = KP_EVENT_CPU };

  while (kp_fields_next_item (fields)) {
    event.time_ns += kp_fields_read_number (fields, G_MAXUINT64);
    event.weight_ns = kp_fields_read_number (fields, MAX_WEIGHT);
    event.count = kp_fields_read_number (fields, G_MAXUINT32);
    event.stack =
        g_array_index (stack_ids, KpStackId, kp_fields_read_number (fields, stack_ids->len - 1));
    event.thread_id = kp_fields_read_number (fields, G_MAXUINT32);
    event.cpu = kp_fields_read_number (fields, G_MAXUINT16);
    if (kp_fields_require (fields, event.time_ns < kp_profile_get_duration_ns (profile) &&
                                       kp_profile_find_thread (profile, event.thread_id) != NULL))
      kp_profile_add_event (profile, &event);
  }
}

/* These are a perf.data's only tallies. */
static void
write_losses (GByteArray *out, const GArray *tallies)
{
  for (guint i = 0; i < tallies->len; i++) {
    kp_fields_begin_item (out);
    kp_encode_string (out, g_array_index (tallies, KpTally, i).key.label);
    kp_encode_varint (out, g_array_index (tallies, KpTally, i).count);
  }
  kp_fields_end_list (out);
}

static void
read_losses (KpFields *fields, KpProfile *profile)
{
  while (kp_fields_next_item (fields)) {
    KpTally tally = { .key.name = KP_TALLY_LOST, .to_ns = kp_profile_get_duration_ns (profile) };

    tally.key.label = kp_fields_read_string (fields);
    tally.count = kp_fields_read_number (fields, G_MAXUINT64);
    kp_profile_add_tally (profile, &tally);
  }
}

void
kp_archive_write_samples (GByteArray *out, const KpProfile *profile)
{
  write_heading (out, profile);
  write_threads (out, kp_profile_get_threads (profile));
  write_stacks (out, kp_profile_get_stacks (profile));
  write_ticks (out, kp_profile_get_events (profile));
  write_losses (out, kp_profile_get_tallies (profile));
}

KpProfile *
kp_archive_read_samples (KpFields *fields)
{
  KpProfile *profile = kp_profile_new ();
  g_autoptr (GArray) stack_ids = NULL;

  read_heading (fields, profile);
  read_threads (fields, profile);
  stack_ids = read_stacks (fields, kp_profile_get_stacks (profile));
  read_ticks (fields, stack_ids, profile);
  read_losses (fields, profile);
  return profile;
}
