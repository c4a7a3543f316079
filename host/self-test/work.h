/* Has the self-test's VM do known work, and records it. */
#pragma once

#include "host/self-test/guest/abi.h"
#include "src/analysis/selection.h"

/* The guest's own timing, with and without a recording. */
typedef struct {
  guint64 bare_ns;
  guint64 recorded_ns;
} KpTimings;

typedef struct {
  char *qemu_version;
  KpProfile *profile;
  KpSelection *selection;     /* All of it. */
  guint64 amounts[KP_N_JOBS]; /* Of each job, while it was recorded. */
  guint64 halted_ns;
  KpTimings exit;
  KpTimings interruptions; /* Within each period between two samples. */
} KpKnownWork;

/* Fails without root, QEMU or KVM. */
gboolean kp_known_work_check_host (GError **error);

gboolean kp_known_work_do (KpKnownWork *self, GError **error);
void kp_known_work_clear (KpKnownWork *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpKnownWork, kp_known_work_clear)
