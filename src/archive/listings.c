#include "src/archive/sections.h"
#include "src/base/encode.h"

static KpLack
choose_lack (const KpListing *listing, KpArchiveExtras extras)
{
  if (kp_layer_is_guest (listing->frame.layer) && !extras.has_guest_code)
    return KP_LACKS_ARCHIVED_GUEST_CODE;
  for (guint i = 0; i < listing->instructions->len && !extras.has_source; i++)
    if (g_array_index (listing->instructions, KpInstruction, i).line_text != NULL)
      return KP_LACKS_ARCHIVED_SOURCE;
  return listing->lack;
}

static void
write_code (GByteArray *out, const KpListing *listing, gboolean has_source)
{
  guint64 last_address = 0;

  kp_encode_varint (out, listing->shift);
  kp_encode_varint (out, listing->decoded_end);
  for (guint i = 0; i < listing->instructions->len; i++) {
    const KpInstruction *instruction = &g_array_index (listing->instructions, KpInstruction, i);

    kp_fields_begin_item (out);
    kp_encode_varint (out, instruction->address - last_address);
    kp_encode_string (out, instruction->text);
    kp_encode_string (out, instruction->place.path);
    kp_encode_varint (out, instruction->place.line);
    kp_fields_write_nullable (out, has_source ? instruction->line_text : NULL);
    kp_encode_string (out, instruction->inlined);
    last_address = instruction->address;
  }
  kp_fields_end_list (out);
}

static void
read_code (KpFields *fields, KpListing *listing)
{
  KpInstruction instruction = { 0 };

  listing->shift = kp_fields_read_number (fields, G_MAXUINT64);
  listing->decoded_end = kp_fields_read_number (fields, G_MAXUINT64);
  while (kp_fields_next_item (fields)) {
    instruction.address += kp_fields_read_number (fields, G_MAXUINT64);
    instruction.text = kp_fields_read_optional (fields);
    instruction.place.path = kp_fields_read_optional (fields);
    instruction.place.line = kp_fields_read_number (fields, G_MAXUINT32);
    instruction.line_text = kp_fields_read_nullable (fields);
    instruction.inlined = kp_fields_read_optional (fields);
    kp_listing_add (listing, instruction);
  }
}

void
kp_archive_write_listings (GByteArray *out, KpLister *lister, KpArchiveExtras extras)
{
  const GPtrArray *functions = kp_lister_get_functions (lister);

  for (guint i = 0; i < functions->len; i++) {
    g_autoptr (KpListing) listing = kp_lister_list (lister, functions->pdata[i]);
    const KpLack lack = choose_lack (listing, extras);

    if (listing->lack == KP_LACKS_FILE)
      continue;
    kp_fields_begin_item (out);
    kp_frame_encode (&listing->frame, out);
    kp_encode_varint (out, lack);
    if (lack != KP_LACKS_ARCHIVED_GUEST_CODE)
      write_code (out, listing, extras.has_source);
  }
  kp_fields_end_list (out);
}

GHashTable *
kp_archive_read_listings (KpFields *fields)
{
  GHashTable *listings = kp_listing_table_new ();

  while (kp_fields_next_item (fields)) {
    const KpFrame frame = kp_fields_read_frame (fields);
    KpListing *listing = kp_listing_new (&frame, kp_fields_read_number (fields, KP_N_LACKS - 1));

    if (listing->lack != KP_LACKS_ARCHIVED_GUEST_CODE)
      read_code (fields, listing);
    g_hash_table_replace (listings, &listing->frame, listing);
  }
  return listings;
}
