#include "src/naming/resolve.h"

#include "src/naming/advice.h"
#include "src/naming/binary-files.h"
#include "src/naming/known-code.h"
#include "src/naming/late-list.h"
#include "src/symbols/build-id.h"
#include "src/symbols/demangle.h"

/* A guest can make up files without end, and each may cost a search or a download. */
#define MAX_BINARIES 1024

typedef struct {
  KpProfile *profile;
  KpSymbolOrigins *origins;
  KpResolveDepth depth;
  const KpKallsyms *lists[KP_N_LAYERS];
  GHashTable *binaries; /* A copy of a mapping's first frame to its KpBinaryFiles, or to NULL. */
  KpStackTable *stacks;
  GArray *frames; /* The new KpFrameIds, those of each old frame together. */
  GArray *starts; /* For each old frame and the end, a guint: its place in @frames. */
  const KpKnownCode *known;
} Resolver;

static gboolean
mappings_equal (gconstpointer left, gconstpointer right)
{
  return kp_frames_share_file (left, right) &&
         g_strcmp0 (((const KpFrame *) left)->mapping.section,
                    ((const KpFrame *) right)->mapping.section) == 0;
}

static KpBinaryFiles *
get_binary (Resolver *self, const KpFrame *frame)
{
  gpointer binary = NULL;

  if (frame->mapping.path != NULL &&
      !g_hash_table_lookup_extended (self->binaries, frame, NULL, &binary) &&
      g_hash_table_size (self->binaries) < MAX_BINARIES) {
    binary = kp_binary_files_open (self->origins, self->profile, frame);
    g_hash_table_insert (self->binaries, g_memdup2 (frame, sizeof *frame), binary);
  }
  return binary;
}

static void
emit (Resolver *self, const KpFrame *frame)
{
  const KpFrameId id = kp_stack_table_add_frame (self->stacks, frame);

  g_array_append_val (self->frames, id);
}

static void
emit_with_source (Resolver *self, KpBinaryFiles *binary, guint64 address, KpFrame frame)
{
  KpSourceLevel levels[KP_SOURCE_MAX_LEVELS];
  const guint n_levels = kp_binary_files_find_source (binary, address, levels);

  if (n_levels == 0)
    emit (self, &frame);
  for (guint i = 0; i < n_levels; i++) {
    frame.name = i > 0 ? levels[i].function : frame.name;
    frame.source = (KpSourcePlace){ levels[i].path, levels[i].line, i };
    emit (self, &frame);
  }
}

static void
resolve_frame (Resolver *self, KpFrame frame)
{
  const KpElfFunction *function;
  KpBinaryFiles *binary = NULL;
  g_autofree char *demangled = NULL;
  guint64 address;

  kp_known_code_name (self->known, &frame);
  if (self->lists[frame.layer] != NULL)
    kp_late_list_name (self->lists[frame.layer], &frame);
  if (frame.kind == KP_FRAME_CODE && (frame.name == NULL || self->depth > KP_RESOLVE_NAMES))
    binary = get_binary (self, &frame);
  if (binary == NULL || !kp_binary_files_place (binary, &frame, &address)) {
    emit (self, &frame);
    return;
  }

  if (frame.name == NULL && (function = kp_binary_files_find_function (binary, address)) != NULL) {
    /* Reports take a guest's names as they are. */
    demangled = kp_layer_is_guest (frame.layer) ? kp_demangle (function->name) : NULL;
    frame.name = demangled != NULL ? demangled : function->name;
    frame.function_offset = frame.offset - (address - function->start);
  }
  /* Padding has the line of the code before it. */
  if (self->depth > KP_RESOLVE_NAMES && frame.name != NULL)
    emit_with_source (self, binary, address, frame);
  else
    emit (self, &frame);
}

