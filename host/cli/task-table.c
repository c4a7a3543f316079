#include "host/cli/task-table.h"

#include "src/analysis/task-wait.h"
#include "src/base/compare.h"
#include "src/base/text.h"
#include "src/base/time.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

/* A guest chooses its names and its stacks, and need never repeat one. */
#define MAX_STACKS_SIZE (64 << 20)

#define MAX_COLUMN_WIDTH 40
#define MAX_NAMED_PROCESSES 8
#define MAX_NAMED_PIDS 4

typedef struct {
  guint64 pid;
  guint64 cpu_ns;
  guint n_threads;
  KpTaskReading *first; /* (nullable): its first thread may have ended during the listing. */
  char *arguments;      /* (nullable) */
} Process;

typedef struct {
  const Process *process;
  guint64 tid;
} Thread;

/* The threads that wait for the same, in the same functions. */
typedef struct {
  gboolean is_on_cpu;
  KpWaitKind kind;
  GStrv labels; /* Root first. */
  GArray *threads;
} Group;

struct _KpTaskTable {
  gboolean with_stacks;
  gboolean with_arguments;
  GTree *processes;
  GHashTable *groups; /* By all that their threads share, as one text. */
  gsize stacks_size;
};

static void
process_free (gpointer data)
{
  Process *process = data;

  g_free (process->first);
  g_free (process->arguments);
  g_free (process);
}

static void
group_free (gpointer data)
{
  Group *group = data;

  g_strfreev (group->labels);
  g_array_unref (group->threads);
  g_free (group);
}

KpTaskTable *
kp_task_table_new (gboolean with_stacks, gboolean with_arguments)
{
  return g_memdup2 (
      &(KpTaskTable){ with_stacks, with_arguments,
                      g_tree_new_full (kp_compare_u64_keys, NULL, process_free, NULL),
                      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, group_free) },
      sizeof (KpTaskTable));
}

void
kp_task_table_free (KpTaskTable *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->groups);
  g_tree_unref (self->processes);
  g_free (self);
}

/* Returns: (transfer full): those of the frames below the process. */
static GStrv
make_labels (const KpFrame *frames, guint n_frames)
{
  g_autoptr (KpStackTable) table = kp_stack_table_new ();
  g_autoptr (GStrvBuilder) labels = g_strv_builder_new ();
  const KpStackId stack = kp_stack_table_add (table, frames, n_frames);
  KpFunctions *functions = kp_functions_new (table, NULL);
  const KpFunction *path[KP_STACK_MAX_DEPTH];
  const guint depth = kp_functions_unfold (functions, stack, path);

  for (guint i = 0; i < depth; i++)
    if (path[i]->frame->kind == KP_FRAME_CODE || path[i]->frame->kind == KP_FRAME_CUT)
      g_strv_builder_add (labels, path[i]->label);
  kp_functions_free (functions);
  return g_strv_builder_end (labels);
}

static gboolean
add_to_group (KpTaskTable *self, Thread thread, const KpTaskReading *reading, const KpFrame *frames,
              guint n_frames)
{
  const gboolean is_on_cpu = reading->is_on_cpu != 0;
  const KpWaitKind kind =
      is_on_cpu ? KP_WAIT_CPU : kp_task_wait_explain (frames, n_frames, reading->flags).kind;
  g_auto (GStrv) labels = make_labels (frames, is_on_cpu ? 0 : n_frames);
  g_autofree char *path = g_strjoinv (";", labels);
  g_autofree char *key = g_strdup_printf ("%d %d %s", is_on_cpu, kind, path);
  Group *group = g_hash_table_lookup (self->groups, key);

  if (group == NULL) {
    if (self->stacks_size > MAX_STACKS_SIZE)
      return FALSE;
    self->stacks_size += strlen (key);
    group = g_memdup2 (&(Group){ is_on_cpu, kind, g_steal_pointer (&labels),
                                 g_array_new (FALSE, FALSE, sizeof (Thread)) },
                       sizeof *group);
    g_hash_table_insert (self->groups, g_steal_pointer (&key), group);
  }
  g_array_append_val (group->threads, thread);
  return TRUE;
}

gboolean
kp_task_table_add (KpTaskTable *self, const KpTaskReading *thread, const KpFrame *frames,
                   guint n_frames)
{
  Process *process = g_tree_lookup (self->processes, &thread->pid);

  if (process == NULL) {
    process = g_memdup2 (&(Process){ thread->pid }, sizeof *process);
    g_tree_insert (self->processes, process, process);
  }
  process->cpu_ns += thread->cpu_ns;
  process->n_threads++;
  if (thread->tid == thread->pid && process->first == NULL) {
    process->first = g_memdup2 (thread, sizeof *thread);
    if (n_frames > 1 && frames[1].kind == KP_FRAME_PROCESS)
      process->arguments = g_strdup (frames[1].process.arguments);
  }

  /* One that has ended has no stack any more. */
  return !self->with_stacks || thread->state == 'Z' || thread->state == 'X' ||
         add_to_group (self, (Thread){ process, thread->tid }, thread, frames, n_frames);
}

