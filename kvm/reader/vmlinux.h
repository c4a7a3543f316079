/* The user's --guestvmlinux. It holds link-time addresses, so it is of use only beside an origin
 * that says where KASLR has put the kernel. Errors here are clauses about "it". */
#pragma once

#include "kvm/reader/origins.h"
#include "src/symbols/elf-file.h"

/* @fd: (transfer none) */
KpElfFile *kp_guest_vmlinux_open (int fd, GError **error);

/* Adds the binary's symbols and build ID to @info, unless it is not the kernel that @info knows. */
gboolean kp_guest_vmlinux_add_to (const KpElfFile *vmlinux, KpKernelInfo *info, GError **error);
