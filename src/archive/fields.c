#include "src/archive/fields.h"

#include "src/base/encode.h"

gboolean
kp_fields_require (KpFields *self, gboolean holds)
{
  self->has_failed |= !holds;
  return !self->has_failed;
}

guint64
kp_fields_read_number (KpFields *self, guint64 max)
{
  guint64 number = 0;

  return kp_fields_require (self,
                            kp_cursor_read_varint (&self->bytes, &number, NULL) && number <= max)
             ? number
             : 0;
}

const char *
kp_fields_read_string (KpFields *self)
{
  const char *text = "";

  return kp_fields_require (self, kp_cursor_read_string (&self->bytes, &text, NULL)) ? text : "";
}

const char *
kp_fields_read_optional (KpFields *self)
{
  const char *text = kp_fields_read_string (self);

  return text[0] != '\0' ? text : NULL;
}

KpFrame
kp_fields_read_frame (KpFields *self)
{
  KpFrame frame = { 0 };

  kp_fields_require (self, kp_frame_decode (&frame, &self->bytes, NULL));
  return frame;
}

KpGap
kp_fields_read_gap (KpFields *self)
{
  KpGap gap;

  gap.id = kp_fields_read_string (self);
  gap.summary = kp_fields_read_string (self);
  gap.remedy = kp_fields_read_string (self);
  return gap;
}

gboolean
kp_fields_next_item (KpFields *self)
{
  return kp_fields_read_number (self, 1) == 1;
}

void
kp_fields_begin_item (GByteArray *out)
{
  kp_encode_varint (out, 1);
}

void
kp_fields_end_list (GByteArray *out)
{
  kp_encode_varint (out, 0);
}

void
kp_fields_write_gaps (GByteArray *out, const GArray *gaps)
{
  for (guint i = 0; i < gaps->len; i++) {
    const KpGap *gap = &g_array_index (gaps, KpGap, i);

    kp_fields_begin_item (out);
    kp_encode_string (out, gap->id);
    kp_encode_string (out, gap->summary);
    kp_encode_string (out, gap->remedy);
  }
  kp_fields_end_list (out);
}

static gboolean
write_pair (gpointer key, gpointer value, gpointer out)
{
  kp_fields_begin_item (out);
  kp_encode_string (out, key);
  kp_fields_write_nullable (out, value);
  return FALSE;
}

void
kp_fields_write_pairs (GByteArray *out, GTree *tree)
{
  g_tree_foreach (tree, write_pair, out);
  kp_fields_end_list (out);
}

void
kp_fields_write_nullable (GByteArray *out, const char *text)
{
  kp_encode_varint (out, text != NULL);
  if (text != NULL)
    kp_encode_string (out, text);
}

const char *
kp_fields_read_nullable (KpFields *self)
{
  return kp_fields_read_number (self, 1) == 1 ? kp_fields_read_string (self) : NULL;
}
