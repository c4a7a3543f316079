#include "src/analysis/work.h"

#include <glib.h>

#define MAX_WORK_SIGNS 12

/* A sign is how a function's name begins, or after "@" its library's. */
static const struct {
  const char *id;
  const char *signs[MAX_WORK_SIGNS];
} works[KP_N_WORKS] = {
  [KP_WORK_POLLING] = { "polling" },
  [KP_WORK_DECOMPRESSING] = { "decompressing",
                              { "inflate", "ZSTD_decompress", "qcow2_zlib_decompress",
                                "qcow2_zstd_decompress" } },
  [KP_WORK_ENCRYPTING] = { "encrypting",
                           { "@libnettle.", "@libgcrypt.", "@libcrypto.", "@libgnutls.",
                             "qcrypto_block_", "qcrypto_cipher_" } },
  [KP_WORK_FINDING_ZEROS] = { "finding-zeros", { "buffer_is_zero", "qemu_iovec_is_zero" } },
  [KP_WORK_COPYING] = { "copying",
                        { "memcpy", "memmove", "__memcpy", "__memmove", "iov_to_buf",
                          "iov_from_buf", "copy_user_", "rep_movs_", "copy_page_from_iter",
                          "copy_page_to_iter", "vfs_copy_file_range" } },
  [KP_WORK_ALLOCATING] = { "allocating",
                           { "ext4_zero_range", "ext4_alloc_file_blocks", "xfs_alloc_file_space",
                             "btrfs_zero_range" } },
  [KP_WORK_DISCARDING] = { "discarding",
                           { "ext4_punch_hole", "xfs_free_file_space", "btrfs_punch_hole",
                             "nfs42_proc_deallocate", "blkdev_issue_discard",
                             "blk_ioctl_discard" } },
  [KP_WORK_NETWORKING] = { "networking",
                           { "__sys_sendmsg", "__sys_recvmsg", "__sys_sendto", "__sys_recvfrom",
                             "sock_write_iter", "sock_read_iter", "@librbd.", "@librados.",
                             "@libiscsi." } },
  [KP_WORK_SIGNALLING] = { "signalling",
                           { "eventfd_", "event_notifier_", "ppoll", "epoll_wait", "do_futex" } },
  [KP_WORK_FILE_IO] = { "file-io",
                        { "pread", "pwrite", "fdatasync", "vfs_fallocate", "io_submit", "io_uring_",
                          "io_wq_submit_work", "io_issue_sqe" } },
  [KP_WORK_OTHER] = { "other" },
};

KpWork
kp_work_of_function (const char *name, const char *module)
{
  for (KpWork work = 0; work < KP_WORK_OTHER; work++)
    for (const char *const *sign = works[work].signs; *sign != NULL; sign++) {
      const gboolean is_of_library = **sign == '@';
      const char *text = is_of_library ? module : name;

      if (text != NULL && g_str_has_prefix (text, *sign + is_of_library))
        return work;
    }
  return KP_WORK_OTHER;
}

const char *
kp_work_id (KpWork work)
{
  return works[work].id;
}
