/* The numbers of the profile file, which docs/formats.md describes. */
#pragma once

#include "src/base/time.h"

#define KP_FORMAT_MAGIC "KVMPROF\n"
#define KP_FORMAT_VERSION 1
#define KP_FORMAT_RUN_NS (60 * KP_NS_PER_S) /* At most. */
/* A measurement or a withdrawal comes within two minutes of its own chunk; this leaves a margin. */
#define KP_FORMAT_LATE_NS (150 * KP_NS_PER_S)

/* Of a whole file, beyond one chunk's worth. Recordings shrink about fivefold. */
#define KP_FORMAT_MAX_PACKING_RATIO 100

#define KP_CHUNK_RECORDS 1
#define KP_CHUNK_BALLAST 2
#define KP_CHUNK_REQUIRED 0x1 /* A program that doesn't know the chunk's type must give up. */

typedef enum {
  KP_RECORD_SPAN = 1,
  KP_RECORD_FACT = 2,
  KP_RECORD_GAP = 3,
  KP_RECORD_THREAD = 4,
  KP_RECORD_FRAME = 5,
  KP_RECORD_STACK = 6,
  KP_RECORD_EVENT = 7,
  KP_RECORD_TALLY = 8,
  KP_RECORD_END = 9,
  KP_RECORD_DRAFT = 10,
  KP_RECORD_WITHDRAWAL = 11,
  KP_N_RECORD_TYPES,
} KpRecordType;
