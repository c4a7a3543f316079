/* How to change a VM of Proxmox VE, which is with qm. */
#include "src/analysis/findings/cpu-case.h"
#include "src/analysis/remedies/manager.h"

#define NO_TABLE_CACHE                                                                             \
  "Proxmox has no setting for that cache. Make the disk raw, which has no tables, with 'qm disk "  \
  "move {id} {disk} STORAGE --format raw'; on a storage of files it then has no snapshots."

static char *
set_option (const KpCase *vm, const char *option, const char *value)
{
  g_autofree char *id = kp_remedy_quote (kp_case_get_fact (vm, KP_FACT_PLATFORM_ID));
  g_autofree char *word = kp_remedy_quote (value);

  return g_strdup_printf ("qm set %s --%s %s", id, option, word);
}

static void
offer_option (const KpCase *vm, const char *option, const char *value, const char *before,
              KpFinding *finding)
{
  kp_finding_offer (finding, set_option (vm, option, value), set_option (vm, option, before));
}

/* qm replaces all of a disk's options at once. So the command reads them when it is run: a copy
 * from the time of the recording could put back a volume that the disk has since been moved from.
 * @keys: a pattern for those to drop. @additions: each with a comma before it. */
static char *
set_disk_options (const KpCase *vm, const KpVmChange *change, const char *keys,
                  const char *additions)
{
  g_autofree char *line = g_strdup_printf (
      "qm set {id} --{disk} \"$(qm config {id} | sed -En 's/,%s=[^,]*//g; s/^{disk}: //p')%s\"",
      keys, additions);

  return kp_manager_fill_in (vm, change, line);
}

/* A disk that the VM's args added is not one of qm's. The text ends up between double quotes. */
static void
offer_disk_options (const KpCase *vm, const KpVmChange *change, const char *keys, const char *after,
                    const char *before, KpFinding *finding)
{
  if (kp_proxmox_is_disk_name (change->disk->name) &&
      before[strspn (before, G_CSET_a_2_z G_CSET_DIGITS "_=,.")] == '\0')
    kp_finding_offer (finding, set_disk_options (vm, change, keys, after),
                      set_disk_options (vm, change, keys, before));
}

static void
bypass_cache (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  const char *cache = change->disk != NULL ? kp_disk_get_fact (change->disk, "cache") : NULL;
  g_autofree char *before = cache != NULL ? g_strconcat (",cache=", cache, NULL) : g_strdup ("");

  if (change->disk != NULL && g_strcmp0 (cache, "none") != 0)
    offer_disk_options (vm, change, "cache", ",cache=none", before, finding);
}

static void
stop_zero_search (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  offer_disk_options (vm, change, "detect_zeroes", ",detect_zeroes=0", "", finding);
}

static void
ignore_discards (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  offer_disk_options (vm, change, "discard", ",discard=ignore", ",discard=on", finding);
}

/* QEMU refuses a burst without its limit. The bursts of "mbps" have their length in "bps". */
static void
lift_disk_limit (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  const char *stem = change->value + (change->value[0] == 'm');
  g_auto (GStrv) limits = g_strsplit (kp_disk_get_fact (change->disk, "limits"), ",", -1);
  g_autofree char *keys = NULL;
  g_autofree char *pattern = NULL;
  g_autoptr (GString) before = g_string_new (NULL);

  if (!g_regex_match_simple ("^(bps|iops)(_rd|_wr)?\\z", stem, 0, 0))
    return;
  keys = g_strconcat (stem[0] == 'b' ? "m?" : "", stem, "(_max|_max_length)?", NULL);
  pattern = g_strconcat ("^", keys, "=", NULL);
  for (char **limit = limits; *limit != NULL; limit++)
    if (g_regex_match_simple (pattern, *limit, 0, 0))
      g_string_append_printf (before, ",%s", *limit);
  offer_disk_options (vm, change, keys, "", before->str, finding);
}

/* Proxmox ignores the option on any other SCSI controller. A guest that has the driver for
 * virtio-scsi-pci needs no other for this one. */
static void
add_iothread (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  const char *controller = kp_disk_get_fact (change->disk, "controller");
  const gboolean is_fit = g_str_has_prefix (change->disk->name, "virtio") ||
                          g_strcmp0 (controller, KP_PROXMOX_SINGLE_SCSI) == 0;

  if (!is_fit)
    kp_finding_advise (finding,
                       "That needs it to be a SCSI disk, with scsihw set to " KP_PROXMOX_SINGLE_SCSI
                       " and that driver in the guest.");
  if (!is_fit && g_strcmp0 (controller, "virtio-scsi-pci") != 0)
    return;
  if (!is_fit)
    offer_option (vm, "scsihw", KP_PROXMOX_SINGLE_SCSI, controller, finding);
  offer_disk_options (vm, change, "iothread", ",iothread=1", "", finding);
}

