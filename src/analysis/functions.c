#include "src/analysis/functions.h"

#include <string.h>

#include "src/analysis/matcher.h"
#include "src/base/text.h"
#include "src/profile/other-guests.h"
#include "src/symbols/demangle.h"

struct _KpFunctions {
  const KpStackTable *stacks;
  GPtrArray *functions;
  GPtrArray *by_frame;
};

static const struct {
  const char *id;
  const char *suffix;
  const char *unplaced; /* Stands for the file, where code has none. */
} layers[KP_N_LAYERS] = {
  [KP_LAYER_GUEST_USER] = { "guest-user", "_[u]", "user" },
  [KP_LAYER_GUEST_KERNEL] = { "guest-kernel", "_[g]", "kernel" },
  [KP_LAYER_HOST_KERNEL] = { "host-kernel", "_[k]", "kernel" },
  [KP_LAYER_HOST_USER] = { "host-user", "", "anon" },
};

static const char *const marker_names[KP_N_FRAME_KINDS] = {
  [KP_FRAME_GUEST] = "guest",
  [KP_FRAME_PROCESS] = "process",
  [KP_FRAME_EXIT] = "exit",
  [KP_FRAME_COROUTINE] = "coroutine",
  [KP_FRAME_LINK] = "inferred link",
  [KP_FRAME_CUT] = "stack cut",
  [KP_FRAME_DISK] = "disk",
  [KP_FRAME_METADATA] = "image metadata",
  [KP_FRAME_GUEST_TIME] = "timed in the guest",
  [KP_FRAME_QUEUED] = "queued",
  [KP_FRAME_THROTTLED] = "throttled",
  [KP_FRAME_FLOW] = "flow",
};

char *
kp_label_escape (const char *text)
{
  return kp_text_escape (text, ";[]");
}

const char *
kp_layer_id (KpLayer layer)
{
  return layers[layer].id;
}

static char *
name_module (const KpFrame *frame)
{
  const char *path = frame->kind == KP_FRAME_CODE ? frame->mapping.path : NULL;
  const char *slash = path != NULL ? strrchr (path, '/') : NULL;

  return path != NULL ? kp_label_escape (slash != NULL ? slash + 1 : path) : NULL;
}

static char *
name_function (const KpFrame *frame, const char *module)
{
  /* A guest's names are demangled where they are found, since they can do no harm there. */
  g_autofree char *demangled =
      frame->name != NULL && (!kp_layer_is_guest (frame->layer) || frame->source.inline_depth > 0)
          ? kp_demangle (frame->name)
          : NULL;
  g_autofree char *name =
      frame->name != NULL ? kp_label_escape (demangled != NULL ? demangled : frame->name) : NULL;

  if (frame->kind != KP_FRAME_CODE)
    return name != NULL ? g_strdup_printf ("[%s: %s]", marker_names[frame->kind], name)
                        : g_strdup_printf ("[%s]", marker_names[frame->kind]);
  /* Windows's own tools write it so, and the module often matters more than the function. */
  if (name != NULL && kp_frame_is_pe (frame))
    return g_strconcat (module, "!", name, NULL);
  if (name != NULL)
    return g_steal_pointer (&name);
  if (kp_frame_is_jit (frame))
    return g_strdup ("(JIT code)");
  if (frame->layer == KP_LAYER_GUEST_USER && module == NULL)
    return g_strdup ("(user code)");
  if (frame->layer == KP_LAYER_GUEST_KERNEL && module == NULL && frame->function_offset == 0)
    return g_strdup ("(hidden code)");
  return g_strdup_printf ("%s+0x%" G_GINT64_MODIFIER "x",
                          module != NULL ? module : layers[frame->layer].unplaced,
                          frame->function_offset);
}

