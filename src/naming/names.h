/* All that a search of debug files has found out about one profile. It is kept apart from the
 * profile, so that an archive can carry it to a machine which lacks those files. */
#pragma once

#include "src/naming/advice.h"
#include "src/symbols/source-map.h"

typedef enum {
  KP_RESOLVE_NAMES,   /* For nameless frames only, which is quick. */
  KP_RESOLVE_INLINES, /* Source lines too, and a frame for each inlined call. */
} KpResolveDepth;

/* The one gap that only a search for source lines finds. */
#define KP_GAP_DEBUG_INFO "debug-info"

typedef struct {
  KpFrame recorded;
  KpFrame named; /* With no source line. */
  guint n_levels;
  const KpSourceLevel *levels; /* As kp_source_map_lookup() gives them. */
} KpNamedFrame;

typedef struct {
  GPtrArray *frames; /* A KpNamedFrame for each frame that gained anything. */
  GArray *gaps;      /* A KpGap for each thing that went wrong in the search. */
  KpSystem system;

  /* Private. */
  GHashTable *by_recorded;
  GStringChunk *strings;
} KpNames;

KpNames *kp_names_new (void);
void kp_names_free (KpNames *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpNames, kp_names_free)

/* Both copy what they are given. */
void kp_names_add (KpNames *self, const KpNamedFrame *frame);
void kp_names_add_gap (KpNames *self, const KpGap *gap);

/* Returns: what is known of @recorded, which may be nothing new. It borrows from both arguments. */
KpNamedFrame kp_names_lookup (const KpNames *self, const KpFrame *recorded);

/* Renumbers @profile's frames and stacks. What stays nameless gets advice. It reads no file. */
void kp_names_apply (const KpNames *self, KpProfile *profile, KpResolveDepth depth);
