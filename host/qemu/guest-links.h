/* The ways into a guest that its configuration offers. */
#pragma once

#include <sys/types.h>

#include "host/qemu/qemu-args.h"

/* Whatever the VM lacks is NULL or 0. Paths are as QEMU names them. */
typedef struct {
  char *agent_socket_path;
  char *qemu_ga_socket_path;
  guint32 vsock_cid;
  gboolean is_encrypted;
} KpGuestLinks;

/* The live XML also has the devices that were plugged in after QEMU started. */
KpGuestLinks kp_guest_links_from_xml (const char *domain_xml);
KpGuestLinks kp_guest_links_from_args (pid_t pid, const KpQemuArgs *args);

void kp_guest_links_clear (KpGuestLinks *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpGuestLinks, kp_guest_links_clear)
