#include "src/profile/stack-table.h"

#include "src/base/hash.h"

#define N_RECENT 4096

typedef struct {
  KpFrame frame;
  KpFrameId id;
} FrameEntry;

typedef struct {
  KpStackId caller;
  KpFrameId leaf;
  guint32 depth;
} StackEntry;

typedef struct {
  const KpFrame *leaf; /* (nullable) */
  KpStackId caller;
  KpStackId id;
} Guess;

struct _KpStackTable {
  GStringChunk *strings;
  GPtrArray *frames;
  GArray *stacks;
  GHashTable *frame_set;
  GHashTable *stack_ids;  /* By the caller above the leaf. */
  Guess recent[N_RECENT]; /* By caller and offset. One mostly spares both lookups. */
};

KpStackTable *
kp_stack_table_new (void)
{
  KpStackTable *self = g_new0 (KpStackTable, 1);

  self->strings = g_string_chunk_new (4096);
  self->frames = g_ptr_array_new_with_free_func (g_free);
  self->stacks = g_array_set_size (g_array_new (FALSE, TRUE, sizeof (StackEntry)), 1);
  self->frame_set = g_hash_table_new (kp_frame_hash, kp_frames_equal);
  self->stack_ids = g_hash_table_new (kp_hash_direct_u64, NULL);
  return self;
}

void
kp_stack_table_free (KpStackTable *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->stack_ids);
  g_hash_table_unref (self->frame_set);
  g_array_unref (self->stacks);
  g_ptr_array_unref (self->frames);
  g_string_chunk_free (self->strings);
  g_free (self);
}

KpFrameId
kp_stack_table_add_frame (KpStackTable *self, const KpFrame *frame)
{
  FrameEntry *entry = g_hash_table_lookup (self->frame_set, frame);

  if (entry != NULL)
    return entry->id;

  entry = g_new (FrameEntry, 1);
  *entry = (FrameEntry){ .frame = *frame, .id = self->frames->len };
  kp_frame_keep_strings (&entry->frame, self->strings);
  g_ptr_array_add (self->frames, entry);
  g_hash_table_add (self->frame_set, entry);
  return entry->id;
}

KpStackId
kp_stack_table_push (KpStackTable *self, KpStackId caller, KpFrameId frame)
{
  gpointer key = GSIZE_TO_POINTER ((guint64) caller << 32 | frame);
  const KpStackId known = GPOINTER_TO_UINT (g_hash_table_lookup (self->stack_ids, key));
  StackEntry entry;

  if (known != KP_STACK_EMPTY)
    return known;

  entry = (StackEntry){ caller, frame, kp_stack_table_get_depth (self, caller) + 1 };
  g_assert (entry.depth <= KP_STACK_MAX_DEPTH);
  g_hash_table_insert (self->stack_ids, key, GUINT_TO_POINTER (self->stacks->len));
  g_array_append_val (self->stacks, entry);
  return self->stacks->len - 1;
}

KpStackId
kp_stack_table_add (KpStackTable *self, const KpFrame *frames, guint n_frames)
{
  KpStackId stack = KP_STACK_EMPTY;

  for (guint i = 0; i < n_frames; i++) {
    Guess *guess = &self->recent[kp_hash_u64 (frames[i].offset ^ (guint64) stack << 32) % N_RECENT];

    if (guess->leaf == NULL || guess->caller != stack ||
        !kp_frames_equal (&frames[i], guess->leaf)) {
      const KpFrameId leaf = kp_stack_table_add_frame (self, &frames[i]);

      *guess = (Guess){ kp_stack_table_get_frame (self, leaf), stack,
                        kp_stack_table_push (self, stack, leaf) };
    }
    stack = guess->id;
  }
  return stack;
}

guint
kp_stack_table_count_frames (const KpStackTable *self)
{
  return self->frames->len;
}

guint
kp_stack_table_count_stacks (const KpStackTable *self)
{
  return self->stacks->len;
}

const KpFrame *
kp_stack_table_get_frame (const KpStackTable *self, KpFrameId frame)
{
  return g_ptr_array_index (self->frames, frame);
}

static const StackEntry *
get_stack (const KpStackTable *self, KpStackId stack)
{
  return &g_array_index (self->stacks, StackEntry, stack);
}

guint
kp_stack_table_get_depth (const KpStackTable *self, KpStackId stack)
{
  return get_stack (self, stack)->depth;
}

KpStackId
kp_stack_table_get_caller (const KpStackTable *self, KpStackId stack)
{
  return get_stack (self, stack)->caller;
}

KpFrameId
kp_stack_table_get_leaf (const KpStackTable *self, KpStackId stack)
{
  return get_stack (self, stack)->leaf;
}

guint
kp_stack_table_unfold (const KpStackTable *self, KpStackId stack,
                       KpFrameId frames[KP_STACK_MAX_DEPTH])
{
  const guint depth = kp_stack_table_get_depth (self, stack);

  for (guint i = depth; i-- > 0; stack = kp_stack_table_get_caller (self, stack))
    frames[i] = kp_stack_table_get_leaf (self, stack);
  return depth;
}
