/* A file's DWARF: which source line an address came from, and through which inlined calls. */
#pragma once

#include "src/symbols/split-files.h"

#define KP_SOURCE_MAX_LEVELS 64

typedef struct _KpSourceMap KpSourceMap;

typedef struct {
  const char *function; /* What was inlined; NULL at the outermost level. */
  const char *path;     /* (nullable) */
  guint32 line;
} KpSourceLevel;

/* Why lines or inlined calls are missing, though the file has DWARF. */
typedef struct {
  const char *cause; /* A clause about "it". */
  const char *remedy;
} KpSourceFlaw;

/* Returns: (transfer full) (nullable): the file that dwz has moved shared entries to. */
typedef KpElfFile *(*KpFindSharedDwarf) (gpointer data, const char *path, const char *build_id);

gboolean kp_elf_file_has_dwarf (const KpElfFile *file);

/* A module's sections must have been placed. @split_files: (transfer full) */
KpSourceMap *kp_source_map_new (KpElfFile *file, KpSplitFiles *split_files,
                                KpFindSharedDwarf find_shared, gpointer data);
void kp_source_map_free (KpSourceMap *self);

/* Returns: (transfer none) (nullable): the first that has been met so far. */
const KpSourceFlaw *kp_source_map_get_flaw (const KpSourceMap *self);

/* Fills @levels, outermost first; their strings live as long as @self. Returns: how many. */
guint kp_source_map_lookup (KpSourceMap *self, guint64 address,
                            KpSourceLevel levels[KP_SOURCE_MAX_LEVELS]);

/* Whether @lines, a whole source file, has a token at each line and column of @path that the code
 * from @start to @end came from. */
gboolean kp_source_map_fits_text (KpSourceMap *self, guint64 start, guint64 end, const char *path,
                                  char *const *lines);
