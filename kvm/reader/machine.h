/* All that the guest reader can do to a VM. Tests and fuzzers supply their own. */
#pragma once

#include <glib.h>

#include "kvm/wire/abi.h"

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

/* Returns: the machine behind a KpMemoryServer's socket, which the caller keeps open. */
KpMachine kp_machine_connect (int socket_fd);
