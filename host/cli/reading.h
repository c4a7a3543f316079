/* What the commands that read saved profiles share: their options, the loading and the output. */
#pragma once

#include "host/cli/options.h"
#include "src/analysis/selection.h"
#include "src/archive/archive.h"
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
  KpArchive *archives[KP_MAX_PROFILES]; /* For the files that are archives. */
  KpProfile *profiles[KP_MAX_PROFILES];
  KpNames *names[KP_MAX_PROFILES]; /* Until they are applied. */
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

/* For a command with options of its own: those that say how a file is loaded, and a check of the
 * paths that it has parsed. */
#define KP_READING_OPTIONS(self)                                                                   \
  { "event", 0, 0, KP_OPTION_ARG_TEXT, &(self)->event, "Only this event of a perf.data", "NAME" }, \
  {                                                                                                \
    "guest-debuginfod", 0, 0, G_OPTION_ARG_NONE, &(self)->symbols.downloads_for_guests,            \
        "Fetch the guest's debug files too, by their build IDs"                                    \
  }

gboolean kp_reading_check_files (KpReading *self, const KpReadingSyntax *syntax, GError **error);

/* For the formats that only a program can read. */
gboolean kp_reading_check_not_terminal (const KpReading *self, GError **error);

/* Makes a command's result, once the origins, the profiles and their selections are filled in. */
typedef gboolean (*KpReadingFunc) (const KpReading *self, gconstpointer data, GString *out,
                                   GError **error);

/* Loads the profiles, and writes what @func makes of them. With privileges, all that is parsed is
 * parsed in a child that has given them up, and @func runs there. */
gboolean kp_reading_run (KpReading *self, KpDetail detail, const KpResultKind *kind,
                         KpReadingFunc func, gconstpointer data, GError **error);

/* The same for a command that loads the files itself, if at all. Returns: its result. */
typedef GBytes *(*KpReadingFilesFunc) (KpReading *self, gconstpointer data, GError **error);
gboolean kp_reading_run_on_files (KpReading *self, const KpResultKind *kind,
                                  KpReadingFilesFunc func, gconstpointer data, GError **error);

/* Loads file @i anew, and finds its names without applying them. @event: (nullable) */
gboolean kp_reading_load (KpReading *self, guint i, const char *event, GError **error);

/* For the formats that have no place to say that part of a profile is missing, or a file unused. */
void kp_reading_warn_of_gaps (const KpReading *self);

void kp_reading_clear (KpReading *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (KpReading, kp_reading_clear)
