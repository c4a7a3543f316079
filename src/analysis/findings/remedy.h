/* Fits a remedy to the VM: to libvirt or to plain QEMU, and to the cgroups around it. */
#pragma once

#include "src/analysis/findings/case.h"
#include "src/analysis/io-limit.h"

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

/* Finds the limit in @file that was most often hit, as its KP_CGROUP_* @label counts that. */
KpLimit kp_remedy_find_limit (const KpCase *vm, const char *file, const char *label);

/* Whether libvirt made @limit's cgroup for this VM as a whole. */
gboolean kp_remedy_is_domain_limit (const KpCase *vm, const KpLimit *limit);

/* Makes @finding's command write @value to @limit's file. */
void kp_remedy_offer_limit (const KpLimit *limit, const char *value, KpFinding *finding);

/* These give @finding its whole remedy; the first fails if no such limit is known to be hit. */
gboolean kp_remedy_lift_memory_limit (const KpCase *vm, KpFinding *finding);
void kp_remedy_lift_io_limit (const KpCase *vm, const KpIoLimit *io_limit, KpFinding *finding);
