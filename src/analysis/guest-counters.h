/* What a guest's kernel counted of itself, over a selection's time. */
#pragma once

#include "src/analysis/selection.h"
#include "src/profile/guest-counters.h"

/* A limit that it didn't have is 0. Of one that changed, it has the one that cost most. */
typedef struct {
  const char *path;
  guint64 quota_ns_per_s;
  guint64 n_throttlings;
  guint64 throttled_ns; /* Summed over the vCPUs. */
  guint64 limit_bytes;
  guint64 used_bytes; /* On average. */
  guint64 n_limit_hits;
  guint64 n_oom_kills;
} KpGuestCgroup;

typedef struct {
  const char *name;
  guint64 pid;
  guint64 time_ns; /* For which it was noted. */
  guint64 bytes;   /* A holder's, on average over that. */
} KpNotedProcess;

typedef struct {
  guint64 covered_ns;                 /* 0 if they weren't read. */
  guint64 known;                      /* A bit for each. */
  double values[KP_N_GUEST_COUNTERS]; /* A level's mean, or else the gain; pages are in bytes. */
  GArray *cgroups;                    /* KpGuestCgroup, the most harmed first. */
  GArray *noted[KP_N_NOTED_KINDS];    /* KpNotedProcess, the largest or the longest first. */
} KpGuestCounters;

/* Its strings are the profile's, and may hold any bytes. */
KpGuestCounters kp_guest_counters_measure (const KpSelection *selection);
void kp_guest_counters_clear (KpGuestCounters *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpGuestCounters, kp_guest_counters_clear)

static inline gboolean
kp_guest_counters_have (const KpGuestCounters *self, KpGuestCounter counter)
{
  return (self->known >> counter & 1) != 0;
}

/* Returns: its value as a whole number; 0 if it isn't known. */
guint64 kp_guest_counters_get (const KpGuestCounters *self, KpGuestCounter counter);

/* How much of the guest's KP_SURVEYED_* was read. */
typedef struct {
  guint64 time_ns;
  guint64 n_rounds;
} KpSurveyed;

KpSurveyed kp_selection_get_surveyed (const KpSelection *selection, const char *what);
