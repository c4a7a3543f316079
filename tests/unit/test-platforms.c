/* What Proxmox, OpenStack and KubeVirt call a VM, and how each is told to change it. */
#include "host/qemu/platform.h"
#include "host/qemu/proxmox.h"
#include "src/analysis/remedies/manager.h"
#include "tests/unit/profile-file.h"

#define HOSTILE "a'; echo $HOME {id} `id` #"

static KpQemuArgs *
parse_line (const char *line)
{
  g_auto (GStrv) argv = NULL;

  g_assert_true (g_shell_parse_argv (line, NULL, &argv, NULL));
  return kp_qemu_args_parse ((const char *const *) argv);
}

static void
assert_identified (const char *line, const char *xml, const char *name, const char *description)
{
  g_autoptr (KpQemuArgs) args = parse_line (line);
  g_autoptr (GStringChunk) strings = g_string_chunk_new (64);
  const KpPlatformEntry entry = kp_platform_identify (args, xml, strings);
  g_autofree char *found = kp_tenancy_describe (&entry.tenancy);

  g_assert_cmpstr (found, ==, description);
  g_assert_cmpstr (entry.name, ==, name);
}

static void
test_identities (void)
{
  assert_identified ("kvm -id 999999998 -pidfile /var/run/qemu-server/999999998.pid", NULL, NULL,
                     "Proxmox VM 999999998");
  assert_identified ("kvm -pidfile /var/run/qemu-server/../7.pid", NULL, NULL, NULL);
  assert_identified ("kvm -name guest=shop_web1", NULL, NULL, NULL);
  assert_identified ("qemu-kvm -name guest=shop_web1 -vnc vnc=unix:/var/run/kubevirt-private/1/vnc",
                     NULL, "web1", "KubeVirt VM in namespace shop");
  assert_identified ("qemu-kvm -uuid 12 -smbios 'type=1,product=Some OpenStack Compute'", NULL,
                     NULL, "OpenStack server 12");
  assert_identified (
      "qemu-kvm -uuid 12",
      "<domain><metadata><o:x xmlns:o='urn:other'><o:name>no</o:name></o:x>"
      "<n:instance xmlns:n='http://openstack.org/xmlns/libvirt/nova/1.0'><n:name>a &amp; b</n:name>"
      "<n:flavor name='tiny'/><n:owner><n:project>shop</n:project></n:owner></n:instance>"
      "</metadata></domain>",
      "a & b", "OpenStack server 12 in project shop, with flavor tiny");
}

/* Returns: (transfer full) (nullable): the limits of scsi0. */
static char *
read_limits (const char *config_text, const char *on_command_line)
{
  g_autoptr (KpProxmoxConfig) config = kp_proxmox_config_parse (config_text);
  g_autoptr (KpQemuArgs) args = parse_line ("kvm");
  KpDiskSettings settings = kp_disk_settings_new ();
  char *limits;

  kp_disk_settings_replace (&settings, "limits", g_strdup (on_command_line));
  kp_proxmox_describe_disk (config, args, "scsi0", &settings);
  limits = g_strdup (kp_disk_settings_get (&settings, "limits"));
  kp_disk_settings_clear (&settings);
  return limits;
}

static void
test_limits_in_force (void)
{
  g_autofree char *lifted =
      read_limits ("#scsi0: a:b,iops=1\nscsi0: a:b,size=1G\n[PENDING]\nscsi0: a:b,iops=2",
                   "limits.iops-total=3");
  g_autofree char *added = read_limits ("scsi01: a:b,iops=1\nscsi0: a:iops=9,mbps_wr=1.5 \n", NULL);
  g_autofree char *respelled = read_limits (
      "", "limits.bps-read-max=524288,limits.bps-read-max-length=5,limits.iops-total=3");

  g_assert_null (lifted);
  g_assert_cmpstr (added, ==, "mbps_wr=1.5");
  g_assert_cmpstr (respelled, ==, "mbps_rd_max=0.5,bps_rd_max_length=5,iops=3");
}

/* An undo must give QEMU the very number of bytes that it had. */
static void
test_rates_survive_respelling (void)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (22);

  for (guint i = 0; i < 200; i++) {
    const guint32 rate = g_rand_int (random) >> g_rand_int_range (random, 0, 22);
    g_autofree char *limit = g_strdup_printf ("throttling.bps-total=%u", rate);
    g_autofree char *limits = read_limits ("", limit);

    g_assert_true (g_str_has_prefix (limits, "mbps="));
    g_assert_cmpuint ((guint64) (g_ascii_strtod (limits + 5, NULL) * (1 << 20)), ==, rate);
  }
}

