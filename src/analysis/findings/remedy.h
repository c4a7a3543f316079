/* Fits a remedy to the VM: to libvirt or to plain QEMU, and to the cgroups around it. */
#pragma once

#include "src/analysis/findings/case.h"

gboolean kp_remedy_has_libvirt (const KpCase *vm);

/* Returns: whichever wording fits how the VM is run. */
const char *kp_remedy_pick (const KpCase *vm, const char *for_libvirt, const char *for_qemu);

/* Returns: (transfer full): @text as one word for a shell. */
char *kp_remedy_quote (const char *text);

/* @arguments_format follows the domain; quote what comes from the profile.
 * Returns: (transfer full) (nullable): NULL without libvirt. */
char *kp_remedy_virsh (const KpCase *vm, const char *subcommand, const char *arguments_format, ...)
    G_GNUC_PRINTF (3, 4);

/* One file of one of the cgroups around the VM. */
typedef struct {
  const char *folder; /* NULL: there is no such limit. */
  const char *file;
  const char *value;
  guint64 n_hits;
} KpLimit;

/* Finds the innermost limit in @file or, given a KP_CGROUP_* @label, the one most often hit. */
KpLimit kp_remedy_find_limit (const KpCase *vm, const char *file, const char *label);

/* Whether libvirt made @limit's cgroup for this VM as a whole. */
gboolean kp_remedy_is_domain_limit (const KpCase *vm, const KpLimit *limit);

/* Returns: (transfer full): a command that writes @value to @limit's file. */
char *kp_remedy_write_limit (const KpLimit *limit, const char *value);
