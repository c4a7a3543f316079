/* Answers the host's requests on one stream. */
#pragma once

#include <glib.h>

/* Returns when the host hangs up, or has asked nothing for @idle_ms. @fd: non-blocking. */
void kp_server_serve (int fd, int idle_ms);
