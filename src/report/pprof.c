/* pprof's profile.proto, gzipped. Each number beside a field's name is that file's. */
#include "src/analysis/losses.h"
#include "src/base/compress.h"
#include "src/base/encode.h"
#include "src/base/numbering.h"
#include "src/base/text.h"
#include "src/base/time.h"
#include "src/profile/facts.h"
#include "src/report/report.h"

enum {
  PROFILE_SAMPLE_TYPE = 1,
  PROFILE_SAMPLE = 2,
  PROFILE_MAPPING = 3,
  PROFILE_LOCATION = 4,
  PROFILE_FUNCTION = 5,
  PROFILE_STRING = 6,
  PROFILE_TIME = 9,
  PROFILE_DURATION = 10,
  PROFILE_PERIOD_TYPE = 11,
  PROFILE_PERIOD = 12,
  PROFILE_COMMENT = 13,
  SAMPLE_LOCATIONS = 1,
  SAMPLE_VALUE = 2,
  SAMPLE_LABEL = 3,
  LOCATION_LINE = 4,
};

#define WIRE_VARINT 0
#define WIRE_BYTES 2

typedef struct {
  const KpSelection *selection;
  const KpStackTable *stacks;
  GByteArray *out;
  KpNumbering *strings;
  KpNumbering *functions;
  GHashTable *mappings; /* By KpFrame. */
  gboolean *is_written; /* For each frame: its location, whose id is the frame's plus 1. */
} Writer;

static void
add_number (GByteArray *out, guint field, guint64 value)
{
  kp_encode_varint (out, field << 3 | WIRE_VARINT);
  kp_encode_varint (out, value);
}

static void
add_bytes (GByteArray *out, guint field, const void *bytes, gsize size)
{
  kp_encode_varint (out, field << 3 | WIRE_BYTES);
  kp_encode_varint (out, size);
  g_byte_array_append (out, bytes, size);
}

/* Returns: (transfer full): a message whose fields, from 1, are all numbers. */
static GByteArray *
pack (const guint64 *values, gsize n_values)
{
  GByteArray *message = g_byte_array_new ();

  for (gsize i = 0; i < n_values; i++)
    if (values[i] != 0)
      add_number (message, i + 1, values[i]);
  return message;
}

#define PACK(...)                                                                                  \
  pack ((const guint64[]){ __VA_ARGS__ },                                                          \
        sizeof ((const guint64[]){ __VA_ARGS__ }) / sizeof (guint64))

/* @message: (transfer full) */
static void
add_message (GByteArray *out, guint field, GByteArray *message)
{
  add_bytes (out, field, message->data, message->len);
  g_byte_array_unref (message);
}

static guint
intern (Writer *self, const char *raw)
{
  g_autofree char *text = kp_text_escape (raw != NULL ? raw : "", NULL);

  return kp_numbering_add (self->strings, text, NULL);
}

static guint
get_mapping (Writer *self, const KpFrame *frame)
{
  guint id = GPOINTER_TO_UINT (g_hash_table_lookup (self->mappings, frame));

  if (id != 0 || frame->mapping.path == NULL)
    return id;
  id = g_hash_table_size (self->mappings) + 1;
  g_hash_table_insert (self->mappings, (gpointer) frame, GUINT_TO_POINTER (id));
  /* Addresses are the file's own. The four flags tell pprof that the names are final. */
  add_message (self->out, PROFILE_MAPPING,
               PACK (id, 0, G_MAXINT64, 0, intern (self, frame->mapping.path),
                     intern (self, frame->mapping.build_id), TRUE, TRUE, TRUE, TRUE));
  return id;
}

/* pprof takes the first mapping for the program that was profiled, which here is QEMU. */
static void
add_main_mapping (Writer *self)
{
  for (KpFrameId id = 0; id < kp_stack_table_count_frames (self->stacks); id++) {
    const KpFrame *frame = kp_stack_table_get_frame (self->stacks, id);

    if (frame->kind == KP_FRAME_CODE && frame->layer == KP_LAYER_HOST_USER &&
        frame->mapping.path != NULL && g_path_is_absolute (frame->mapping.path) &&
        strstr (frame->mapping.path, ".so") == NULL) {
      get_mapping (self, frame);
      return;
    }
  }
}

