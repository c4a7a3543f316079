/* The live view: an overview of every VM, and a page for one. */
#pragma once

#include "host/top/table.h"
#include "src/profile/profile.h"

typedef struct {
  const char *uri; /* (nullable) */
  guint64 delay_ns;
  KpTableView view;

  /* Returns: (transfer full) (nullable): the new file's path. */
  char *(*save) (const KpProfile *profile, const char *vm_name, GError **error);
} KpTopOptions;

/* These two need an open screen. This one returns when the user quits. */
void kp_top_show_overview (const KpTopOptions *options);

/* Returns: TRUE if the user went back, FALSE to quit. */
gboolean kp_top_show_vm (const KpTopOptions *options, const KpVm *vm);
