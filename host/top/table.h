/* The overview's rows: which, in what order, and as text or JSON. */
#pragma once

#include "host/top/fleet.h"

/* A sort key is a KpLoadKind, or this. */
#define KP_SORT_BY_NAME KP_N_LOADS
#define KP_N_SORT_KEYS (KP_N_LOADS + 1)

extern const char *const kp_sort_names[KP_N_SORT_KEYS + 1]; /* NULL-terminated. */

typedef struct {
  guint sort_key;
  const char *filter; /* (nullable): part of a name, in either case. */
  pid_t only_pid;     /* 0: any. */
} KpTableView;

/* Returns: (transfer full): KpLoad pointers, as kp_fleet_list() does. */
GPtrArray *kp_table_choose_rows (const KpFleet *fleet, const KpTableView *view);

/* A heading, and a line for each row. Names are cut short to fit @max_columns. */
void kp_table_write_text (const GPtrArray *rows, guint max_columns, GString *out);

void kp_table_write_json (const GPtrArray *rows, GString *out);
