#include "src/archive/sections.h"
#include "src/base/encode.h"

static void
write_system (GByteArray *out, const KpSystem *system)
{
  kp_encode_string (out, kp_packages_get_family (system->packages));
  kp_encode_varint (out, kp_packages_get_server (system->packages) == NULL);
  kp_encode_varint (out, system->servers);
  kp_fields_write_pairs (out, system->owners);
}

static void
read_system (KpFields *fields, KpSystem *system)
{
  const char *family = kp_fields_read_optional (fields);

  system->packages = kp_packages_new_for_family (family, kp_fields_read_number (fields, 1) == 1);
  system->servers = kp_fields_read_number (fields, KP_N_SERVER_STATES - 1);
  while (kp_fields_next_item (fields)) {
    char *build_id = g_strdup (kp_fields_read_string (fields));

    g_tree_insert (system->owners, build_id, g_strdup (kp_fields_read_nullable (fields)));
  }
}

static void
write_frame (GByteArray *out, const KpNamedFrame *frame)
{
  kp_frame_encode (&frame->recorded, out);
  kp_frame_encode (&frame->named, out);
  kp_encode_varint (out, frame->n_levels);
  for (guint i = 0; i < frame->n_levels; i++) {
    kp_encode_string (out, frame->levels[i].function);
    kp_encode_string (out, frame->levels[i].path);
    kp_encode_varint (out, frame->levels[i].line);
  }
}

static void
read_frame (KpFields *fields, KpNames *names)
{
  KpSourceLevel levels[KP_SOURCE_MAX_LEVELS];
  KpNamedFrame frame = { .levels = levels };

  frame.recorded = kp_fields_read_frame (fields);
  frame.named = kp_fields_read_frame (fields);
  frame.n_levels = kp_fields_read_number (fields, KP_SOURCE_MAX_LEVELS);
  for (guint i = 0; i < frame.n_levels; i++) {
    levels[i].function = kp_fields_read_optional (fields);
    levels[i].path = kp_fields_read_optional (fields);
    levels[i].line = kp_fields_read_number (fields, G_MAXUINT32);
  }
  /* A name can neither make a marker nor move code to another layer. */
  if (kp_fields_require (fields, frame.recorded.kind == KP_FRAME_CODE &&
                                     frame.named.kind == KP_FRAME_CODE &&
                                     frame.named.layer == frame.recorded.layer))
    kp_names_add (names, &frame);
}

void
kp_archive_write_names (GByteArray *out, const KpNames *names)
{
  write_system (out, &names->system);
  kp_fields_write_gaps (out, names->gaps);
  for (guint i = 0; i < names->frames->len; i++) {
    kp_fields_begin_item (out);
    write_frame (out, names->frames->pdata[i]);
  }
  kp_fields_end_list (out);
}

KpNames *
kp_archive_read_names (KpFields *fields)
{
  KpNames *names = kp_names_new ();

  read_system (fields, &names->system);
  while (kp_fields_next_item (fields)) {
    const KpGap gap = kp_fields_read_gap (fields);

    kp_names_add_gap (names, &gap);
  }
  while (kp_fields_next_item (fields))
    read_frame (fields, names);
  return names;
}
