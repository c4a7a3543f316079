/* Where within one function its samples lie, by instruction and by source line. */
#pragma once

#include "src/analysis/hotspots.h"
#include "src/naming/binary-files.h"

typedef struct {
  guint64 address;     /* The file's own. */
  char *text;          /* NULL if it couldn't be decoded; only sampled places are listed then. */
  KpSourcePlace place; /* In the function itself. */
  KpSourceLevel inner; /* In what was inlined there, if its function is set. */
  KpAmount self;
  KpAmount total; /* With the callees of a call. */
} KpInstructionShare;

typedef struct {
  KpSourcePlace place;
  char *text; /* (nullable) */
  KpAmount self;
  KpAmount total;
} KpLineShare;

typedef struct {
  const KpFunction *function;
  const KpFrame *frame;  /* One of its frames. */
  KpBinaryFiles *binary; /* (nullable) */
  KpAmount self;
  KpAmount total;
  GArray *instructions; /* KpInstructionShare, by address. */
  GArray *lines;        /* KpLineShare, by file and line. */
  const char *lack;     /* (nullable): what is missing, and how to get it, as a sentence. */
} KpAnnotation;

/* @selection: of a profile that was resolved to KP_RESOLVE_NAMES. @name: as reports show it, with
 * or without its suffix. Several functions may have it.
 * Returns: (transfer full) (nullable): KpAnnotation pointers, heaviest first. */
GPtrArray *kp_annotate (const KpSelection *selection, KpEventKind view, const char *name,
                        KpSymbolOrigins *origins, GError **error);