static guint
get_function (Writer *self, const char *label, const char *path)
{
  g_autofree char *key = g_strconcat (label, ";", path, NULL);
  gboolean is_new;
  const guint id = kp_numbering_add (self->functions, key, &is_new) + 1;

  /* With no system name, pprof won't try to tidy the name as if it were C++. */
  if (is_new)
    add_message (self->out, PROFILE_FUNCTION,
                 PACK (id, intern (self, label), 0, intern (self, path)));
  return id;
}

/* A location holds a frame and those that it was inlined into. Returns: the stack above them. */
static KpStackId
add_location (Writer *self, KpStackId stack, GByteArray *ids)
{
  const KpFunctions *functions = kp_selection_get_functions (self->selection);
  const KpFrameId innermost = kp_stack_table_get_leaf (self->stacks, stack);
  const KpFrame *frame = kp_stack_table_get_frame (self->stacks, innermost);
  GByteArray *location = self->is_written[innermost] ? NULL
                         : frame->kind != KP_FRAME_CODE
                             ? PACK (innermost + 1)
                             : PACK (innermost + 1, get_mapping (self, frame), frame->offset);

  do {
    const KpFrameId id = kp_stack_table_get_leaf (self->stacks, stack);

    frame = kp_stack_table_get_frame (self->stacks, id);
    if (location != NULL)
      add_message (location, LOCATION_LINE,
                   PACK (get_function (self, kp_functions_get_for_frame (functions, id)->label,
                                       frame->source.path),
                         frame->source.line));
    stack = kp_stack_table_get_caller (self->stacks, stack);
  } while (frame->source.inline_depth > 0 && stack != KP_STACK_EMPTY);

  if (location != NULL)
    add_message (self->out, PROFILE_LOCATION, location);
  self->is_written[innermost] = TRUE;
  kp_encode_varint (ids, innermost + 1);
  return stack;
}

static void
add_idle_root (Writer *self, GByteArray *ids)
{
  const guint spare = kp_stack_table_count_frames (self->stacks);

  if (!self->is_written[spare]) {
    GByteArray *location = PACK (spare + 1);

    add_message (location, LOCATION_LINE, PACK (get_function (self, "[idle]", NULL)));
    add_message (self->out, PROFILE_LOCATION, location);
  }
  self->is_written[spare] = TRUE;
  kp_encode_varint (ids, spare + 1);
}

static void
add_label (Writer *self, GByteArray *sample, const char *key, const char *value)
{
  if (value != NULL)
    add_message (sample, SAMPLE_LABEL, PACK (intern (self, key), intern (self, value)));
}

static void
add_process_labels (Writer *self, GByteArray *sample, const KpProcess *process)
{
  g_autofree char *pid = g_strdup_printf ("%" G_GUINT64_FORMAT, process->pid);

  add_label (self, sample, "process", process->name);
  add_label (self, sample, "pid", process->pid != 0 ? pid : NULL);
  add_label (self, sample, "program", process->texts.program);
  add_label (self, sample, "cgroup", process->texts.cgroup);
}

static void
add_sample (Writer *self, KpEventKind view, const KpStackTotal *total)
{
  const KpProfile *profile = kp_selection_get_profile (self->selection);
  GByteArray *sample = g_byte_array_new ();
  GByteArray *ids = g_byte_array_new ();

  for (KpStackId stack = total->stack; stack != KP_STACK_EMPTY;)
    stack = add_location (self, stack, ids);
  if (total->is_idle && kp_event_kind_is_wait (view))
    add_idle_root (self, ids);
  add_message (sample, SAMPLE_LOCATIONS, ids);
  add_number (sample, SAMPLE_VALUE, total->count);
  add_number (sample, SAMPLE_VALUE, total->weight_ns);
  add_label (self, sample, "domain", kp_profile_get_fact (profile, KP_FACT_NAME));
  add_label (self, sample, "thread", total->thread->name);
  add_label (self, sample, "role", kp_role_name (total->thread->role));
  if (total->process != NULL)
    add_process_labels (self, sample, total->process);
  if (total->stack != KP_STACK_EMPTY)
    add_label (self, sample, "layer",
               kp_layer_id (kp_stack_table_get_frame (
                                self->stacks, kp_stack_table_get_leaf (self->stacks, total->stack))
                                ->layer));
  add_message (self->out, PROFILE_SAMPLE, sample);
}

