#include "host/qemu/proxmox.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "host/qemu/kernel-file.h"
#include "src/profile/facts.h"
#include "src/profile/tenancy.h"

#define MIB (1 << 20)

struct _KpProxmoxConfig {
  GStrv lines;     /* Each is cut short at the end of its key. */
  GPtrArray *keys; /* Those of @lines that are options. */
};

/* Only Proxmox's own build of QEMU has -id, so the pid file is the surer sign. */
char *
kp_proxmox_find_id (const KpQemuArgs *args)
{
  const char *path = kp_qemu_args_get (args, "pidfile", "pidfile");
  const char *file = path != NULL ? strrchr (path, '/') : NULL;

  if (file == NULL ||
      !g_regex_match_simple ("^(/var)?/run/qemu-server/[0-9]+\\.pid\\z", path, G_REGEX_RAW, 0))
    return NULL;
  return g_strndup (file + 1, strcspn (file + 1, "."));
}

KpProxmoxConfig *
kp_proxmox_config_parse (const char *text)
{
  KpProxmoxConfig *self = g_new (KpProxmoxConfig, 1);

  *self = (KpProxmoxConfig){ g_strsplit (text, "\n", -1), g_ptr_array_new () };
  for (char **line = self->lines; *line != NULL && (*line)[0] != '['; line++) {
    char *colon = strchr (*line, ':');

    if (colon == NULL || (*line)[0] == '#')
      continue;
    *colon = '\0';
    g_strstrip (colon + 1);
    g_ptr_array_add (self->keys, *line);
  }
  return self;
}

KpProxmoxConfig *
kp_proxmox_config_read (const char *id)
{
  g_autofree char *file = g_strconcat (id, ".conf", NULL);
  g_autofree char *text = kp_kernel_file_read (KP_PROXMOX_CONFIGS, file);

  return kp_proxmox_config_parse (text != NULL ? text : "");
}

void
kp_proxmox_config_free (KpProxmoxConfig *self)
{
  if (self == NULL)
    return;
  g_ptr_array_unref (self->keys);
  g_strfreev (self->lines);
  g_free (self);
}

const char *
kp_proxmox_config_get (const KpProxmoxConfig *self, const char *key)
{
  guint index;

  if (!g_ptr_array_find_with_equal_func (self->keys, key, g_str_equal, &index))
    return NULL;
  return (const char *) self->keys->pdata[index] + strlen (key) + 1;
}

GPtrArray *
kp_proxmox_config_list_disks (const KpProxmoxConfig *self)
{
  GPtrArray *disks = g_ptr_array_new ();

  for (guint i = 0; i < self->keys->len; i++)
    if (kp_proxmox_is_disk_name (self->keys->pdata[i]) &&
        strstr (kp_proxmox_config_get (self, self->keys->pdata[i]), ",media=cdrom") == NULL)
      g_ptr_array_add (disks, self->keys->pdata[i]);
  return disks;
}

/* A volume that isn't raw has its format at the end of its name. */
const char *
kp_proxmox_config_get_format (const KpProxmoxConfig *self, const char *disk)
{
  const char *options = kp_proxmox_config_get (self, disk);

  if (g_regex_match_simple ("(\\.|,format=)qcow2(,|$)", options, G_REGEX_RAW, 0))
    return "qcow2";
  return g_regex_match_simple ("(\\.|,format=)vmdk(,|$)", options, G_REGEX_RAW, 0) ? "vmdk" : "raw";
}

static gboolean
leads_to (const char *pattern, const char *path)
{
  gboolean is_found = FALSE;
  glob_t links = { 0 };

  glob (pattern, GLOB_BRACE, NULL, &links);
  for (gsize i = 0; i < links.gl_pathc && !is_found; i++) {
    g_autofree char *target = realpath (links.gl_pathv[i], NULL);

    is_found = g_strcmp0 (target, path) == 0;
  }
  globfree (&links);
  return is_found;
}

/* A volume is a path, or STORAGE:NAME. A storage of files keeps it under that name, and LVM, ZFS
 * and Ceph's kernel client each make a link of that name. */
gboolean
kp_proxmox_config_has_volume_at (const KpProxmoxConfig *self, const char *disk, const char *path)
{
  const char *options = kp_proxmox_config_get (self, disk);
  g_autofree char *volume = g_strndup (options, strcspn (options, ","));
  g_autofree char *name = NULL;
  g_autofree char *file = g_path_get_basename (path);
  g_autofree char *links = NULL;

  if (volume[0] == '/')
    return leads_to (volume, path);
  name = g_path_get_basename (g_strdelimit (volume, ":", '/'));
  links = g_strconcat ("/dev/{*,zvol/*,zvol/*/*,rbd-pve/*/*}/", name, NULL);
  return g_str_equal (file, name) || (g_str_has_prefix (path, "/dev/") && leads_to (links, path));
}

