/* How to change a server of OpenStack's. Nova writes its domain anew at each hard reboot, from the
 * copies of its flavor and image properties that the server has. A flavor is shared, and a change
 * to it reaches no server that exists, so there is no command that is safe to paste. */
#include "src/analysis/remedies/manager.h"

#define NEW_FLAVOR_WITH(specs) "a resize to a flavor with " specs
#define IN_NOVA_CONF(setting) setting " in the [libvirt] section of this host's nova.conf"
#define REBUILD_WITH(property)                                                                     \
  "give its image the property " property ", and build the server anew from that"
#define USE_A_VOLUME "keep the data on a Cinder volume, and not on the flavor's own disk"
#define NO_TABLE_CACHE "Nova has no setting for that cache, so " USE_A_VOLUME "."
#define NO_IOTHREADS "No extra spec gives a disk an iothread. "
#define OWN_EMULATOR_CPU                                                                           \
  NEW_FLAVOR_WITH ("hw:cpu_policy=dedicated and hw:emulator_threads_policy=isolate")

/* Nova sets only the vCPUs' quota. */
static void
lift_quota (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  const KpLimit *limit = change->limit;
  g_autofree char *flavor = kp_manager_fill_in (vm, change, "{flavor}");

  if (limit->folder != NULL && g_strcmp0 (kp_libvirt_name_quota (limit), "vcpu_quota") != 0)
    kp_manager_lift_other_quota (vm, change, finding);
  else
    kp_finding_advise (finding,
                       "Resize the server from %s to a flavor with a higher quota:cpu_quota, or "
                       "with none.",
                       flavor);
}

static void
resume (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  kp_manager_offer (vm, change, "openstack server unpause {id}", "openstack server pause {id}",
                    finding);
}

/* Nova takes such a server to be active, and refuses to unpause it. */
static void
resume_domain (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  kp_manager_offer (vm, change, "virsh resume {id}", "virsh suspend {id}", finding);
}

