/* Brings several figures to an exact sum. Each array holds pointers to guint64. */
#pragma once

#include <glib.h>

guint64 kp_amounts_sum (const GPtrArray *amounts);

/* Keeps their proportions. Figures that are all 0 stay so. */
void kp_amounts_scale (GPtrArray *amounts, guint64 sum);

/* Takes any excess from the largest, for figures of which a few are far too large. */
void kp_amounts_level (GPtrArray *amounts, guint64 most);
