/* Where within one function its samples lie, by instruction and by source line. */
#pragma once

#include "src/analysis/hotspots.h"
#include "src/analysis/lister.h"

typedef struct {
  KpInstruction code;
  KpAmount self;
  KpAmount total; /* With the callees of a call. */
} KpInstructionShare;

typedef struct {
  KpSourcePlace place;
  const char *text; /* (nullable) */
  KpAmount self;
  KpAmount total;
} KpLineShare;

typedef struct {
  const KpFunction *function;
  const KpFrame *frame; /* One of its frames. */
  KpListing *listing;
  KpAmount self;
  KpAmount total;
  GArray
      *instructions; /* KpInstructionShare, by address. Those that aren't decoded have samples. */
  GArray *lines;     /* KpLineShare, by file and line. */
} KpAnnotation;

/* @selection: of a profile that was resolved to KP_RESOLVE_NAMES. @name: as reports show it, with
 * or without its suffix. Several functions may have it.
 * Returns: (transfer full) (nullable): KpAnnotation pointers, heaviest first. */
GPtrArray *kp_annotate (const KpSelection *selection, KpEventKind view, const char *name,
                        KpLister *lister, GError **error);
