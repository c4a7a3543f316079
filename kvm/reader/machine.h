/* All that the guest reader can do to a VM. Tests and fuzzers supply their own. */
#pragma once

#include "kvm/wire/abi.h"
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
} KpMachine;

/* Returns: the machine that the probe at the other end of @link sees. */
KpMachine kp_machine_behind (KpLink *link);
