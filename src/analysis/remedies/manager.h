/* A manager is whatever writes QEMU's command line: libvirt, a platform, or the user. A change
 * lasts only if it is made there, so each manager has a file with its way to make every change. */
#pragma once

#include "src/analysis/findings/finding.h"
#include "src/analysis/findings/remedy.h"
#include "src/profile/facts.h"
#include "src/profile/tenancy.h"

/* Words that several managers share. */
#define KP_ON_EITHER_SIDE "on the host or in the guest"
#define KP_QUIETEN_CONSOLE "Quieten the guest's console ('dmesg -n 1', or stop the writer)"
#define KP_SPARE_SCREEN "Write less to the guest's screen"
#define KP_PREALLOCATE_BY_HAND                                                                     \
  "turn the VM off, copy the image with 'qemu-img convert -O qcow2 -o preallocation=falloc OLD "   \
  "NEW', and put the copy in its place"
#define KP_SUBCLUSTERS_BY_HAND                                                                     \
  "make the overlay with 'qemu-img create -o extended_l2=on', or give the VM a whole copy"
#define KP_UNPACK_BY_HAND                                                                          \
  "With the VM off, unpack {value} with 'qemu-img convert -O qcow2 OLD NEW', and put the copy in " \
  "its place."
#define KP_STILL_BALLOON_BY_HAND                                                                   \
  "Stop whatever resizes it, such as automatic ballooning, or turn off its free page reporting."

/* Adds a command to @finding, or sentences that depend on the case, or both. */
typedef void KpTailor (const KpCase *vm, const KpVmChange *change, KpFinding *finding);

/* Its words may have the blanks {id}, {flavor}, {name} and {owner}, for the VM's; and {disk}, {nic}
 * and {value}, for the change's. All but the last are filled in as words for a shell. */
typedef struct {
  const char *words; /* Empty if the tailor says all, or if there is nothing to say. */
  KpTailor *tailor;  /* (nullable) */
} KpWay;

typedef struct {
  const char *platform; /* (nullable): as KP_FACT_PLATFORM has it. */
  KpWay ways[KP_N_CHANGES];
} KpManager;

extern const KpManager kp_manager_qemu;
extern const KpManager kp_manager_libvirt;
extern const KpManager kp_manager_proxmox;
extern const KpManager kp_manager_openstack;
extern const KpManager kp_manager_kubevirt;

/* Returns: (transfer full): @text, with its blanks filled in. */
char *kp_manager_fill_in (const KpCase *vm, const KpVmChange *change, const char *text);

/* Makes those two lines, with their blanks filled in, a step of @finding's command and undo. */
void kp_manager_offer (const KpCase *vm, const KpVmChange *change, const char *command,
                       const char *undo, KpFinding *finding);

/* For a cgroup's limit that is not the manager's own. */
KpTailor kp_manager_lift_other_quota;
KpTailor kp_manager_lift_other_memory_limit;

/* Likewise for a bandwidth limit. */
KpTailor kp_manager_lift_other_net_limit;

/* Whether libvirt made @limit's cgroup for the VM as a whole. */
gboolean kp_libvirt_owns_limit (const KpLimit *limit);

/* Returns: (nullable): the element of <cputune> that made @limit. */
const char *kp_libvirt_name_quota (const KpLimit *limit);
