/* The files that a QEMU has open, and what its locks and their headers tell of them. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Of a block device, @device is that device and @inode is 0. */
typedef struct {
  dev_t device;
  ino_t inode;
} KpFileId;

typedef struct {
  int fd;
  KpFileId id;
} KpOpenFile;

typedef struct {
  gboolean is_image; /* QEMU's block layer has it. */
  gboolean is_written;
  gboolean is_unfinished;   /* A job is copying a disk into it. */
  gboolean may_have_header; /* It is no raw disk, whose every byte the guest chooses. */
} KpImageUse;

static inline gboolean
kp_file_ids_equal (KpFileId one, KpFileId other)
{
  return one.device == other.device && one.inode == other.inode;
}

/* Returns: (transfer full): a KpOpenFile for each regular file and block device. */
GArray *kp_open_files_list (pid_t pid);

/* @path: as @pid sees it. */
gboolean kp_open_files_identify (pid_t pid, const char *path, KpFileId *id);

/* Returns: (transfer full) (nullable) */
char *kp_open_file_get_path (pid_t pid, int fd);

KpImageUse kp_open_file_get_use (pid_t pid, int fd);

/* Returns: (transfer full) (nullable): its first bytes; NULL if its storage hangs. */
GBytes *kp_open_file_read_header (pid_t pid, int fd);

/* Finds the backing file that its own @header names, if that is qcow2's. */
gboolean kp_open_file_find_backing (pid_t pid, int fd, GBytes *header, KpFileId *id);

/* Whether another image's @header names it, as one does a data file, an extent or a parent. */
gboolean kp_open_file_is_named_in (pid_t pid, int fd, GBytes *header);
