/* How to change a domain of libvirt's that no platform is in charge of. */
#include "src/analysis/findings/cpu-case.h"
#include "src/analysis/remedies/manager.h"

/* @arguments_format follows the domain; quote what comes from the profile. */
G_GNUC_PRINTF (3, 4)
static char *
virsh (const KpCase *vm, const char *subcommand, const char *arguments_format, ...)
{
  const char *name = kp_case_get_fact (vm, KP_FACT_NAME);
  const gboolean is_session = g_str_has_suffix (kp_case_get_fact (vm, KP_FACT_LIBVIRT), "/session");
  g_autofree char *domain = kp_remedy_quote (name);
  g_autofree char *rest = NULL;
  va_list arguments;

  va_start (arguments, arguments_format);
  rest = g_strdup_vprintf (arguments_format, arguments);
  va_end (arguments);
  return g_strchomp (g_strdup_printf ("virsh %s%s %s%s %s", is_session ? "-c qemu:///session " : "",
                                      subcommand, name[0] == '-' ? "--domain=" : "", domain, rest));
}

gboolean
kp_libvirt_owns_limit (const KpLimit *limit)
{
  /* With systemd, and without. */
  return g_str_has_suffix (limit->folder, ".scope/libvirt") ||
         g_str_has_suffix (limit->folder, ".libvirt-qemu");
}

const char *
kp_libvirt_name_quota (const KpLimit *limit)
{
  g_autofree char *group = g_path_get_basename (limit->folder);

  if (g_str_has_prefix (group, "vcpu"))
    return "vcpu_quota";
  if (g_str_has_prefix (group, "iothread"))
    return "iothread_quota";
  if (g_str_equal (group, "emulator"))
    return "emulator_quota";
  return kp_libvirt_owns_limit (limit) ? "global_quota" : NULL;
}

static void
lift_quota (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  const KpLimit *limit = change->limit;
  const char *quota = limit->folder != NULL ? kp_libvirt_name_quota (limit) : NULL;

  if (limit->folder == NULL) {
    kp_finding_advise (finding,
                       "Raise the CPU quota of the domain, in <cputune>, or of a cgroup above it.");
  } else if (quota == NULL) {
    kp_manager_lift_other_quota (vm, change, finding);
  } else {
    kp_finding_advise (finding,
                       "Raise or remove <%s> in <cputune>; quota and period are now %s us.", quota,
                       limit->value);
    kp_finding_offer (finding, virsh (vm, "schedinfo", "--live --set %s=-1", quota),
                      virsh (vm, "schedinfo", "--live --set %s=%" G_GUINT64_FORMAT, quota,
                             g_ascii_strtoull (limit->value, NULL, 10)));
  }
}

static void
lift_memory_limit (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  const KpLimit *limit = change->limit;
  const char *kind = g_str_equal (limit->file, "memory.high") ? "soft" : "hard";

  if (limit->folder == NULL || !kp_libvirt_owns_limit (limit)) {
    kp_manager_lift_other_memory_limit (vm, change, finding);
    return;
  }
  kp_finding_advise (finding, "Raise or remove <%s_limit> in <memtune>.", kind);
  kp_finding_offer (finding, virsh (vm, "memtune", "--live --%s-limit -1", kind),
                    virsh (vm, "memtune", "--live --%s-limit %" G_GUINT64_FORMAT, kind,
                           g_ascii_strtoull (limit->value, NULL, 10) / 1024));
}

/* Returns: the element of <cputune> that pins @thread, which is also virsh's command for that. */
static const char *
name_pin (const KpThread *thread)
{
  return thread->role == KP_ROLE_VCPU       ? "vcpupin"
         : thread->role == KP_ROLE_IOTHREAD ? "iothreadpin"
                                            : "emulatorpin";
}

static char *
pin (const KpCase *vm, const KpThread *thread, const KpCpus *cpus)
{
  g_autofree char *list = kp_cpus_format (cpus);
  const char *subcommand = name_pin (thread);
  /* "CPU 0/KVM" and "IO iothread1" hold the numbers that libvirt uses. */
  const char *digits = thread->name + strcspn (thread->name, G_CSET_DIGITS);

  if (g_str_equal (subcommand, "emulatorpin"))
    return virsh (vm, subcommand, "%s --live", list);
  return virsh (vm, subcommand, "%.*s %s --live", (int) strspn (digits, G_CSET_DIGITS), digits,
                list);
}

static void
move_thread (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  g_autoptr (KpCpus) before = kp_case_get_cpus (vm, change->thread);

  if (change->kind == KP_CHANGE_WIDEN_PIN)
    kp_finding_advise (finding,
                       "Widen or remove its <%s> in <cputune>, or move the other work away.",
                       name_pin (change->thread));
  if (change->kind == KP_CHANGE_PIN_APART)
    kp_finding_advise (finding, "Give its <%s> in <cputune> CPUs that no vCPU has.",
                       name_pin (change->thread));
  if (change->cpus->len > 0)
    kp_finding_offer (finding, pin (vm, change->thread, change->cpus),
                      pin (vm, change->thread, before));
}

