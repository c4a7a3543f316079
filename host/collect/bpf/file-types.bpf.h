/* The members of the host kernel's structures that the disk programs read. */
#pragma once

#include "kvm/probe/bpf/host-types.bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct file_operations {
  void *read_iter;
  void *write_iter;
  void *fsync;
  void *unlocked_ioctl;
};

struct file___disk {
  struct inode *f_inode;
  const struct file_operations *f_op;
};

struct kiocb {
  struct file___disk *ki_filp;
  long long ki_pos;
  void *ki_complete;
  int ki_flags;
};

struct iovec {
  void *iov_base;
  unsigned long iov_len;
};

struct iov_iter {
  unsigned char iter_type;
  unsigned long iov_offset;
  unsigned long count;
  const struct iovec *iov;
  void *ubuf;
  unsigned long nr_segs;
};

struct iov_iter___6_4 {
  const struct iovec *__iov; /* NOLINT: the kernel's name. */
};

struct task_struct___disk {
  unsigned int flags;
  int tgid;
};

struct bpf_iter_meta {
  struct seq_file *seq;
};

struct bpf_iter__task_file {
  struct bpf_iter_meta *meta;
  struct task_struct___disk *task;
  unsigned int fd;
  struct file___disk *file;
};

#pragma clang attribute pop

enum iter_type {
  ITER_UBUF,
};
