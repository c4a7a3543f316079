/* How to change a VM of KubeVirt's. Its pod and its domain are made anew at each start, from the
 * VirtualMachine. The node can't see what that holds now, so no command could have a true undo. */
#include "src/analysis/remedies/manager.h"

#define FIELD(path) "the VirtualMachine's spec.template.spec.domain." path
#define ON_THE_DISK(setting) setting " on the disk, in " FIELD ("devices.disks")
#define USE_A_VOLUME                                                                               \
  "keep the data on a DataVolume, which is raw, and not on a containerDisk or an ephemeral volume"
#define NO_TABLE_CACHE "KubeVirt has no field for that cache, so " USE_A_VOLUME "."
#define DESCRIBE "'kubectl describe vmi {name} -n {owner}'"

/* The cgroups above the pod's are the node's own. */
static gboolean
is_nodes_limit (const KpLimit *limit)
{
  return limit->folder != NULL && !g_regex_match_simple ("[-/]pod[0-9a-f]", limit->folder, 0, 0);
}

static void
lift_quota (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  if (is_nodes_limit (change->limit))
    kp_manager_lift_other_quota (vm, change, finding);
  else
    kp_finding_advise (
        finding,
        "Raise or remove " FIELD (
            "resources.limits.cpu") ", and restart the VM. If it has "
                                    "none, the limit comes from the namespace's LimitRange or ResourceQuota.");
}

static void
lift_memory_limit (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  if (is_nodes_limit (change->limit))
    kp_manager_lift_other_memory_limit (vm, change, finding);
  else
    kp_finding_advise (finding,
                       "Raise " FIELD ("resources.limits.memory") " beyond the guest's "
                                                                  "memory, and restart the VM.");
}

static void
resume (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  kp_manager_offer (vm, change, "virtctl unpause vmi {name} -n {owner}",
                    "virtctl pause vmi {name} -n {owner}", finding);
}