static void
empty_balloon (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  kp_finding_offer (
      finding,
      virsh (vm, "setmem", "%" G_GUINT64_FORMAT " --live", kp_case_get_number (vm, KP_FACT_MEMORY)),
      virsh (vm, "setmem", "%" G_GUINT64_FORMAT " --live",
             kp_case_get_number (vm, KP_FACT_BALLOONED)));
}

/* libvirt zeroes whichever of total, read and write a change leaves out, so all are given. It
 * refuses to lift a limit whose burst is left, and QEMU a burst whose length is. */
static char *
set_limits (const KpCase *vm, const KpDiskUse *disk, const char *lifted, gboolean is_undo)
{
  const char *unit = lifted + strcspn (lifted, "_");
  g_auto (GStrv) limits = g_strsplit (kp_disk_get_fact (disk, "limits"), ",", -1);
  g_autofree char *name = kp_remedy_quote (disk->name);
  g_autoptr (GString) options = g_string_new (NULL);

  for (char **limit = limits; *limit != NULL; limit++) {
    g_autofree char *key = g_strndup (*limit, strspn (*limit, G_CSET_a_2_z "_"));
    const guint64 value =
        (*limit)[strlen (key)] == '=' ? g_ascii_strtoull (*limit + strlen (key) + 1, NULL, 10) : 0;
    const gboolean is_lifted = !is_undo && g_str_has_prefix (key, lifted);

    if (value > 0 && strstr (key, unit) != NULL && !g_str_has_prefix (key, "size"))
      g_string_append_printf (options, " --%s %" G_GUINT64_FORMAT, g_strdelimit (key, "_", '-'),
                              is_lifted ? 0 : value);
  }
  return virsh (vm, "blkdeviotune", "%s --live%s", name, options->str);
}

static void
lift_disk_limit (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  kp_finding_offer (finding, set_limits (vm, change->disk, change->value, FALSE),
                    set_limits (vm, change->disk, change->value, TRUE));
}

static void
lift_net_limit (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  const char *figures =
      kp_nic_get_fact (change->nic, change->way == KP_RX ? "rx-limit" : "tx-limit");
  const char *name = kp_nic_get_fact (change->nic, "tap");
  g_autofree char *limit = kp_remedy_quote (figures != NULL ? figures : "");
  g_autofree char *tap = kp_remedy_quote (name != NULL ? name : "");

  if (figures == NULL || name == NULL) {
    kp_manager_lift_other_net_limit (vm, change, finding);
    return;
  }
  kp_finding_advise (
      finding,
      "Raise or remove <%s> in the interface's <bandwidth>; its average is now %" G_GUINT64_FORMAT
      " kB/s.",
      change->value, g_ascii_strtoull (figures, NULL, 10));
  kp_finding_offer (
      finding, virsh (vm, "domiftune", "--interface=%s --live --%s 0", tap, change->value),
      virsh (vm, "domiftune", "--interface=%s --live --%s %s", tap, change->value, limit));
}

static void
shorten_chain (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  g_autofree char *name = kp_remedy_quote (change->disk->name);
  g_autofree char *command = virsh (vm, "blockpull", "%s --wait", name);

  kp_finding_advise (
      finding,
      "Pull the layers into the top image, while the VM runs, with '%s'. That can't be undone.",
      command);
}

static void
resume (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  kp_finding_offer (finding, virsh (vm, "resume", "%s", ""), virsh (vm, "suspend", "%s", ""));
}

