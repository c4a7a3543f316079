/* All that the guest reader can do to a VM. Tests and fuzzers supply their own. */
#pragma once

#include "kvm/wire/abi.h"
#include "kvm/wire/ram-piece.h"
#include "src/confine/link.h"

typedef struct {
  /* Fills @buffer, with zeros where nothing is resident. Returns: whether it had no such hole. */
  gboolean (*read) (gpointer data, guint64 gpa, void *buffer, gsize size);
  /* Finds the memory slot that holds @gpa, or else the next one above it. */
  gboolean (*find_range) (gpointer data, guint64 gpa, guint64 *start_gpa, guint64 *end_gpa);
  KpBootMarks (*get_marks) (gpointer data);
  /* Tells the BPF programs. */
  void (*set_layout) (gpointer data, const KpGuestLayout *layout);
  gpointer data;

  /* Fills @bytes with one piece after another, and says of each whether it was resident. */
  void (*gather) (gpointer data, const KpRamPiece *pieces, guint n_pieces, guint8 *bytes,
                  guint8 *are_whole);
} KpMachine;

/* Returns: the machine that the probe at the other end of @link sees. */
KpMachine kp_machine_behind (KpLink *link);
