#include "src/profile/tenancy.h"

#include "src/profile/facts.h"

KpTenancy
kp_tenancy_from_profile (const KpProfile *profile)
{
  return (KpTenancy){
    kp_profile_get_fact (profile, KP_FACT_PLATFORM),
    kp_profile_get_fact (profile, KP_FACT_PLATFORM_ID),
    kp_profile_get_fact (profile, KP_FACT_OWNER),
    kp_profile_get_fact (profile, KP_FACT_FLAVOR),
  };
}

gboolean
kp_tenancy_is_on (const KpTenancy *self, const char *platform)
{
  return g_strcmp0 (self->platform, platform) == 0;
}

char *
kp_tenancy_describe (const KpTenancy *self)
{
  const gboolean is_server = kp_tenancy_is_on (self, KP_PLATFORM_OPENSTACK);
  GString *text;

  if (self->platform == NULL)
    return NULL;
  text = g_string_new (self->platform);
  g_string_append (text, is_server ? " server" : " VM");
  if (self->id != NULL)
    g_string_append_printf (text, " %s", self->id);
  if (self->owner != NULL)
    g_string_append_printf (text, " in %s %s", is_server ? "project" : "namespace", self->owner);
  if (self->flavor != NULL)
    g_string_append_printf (text, ", with flavor %s", self->flavor);
  return g_string_free (text, FALSE);
}

char *
kp_tenancy_label (const KpTenancy *self, const char *name)
{
  if (kp_tenancy_is_on (self, KP_PLATFORM_PROXMOX))
    return g_strdup_printf ("%s (%s)", self->id, name);
  return self->owner != NULL ? g_strjoin ("/", self->owner, name, NULL) : g_strdup (name);
}

gboolean
kp_proxmox_is_disk_name (const char *name)
{
  return g_regex_match_simple ("^(ide|sata|scsi|virtio)[0-9]+\\z", name, G_REGEX_RAW, 0);
}
