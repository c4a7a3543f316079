#include "src/report/firefox-thread.h"

#include <math.h>

#include "src/base/hash.h"
#include "src/base/numbering.h"
#include "src/base/time.h"
#include "src/profile/facts.h"
#include "src/report/json-builder.h"

#define MAX_COLUMNS 4
#define NONE NAN
#define IDLE_FRAME G_MAXUINT32

typedef struct {
  double values[MAX_COLUMNS];
} Row;

typedef enum {
  SAMPLES,
  MARKERS,
  STACKS,
  FRAMES,
  FUNCTIONS,
  RESOURCES,
  SYMBOLS,
  N_TABLES,
} TableId;

/* A fixed column is written as "key=value". */
static const struct {
  const char *key;
  const char *columns[MAX_COLUMNS + 1];
  const char *fixed[8];
} layouts[N_TABLES] = {
  [SAMPLES] = { "samples", { "time", "stack", "weight", "threadCPUDelta" } },
  [MARKERS] = { "markers",
                { "startTime", "endTime", "name", "category" },
                { "phase=1", "data={\"type\":\"Span\"}" } },
  [STACKS] = { "stackTable", { "prefix", "frame", "category" }, { "subcategory=0" } },
  [FRAMES] = { "frameTable",
               { "func", "line", "category", "inlineDepth" },
               { "address=-1", "subcategory=0", "nativeSymbol=null", "innerWindowID=0",
                 "implementation=null", "column=null" } },
  [FUNCTIONS] = { "funcTable",
                  { "name", "resource", "fileName" },
                  { "isJS=false", "relevantForJS=false", "lineNumber=null", "columnNumber=null" } },
  [RESOURCES] = { "resourceTable", { "name" }, { "lib=null", "host=null", "type=0" } },
  [SYMBOLS] = { "nativeSymbols", { "libIndex", "address", "name", "functionSize" } },
};

struct _KpFirefoxThread {
  const KpSelection *selection;
  const KpThread *thread;
  KpEventKind view;
  GArray *tables[N_TABLES];
  GHashTable *rows[N_TABLES]; /* For those whose rows are shared: a key to its row. */
  GHashTable *leaves;         /* KpStackTotal to its row of STACKS. */
  KpNumbering *strings;
};

KpFirefoxThread *
kp_firefox_thread_new (const KpSelection *selection, const KpThread *thread, KpEventKind view)
{
  KpFirefoxThread *self = g_new (KpFirefoxThread, 1);

  *self = (KpFirefoxThread){ selection, thread, view, .leaves = g_hash_table_new (NULL, NULL),
                             .strings = kp_numbering_new () };
  for (TableId table = 0; table < N_TABLES; table++) {
    self->tables[table] = g_array_new (FALSE, FALSE, sizeof (Row));
    self->rows[table] = g_hash_table_new_full (kp_hash_u64_key, g_int64_equal, g_free, NULL);
  }
  return self;
}

void
kp_firefox_thread_free (KpFirefoxThread *self)
{
  if (self == NULL)
    return;
  for (TableId table = 0; table < N_TABLES; table++) {
    g_array_unref (self->tables[table]);
    g_hash_table_unref (self->rows[table]);
  }
  g_hash_table_unref (self->leaves);
  kp_numbering_free (self->strings);
  g_free (self);
}

static guint
share_row (KpFirefoxThread *self, TableId table, guint64 key, Row row)
{
  gpointer index;

  if (!g_hash_table_lookup_extended (self->rows[table], &key, NULL, &index)) {
    index = GUINT_TO_POINTER (self->tables[table]->len);
    g_hash_table_insert (self->rows[table], g_memdup2 (&key, sizeof key), index);
    g_array_append_val (self->tables[table], row);
  }
  return GPOINTER_TO_UINT (index);
}

static double
intern (KpFirefoxThread *self, const char *text)
{
  return text != NULL ? (double) kp_numbering_add (self->strings, text, NULL) : NONE;
}

static guint
add_frame (KpFirefoxThread *self, KpFrameId id)
{
  const KpStackTable *stacks = kp_profile_get_stacks (kp_selection_get_profile (self->selection));
  const KpFrame *frame = kp_stack_table_get_frame (stacks, id);
  const KpFunction *function =
      kp_functions_get_for_frame (kp_selection_get_functions (self->selection), id);
  const double module = intern (self, function->module);
  const double resource =
      isnan (module) ? -1.0 : share_row (self, RESOURCES, (guint64) module, (Row){ { module } });
  const guint row = share_row (
      self, FUNCTIONS, function->index,
      (Row){ { intern (self, function->label), resource, intern (self, frame->source.path) } });

  return share_row (
      self, FRAMES, id,
      (Row){ { row, frame->source.path != NULL ? (double) frame->source.line : NONE,
               frame->kind == KP_FRAME_CODE ? (guint) frame->layer : KP_FIREFOX_CATEGORY_OTHER,
               frame->source.inline_depth } });
}

static double
push (KpFirefoxThread *self, double prefix, guint frame)
{
  const guint64 key = (isnan (prefix) ? 0 : (guint64) prefix + 1) << 32 | frame;

  return share_row (
      self, STACKS, key,
      (Row){ { prefix, frame, g_array_index (self->tables[FRAMES], Row, frame).values[2] } });
}

static double
push_idle_root (KpFirefoxThread *self)
{
  const guint function =
      share_row (self, FUNCTIONS, IDLE_FRAME, (Row){ { intern (self, "[idle]"), -1, NONE } });

  return push (
      self, NONE,
      share_row (self, FRAMES, IDLE_FRAME, (Row){ { function, NONE, KP_FIREFOX_CATEGORY_IDLE } }));
}

