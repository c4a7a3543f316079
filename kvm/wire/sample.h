/* What the host saw of a guest at one moment. */
#pragma once

#include <glib.h>

typedef struct {
  gboolean in_guest; /* The tick interrupted the guest, and @ip_gva says where. */
  guint64 ip_gva;
  const guint8 *snapshot; /* (nullable): what BPF copied at that moment. */
  gsize snapshot_size;
} KpGuestSample;
