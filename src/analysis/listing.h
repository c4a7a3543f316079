/* One function's instructions and source lines, whichever samples lie in it. */
#pragma once

#include "src/naming/binary-files.h"

/* What a listing is without. The numbers are part of the archive's format. */
typedef enum {
  KP_LACKS_NOTHING = 0,
  KP_LACKS_FILE = 1,
  KP_LACKS_CODE = 2,     /* Only a debug file was found. */
  KP_LACKS_DECODING = 3, /* The disassembler stopped early. */
  KP_LACKS_LINES = 4,
  KP_LACKS_FRESH_SOURCE = 5,
  KP_LACKS_ARCHIVED_SOURCE = 6,     /* It was found, but left out of an archive. */
  KP_LACKS_ARCHIVED_GUEST_CODE = 7, /* Likewise. */
  KP_N_LACKS,
} KpLack;

typedef struct {
  guint64 address;       /* The file's own. */
  const char *text;      /* NULL if it couldn't be decoded, and is only the place of a frame. */
  KpSourcePlace place;   /* In the function itself. */
  const char *line_text; /* (nullable): the source at @place. */
  const char *inlined;   /* (nullable): the innermost function that was inlined there. */
} KpInstruction;

typedef struct {
  KpFrame frame; /* One of the function's. */
  KpLack lack;
  guint64 shift; /* What turns a frame's offset into an address. */
  guint64 decoded_end;
  GArray *instructions; /* KpInstruction, by address. */
  GStringChunk *strings;
} KpListing;

/* Returns: (transfer full): one with no instructions. */
KpListing *kp_listing_new (const KpFrame *frame, KpLack lack);

/* @offsets: the guint64 offsets of all the function's frames, rising. @root: where else than on
 * this machine to look for source files. Returns: (transfer full) */
KpListing *kp_listing_read (KpBinaryFiles *binary, const KpFrame *frame, const GArray *offsets,
                            const char *root);

KpListing *kp_listing_ref (KpListing *self);
void kp_listing_unref (KpListing *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpListing, kp_listing_unref)

/* Copies @instruction and its strings. */
void kp_listing_add (KpListing *self, KpInstruction instruction);

/* Whether it knows where the function lies in its file. If not, its addresses are offsets. */
static inline gboolean
kp_listing_is_placed (const KpListing *self)
{
  return self->lack != KP_LACKS_FILE && self->lack != KP_LACKS_ARCHIVED_GUEST_CODE;
}

/* Returns: (nullable): what is missing, and how to get it, as a sentence. */
const char *kp_listing_describe_lack (const KpListing *self);
