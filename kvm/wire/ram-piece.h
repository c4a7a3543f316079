/* Scattered bytes of a guest's RAM, which are read in one go and in their order. */
#pragma once

#include <glib.h>

#define KP_MAX_RAM_PIECES 1024 /* As many as one system call takes. */

/* It lies within one page, and all of one request take at most KP_MAX_READ_SIZE. */
typedef struct {
  guint64 gpa;
  guint64 size;
} KpRamPiece;
