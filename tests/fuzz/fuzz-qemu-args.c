/* A command line, with an argument on each line. Any user can run a program named like QEMU. */
#include <string.h>

#include "host/qemu/disk-settings.h"
#include "host/qemu/nics.h"
#include "tests/fuzz/fuzz.h"

void
fuzz_write_seed (GByteArray *seed)
{
  static const char text[] =
      "kvm\n-name\na,,b,debug-threads=on\n-M\nq35,accel=kvm\n-blockdev\n"
      "{\"file\":{\"filename\":\"a\"},\"ro\":true,\"n\":[1.5],\"b\":null}"
      "\n-blockdev\nqcow2,node-name=top,file=top,cache.direct=on,throttle-group=g\n-object\nthrottle-group,id=g,x-iops-total=5"
      "\n-device\nvirtio-scsi-pci,id=s,bus=s,addr=1.2\n-device\nscsi-hd,bus=s.0,scsi-id=1,drive=top\n-drive\nfile=nbd:x,id=d"
      "\n-netdev\ntap,id=n,fds=3:4\n-device\nvirtio-net,netdev=n,mac=1:2:3:4:5:6\n-nic\nuser\n-net\nnic";

  g_byte_array_append (seed, (const guint8 *) text, strlen (text));
}

static void
read_disks (const KpQemuArgs *args, const char *option, const char *key)
{
  const GPtrArray *devices = kp_qemu_args_list (args, "device");

  for (guint i = 0; i < devices->len; i++) {
    const char *name = g_hash_table_lookup (devices->pdata[i], "drive");
    KpDiskSettings settings = kp_disk_settings_new ();

    kp_disk_settings_read_args (&settings, args, devices->pdata[i],
                                kp_qemu_args_find (args, option, key, name));
    g_assert_nonnull (memchr (settings.address.pci, '\0', sizeof settings.address.pci));
    kp_disk_settings_clear (&settings);
  }
}

void
fuzz_one (KpCursor input)
{
  g_autofree char *text = g_strndup ((const char *) input.data, input.size);
  g_auto (GStrv) argv = g_strsplit (text, "\n", -1);
  g_autoptr (KpQemuArgs) args = kp_qemu_args_parse ((const char *const *) argv);
  const char *name = kp_qemu_args_get (args, "name", "guest");
  g_autoptr (GArray) taps = g_array_new (FALSE, FALSE, sizeof (KpTap));

  g_array_append_vals (taps, &(KpTap){ "tap0", FALSE, 1, { 3 } }, 1);
  g_ptr_array_unref (kp_nics_find (NULL, args, (KpNetFiles){ taps }));
  g_assert_true (name == NULL || kp_qemu_args_find (args, "name", "guest", name) != NULL);
  kp_qemu_args_ask_for_kvm (args);
  read_disks (args, "blockdev", "node-name");
  read_disks (args, "drive", "id");
}
