/* The unwinder's own side: kvmprof run again, which confines itself and then parses QEMU's files.
 */
#pragma once

#include <glib.h>

/* For the start of main(). Returns only if @argv does not ask for an unwinder. */
void kp_unwinder_run_if_requested (int argc, char **argv);
