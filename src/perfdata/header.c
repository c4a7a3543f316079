#include "src/perfdata/header.h"

#include <string.h>

#include "src/base/hash.h"
#include "src/base/text.h"
#include "src/naming/module-index.h"
#include "src/symbols/build-id.h"

#define BUILD_ID_ROOM 20
#define MISC_BUILD_ID_SIZE (1 << 15)
#define KERNEL_KEY ""

struct _KpPerfHeader {
  GPtrArray *events;
  GHashTable *events_by_id;
  GHashTable *build_ids[2]; /* The host's and the guest's, by path. */
  char *texts[KP_PERF_FEATURE_ARCH + 1];
};

static void
event_free (gpointer data)
{
  g_free (((KpPerfEvent *) data)->name);
  g_free (data);
}

KpPerfHeader *
kp_perf_header_new (void)
{
  KpPerfHeader *self = g_new0 (KpPerfHeader, 1);

  self->events = g_ptr_array_new_with_free_func (event_free);
  self->events_by_id = g_hash_table_new_full (kp_hash_u64_key, g_int64_equal, g_free, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (self->build_ids); i++)
    self->build_ids[i] = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  return self;
}

void
kp_perf_header_free (KpPerfHeader *self)
{
  if (self == NULL)
    return;
  for (gsize i = 0; i < G_N_ELEMENTS (self->build_ids); i++)
    g_hash_table_unref (self->build_ids[i]);
  for (gsize i = 0; i < G_N_ELEMENTS (self->texts); i++)
    g_free (self->texts[i]);
  g_hash_table_unref (self->events_by_id);
  g_ptr_array_unref (self->events);
  g_free (self);
}

/* Serves until the file gives a name, which one that was never finalised doesn't. */
static char *
name_by_number (const struct perf_event_attr *attr)
{
  static const char *const hardware[] = { "cycles",       "instructions", "cache-references",
                                          "cache-misses", "branches",     "branch-misses" };
  static const char *const software[] = { "cpu-clock", "task-clock", "page-faults",
                                          "context-switches", "cpu-migrations" };
  const guint64 counted = attr->config & PERF_HW_EVENT_MASK;

  if (attr->type == PERF_TYPE_HARDWARE && counted < G_N_ELEMENTS (hardware))
    return g_strdup (hardware[counted]);
  if (attr->type == PERF_TYPE_SOFTWARE && attr->config < G_N_ELEMENTS (software))
    return g_strdup (software[attr->config]);
  return g_strdup_printf ("event-%u-0x%llx", attr->type, attr->config);
}

gboolean
kp_perf_header_add_event (KpPerfHeader *self, KpCursor attr, KpCursor ids, GError **error)
{
  KpPerfEvent *event;
  guint64 id;

  if (attr.size < PERF_ATTR_SIZE_VER0)
    return kp_fail (error, KP_ERROR_MALFORMED, "an event's description is too short");
  if (self->events->len == KP_PERF_MAX_EVENTS)
    return kp_fail (error, KP_ERROR_LIMIT, "it passes the limit of %d events", KP_PERF_MAX_EVENTS);
  event = g_new0 (KpPerfEvent, 1);
  kp_cursor_read_copy (&attr, &event->attr, MIN (attr.size, sizeof event->attr), NULL);
  event->index = self->events->len;
  event->name = name_by_number (&event->attr);
  g_ptr_array_add (self->events, event);
  while (kp_cursor_read_u64 (&ids, &id, NULL))
    g_hash_table_insert (self->events_by_id, g_memdup2 (&id, sizeof id), event);
  return TRUE;
}

/* perf pads its strings with zeros. */
static char *
copy_text (KpCursor bytes)
{
  return g_strndup ((const char *) bytes.data + bytes.offset, kp_cursor_remaining (&bytes));
}

static gboolean
read_sized_text (KpCursor *bytes, KpCursor *text)
{
  guint32 size;

  return kp_cursor_read_u32 (bytes, &size, NULL) && kp_cursor_read_slice (bytes, size, text, NULL);
}

static void
replace_text (char **text, KpCursor bytes)
{
  if (kp_cursor_remaining (&bytes) == 0 || bytes.data[bytes.offset] == '\0')
    return;
  g_free (*text);
  *text = copy_text (bytes);
}

static void
add_event_names (KpPerfHeader *self, KpCursor bytes)
{
  guint32 n_events, attr_size, n_ids;
  KpCursor name;

  if (!kp_cursor_read_u32 (&bytes, &n_events, NULL) ||
      !kp_cursor_read_u32 (&bytes, &attr_size, NULL) || n_events != self->events->len)
    return;
  for (guint i = 0; i < n_events && kp_cursor_skip (&bytes, attr_size, NULL) &&
                    kp_cursor_read_u32 (&bytes, &n_ids, NULL) && read_sized_text (&bytes, &name) &&
                    kp_cursor_skip (&bytes, n_ids * sizeof (guint64), NULL);
       i++)
    replace_text (&((KpPerfEvent *) g_ptr_array_index (self->events, i))->name, name);
}

