/* The facts and gaps that say how guest stacks went. */
#pragma once

#include "kvm/reader/linux/tracker.h"
#include "kvm/reader/x86/search.h"
#include "kvm/wire/messages.h"

typedef struct {
  guint64 n_snapshots;
  guint64 n_nested;
  guint64 n_opaque;
  guint64 grades[KP_N_SEARCH_GRADES]; /* Of searches where RSP was known as well. */
} KpStackTally;

/* Returns: whether the guest is of a kind that no symbols would help with. */
gboolean kp_advise_stacks (KpLink *link, const KpReaderConfig *config, const KpTracker *tracker,
                           const KpStackTally *tally);
