/* The names that a JIT gives its code in /tmp/perf-PID.map: a start, a size and a name on each
 * line. The file has no times, so an address that it names in two ways gets no name. */
#pragma once

#include "src/base/cursor.h"

typedef struct _KpJitMap KpJitMap;

KpJitMap *kp_jit_map_new (void);
void kp_jit_map_free (KpJitMap *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpJitMap, kp_jit_map_free)

/* Takes the next bytes of the file. A line counts once it has ended, and a bad one never does. */
void kp_jit_map_add (KpJitMap *self, KpCursor text);

/* The same for all that @fd has from its offset on. Returns: whether there was any. */
gboolean kp_jit_map_read (KpJitMap *self, int fd);

/* Whether it has passed a limit. It then names nothing, since the rest may overrule any name. */
gboolean kp_jit_map_is_too_large (const KpJitMap *self);

/* Returns: (transfer none) (nullable): the name of the code at @address, valid while @self lives.
 */
const char *kp_jit_map_lookup (const KpJitMap *self, guint64 address, guint64 *start);
