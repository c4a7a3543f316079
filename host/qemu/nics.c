#include "host/qemu/nics.h"

#include <netinet/ether.h>
#include <string.h>

#include "host/qemu/xml.h"
#include "src/profile/facts.h"

/* QEMU counts up from 52:54:00:12:34:56, for the devices that are given no address. */
#define FIRST_DEFAULT_MAC 0x563412005452ull
#define MAC_STEP (1ull << 40)

#define VIRTIO "virtio"

typedef struct {
  KpNetFiles files;
  gboolean is_claimed[KP_MAX_NICS];
  GPtrArray *nics;
  GPtrArray *tapless; /* Those that have a tap which nothing names. */
} Search;

void
kp_nic_free (KpNic *self)
{
  if (self == NULL)
    return;
  g_free (self->name);
  g_free (self->model);
  g_free (self->backend);
  g_free (self->limits[KP_RX]);
  g_free (self->limits[KP_TX]);
  g_free (self->offloads_off);
  g_free (self);
}

static KpNic *
add_nic (Search *self, const char *name, const char *mac_text)
{
  KpNic *nic = g_new0 (KpNic, 1);
  struct ether_addr mac;

  nic->name = name != NULL ? g_strdup (name) : g_strdup_printf ("net%u", self->nics->len);
  if (mac_text != NULL && ether_aton_r (mac_text, &mac) != NULL)
    for (guint i = 0; i < ETH_ALEN; i++)
      nic->mac |= (guint64) mac.ether_addr_octet[i] << 8 * i;
  g_ptr_array_add (self->nics, nic);
  return nic;
}

/* @name: (nullable). @fd: its first descriptor, or -1. With neither, the first that is left. */
static gboolean
claim_tap (Search *self, KpNic *nic, const char *name, int fd)
{
  for (guint i = 0; i < self->files.taps->len; i++) {
    const KpTap *tap = &g_array_index (self->files.taps, KpTap, i);

    if (!self->is_claimed[i] &&
        (name != NULL ? g_str_equal (tap->name, name) : fd < 0 || tap->fds[0] == fd)) {
      self->is_claimed[i] = TRUE;
      nic->tap = *tap;
      nic->n_queues = tap->n_queues;
      return TRUE;
    }
  }
  return FALSE;
}

static const char *
name_tap_backend (const Search *self, const KpNic *nic, gboolean wants_vhost)
{
  return wants_vhost && self->files.has_vhost && nic->model != NULL &&
                 g_str_has_prefix (nic->model, VIRTIO)
             ? KP_NIC_BY_VHOST
             : KP_NIC_BY_QEMU;
}

static void
note_offload (KpNic *nic, const char *name, const char *value)
{
  g_autofree char *earlier = NULL;

  if (g_strcmp0 (value, "off") != 0)
    return;
  earlier = g_steal_pointer (&nic->offloads_off);
  nic->offloads_off = earlier != NULL ? g_strjoin (", ", earlier, name, NULL) : g_strdup (name);
}

static void
read_xml_tuning (KpNic *nic, const KpXml *xml, const char *path)
{
  static const char *const offloads[][2] = {
    { "host", "csum" },  { "host", "gso" },   { "host", "tso4" },  { "host", "tso6" },
    { "guest", "csum" }, { "guest", "tso4" }, { "guest", "tso6" },
  };
  static const char *const ways[KP_N_WAYS] = { "inbound", "outbound" };

  for (gsize i = 0; i < G_N_ELEMENTS (offloads); i++) {
    g_autofree char *value =
        kp_xml_get (xml, "%s/driver/%s/@%s", path, offloads[i][0], offloads[i][1]);
    g_autofree char *name = g_strjoin (" ", offloads[i][0], offloads[i][1], NULL);

    note_offload (nic, name, value);
  }
  for (KpNetWay way = 0; way < KP_N_WAYS; way++) {
    g_autofree char *limit = g_strdup_printf ("%s/bandwidth/%s", path, ways[way]);
    g_autofree char *average = kp_xml_get (xml, "%s/@average", limit);
    g_autofree char *peak = kp_xml_get (xml, "%s/@peak", limit);
    g_autofree char *burst = kp_xml_get (xml, "%s/@burst", limit);

    if (average != NULL)
      nic->limits[way] =
          g_strjoin (",", average, peak != NULL ? peak : "0", burst != NULL ? burst : "0", NULL);
  }
}

static void
read_xml_interface (Search *self, const KpXml *xml, const char *path, const char *type)
{
  g_autofree char *alias = kp_xml_get (xml, "%s/alias/@name", path);
  g_autofree char *mac = kp_xml_get (xml, "%s/mac/@address", path);
  g_autofree char *tap = kp_xml_get (xml, "%s/target/@dev", path);
  g_autofree char *driver = kp_xml_get (xml, "%s/driver/@name", path);
  g_autofree char *queues = kp_xml_get (xml, "%s/driver/@queues", path);
  g_autofree char *helper = kp_xml_get (xml, "%s[@type='user']/backend/@type", path);
  KpNic *nic = add_nic (self, alias, mac);

  nic->model = kp_xml_get (xml, "%s/model/@type", path);
  nic->n_queues = queues != NULL ? g_ascii_strtoull (queues, NULL, 10) : 1;
  if (tap != NULL && claim_tap (self, nic, tap, -1))
    nic->backend = g_strdup (name_tap_backend (self, nic, g_strcmp0 (driver, "qemu") != 0));
  else
    nic->backend = g_strdup (helper != NULL                    ? helper
                             : g_str_equal (type, "vhostuser") ? "vhost-user"
                             : g_str_equal (type, "hostdev")   ? "passthrough"
                                                               : type);
  read_xml_tuning (nic, xml, path);
}