void
kp_perf_header_name_event (KpPerfHeader *self, guint64 id, KpCursor name)
{
  KpPerfEvent *event = g_hash_table_lookup (self->events_by_id, &id);

  if (event != NULL)
    replace_text (&event->name, name);
}

/* Containers and guests may each have a build of their own at one path. Neither then counts. */
static void
keep_build_id (GHashTable *by_path, const char *path, const char *id)
{
  gpointer known;

  if (id[strspn (id, "0")] == '\0')
    return;
  if (!g_hash_table_lookup_extended (by_path, path, NULL, &known))
    g_hash_table_insert (by_path, g_strdup (path), g_strdup (id));
  else if (!kp_build_ids_match (known, id) && !kp_build_ids_match (id, known))
    g_hash_table_insert (by_path, g_strdup (path), NULL);
}

static void
add_build_id (KpPerfHeader *self, guint misc, KpCursor body)
{
  const guint mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
  g_autofree char *module = NULL;
  g_autofree char *path = NULL;
  g_autofree char *hex = NULL;
  gboolean is_kernel;
  KpCursor id;

  if (!kp_cursor_skip (&body, sizeof (guint32), NULL) ||
      !kp_cursor_read_slice (&body, BUILD_ID_ROOM + 4, &id, NULL))
    return;
  path = copy_text (body);
  module = kp_module_name_of_file (path);
  /* perf calls the kernel by the path of its vmlinux, if it has found one. */
  is_kernel = (mode == PERF_RECORD_MISC_KERNEL || mode == PERF_RECORD_MISC_GUEST_KERNEL) &&
              module == NULL && (path[0] == '/' || strstr (path, "kernel.kallsyms") != NULL);
  hex =
      kp_text_hex (id.data, misc & MISC_BUILD_ID_SIZE ? MIN (id.data[BUILD_ID_ROOM], BUILD_ID_ROOM)
                                                      : BUILD_ID_ROOM);
  keep_build_id (
      self->build_ids[mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER],
      is_kernel ? KERNEL_KEY : path, hex);
}

void
kp_perf_header_add_build_ids (KpPerfHeader *self, KpCursor records)
{
  struct perf_event_header header;
  KpCursor body;

  while (kp_cursor_read_copy (&records, &header, sizeof header, NULL) &&
         kp_cursor_read_slice (&records, header.size - sizeof header, &body, NULL))
    add_build_id (self, header.misc, body);
}

void
kp_perf_header_add_feature (KpPerfHeader *self, guint64 feature, KpCursor bytes)
{
  KpCursor text;

  if (feature == KP_PERF_FEATURE_BUILD_IDS)
    kp_perf_header_add_build_ids (self, bytes);
  else if (feature == KP_PERF_FEATURE_EVENT_NAMES)
    add_event_names (self, bytes);
  else if (feature >= KP_PERF_FEATURE_HOSTNAME && feature <= KP_PERF_FEATURE_ARCH &&
           read_sized_text (&bytes, &text))
    replace_text (&self->texts[feature], text);
}

const GPtrArray *
kp_perf_header_get_events (const KpPerfHeader *self)
{
  return self->events;
}

const KpPerfEvent *
kp_perf_header_find_event_by_id (const KpPerfHeader *self, guint64 id)
{
  return g_hash_table_lookup (self->events_by_id, &id);
}

const KpPerfEvent *
kp_perf_header_find_event (const KpPerfHeader *self, KpCursor record)
{
  const KpPerfEvent *first = self->events->len > 0 ? g_ptr_array_index (self->events, 0) : NULL;
  const KpPerfEvent *event = NULL;
  guint64 id;

  if (self->events->len > 1 && kp_perf_record_get_id (record, &first->attr, &id))
    event = kp_perf_header_find_event_by_id (self, id);
  return event != NULL ? event : first;
}

const char *
kp_perf_header_get_text (const KpPerfHeader *self, KpPerfFeature feature)
{
  return self->texts[feature];
}

const char *
kp_perf_header_find_build_id (const KpPerfHeader *self, gboolean in_guest, const char *path)
{
  return g_hash_table_lookup (self->build_ids[in_guest], path != NULL ? path : KERNEL_KEY);
}

gboolean
kp_perf_header_is_of_this_host (const KpPerfHeader *self)
{
  const char *host = kp_perf_header_get_text (self, KP_PERF_FEATURE_HOSTNAME);

  return host == NULL || g_str_equal (host, g_get_host_name ());
}
