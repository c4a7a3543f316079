#include "host/qemu/disk-settings.h"

#include <string.h>

#include "src/profile/facts.h"

#define MAX_BRIDGES 8
#define MAX_NODES 8

/* In a qcow2 header. */
#define CLUSTER_BITS_OFFSET 20
#define SIZE_OFFSET 24
#define CIPHER_OFFSET 32
#define VERSION_3_FEATURES_OFFSET 79
#define HAS_SUBCLUSTERS 0x10

static int
compare_keys (gconstpointer left, gconstpointer right, gpointer unused)
{
  return strcmp (left, right);
}

KpDiskSettings
kp_disk_settings_new (void)
{
  return (KpDiskSettings){ g_tree_new_full (compare_keys, NULL, NULL, g_free) };
}

void
kp_disk_settings_clear (KpDiskSettings *self)
{
  g_clear_pointer (&self->values, g_tree_unref);
}

const char *
kp_disk_settings_get (const KpDiskSettings *self, const char *key)
{
  return g_tree_lookup (self->values, key);
}

/* The first value holds. @value: (transfer full) (nullable) */
static void
take (KpDiskSettings *self, const char *key, char *value)
{
  if (value != NULL && kp_disk_settings_get (self, key) == NULL)
    g_tree_insert (self->values, (gpointer) key, value);
  else
    g_free (value);
}

void
kp_disk_settings_replace (KpDiskSettings *self, const char *key, char *value)
{
  g_tree_remove (self->values, key);
  take (self, key, value);
}

static void
set (KpDiskSettings *self, const char *key, const char *value)
{
  take (self, key, g_strdup (value));
}

static guint
parse_number (const char *text, guint base)
{
  return text != NULL ? g_ascii_strtoull (text, NULL, base) : 0;
}

static void
prepend_slot (KpDiskAddress *address, guint slot, guint function)
{
  g_autofree char *below = g_strdup (address->pci);

  g_snprintf (address->pci, sizeof address->pci, "/%02x.%x%s", slot, function, below);
}

static guint
get_xml_number (const KpXml *xml, const char *at, const char *attribute)
{
  g_autofree char *text = kp_xml_get (xml, "%s/address/@%s", at, attribute);

  return parse_number (text, 0);
}

/* libvirt's number for a bus is the index of the controller that provides it. */
static void
read_xml_slots (KpDiskAddress *address, const KpXml *xml, const char *device)
{
  g_autofree char *at = g_strdup (device);

  for (guint i = 0; i < MAX_BRIDGES; i++) {
    g_autofree char *slot = kp_xml_get (xml, "%s/address[@type = 'pci']/@slot", at);
    const guint bus = get_xml_number (xml, at, "bus");

    if (slot == NULL)
      return;
    prepend_slot (address, parse_number (slot, 0), get_xml_number (xml, at, "function"));
    g_free (at);
    at = g_strdup_printf (
        "/domain/devices/controller[@type = 'pci' and @index = %u and not(contains(@model, 'expander'))]",
        bus);
  }
}

static void
read_xml_address (KpDiskSettings *self, const KpXml *xml, const char *at, const char *controller)
{
  const char *bus = kp_disk_settings_get (self, "bus");
  g_autofree char *model = kp_xml_get (xml, "%s/@model", controller);
  KpDiskAddress *address = &self->address;

  if (g_strcmp0 (bus, "virtio") == 0) {
    address->bus = KP_BUS_VIRTIO;
    read_xml_slots (address, xml, at);
  } else if (g_strcmp0 (bus, "scsi") == 0) {
    address->bus = KP_BUS_SCSI;
    read_xml_slots (address, xml, controller);
    if (model != NULL && g_str_has_prefix (model, "virtio"))
      g_snprintf (address->unit, sizeof address->unit, "%u:%u:%u", get_xml_number (xml, at, "bus"),
                  get_xml_number (xml, at, "target"), get_xml_number (xml, at, "unit"));
  } else if (g_strcmp0 (bus, "ide") == 0 || g_strcmp0 (bus, "sata") == 0) {
    address->bus = KP_BUS_ATA;
  } else if (g_strcmp0 (bus, "nvme") == 0) {
    address->bus = KP_BUS_NVME;
  }
}

static char *
describe_xml_limits (const KpXml *xml, const char *at)
{
  g_autoptr (GString) limits = g_string_new (NULL);

  for (guint i = 1;; i++) {
    g_autofree char *name = kp_xml_get (xml, "name(%s/iotune/*[%u])", at, i);
    g_autofree char *value = kp_xml_get (xml, "%s/iotune/*[%u]", at, i);

    if (name == NULL || value == NULL)
      return limits->len > 0 ? g_strdup (limits->str + 1) : NULL;
    if (strstr (name, "_sec") != NULL)
      g_string_append_printf (limits, ",%s=%s", name, value);
  }
}

