/* What a perf.data says about itself: its events, its machine and its files' build IDs. A file has
 * these in sections, and a pipe in records among the others. */
#pragma once

#include "src/perfdata/record.h"

#define KP_PERF_MAX_EVENTS 4096

typedef struct _KpPerfHeader KpPerfHeader;

typedef struct {
  struct perf_event_attr attr;
  guint index;
  char *name;
} KpPerfEvent;

/* Bit numbers of the sections. */
typedef enum {
  KP_PERF_FEATURE_BUILD_IDS = 2,
  KP_PERF_FEATURE_HOSTNAME = 3,
  KP_PERF_FEATURE_RELEASE = 4,
  KP_PERF_FEATURE_ARCH = 6,
  KP_PERF_FEATURE_EVENT_NAMES = 12,
  KP_PERF_FEATURE_FOLDER = 24,
} KpPerfFeature;

KpPerfHeader *kp_perf_header_new (void);
void kp_perf_header_free (KpPerfHeader *self);

/* @attr: of any size that perf has used. @ids: 64-bit numbers. */
gboolean kp_perf_header_add_event (KpPerfHeader *self, KpCursor attr, KpCursor ids, GError **error);

/* These three ignore what is unknown or malformed, since the samples can do without it. */
void kp_perf_header_add_feature (KpPerfHeader *self, guint64 feature, KpCursor bytes);
void kp_perf_header_add_build_ids (KpPerfHeader *self, KpCursor records);
void kp_perf_header_name_event (KpPerfHeader *self, guint64 id, KpCursor name);

/* Returns: (transfer none): KpPerfEvent pointers. */
const GPtrArray *kp_perf_header_get_events (const KpPerfHeader *self);

/* Returns: (transfer none) (nullable) */
const KpPerfEvent *kp_perf_header_find_event_by_id (const KpPerfHeader *self, guint64 id);

/* Returns: (transfer none) (nullable): the event that wrote @record, or else the first. */
const KpPerfEvent *kp_perf_header_find_event (const KpPerfHeader *self, KpCursor record);

/* Returns: (transfer none) (nullable): the host's name, release or architecture. */
const char *kp_perf_header_get_text (const KpPerfHeader *self, KpPerfFeature feature);

/* @path: NULL for the kernel. Returns: (transfer none) (nullable) */
const char *kp_perf_header_find_build_id (const KpPerfHeader *self, gboolean in_guest,
                                          const char *path);

/* Whether it names no other host than this one. */
gboolean kp_perf_header_is_of_this_host (const KpPerfHeader *self);