/* @matcher: (nullable) */
static KpFunction *
function_new (const KpFrame *frame, guint index, const KpMatcher *matcher)
{
  KpFunction *function = g_new (KpFunction, 1);
  g_autofree char *file = NULL;

  *function = (KpFunction){ .index = index, .frame = frame };
  if (matcher == NULL || kp_matcher_matches (matcher, frame, &file)) {
    function->module = name_module (frame);
    function->name = name_function (frame, function->module);
  } else if (file == NULL && frame->layer == KP_LAYER_GUEST_USER) {
    function->name = g_strdup ("(user code)");
  } else {
    function->module = file != NULL ? kp_label_escape (file) : NULL;
    function->name = g_strdup_printf (
        "%s (unmatched)", file != NULL ? function->module : layers[frame->layer].unplaced);
  }
  function->label = g_strconcat (
      function->name, frame->kind == KP_FRAME_CODE ? layers[frame->layer].suffix : "", NULL);
  function->work = kp_layer_is_guest (frame->layer)
                       ? KP_WORK_OTHER
                       : kp_work_of_function (function->name, function->module);
  return function;
}

static void
function_free (gpointer data)
{
  KpFunction *function = data;

  g_free (function->name);
  g_free (function->label);
  g_free (function->module);
  g_free (function);
}

static guint
hash_function (gconstpointer key)
{
  return g_str_hash (((const KpFunction *) key)->label);
}

static gboolean
functions_equal (gconstpointer left, gconstpointer right)
{
  const KpFunction *a = left;
  const KpFunction *b = right;

  return g_str_equal (a->label, b->label) && a->frame->layer == b->frame->layer &&
         g_strcmp0 (a->module, b->module) == 0;
}

KpFunctions *
kp_functions_new (const KpStackTable *stacks, const KpStackTable *counterpart)
{
  g_autoptr (KpMatcher) matcher = counterpart != NULL ? kp_matcher_new (stacks, counterpart) : NULL;
  KpFunctions *self = g_new (KpFunctions, 1);
  g_autoptr (GHashTable) known = g_hash_table_new (hash_function, functions_equal);

  *self =
      (KpFunctions){ stacks, g_ptr_array_new_with_free_func (function_free), g_ptr_array_new () };
  for (KpFrameId id = 0; id < kp_stack_table_count_frames (stacks); id++) {
    const KpFrame *frame = kp_stack_table_get_frame (stacks, id);
    KpFunction *function = function_new (frame, self->functions->len, matcher);
    KpFunction *twin = g_hash_table_lookup (known, function);

    /* An inlined call's frame comes straight after its caller's. */
    if (matcher != NULL && id > 0 && kp_matcher_lacks_inlining (matcher, frame))
      twin = g_ptr_array_index (self->by_frame, id - 1);
    g_ptr_array_add (self->by_frame, twin != NULL ? twin : function);
    if (twin != NULL) {
      function_free (function);
    } else {
      g_hash_table_add (known, function);
      g_ptr_array_add (self->functions, function);
    }
  }
  return self;
}

void
kp_functions_free (KpFunctions *self)
{
  if (self == NULL)
    return;
  g_ptr_array_unref (self->by_frame);
  g_ptr_array_unref (self->functions);
  g_free (self);
}

guint
kp_functions_count (const KpFunctions *self)
{
  return self->functions->len;
}

const KpFunction *
kp_functions_get (const KpFunctions *self, guint index)
{
  return g_ptr_array_index (self->functions, index);
}

const KpFunction *
kp_functions_get_for_frame (const KpFunctions *self, KpFrameId frame)
{
  return g_ptr_array_index (self->by_frame, frame);
}

guint
kp_functions_unfold (const KpFunctions *self, KpStackId stack,
                     const KpFunction *path[KP_STACK_MAX_DEPTH])
{
  KpFrameId frames[KP_STACK_MAX_DEPTH];
  const guint depth = kp_stack_table_unfold (self->stacks, stack, frames);

  for (guint i = 0; i < depth; i++)
    path[i] = g_ptr_array_index (self->by_frame, frames[i]);
  return depth;
}

gboolean
kp_function_is (const KpFunction *function, KpLayer layer, const char *name)
{
  const gsize length = strlen (name);

  return function->frame->kind == KP_FRAME_CODE && function->frame->layer == layer &&
         strncmp (function->name, name, length) == 0 &&
         (function->name[length] == '\0' || function->name[length] == '.');
}
