/* Walks dumps as the host's unwinder would: by the full unwind tables of the same files. */
#pragma once

#include "tests/vm/grader/dump.h"

typedef struct _Truth Truth;

/* @root: a folder that has each of the guest's files at its path, and its vDSO. */
Truth *truth_new (const char *root);
void truth_free (Truth *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (Truth, truth_free)

/* Appends to @frames, of KpFrame, the leaf first. Their strings live as long as @self. */
KpStackEnd truth_walk (Truth *self, const Dump *dump, GArray *frames);
