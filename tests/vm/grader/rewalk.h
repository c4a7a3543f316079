/* Walks dumps again with the reader's unwinder as it is now built, and no unwind table. */
#pragma once

#include "tests/vm/grader/dump.h"

typedef struct _Rewalker Rewalker;

/* @root: as for truth_new(). */
Rewalker *rewalker_new (const char *root);
void rewalker_free (Rewalker *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (Rewalker, rewalker_free)

/* Replaces @dump's frames and end. Their strings live as long as @self. */
void rewalker_walk (Rewalker *self, Dump *dump);
