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

typedef struct {
  KpPerfHeader *header;
  KpPerfDamage *damage;
  KpPerfSorter *sorter;
  ZSTD_DCtx *zstd; /* One stream runs through all the compressed records. */
  gboolean is_unpacking;
  guint8 *unpacked;
  gsize n_unpacked; /* The start of a record, whose rest is still to come. */
  guint64 n_records;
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
  const KpPerfEvent *event = kp_perf_header_find_event (self->header, from_start (bytes));
  KpPerfRecord record;

  if (type == 0 || type >= PERF_RECORD_MAX)
    self->damage->n_unknown++;
  else if (event == NULL || !kp_perf_record_parse (from_start (bytes), &event->attr, &record, NULL))
    self->damage->n_malformed++;
  else
    kp_perf_sorter_add (self->sorter, event, &record, !self->is_unpacking);
}

static gboolean
take_attr (Stream *self, KpCursor record, GError **error)
{
  KpCursor size_field = record, attr;
  guint32 size;

  return kp_cursor_skip (&size_field, sizeof (guint32), error) &&
         kp_cursor_read_u32 (&size_field, &size, error) &&
         kp_cursor_read_slice (&record, size > 0 ? size : PERF_ATTR_SIZE_VER0, &attr, error) &&
         kp_perf_header_add_event (self->header, attr, record, error);
}

/* For any type that may stand within a compressed record too. */
static void
take_plain_record (Stream *self, guint32 type, KpCursor record)
{
  guint64 kind, id;

  self->n_records++;
  if (type < RECORD_ATTR || type >= RECORD_AFTER_LAST)
    take_kernel_record (self, type, record);
  else if (type == RECORD_FINISHED_ROUND)
    kp_perf_sorter_end_round (self->sorter);
  else if (type == RECORD_BUILD_ID)
    kp_perf_header_add_build_ids (self->header, from_start (record));
  else if (type == RECORD_FEATURE && kp_cursor_read_u64 (&record, &kind, NULL))
    kp_perf_header_add_feature (self->header, kind, record);
  else if (type == RECORD_EVENT_UPDATE && kp_cursor_read_u64 (&record, &kind, NULL) &&
           kind == EVENT_UPDATE_NAME && kp_cursor_read_u64 (&record, &id, NULL))
    kp_perf_header_name_event (self->header, id, record);
}

static gboolean
check_count (guint64 n_records, gsize size, GError **error)
{
  if (n_records > MAX_FREE_RECORDS + size)
    return kp_fail (error, KP_ERROR_LIMIT,
                    "it unpacks to more records than it has bytes, as no recording does; check "
                    "where it came from");
  return n_records <= MAX_RECORDS ||
         kp_fail (
             error, KP_ERROR_LIMIT,
             "it passes the limit of %d million records; record for less time, or with a lower -F",
             MAX_RECORDS / 1000000);
}

/* @offset: where @packed ends among the records. It stops early once there are too many. */
static gboolean
take_compressed (Stream *self, KpCursor packed, gsize offset)
{
  ZSTD_inBuffer input = { packed.data, packed.size, packed.offset };
  gsize budget = MAX (packed.size * MAX_PACKING_RATIO, UNPACKED_ROOM);
  ZSTD_outBuffer output;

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
           check_count (self->n_records, offset, NULL));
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
    return take_compressed (self, record, rest->offset);
  case RECORD_COMPRESSED2:
    return kp_cursor_read_u64 (&record, &size, NULL) &&
           kp_cursor_read_slice (&record, size, &packed, NULL) &&
           take_compressed (self, packed, rest->offset);
  /* The payloads of these two follow them, and don't count in their size. */
  case RECORD_TRACING_DATA:
    return kp_cursor_read_u32 (&record, &small_size, NULL) &&
           kp_cursor_skip (rest, small_size, NULL);
  case RECORD_AUXTRACE:
    return kp_cursor_read_u64 (&record, &size, NULL) && kp_cursor_skip (rest, size, NULL);
  default:
    take_plain_record (self, type, record);
    return TRUE;
  }
}

gboolean
kp_perf_stream_read (KpCursor records, gboolean is_mapped, KpPerfHeader *header,
                     KpPerfRecordFunc take, gpointer data, KpPerfDamage *damage, GError **error)
{
  g_autoptr (KpPerfSorter) sorter = kp_perf_sorter_new (take, data);
  g_autofree guint8 *unpacked = g_malloc (UNPACKED_ROOM);
  Stream self = { header, damage, sorter, ZSTD_createDCtx (), FALSE, unpacked };
  gboolean is_sound = TRUE;
  gsize n_released = 0;
  KpCursor rest = records, record;
  guint32 type;

  while (is_sound && split_record (&rest, &record, &type)) {
    if (type == RECORD_ATTR)
      is_sound = take_attr (&self, record, error);
    else if (!take_record (&self, type, record, &rest))
      break;
    is_sound = is_sound && check_count (self.n_records, rest.offset, error);
    records = rest;
    if (is_mapped && records.offset >= n_released + 2 * RELEASE_STEP) {
      n_released += RELEASE_STEP;
      kp_file_release_pages (records.data, n_released);
    }
  }
  ZSTD_freeDCtx (self.zstd);
  damage->n_unread = kp_cursor_remaining (&records) + self.n_unpacked;
  kp_perf_sorter_finish (sorter);
  return is_sound;
}
