/* A thread that others wait for, and what it does meanwhile. */
#pragma once

#include "src/analysis/selection.h"

typedef struct {
  const KpThread *thread; /* NULL if it isn't known. */
  KpStackId stack;
} KpHolder;

/* Returns: (transfer full): such as "the main loop, in qmp_pmemsave". */
char *kp_holder_describe (const KpHolder *self, const KpSelection *selection);

/* Finds the thread with @tid. Unless @stack is known, it is the heaviest in which it was busy. */
KpHolder kp_holder_find (const KpSelection *selection, guint32 tid, KpStackId stack);

/* Returns: (nullable): the monitor's command in @stack, or else its last function of QEMU's own. */
const char *kp_holder_name_work (const KpSelection *selection, KpStackId stack);
