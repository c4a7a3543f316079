/* A stack's gist: the few frames that tell what it is for. Those are its markers, where each
 * program calls out of its own code, and where each kernel's part ends. */
#pragma once

#include "src/analysis/hotspots.h"

/* Whether stacks of @view have it whatever they are for, as the start of a thread. */
gboolean kp_function_is_commonplace (const KpFunction *function, KpEventKind view);

/* Returns: (transfer full): what follows a thread's name, such as " ... aio_poll > ppoll",
 * where the dots stand for frames that are left out. With @is_whole, none is. */
char *kp_gist_describe (const KpFunctions *functions, KpStackId stack, KpEventKind view,
                        gboolean is_whole);

/* The stacks that have one gist, in one thread, in its namesakes or in the vCPUs. */
typedef struct {
  const KpStackTotal *heaviest;
  guint64 weight_ns;
  gboolean has_several_threads;
} KpGistShare;

/* @totals: some of @selection's stacks of @view, heaviest first.
 * Returns: (transfer full): KpGistShare, heaviest first. */
GArray *kp_gists_measure (const KpSelection *selection, KpEventKind view, const GPtrArray *totals);