/* clang-format off */
const KpManager kp_manager_libvirt = { NULL, {
  [KP_CHANGE_VCPUS] = { "the domain's <vcpu>" },
  [KP_CHANGE_MEMORY] = { "the domain's <memory>" },
  [KP_CHANGE_OWN_CPUS] = { "<vcpupin> in <cputune>" },
  [KP_CHANGE_HUGE_PAGES] = { "<hugepages/> in <memoryBacking>" },
  [KP_CHANGE_BALLOON_SIZE] = { "'virsh setmem'" },
  [KP_CHANGE_DISK_PLACE] = { "the disk's <source>" },
  [KP_CHANGE_NO_CACHE] = { "cache='none' in the disk's <driver>" },
  [KP_CHANGE_CIPHER_PLACE] = { KP_ON_EITHER_SIDE },

  [KP_CHANGE_USE_KVM] = { "Make it <domain type='kvm'>" },
  [KP_CHANGE_ENLIGHTEN] = {
    "Turn on <vapic>, <vpindex>, <synic> and <stimer> in <hyperv>, and the timer hypervclock in "
    "<clock>, and restart the VM" },
  [KP_CHANGE_NO_NESTING] = { "disable the features vmx and svm in <cpu>" },
  [KP_CHANGE_SHOW_KVMCLOCK] = { "set <timer name='kvmclock' present='yes'/> in <clock>" },
  [KP_CHANGE_NO_ZERO_SEARCH] = { "turn detect-zeroes off" },
  [KP_CHANGE_PREALLOCATE_IMAGE] = { KP_PREALLOCATE_BY_HAND },
  [KP_CHANGE_NO_CLUSTER_COPIES] = { KP_SUBCLUSTERS_BY_HAND },

  [KP_CHANGE_CPU_QUOTA] = { "", lift_quota },
  [KP_CHANGE_MEMORY_LIMIT] = { "", lift_memory_limit },
  [KP_CHANGE_WIDEN_PIN] = { "", move_thread },
  [KP_CHANGE_PIN_APART] = { "", move_thread },
  [KP_CHANGE_MOVE_THREAD] = { "", move_thread },
  [KP_CHANGE_PREALLOCATE_RAM] = {
    "<allocation mode='immediate'/> in <memoryBacking> maps all RAM at the start." },
  [KP_CHANGE_ONE_NODE] = {
    "Bind the VM's memory to one node with <numatune>, which balancing leaves alone, and pin its "
    "vCPUs there." },
  [KP_CHANGE_NO_MERGING] = {
    "Keep this VM out of KSM with <nosharepages/> in <memoryBacking>, and restart it." },
  [KP_CHANGE_END_MIGRATION] = { "Let that end, or cancel it; 'virsh domjobinfo' shows its progress." },
  [KP_CHANGE_EMPTY_BALLOON] = { "Give the memory back, and raise <currentMemory>.", empty_balloon },
  [KP_CHANGE_STILL_BALLOON] = { KP_STILL_BALLOON_BY_HAND },
  [KP_CHANGE_DISK_LIMIT] = { "Raise or remove <{value}> in the disk's <iotune>.", lift_disk_limit },
  [KP_CHANGE_FIRST_IOTHREAD] = {
    "Give it an iothread, one for every two or three disks: <iothreads>1</iothreads>, and "
    "iothread='1' in the <driver> of the disk or its SCSI controller." },
  [KP_CHANGE_OWN_IOTHREADS] = {
    "Give each busy disk or SCSI controller an iothread of its own: raise <iothreads>, and set "
    "iothread= in each <driver>." },
  [KP_CHANGE_SPREAD_QUEUES] = {
    "Spread the disk's queues over several iothreads, with <iothreads> in its <driver> and QEMU 9.0 "
    "or later; or split the load over more disks." },
  [KP_CHANGE_UNPACK_IMAGE] = { KP_UNPACK_BY_HAND },
  [KP_CHANGE_SIZE_TABLE_CACHE] = {
    "Set <metadata_cache><max_size unit='MiB'>{value}</max_size></metadata_cache> in the disk's "
    "<driver>, and restart the VM." },
  [KP_CHANGE_RAISE_TABLE_CACHE] = {
    "Raise <metadata_cache> in the disk's <driver>, and restart the VM." },
  [KP_CHANGE_SHORTEN_CHAIN] = { "", shorten_chain },
  [KP_CHANGE_SUIT_SMALL_WRITES] = {
    "Its tools take that as a hint from <blockio physical_block_size='4096'/> in the disk. Or use "
    "cache=writeback, which gathers small writes." },
  [KP_CHANGE_NO_DISCARDS] = { "Or set discard='ignore' in the disk's <driver>." },
  [KP_CHANGE_NET_LIMIT] = { "", lift_net_limit },
  [KP_CHANGE_USE_VHOST] = {
    "Give the <interface> of {nic} <driver name='vhost'/>, and see that the host has "
    "/dev/vhost-net." },
  [KP_CHANGE_USE_TAP] = {
    "Make {nic} an <interface type='network'> or type='bridge', which get vhost." },
  [KP_CHANGE_NET_QUEUES] = {
    "Give the <interface> of {nic} <driver queues='{value}'/>, and plug it in again." },
  [KP_CHANGE_NET_OFFLOADS] = {
    "Remove what turns off {value} in the <driver> of {nic}, and plug it in again." },
  [KP_CHANGE_NET_RING] = {
    "A larger ring rides out bursts: rx_queue_size='1024' in the <driver> of {nic}." },
  [KP_CHANGE_QUIET_CONSOLE] = {
    KP_QUIETEN_CONSOLE ", or move it to <console> with <target type='virtio'/>." },
  [KP_CHANGE_VIRTIO_DISK] = { "Give the disk <target dev='vdX' bus='virtio'/>." },
  [KP_CHANGE_VIRTIO_NETWORK] = { "Give the <interface> <model type='virtio'/>." },
  [KP_CHANGE_VIRTIO_DISPLAY] = { KP_SPARE_SCREEN ", or give <video> <model type='virtio'/>." },
  [KP_CHANGE_RESUME] = { "", resume },
  [KP_CHANGE_RESUME_AFTER_ERROR] = { "", resume },
  [KP_CHANGE_END_PAUSE] = { "The domain's log has the details." },
  [KP_CHANGE_PAUSE_LESS] = { "A snapshot with --disk-only or --live pauses far less." },
} };
/* clang-format on */