static void
test_volumes (void)
{
  g_autoptr (KpProxmoxConfig) config = kp_proxmox_config_parse (
      "ide2: none,media=cdrom\nscsi0: nas:9/vm-9-disk-1.qcow2,size=1G\nscsihw: lsi\n"
      "unused0: nas:9/vm-9-disk-0.raw\nvirtio1: /dev/../dev/null,size=1G");
  g_autoptr (GPtrArray) disks = kp_proxmox_config_list_disks (config);

  g_assert_cmpuint (disks->len, ==, 2);
  g_assert_cmpstr (kp_proxmox_config_get_format (config, "scsi0"), ==, "qcow2");
  g_assert_cmpstr (kp_proxmox_config_get_format (config, "virtio1"), ==, "raw");
  g_assert_true (kp_proxmox_config_has_volume_at (config, "scsi0", "/mnt/9/vm-9-disk-1.qcow2"));
  g_assert_false (kp_proxmox_config_has_volume_at (config, "scsi0", "/mnt/9/vm-9-disk-10.qcow2"));
  g_assert_true (kp_proxmox_config_has_volume_at (config, "virtio1", "/dev/null"));
}

/* Returns: (transfer full): what a VM on @platform is told. @word: its id, and each of its names.
 */
static KpFinding *
propose (const char *platform, const char *word, const char *disk_name, KpVmChangeKind kind)
{
  const char *const facts[][2] = {
    { KP_FACT_PLATFORM, platform },
    { KP_FACT_PLATFORM_ID, word },
    { KP_FACT_NAME, word },
    { KP_FACT_OWNER, word },
    { KP_FACT_LIBVIRT, "qemu:///system" },
    { KP_FACT_AFFINITY, "1" },
    { KP_FACT_SHARED_CPUS, "0-3" },
    { "disk.0.name", disk_name },
    { "disk.0.cache", "writeback" },
    { "disk.0.controller", "virtio-scsi-pci" },
    { "disk.0.limits", "bps_max_length=2,iops=7,mbps=1.5,mbps_max=3" },
    { "nic.0.name", "net0" },
    { "nic.0.tap", "tap0" },
    { "nic.0.rx-limit", "500,0,0" },
  };
  g_auto (ProfileFile) file = profile_file_new ();
  g_autoptr (KpProfile) profile = NULL;
  g_autoptr (KpSelection) all = NULL;
  g_autoptr (KpFindings) findings = NULL;
  g_autoptr (KpCpus) cpus = kp_cpus_parse ("0-3");
  g_auto (KpCase) vm = { 0 };
  KpFinding *finding = kp_finding_new ("test");

  for (gsize i = 0; i < G_N_ELEMENTS (facts); i++)
    kp_writer_set_fact (file.writer, facts[i][0], "%s", facts[i][1]);
  profile = profile_file_finish (&file, KP_NS_PER_S);
  all = kp_selection_new (profile, &(KpFilter){ 0 }, NULL);
  findings = kp_findings_new (all);
  kp_case_init (&vm, findings);
  kp_remedy_propose (&vm,
                     (KpVmChange){ kind, &g_array_index (vm.disks, KpDiskUse, 0), "mbps",
                                   &(KpLimit){ "/sys/fs/cgroup/other", "cpu.max", "1000 100000" },
                                   &(KpThread){ 1, 10, KP_ROLE_VCPU, "CPU 0/KVM" }, cpus,
                                   &g_array_index (vm.nics, KpNicUse, 0) },
                     finding);
  return finding;
}

/* libvirt's own advice shows that the pattern finds what it is meant to. */
static void
test_no_platform_is_bypassed (void)
{
  const KpManager *const platforms[] = { &kp_manager_proxmox, &kp_manager_openstack,
                                         &kp_manager_kubevirt, &kp_manager_libvirt };
  g_autoptr (GRegex) bypass = g_regex_new (
      "virsh (?!resume)|taskset|qemu-img|echo |monitor|[<{]| -(drive|device|smp|cpu) ", 0, 0, NULL);

  for (gsize i = 0; i < G_N_ELEMENTS (platforms); i++) {
    const char *platform = platforms[i]->platform != NULL ? platforms[i]->platform : "none";
    guint n_bypasses = 0;

    for (KpVmChangeKind kind = 0; kind < KP_N_CHANGES; kind++) {
      g_autoptr (KpFinding) finding = NULL;

      g_assert_nonnull (platforms[i]->ways[kind].words);
      g_assert_nonnull (kp_manager_qemu.ways[kind].words);
      finding = propose (platform, "100", "scsi0", kind);
      n_bypasses += (finding->remedy != NULL && g_regex_match (bypass, finding->remedy, 0, NULL)) ||
                    (finding->command != NULL && g_regex_match (bypass, finding->command, 0, NULL));
    }
    g_assert_cmpint (n_bypasses > 0, ==, platforms[i] == &kp_manager_libvirt);
  }
}

