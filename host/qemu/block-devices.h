/* The block devices beneath an image, as sysfs has them. Reading that never waits for one. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Returns: (transfer full) (nullable): @device and all that it lies on, such as "253:0,8:2,8:0";
 * NULL if it is no block device, as for NFS or btrfs. */
char *kp_block_devices_describe (dev_t device);

/* Returns: (transfer full) (nullable): the name of one of those that device-mapper has suspended.
 */
char *kp_block_devices_find_suspended (dev_t device);
