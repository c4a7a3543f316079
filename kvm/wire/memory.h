/* What the guest reader asks of its parent over their memory socket. It waits for each answer. */
#pragma once

#include <glib.h>

typedef enum {
  KP_MEMORY_READ,       /* -> a byte that says whether there were no holes, then @size bytes */
  KP_MEMORY_FIND_RANGE, /* -> the first and the end address of the RAM at or above @gpa */
  KP_MEMORY_GET_MARKS,  /* -> KpBootMarks */
  KP_MEMORY_SET_LAYOUT, /* A KpGuestLayout follows. -> nothing */
} KpMemoryRequestType;

typedef struct {
  guint32 type;
  guint32 size;
  guint64 gpa;
} KpMemoryRequest;

/* Each blocks until it has moved all @size bytes, or the other end has gone. */
gboolean kp_memory_wire_send (int fd, const void *bytes, gsize size);
gboolean kp_memory_wire_receive (int fd, void *bytes, gsize size);
