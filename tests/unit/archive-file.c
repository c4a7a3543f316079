#include "tests/unit/archive-file.h"

#include "src/archive/contents.h"
#include "src/report/annotation.h"

GByteArray *
archive_file_unpack (GBytes *file, KpArchiveSection section)
{
  KpContainer *container = kp_container_open (file, NULL);
  GBytes *bytes = kp_container_unpack (container, 0, section, NULL);

  kp_container_free (container);
  return g_bytes_unref_to_array (bytes);
}

GBytes *
archive_file_replace (GBytes *file, KpArchiveSection section, KpCursor bytes)
{
  g_autoptr (KpArchive) archive = kp_archive_open (file, NULL, NULL);
  g_auto (KpContainerWriter) writer = { NULL };

  g_assert_true (kp_container_begin (&writer, kp_archive_get_profile_file (archive), NULL));
  for (KpArchiveSection each = 0; each < KP_N_ARCHIVE_SECTIONS; each++) {
    g_autoptr (GByteArray) contents =
        each == section ? g_byte_array_append (g_byte_array_new (), bytes.data, bytes.size)
                        : archive_file_unpack (file, each);

    g_assert_true (kp_container_add (&writer, each, contents, NULL));
  }
  return kp_container_finish (&writer);
}

static KpProfile *
load (const KpArchive *archive, KpResolveDepth depth, GError **error)
{
  g_autoptr (KpNames) names = archive != NULL ? kp_archive_load_names (archive, error) : NULL;
  KpProfile *profile =
      names != NULL ? kp_archive_load_profile (archive, &(KpLoadOptions){ KP_DETAIL_ALL }, error)
                    : NULL;

  if (profile != NULL)
    kp_names_apply (names, profile, depth);
  return profile;
}

KpProfile *
archive_file_read (GBytes *file, GError **error)
{
  g_autoptr (GString) contents = g_string_new (NULL);
  g_autoptr (KpArchive) archive = kp_archive_describe (file, TRUE, contents, error)
                                      ? kp_archive_open (file, NULL, error)
                                      : NULL;

  return load (archive, KP_RESOLVE_INLINES, error);
}

char *
archive_file_annotate (GBytes *file, const char *function)
{
  g_autoptr (KpSymbolOrigins) origins =
      kp_symbol_origins_new (&(KpSymbolPaths){ .is_offline = TRUE }, NULL, NULL);
  g_autoptr (KpArchive) archive = kp_archive_open (file, NULL, NULL);
  g_autoptr (KpProfile) profile = load (archive, KP_RESOLVE_NAMES, NULL);
  g_autoptr (KpSelection) all =
      profile != NULL ? kp_selection_new (profile, &(KpFilter){ 0 }, NULL) : NULL;
  g_autoptr (KpLister) lister =
      all != NULL ? kp_archive_make_lister (archive, profile, origins, NULL) : NULL;
  g_autoptr (GPtrArray) annotations =
      lister != NULL ? kp_annotate (all, KP_EVENT_CPU, function, lister, NULL) : NULL;
  GString *text;

  if (annotations == NULL)
    return NULL;
  text = g_string_new (NULL);
  kp_report_annotations_text (all, KP_EVENT_CPU, annotations, text);
  return g_string_free (text, FALSE);
}