gboolean
kp_task_table_is_empty (const KpTaskTable *self)
{
  return g_tree_nnodes (self->processes) == 0;
}

static gboolean
list_process (gpointer process, gpointer unused, gpointer list)
{
  if (((const Process *) process)->first != NULL)
    g_ptr_array_add (list, process);
  return FALSE;
}

static GPtrArray *
list_processes (const KpTaskTable *self)
{
  GPtrArray *list = g_ptr_array_new ();

  g_tree_foreach (self->processes, list_process, list);
  return list;
}

/* Those that are held up come first, then the larger, and then those with the older thread. */
static int
compare_groups (gconstpointer left, gconstpointer right)
{
  const Group *a = left, *b = right;

  if ((a->kind == KP_WAIT_WORK) != (b->kind == KP_WAIT_WORK))
    return a->kind == KP_WAIT_WORK ? 1 : -1;
  if (a->threads->len != b->threads->len)
    return kp_compare_falling (a->threads->len, b->threads->len);
  return kp_compare_falling (g_array_index (b->threads, Thread, 0).tid,
                             g_array_index (a->threads, Thread, 0).tid);
}

static GList *
list_groups (const KpTaskTable *self)
{
  return g_list_sort (g_hash_table_get_values (self->groups), compare_groups);
}

static guint
widen (guint width, const char *raw)
{
  g_autofree char *text = kp_text_escape (raw, NULL);

  return MAX (width, MIN (g_utf8_strlen (text, -1), MAX_COLUMN_WIDTH));
}

static const char *
or_dash (const char *text)
{
  return text != NULL && text[0] != '\0' ? text : "-";
}

static void
append_process (const KpTaskTable *self, const Process *process, const guint widths[2],
                GString *out)
{
  const KpTaskReading *first = process->first;
  const guint64 seconds = process->cpu_ns / KP_NS_PER_S;
  g_autofree char *cgroup =
      kp_text_escape (or_dash (first->cgroup), self->with_arguments ? " " : NULL);
  g_autofree char *arguments = kp_text_escape (or_dash (process->arguments), NULL);
  char share[G_ASCII_DTOSTR_BUF_SIZE] = "-", resident[32] = "-";

  if (first->age_ns != KP_NOT_READ)
    g_ascii_formatd (share, sizeof share, "%.1f",
                     100.0 * (double) process->cpu_ns / (double) MAX (first->age_ns, KP_NS_PER_S));
  if (first->resident_pages != KP_NOT_READ)
    g_snprintf (resident, sizeof resident, "%" G_GUINT64_FORMAT,
                first->resident_pages * (KP_GUEST_PAGE_SIZE / 1024));
  g_string_append_printf (out, "%7u %7u %5u %c %5s %02u:%02u:%02u %8s ", (guint) first->pid,
                          (guint) first->parent, (guint) first->uid, (char) first->state, share,
                          (guint) (seconds / 3600), (guint) (seconds / 60 % 60),
                          (guint) (seconds % 60), resident);
  kp_layout_cell (out, first->name, widths[0]);
  kp_layout_cell (g_string_append_c (out, ' '), or_dash (first->channel), widths[1]);
  g_string_append_printf (out, " %s%s%s\n", cgroup, self->with_arguments ? " " : "",
                          self->with_arguments ? arguments : "");
}

/* Such as "postgres (401, 402), cron (77)". */
static void
name_processes (const Group *group, GString *line)
{
  g_autoptr (GHashTable) seen = g_hash_table_new (NULL, NULL);
  const char *last_name = NULL;
  guint n_names = 0, n_pids = 0, n_left_out = 0;

  for (guint i = 0; i < group->threads->len; i++) {
    const Process *process = g_array_index (group->threads, Thread, i).process;
    const char *name = process->first != NULL ? process->first->name : "-";
    const gboolean is_new_name = g_strcmp0 (name, last_name) != 0;

    if (!g_hash_table_add (seen, (gpointer) process))
      continue;
    if (is_new_name ? n_names == MAX_NAMED_PROCESSES : n_pids == MAX_NAMED_PIDS) {
      n_left_out++;
      continue;
    }
    if (is_new_name)
      g_string_append_printf (line, "%s%s (", n_names++ > 0 ? "), " : "", name);
    g_string_append_printf (line, "%s%u", is_new_name ? "" : ", ", (guint) process->pid);
    n_pids = is_new_name ? 1 : n_pids + 1;
    last_name = name;
  }
  g_string_append_c (line, ')');
  if (n_left_out > 0)
    g_string_append_printf (line, ", and %u more", n_left_out);
}

