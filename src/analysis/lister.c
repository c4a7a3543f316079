#include "src/analysis/lister.h"

#include "src/base/compare.h"
#include "src/naming/binaries.h"

struct _KpLister {
  const KpSymbolOrigins *origins;
  KpBinaries *binaries;
  GHashTable *archived;
  GPtrArray *functions;
  GHashTable *offsets; /* By the frames in @functions: an array of those of all its frames. */
};

GHashTable *
kp_listing_table_new (void)
{
  return g_hash_table_new_full (kp_frame_hash_function, kp_frames_share_function, NULL,
                                (GDestroyNotify) kp_listing_unref);
}

static void
note_frame (KpLister *self, const KpFrame *frame)
{
  GArray *offsets = g_hash_table_lookup (self->offsets, frame);

  if (offsets == NULL) {
    offsets = g_array_new (FALSE, FALSE, sizeof (guint64));
    g_hash_table_insert (self->offsets, (gpointer) frame, offsets);
    g_ptr_array_add (self->functions, (gpointer) frame);
  }
  g_array_append_val (offsets, frame->offset);
}

KpLister *
kp_lister_new (const KpProfile *profile, KpSymbolOrigins *origins, GHashTable *archived)
{
  const KpStackTable *stacks = kp_profile_get_stacks (profile);
  g_autoptr (GHashTable) seen = g_hash_table_new (NULL, NULL);
  KpLister *self = g_new (KpLister, 1);

  *self = (KpLister){ origins, kp_binaries_new (origins, profile, archived != NULL), archived,
                      g_ptr_array_new (),
                      g_hash_table_new_full (kp_frame_hash_function, kp_frames_share_function, NULL,
                                             (GDestroyNotify) g_array_unref) };
  for (KpStackId id = KP_STACK_EMPTY + 1; id < kp_stack_table_count_stacks (stacks); id++) {
    const KpFrame *frame = kp_stack_table_get_frame (stacks, kp_stack_table_get_leaf (stacks, id));

    if (frame->kind == KP_FRAME_CODE && g_hash_table_add (seen, (gpointer) frame))
      note_frame (self, frame);
  }
  return self;
}

void
kp_lister_free (KpLister *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->offsets);
  g_ptr_array_unref (self->functions);
  g_clear_pointer (&self->archived, g_hash_table_unref);
  kp_binaries_free (self->binaries);
  g_free (self);
}

const GPtrArray *
kp_lister_get_functions (const KpLister *self)
{
  return self->functions;
}

static int
compare_offsets (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (*(const guint64 *) right, *(const guint64 *) left);
}

static KpListing *
read_listing (KpLister *self, const KpFrame *frame)
{
  KpBinaryFiles *binary = kp_binaries_get (self->binaries, frame);
  GArray *offsets = g_hash_table_lookup (self->offsets, frame);

  if (binary == NULL)
    return kp_listing_new (frame, KP_LACKS_FILE);
  g_array_sort (offsets, compare_offsets);
  return kp_listing_read (binary, frame, offsets, kp_finder_get_root (self->origins->host_finder));
}

/* Code counts for most, then lines, and then their text. */
static guint
rate (const KpListing *listing)
{
  guint rating = kp_listing_is_placed (listing);

  for (guint i = 0; i < listing->instructions->len; i++) {
    const KpInstruction *instruction = &g_array_index (listing->instructions, KpInstruction, i);

    rating |= (instruction->text != NULL) << 3 | (instruction->place.path != NULL) << 2 |
              (instruction->line_text != NULL) << 1;
  }
  return rating;
}

KpListing *
kp_lister_list (KpLister *self, const KpFrame *frame)
{
  KpListing *archived = self->archived != NULL ? g_hash_table_lookup (self->archived, frame) : NULL;
  g_autoptr (KpListing) fresh = read_listing (self, frame);

  return kp_listing_ref (archived != NULL && rate (archived) >= rate (fresh) ? archived : fresh);
}
