/* A guest's processes, and which of them each stack belongs to. */
#pragma once

#include "src/profile/stack-table.h"

typedef struct _KpProcessTable KpProcessTable;

/* All the markers with one name and one pid. Its strings may hold any bytes. */
typedef struct {
  const char *name;
  guint64 pid;          /* 0 if it isn't known, and for the idle task. */
  KpProcessTexts texts; /* Of each, the latest that any of its markers has. */
} KpProcess;

/* @stacks must outlive the result, and gain no stacks. */
KpProcessTable *kp_process_table_new (const KpStackTable *stacks);
void kp_process_table_free (KpProcessTable *self);

/* Returns: (transfer none): KpProcess pointers. */
const GPtrArray *kp_process_table_get_all (const KpProcessTable *self);

/* The idle task has only the stacks in which it serves an interrupt.
 * Returns: (transfer none) (nullable) */
const KpProcess *kp_process_table_find (const KpProcessTable *self, KpStackId stack);

/* @pattern: a name, a glob for one, or a pid. */
gboolean kp_process_matches (const KpProcess *self, const char *pattern);

/* Returns: (transfer none) (nullable): the base name of its program. */
const char *kp_process_get_program_name (const KpProcess *self);
