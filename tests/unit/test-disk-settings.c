/* What a VM's configuration says of a disk, and which of the guest's disks that makes it. */
#include "host/qemu/disk-match.h"

static gboolean
append_setting (gpointer key, gpointer value, gpointer text)
{
  g_string_append_printf (text, "%s=%s ", (char *) key, (char *) value);
  return FALSE;
}

static void
assert_settings (KpDiskSettings *settings, const char *expected)
{
  g_autoptr (GString) text = g_string_new (NULL);

  g_tree_foreach (settings->values, append_setting, text);
  g_string_append_printf (text, "at '%s' '%s'", settings->address.pci, settings->address.unit);
  g_assert_cmpstr (text->str, ==, expected);
  kp_disk_settings_clear (settings);
}

/* The disk is the last -device, with the last -drive or -blockdev. */
static void
assert_args (const char *line, const char *expected)
{
  g_auto (GStrv) argv = g_strsplit (line, " ", -1);
  g_autoptr (KpQemuArgs) args = kp_qemu_args_parse ((const char *const *) argv);
  const GPtrArray *devices = kp_qemu_args_list (args, "device");
  const GPtrArray *nodes =
      kp_qemu_args_list (args, strstr (line, "-drive") != NULL ? "drive" : "blockdev");
  KpDiskSettings settings = kp_disk_settings_new ();

  kp_disk_settings_read_args (&settings, args,
                              devices->len > 0 ? devices->pdata[devices->len - 1] : NULL,
                              nodes->len > 0 ? nodes->pdata[nodes->len - 1] : NULL);
  assert_settings (&settings, expected);
}

static void
test_command_lines (void)
{
  assert_args ("kvm -drive file=rbd:pool/disk:key=secret,if=virtio,iops_rd=5",
               "backend=rbd bus=virtio limits=iops_rd=5 at '' ''");
  assert_args ("kvm -device pcie-root-port,id=pci.4,bus=pcie.0,addr=0x2.0x3 "
               "-blockdev driver=nbd,node-name=low,cache.direct=on "
               "-blockdev driver=luks,node-name=top,file=low "
               "-device virtio-blk-pci,bus=pci.4,addr=0x0,drive=top,write-cache=off,iothread=io1",
               "backend=nbd bus=virtio-blk-pci cache=directsync encryption=luks format=luks "
               "iothread=io1 at '/02.3/00.0' ''");
  assert_args (
      "kvm -object {\"id\":\"group\",\"qom-type\":\"throttle-group\",\"limits\":{\"iops-total\":9}} "
      "-device pci-bridge,id=pci.3,bus=pci.0,addr=0x5 "
      "-device virtio-scsi-pci,id=scsi0,bus=pci.3,addr=0x1,iothread=own "
      "-blockdev {\"driver\":\"throttle\",\"throttle-group\":\"group\",\"file\":{\"driver\":\"qcow2\","
      "\"file\":{\"driver\":\"file\",\"aio\":\"io_uring\",\"cache\":{\"direct\":true}}}} "
      "-device scsi-hd,bus=scsi0.0,channel=0,scsi-id=0,lun=2",
      "aio=io_uring bus=scsi-hd cache=none format=qcow2 iothread=own limits=limits.iops-total=9 "
      "at '/05.0/01.0' '0:0:2'");
  assert_args ("kvm -device vhost-user-blk-pci,chardev=server",
               "backend=vhostuser bus=vhost-user-blk-pci at '' ''");
}

static void
test_xml (void)
{
  g_autoptr (KpXml) xml = kp_xml_parse (
      "<domain><devices><disk type='network' device='lun'><driver type='raw' cache='none'/>"
      "<source protocol='iscsi'/><target bus='scsi'/><address controller='1' bus='0' target='2' unit='3'/></disk>"
      "<controller type='scsi' index='1' model='virtio-scsi'><driver iothread='2' queues='8'/>"
      "<address type='pci' bus='0x04' slot='0x00' function='0x0'/></controller>"
      "<controller type='pci' index='0' model='pcie-root'/><controller type='pci' index='4' model='pcie-root-port'>"
      "<address type='pci' bus='0x00' slot='0x1c' function='0x3'/></controller></devices></domain>");
  KpDiskSettings settings = kp_disk_settings_new ();

  kp_disk_settings_read_xml (&settings, xml, "/domain/devices/disk[1]");
  assert_settings (
      &settings,
      "backend=lun bus=scsi cache=none format=raw iothread=2 queues=8 at '/1c.3/00.0' '0:2:3'");
}

