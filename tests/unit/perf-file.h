/* Builds a perf.data for tests, in its pipe form. */
#pragma once

#include <linux/perf_event.h>

#include "src/naming/resolve.h"

#define PERF_FILE_KERNEL_PID G_MAXUINT32

typedef struct {
  GByteArray *bytes;
  guint64 time_ns; /* Of the next record; each moves it on. */
  guint64 period;  /* Of the next sample, if the event has a frequency. */
  guint n_events;
} PerfFile;

/* Its event is cpu-clock. */
PerfFile perf_file_new (const char *arch);
/* @event: its type and flags; the rest is filled in. */
PerfFile perf_file_new_for_event (const char *arch, struct perf_event_attr event);
void perf_file_clear (PerfFile *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (PerfFile, perf_file_clear)

/* Events have the ids 1, 2 and so on. Their samples hold at least an address, a thread, a time and
 * a call chain. */
void perf_file_add_event (PerfFile *self, struct perf_event_attr event);
void perf_file_name_event (PerfFile *self, guint64 id, const char *name);

/* Adds a record whose body is the 64-bit numbers that follow. */
#define PERF_FILE_ADD_WORDS(file, type, misc, ...)                                                 \
  perf_file_add_words (file, type, misc, (const guint64[]){ __VA_ARGS__ },                         \
                       sizeof ((const guint64[]){ __VA_ARGS__ }))
/* The word that says that @pid's main thread wrote a record. */
#define PERF_FILE_TASK(pid) ((guint64) (pid) << 32 | (pid))

void perf_file_add_words (PerfFile *self, guint32 type, guint16 misc, const guint64 *words,
                          gsize size);
void perf_file_add_record (PerfFile *self, guint32 type, guint16 misc, const GByteArray *body);
void perf_file_add_build_id (PerfFile *self, guint16 mode, const char *path, const char *build_id);
void perf_file_add_map (PerfFile *self, guint16 mode, guint32 pid, guint64 start, guint64 size,
                        guint64 file_offset, const char *path);
void perf_file_add_fork (PerfFile *self, guint32 parent_pid, guint32 pid);
void perf_file_add_exit (PerfFile *self, guint32 parent_pid, guint32 pid);
void perf_file_add_name (PerfFile *self, guint32 pid, const char *name);

/* @chain: with its context markers; the sampled address is its first real one. */
void perf_file_add_sample (PerfFile *self, guint16 mode, guint32 pid, const guint64 *chain,
                           guint n_addresses);

/* Returns: (transfer full): imported, and resolved with @paths. */
KpProfile *perf_file_read (const PerfFile *self, const KpSymbolPaths *paths);
