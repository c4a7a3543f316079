/* Fits a remedy to the VM: to whatever manages it, and to the cgroups around it. */
#pragma once

#include "src/analysis/io-limit.h"
#include "src/analysis/remedies/change.h"

/* Adds to @finding how the VM's manager makes @change, and a command for that if there is one. */
void kp_remedy_propose (const KpCase *vm, KpVmChange change, KpFinding *finding);

/* Likewise, with the manager's words in place of the {} in @sentence. That is a literal, which may
 * have the blank {value} as well. */
void kp_remedy_propose_in (const KpCase *vm, const char *sentence, KpVmChange change,
                           KpFinding *finding);

/* As kp_finding_offer(), for a write to one of the kernel's files. A platform's VM gets none, since
 * the write would be lost when the VM is next started or moved. */
void kp_remedy_offer_write (const KpCase *vm, char *command, char *undo, KpFinding *finding);

/* Returns: (transfer full): @text as one word for a shell. */
char *kp_remedy_quote (const char *text);

/* Finds the limit that was most often hit, as its KP_CGROUP_* @label counts that, in the first of
 * @files that has any. Those end with NULL. */
KpLimit kp_remedy_find_limit (const KpCase *vm, const char *const *files, const char *label);

/* These give @finding its whole remedy; the first only if such a limit is known to be hit. */
gboolean kp_remedy_lift_memory_limit (const KpCase *vm, KpFinding *finding);
void kp_remedy_lift_io_limit (const KpCase *vm, const KpIoLimit *io_limit, KpFinding *finding);
