/* The system calls on a process's descriptor, which glibc wraps only from 2.36. */
#pragma once

#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

static inline int
kp_pidfd_open (pid_t pid)
{
  return (int) syscall (SYS_pidfd_open, pid, 0);
}

/* Returns: our own copy of that process's descriptor @fd, or -1. */
static inline int
kp_pidfd_copy_fd (int pidfd, int fd)
{
  return (int) syscall (SYS_pidfd_getfd, pidfd, fd, 0);
}
