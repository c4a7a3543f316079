/* Borrows QEMU's descriptors of KVM's objects. A copy leads a BPF program to the object, and is
 * good for nothing else: KVM takes no ioctl from another process. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Patterns for what a descriptor links to. */
#define KP_VM_LINK "anon_inode:kvm-vm"
#define KP_VCPU_LINK "anon_inode:kvm-vcpu:*"

/* Returns: (transfer full): the descriptors of @pid whose links match @pattern, as ints. */
GArray *kp_descriptors_list (pid_t pid, const char *pattern);

/* Close the copy soon, since it keeps the VM's memory alive.
 * Returns: a copy of that process's @fd if it still matches @pattern; or else -1, with errno. */
int kp_descriptors_copy (int pidfd, int fd, const char *pattern);