/* cpulimit is in CPUs, and becomes the quota of the VM's scope. */
static void
lift_quota (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  const KpLimit *limit = change->limit;
  g_autofree char *scope = kp_manager_fill_in (vm, change, "/qemu.slice/{id}.scope");
  char cpus[G_ASCII_DTOSTR_BUF_SIZE], *period;
  double quota;

  if (limit->folder == NULL) {
    kp_finding_advise (finding, "Raise the VM's cpulimit, or the CPU quota of a cgroup above it.");
  } else if (!g_str_has_suffix (limit->folder, scope)) {
    kp_manager_lift_other_quota (vm, change, finding);
  } else {
    quota = g_ascii_strtod (limit->value, &period);
    g_ascii_formatd (cpus, sizeof cpus, "%g", quota / MAX (g_ascii_strtod (period, NULL), 1));
    kp_finding_advise (finding, "Raise or remove the VM's cpulimit, which is now %s.", cpus);
    offer_option (vm, "cpulimit", "0", cpus, finding);
  }
}

/* An affinity is for all of the VM's threads at once, so one command does for them all. */
static void
widen_affinity (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  const char *before = kp_profile_get_fact (vm->profile, KP_FACT_AFFINITY);
  g_autoptr (KpCpus) wider = kp_case_get_shared_cpus (vm);
  g_autoptr (KpCpus) own = kp_cpus_parse (before);
  g_autofree char *list = NULL;

  kp_cpus_add (wider, own);
  list = kp_cpus_format (wider);
  if (before == NULL || wider->len == own->len || finding->command != NULL)
    return;
  kp_finding_advise (finding, "A new affinity applies from the VM's next start.");
  offer_option (vm, "affinity", list, before, finding);
}

static void
use_kvm (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  offer_option (vm, "kvm", "1", "0", finding);
}

static void
resume (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  kp_manager_offer (vm, change, "qm resume {id}", "qm suspend {id}", finding);
}

