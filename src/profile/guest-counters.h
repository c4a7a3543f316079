/* The figures that a guest's kernel keeps of itself. Their ids are part of the file format. */
#pragma once

#include <glib.h>

#define KP_GUEST_PAGE_SIZE 4096

typedef enum {
  KP_IN_NUMBERS,
  KP_IN_PAGES, /* Reports give these as bytes. */
  KP_IN_NS,
} KpCounterUnit;

/* A level is read as it stands, and the others by what they have gained. Journals hold them in
 * this order, so a new one goes last. */
#define KP_GUEST_COUNTERS(ROW)                                                                     \
  ROW (CPUS, "cpus", KP_IN_NUMBERS, TRUE)                                                          \
  ROW (RUNNABLE, "runnable", KP_IN_NUMBERS, TRUE)                                                  \
  ROW (BLOCKED, "blocked", KP_IN_NUMBERS, TRUE)                                                    \
  ROW (MEMORY, "memory", KP_IN_PAGES, TRUE)                                                        \
  ROW (FREE, "free", KP_IN_PAGES, TRUE)                                                            \
  ROW (CACHE, "cache", KP_IN_PAGES, TRUE)                                                          \
  ROW (SWAP, "swap", KP_IN_PAGES, TRUE)                                                            \
  ROW (SWAP_USED, "swap_used", KP_IN_PAGES, TRUE)                                                  \
  ROW (BALLOON, "balloon", KP_IN_PAGES, TRUE)                                                      \
  ROW (CPU_SOME, "cpu_some", KP_IN_NS, FALSE)                                                      \
  ROW (MEMORY_SOME, "memory_some", KP_IN_NS, FALSE)                                                \
  ROW (MEMORY_FULL, "memory_full", KP_IN_NS, FALSE)                                                \
  ROW (IO_SOME, "io_some", KP_IN_NS, FALSE)                                                        \
  ROW (IO_FULL, "io_full", KP_IN_NS, FALSE)                                                        \
  ROW (STEAL, "steal", KP_IN_NS, FALSE)                                                            \
  ROW (RECLAIMED, "reclaimed", KP_IN_PAGES, FALSE)                                                 \
  ROW (REFAULTED, "refaulted", KP_IN_PAGES, FALSE)                                                 \
  ROW (SWAPPED_IN, "swapped_in", KP_IN_PAGES, FALSE)                                               \
  ROW (SWAPPED_OUT, "swapped_out", KP_IN_PAGES, FALSE)                                             \
  ROW (MAJOR_FAULTS, "major_faults", KP_IN_NUMBERS, FALSE)                                         \
  ROW (OOM_KILLS, "oom_kills", KP_IN_NUMBERS, FALSE)

#define KP_NAME_COUNTER(name, id, unit, is_level) KP_COUNTER_##name,

typedef enum {
  KP_GUEST_COUNTERS (KP_NAME_COUNTER) KP_N_GUEST_COUNTERS
} KpGuestCounter;

typedef struct {
  const char *id;
  KpCounterUnit unit;
  gboolean is_level;
} KpCounterKind;

extern const KpCounterKind kp_guest_counter_kinds[KP_N_GUEST_COUNTERS];

/* Returns: KP_N_GUEST_COUNTERS if no counter has that id. */
KpGuestCounter kp_guest_counter_find (const char *id);

/* Whether a tally's count is of milliseconds, and its sum a level times that. */
gboolean kp_tally_is_level (const char *name, const char *label);

/* Why a process is named beside the counters. */
typedef enum {
  KP_NOTED_HOLDER, /* It is among the largest, while memory is short. */
  KP_NOTED_LOCKUP, /* It has kept a CPU in the kernel for seconds, and lets nothing else run. */
  KP_NOTED_PANIC,  /* The kernel panicked in it. */
  KP_N_NOTED_KINDS,
} KpNotedKind;

/* The names of their tallies. */
extern const char *const kp_noted_tallies[KP_N_NOTED_KINDS];
