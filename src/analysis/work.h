/* What one of QEMU's threads does for a disk. A stripped QEMU tells it by what it calls. */
#pragma once

/* Of those that a stack shows, the first wins. */
typedef enum {
  KP_WORK_POLLING,
  KP_WORK_DECOMPRESSING,
  KP_WORK_ENCRYPTING,
  KP_WORK_FINDING_ZEROS,
  KP_WORK_COPYING,
  KP_WORK_ALLOCATING,
  KP_WORK_DISCARDING,
  KP_WORK_NETWORKING,
  KP_WORK_SIGNALLING,
  KP_WORK_FILE_IO,
  KP_WORK_OTHER,
  KP_N_WORKS,
} KpWork;

/* Returns: what a function of the host is a sign of. @module: (nullable): its file's base name. */
KpWork kp_work_of_function (const char *name, const char *module);

/* Returns: such as "file-io". */
const char *kp_work_id (KpWork work);
