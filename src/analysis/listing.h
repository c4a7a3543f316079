/* Lays an annotation's samples over its function's code and source. */
#pragma once

#include "src/analysis/annotation.h"

/* Replaces @annotation's instructions, which are samples at their frames' offsets, in any order.
 * @root: where else than on this machine to look for source files. */
void kp_listing_fill (KpAnnotation *annotation, const char *root);
