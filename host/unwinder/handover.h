/* Answers an unwinder's request for a file. Opening it and closing it may both block, so an errand
 * does all of that and sends the reply too; meanwhile the unwinder waits, and @link is quiet.
 * These fail if the request is one that no honest unwinder makes. */
#pragma once

#include "host/unwinder/binary.h"
#include "src/base/errands.h"
#include "src/confine/link.h"

/* @binary: (nullable) */
gboolean kp_hand_over_binary (KpErrands *errands, KpLink *link, KpBinary *binary, GError **error);

gboolean kp_hand_over_debug_file (KpErrands *errands, KpLink *link, const char *build_id,
                                  GError **error);