/* Returns: (transfer full): the new id of each old stack. */
static KpStackId *
rebuild_stacks (const Resolver *self, const KpStackTable *old)
{
  const guint n_stacks = kp_stack_table_count_stacks (old);
  KpStackId *ids = g_new0 (KpStackId, n_stacks);

  for (KpStackId id = KP_STACK_EMPTY + 1; id < n_stacks; id++) {
    const guint *start = &g_array_index (self->starts, guint, kp_stack_table_get_leaf (old, id));
    const KpStackId caller = ids[kp_stack_table_get_caller (old, id)];
    guint end = start[1];

    /* In a very deep stack, real frames have first call on the room. */
    if (kp_stack_table_get_depth (self->stacks, caller) + KP_SOURCE_MAX_LEVELS >
        KP_STACK_MAX_DEPTH / 2)
      end = start[0] + (kp_stack_table_get_depth (self->stacks, caller) < KP_STACK_MAX_DEPTH);
    ids[id] = caller;
    for (guint i = start[0]; i < end; i++)
      ids[id] =
          kp_stack_table_push (self->stacks, ids[id], g_array_index (self->frames, KpFrameId, i));
  }
  return ids;
}

static void
check_vmlinux (const Resolver *self, KpLayer layer)
{
  const KpKernelFiles *files = kp_symbol_origins_get_kernel (self->origins, layer);
  const char *given = files->vmlinux != NULL ? kp_elf_file_get_build_id (files->vmlinux) : NULL;
  const char *recorded = NULL;

  for (KpFrameId id = 0; given != NULL && id < kp_stack_table_count_frames (self->stacks); id++) {
    const KpFrame *frame = kp_stack_table_get_frame (self->stacks, id);

    if (frame->kind != KP_FRAME_CODE || frame->layer != layer ||
        g_strcmp0 (frame->mapping.path, KP_KERNEL_PATH) != 0)
      continue;
    recorded = frame->mapping.build_id;
    if (kp_build_ids_match (given, recorded))
      return;
  }
  if (recorded == NULL)
    return;
  kp_profile_set_gap_printf (self->profile, kp_kernel_mismatch_gap_id (layer),
                             "Give the vmlinuz or vmlinux of the kernel that was recorded",
                             "%s is not used: it is another kernel's, with build ID %s, not %s",
                             files->vmlinux_option, given, recorded);
}

static void
check_downloads (const Resolver *self)
{
  g_autoptr (GError) error = NULL;

  if (!kp_downloader_check (self->origins->downloader, &error))
    kp_profile_set_gap_printf (self->profile, "debuginfod",
                               "Check DEBUGINFOD_URLS, or raise DEBUGINFOD_TIMEOUT", "%s",
                               error->message);
}

void
kp_profile_resolve (KpProfile *profile, KpSymbolOrigins *origins, KpResolveDepth depth)
{
  static const KpLayer kernels[] = { KP_LAYER_HOST_KERNEL, KP_LAYER_GUEST_KERNEL };
  const KpStackTable *old = kp_profile_get_stacks (profile);
  g_autoptr (GHashTable) binaries = g_hash_table_new_full (
      kp_frame_hash_file, mappings_equal, g_free, (GDestroyNotify) kp_binary_files_free);
  g_autoptr (GArray) frames = g_array_new (FALSE, FALSE, sizeof (KpFrameId));
  g_autoptr (GArray) starts = g_array_new (FALSE, FALSE, sizeof (guint));
  g_autoptr (KpKnownCode) known = kp_known_code_new (old);
  Resolver self = { profile, origins, depth, { NULL }, binaries, kp_stack_table_new (),
                    frames,  starts,  known };
  g_autofree KpStackId *ids = NULL;

  for (gsize i = 0; i < G_N_ELEMENTS (kernels); i++)
    self.lists[kernels[i]] = kp_late_list_choose (profile, origins, kernels[i]);
  for (KpFrameId id = 0; id < kp_stack_table_count_frames (old); id++) {
    g_array_append_val (starts, frames->len);
    resolve_frame (&self, *kp_stack_table_get_frame (old, id));
  }
  g_array_append_val (starts, frames->len);
  ids = rebuild_stacks (&self, old);
  kp_profile_replace_stacks (profile, self.stacks, ids);

  for (gsize i = 0; i < G_N_ELEMENTS (kernels); i++)
    check_vmlinux (&self, kernels[i]);
  check_downloads (&self);
  kp_advise_on_names (profile, origins);
}
