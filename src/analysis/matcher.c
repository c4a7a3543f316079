#include "src/analysis/matcher.h"

#include <string.h>

/* What one profile has, as sets of keys. */
typedef struct {
  GHashTable *names;
  GHashTable *builds;
  GHashTable *places[2]; /* The starts of the nameless functions, and of the named. */
  GHashTable *files_with_source;
  gboolean has_names[KP_N_LAYERS]; /* For a guest's programs, the names of their files will do. */
  gboolean has_unplaced_code[KP_N_LAYERS];
} Inventory;

struct _KpMatcher {
  Inventory own;
  Inventory other;
  GHashTable *unlike_builds; /* Those that have names in only one of the two. */
  GHashTable *blurred_files; /* Those in which the other has nameless code that can't be matched. */
};

/* A library's name ends in its version. */
static char *
name_file (const KpFrame *frame)
{
  char *name = frame->mapping.path != NULL ? g_path_get_basename (frame->mapping.path) : NULL;
  char *version = name != NULL ? strstr (name, ".so.") : NULL;

  if (version != NULL)
    version[strlen (".so")] = '\0';
  return name;
}

static char *
key_file (const KpFrame *frame)
{
  g_autofree char *name = name_file (frame);

  return g_strdup_printf ("%u %s", frame->layer, name != NULL ? name : "");
}

static char *
key_name (const KpFrame *frame)
{
  return g_strdup_printf ("%u %s", frame->layer, frame->name);
}

/* Offsets count from the section. */
static char *
key_build (const KpFrame *frame)
{
  return g_strdup_printf ("%u %s %s", frame->layer, frame->mapping.build_id,
                          frame->mapping.section != NULL ? frame->mapping.section : "");
}

static char *
key_place (const KpFrame *frame)
{
  g_autofree char *build = key_build (frame);

  return g_strdup_printf ("%s %" G_GUINT64_FORMAT, build, frame->function_offset);
}

static GHashTable *
new_set (void)
{
  return g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
}

/* @key: (transfer full) */
static gboolean
has (GHashTable *set, char *key)
{
  g_autofree char *owned = key;

  return g_hash_table_contains (set, owned);
}

static Inventory
take_inventory (const KpStackTable *stacks)
{
  Inventory self = { new_set (), new_set (), { new_set (), new_set () }, new_set () };

  for (KpFrameId id = 0; id < kp_stack_table_count_frames (stacks); id++) {
    const KpFrame *frame = kp_stack_table_get_frame (stacks, id);

    if (frame->kind != KP_FRAME_CODE)
      continue;
    self.has_names[frame->layer] |=
        frame->name != NULL || (frame->layer == KP_LAYER_GUEST_USER && frame->mapping.path != NULL);
    self.has_unplaced_code[frame->layer] |= frame->mapping.path == NULL;
    if (frame->name != NULL)
      g_hash_table_add (self.names, key_name (frame));
    if (frame->source.path != NULL)
      g_hash_table_add (self.files_with_source, key_file (frame));
    if (frame->mapping.build_id != NULL) {
      g_hash_table_add (self.builds, key_build (frame));
      g_hash_table_add (self.places[frame->name != NULL], key_place (frame));
    }
  }
  return self;
}

static void
inventory_clear (Inventory *self)
{
  g_hash_table_unref (self->names);
  g_hash_table_unref (self->builds);
  g_hash_table_unref (self->places[FALSE]);
  g_hash_table_unref (self->places[TRUE]);
  g_hash_table_unref (self->files_with_source);
}

static gboolean
is_build_shared (const KpMatcher *self, const KpFrame *frame)
{
  return frame->mapping.build_id != NULL && has (self->own.builds, key_build (frame)) &&
         has (self->other.builds, key_build (frame)) &&
         !has (self->unlike_builds, key_build (frame));
}

KpMatcher *
kp_matcher_new (const KpStackTable *own, const KpStackTable *other)
{
  KpMatcher *self = g_new (KpMatcher, 1);

  *self = (KpMatcher){ take_inventory (own), take_inventory (other), new_set (), new_set () };
  for (KpFrameId id = 0; id < kp_stack_table_count_frames (own); id++) {
    const KpFrame *frame = kp_stack_table_get_frame (own, id);

    if (frame->kind == KP_FRAME_CODE && frame->mapping.build_id != NULL &&
        has (self->other.places[frame->name == NULL], key_place (frame)))
      g_hash_table_add (self->unlike_builds, key_build (frame));
  }
  for (KpFrameId id = 0; id < kp_stack_table_count_frames (other); id++) {
    const KpFrame *frame = kp_stack_table_get_frame (other, id);

    if (kp_frame_is_nameless (frame) && frame->mapping.path != NULL &&
        !is_build_shared (self, frame))
      g_hash_table_add (self->blurred_files, key_file (frame));
  }
  return self;
}

void
kp_matcher_free (KpMatcher *self)
{
  if (self == NULL)
    return;
  inventory_clear (&self->own);
  inventory_clear (&self->other);
  g_hash_table_unref (self->unlike_builds);
  g_hash_table_unref (self->blurred_files);
  g_free (self);
}

gboolean
kp_matcher_lacks_inlining (const KpMatcher *self, const KpFrame *frame)
{
  return frame->source.inline_depth > 0 && !has (self->other.files_with_source, key_file (frame));
}

gboolean
kp_matcher_matches (const KpMatcher *self, const KpFrame *frame, char **file)
{
  const KpLayer layer = frame->layer;

  *file = NULL;
  if (frame->kind != KP_FRAME_CODE)
    return TRUE;
  /* A kernel or a guest that had no symbols at all has no files either. */
  if (layer != KP_LAYER_HOST_USER && self->other.has_unplaced_code[layer] &&
      !self->other.has_names[layer])
    return FALSE;
  if (kp_frame_is_jit (frame))
    return TRUE;
  if (frame->name == NULL ? is_build_shared (self, frame)
                          : has (self->other.names, key_name (frame)) ||
                                !has (self->blurred_files, key_file (frame)))
    return TRUE;
  if (layer == KP_LAYER_HOST_USER || !self->own.has_unplaced_code[layer] ||
      self->own.has_names[layer])
    *file = name_file (frame);
  return FALSE;
}