/* @limit: such as "throttling.bps-read-max=1048576", which is "mbps_rd_max=1" to Proxmox. */
static void
append_respelled (GString *limits, const char *limit)
{
  g_autoptr (GString) key = g_string_new_len (limit, (gssize) strcspn (limit, "="));
  const char *value = limit + key->len + 1;
  char number[G_ASCII_DTOSTR_BUF_SIZE];

  if (limit[key->len] == '\0')
    return;
  g_string_replace (key, "throttling.", "", 1);
  g_string_replace (key, "limits.", "", 1);
  g_string_replace (key, "-total", "", 1);
  g_string_replace (key, "-read", "_rd", 1);
  g_string_replace (key, "-write", "_wr", 1);
  g_string_replace (key, "-", "_", 0);
  if (g_str_has_prefix (key->str, "bps") && !g_str_has_suffix (key->str, "length")) {
    g_string_prepend_c (key, 'm');
    value = g_ascii_dtostr (number, sizeof number, g_ascii_strtod (value, NULL) / MIB);
  }
  g_string_append_printf (limits, ",%s=%s", key->str, value);
}

/* @options: (nullable): the disk's, in the configuration. */
static char *
describe_limits (const char *options, const char *on_command_line)
{
  g_auto (GStrv) items = g_strsplit (options != NULL           ? options
                                     : on_command_line != NULL ? on_command_line
                                                               : "",
                                     ",", -1);
  g_autoptr (GString) limits = g_string_new (NULL);

  for (char **item = items; *item != NULL; item++)
    if (options == NULL)
      append_respelled (limits, *item);
    else if (g_regex_match_simple ("^(m?bps|iops)[a-z_]*=", *item, G_REGEX_RAW, 0))
      g_string_append_printf (limits, ",%s", *item);
  return limits->len > 0 ? g_strdup (limits->str + 1) : NULL;
}

/* Returns: (transfer none) (nullable): as the option scsihw spells it. */
static const char *
name_controller (const KpProxmoxConfig *config, const KpQemuArgs *args, const char *disk)
{
  const char *chosen = kp_proxmox_config_get (config, "scsihw");
  g_autofree char *own_id = g_strconcat ("virtio", disk, NULL);
  KpQemuOption *shared = kp_qemu_args_find (args, "device", "id", "scsihw0");

  if (chosen != NULL)
    return chosen;
  if (kp_qemu_args_find (args, "device", "id", own_id) != NULL)
    return KP_PROXMOX_SINGLE_SCSI;
  return shared != NULL ? g_hash_table_lookup (shared, "driver") : NULL;
}

/* Returns: (transfer full) (nullable). @key: between its comma and its equals sign. */
static char *
copy_option (const char *options, const char *key)
{
  const char *found = strstr (options, key);

  return found != NULL ? g_strndup (found + strlen (key), strcspn (found + strlen (key), ","))
                       : NULL;
}

static void
describe_plugged_disk (const char *disk, const char *options, KpDiskSettings *settings)
{
  const gboolean is_scsi = g_str_has_prefix (disk, "scsi");
  const gboolean has_iothread =
      strstr (options, ",iothread=1") != NULL &&
      (!is_scsi ||
       g_strcmp0 (kp_disk_settings_get (settings, "controller"), KP_PROXMOX_SINGLE_SCSI) == 0);

  settings->address.bus = is_scsi ? KP_BUS_SCSI : KP_BUS_VIRTIO;
  kp_disk_settings_replace (settings, "bus", g_strdup (is_scsi ? "scsi-hd" : "virtio-blk-pci"));
  kp_disk_settings_replace (settings, "aio", copy_option (options, ",aio="));
  kp_disk_settings_replace (settings, "cache",
                            strstr (options, ",cache=") != NULL ? copy_option (options, ",cache=")
                                                                : g_strdup ("none"));
  if (has_iothread)
    kp_disk_settings_replace (settings, "iothread",
                              g_strconcat ("iothread-", is_scsi ? "virtio" : "", disk, NULL));
}

void
kp_proxmox_describe_disk (const KpProxmoxConfig *config, const KpQemuArgs *args, const char *disk,
                          KpDiskSettings *settings)
{
  const char *options = kp_proxmox_config_get (config, disk);

  if (!kp_proxmox_is_disk_name (disk))
    return;
  kp_disk_settings_replace (settings, "limits",
                            describe_limits (options, kp_disk_settings_get (settings, "limits")));
  if (g_str_has_prefix (disk, "scsi"))
    kp_disk_settings_replace (settings, "controller",
                              g_strdup (name_controller (config, args, disk)));
  if (options != NULL && kp_disk_settings_get (settings, "bus") == NULL)
    describe_plugged_disk (disk, options, settings);
}
