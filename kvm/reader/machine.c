#include "kvm/reader/machine.h"

#include <string.h>

#include "kvm/probe/ram.h"
#include "kvm/wire/memory.h"

static gboolean
ask (gpointer socket, KpMemoryRequest request, void *reply, gsize reply_size)
{
  return kp_memory_wire_send (GPOINTER_TO_INT (socket), &request, sizeof request) &&
         kp_memory_wire_receive (GPOINTER_TO_INT (socket), reply, reply_size);
}

static gboolean
read_remote (gpointer socket, guint64 gpa, void *buffer, gsize size)
{
  gboolean is_whole = TRUE;

  for (gsize done = 0; done < size; done += KP_RAM_MAX_READ_SIZE) {
    const KpMemoryRequest request = { KP_MEMORY_READ, MIN (size - done, KP_RAM_MAX_READ_SIZE),
                                      gpa + done };
    guint8 *part = (guint8 *) buffer + done;
    guint8 part_is_whole;

    if (!ask (socket, request, &part_is_whole, sizeof part_is_whole) ||
        !kp_memory_wire_receive (GPOINTER_TO_INT (socket), part, request.size)) {
      memset (part, 0, size - done);
      return FALSE;
    }
    is_whole &= part_is_whole;
  }
  return is_whole;
}

static gboolean
find_remote_range (gpointer socket, guint64 gpa, guint64 *start_gpa, guint64 *end_gpa)
{
  guint64 range[2];

  if (!ask (socket, (KpMemoryRequest){ KP_MEMORY_FIND_RANGE, .gpa = gpa }, range, sizeof range) ||
      range[1] <= gpa)
    return FALSE;
  *start_gpa = range[0];
  *end_gpa = range[1];
  return TRUE;
}

static KpBootMarks
get_remote_marks (gpointer socket)
{
  KpBootMarks marks;

  if (!ask (socket, (KpMemoryRequest){ KP_MEMORY_GET_MARKS }, &marks, sizeof marks))
    return (KpBootMarks){ 0 };
  return marks;
}

static void
set_remote_layout (gpointer socket, const KpGuestLayout *layout)
{
  if (ask (socket, (KpMemoryRequest){ KP_MEMORY_SET_LAYOUT }, NULL, 0))
    kp_memory_wire_send (GPOINTER_TO_INT (socket), layout, sizeof *layout);
}

KpMachine
kp_machine_connect (int socket_fd)
{
  return (KpMachine){ read_remote, find_remote_range, get_remote_marks, set_remote_layout,
                      GINT_TO_POINTER (socket_fd) };
}