/* clang-format off */
const KpManager kp_manager_kubevirt = { KP_PLATFORM_KUBEVIRT, {
  [KP_CHANGE_VCPUS] = { FIELD ("cpu.cores") },
  [KP_CHANGE_MEMORY] = { FIELD ("memory.guest") },
  [KP_CHANGE_OWN_CPUS] = { "dedicatedCpuPlacement: true in " FIELD ("cpu") },
  [KP_CHANGE_HUGE_PAGES] = { "pageSize: 2Mi in " FIELD ("memory.hugepages") },
  [KP_CHANGE_BALLOON_SIZE] = { "a restart of the VirtualMachine" },
  [KP_CHANGE_DISK_PLACE] = { "the disk (by a volume of another StorageClass)" },
  [KP_CHANGE_NO_CACHE] = { ON_THE_DISK ("cache: none") },
  [KP_CHANGE_CIPHER_PLACE] = { "in the StorageClass or in the guest" },

  [KP_CHANGE_USE_KVM] = { "Turn useEmulation off in the cluster's KubeVirt resource" },
  [KP_CHANGE_ENLIGHTEN] = {
    "Add vapic, vpindex, synic and synictimer to " FIELD ("features.hyperv") ", and hyperv to its "
    "clock.timer, and restart the VM" },
  [KP_CHANGE_NO_NESTING] = { "list vmx and svm with policy: disable in " FIELD ("cpu.features") },
  [KP_CHANGE_SHOW_KVMCLOCK] = { "set present: true in " FIELD ("clock.timer.kvm") },
  [KP_CHANGE_NO_ZERO_SEARCH] = { "remove the hook that turns detect-zeroes on, which KubeVirt doesn't" },
  [KP_CHANGE_PREALLOCATE_IMAGE] = { USE_A_VOLUME },
  [KP_CHANGE_NO_CLUSTER_COPIES] = { USE_A_VOLUME },

  [KP_CHANGE_CPU_QUOTA] = { "", lift_quota },
  [KP_CHANGE_MEMORY_LIMIT] = { "", lift_memory_limit },
  [KP_CHANGE_WIDEN_PIN] = {
    "The kubelet chooses the pod's CPUs. Move the other work off them; or, if it has none of its "
    "own, set dedicatedCpuPlacement: true in " FIELD ("cpu") "." },
  [KP_CHANGE_PIN_APART] = {
    "Set dedicatedCpuPlacement and isolateEmulatorThread to true in " FIELD ("cpu")
    ", and restart the VM." },
  [KP_CHANGE_MOVE_THREAD] = { "" },
  [KP_CHANGE_PREALLOCATE_RAM] = { "KubeVirt maps all RAM at the start only for huge pages." },
  [KP_CHANGE_ONE_NODE] = {
    "Set numa.guestMappingPassthrough in " FIELD ("cpu") ", which binds its memory so that "
    "balancing leaves it alone. That needs dedicatedCpuPlacement and huge pages." },
  [KP_CHANGE_NO_MERGING] = {
    "Keep this VM out of KSM, which leaves huge pages alone, with pageSize: 2Mi in "
    FIELD ("memory.hugepages") ", and restart it." },
  [KP_CHANGE_END_MIGRATION] = {
    "Let that end, or cancel it with 'virtctl migrate-cancel {name} -n {owner}'." },
  [KP_CHANGE_EMPTY_BALLOON] = {
    "KubeVirt doesn't inflate the balloon, so stop whatever does. A restart gives the memory back." },
  [KP_CHANGE_STILL_BALLOON] = {
    "Turn its free page reporting off, with the annotation kubevirt.io/free-page-reporting-disabled: "
    "\"true\" in the VirtualMachine's spec.template.metadata, and restart the VM." },
  [KP_CHANGE_DISK_LIMIT] = {
    "KubeVirt has no field for that limit. Raise or remove {value} in the hook that sets it, which "
    "the VirtualMachine names in its annotation hooks.kubevirt.io/hookSidecars." },
  [KP_CHANGE_FIRST_IOTHREAD] = {
    "Give it an iothread: set " FIELD ("ioThreadsPolicy") " to auto." },
  [KP_CHANGE_OWN_IOTHREADS] = {
    "For each busy virtio disk, set " ON_THE_DISK ("dedicatedIOThread: true") "." },
  [KP_CHANGE_SPREAD_QUEUES] = {
    "Spread the disk's queues over several iothreads: set " FIELD ("ioThreadsPolicy") " to "
    "supplementalPool, with ioThreads.supplementalPoolThreadCount and devices.blockMultiQueue beside "
    "it. Or split the load over more disks." },
  [KP_CHANGE_UNPACK_IMAGE] = { "To have it unpacked, " USE_A_VOLUME "." },
  [KP_CHANGE_SIZE_TABLE_CACHE] = { NO_TABLE_CACHE },
  [KP_CHANGE_RAISE_TABLE_CACHE] = { NO_TABLE_CACHE },
  [KP_CHANGE_SHORTEN_CHAIN] = { "To have one image, " USE_A_VOLUME "." },
  [KP_CHANGE_SUIT_SMALL_WRITES] = {
    "Its tools take that as a hint from " ON_THE_DISK ("blockSize.custom with logical: 512 and "
    "physical: 4096") ". Or set cache: writeback there, which gathers small writes." },
  [KP_CHANGE_NO_DISCARDS] = { "" },
  [KP_CHANGE_NET_LIMIT] = {
    "Raise the bandwidth limit that the cluster's network plugin puts on {nic}." },
  [KP_CHANGE_USE_VHOST] = {
    "KubeVirt uses vhost where the node has it: run 'modprobe vhost_net' there, and restart the "
    "VM." },
  [KP_CHANGE_USE_TAP] = { "Give the interface {nic} the masquerade or the bridge binding." },
  [KP_CHANGE_NET_QUEUES] = {
    "Set networkInterfaceMultiqueue: true in the VM's devices, which gives {nic} a queue for "
    "each vCPU." },
  [KP_CHANGE_NET_OFFLOADS] = {
    "KubeVirt doesn't turn off {value}: look for a sidecar that edits the domain." },
  [KP_CHANGE_NET_RING] = { "KubeVirt has no setting for the size of the ring of {nic}." },
  [KP_CHANGE_QUIET_CONSOLE] = { KP_QUIETEN_CONSOLE "." },
  [KP_CHANGE_VIRTIO_DISK] = { "Set " ON_THE_DISK ("disk.bus: virtio") "." },
  [KP_CHANGE_VIRTIO_NETWORK] = { "Set model: virtio in " FIELD ("devices.interfaces") "." },
  [KP_CHANGE_VIRTIO_DISPLAY] = { KP_SPARE_SCREEN ", or set type: virtio in " FIELD ("devices.video") "." },
  [KP_CHANGE_RESUME] = { "", resume },
  [KP_CHANGE_RESUME_AFTER_ERROR] = { "" },
  [KP_CHANGE_END_PAUSE] = {
    DESCRIBE " says why, and 'virtctl unpause vmi {name} -n {owner}' ends a user's pause." },
  [KP_CHANGE_PAUSE_LESS] = { DESCRIBE " lists them among its events." },
} };
/* clang-format on */
