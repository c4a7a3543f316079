#include "src/naming/resolve.h"

#include "src/naming/binaries.h"
#include "src/naming/known-code.h"
#include "src/naming/late-list.h"
#include "src/profile/other-guests.h"
#include "src/symbols/build-id.h"
#include "src/symbols/demangle.h"

typedef struct {
  KpProfile *profile;
  KpSymbolOrigins *origins;
  KpResolveDepth depth;
  KpBinaries *binaries;
  const KpKnownCode *known;
  KpNames *names;
  const KpKallsyms *lists[KP_N_LAYERS];
} Resolver;

/* Returns: (transfer full) (nullable): a name that @frame borrows. */
static char *
name_by_symbol (KpFrame *frame, KpBinaryFiles *binary, guint64 address)
{
  const KpElfFunction *function = kp_binary_files_find_function (binary, address);
  char *demangled;

  if (function == NULL)
    return NULL;
  /* Reports take a guest's names as they are. */
  demangled = kp_layer_is_guest (frame->layer) ? kp_demangle (function->name) : NULL;
  frame->name = demangled != NULL ? demangled : function->name;
  frame->function_offset = frame->offset - (address - function->start);
  return demangled;
}

static void
resolve_frame (Resolver *self, KpNamedFrame found)
{
  KpSourceLevel levels[KP_SOURCE_MAX_LEVELS];
  const gboolean wants_source = self->depth > KP_RESOLVE_NAMES && found.n_levels == 0;
  KpFrame *frame = &found.named;
  KpBinaryFiles *binary = NULL;
  g_autofree char *demangled = NULL;
  guint64 address;

  kp_known_code_name (self->known, frame);
  if (self->lists[frame->layer] != NULL && !kp_frame_is_pe (frame))
    kp_late_list_name (self->lists[frame->layer], frame);
  if ((frame->name == NULL || wants_source) && !kp_frame_is_pe (frame))
    binary = kp_binaries_get (self->binaries, frame);
  if (binary != NULL && kp_binary_files_place (binary, frame, &address)) {
    if (frame->name == NULL)
      demangled = name_by_symbol (frame, binary, address);
    /* Padding has the line of the code before it. */
    if (wants_source && frame->name != NULL) {
      found.n_levels = kp_binary_files_find_source (binary, address, levels);
      found.levels = levels;
    }
  }
  if (found.n_levels > 0 || !kp_frames_equal (frame, &found.recorded))
    kp_names_add (self->names, &found);
}

static void
check_vmlinux (const Resolver *self, KpLayer layer)
{
  const KpKernelFiles *files = kp_symbol_origins_get_kernel (self->origins, layer);
  const char *given = files->vmlinux != NULL ? kp_elf_file_get_build_id (files->vmlinux) : NULL;
  const KpStackTable *stacks = kp_profile_get_stacks (self->profile);
  const char *recorded = NULL;

  for (KpFrameId id = 0; given != NULL && id < kp_stack_table_count_frames (stacks); id++) {
    const KpFrame *frame = kp_stack_table_get_frame (stacks, id);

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
    kp_profile_set_gap_printf (
        self->profile, "debuginfod",
        error->code == KP_ERROR_UNSUPPORTED
            ? "Install the package libdebuginfod1, or elfutils-debuginfod-client on RHEL"
            : "Check that this machine can reach the server, name another in "
              "DEBUGINFOD_URLS, or raise DEBUGINFOD_TIMEOUT",
        "%s", error->message);
}

/* @earlier: the profile's gaps before the search. Equal texts of a profile have one address. */
static void
keep_new_gaps (const Resolver *self, const GArray *earlier)
{
  const GArray *gaps = kp_profile_get_gaps (self->profile);

  for (guint i = 0; i < gaps->len; i++)
    if (i >= earlier->len ||
        g_array_index (gaps, KpGap, i).summary != g_array_index (earlier, KpGap, i).summary)
      kp_names_add_gap (self->names, &g_array_index (gaps, KpGap, i));
}

/* Advice is for the files that are still without names. */
static void
examine_system (const Resolver *self)
{
  const KpStackTable *stacks = kp_profile_get_stacks (self->profile);

  kp_system_examine (&self->names->system, self->origins);
  for (KpFrameId id = 0; id < kp_stack_table_count_frames (stacks); id++) {
    const KpFrame frame =
        kp_names_lookup (self->names, kp_stack_table_get_frame (stacks, id)).named;

    if (kp_frame_is_nameless (&frame) && frame.layer == KP_LAYER_HOST_USER)
      kp_system_examine_program (&self->names->system, self->origins, &frame.mapping);
  }
}

KpNames *
kp_names_seek (KpProfile *profile, KpSymbolOrigins *origins, KpResolveDepth depth,
               const KpNames *archived)
{
  static const KpLayer kernels[] = { KP_LAYER_HOST_KERNEL, KP_LAYER_GUEST_KERNEL };
  const KpStackTable *stacks = kp_profile_get_stacks (profile);
  g_autoptr (GArray) earlier_gaps = g_array_copy ((GArray *) kp_profile_get_gaps (profile));
  g_autoptr (KpBinaries) binaries = kp_binaries_new (origins, profile, archived != NULL);
  g_autoptr (KpKnownCode) known = kp_known_code_new (stacks);
  Resolver self = { profile, origins, depth, binaries, known, kp_names_new () };

  for (gsize i = 0; i < G_N_ELEMENTS (kernels); i++)
    self.lists[kernels[i]] = kp_late_list_choose (profile, origins, kernels[i]);
  for (KpFrameId id = 0; id < kp_stack_table_count_frames (stacks); id++) {
    const KpFrame *frame = kp_stack_table_get_frame (stacks, id);

    if (frame->kind == KP_FRAME_CODE)
      resolve_frame (&self, archived != NULL ? kp_names_lookup (archived, frame)
                                             : (KpNamedFrame){ *frame, *frame });
  }
  for (gsize i = 0; i < G_N_ELEMENTS (kernels); i++)
    check_vmlinux (&self, kernels[i]);
  check_downloads (&self);
  kp_binaries_note_flaws (binaries, profile);
  keep_new_gaps (&self, earlier_gaps);
  examine_system (&self);
  return self.names;
}

void
kp_profile_resolve (KpProfile *profile, KpSymbolOrigins *origins, KpResolveDepth depth)
{
  g_autoptr (KpNames) names = kp_names_seek (profile, origins, depth, NULL);

  kp_names_apply (names, profile, depth);
}
