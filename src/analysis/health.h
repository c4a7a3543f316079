/* How far a profile can be trusted: how many of its stacks are whole. */
#pragma once

#include "src/analysis/selection.h"

/* Below this, one sample is over a percent of the profile. */
#define KP_FEW_SAMPLES 100

typedef enum {
  KP_STACKS_BOTH,
  KP_STACKS_HOST,       /* The host's part of every stack that has one. */
  KP_STACKS_GUEST,      /* Likewise the guest kernel's, */
  KP_STACKS_GUEST_USER, /* and that of the guest's program. */
} KpStackSide;

typedef struct {
  const char *reason; /* A stack end's id. */
  guint64 count;
} KpCutCount;

typedef struct {
  guint64 n_stacks;
  guint64 n_whole;
  GArray *cuts;       /* KpCutCount, commonest first. A stack counts under its outermost cut. */
  guint64 untaken_ns; /* With no stack at all. That time may belong to no counted wait. */
} KpHealth;

KpHealth kp_health_measure (const KpSelection *selection, KpEventKind view, KpStackSide side);
void kp_health_clear (KpHealth *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpHealth, kp_health_clear)

/* Whether @stack only stands in for time that was counted without one. */
gboolean kp_health_is_untaken (const KpSelection *selection, KpStackId stack);
