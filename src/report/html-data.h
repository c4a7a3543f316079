/* The samples of one or two profiles, packed for the page. page/data.js is the other half. */
#pragma once

#include "src/analysis/diff.h"
#include "src/report/json-builder.h"

typedef struct _KpPageData KpPageData;

KpPageData *kp_page_data_new (void);
void kp_page_data_free (KpPageData *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpPageData, kp_page_data_free)

/* Adds every event, with its time. */
void kp_page_data_add_events (KpPageData *self, const KpSelection *selection,
                              const KpFindings *findings);

/* Adds only each stack's sum, for each second. A disk's stacks are scaled to the requests that both
 * runs made, or a slower disk that gets less done would seem to take less time. */
void kp_page_data_add_diff (KpPageData *self, const KpDiff *diff);

/* Finishes @json, whose top object is open, and appends it all to @out as base64. */
void kp_page_data_finish (KpPageData *self, JsonBuilder *json, GString *out);