static double
get_stack (KpFirefoxThread *self, const KpStackTotal *total)
{
  const KpStackTable *stacks = kp_profile_get_stacks (kp_selection_get_profile (self->selection));
  KpFrameId frames[KP_STACK_MAX_DEPTH];
  double stack = NONE;
  gpointer known;

  if (g_hash_table_lookup_extended (self->leaves, total, NULL, &known))
    return GPOINTER_TO_UINT (known);
  if (total->is_idle && kp_event_kind_is_wait (self->view))
    stack = push_idle_root (self);
  for (guint i = 0, depth = kp_stack_table_unfold (stacks, total->stack, frames); i < depth; i++)
    stack = push (self, stack, add_frame (self, frames[i]));
  if (!isnan (stack))
    g_hash_table_insert (self->leaves, (gpointer) total, GUINT_TO_POINTER ((guint) stack));
  return stack;
}

void
kp_firefox_thread_add (KpFirefoxThread *self, const KpEvent *event, const KpStackTotal *total,
                       gboolean are_samples_even)
{
  const gboolean is_timed = kp_profile_weighs_time (kp_selection_get_profile (self->selection));
  const double ms = (double) event->time_ns / KP_NS_PER_MS;
  const double weight_ns = (double) event->weight_ns;

  if (event->kind == self->view) {
    const Row sample = {
      { ms, get_stack (self, total),
        event->kind != KP_EVENT_CPU ? weight_ns / KP_NS_PER_MS
        : are_samples_even          ? event->count
                                    : weight_ns,
        !is_timed || (total->is_idle && kp_event_kind_is_wait (event->kind)) ? 0 : weight_ns }
    };

    g_array_append_val (self->tables[SAMPLES], sample);
  }
  /* A sum over a stretch of a long recording is no one wait or request. */
  if ((event->kind == KP_EVENT_WAIT || event->kind == KP_EVENT_IO) && !total->is_idle &&
      kp_profile_get_grain_ns (kp_selection_get_profile (self->selection)) == 0) {
    const Row marker = { { ms, ms + (double) event->span_ns / KP_NS_PER_MS,
                           intern (self, event->kind == KP_EVENT_WAIT ? "Blocked" : "Disk request"),
                           KP_LAYER_HOST_KERNEL } };

    g_array_append_val (self->tables[MARKERS], marker);
  }
}

static int
compare_times (gconstpointer left, gconstpointer right)
{
  const double a = ((const Row *) left)->values[0], b = ((const Row *) right)->values[0];

  return (a > b) - (a < b);
}

static void
append_value (double value, GString *out)
{
  if (isnan (value))
    g_string_append (out, "null");
  else
    g_string_append_printf (out, "%.15g", value);
}

static void
append_table (const KpFirefoxThread *self, TableId table, GString *out)
{
  const GArray *rows = self->tables[table];

  g_string_append_printf (out, ",\"%s\":{\"length\":%u", layouts[table].key, rows->len);
  for (guint column = 0; layouts[table].columns[column] != NULL; column++) {
    g_string_append_printf (out, ",\"%s\":[", layouts[table].columns[column]);
    for (guint i = 0; i < rows->len; i++) {
      g_string_append (out, i > 0 ? "," : "");
      append_value (g_array_index (rows, Row, i).values[column], out);
    }
    g_string_append_c (out, ']');
  }
  for (const char *const *fixed = layouts[table].fixed; *fixed != NULL; fixed++) {
    const int key_length = (int) strcspn (*fixed, "=");

    g_string_append_printf (out, ",\"%.*s\":[", key_length, *fixed);
    for (guint i = 0; i < rows->len; i++)
      g_string_append_printf (out, "%s%s", i > 0 ? "," : "", *fixed + key_length + 1);
    g_string_append_c (out, ']');
  }
  if (table == SAMPLES)
    g_string_append_printf (out, ",\"weightType\":\"%s\"",
                            self->view == KP_EVENT_CPU ? "samples" : "tracing-ms");
  g_string_append_c (out, '}');
}

void
kp_firefox_thread_write (KpFirefoxThread *self, const char *process_name, GString *out)
{
  const GPtrArray *strings = kp_numbering_get_all (self->strings);
  const char *pid = kp_profile_get_fact (kp_selection_get_profile (self->selection), KP_FACT_PID);

  g_string_append (out, "{\"name\":");
  kp_json_append_text (out, self->thread->name);
  g_string_append (out, ",\"processName\":");
  kp_json_append_text (out, process_name);
  g_string_append (out, ",\"pid\":");
  kp_json_append_text (out, pid != NULL ? pid : "0");
  /* TIDs are used again, and the Firefox Profiler needs them distinct. */
  g_string_append_printf (
      out,
      ",\"tid\":\"%u.%u\",\"isMainThread\":false,\"processType\":\"default\","
      "\"processStartupTime\":0,\"processShutdownTime\":null,\"registerTime\":0,"
      "\"unregisterTime\":null,\"pausedRanges\":[]",
      self->thread->tid, self->thread->id);
  g_array_sort (self->tables[SAMPLES], compare_times);
  g_array_sort (self->tables[MARKERS], compare_times);
  for (TableId table = 0; table < N_TABLES; table++)
    append_table (self, table, out);
  g_string_append (out, ",\"stringArray\":[");
  for (guint i = 0; i < strings->len; i++)
    kp_json_append_text (g_string_append (out, i > 0 ? "," : ""), strings->pdata[i]);
  g_string_append (out, "]}");
}
