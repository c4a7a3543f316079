#include "host/qemu/platform.h"

#include <string.h>

#include "host/qemu/kernel-file.h"
#include "host/qemu/proxmox.h"
#include "host/qemu/xml.h"
#include "src/base/text.h"
#include "src/profile/facts.h"

#define METADATA_OF(site) "/domain/metadata/*[starts-with(namespace-uri(), 'http://" site "')]"
#define NOVAS METADATA_OF ("openstack.org/xmlns/libvirt/nova/")

char *
kp_platform_read_saved_domain (const KpQemuArgs *args)
{
  const char *name = kp_qemu_args_get (args, "name", "guest");
  const char *uuid = kp_qemu_args_get (args, "uuid", "uuid");
  g_autofree char *file = NULL;
  g_autofree char *status = NULL;
  g_autofree char *uuid_element = NULL;
  const char *start, *end;

  if (name == NULL || uuid == NULL || strchr (name, '/') != NULL)
    return NULL;
  file = g_strconcat (name, ".xml", NULL);
  status = kp_kernel_file_read ("/run/libvirt/qemu", file);
  uuid_element = g_strconcat ("<uuid>", uuid, "</uuid>", NULL);
  start = status != NULL ? strstr (status, "<domain ") : NULL;
  end = start != NULL ? g_strrstr (start, "</domain>") : NULL;
  if (end == NULL || strstr (start, uuid_element) == NULL)
    return NULL;
  return g_strndup (start, end - start + strlen ("</domain>"));
}

static const char *
keep_from_xml (const KpXml *xml, const char *path, GStringChunk *strings)
{
  g_autofree char *value = kp_xml_get (xml, "%s", path);

  return kp_text_keep (strings, value);
}

static gboolean
has_element (const KpXml *xml, const char *path)
{
  g_autofree char *name = kp_xml_get (xml, "name(%s)", path);

  return name != NULL;
}

/* Vendors put their own names around the platform's. */
static gboolean
has_brand (const KpQemuArgs *args, const char *key, const char *brand)
{
  const char *value = kp_qemu_args_get (args, "smbios", key);

  return value != NULL && strstr (value, brand) != NULL;
}

/* A cluster can change its brand altogether, but not the folders of its pods. */
static gboolean
is_kubevirts (const KpQemuArgs *args, const KpXml *xml)
{
  for (const char *const *word = kp_qemu_args_get_words (args); *word != NULL; word++)
    if (strstr (*word, "/var/run/kubevirt") != NULL)
      return TRUE;
  return has_brand (args, "manufacturer", "KubeVirt") ||
         has_element (xml, METADATA_OF ("kubevirt.io"));
}

/* A VM can be renamed while it runs. */
static KpPlatformEntry
describe_proxmox (const char *id, GStringChunk *strings)
{
  g_autoptr (KpProxmoxConfig) config = kp_proxmox_config_read (id);

  return (KpPlatformEntry){ { KP_PLATFORM_PROXMOX, kp_text_keep (strings, id) },
                            kp_text_keep (strings, kp_proxmox_config_get (config, "name")),
                            kp_text_keep (strings, kp_proxmox_config_get (config, "affinity")) };
}

static KpPlatformEntry
describe_openstack (const KpQemuArgs *args, const KpXml *xml, GStringChunk *strings)
{
  return (KpPlatformEntry){
    { KP_PLATFORM_OPENSTACK, kp_text_keep (strings, kp_qemu_args_get (args, "uuid", "uuid")),
      keep_from_xml (xml, NOVAS "/*[local-name() = 'owner']/*[local-name() = 'project']", strings),
      keep_from_xml (xml, NOVAS "/*[local-name() = 'flavor']/@name", strings) },
    keep_from_xml (xml, NOVAS "/*[local-name() = 'name']", strings),
  };
}

/* Its domain is called NAMESPACE_NAME, and Kubernetes allows no underscore in either. */
static KpPlatformEntry
describe_kubevirt (const char *domain, GStringChunk *strings)
{
  const char *underscore = strchr (domain, '_');

  return (KpPlatformEntry){
    { KP_PLATFORM_KUBEVIRT,
      .owner = g_string_chunk_insert_len (strings, domain, underscore - domain) },
    kp_text_keep (strings, underscore + 1),
  };
}

KpPlatformEntry
kp_platform_identify (const KpQemuArgs *args, const char *domain_xml, GStringChunk *strings)
{
  const char *name = kp_qemu_args_get (args, "name", "guest");
  g_autofree char *proxmox_id = kp_proxmox_find_id (args);
  g_autofree char *saved_xml = domain_xml == NULL ? kp_platform_read_saved_domain (args) : NULL;
  g_autoptr (KpXml) xml = kp_xml_parse (domain_xml != NULL ? domain_xml : saved_xml);

  if (proxmox_id != NULL)
    return describe_proxmox (proxmox_id, strings);
  if (has_element (xml, NOVAS) || has_brand (args, "product", "OpenStack"))
    return describe_openstack (args, xml, strings);
  if (name != NULL && strchr (name, '_') != NULL && is_kubevirts (args, xml))
    return describe_kubevirt (name, strings);
  return (KpPlatformEntry){ 0 };
}

const char *
kp_platform_name_disk (const KpTenancy *tenancy, const char *id)
{
  const char *prefix = kp_tenancy_is_on (tenancy, KP_PLATFORM_PROXMOX)    ? "drive-"
                       : kp_tenancy_is_on (tenancy, KP_PLATFORM_KUBEVIRT) ? "ua-"
                                                                          : "";

  return g_str_has_prefix (id, prefix) ? id + strlen (prefix) : id;
}