static void
describe_recording (Writer *self, KpEventKind view)
{
  static const char *const types[KP_N_EVENT_KINDS][2] = {
    [KP_EVENT_CPU] = { "samples", "cpu" },   [KP_EVENT_WAIT] = { "waits", "delay" },
    [KP_EVENT_IO] = { "requests", "io" },    [KP_EVENT_GUEST_WAIT] = { "samples", "delay" },
    [KP_EVENT_QUEUE] = { "waits", "delay" }, [KP_EVENT_NET] = { "samples", "cpu" },
  };
  const KpProfile *profile = kp_selection_get_profile (self->selection);
  const char *frequency = kp_profile_get_fact (profile, KP_FACT_FREQUENCY);
  const guint64 frequency_hz = frequency != NULL ? g_ascii_strtoull (frequency, NULL, 10) : 0;
  const gboolean is_timed = kp_profile_weighs_time (profile);
  const guint type = intern (self, is_timed ? types[view][1] : "events");
  const guint unit = intern (self, is_timed ? "nanoseconds" : "count");
  const guint count_type = intern (self, types[view][0]);
  g_auto (GStrv) losses = kp_losses_describe (self->selection);
  const guint64 started_ns = kp_profile_get_wall_start_ns (profile);

  add_message (self->out, PROFILE_SAMPLE_TYPE, PACK (count_type, intern (self, "count")));
  add_message (self->out, PROFILE_SAMPLE_TYPE, PACK (type, unit));
  add_message (self->out, PROFILE_PERIOD_TYPE, PACK (type, unit));
  add_number (self->out, PROFILE_PERIOD,
              is_timed && kp_event_kind_is_tick (view) && frequency_hz > 0
                  ? KP_NS_PER_S / frequency_hz
                  : 1);
  if (started_ns > 0)
    add_number (self->out, PROFILE_TIME,
                started_ns + kp_selection_get_range (self->selection).from_ns);
  add_number (self->out, PROFILE_DURATION, kp_selection_get_measured_ns (self->selection));
  for (char **loss = losses; *loss != NULL; loss++)
    add_number (self->out, PROFILE_COMMENT, intern (self, *loss));
}

void
kp_report_pprof (const KpSelection *selection, KpEventKind view, GString *out)
{
  const KpStackTable *stacks = kp_profile_get_stacks (kp_selection_get_profile (selection));
  const GPtrArray *totals = kp_selection_get_stacks (selection, view);
  g_autoptr (GByteArray) bytes = g_byte_array_new ();
  g_autoptr (KpNumbering) strings = kp_numbering_new ();
  g_autoptr (KpNumbering) functions = kp_numbering_new ();
  g_autoptr (GHashTable) mappings = g_hash_table_new (kp_frame_hash_file, kp_frames_share_file);
  g_autofree gboolean *is_written = g_new0 (gboolean, kp_stack_table_count_frames (stacks) + 1);
  Writer self = { selection, stacks, bytes, strings, functions, mappings, is_written };
  const GPtrArray *texts = kp_numbering_get_all (strings);

  intern (&self, "");
  describe_recording (&self, view);
  add_main_mapping (&self);
  for (guint i = 0; i < totals->len; i++)
    add_sample (&self, view, g_ptr_array_index (totals, i));
  for (guint i = 0; i < texts->len; i++)
    add_bytes (bytes, PROFILE_STRING, texts->pdata[i], strlen (texts->pdata[i]));
  kp_append_gzip (out, bytes->data, bytes->len);
}

/* describe_recording() begins with two sample types, of which the first has six bytes. */
static gboolean
is_export (GBytes *file)
{
  static const guint8 second_type[] = {
    PROFILE_SAMPLE_TYPE << 3 | WIRE_BYTES, 4, 0x08, 1, 0x10, 2
  };
  guint8 start[2 * sizeof second_type];

  return kp_peek_gzip (file, start, sizeof start) && memcmp (start, second_type, 3) == 0 &&
         memcmp (start + sizeof second_type, second_type, sizeof second_type) == 0;
}

const KpResultKind kp_pprof_kind = { "a pprof export of kvmprof's", is_export };
