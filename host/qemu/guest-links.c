#include "host/qemu/guest-links.h"

#include <string.h>

#include "host/qemu/proc.h"
#include "host/qemu/xml.h"
#include "kvm/wire/qemu-ga.h"
#include "src/protocol/protocol.h"

static guint32
parse_cid (const char *text)
{
  return text != NULL ? g_ascii_strtoull (text, NULL, 10) : 0;
}

static char *
find_xml_channel (const KpXml *xml, const char *name)
{
  return kp_xml_get (
      xml, "/domain/devices/channel[@type='unix' and target/@name='%s']/source/@path", name);
}

KpGuestLinks
kp_guest_links_from_xml (const char *domain_xml)
{
  g_autoptr (KpXml) xml = kp_xml_parse (domain_xml);
  g_autofree char *cid = kp_xml_get (xml, "/domain/devices/vsock/cid/@address");
  g_autofree char *security = kp_xml_get (xml, "/domain/launchSecurity/@type");

  return (KpGuestLinks){ find_xml_channel (xml, KP_AGENT_PORT_NAME),
                         find_xml_channel (xml, KP_QEMU_GA_PORT_NAME), parse_cid (cid),
                         security != NULL };
}

/* Returns: (transfer full) (nullable): the path of the socket that @pid has as @fd. */
static char *
find_bound_path (pid_t pid, const char *sockets, const char *fd)
{
  g_autofree char *name = g_strconcat ("fd/", fd, NULL);
  g_autofree char *link = kp_proc_read_link (pid, name);
  g_autofree char *inode = NULL;
  const char *path;

  if (link == NULL || !g_str_has_prefix (link, "socket:["))
    return NULL;
  inode = g_strdup_printf (" %" G_GUINT64_FORMAT " ",
                           g_ascii_strtoull (strchr (link, '[') + 1, NULL, 10));
  path = strstr (sockets, inode);
  if (path == NULL)
    return NULL;
  path += strlen (inode);
  return g_strndup (path, strcspn (path, "\n"));
}

/* A process can rewrite its command line, so only a socket that it holds is believed. */
static gboolean
holds_socket (pid_t pid, const char *sockets, const char *path)
{
  g_autoptr (GArray) fds = kp_proc_list_fds (pid);

  for (guint i = 0; i < fds->len; i++) {
    g_autofree char *fd = g_strdup_printf ("%d", g_array_index (fds, int, i));
    g_autofree char *bound_path = find_bound_path (pid, sockets, fd);

    if (g_strcmp0 (bound_path, path) == 0)
      return TRUE;
  }
  return FALSE;
}

static char *
find_args_channel (pid_t pid, const KpQemuArgs *args, const char *name)
{
  KpQemuOption *port = kp_qemu_args_find (args, "device", "name", name);
  KpQemuOption *chardev = NULL;
  g_autofree char *sockets = NULL;
  const char *path;

  if (port != NULL)
    chardev = kp_qemu_args_find (args, "chardev", "id", g_hash_table_lookup (port, "chardev"));
  if (chardev == NULL || g_strcmp0 (g_hash_table_lookup (chardev, "backend"), "socket") != 0)
    return NULL;
  sockets = kp_proc_read (pid, "net/unix");
  if (sockets == NULL)
    return NULL;
  /* libvirt binds the socket itself and hands QEMU only the descriptor. */
  if (g_hash_table_contains (chardev, "fd"))
    return find_bound_path (pid, sockets, g_hash_table_lookup (chardev, "fd"));
  path = g_hash_table_lookup (chardev, "path");
  return path != NULL && holds_socket (pid, sockets, path) ? g_strdup (path) : NULL;
}

KpGuestLinks
kp_guest_links_from_args (pid_t pid, const KpQemuArgs *args)
{
  return (KpGuestLinks){
    find_args_channel (pid, args, KP_AGENT_PORT_NAME),
    find_args_channel (pid, args, KP_QEMU_GA_PORT_NAME),
    parse_cid (kp_qemu_args_get (args, "device", "guest-cid")),
    kp_qemu_args_get (args, "machine", "confidential-guest-support") != NULL ||
        kp_qemu_args_get (args, "machine", "memory-encryption") != NULL,
  };
}

void
kp_guest_links_clear (KpGuestLinks *self)
{
  g_clear_pointer (&self->agent_socket_path, g_free);
  g_clear_pointer (&self->qemu_ga_socket_path, g_free);
}