/* clang-format off */
const KpManager kp_manager_proxmox = { KP_PLATFORM_PROXMOX, {
  [KP_CHANGE_VCPUS] = { "the VM's cores ('qm set {id} --cores N')" },
  [KP_CHANGE_MEMORY] = { "the VM's memory ('qm set {id} --memory MIB')" },
  [KP_CHANGE_OWN_CPUS] = { "'qm set {id} --affinity CPUS', and other CPUs for the other VMs" },
  [KP_CHANGE_HUGE_PAGES] = { "'qm set {id} --numa 1 --hugepages 2'" },
  [KP_CHANGE_BALLOON_SIZE] = { "a higher minimum ('qm set {id} --balloon MIB')" },
  [KP_CHANGE_DISK_PLACE] = { "the disk ('qm disk move {id} {disk} STORAGE')" },
  [KP_CHANGE_NO_CACHE] = { "the disk's option cache=none", bypass_cache },
  [KP_CHANGE_CIPHER_PLACE] = { KP_ON_EITHER_SIDE },

  [KP_CHANGE_USE_KVM] = { "Turn the VM's option kvm on", use_kvm },
  [KP_CHANGE_ENLIGHTEN] = {
    "Proxmox chooses those by the guest's type: give that, as with 'qm set {id} --ostype win11', "
    "and restart the VM" },
  [KP_CHANGE_NO_NESTING] = {
    "give the VM a type of CPU that can't nest, as with 'qm set {id} --cpu x86-64-v2-AES'" },
  [KP_CHANGE_SHOW_KVMCLOCK] = { "drop kvmclock=off from the VM's args, or from its own CPU model" },
  [KP_CHANGE_NO_ZERO_SEARCH] = { "set the disk's option detect_zeroes=0", stop_zero_search },
  [KP_CHANGE_PREALLOCATE_IMAGE] = {
    "make the disk raw, with 'qm disk move {id} {disk} STORAGE --format raw'; on a storage of "
    "files it then has no snapshots" },
  [KP_CHANGE_NO_CLUSTER_COPIES] = {
    "give a linked clone a whole copy, with 'qm disk move {id} {disk} STORAGE'; or delete the "
    "snapshots beneath the disk" },

  [KP_CHANGE_CPU_QUOTA] = { "", lift_quota },
  [KP_CHANGE_MEMORY_LIMIT] = { "", kp_manager_lift_other_memory_limit },
  [KP_CHANGE_WIDEN_PIN] = {
    "Widen the VM's affinity, or what its hook script pins; or move the other work away.",
    widen_affinity },
  [KP_CHANGE_PIN_APART] = {
    "Give the VM's affinity more CPUs than it has vCPUs, or have its hook script pin that thread "
    "elsewhere.", widen_affinity },
  [KP_CHANGE_MOVE_THREAD] = { "", widen_affinity },
  [KP_CHANGE_PREALLOCATE_RAM] = { "Proxmox maps all RAM at the start only for huge pages." },
  [KP_CHANGE_ONE_NODE] = {
    "Bind the VM's memory to one node, with 'qm set {id} --numa 1 --numa0 "
    "cpus=VCPUS,memory=MIB,hostnodes=NODE,policy=bind', and set its affinity to that node's CPUs." },
  [KP_CHANGE_NO_MERGING] = {
    "Keep this VM out of KSM with 'qm set {id} --allow-ksm 0', and restart it. A Proxmox that "
    "lacks that option can only turn ksmtuned off, for the whole node." },
  [KP_CHANGE_END_MIGRATION] = {
    "Let that end, or stop its task; the node's task log shows its progress." },
  [KP_CHANGE_EMPTY_BALLOON] = { "Raise the VM's minimum memory, with 'qm set {id} --balloon MIB'." },
  [KP_CHANGE_STILL_BALLOON] = {
    "'qm set {id} --shares 0' stops automatic ballooning. '--balloon 0' removes the device at the "
    "next start, and its free page reporting with it." },
  [KP_CHANGE_DISK_LIMIT] = { "Raise or remove the disk's option {value}.", lift_disk_limit },
  [KP_CHANGE_FIRST_IOTHREAD] = { "Give it an iothread, with its option iothread=1.", add_iothread },
  [KP_CHANGE_OWN_IOTHREADS] = {
    "Give each busy disk the option iothread=1, with scsihw set to " KP_PROXMOX_SINGLE_SCSI "." },
  [KP_CHANGE_SPREAD_QUEUES] = {
    "Proxmox gives a disk one iothread at most, so split the load over more disks, each with "
    "iothread=1." },
  [KP_CHANGE_UNPACK_IMAGE] = {
    "Move the disk to another storage or format, with 'qm disk move {id} {disk} STORAGE', which "
    "writes an unpacked copy." },
  [KP_CHANGE_SIZE_TABLE_CACHE] = { NO_TABLE_CACHE },
  [KP_CHANGE_RAISE_TABLE_CACHE] = { NO_TABLE_CACHE },
  [KP_CHANGE_SHORTEN_CHAIN] = {
    "Delete the snapshots that you no longer need, with 'qm delsnapshot {id} NAME'. That can't be "
    "undone." },
  [KP_CHANGE_SUIT_SMALL_WRITES] = {
    "Or set the disk's option cache=writeback, which gathers small writes." },
  [KP_CHANGE_NO_DISCARDS] = {
    "Or set the disk's option discard=ignore, and restart the VM.", ignore_discards },
  [KP_CHANGE_NET_LIMIT] = {
    "Raise or clear the rate limit (rate=) of the VM's network device {nic}." },
  [KP_CHANGE_USE_VHOST] = {
    "Proxmox uses vhost where the node has it: run 'modprobe vhost_net' there, and restart the "
    "VM." },
  [KP_CHANGE_USE_TAP] = { "Give the VM's network device {nic} a bridge (bridge=vmbr0)." },
  [KP_CHANGE_NET_QUEUES] = { "Set Multiqueue (queues={value}) on the VM's network device {nic}." },
  [KP_CHANGE_NET_OFFLOADS] = { "Stop turning off {value} in the VM's args." },
  [KP_CHANGE_NET_RING] = { "Proxmox already gives {nic} the largest ring." },
  [KP_CHANGE_QUIET_CONSOLE] = { KP_QUIETEN_CONSOLE "." },
  [KP_CHANGE_VIRTIO_DISK] = {
    "Detach the disk, attach it again as a SCSI disk with scsihw set to " KP_PROXMOX_SINGLE_SCSI
    ", and put it back in the boot order." },
  [KP_CHANGE_VIRTIO_NETWORK] = {
    "Change the model of the VM's network device to virtio, and keep its MAC address." },
  [KP_CHANGE_VIRTIO_DISPLAY] = { KP_SPARE_SCREEN ", or use 'qm set {id} --vga virtio'." },
  [KP_CHANGE_RESUME] = { "", resume },
  [KP_CHANGE_RESUME_AFTER_ERROR] = { "", resume },
  [KP_CHANGE_END_PAUSE] = {
    "'qm status {id} --verbose' gives QEMU's state, and 'qm resume {id}' ends a pause." },
  [KP_CHANGE_PAUSE_LESS] = {
    "A backup in snapshot mode, or a snapshot without RAM, pauses far less." },
} };
/* clang-format on */
