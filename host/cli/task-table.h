/* Gathers a listing of a guest's threads into its processes and their stacks, and shows those. */
#pragma once

#include "kvm/wire/survey.h"
#include "src/report/json-builder.h"

typedef struct _KpTaskTable KpTaskTable;

KpTaskTable *kp_task_table_new (gboolean with_stacks, gboolean with_arguments);
void kp_task_table_free (KpTaskTable *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpTaskTable, kp_task_table_free)

/* Copies what it is given. Returns: FALSE if it is full, and has left the thread's stack out. */
gboolean kp_task_table_add (KpTaskTable *self, const KpTaskReading *thread, const KpFrame *frames,
                            guint n_frames);

gboolean kp_task_table_is_empty (const KpTaskTable *self);

void kp_task_table_write_text (const KpTaskTable *self, GString *out);

/* Adds "processes" and "stacks". */
void kp_task_table_add_json (const KpTaskTable *self, JsonBuilder *json);
