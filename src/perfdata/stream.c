#include "src/perfdata/stream.h"

#include <string.h>
#include <zstd.h>

#include "src/base/file.h"
#include "src/perfdata/sorter.h"

#define UNPACKED_ROOM (1 << 18) /* Several of the largest records. */
/* Blank stacks pack about a thousandfold. */
#define MAX_PACKING_RATIO 16384
#define MAX_RECORDS (30 * 1000 * 1000)
/* A real record packs to several bytes at best; this many are let off one. */
#define MAX_FREE_RECORDS 65536
#define RELEASE_STEP ((gsize) 16 << 20)
#define TURN_SIZE (64 << 10)
#define EVENT_UPDATE_NAME 2

/* perf's own types, from tools/lib/perf/include/perf/event.h. */
enum {
  RECORD_ATTR = 64,
  RECORD_TRACING_DATA = 66,
  RECORD_BUILD_ID = 67,
  RECORD_FINISHED_ROUND = 68,
  RECORD_AUXTRACE = 71,
  RECORD_EVENT_UPDATE = 78,
  RECORD_FEATURE = 80,
  RECORD_COMPRESSED = 81,
  RECORD_COMPRESSED2 = 83,
  RECORD_AFTER_LAST = 85,
  RECORD_SIMPLEPERF = 32768, /* And above. Their size has its upper half in misc. */
};

/* What all parts share. */
typedef struct {
  KpPerfHeader *header;
  KpPerfDamage *damage;
  KpPerfSorter *sorter;
  gboolean has_rounds;
  guint64 n_records;
  gsize n_bytes;
} Whole;

typedef struct {
  Whole *whole;
  KpPerfPart part;
  gboolean has_ended;
  guint64 latest_ns;
  gsize n_released;
  ZSTD_DCtx *zstd; /* One stream runs through all the compressed records. */
  gboolean is_unpacking;
  guint8 *unpacked;
  gsize n_unpacked; /* The start of a record, whose rest is still to come. */
} Stream;

/* Leaves the offset of @record after its header. */
static gboolean
split_record (KpCursor *bytes, KpCursor *record, guint32 *type)
{
  KpCursor start = *bytes;
  struct perf_event_header header;
  gsize size;

  if (!kp_cursor_read_copy (&start, &header, sizeof header, NULL))
    return FALSE;
  *type = header.type;
  size = header.size + (header.type >= RECORD_SIMPLEPERF ? (gsize) header.misc << 16 : 0);
  return size >= sizeof header && kp_cursor_read_slice (bytes, size, record, NULL) &&
         kp_cursor_skip (record, sizeof header, NULL);
}

static KpCursor
from_start (KpCursor record)
{
  return kp_cursor (record.data, record.size);
}

static void
take_kernel_record (Stream *self, guint32 type, KpCursor bytes)
{
  const KpPerfEvent *event = kp_perf_header_find_event (self->whole->header, from_start (bytes));
  KpPerfRecord record;

  if (type == 0 || type > KP_PERF_RECORD_DEFERRED_CHAIN) {
    self->whole->damage->n_unknown++;
  } else if (event == NULL ||
             !kp_perf_record_parse (from_start (bytes), &event->attr, &record, NULL)) {
    self->whole->damage->n_malformed++;
  } else {
    self->latest_ns = MAX (self->latest_ns, record.time_ns);
    kp_perf_sorter_add (self->whole->sorter, event, &record, !self->is_unpacking);
  }
}

static gboolean
take_attr (Stream *self, KpCursor record, GError **error)
{
  KpCursor size_field = record, attr;
  guint32 size;

  return kp_cursor_skip (&size_field, sizeof (guint32), error) &&
         kp_cursor_read_u32 (&size_field, &size, error) &&
         kp_cursor_read_slice (&record, size > 0 ? size : PERF_ATTR_SIZE_VER0, &attr, error) &&
         kp_perf_header_add_event (self->whole->header, attr, record, error);
}

/* For any type that may stand within a compressed record too. */
static void
take_plain_record (Stream *self, guint32 type, KpCursor record)
{
  guint64 kind, id;

  self->whole->n_records++;
  if (type < RECORD_ATTR || type >= RECORD_AFTER_LAST)
    take_kernel_record (self, type, record);
  else if (type == RECORD_FINISHED_ROUND && self->whole->has_rounds)
    kp_perf_sorter_end_round (self->whole->sorter);
  else if (type == RECORD_BUILD_ID)
    kp_perf_header_add_build_ids (self->whole->header, from_start (record));
  else if (type == RECORD_FEATURE && kp_cursor_read_u64 (&record, &kind, NULL))
    kp_perf_header_add_feature (self->whole->header, kind, record);
  else if (type == RECORD_EVENT_UPDATE && kp_cursor_read_u64 (&record, &kind, NULL) &&
           kind == EVENT_UPDATE_NAME && kp_cursor_read_u64 (&record, &id, NULL))
    kp_perf_header_name_event (self->whole->header, id, record);
}

static gboolean
check_count (const Whole *whole, GError **error)
{
  if (whole->n_records > MAX_FREE_RECORDS + whole->n_bytes)
    return kp_fail (error, KP_ERROR_LIMIT,
                    "it unpacks to more records than it has bytes, as no recording does; check "
                    "where it came from");
  return whole->n_records <= MAX_RECORDS ||
         kp_fail (
             error, KP_ERROR_LIMIT,
             "it passes the limit of %d million records; record for less time, or with a lower -F",
             MAX_RECORDS / 1000000);
}

