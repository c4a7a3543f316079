/* What the commands that read saved profiles share: their options, and the loading. */
#pragma once

#include "src/analysis/selection.h"
#include "src/naming/resolve.h"
#include "src/profile/fold.h"

#define KP_MAX_PROFILES 2

typedef struct {
  char *format;      /* (nullable) */
  char *output_path; /* (nullable) */
  char *thread;
  char *event;
  char *function;
  KpResolveDepth depth;
  KpDetail detail;
  KpSymbolPaths symbols;
  KpEventKind view;
  KpFilter filter;
  GStrv paths;
  KpSymbolOrigins *origins;
  KpProfile *profiles[KP_MAX_PROFILES];
  KpSelection *selections[KP_MAX_PROFILES];
} KpReading;

typedef struct {
  guint n_profiles;
  const char *parameters;
  const char *summary;
  const char *formats;
  gboolean takes_function; /* After the profiles. */
} KpReadingSyntax;

gboolean kp_reading_parse (KpReading *self, char **argv, const KpReadingSyntax *syntax,
                           GError **error);

/* For the formats that only a program can read. */
gboolean kp_reading_check_not_terminal (const KpReading *self, GError **error);

/* Fills in the origins, the profiles and their selections. */
gboolean kp_reading_load (KpReading *self, KpDetail detail, GError **error);

/* For the formats that have no place to say that part of a profile is missing, or a file unused. */
void kp_reading_warn_of_gaps (const KpReading *self);

void kp_reading_clear (KpReading *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpReading, kp_reading_clear)
