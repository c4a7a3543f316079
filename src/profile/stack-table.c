#include "src/profile/stack-table.h"

#include "src/base/hash.h"

#define N_RECENT 8192

typedef struct {
  KpFrame frame;
  KpFrameId id;
} FrameEntry;

typedef struct {
  guint64 key; /* The caller above the leaf. */
  KpStackId id;
  guint32 depth;
} StackEntry;

struct _KpStackTable {
  GStringChunk *strings;
  GPtrArray *frames;
  GPtrArray *stacks;
  GHashTable *frame_set;
  GHashTable *stack_set;
  KpStackId recent[N_RECENT]; /* By caller and offset: a guess that mostly spares both lookups. */
};

KpStackTable *
kp_stack_table_new (void)
{
  KpStackTable *self = g_new0 (KpStackTable, 1);

  self->strings = g_string_chunk_new (4096);
  self->frames = g_ptr_array_new_with_free_func (g_free);
  self->stacks = g_ptr_array_new_with_free_func (g_free);
  self->frame_set = g_hash_table_new (kp_frame_hash, kp_frames_equal);
  self->stack_set = g_hash_table_new (kp_hash_u64_key, g_int64_equal);
  g_ptr_array_add (self->stacks, g_new0 (StackEntry, 1));
  return self;
}

void
kp_stack_table_free (KpStackTable *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->stack_set);
  g_hash_table_unref (self->frame_set);
  g_ptr_array_unref (self->stacks);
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
  const guint64 key = (guint64) caller << 32 | frame;
  StackEntry *entry = g_hash_table_lookup (self->stack_set, &key);

  if (entry != NULL)
    return entry->id;

  entry = g_new (StackEntry, 1);
  *entry = (StackEntry){ key, self->stacks->len, kp_stack_table_get_depth (self, caller) + 1 };
  g_assert (entry->depth <= KP_STACK_MAX_DEPTH);
  g_ptr_array_add (self->stacks, entry);
  g_hash_table_add (self->stack_set, entry);
  return entry->id;
}

KpStackId
kp_stack_table_add (KpStackTable *self, const KpFrame *frames, guint n_frames)
{
  KpStackId stack = KP_STACK_EMPTY;

  for (guint i = 0; i < n_frames; i++) {
    KpStackId *guess =
        &self->recent[kp_hash_u64 (frames[i].offset ^ (guint64) stack << 32) % N_RECENT];

    if (*guess == KP_STACK_EMPTY || kp_stack_table_get_caller (self, *guess) != stack ||
        !kp_frames_equal (&frames[i],
                          kp_stack_table_get_frame (self, kp_stack_table_get_leaf (self, *guess))))
      *guess = kp_stack_table_push (self, stack, kp_stack_table_add_frame (self, &frames[i]));
    stack = *guess;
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
  return g_ptr_array_index (self->stacks, stack);
}

guint
kp_stack_table_get_depth (const KpStackTable *self, KpStackId stack)
{
  return get_stack (self, stack)->depth;
}

KpStackId
kp_stack_table_get_caller (const KpStackTable *self, KpStackId stack)
{
  return get_stack (self, stack)->key >> 32;
}

KpFrameId
kp_stack_table_get_leaf (const KpStackTable *self, KpStackId stack)
{
  return (KpFrameId) get_stack (self, stack)->key;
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