static void
read_xml (Search *self, const char *text)
{
  g_autoptr (KpXml) xml = kp_xml_parse (text);

  for (guint i = 1; i <= KP_MAX_NICS; i++) {
    g_autofree char *path = g_strdup_printf ("/domain/devices/interface[%u]", i);
    g_autofree char *type = kp_xml_get (xml, "%s/@type", path);

    if (type == NULL)
      break;
    read_xml_interface (self, xml, path, type);
  }
}

/* Returns: (nullable): the value of the first of two keys that @option has. */
static const char *
get_either (KpQemuOption *option, const char *key, const char *other)
{
  const char *value = g_hash_table_lookup (option, key);

  return value != NULL ? value : g_hash_table_lookup (option, other);
}

static void
read_backend (Search *self, KpNic *nic, KpQemuOption *backend, const char *type)
{
  const char *name = g_hash_table_lookup (backend, "ifname");
  const char *fd = get_either (backend, "fd", "fds");
  const char *vhost = g_hash_table_lookup (backend, "vhost");
  const char *queues = g_hash_table_lookup (backend, "queues");

  nic->n_queues = queues != NULL ? g_ascii_strtoull (queues, NULL, 10) : 1;
  if (g_strcmp0 (type, "tap") != 0 && g_strcmp0 (type, "bridge") != 0) {
    nic->backend = g_strdup (type);
    return;
  }
  nic->backend = g_strdup (
      name_tap_backend (self, nic,
                        vhost != NULL ? !g_str_equal (vhost, "off")
                                      : get_either (backend, "vhostfd", "vhostfds") != NULL));
  if (name != NULL || fd != NULL)
    claim_tap (self, nic, name, fd != NULL ? (int) g_ascii_strtoll (fd, NULL, 10) : -1);
  else
    g_ptr_array_add (self->tapless, nic);
}

static gboolean
has_mac (const Search *self, guint64 mac)
{
  for (guint i = 0; i < self->nics->len; i++)
    if (((const KpNic *) self->nics->pdata[i])->mac == mac)
      return TRUE;
  return FALSE;
}

static KpNic *
read_device (Search *self, KpQemuOption *device, const char *name, const char *model)
{
  static const char *const offloads[] = { "csum",       "gso",        "host_tso4", "host_tso6",
                                          "guest_csum", "guest_tso4", "guest_tso6" };
  KpNic *nic = add_nic (self, name, get_either (device, "mac", "macaddr"));

  nic->model = g_strdup (model != NULL && g_str_has_prefix (model, VIRTIO) ? VIRTIO : model);
  for (guint64 mac = FIRST_DEFAULT_MAC; nic->mac == 0; mac += MAC_STEP)
    if (!has_mac (self, mac))
      nic->mac = mac;
  for (gsize i = 0; i < G_N_ELEMENTS (offloads); i++)
    note_offload (nic, offloads[i], g_hash_table_lookup (device, offloads[i]));
  return nic;
}

/* -nic is a device and its back end in one, and -net is each of them in turn. */
static void
read_short_forms (Search *self, const KpQemuArgs *args)
{
  const GPtrArray *nics = kp_qemu_args_list (args, "nic"), *nets = kp_qemu_args_list (args, "net");
  KpQemuOption *device = kp_qemu_args_find (args, "net", "net", "nic");

  for (guint i = 0; i < MIN (nics->len, KP_MAX_NICS); i++) {
    const char *type = get_either (nics->pdata[i], "type", "nic");

    if (g_strcmp0 (type, "none") != 0)
      read_backend (self,
                    read_device (self, nics->pdata[i], g_hash_table_lookup (nics->pdata[i], "id"),
                                 g_hash_table_lookup (nics->pdata[i], "model")),
                    nics->pdata[i], type);
  }
  if (device != NULL && nets->len == 2) {
    KpQemuOption *backend = nets->pdata[nets->pdata[0] == device];

    read_backend (self, read_device (self, device, NULL, g_hash_table_lookup (device, "model")),
                  backend, g_hash_table_lookup (backend, "net"));
  }
}

static void
read_args (Search *self, const KpQemuArgs *args)
{
  const GPtrArray *devices = kp_qemu_args_list (args, "device");

  read_short_forms (self, args);
  for (guint i = 0; i < devices->len && self->nics->len < KP_MAX_NICS; i++) {
    const char *id = g_hash_table_lookup (devices->pdata[i], "netdev");
    KpQemuOption *backend = id != NULL ? kp_qemu_args_find (args, "netdev", "id", id) : NULL;

    if (backend != NULL)
      read_backend (self,
                    read_device (self, devices->pdata[i],
                                 get_either (devices->pdata[i], "id", "netdev"),
                                 g_hash_table_lookup (devices->pdata[i], "driver")),
                    backend, g_hash_table_lookup (backend, "type"));
  }

  /* With more of them, it would be a guess which has which. */
  if (self->tapless->len == 1)
    claim_tap (self, self->tapless->pdata[0], NULL, -1);
}

GPtrArray *
kp_nics_find (const char *xml, const KpQemuArgs *args, KpNetFiles files)
{
  g_autoptr (GPtrArray) tapless = g_ptr_array_new ();
  Search self = { files, .nics = g_ptr_array_new_with_free_func ((GDestroyNotify) kp_nic_free),
                  tapless };

  if (xml != NULL)
    read_xml (&self, xml);
  else
    read_args (&self, args);
  for (guint i = 0; i < files.taps->len; i++) {
    const char *name = g_array_index (files.taps, KpTap, i).name;

    if (!self.is_claimed[i])
      claim_tap (&self, add_nic (&self, name, NULL), name, -1);
  }
  return self.nics;
}
