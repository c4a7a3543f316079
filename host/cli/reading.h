/* What the commands that read saved profiles share: their options, the loading and the output. */
#pragma once

#include "src/analysis/selection.h"
#include "src/naming/resolve.h"
#include "src/perfdata/file.h"
#include "src/report/report.h"

#define KP_MAX_PROFILES 2

typedef struct {
  char *format;      /* (nullable) */
  char *output_path; /* (nullable) */
  char *thread;
  char *disk;
  char *process;
  char *event;
  char *function;
  KpResolveDepth depth;
  KpDetail detail;
  KpSymbolPaths symbols;
  KpEventKind view;
  KpFilter filters[KP_MAX_PROFILES]; /* They differ only in their time. */
  GStrv paths;
  KpSymbolOrigins *origins;
  KpPerfData files[KP_MAX_PROFILES];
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

/* Makes a command's result, once the origins, the profiles and their selections are filled in. */
typedef gboolean (*KpReadingFunc) (const KpReading *self, gconstpointer data, GString *out,
                                   GError **error);

/* Loads the profiles, and writes what @func makes of them. With privileges, all that is parsed is
 * parsed in a child that has given them up, and @func runs there. */
gboolean kp_reading_run (KpReading *self, KpDetail detail, const KpResultKind *kind,
                         KpReadingFunc func, gconstpointer data, GError **error);

/* For the formats that have no place to say that part of a profile is missing, or a file unused. */
void kp_reading_warn_of_gaps (const KpReading *self);

void kp_reading_clear (KpReading *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpReading, kp_reading_clear)
