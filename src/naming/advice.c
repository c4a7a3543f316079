#include "src/naming/advice.h"

#include "src/base/maps.h"
#include "src/naming/packages.h"
#include "src/profile/facts.h"
#include "src/symbols/kernel-names.h"

/* Each costs a search of the package lists. */
#define MAX_COMMANDS 32

typedef struct {
  KpProfile *profile;
  const KpSymbolOrigins *origins;
  KpPackages *packages;
  guint n_commands;
} Adviser;

static void
advise (Adviser *self, const KpFrame *frame, const char *remedy, const char *command)
{
  kp_profile_set_advice (self->profile, frame, &(KpAdvice){ remedy, command });
}

static void
advise_on_kernel (Adviser *self, const KpFrame *frame)
{
  const KpKernelFiles *files = kp_symbol_origins_get_kernel (self->origins, frame->layer);
  const char *path = frame->mapping.path;
  g_autofree char *remedy = NULL;

  if (path == NULL && frame->offset == 0) {
    remedy = g_strdup ("An encrypted, nested or non-Linux guest can't be looked into");
  } else if (path == NULL || kp_kernel_name_is_pseudo_module (path)) {
    remedy = g_strdup_printf ("No known symbol covers it; give a copy of that boot's "
                              "/proc/kallsyms with %s",
                              files->list_option);
  } else if (g_str_equal (path, KP_KERNEL_PATH)) {
    remedy = g_strdup_printf ("Give that kernel's /proc/kallsyms with %s, or its vmlinuz with %s",
                              files->list_option, files->vmlinux_option);
  } else {
    remedy = g_strdup ("Give a folder that has that kernel's lib/modules with --symfs");
  }
  advise (self, frame, remedy, NULL);
}

static void
advise_on_program (Adviser *self, const KpFrame *frame)
{
  const KpMapping *mapping = &frame->mapping;
  g_autoptr (KpElfFile) copy = NULL;
  g_autofree char *command = NULL;
  g_autofree char *remedy = NULL;

  if (g_strcmp0 (mapping->section, KP_SECTION_UNREAD_FILE) == 0) {
    advise (self, frame,
            kp_profile_is_imported (self->profile)
                ? "That very build of the file wasn't found; give the recorded system's root with "
                  "--symfs, or unpack its 'perf archive' into ~/.debug"
                : "The file couldn't be read while recording; record as root",
            NULL);
    return;
  }
  if (self->n_commands++ < MAX_COMMANDS)
    command =
        g_str_equal (mapping->path, KP_VDSO_PATH)
            ? kp_packages_advise_for_kernel (
                  self->packages, kp_profile_get_fact (self->profile, KP_FACT_HOST_KERNEL))
            : kp_packages_advise_for_program (self->packages, mapping->path, mapping->build_id);
  if (command != NULL)
    remedy = g_strconcat (kp_packages_get_hint (self->packages), ". Or set DEBUGINFOD_URLS", NULL);
  else if (mapping->build_id == NULL)
    remedy =
        g_strdup ("It has no build ID to find a debug file by; run a copy that isn't stripped");
  else if ((copy = kp_finder_find_program (self->origins->host_finder, mapping->path,
                                           mapping->build_id, FALSE)) == NULL)
    remedy = g_strdup ("That build isn't on this machine; give its root, with its debug files, "
                       "with --symfs, or set DEBUGINFOD_URLS");
  else
    remedy = g_strdup ("Put its debug file in /usr/lib/debug/.build-id, or set DEBUGINFOD_URLS");
  advise (self, frame, remedy, command);
}

static const char *
choose_guest_remedy (const KpFrame *frame)
{
  const KpMapping *mapping = &frame->mapping;

  if (kp_frame_is_jit (frame))
    return "No file holds it: a JIT made it, and only that JIT's own tools know its names";
  if (mapping->path == NULL)
    return "Only the sampled address was taken. A recording finds a guest's programs unless "
           "--guest-programs is off, or a note or a cut says why not";
  if (g_strcmp0 (mapping->section, KP_SECTION_UNREAD_FILE) == 0)
    return "The file's headers were not in the guest's memory, so its code can't be placed";
  if (g_str_equal (mapping->path, KP_VDSO_PATH))
    return "Give the guest kernel's debug files with --symfs, or set DEBUGINFOD_URLS and give "
           "--guest-debuginfod";
  if (mapping->build_id == NULL)
    return "It has no build ID to find a debug file by; run a copy that isn't stripped, with "
           "kvmprof-agent in the guest";
  return "Give a copy of the guest's files, or of their debug files, with --symfs; or set "
         "DEBUGINFOD_URLS and give --guest-debuginfod";
}

static void
advise_on_frame (Adviser *self, const KpFrame *frame)
{
  const gboolean has_file = frame->mapping.path != NULL;

  if (kp_layer_is_kernel (frame->layer))
    advise_on_kernel (self, frame);
  else if (frame->layer == KP_LAYER_HOST_USER && has_file)
    advise_on_program (self, frame);
  else if (frame->layer == KP_LAYER_HOST_USER)
    advise (self, frame, "No file holds it: a JIT made it, as QEMU's TCG does", NULL);
  else
    advise (self, frame, choose_guest_remedy (frame), NULL);
}

void
kp_advise_on_names (KpProfile *profile, const KpSymbolOrigins *origins)
{
  const KpStackTable *stacks = kp_profile_get_stacks (profile);
  g_autoptr (KpPackages) packages = kp_packages_new (kp_finder_get_root (origins->host_finder));
  Adviser self = { profile, origins, packages };

  for (KpFrameId id = 0; id < kp_stack_table_count_frames (stacks); id++) {
    const KpFrame *frame = kp_stack_table_get_frame (stacks, id);

    if (kp_frame_is_nameless (frame) && kp_profile_get_advice (profile, frame) == NULL)
      advise_on_frame (&self, frame);
  }
}
