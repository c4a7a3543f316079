/* Groups a profile's frames into functions, and gives each the name that every report shows.
 * Markers count as functions. All text here is escaped: none can pass for a marker or a suffix. */
#pragma once

#include "src/analysis/work.h"
#include "src/profile/stack-table.h"

typedef struct _KpFunctions KpFunctions;

typedef struct {
  guint index;
  const KpFrame *frame; /* One of its frames. Processes of one name share a marker. */
  char *name;           /* "vfs_read", "libc.so.6+0x891f0" or "[exit: MSR]". */
  char *label;          /* The name with its layer's suffix: "vfs_read_[g]". */
  char *module;         /* (nullable): the file's base name. */
  KpWork work;
} KpFunction;

/* @stacks must outlive the result, and gain no frames.
 * @counterpart: (nullable): those of a profile to be compared with. Code that can't be matched with
 * it is then one function for each file. */
KpFunctions *kp_functions_new (const KpStackTable *stacks, const KpStackTable *counterpart);
void kp_functions_free (KpFunctions *self);

guint kp_functions_count (const KpFunctions *self);
const KpFunction *kp_functions_get (const KpFunctions *self, guint index);
const KpFunction *kp_functions_get_for_frame (const KpFunctions *self, KpFrameId frame);

/* Fills @path, root first. Returns: its length. */
guint kp_functions_unfold (const KpFunctions *self, KpStackId stack,
                           const KpFunction *path[KP_STACK_MAX_DEPTH]);

/* Whether @function is the code called @name in @layer, or a compiler's clone of it. */
gboolean kp_function_is (const KpFunction *function, KpLayer layer, const char *name);

/* Returns: (transfer full): a thread's name, escaped in the same way. */
char *kp_label_escape (const char *text);

/* Returns: such as "guest-kernel". */
const char *kp_layer_id (KpLayer layer);
