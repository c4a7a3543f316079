/* Decodes the records that hold a chunk's threads, stacks and measurements. */
#pragma once

#include "src/base/cursor.h"
#include "src/profile/load.h"
#include "src/profile/migrate.h"

typedef struct _KpRecords KpRecords;

typedef struct {
  guint64 run;
  KpSpan span;
  guint32 next_frame;
  guint32 next_stack;
} KpSpanRecord;

gboolean kp_span_record_read (KpCursor *record, KpSpanRecord *span, GError **error);

/* Threads and stacks go to @profile, and measurements to @next. */
KpRecords *kp_records_new (KpProfile *profile, const KpLoadOptions *options, KpMigration *next);
void kp_records_free (KpRecords *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpRecords, kp_records_free)

/* Records of other types are skipped. */
gboolean kp_records_read (KpRecords *self, guint64 type, KpCursor *record, GError **error);

/* Fails if the file has referred to more stacks than damage could have taken. */
gboolean kp_records_check (const KpRecords *self, GError **error);

void kp_records_finish (KpRecords *self);