/* Runs @line in a shell whose qm prints what it is told to set. */
static void
assert_sets (const char *line, const char *options, const char *expected)
{
  g_autofree char *script =
      g_strdup_printf ("qm() { if [ $1 = config ]; then printf '%%s\\n' 'scsi0: %s' 'scsi01: a:c'; "
                       "else printf '[%%s]' \"$@\"; fi; }; %s",
                       options, line);
  g_autofree char *output = NULL;

  g_assert_true (g_spawn_sync (NULL, (char *[]){ "/bin/sh", "-c", script, NULL }, NULL, 0, NULL,
                               NULL, &output, NULL, NULL, NULL));
  g_assert_cmpstr (output, ==, expected);
}

#define SET_DISK "[set][100][--scsi0]"

static void
test_other_options_are_kept (void)
{
  g_autoptr (KpFinding) limit = propose (KP_PLATFORM_PROXMOX, "100", "scsi0", KP_CHANGE_DISK_LIMIT);
  g_autoptr (KpFinding) cache = propose (KP_PLATFORM_PROXMOX, "100", "scsi0", KP_CHANGE_NO_CACHE);
  g_autoptr (KpFinding) thread =
      propose (KP_PLATFORM_PROXMOX, "100", "scsi0", KP_CHANGE_FIRST_IOTHREAD);
  g_autoptr (KpFinding) pin = propose (KP_PLATFORM_PROXMOX, "100", "scsi0", KP_CHANGE_WIDEN_PIN);

  assert_sets (limit->command, "a:b,bps_max_length=2,iops=7,mbps=1.5,mbps_max=3,mbps_rd=4",
               SET_DISK "[a:b,iops=7,mbps_rd=4]");
  assert_sets (limit->undo, "a:b,iops=7",
               SET_DISK "[a:b,iops=7,bps_max_length=2,mbps=1.5,mbps_max=3]");
  assert_sets (cache->command, "/a b,cache=writeback,ssd=1", SET_DISK "[/a b,ssd=1,cache=none]");
  assert_sets (cache->undo, "a:b,cache=none,ssd=1", SET_DISK "[a:b,ssd=1,cache=writeback]");
  assert_sets (thread->command, "a:b,iothread=0",
               "[set][100][--scsihw][virtio-scsi-single]" SET_DISK "[a:b,iothread=1]");
  assert_sets (thread->undo, "a:b,iothread=1",
               "[set][100][--scsihw][virtio-scsi-pci]" SET_DISK "[a:b]");
  assert_sets (pin->command, "", "[set][100][--affinity][0-3]");
  assert_sets (pin->undo, "", "[set][100][--affinity][1]");
}

static void
test_names_stay_text (void)
{
  g_autoptr (KpFinding) paused = propose (KP_PLATFORM_KUBEVIRT, HOSTILE, "a", KP_CHANGE_RESUME);
  g_autoptr (KpFinding) dashed = propose (KP_PLATFORM_OPENSTACK, "--all", "a", KP_CHANGE_RESUME);
  g_autoptr (KpFinding) no_disk = propose (KP_PLATFORM_PROXMOX, "100", "args", KP_CHANGE_NO_CACHE);
  g_autoptr (KpFinding) cache = propose (KP_PLATFORM_PROXMOX, HOSTILE, "scsi0", KP_CHANGE_NO_CACHE);
  g_auto (GStrv) argv = NULL;

  g_assert_true (g_shell_parse_argv (paused->command, NULL, &argv, NULL));
  g_assert_cmpstrv (
      argv, ((const char *[]){ "virtctl", "unpause", "vmi", HOSTILE, "-n", HOSTILE, NULL }));
  g_assert_cmpstr (dashed->command, ==, "openstack server unpause ID");
  g_assert_null (no_disk->command);
  assert_sets (cache->command, "a:b", "[set][" HOSTILE "][--scsi0][a:b,cache=none]");
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/platforms/identities", test_identities);
  g_test_add_func ("/platforms/limits-in-force", test_limits_in_force);
  g_test_add_func ("/platforms/rates-survive-respelling", test_rates_survive_respelling);
  g_test_add_func ("/platforms/volumes", test_volumes);
  g_test_add_func ("/platforms/no-platform-is-bypassed", test_no_platform_is_bypassed);
  g_test_add_func ("/platforms/other-options-are-kept", test_other_options_are_kept);
  g_test_add_func ("/platforms/names-stay-text", test_names_stay_text);
  return g_test_run ();
}
