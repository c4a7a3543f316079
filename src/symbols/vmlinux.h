/* A kernel's ELF binary, as an origin of symbols. Errors here are clauses about "it". */
#pragma once

#include "src/symbols/elf-file.h"
#include "src/symbols/kallsyms.h"

/* @file: a vmlinux, or a vmlinuz. Returns: (nullable): the kernel, with its symbols. */
KpElfFile *kp_vmlinux_new (GBytes *file, GError **error);

/* @release: (nullable): as `uname -r` prints it. Returns: FALSE if @vmlinux is of another. */
gboolean kp_vmlinux_may_be_release (const KpElfFile *vmlinux, const char *release);

/* Finds a symbol of any type, at its link-time address. */
gboolean kp_vmlinux_find (const KpElfFile *vmlinux, const char *name, guint64 *address);

/* @slide: how far KASLR has moved the kernel. */
gboolean kp_vmlinux_add_symbols (const KpElfFile *vmlinux, guint64 slide, KpKallsyms *symbols,
                                 GError **error);