void
kp_disk_settings_read_xml (KpDiskSettings *self, const KpXml *xml, const char *at)
{
  static const char *const paths[][2] = {
    { "format", "driver/@type" },
    { "bus", "target/@bus" },
    { "aio", "driver/@io" },
    { "cache", "driver/@cache" },
    { "discard", "driver/@discard" },
    { "detect-zeroes", "driver/@detect_zeroes" },
    { "metadata-cache", "driver/metadata_cache/max_size" },
    { "block-size", "blockio/@logical_block_size" },
    { "encryption", "descendant::encryption/@format" },
    { "backend", "@device[. = 'lun']" },
    { "backend", "source/@protocol" },
    { "backend", "@type[. = 'vhostuser' or . = 'vhostvdpa' or . = 'nvme']" },
  };
  g_autofree char *controller = g_strdup_printf (
      "/domain/devices/controller[@type = 'scsi' and %s/target/@bus = 'scsi' and @index = %s/address/@controller]",
      at, at);
  g_autofree char *drive = kp_xml_get (xml, "%s/@device[. = 'cdrom' or . = 'floppy']", at);
  g_autofree char *mapping =
      kp_xml_get (xml, "(%s | %s)/driver/iothreads/iothread/@id", at, controller);

  for (gsize i = 0; i < G_N_ELEMENTS (paths); i++)
    take (self, paths[i][0], kp_xml_get (xml, "%s/%s", at, paths[i][1]));
  take (self, "queues", kp_xml_get (xml, "(%s | %s)/driver/@queues", at, controller));
  take (self, "iothread", kp_xml_get (xml, "(%s | %s)/driver/@iothread", at, controller));
  set (self, "iothread", mapping != NULL ? KP_IOTHREAD_MAPPED : NULL);
  take (self, "limits", describe_xml_limits (xml, at));
  self->is_drive = drive != NULL;
  if (!self->is_drive)
    read_xml_address (self, xml, at, controller);
}

/* @option: (nullable). Returns: (transfer none) (nullable) */
static const char *
look_up (KpQemuOption *option, const char *prefix, const char *key)
{
  g_autofree char *whole_key = g_strconcat (prefix, key, NULL);

  return option != NULL ? g_hash_table_lookup (option, whole_key) : NULL;
}

static gboolean
is_on (const char *value)
{
  return value != NULL && g_strv_contains ((const char *[]){ "on", "yes", "true", NULL }, value);
}

/* @option: a -drive, or a throttle group. */
static char *
describe_option_limits (KpQemuOption *option)
{
  static const char *const prefixes[] = {
    "throttling.", "iops", "bps", "limits.", "x-iops", "x-bps"
  };
  g_autoptr (GString) limits = g_string_new (NULL);
  g_autoptr (GList) keys =
      option != NULL ? g_list_sort (g_hash_table_get_keys (option), (GCompareFunc) strcmp) : NULL;

  for (const GList *key = keys; key != NULL; key = key->next)
    for (gsize i = 0; i < G_N_ELEMENTS (prefixes); i++)
      if (g_str_has_prefix (key->data, prefixes[i]))
        g_string_append_printf (limits, ",%s=%s", (char *) key->data,
                                look_up (option, "", key->data));
  return limits->len > 0 ? g_strdup (limits->str + 1) : NULL;
}

static void
read_driver (KpDiskSettings *self, const char *driver, gboolean has_child)
{
  static const char *const formats[] = { "raw",  "qcow2", "luks", "vmdk", "vdi",
                                         "vhdx", "vpc",   "qed",  NULL };
  static const char *const local[] = { "file", "host_device", "host_cdrom", NULL };

  if (g_strv_contains (formats, driver))
    set (self, "format", driver);
  else if (!has_child)
    set (self, "format", "raw");
  if (g_str_equal (driver, "luks"))
    set (self, "encryption", driver);
  if (!has_child && !g_strv_contains (formats, driver) && !g_strv_contains (local, driver))
    set (self, "backend", driver);
}

/* A network disk's address may hold a password, so only its scheme is kept. */
static void
read_scheme (KpDiskSettings *self, const char *file)
{
  if (file != NULL && file[strcspn (file, ":/")] == ':' && !g_str_has_prefix (file, "json:"))
    take (self, "backend", g_strndup (file, strcspn (file, ":+")));
}

