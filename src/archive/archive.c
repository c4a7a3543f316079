#include "src/archive/archive.h"

#include "src/base/encode.h"
#include "src/perfdata/events.h"
#include "src/profile/facts.h"

struct _KpArchive {
  KpContainer *container;
  GPtrArray *events;
  guint part;
};

typedef gpointer (*ReadSection) (KpFields *fields);

/* Returns: (transfer full) (nullable): what @read made of a sound section. */
static gpointer
load_section (const KpArchive *self, KpArchiveSection section, ReadSection read,
              GDestroyNotify free_result, GError **error)
{
  g_autoptr (GBytes) bytes = kp_container_unpack (self->container, self->part, section, error);
  KpFields fields = { 0 };
  gpointer result;

  if (bytes == NULL)
    return NULL;
  fields.bytes = kp_cursor_for_bytes (bytes);
  result = read (&fields);
  if (!fields.has_failed)
    return result;
  free_result (result);
  kp_container_fail (error);
  return NULL;
}

static gpointer
read_event (KpFields *fields)
{
  return g_strdup (kp_fields_read_string (fields));
}

static gboolean
load_events (KpArchive *self, GError **error)
{
  for (self->part = 0; self->part < kp_container_count_parts (self->container); self->part++) {
    char *event = load_section (self, KP_ARCHIVE_EVENT, read_event, g_free, error);

    if (event == NULL)
      return FALSE;
    g_ptr_array_add (self->events, event);
  }
  return kp_archive_get_profile_file (self) == NULL || self->events->len == 1 ||
         kp_container_fail (error);
}

/* The first part is what no --event gave, so a later one of that very name goes before it. */
static gboolean
choose_part (KpArchive *self, const char *wanted, GError **error)
{
  const GPtrArray *events = self->events;
  g_autoptr (GString) names = g_string_new (NULL);

  for (self->part = 1; self->part < events->len; self->part++)
    if (g_strcmp0 (events->pdata[self->part], wanted) == 0)
      return TRUE;
  for (self->part = 0; self->part < events->len; self->part++) {
    if (kp_perf_event_name_fits (events->pdata[self->part], wanted))
      return TRUE;
    if (self->part > 0 || events->len == 1)
      g_string_append_printf (names, "%s%s", self->part > 1 ? ", " : "",
                              (const char *) events->pdata[self->part]);
  }
  return kp_fail (error, KP_ERROR_NOT_FOUND,
                  "the archive has no event '%s'; give --event one of: %s", wanted, names->str);
}

KpArchive *
kp_archive_open (GBytes *file, const char *event, GError **error)
{
  g_autoptr (KpArchive) self = g_new (KpArchive, 1);

  *self = (KpArchive){ kp_container_open (file, error), g_ptr_array_new_with_free_func (g_free) };
  return self->container != NULL && load_events (self, error) && choose_part (self, event, error)
             ? g_steal_pointer (&self)
             : NULL;
}

void
kp_archive_free (KpArchive *self)
{
  if (self == NULL)
    return;
  kp_container_free (self->container);
  g_ptr_array_unref (self->events);
  g_free (self);
}

GBytes *
kp_archive_get_profile_file (const KpArchive *self)
{
  return kp_container_get_profile (self->container);
}

const GPtrArray *
kp_archive_get_events (const KpArchive *self)
{
  return self->events;
}

KpProfile *
kp_archive_load_profile (const KpArchive *self, const KpLoadOptions *options, GError **error)
{
  if (kp_archive_get_profile_file (self) != NULL)
    return kp_profile_load_part (kp_archive_get_profile_file (self), options, error);
  return load_section (self, KP_ARCHIVE_SAMPLES, (ReadSection) kp_archive_read_samples,
                       (GDestroyNotify) kp_profile_free, error);
}

KpNames *
kp_archive_load_names (const KpArchive *self, GError **error)
{
  return load_section (self, KP_ARCHIVE_NAMES, (ReadSection) kp_archive_read_names,
                       (GDestroyNotify) kp_names_free, error);
}

GHashTable *
kp_archive_load_listings (const KpArchive *self, GError **error)
{
  return load_section (self, KP_ARCHIVE_LISTINGS, (ReadSection) kp_archive_read_listings,
                       (GDestroyNotify) g_hash_table_unref, error);
}

KpLister *
kp_archive_make_lister (const KpArchive *self, const KpProfile *profile, KpSymbolOrigins *origins,
                        GError **error)
{
  GHashTable *listings = self != NULL ? kp_archive_load_listings (self, error) : NULL;

  return self == NULL || listings != NULL ? kp_lister_new (profile, origins, listings) : NULL;
}

gboolean
kp_archive_write_part (KpContainerWriter *writer, const KpArchivePart *part, KpArchiveExtras extras,
                       GError **error)
{
  const char *event = kp_profile_get_fact (part->profile, KP_FACT_EVENT);
  g_autoptr (GByteArray) bytes = g_byte_array_new ();
  g_autoptr (KpLister) lister = NULL;

  kp_encode_string (bytes, part->event != NULL ? part->event
                           : event != NULL     ? event
                                               : KP_PROFILE_EVENT);
  if (!kp_container_add (writer, KP_ARCHIVE_EVENT, bytes, error))
    return FALSE;
  if (event != NULL)
    kp_archive_write_samples (bytes, part->profile);
  if (!kp_container_add (writer, KP_ARCHIVE_SAMPLES, bytes, error))
    return FALSE;
  kp_archive_write_names (bytes, part->names);
  if (!kp_container_add (writer, KP_ARCHIVE_NAMES, bytes, error))
    return FALSE;

  kp_names_apply (part->names, part->profile, KP_RESOLVE_NAMES);
  lister = kp_archive_make_lister (part->archive, part->profile, part->origins, error);
  if (lister == NULL)
    return FALSE;
  kp_archive_write_listings (bytes, lister, extras);
  return kp_container_add (writer, KP_ARCHIVE_LISTINGS, bytes, error);
}
