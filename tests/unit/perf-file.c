#include "tests/unit/perf-file.h"

#include <string.h>

#include "src/base/encode.h"
#include "src/perfdata/import.h"

#define RECORD_ATTR 64
#define RECORD_BUILD_ID 67
#define RECORD_EVENT_UPDATE 78
#define RECORD_FEATURE 80
#define EVENT_UPDATE_NAME 2
#define FEATURE_ARCH 6

static void
add_padded (GByteArray *body, const char *text)
{
  kp_encode_string (body, text);
  while (body->len % 8 != 0)
    kp_encode_string (body, "");
}

void
perf_file_add_record (PerfFile *self, guint32 type, guint16 misc, const GByteArray *body)
{
  const struct perf_event_header header = { type, misc, sizeof header + body->len };

  g_byte_array_append (self->bytes, (const guint8 *) &header, sizeof header);
  g_byte_array_append (self->bytes, body->data, body->len);
}

void
perf_file_add_words (PerfFile *self, guint32 type, guint16 misc, const guint64 *words, gsize size)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  perf_file_add_record (self, type, misc, g_byte_array_append (body, (const guint8 *) words, size));
}

void
perf_file_add_event (PerfFile *self, struct perf_event_attr event)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  event.size = sizeof event;
  event.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN |
                       (event.freq ? PERF_SAMPLE_PERIOD : 0);
  event.sample_id_all = 1;
  g_byte_array_append (body, (const guint8 *) &event, sizeof event);
  kp_encode_u64 (body, ++self->n_events);
  perf_file_add_record (self, RECORD_ATTR, 0, body);
}

void
perf_file_name_event (PerfFile *self, guint64 id, const char *name)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  kp_encode_u64 (body, EVENT_UPDATE_NAME);
  kp_encode_u64 (body, id);
  add_padded (body, name);
  perf_file_add_record (self, RECORD_EVENT_UPDATE, 0, body);
}

PerfFile
perf_file_new (const char *arch)
{
  return perf_file_new_for_event (arch, (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE });
}

PerfFile
perf_file_new_for_event (const char *arch, struct perf_event_attr event)
{
  PerfFile self = { g_byte_array_new (), 1000, event.freq };
  g_autoptr (GByteArray) body = g_byte_array_new ();

  event.sample_period = event.freq ? 1000 : 1000000;
  g_byte_array_append (self.bytes, (const guint8 *) "PERFILE2", 8);
  kp_encode_u64 (self.bytes, 16);
  perf_file_add_event (&self, event);

  kp_encode_u64 (body, FEATURE_ARCH);
  kp_encode_u32 (body, strlen (arch) + 1);
  add_padded (body, arch);
  perf_file_add_record (&self, RECORD_FEATURE, 0, body);
  return self;
}

void
perf_file_clear (PerfFile *self)
{
  g_byte_array_unref (self->bytes);
}

void
perf_file_add_build_id (PerfFile *self, guint16 mode, const char *path, const char *build_id)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();
  guint8 id[24] = { 0 };

  for (gsize i = 0; i < strlen (build_id) / 2; i++)
    id[i] =
        g_ascii_xdigit_value (build_id[2 * i]) * 16 + g_ascii_xdigit_value (build_id[2 * i + 1]);
  kp_encode_u32 (body, PERF_FILE_KERNEL_PID);
  g_byte_array_append (body, id, sizeof id);
  add_padded (body, path);
  perf_file_add_record (self, RECORD_BUILD_ID, mode, body);
}

static void
add_task (GByteArray *body, guint32 pid)
{
  kp_encode_u32 (body, pid);
  kp_encode_u32 (body, pid);
}

void
perf_file_add_map (PerfFile *self, guint16 mode, guint32 pid, guint64 start, guint64 size,
                   guint64 file_offset, const char *path)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  add_task (body, pid);
  kp_encode_u64 (body, start);
  kp_encode_u64 (body, size);
  kp_encode_u64 (body, file_offset);
  add_padded (body, path);
  add_task (body, pid);
  kp_encode_u64 (body, self->time_ns++);
  perf_file_add_record (self, PERF_RECORD_MMAP, mode, body);
}

static void
add_fork_or_exit (PerfFile *self, guint32 type, guint32 parent_pid, guint32 pid)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  /* Once for the processes, and once for their threads. */
  for (guint i = 0; i < 2; i++) {
    kp_encode_u32 (body, pid);
    kp_encode_u32 (body, parent_pid);
  }
  kp_encode_u64 (body, self->time_ns);
  add_task (body, pid);
  kp_encode_u64 (body, self->time_ns++);
  perf_file_add_record (self, type, 0, body);
}

void
perf_file_add_fork (PerfFile *self, guint32 parent_pid, guint32 pid)
{
  add_fork_or_exit (self, PERF_RECORD_FORK, parent_pid, pid);
}

void
perf_file_add_exit (PerfFile *self, guint32 parent_pid, guint32 pid)
{
  add_fork_or_exit (self, PERF_RECORD_EXIT, parent_pid, pid);
}

void
perf_file_add_name (PerfFile *self, guint32 pid, const char *name)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  add_task (body, pid);
  add_padded (body, name);
  add_task (body, pid);
  kp_encode_u64 (body, self->time_ns++);
  perf_file_add_record (self, PERF_RECORD_COMM, 0, body);
}

void
perf_file_add_sample (PerfFile *self, guint16 mode, guint32 pid, const guint64 *chain,
                      guint n_addresses)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();
  const gboolean has_chain = chain[0] >= PERF_CONTEXT_MAX;

  kp_encode_u64 (body, chain[has_chain ? 1 : 0]);
  add_task (body, pid);
  kp_encode_u64 (body, self->time_ns++);
  if (self->period > 0)
    kp_encode_u64 (body, self->period);
  kp_encode_u64 (body, has_chain ? n_addresses : 0);
  for (guint i = 0; has_chain && i < n_addresses; i++)
    kp_encode_u64 (body, chain[i]);
  perf_file_add_record (self, PERF_RECORD_SAMPLE, mode, body);
}

KpProfile *
perf_file_read (const PerfFile *self, const KpSymbolPaths *paths)
{
  g_autoptr (GBytes) bytes = g_bytes_new_static (self->bytes->data, self->bytes->len);
  g_autoptr (GError) error = NULL;
  g_autoptr (KpSymbolOrigins) origins = kp_symbol_origins_new (paths, NULL, &error);
  KpProfile *profile;

  g_assert_no_error (error);
  profile = kp_perf_data_import ((KpPerfData){ bytes }, NULL, origins, &error);
  g_assert_no_error (error);
  kp_profile_resolve (profile, origins, KP_RESOLVE_INLINES);
  return profile;
}
