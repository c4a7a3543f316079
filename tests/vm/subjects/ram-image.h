/* Stands in for the recorder: serves a saved image of a guest's RAM to the real guest reader. */
#pragma once

#include "kvm/reader/linux/tasks.h"
#include "kvm/wire/messages.h"

typedef struct _RamImage RamImage;

/* A program puts this first in its own state, and sets the functions. */
struct _RamImage {
  void (*add_next) (RamImage *self, GByteArray *answer);
  void (*take) (RamImage *self, KpMessage *message, GArray *frames);
  void (*before_gathering) (RamImage *self, KpRamPiece piece); /* (nullable) */

  guint8 *ram; /* A private copy. */
  gsize size;
  KpBootMarks marks;
  guint n_seconds;
  KpLink *link;
  gint64 start_us;
  guint64 start_cpu_ns;
  guint64 n_trips;
};

/* @args: IMAGE SYSCALL-ENTRY SECONDS. */
void ram_image_open (RamImage *self, char **args);

KpMachine ram_image_get_machine (RamImage *self);

/* The reader's cost is counted from now. */
void ram_image_start_clock (RamImage *self);

/* Runs the reader until it finishes. Prints a line for each gap, and then what it cost. */
void ram_image_serve (RamImage *self, const char *reader_path, KpGuestStacks stacks);