/* 16 GiB in clusters of 64 KiB, with subclusters. */
static void
test_header (void)
{
  const guint8 bytes[104] = { 'Q', 'F', 'I', 0xfb, [7] = 3, [23] = 16, [27] = 4, [79] = 0x10 };
  g_autoptr (GBytes) header = g_bytes_new (bytes, sizeof bytes);
  KpDiskSettings settings = kp_disk_settings_new ();

  kp_disk_settings_read_header (&settings, header);
  assert_settings (&settings, "cluster-size=65536 format=qcow2 metadata-size=4194304 at '' ''");
}

#define VIRTIO(pci)                                                                                \
  {                                                                                                \
    KP_BUS_VIRTIO, pci                                                                             \
  }
#define SCSI(pci, unit)                                                                            \
  {                                                                                                \
    KP_BUS_SCSI, pci, unit                                                                         \
  }

/* The arrays end with an address that has no bus. @expected: a digit or '-' for each of @ours. */
static void
assert_matches (const KpDiskSettings *ours, const KpDiskAddress *theirs, const char *expected)
{
  g_autoptr (GPtrArray) disks = g_ptr_array_new_with_free_func (g_free);
  g_autoptr (GArray) readings = g_array_new (FALSE, FALSE, sizeof (KpDiskReading));
  char found[8] = "";
  int matches[8];

  for (; ours->address.bus != KP_BUS_OTHER; ours++)
    g_ptr_array_add (disks, g_memdup2 (&(KpDisk){ .settings = *ours }, sizeof (KpDisk)));
  for (; theirs->bus != KP_BUS_OTHER; theirs++)
    g_array_append_vals (readings, &(KpDiskReading){ .address = *theirs }, 1);
  kp_disks_match (disks, (const KpDiskReading *) readings->data, readings->len, matches);
  for (guint i = 0; i < disks->len; i++)
    found[i] = (char) (matches[i] == KP_NO_MATCH ? '-' : '0' + matches[i]);
  g_assert_cmpstr (found, ==, expected);
}

static void
test_matches (void)
{
  const KpDiskAddress guest[] = { VIRTIO ("/05.0"),        VIRTIO ("/03.0"),
                                  VIRTIO ("/04.0"),        SCSI ("/06.0", "0:0:1"),
                                  SCSI ("/06.0", "0:0:0"), { 0 } };

  assert_matches ((KpDiskSettings[]){ { NULL, SCSI ("/06.0", "0:0:0") },
                                      { NULL, VIRTIO ("/03.0") },
                                      { NULL, VIRTIO ("/09.0") },
                                      { NULL, SCSI ("", "") },
                                      { 0 } },
                  guest, "41-3");
  assert_matches (
      (KpDiskSettings[]){
          { NULL, VIRTIO (""), 7 }, { NULL, VIRTIO ("/04.0") }, { NULL, VIRTIO (""), 2 }, { 0 } },
      guest, "021");
  /* With one of the guest's left over, or no order, any choice could be wrong. */
  assert_matches ((KpDiskSettings[]){ { NULL, VIRTIO (""), 1 }, { NULL, VIRTIO (""), 2 }, { 0 } },
                  guest, "--");
  assert_matches (
      (KpDiskSettings[]){ { NULL, SCSI ("", ""), 1 }, { NULL, SCSI ("", ""), 2 }, { 0 } }, guest,
      "--");
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/disk-settings/command-lines", test_command_lines);
  g_test_add_func ("/disk-settings/xml", test_xml);
  g_test_add_func ("/disk-settings/header", test_header);
  g_test_add_func ("/disk-settings/matches", test_matches);
  return g_test_run ();
}
