/* How to change a VM whose command line is the user's own. */
#include "src/analysis/findings/cpu-case.h"
#include "src/analysis/remedies/manager.h"

static char *
pin (const KpThread *thread, const KpCpus *cpus)
{
  g_autofree char *list = kp_cpus_format (cpus);

  return g_strdup_printf ("taskset -pc %s %u", list, thread->tid);
}

static void
move_thread (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  g_autoptr (KpCpus) before = kp_case_get_cpus (vm, change->thread);

  if (change->cpus->len > 0)
    kp_finding_offer (finding, pin (change->thread, change->cpus), pin (change->thread, before));
}

/* clang-format off */
const KpManager kp_manager_qemu = { NULL, {
  [KP_CHANGE_VCPUS] = { "QEMU's -smp" },
  [KP_CHANGE_MEMORY] = { "QEMU's -m" },
  [KP_CHANGE_OWN_CPUS] = { "taskset" },
  [KP_CHANGE_HUGE_PAGES] = { "-mem-path /dev/hugepages" },
  [KP_CHANGE_BALLOON_SIZE] = { "the monitor's 'balloon'" },
  [KP_CHANGE_DISK_PLACE] = { "the image" },
  [KP_CHANGE_NO_CACHE] = { "cache=none on the -drive" },
  [KP_CHANGE_CIPHER_PLACE] = { KP_ON_EITHER_SIDE },

  [KP_CHANGE_USE_KVM] = { "Give QEMU '-accel kvm'" },
  [KP_CHANGE_ENLIGHTEN] = { "Add those to -cpu, and restart the VM" },
  [KP_CHANGE_NO_NESTING] = { "add -vmx,-svm to -cpu" },
  [KP_CHANGE_SHOW_KVMCLOCK] = { "drop kvmclock=off from -cpu" },
  [KP_CHANGE_NO_ZERO_SEARCH] = { "turn detect-zeroes off" },
  [KP_CHANGE_PREALLOCATE_IMAGE] = { KP_PREALLOCATE_BY_HAND },
  [KP_CHANGE_NO_CLUSTER_COPIES] = { KP_SUBCLUSTERS_BY_HAND },

  [KP_CHANGE_CPU_QUOTA] = { "", kp_manager_lift_other_quota },
  [KP_CHANGE_MEMORY_LIMIT] = { "", kp_manager_lift_other_memory_limit },
  [KP_CHANGE_WIDEN_PIN] = { "Widen its affinity, or move the other work away.", move_thread },
  [KP_CHANGE_PIN_APART] = { "Give it CPUs that no vCPU has.", move_thread },
  [KP_CHANGE_MOVE_THREAD] = { "", move_thread },
  [KP_CHANGE_PREALLOCATE_RAM] = { "-mem-prealloc maps all RAM at the start." },
  [KP_CHANGE_ONE_NODE] = {
    "Bind the VM's memory to one node, with policy=bind on its memory backend, and run it there." },
  [KP_CHANGE_NO_MERGING] = { "Keep this VM out of KSM with -machine mem-merge=off, and restart it." },
  [KP_CHANGE_END_MIGRATION] = {
    "Let that end, or cancel it; 'info migrate' in QEMU's monitor shows its progress." },
  [KP_CHANGE_EMPTY_BALLOON] = { "Give the memory back, with 'balloon' in QEMU's monitor." },
  [KP_CHANGE_STILL_BALLOON] = { KP_STILL_BALLOON_BY_HAND },
  [KP_CHANGE_DISK_LIMIT] = {
    "Raise or remove {value}, on QEMU's command line or in whatever starts it." },
  [KP_CHANGE_FIRST_IOTHREAD] = {
    "Give it an iothread, one for every two or three disks: -object iothread,id=io1, and "
    "iothread=io1 on the disk's or its controller's -device." },
  [KP_CHANGE_OWN_IOTHREADS] = {
    "Give each busy disk or SCSI controller an iothread of its own: an -object iothread, and "
    "iothread= on each -device." },
  [KP_CHANGE_SPREAD_QUEUES] = {
    "Spread the disk's queues over several iothreads, with iothread-vq-mapping and QEMU 9.0 or "
    "later; or split the load over more disks." },
  [KP_CHANGE_UNPACK_IMAGE] = { KP_UNPACK_BY_HAND },
  [KP_CHANGE_SIZE_TABLE_CACHE] = { "Set l2-cache-size={value}M on the disk, and restart the VM." },
  [KP_CHANGE_RAISE_TABLE_CACHE] = { "Raise l2-cache-size on the disk, and restart the VM." },
  [KP_CHANGE_SHORTEN_CHAIN] = {
    "Shorten it: use block_stream in QEMU's monitor, or 'qemu-img convert' with the VM off." },
  [KP_CHANGE_SUIT_SMALL_WRITES] = {
    "Its tools take that as a hint from physical_block_size=4096 on the disk's -device. Or use "
    "cache=writeback, which gathers small writes." },
  [KP_CHANGE_NO_DISCARDS] = { "Or set discard=ignore on the disk." },
  [KP_CHANGE_NET_LIMIT] = { "", kp_manager_lift_other_net_limit },
  [KP_CHANGE_USE_VHOST] = {
    "Add vhost=on to the -netdev of {nic}, and see that the host has /dev/vhost-net." },
  [KP_CHANGE_USE_TAP] = { "Give {nic} -netdev tap,vhost=on, or -netdev bridge." },
  [KP_CHANGE_NET_QUEUES] = {
    "Add queues={value} to the -netdev of {nic}, and mq=on to its -device." },
  [KP_CHANGE_NET_OFFLOADS] = { "Stop turning off {value} on the -device of {nic}." },
  [KP_CHANGE_NET_RING] = {
    "A larger ring rides out bursts: rx_queue_size=1024 on the -device of {nic}." },
  [KP_CHANGE_QUIET_CONSOLE] = { KP_QUIETEN_CONSOLE ", or move it to -device virtconsole." },
  [KP_CHANGE_VIRTIO_DISK] = { "Attach the disk with -device virtio-blk-pci." },
  [KP_CHANGE_VIRTIO_NETWORK] = { "Use -device virtio-net-pci." },
  [KP_CHANGE_VIRTIO_DISPLAY] = { KP_SPARE_SCREEN ", or use -vga virtio." },
  [KP_CHANGE_RESUME] = { "" },
  [KP_CHANGE_RESUME_AFTER_ERROR] = { "" },
  [KP_CHANGE_END_PAUSE] = { "'cont' in QEMU's monitor ends a pause." },
  [KP_CHANGE_PAUSE_LESS] = { "QEMU's monitor reports each pause as a STOP event." },
} };
/* clang-format on */
