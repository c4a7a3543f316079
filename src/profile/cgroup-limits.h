/* The files in which a host's cgroups have their limits. A cgroup's facts have the same names. */
#pragma once

#include "src/profile/profile.h"

/* Its fact is followed by the period, as in cpu.max. */
#define KP_V1_CPU_QUOTA "cpu.cfs_quota_us"

#define KP_V1_MEMORY_LIMIT "memory.limit_in_bytes"
#define KP_V1_SWAP_LIMIT "memory.memsw.limit_in_bytes" /* For memory and swap together. */

/* Each has a line for a device, such as "8:0 1000". */
#define KP_V1_READ_BYTES "blkio.throttle.read_bps_device"
#define KP_V1_WRITE_BYTES "blkio.throttle.write_bps_device"
#define KP_V1_READS "blkio.throttle.read_iops_device"
#define KP_V1_WRITES "blkio.throttle.write_iops_device"

#define KP_CGROUP_LIMITS                                                                           \
  "cpu.max", "io.max", "memory.max", "memory.high", KP_V1_CPU_QUOTA, KP_V1_MEMORY_LIMIT,           \
      KP_V1_SWAP_LIMIT, KP_V1_READ_BYTES, KP_V1_WRITE_BYTES, KP_V1_READS, KP_V1_WRITES

/* "all", or "some" if there may be cgroups around the VM that kvmprof couldn't see. */
#define KP_FACT_CGROUPS_SEEN "host.cgroups_seen"

/* Whether a limit that the profile doesn't have didn't exist. */
gboolean kp_profile_has_all_limits (const KpProfile *profile);