static void
append_group (const Group *group, GString *out)
{
  const guint n_threads = group->threads->len;
  g_autoptr (GString) processes = g_string_new (NULL);

  name_processes (group, processes);
  kp_layout_paragraph (g_string_append_c (out, '\n'), "%s %s %s%s: %s",
                       kp_figure_count (n_threads).text, n_threads > 1 ? "threads" : "thread",
                       group->is_on_cpu ? "running, with no stack to read" : "waiting for ",
                       group->is_on_cpu ? "" : kp_wait_kind_describe (group->kind), processes->str);
  for (guint i = g_strv_length (group->labels); i-- > 0;)
    g_string_append_printf (out, "    %s\n", group->labels[i]);
}

void
kp_task_table_write_text (const KpTaskTable *self, GString *out)
{
  g_autoptr (GPtrArray) processes = list_processes (self);
  g_autoptr (GList) groups = list_groups (self);
  guint widths[2] = { strlen ("NAME"), strlen ("WAITS IN") };

  for (guint i = 0; i < processes->len; i++) {
    const KpTaskReading *first = ((const Process *) processes->pdata[i])->first;

    widths[0] = widen (widths[0], first->name);
    widths[1] = widen (widths[1], first->channel);
  }
  g_string_append_printf (out, "%7s %7s %5s S %5s %8s %8s %-*s %-*s CGROUP%s\n", "PID", "PPID",
                          "UID", "%CPU", "TIME", "RSS", (int) widths[0], "NAME", (int) widths[1],
                          "WAITS IN", self->with_arguments ? " ARGUMENTS" : "");
  for (guint i = 0; i < processes->len; i++)
    append_process (self, processes->pdata[i], widths, out);
  for (const GList *group = groups; group != NULL; group = group->next)
    append_group (group->data, out);
}

static void
add_text_if_any (JsonBuilder *json, const char *key, const char *text)
{
  kp_json_add_text (json, key, text[0] != '\0' ? text : NULL);
}

static void
add_process (JsonBuilder *json, const Process *process)
{
  const KpTaskReading *first = process->first;

  kp_json_begin_object (json, NULL);
  kp_json_add_number (json, "pid", first->pid);
  kp_json_add_number (json, "parent", first->parent);
  kp_json_add_number (json, "uid", first->uid);
  kp_json_add_text (json, "state", (const char[]){ (char) first->state, '\0' });
  kp_json_add_number (json, "threads", process->n_threads);
  kp_json_add_number (json, "cpu_ns", process->cpu_ns);
  kp_json_add_measure (json, "age_ns", first->age_ns != KP_NOT_READ, first->age_ns);
  kp_json_add_measure (json, "resident_bytes", first->resident_pages != KP_NOT_READ,
                       first->resident_pages * KP_GUEST_PAGE_SIZE);
  add_text_if_any (json, "cgroup", first->cgroup);
  kp_json_add_text (json, "name", first->name);
  add_text_if_any (json, "waits_in", first->channel);
  kp_json_add_text (json, "arguments", process->arguments);
  json_builder_end_object (json);
}

static void
add_group (JsonBuilder *json, const Group *group)
{
  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "waits_for", group->is_on_cpu ? NULL : kp_wait_kind_id (group->kind));
  kp_json_begin_array (json, "threads");
  for (guint i = 0; i < group->threads->len; i++) {
    kp_json_begin_object (json, NULL);
    kp_json_add_number (json, "pid", g_array_index (group->threads, Thread, i).process->pid);
    kp_json_add_number (json, "tid", g_array_index (group->threads, Thread, i).tid);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
  kp_json_begin_array (json, "frames");
  for (char **label = group->labels; *label != NULL; label++)
    kp_json_add_text (json, NULL, *label);
  json_builder_end_array (json);
  json_builder_end_object (json);
}

void
kp_task_table_add_json (const KpTaskTable *self, JsonBuilder *json)
{
  g_autoptr (GPtrArray) processes = list_processes (self);
  g_autoptr (GList) groups = list_groups (self);

  kp_json_begin_array (json, "processes");
  for (guint i = 0; i < processes->len; i++)
    add_process (json, processes->pdata[i]);
  json_builder_end_array (json);
  if (!self->with_stacks) {
    kp_json_add_null (json, "stacks");
    return;
  }
  kp_json_begin_array (json, "stacks");
  for (const GList *group = groups; group != NULL; group = group->next)
    add_group (json, group->data);
  json_builder_end_array (json);
}
