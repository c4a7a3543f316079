/* Starts and ends the guest reader's process. */
#pragma once

#include "src/confine/link.h"

/* Runs this program again as the reader: with no environment, in a session of its own (so that
 * Ctrl-C passes it by), and with no descriptors but the far ends of these two links and this
 * socket. Returns: its pid, or 0. */
GPid kp_reader_process_start (KpLink **sample_link, KpLink **broker_link, int *memory_fd,
                              GError **error);