static void
read_node (KpDiskSettings *self, const KpQemuArgs *args, KpQemuOption *node, const char *prefix)
{
  static const char *const keys[][2] = {
    { "aio", "aio" },
    { "cache", "cache" },
    { "discard", "discard" },
    { "detect-zeroes", "detect-zeroes" },
    { "metadata-cache", "l2-cache-size" },
    { "metadata-cache", "cache-size" },
    { "encryption", "encrypt.format" },
    { "format", "format" },
  };
  const char *driver = look_up (node, prefix, "driver");
  const char *group = look_up (node, prefix, "throttle-group");

  for (gsize i = 0; i < G_N_ELEMENTS (keys); i++)
    set (self, keys[i][0], look_up (node, prefix, keys[i][1]));
  if (driver != NULL)
    read_driver (self, driver,
                 look_up (node, prefix, "file") != NULL ||
                     look_up (node, prefix, "file.driver") != NULL);
  if (group != NULL)
    take (self, "limits", describe_option_limits (kp_qemu_args_find (args, "object", "id", group)));
}

/* Nodes rest on each other, by name or nested: a throttle, say, on a format on a file. */
static void
read_nodes (KpDiskSettings *self, const KpQemuArgs *args, KpQemuOption *device, KpQemuOption *node)
{
  g_autoptr (GString) prefix = g_string_new (NULL);
  const char *write_cache = look_up (device, "", "write-cache");
  const gboolean writes_through = write_cache != NULL && !is_on (write_cache);
  const char *direct = NULL, *no_flush = NULL;

  for (guint i = 0; i < MAX_NODES && node != NULL; i++) {
    const char *child = look_up (node, prefix->str, "file");

    read_node (self, args, node, prefix->str);
    direct = direct != NULL ? direct : look_up (node, prefix->str, "cache.direct");
    no_flush = no_flush != NULL ? no_flush : look_up (node, prefix->str, "cache.no-flush");
    read_scheme (self, child);
    g_string_append (prefix, "file.");
    if (child != NULL && kp_qemu_args_find (args, "blockdev", "node-name", child) != NULL) {
      node = kp_qemu_args_find (args, "blockdev", "node-name", child);
      g_string_truncate (prefix, 0);
    }
  }
  if (is_on (direct))
    set (self, "cache", writes_through ? "directsync" : "none");
  else if (direct != NULL || write_cache != NULL)
    set (self, "cache",
         is_on (no_flush) ? "unsafe"
         : writes_through ? "writethrough"
                          : "writeback");
}

/* A SCSI bus is called "ID.0", and a PCI bus "ID". Returns: (transfer none) (nullable) */
static KpQemuOption *
find_parent (const KpQemuArgs *args, KpQemuOption *device, gboolean is_scsi)
{
  const char *bus = look_up (device, "", "bus");
  g_autofree char *id = g_strdup (bus != NULL ? bus : "");

  if (is_scsi && strrchr (id, '.') != NULL)
    *strrchr (id, '.') = '\0';
  if (is_scsi && bus == NULL)
    return kp_qemu_args_find (args, "device", "driver", "virtio-scsi-pci");
  return kp_qemu_args_find (args, "device", "id", id);
}

static void
read_option_slots (KpDiskAddress *address, const KpQemuArgs *args, KpQemuOption *device)
{
  for (guint i = 0; i < MAX_BRIDGES && device != NULL; i++) {
    KpQemuOption *parent = find_parent (args, device, FALSE);
    const char *slot = look_up (device, "", "addr");
    const char *dot = slot != NULL ? strchr (slot, '.') : NULL;

    if (slot == NULL && g_strcmp0 (look_up (parent, "", "driver"), "pcie-root-port") != 0) {
      address->pci[0] = '\0';
      return;
    }
    prepend_slot (address, parse_number (slot, 16),
                  parse_number (dot != NULL ? dot + 1 : NULL, 16));
    device = parent;
  }
}

static void
read_scsi_unit (KpDiskAddress *address, KpQemuOption *device, KpQemuOption *controller)
{
  const char *model = look_up (controller, "", "driver");

  if (model != NULL && g_str_has_prefix (model, "virtio") &&
      look_up (device, "", "scsi-id") != NULL)
    g_snprintf (address->unit, sizeof address->unit, "%u:%u:%u",
                parse_number (look_up (device, "", "channel"), 0),
                parse_number (look_up (device, "", "scsi-id"), 0),
                parse_number (look_up (device, "", "lun"), 0));
}

/* Proxmox's ids are too long for a thread's name, so only their order tells its iothreads apart. */
static char *
rank_iothread (const KpQemuArgs *args, const char *own_id)
{
  const GPtrArray *objects = kp_qemu_args_list (args, "object");
  guint rank = 0, n_long = 0;

  for (guint i = 0; i < objects->len; i++) {
    const char *id = look_up (objects->pdata[i], "", "id");

    if (g_strcmp0 (look_up (objects->pdata[i], "", "qom-type"), "iothread") != 0 || id == NULL ||
        strlen (id) < KP_IOTHREAD_ID_ROOM)
      continue;
    n_long++;
    rank = g_strcmp0 (id, own_id) == 0 ? n_long : rank;
  }
  return rank > 0 ? g_strdup_printf ("%u/%u", rank, n_long) : NULL;
}

