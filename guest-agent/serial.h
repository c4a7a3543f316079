/* Serves the host on the agent's virtio-serial port. */
#pragma once

#include <glib.h>

/* Waits for the port to appear, also after it is unplugged. Returns only if the port is there and
 * can't be used. */
void kp_serial_serve (GError **error);
