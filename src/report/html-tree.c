#include "src/report/html-tree.h"

#include "src/base/encode.h"
#include "src/base/hash.h"
#include "src/base/numbering.h"

enum {
  PARENT_DISTANCE,
  FUNCTION,
  IS_INLINED,
  FILE_NUMBER, /* From 1. These two are there once for each view. */
  LINE = FILE_NUMBER + KP_N_EVENT_KINDS,
  N_COLUMNS = LINE + KP_N_EVENT_KINDS
};

typedef struct {
  guint32 columns[N_COLUMNS];
  guint8 has_own_line[KP_N_EVENT_KINDS]; /* Rather than that of a call. */
} Node;

typedef struct {
  const KpFunction *function; /* NULL for threads. */
  const char *thread_label;
} Name;

struct _KpPageTree {
  GArray *nodes;
  GHashTable *children; /* A parent above a function, to their node. */
  GArray *names;
  KpNumbering *name_numbers;
  GHashTable *known_names; /* A KpFunction or a thread's label to its number. */
  KpNumbering *files;
};

KpPageTree *
kp_page_tree_new (void)
{
  KpPageTree *self = g_new (KpPageTree, 1);

  *self = (KpPageTree){
    .nodes = g_array_set_size (g_array_new (FALSE, TRUE, sizeof (Node)), 1),
    .children = g_hash_table_new_full (kp_hash_u64_key, g_int64_equal, g_free, NULL),
    .names = g_array_new (FALSE, FALSE, sizeof (Name)),
    .name_numbers = kp_numbering_new (),
    .known_names = g_hash_table_new (NULL, NULL),
    .files = kp_numbering_new (),
  };
  return self;
}

void
kp_page_tree_free (KpPageTree *self)
{
  if (self == NULL)
    return;
  kp_numbering_free (self->files);
  g_hash_table_unref (self->known_names);
  kp_numbering_free (self->name_numbers);
  g_array_unref (self->names);
  g_hash_table_unref (self->children);
  g_array_unref (self->nodes);
  g_free (self);
}

/* One of @function and @thread_label is NULL. */
static guint
number_name (KpPageTree *self, const KpFunction *function, const char *thread_label)
{
  gconstpointer thing = function != NULL ? (gconstpointer) function : thread_label;
  const Name name = { function, thread_label };
  g_autofree char *key = NULL;
  gpointer number;
  gboolean is_new;

  if (g_hash_table_lookup_extended (self->known_names, thing, NULL, &number))
    return GPOINTER_TO_UINT (number);
  key = function != NULL ? g_strconcat (function->label, ";", function->module, NULL)
                         : g_strconcat (";", thread_label, NULL);
  number = GUINT_TO_POINTER (kp_numbering_add (self->name_numbers, key, &is_new));
  if (is_new)
    g_array_append_val (self->names, name);
  g_hash_table_insert (self->known_names, (gpointer) thing, number);
  return GPOINTER_TO_UINT (number);
}

static guint
descend (KpPageTree *self, guint parent, guint function, gboolean is_inlined)
{
  const guint64 key = (guint64) parent << 32 | function;
  const guint known = GPOINTER_TO_UINT (g_hash_table_lookup (self->children, &key));
  Node node = { { self->nodes->len - parent, function, is_inlined } };

  if (known != 0)
    return known;
  g_hash_table_insert (self->children, g_memdup2 (&key, sizeof key),
                       GUINT_TO_POINTER (self->nodes->len));
  g_array_append_val (self->nodes, node);
  return self->nodes->len - 1;
}

static void
offer_line (KpPageTree *self, guint index, KpEventKind view, const KpSourcePlace *source,
            gboolean is_leaf)
{
  Node *node = &g_array_index (self->nodes, Node, index);

  if (source->path == NULL || node->has_own_line[view] ||
      (!is_leaf && node->columns[FILE_NUMBER + view] != 0))
    return;
  node->columns[FILE_NUMBER + view] = kp_numbering_add (self->files, source->path, NULL) + 1;
  node->columns[LINE + view] = source->line;
  node->has_own_line[view] = is_leaf;
}

guint
kp_page_tree_add (KpPageTree *self, const KpSelection *selection, KpEventKind view,
                  const KpStackTotal *total, const char *thread_label)
{
  const KpStackTable *stacks = kp_profile_get_stacks (kp_selection_get_profile (selection));
  const KpFunctions *functions = kp_selection_get_functions (selection);
  KpFrameId frames[KP_STACK_MAX_DEPTH];
  const guint depth = kp_stack_table_unfold (stacks, total->stack, frames);
  guint node = descend (self, 0, number_name (self, NULL, thread_label), FALSE);

  for (guint i = 0; i < depth; i++) {
    const KpSourcePlace *source = &kp_stack_table_get_frame (stacks, frames[i])->source;

    node = descend (self, node,
                    number_name (self, kp_functions_get_for_frame (functions, frames[i]), NULL),
                    source->inline_depth > 0);
    offer_line (self, node, view, source, i == depth - 1);
  }
  return node;
}

static void
add_name (JsonBuilder *json, const Name *name)
{
  static const char *const kinds[KP_N_FRAME_KINDS] = {
    [KP_FRAME_CODE] = "code",         [KP_FRAME_GUEST] = "marker",  [KP_FRAME_PROCESS] = "marker",
    [KP_FRAME_COROUTINE] = "marker",  [KP_FRAME_DISK] = "marker",   [KP_FRAME_METADATA] = "marker",
    [KP_FRAME_GUEST_TIME] = "marker", [KP_FRAME_LINK] = "inferred", [KP_FRAME_EXIT] = "exit",
    [KP_FRAME_CUT] = "cut",           [KP_FRAME_QUEUED] = "marker", [KP_FRAME_THROTTLED] = "marker",
    [KP_FRAME_FLOW] = "marker",
  };
  const KpFunction *function = name->function;

  kp_json_begin_object (json, NULL);
  kp_json_add_text (json, "label", function != NULL ? function->label : name->thread_label);
  kp_json_add_text (json, "kind", function != NULL ? kinds[function->frame->kind] : "thread");
  kp_json_add_text (json, "layer",
                    kp_layer_id (function != NULL ? function->frame->layer : KP_LAYER_HOST_USER));
  kp_json_add_text (json, "module", function != NULL ? function->module : NULL);
  json_builder_end_object (json);
}

void
kp_page_tree_add_names (const KpPageTree *self, JsonBuilder *json)
{
  const GPtrArray *files = kp_numbering_get_all (self->files);

  kp_json_begin_array (json, "functions");
  for (guint i = 0; i < self->names->len; i++)
    add_name (json, &g_array_index (self->names, Name, i));
  json_builder_end_array (json);
  kp_json_begin_array (json, "files");
  for (guint i = 0; i < files->len; i++)
    kp_json_add_text (json, NULL, files->pdata[i]);
  json_builder_end_array (json);
}

void
kp_page_tree_encode (const KpPageTree *self, GByteArray *out)
{
  kp_encode_varint (out, self->nodes->len);
  for (guint column = 0; column < N_COLUMNS; column++)
    for (guint i = 0; i < self->nodes->len; i++)
      kp_encode_varint (out, g_array_index (self->nodes, Node, i).columns[column]);
}