static void
read_device (KpDiskSettings *self, const KpQemuArgs *args, KpQemuOption *device, const char *driver)
{
  const gboolean is_scsi = g_str_has_prefix (driver, "scsi-");
  KpQemuOption *on_pci = is_scsi ? find_parent (args, device, TRUE) : device;
  guint index;

  set (self, "iothread", look_up (on_pci, "", "iothread"));
  set (self, "iothread",
       look_up (on_pci, "", "iothread-vq-mapping") != NULL ? KP_IOTHREAD_MAPPED : NULL);
  take (self, "iothread-rank", rank_iothread (args, look_up (on_pci, "", "iothread")));
  set (self, "queues", look_up (on_pci, "", is_scsi ? "num_queues" : "num-queues"));
  set (self, "block-size", look_up (device, "", "logical_block_size"));
  if (g_str_equal (driver, "scsi-block") || g_str_equal (driver, "scsi-generic"))
    set (self, "backend", KP_BACKEND_LUN);
  if (g_str_has_prefix (driver, "vhost-user-blk"))
    set (self, "backend", KP_BACKEND_VHOST_USER);
  self->is_drive = g_str_has_suffix (driver, "-cd") || g_str_equal (driver, "floppy");

  if (self->address.bus != KP_BUS_ATA)
    read_option_slots (&self->address, args, on_pci);
  if (is_scsi)
    read_scsi_unit (&self->address, device, on_pci);
  if (find_parent (args, device, FALSE) == NULL &&
      g_ptr_array_find ((GPtrArray *) kp_qemu_args_list (args, "device"), device, &index))
    self->rank = 1 + index;
}

static KpDiskBus
classify_bus (const char *bus)
{
  if (g_str_has_prefix (bus, "virtio") || g_str_has_prefix (bus, "vhost-user-blk"))
    return KP_BUS_VIRTIO;
  if (g_str_has_prefix (bus, "scsi"))
    return KP_BUS_SCSI;
  if (g_str_has_prefix (bus, "ide"))
    return KP_BUS_ATA;
  return g_str_has_prefix (bus, "nvme") ? KP_BUS_NVME : KP_BUS_OTHER;
}

void
kp_disk_settings_read_args (KpDiskSettings *self, const KpQemuArgs *args, KpQemuOption *device,
                            KpQemuOption *node)
{
  const char *bus = device != NULL ? look_up (device, "", "driver") : look_up (node, "", "if");
  guint index;

  set (self, "bus", bus);
  self->address.bus = classify_bus (bus != NULL ? bus : "ide");
  if (device != NULL && bus != NULL)
    read_device (self, args, device, bus);
  /* QEMU makes the devices of -drive if=virtio after all others. */
  else if (g_ptr_array_find ((GPtrArray *) kp_qemu_args_list (args, "drive"), node, &index))
    self->rank = 1 + kp_qemu_args_list (args, "device")->len + index;
  self->is_drive |=
      g_strcmp0 (look_up (node, "", "media"), "cdrom") == 0 || g_strcmp0 (bus, "floppy") == 0;
  if (self->is_drive)
    self->address.bus = KP_BUS_OTHER;
  take (self, "limits", describe_option_limits (node));
  read_nodes (self, args, device, node);
}

static guint64
read_big_endian (const guint8 *bytes, gsize size)
{
  guint64 number = 0;

  for (gsize i = 0; i < size; i++)
    number = number << 8 | bytes[i];
  return number;
}

/* Each cluster has one entry in the tables that the metadata cache holds. */
void
kp_disk_settings_read_header (KpDiskSettings *self, GBytes *header)
{
  gsize size;
  const guint8 *bytes = g_bytes_get_data (header, &size);
  guint64 cluster_bits, entry_size;

  if (size <= VERSION_3_FEATURES_OFFSET || memcmp (bytes, "QFI\xfb", 4) != 0)
    return;
  cluster_bits = read_big_endian (bytes + CLUSTER_BITS_OFFSET, 4) % 32;
  entry_size = bytes[7] >= 3 && (bytes[VERSION_3_FEATURES_OFFSET] & HAS_SUBCLUSTERS) ? 16 : 8;
  set (self, "format", "qcow2");
  take (self, "cluster-size", g_strdup_printf ("%u", 1u << cluster_bits));
  take (self, "metadata-size",
        g_strdup_printf ("%" G_GUINT64_FORMAT,
                         (read_big_endian (bytes + SIZE_OFFSET, 8) >> cluster_bits) * entry_size));
  if (read_big_endian (bytes + CIPHER_OFFSET, 4) != 0)
    set (self, "encryption", "luks");
}
