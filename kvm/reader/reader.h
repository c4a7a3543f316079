/* The guest reader: the confined child process that interprets every byte from a guest.
 *
 * It is the calling program run again, so any program that makes a KpGuest begins its main() with
 *
 *   if (kp_guest_reader_is_requested (argc, argv))
 *     return kp_guest_reader_main ();
 */
#pragma once

#include <glib.h>

#define KP_READER_NAME "kvmprof-reader"
#define KP_READER_ARGUMENT "--internal-guest-reader"

gboolean kp_guest_reader_is_requested (int argc, char **argv);
int kp_guest_reader_main (void);