/* It stops early once there are too many records. */
static gboolean
take_compressed (Stream *self, KpCursor packed)
{
  ZSTD_inBuffer input = { packed.data, packed.size, packed.offset };
  gsize budget = MAX (packed.size * MAX_PACKING_RATIO, UNPACKED_ROOM);
  ZSTD_outBuffer output;

  if (self->zstd == NULL) {
    self->zstd = ZSTD_createDCtx ();
    self->unpacked = g_malloc (UNPACKED_ROOM);
  }
  do {
    KpCursor bytes, record;
    guint32 type;

    output = (ZSTD_outBuffer){ self->unpacked, UNPACKED_ROOM, self->n_unpacked };
    if (ZSTD_isError (ZSTD_decompressStream (self->zstd, &output, &input)) ||
        output.pos - self->n_unpacked > budget)
      return FALSE;
    budget -= output.pos - self->n_unpacked;
    bytes = kp_cursor (self->unpacked, output.pos);
    self->is_unpacking = TRUE;
    while (split_record (&bytes, &record, &type))
      take_plain_record (self, type, record);
    self->is_unpacking = FALSE;
    self->n_unpacked = kp_cursor_remaining (&bytes);
    memmove (self->unpacked, self->unpacked + bytes.offset, self->n_unpacked);
    if (self->n_unpacked > G_MAXUINT16)
      return FALSE;
  } while ((input.pos < input.size || output.pos == output.size) &&
           check_count (self->whole, NULL));
  return TRUE;
}

/* Returns: FALSE if the rest can't be read. */
static gboolean
take_record (Stream *self, guint32 type, KpCursor record, KpCursor *rest)
{
  KpCursor packed;
  guint64 size;
  guint32 small_size;

  switch (type) {
  case RECORD_COMPRESSED:
    return take_compressed (self, record);
  case RECORD_COMPRESSED2:
    return kp_cursor_read_u64 (&record, &size, NULL) &&
           kp_cursor_read_slice (&record, size, &packed, NULL) && take_compressed (self, packed);
  /* The payloads of these two follow them, and don't count in their size. */
  case RECORD_TRACING_DATA:
    return kp_cursor_read_u32 (&record, &small_size, NULL) &&
           kp_cursor_skip (rest, small_size, NULL);
  case RECORD_AUXTRACE:
    if (!kp_cursor_read_u64 (&record, &size, NULL) || !kp_cursor_skip (rest, size, NULL))
      return FALSE;
    self->whole->damage->n_traced += size;
    return TRUE;
  default:
    take_plain_record (self, type, record);
    return TRUE;
  }
}

/* Reads on for a little, so that no part runs far ahead of the others. */
static gboolean
take_turn (Stream *self, GError **error)
{
  KpCursor *records = &self->part.records;
  const gsize end = records->offset + TURN_SIZE;

  while (records->offset < end) {
    KpCursor rest = *records, record;
    guint32 type;

    self->has_ended = !split_record (&rest, &record, &type);
    if (self->has_ended)
      break;
    self->whole->n_bytes += record.size;
    if (type != RECORD_ATTR)
      self->has_ended = !take_record (self, type, record, &rest);
    else if (!take_attr (self, record, error))
      return FALSE;
    if (self->has_ended)
      break;
    if (!check_count (self->whole, error))
      return FALSE;
    *records = rest;
  }
  if (self->part.is_mapped && records->offset >= self->n_released + 2 * RELEASE_STEP) {
    self->n_released += RELEASE_STEP;
    kp_file_release_pages (records->data, self->n_released);
  }
  return TRUE;
}

/* Returns: (nullable): NULL once all have ended. */
static Stream *
find_hindmost (Stream *streams, guint n_streams)
{
  Stream *hindmost = NULL;

  for (guint i = 0; i < n_streams; i++)
    if (!streams[i].has_ended && (hindmost == NULL || streams[i].latest_ns < hindmost->latest_ns))
      hindmost = &streams[i];
  return hindmost;
}

gboolean
kp_perf_stream_read (const KpPerfPart *parts, guint n_parts, KpPerfHeader *header,
                     KpPerfRecordFunc take, gpointer data, KpPerfDamage *damage, GError **error)
{
  g_autoptr (KpPerfSorter) sorter = kp_perf_sorter_new (take, data);
  g_autofree Stream *streams = g_new (Stream, n_parts);
  /* The end of a round in one part says nothing of the others. */
  Whole whole = { header, damage, sorter, .has_rounds = n_parts == 1 };
  gboolean is_sound = TRUE;
  Stream *next;

  for (guint i = 0; i < n_parts; i++)
    streams[i] = (Stream){ &whole, parts[i] };
  while (is_sound && (next = find_hindmost (streams, n_parts)) != NULL)
    is_sound = take_turn (next, error);
  for (guint i = 0; i < n_parts; i++) {
    damage->n_unread += kp_cursor_remaining (&streams[i].part.records) + streams[i].n_unpacked;
    ZSTD_freeDCtx (streams[i].zstd);
    g_free (streams[i].unpacked);
  }
  kp_perf_sorter_finish (sorter);
  return is_sound;
}
