/* The counters behind the page's timeline, time budget, exits and disks, each with its times, so
 * that page/tallies.js can sum them for any range. */
#pragma once

#include "src/report/json-builder.h"

typedef struct _KpPageTallies KpPageTallies;

KpPageTallies *kp_page_tallies_new (void);
void kp_page_tallies_free (KpPageTallies *self);

/* @selection must outlive @self. */
void kp_page_tallies_add (KpPageTallies *self, const KpSelection *selection);

/* Adds "tally_keys". @thread_numbers: each KpThread to its place in the page's list. */
void kp_page_tallies_add_keys (const KpPageTallies *self, GHashTable *thread_numbers,
                               JsonBuilder *json);

/* Appends the table of tallies, and that of their buckets. */
void kp_page_tallies_encode (const KpPageTallies *self, GByteArray *out);
