/* The code that has no name, by file. */
#pragma once

#include "src/analysis/hotspots.h"

typedef struct {
  const KpFrame *frame;   /* One of the file's nameless frames. */
  const KpAdvice *advice; /* (nullable) */
  KpAmount self;
  KpAmount total; /* Of the stacks that have such a frame anywhere. */
} KpUnnamedFile;

/* Leaves out idle time. Returns: (transfer full): KpUnnamedFile, by falling self, then total. */
GArray *kp_unnamed_files (const KpSelection *selection, KpEventKind view);
