#include "host/top/table.h"

#include "src/base/text.h"
#include "src/base/time.h"
#include "src/report/json-builder.h"
#include "src/report/layout.h"

#define LEAST_NAME_WIDTH 8
#define AMPLE_NAME_WIDTH 18

static KpFigure
figure_cpus (guint64 ns_per_second)
{
  KpFigure figure;

  g_snprintf (figure.text, sizeof figure.text, "%.0f%%",
              100.0 * (double) ns_per_second / KP_NS_PER_S);
  return figure;
}

static KpFigure
figure_megabits (guint64 bytes_per_second)
{
  const double megabits = (double) bytes_per_second * 8 / 1e6;
  KpFigure figure;

  g_snprintf (figure.text, sizeof figure.text, "%.*f", megabits < 100, megabits);
  return figure;
}

static const struct {
  const char *heading;
  const char *json_key;
  int width;
  KpFigure (*spell) (guint64 value);
} columns[KP_N_LOADS] = {
  [KP_LOAD_GUEST_NS] = { "Guest", "guest_ns_per_s", 5, figure_cpus },
  [KP_LOAD_EXIT_NS] = { "Exit", "exit_ns_per_s", 5, figure_cpus },
  [KP_LOAD_QEMU_NS] = { "QEMU", "qemu_ns_per_s", 5, figure_cpus },
  [KP_LOAD_STEAL_NS] = { "Steal", "steal_ns_per_s", 5, figure_cpus },
  [KP_LOAD_EXITS] = { "Exits/s", "exits_per_s", 9, kp_figure_count },
  [KP_LOAD_DISK_REQUESTS] = { "IOPS", "disk_requests_per_s", 7, kp_figure_count },
  [KP_LOAD_DISK_BYTES] = { "Disk/s", "disk_bytes_per_s", 10, kp_figure_bytes },
  [KP_LOAD_DISK_LATENCY_NS] = { "Latency", "disk_latency_ns", 8, kp_figure_time },
  [KP_LOAD_NET_BYTES] = { "Mb/s", "net_bytes_per_s", 5, figure_megabits },
  [KP_LOAD_NET_DROPS] = { "Drops/s", "net_drops_per_s", 7, kp_figure_count },
};

const char *const kp_sort_names[KP_N_SORT_KEYS + 1] = {
  "guest", "exit",    "qemu", "steal", "exit-rate", "iops",
  "disk",  "latency", "net",  "drops", "name",      NULL,
};

static int
compare_rows (gconstpointer left_row, gconstpointer right_row, gpointer sort_key)
{
  const KpLoad *left = *(KpLoad *const *) left_row;
  const KpLoad *right = *(KpLoad *const *) right_row;
  const guint key = GPOINTER_TO_UINT (sort_key);
  const int by_name = strcmp (kp_vm_get_label (left->vm), kp_vm_get_label (right->vm));

  if (key != KP_SORT_BY_NAME && left->values[key] != right->values[key])
    return left->values[key] > right->values[key] ? -1 : 1;
  return by_name != 0 ? by_name : kp_vm_get_pid (left->vm) - kp_vm_get_pid (right->vm);
}

static gboolean
passes (const KpLoad *row, const KpTableView *view)
{
  return (view->only_pid == 0 || view->only_pid == kp_vm_get_pid (row->vm)) &&
         (view->filter == NULL || strcasestr (kp_vm_get_label (row->vm), view->filter) != NULL);
}

GPtrArray *
kp_table_choose_rows (const KpFleet *fleet, const KpTableView *view)
{
  GPtrArray *rows = kp_fleet_list (fleet);

  for (guint i = rows->len; i-- > 0;)
    if (!passes (g_ptr_array_index (rows, i), view))
      g_ptr_array_remove_index_fast (rows, i);
  g_ptr_array_sort_with_data (rows, compare_rows, GUINT_TO_POINTER (view->sort_key));
  return rows;
}

static guint
measure_names (const GPtrArray *rows)
{
  guint width = LEAST_NAME_WIDTH;

  for (guint i = 0; i < rows->len; i++) {
    const KpLoad *row = g_ptr_array_index (rows, i);
    g_autofree char *name = kp_text_escape (kp_vm_get_label (row->vm), NULL);

    width = MAX (width, (guint) g_utf8_strlen (name, -1));
  }
  return width;
}

/* Returns: what the first @n_kinds columns leave for the names. */
static guint
measure_room (guint n_kinds, guint max_columns)
{
  for (guint kind = 0; kind < n_kinds; kind++)
    max_columns -= MIN (max_columns, (guint) columns[kind].width + 1);
  return max_columns;
}

/* A narrow screen gives up the network's columns, as far as it must to tell the names apart. */
static guint
count_columns (guint name_width, guint max_columns)
{
  guint n_kinds = KP_N_LOADS;

  while (n_kinds > KP_LOAD_NET_BYTES &&
         measure_room (n_kinds, max_columns) < MIN (name_width, AMPLE_NAME_WIDTH))
    n_kinds--;
  return n_kinds;
}

void
kp_table_write_text (const GPtrArray *rows, guint max_columns, GString *out)
{
  const guint longest = measure_names (rows);
  const guint n_kinds = count_columns (longest, max_columns);
  const guint name_width = CLAMP (measure_room (n_kinds, max_columns), LEAST_NAME_WIDTH, longest);

  kp_layout_cell (out, "VM", name_width);
  for (guint kind = 0; kind < n_kinds; kind++)
    g_string_append_printf (out, " %*s", columns[kind].width, columns[kind].heading);
  g_string_append_c (out, '\n');

  for (guint i = 0; i < rows->len; i++) {
    const KpLoad *row = g_ptr_array_index (rows, i);

    kp_layout_cell (out, kp_vm_get_label (row->vm), name_width);
    for (guint kind = 0; kind < n_kinds; kind++) {
      const KpFigure figure = columns[kind].spell (kp_figure_round (row->values[kind]));

      g_string_append_printf (out, " %*s", columns[kind].width,
                              row->values[kind] >= 0 ? figure.text : "-");
    }
    g_string_append_c (out, '\n');
  }
}

void
kp_table_write_json (const GPtrArray *rows, GString *out)
{
  g_autoptr (JsonBuilder) json = kp_json_new ();
  g_autoptr (GDateTime) now = g_date_time_new_now_local ();
  g_autofree char *time = g_date_time_format_iso8601 (now);

  kp_json_add_text (json, "time", time);
  kp_json_begin_array (json, "vms");
  for (guint i = 0; i < rows->len; i++) {
    const KpLoad *row = g_ptr_array_index (rows, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "name", kp_vm_get_name (row->vm));
    kp_json_add_tenancy_members (json, kp_vm_get_tenancy (row->vm));
    kp_json_add_text (json, "uuid", kp_vm_get_uuid (row->vm));
    kp_json_add_number (json, "pid", kp_vm_get_pid (row->vm));
    for (guint kind = 0; kind < KP_N_LOADS; kind++)
      kp_json_add_measure (json, columns[kind].json_key, row->values[kind] >= 0,
                           kp_figure_round (row->values[kind]));
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
  kp_json_finish (json, out);
}
