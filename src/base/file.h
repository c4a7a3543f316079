/* Whole files, on blocking descriptors. */
#pragma once

#include <glib.h>
#include <sys/stat.h>

#define KP_FILE_MAX_SIZE (2U << 30)

/* What SIGBUS means to a process that maps files. */
#define KP_FILE_SHRANK                                                                             \
  "A file was cut short while it was being read, or its disk failed; run the command again"

/* Also for pipes, and for /proc, whose files claim to be empty. Errors name @path. */
GBytes *kp_file_load (const char *path, GError **error);

/* The same, but a file that can be mapped is, as a private copy, and may then be of any size.
 * @is_mapped: (optional) */
GBytes *kp_file_load_large (const char *path, gboolean *is_mapped, GError **error);

/* Writing changes only this process's copy. Returns: (nullable): NULL if empty or unmappable. */
GBytes *kp_file_map (int fd, gboolean is_writable);

/* Returns: (nullable): writable bytes that take no memory until they are written. */
GBytes *kp_file_map_zeros (gsize size);

/* Stops part of a mapped file from counting as our memory until it is read again. Any changes to it
 * are lost; so would be the contents of memory that is no mapped file. */
void kp_file_release_pages (const void *start, gsize size);

/* For a path that someone else chose: a FIFO would block, and a device might act.
 * @inode: (optional). Returns: a descriptor for reading, or -1 unless it is a regular file. */
int kp_file_open_regular (const char *path, guint64 *inode);

/* The same for an O_PATH descriptor, which may be -1. */
int kp_file_reopen_regular (int path_fd, guint64 *inode);

/* Returns: when it was last changed, in nanoseconds since 1970; 0 if that isn't known. */
guint64 kp_file_get_written_at (int fd);

/* Returns: 0 for a time that the file system doesn't keep. */
guint64 kp_statx_time_to_ns (struct statx_timestamp time);

/* overlayfs may put a layer's number into an inode's upper bits. */
static inline gboolean
kp_inodes_match (guint64 one, guint64 other)
{
  return (guint32) one == (guint32) other;
}

/* Returns: FALSE and errno, unless all was written. */
gboolean kp_file_write (int fd, const void *data, gsize size);
