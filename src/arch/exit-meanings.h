/* What x86's exits mean to a reader who doesn't have the CPU's manual open. */
#pragma once

#include <glib.h>

/* @reason: as kp_exit_reason_name() gives it, for either vendor.
 * Returns: (nullable): a few words on why the guest left. */
const char *kp_exit_reason_explain (const char *reason);

/* @access: "msr", "port" or "mmio". Only what has the same address in every PC has a name.
 * Returns: (nullable): such as "TSC_DEADLINE" or "serial port 1". */
const char *kp_exit_address_name (const char *access, guint64 address);

/* Returns: (transfer full): such as "MSR TSC_DEADLINE", "port 0x3f8 (serial port 1)" or
 * "MMIO 0xfe000000". */
char *kp_exit_address_describe (const char *access, guint64 address);
