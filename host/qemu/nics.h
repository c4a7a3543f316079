/* A VM's network interfaces, as its domain or its command line describes them. */
#pragma once

#include "host/qemu/qemu-args.h"
#include "host/qemu/taps.h"

/* A vhost thread. */
typedef struct {
  guint32 tid; /* 0 if none is known. */
  guint64 taken_addresses[KP_N_WAYS];
} KpNicWorker;

/* Whatever isn't known is NULL or 0. */
typedef struct {
  char *name;
  char *model;
  char *backend;
  char *limits[KP_N_WAYS]; /* libvirt's average, peak and burst. */
  char *offloads_off;      /* The settings that turn them off. */
  guint64 mac;             /* The first byte is the lowest. */
  guint n_queues;
  KpTap tap;
  KpNicWorker workers[KP_MAX_NIC_QUEUES];
} KpNic;

void kp_nic_free (KpNic *self);

/* What QEMU has open. */
typedef struct {
  const GArray *taps;
  gboolean has_vhost;
} KpNetFiles;

/* A tap that neither source has, as one that was plugged in through QEMU's monitor, is an interface
 * too. @xml: (nullable): in place of @args.
 * Returns: (transfer full): KpNic pointers, without their workers. */
GPtrArray *kp_nics_find (const char *xml, const KpQemuArgs *args, KpNetFiles files);
