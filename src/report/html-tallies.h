/* The counters behind the page's timeline, time budget, exits and disks, each with its times, so
 * that page/tallies.js can sum them for any range. */
#pragma once

#include "src/report/json-builder.h"

typedef struct _KpPageTallies KpPageTallies;

/* @thread_numbers: each KpThread to its place in the page's list; it must outlive the result. */
KpPageTallies *kp_page_tallies_new (GHashTable *thread_numbers);
void kp_page_tallies_free (KpPageTallies *self);

/* @selection must outlive @self. */
void kp_page_tallies_add (KpPageTallies *self, const KpSelection *selection);

/* Adds "tally_kinds". */
void kp_page_tallies_add_kinds (const KpPageTallies *self, JsonBuilder *json);

/* Appends the tables of keys, of tallies and of their buckets. */
void kp_page_tallies_encode (const KpPageTallies *self, GByteArray *out);
