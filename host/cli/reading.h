/* What the commands that read saved profiles share: their options, and the loading. */
#pragma once

#include "src/analysis/selection.h"

#define KP_MAX_PROFILES 2

typedef struct {
  char *format;      /* (nullable) */
  char *output_path; /* (nullable) */
  char *thread;
  KpEventKind view;
  KpFilter filter;
  GStrv paths;
  KpProfile *profiles[KP_MAX_PROFILES];
  KpSelection *selections[KP_MAX_PROFILES];
} KpReading;

typedef struct {
  guint n_profiles;
  const char *parameters;
  const char *summary;
  const char *formats;
} KpReadingSyntax;

gboolean kp_reading_parse (KpReading *self, char **argv, const KpReadingSyntax *syntax,
                           GError **error);

/* Fills in the profiles and their selections. */
gboolean kp_reading_load (KpReading *self, GError **error);

/* For the formats that have no place to say that part of a profile is missing. */
void kp_reading_warn_of_damage (const KpReading *self);

void kp_reading_clear (KpReading *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpReading, kp_reading_clear)
