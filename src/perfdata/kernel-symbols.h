/* Finds the symbols of the kernel that a perf.data recorded, and how far KASLR had moved it. */
#pragma once

#include "src/naming/origins.h"
#include "src/profile/profile.h"

typedef struct {
  const char *anchor; /* (nullable): a symbol, such as "_text". */
  guint64 anchor_address;
  guint64 end;
  const char *build_id; /* (nullable) */
} KpKernelPlace;

typedef struct {
  const KpKallsyms *list; /* (nullable) */
  KpKallsyms *owned;      /* The same, if the caller has to free it. */
  guint64 slide;          /* A recorded address minus the list's. */
} KpKernelSymbols;

static inline gboolean
kp_kernel_place_is_known (const KpKernelPlace *self)
{
  return self->anchor != NULL && self->anchor[0] != '\0' && self->anchor_address != 0;
}

/* Tries the user's files, perf's cache, the running kernel and installed debug files, and gives
 * @profile a gap if the place is unknown or the user's list is, or may be, another kernel's.
 * @copied_list: (nullable): where the recording may have a list of its own. */
KpKernelSymbols kp_kernel_symbols_seek (KpLayer layer, const KpKernelPlace *place,
                                        const char *copied_list, KpSymbolOrigins *origins,
                                        KpProfile *profile);
