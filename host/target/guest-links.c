#include "host/target/guest-links.h"

#include <string.h>
#include <sys/stat.h>

#include "host/target/proc.h"
#include "host/target/xml.h"

#define AGENT_CHANNEL "org.kvmprof.agent.0"
#define QEMU_GA_CHANNEL "org.qemu.guest_agent.0"

/* Returns: (transfer full) (nullable): our way to what @pid, maybe in a container, calls @path. */
static char *
reach_path (pid_t pid, const char *path)
{
  g_autofree char *theirs = NULL;
  struct stat our_file, their_file;

  if (path == NULL)
    return NULL;
  theirs = g_strdup_printf ("/proc/%d/%s%s", pid, path[0] == '/' ? "root" : "cwd/", path);
  if (stat (theirs, &their_file) != 0 ||
      (stat (path, &our_file) == 0 && our_file.st_dev == their_file.st_dev &&
       our_file.st_ino == their_file.st_ino))
    return g_strdup (path);
  return g_steal_pointer (&theirs);
}

static guint32
parse_cid (const char *text)
{
  return text != NULL ? g_ascii_strtoull (text, NULL, 10) : 0;
}

static char *
find_xml_channel (pid_t pid, const KpXml *xml, const char *name)
{
  g_autofree char *path = kp_xml_get (
      xml, "/domain/devices/channel[@type='unix' and target/@name='%s']/source/@path", name);

  return reach_path (pid, path);
}

KpGuestLinks
kp_guest_links_from_xml (pid_t pid, const char *domain_xml)
{
  g_autoptr (KpXml) xml = kp_xml_parse (domain_xml);
  g_autofree char *cid = kp_xml_get (xml, "/domain/devices/vsock/cid/@address");
  g_autofree char *security = kp_xml_get (xml, "/domain/launchSecurity/@type");

  return (KpGuestLinks){ find_xml_channel (pid, xml, AGENT_CHANNEL),
                         find_xml_channel (pid, xml, QEMU_GA_CHANNEL), parse_cid (cid),
                         security != NULL };
}

/* libvirt binds the socket itself and hands QEMU only the descriptor. */
static char *
find_bound_path (pid_t pid, const char *fd)
{
  g_autofree char *name = g_strconcat ("fd/", fd, NULL);
  g_autofree char *link = kp_proc_read_link (pid, name);
  g_autofree char *sockets = kp_proc_read (pid, "net/unix");
  g_autofree char *inode_and_root = NULL;
  const char *path;

  if (link == NULL || sockets == NULL || !g_str_has_prefix (link, "socket:["))
    return NULL;
  inode_and_root = g_strdup_printf (" %" G_GUINT64_FORMAT " /",
                                    g_ascii_strtoull (strchr (link, '[') + 1, NULL, 10));
  path = strstr (sockets, inode_and_root);
  if (path == NULL)
    return NULL;
  path = strchr (path, '/');
  return g_strndup (path, strcspn (path, "\n"));
}

static char *
find_args_channel (pid_t pid, const KpQemuArgs *args, const char *name)
{
  KpQemuOption *port = kp_qemu_args_find (args, "device", "name", name);
  KpQemuOption *chardev = NULL;
  g_autofree char *bound_path = NULL;

  if (port != NULL)
    chardev = kp_qemu_args_find (args, "chardev", "id", g_hash_table_lookup (port, "chardev"));
  if (chardev == NULL || g_strcmp0 (g_hash_table_lookup (chardev, "backend"), "socket") != 0)
    return NULL;
  if (!g_hash_table_contains (chardev, "fd"))
    return reach_path (pid, g_hash_table_lookup (chardev, "path"));
  bound_path = find_bound_path (pid, g_hash_table_lookup (chardev, "fd"));
  return reach_path (pid, bound_path);
}

KpGuestLinks
kp_guest_links_from_args (pid_t pid, const KpQemuArgs *args)
{
  return (KpGuestLinks){
    find_args_channel (pid, args, AGENT_CHANNEL),
    find_args_channel (pid, args, QEMU_GA_CHANNEL),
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