/* clang-format off */
const KpManager kp_manager_openstack = { KP_PLATFORM_OPENSTACK, {
  [KP_CHANGE_VCPUS] = { "the server's vCPUs (by a resize to another flavor)" },
  [KP_CHANGE_MEMORY] = { "the server's memory (by a resize to another flavor)" },
  [KP_CHANGE_OWN_CPUS] = { NEW_FLAVOR_WITH ("hw:cpu_policy=dedicated") },
  [KP_CHANGE_HUGE_PAGES] = { NEW_FLAVOR_WITH ("hw:mem_page_size=large") },
  [KP_CHANGE_BALLOON_SIZE] = { "a hard reboot of the server" },
  [KP_CHANGE_DISK_PLACE] = { "the disk (by migrating the server, or retyping a Cinder volume)" },
  [KP_CHANGE_NO_CACHE] = {
    "the mode none in " IN_NOVA_CONF ("disk_cachemodes") ", which each of its servers takes at its "
    "next hard reboot" },
  [KP_CHANGE_CIPHER_PLACE] = { "in the guest, on a volume whose type has no encryption" },

  [KP_CHANGE_USE_KVM] = { "Set " IN_NOVA_CONF ("virt_type=kvm") },
  [KP_CHANGE_ENLIGHTEN] = {
    "Nova chooses those itself, and no extra spec adds any. If the server's image lacks "
    "os_type=windows, set that property, and build the server anew" },
  [KP_CHANGE_NO_NESTING] = {
    "add -vmx,-svm to " IN_NOVA_CONF ("cpu_model_extra_flags") ", which is for all of its servers" },
  [KP_CHANGE_SHOW_KVMCLOCK] = { "Nova doesn't do that, so remove whatever edits its domains" },
  [KP_CHANGE_NO_ZERO_SEARCH] = { "remove whatever turns detect-zeroes on, which Nova doesn't" },
  [KP_CHANGE_PREALLOCATE_IMAGE] = { USE_A_VOLUME },
  [KP_CHANGE_NO_CLUSTER_COPIES] = { USE_A_VOLUME },

  [KP_CHANGE_CPU_QUOTA] = { "", lift_quota },
  [KP_CHANGE_MEMORY_LIMIT] = { "", kp_manager_lift_other_memory_limit },
  [KP_CHANGE_WIDEN_PIN] = {
    "Nova pins it by its flavor's hw:cpu_policy, within cpu_shared_set or cpu_dedicated_set in "
    "nova.conf. Move the other work off those CPUs, or migrate the server." },
  [KP_CHANGE_PIN_APART] = { "Give that thread a CPU of its own, by " OWN_EMULATOR_CPU "." },
  [KP_CHANGE_MOVE_THREAD] = { "" },
  [KP_CHANGE_PREALLOCATE_RAM] = {
    "A flavor with hw:mem_page_size and hw:locked_memory=true maps all RAM at the start." },
  [KP_CHANGE_ONE_NODE] = {
    "Bind the server to one node, which balancing leaves alone, by "
    NEW_FLAVOR_WITH ("hw:numa_nodes=1 and hw:mem_page_size=small") "." },
  [KP_CHANGE_NO_MERGING] = {
    "Keep this server out of KSM, which leaves huge pages alone, by "
    NEW_FLAVOR_WITH ("hw:mem_page_size=large") "." },
  [KP_CHANGE_END_MIGRATION] = {
    "Let that end, or abort it; 'openstack server migration list --server {id}' shows it." },
  [KP_CHANGE_EMPTY_BALLOON] = {
    "Nova doesn't inflate the balloon, so stop whatever does. A hard reboot of the server gives the "
    "memory back." },
  [KP_CHANGE_STILL_BALLOON] = {
    "Nova doesn't resize it, so stop whatever does. Setting " IN_NOVA_CONF ("mem_stats_period_seconds=0")
    " removes the device from each of its servers, at the next hard reboot." },
  [KP_CHANGE_DISK_LIMIT] = {
    "Resize the server from {flavor} to a flavor with a higher quota:disk_{value}, or with none. If "
    "the disk is a Cinder volume, retype it to a type whose QoS allows a higher {value}, and attach "
    "it again." },
  [KP_CHANGE_FIRST_IOTHREAD] = {
    NO_IOTHREADS "Give QEMU's main loop a CPU of its own, by " OWN_EMULATOR_CPU
    "; or split the load over more servers." },
  [KP_CHANGE_OWN_IOTHREADS] = { NO_IOTHREADS "Split the load over more servers." },
  [KP_CHANGE_SPREAD_QUEUES] = { NO_IOTHREADS "Split the load over more servers." },
  [KP_CHANGE_UNPACK_IMAGE] = {
    "Upload an unpacked copy of its image, and build the server anew from that. With "
    "force_raw_images=True in nova.conf, Nova unpacks each image that it fetches." },
  [KP_CHANGE_SIZE_TABLE_CACHE] = { NO_TABLE_CACHE },
  [KP_CHANGE_RAISE_TABLE_CACHE] = { NO_TABLE_CACHE },
  [KP_CHANGE_SHORTEN_CHAIN] = {
    "Delete the volume's snapshots that you no longer need, with 'openstack volume snapshot "
    "delete'. That can't be undone." },
  [KP_CHANGE_SUIT_SMALL_WRITES] = { "" },
  [KP_CHANGE_NO_DISCARDS] = {
    "Or set " IN_NOVA_CONF ("hw_disk_discard=ignore") ", which is for all of its servers' own "
    "disks. For a volume, Cinder's report_discard_supported decides." },
  [KP_CHANGE_NET_LIMIT] = {
    "Raise the bandwidth limit in the QoS policy of the port of {nic}, or "
    "quota:vif_{value}_average in {flavor}." },
  [KP_CHANGE_USE_VHOST] = {
    "Nova uses vhost where the compute node has it: run 'modprobe vhost_net' there, and "
    "hard-reboot the instance." },
  [KP_CHANGE_USE_TAP] = { "Give the instance a Neutron port in place of {nic}." },
  [KP_CHANGE_NET_QUEUES] = {
    "Resize the instance to a flavor with hw:vif_multiqueue_enabled=true, which gives {nic} a "
    "queue for each vCPU." },
  [KP_CHANGE_NET_OFFLOADS] = {
    "Nova doesn't turn off {value}: find what edits its domains, and hard-reboot the instance." },
  [KP_CHANGE_NET_RING] = {
    "A larger ring rides out bursts: rx_queue_size=1024 under [libvirt] in the compute node's "
    "nova.conf." },
  [KP_CHANGE_QUIET_CONSOLE] = { KP_QUIETEN_CONSOLE "." },
  [KP_CHANGE_VIRTIO_DISK] = { "For a virtio disk, " REBUILD_WITH ("hw_disk_bus=virtio") "." },
  [KP_CHANGE_VIRTIO_NETWORK] = { "For a virtio card, " REBUILD_WITH ("hw_vif_model=virtio") "." },
  [KP_CHANGE_VIRTIO_DISPLAY] = { KP_SPARE_SCREEN "; or " REBUILD_WITH ("hw_video_model=virtio") "." },
  [KP_CHANGE_RESUME] = { "", resume },
  [KP_CHANGE_RESUME_AFTER_ERROR] = { "", resume_domain },
  [KP_CHANGE_END_PAUSE] = { "'openstack server event list {id}' shows what was done to the server." },
  [KP_CHANGE_PAUSE_LESS] = { "'openstack server event list {id}' shows who asked for them." },
} };
/* clang-format on */
