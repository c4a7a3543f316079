/* Tells which platform runs a QEMU, and what that platform calls the VM. No platform's service is
 * asked: all comes from the command line, and from files on this host. */
#pragma once

#include "host/qemu/qemu-args.h"
#include "src/profile/tenancy.h"

typedef struct {
  KpTenancy tenancy;
  const char *name;     /* (nullable): if the platform has one for it. */
  const char *affinity; /* (nullable): the host's CPUs that Proxmox confines it to. */
} KpPlatformEntry;

/* @domain_xml: (nullable). Returns: what lasts as long as @strings. */
KpPlatformEntry kp_platform_identify (const KpQemuArgs *args, const char *domain_xml,
                                      GStringChunk *strings);

/* libvirt keeps each running domain's XML in a file, which a libvirt in a container shares with the
 * host. Only root may read it. Returns: (transfer full) (nullable) */
char *kp_platform_read_saved_domain (const KpQemuArgs *args);

/* @id: that of the disk's -drive or -device. Returns: (transfer none): the platform's name for it.
 */
const char *kp_platform_name_disk (const KpTenancy *tenancy, const char *id);
