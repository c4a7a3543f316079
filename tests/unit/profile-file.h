/* Builds profile files for tests. */
#pragma once

#include "src/base/time.h"
#include "src/profile/load.h"
#include "src/profile/writer.h"

#define TICK_NS (10 * KP_NS_PER_MS)

typedef struct {
  GByteArray *bytes;
  KpWriter *writer;
} ProfileFile;

ProfileFile profile_file_new (void);
void profile_file_clear (ProfileFile *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (ProfileFile, profile_file_clear)

/* @folded: frames as a folded report shows them, such as "[guest];vfs_read_[g]". */
KpStackId profile_file_add_stack (ProfileFile *self, const char *folded);
void profile_file_add_ticks (ProfileFile *self, const KpThread *thread, guint64 time_ns,
                             const char *folded, guint count);

typedef struct {
  const char *name;
  guint pid;
  KpProcessTexts texts;
} ProfileProcess;

/* Likewise, with the markers of a guest and its @process ahead of @folded. */
void profile_file_add_process_ticks (ProfileFile *self, const KpThread *thread, guint64 time_ns,
                                     const ProfileProcess *process, const char *folded,
                                     guint count);

/* Adds a second of wall time, with @part_ns of it in @part and the rest idle. */
void profile_file_add_budget (ProfileFile *self, const KpThread *thread, const char *part,
                              guint64 part_ns);

/* Returns: (transfer full): what has been flushed so far. */
GBytes *profile_file_get_bytes (const ProfileFile *self);

/* Returns: (transfer full): the finished file, read back. */
KpProfile *profile_file_finish (ProfileFile *self, guint64 time_ns);
