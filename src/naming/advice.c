#include "src/naming/advice.h"

#include "src/base/maps.h"
#include "src/profile/facts.h"
#include "src/profile/other-guests.h"
#include "src/symbols/build-id.h"
#include "src/symbols/kernel-names.h"

typedef struct {
  KpProfile *profile;
  const KpSystem *system;
} Adviser;

static void
advise (const Adviser *self, const KpFrame *frame, const char *remedy)
{
  kp_profile_set_advice (self->profile, frame, &(KpAdvice){ remedy });
}

/* A configured server may be the user's own, and have anything. The distribution's public one has
 * only what the distribution built, which @is_homemade rules out. */
static void
advise_after_fetching (const Adviser *self, const KpFrame *frame, gboolean is_homemade,
                       KpAdvice advice)
{
  const KpSystem *system = self->system;

  if (!kp_layer_is_guest (frame->layer) && kp_build_id_is_valid (frame->mapping.build_id)) {
    if (system->servers == KP_SERVERS_NONE && !is_homemade)
      advice.server = kp_packages_get_server (system->packages);
    advice.is_fetchable = system->servers == KP_SERVERS_CONFIGURED || advice.server != NULL;
  }
  kp_profile_set_advice (self->profile, frame, &advice);
}

static void
advise_on_kernel (const Adviser *self, const KpFrame *frame)
{
  const char *whose = kp_layer_is_guest (frame->layer) ? "guest" : "";
  const char *path = frame->mapping.path;
  g_autofree char *remedy = NULL;

  if (path == NULL && frame->offset == 0) {
    advise (self, frame,
            "An encrypted or nested guest can't be looked into, nor a 32-bit one on Intel");
  } else if (path == NULL || kp_kernel_name_is_pseudo_module (path)) {
    remedy = g_strdup_printf ("No known symbol covers it; give a copy of that boot's "
                              "/proc/kallsyms with --%skallsyms",
                              whose);
    advise (self, frame, remedy);
  } else {
    remedy = g_str_equal (path, KP_KERNEL_PATH)
                 ? g_strdup_printf ("Give that kernel's /proc/kallsyms with --%skallsyms, or its "
                                    "vmlinuz with --%svmlinux",
                                    whose, whose)
                 : g_strdup ("Give a folder that has that kernel's lib/modules with --symfs");
    advise_after_fetching (self, frame, FALSE, (KpAdvice){ remedy });
  }
}

static void
advise_on_build (const Adviser *self, const KpFrame *frame)
{
  const KpPackages *packages = self->system->packages;
  const KpMapping *mapping = &frame->mapping;
  const gboolean is_vdso = g_str_equal (mapping->path, KP_VDSO_PATH);
  const char *owner = g_tree_lookup (self->system->owners, mapping->build_id);
  const gboolean is_homemade =
      !is_vdso && g_strcmp0 (owner, "") == 0 && kp_packages_know_owners (packages);
  g_autofree char *command =
      is_vdso ? kp_packages_advise_for_kernel (
                    packages, kp_profile_get_fact (self->profile, KP_FACT_HOST_KERNEL))
              : kp_packages_advise_for_program (packages, owner, mapping->build_id);
  const char *remedy = command != NULL ? kp_packages_introduce (packages, command)
                       : owner != NULL
                           ? "Put its debug file in /usr/lib/debug/.build-id"
                           : "Give the recorded system's root, with its debug files, with --symfs";

  advise_after_fetching (self, frame, is_homemade, (KpAdvice){ remedy, command });
}

static void
advise_on_program (const Adviser *self, const KpFrame *frame)
{
  if (frame->mapping.path == NULL)
    advise (self, frame,
            "No file holds it: a JIT made it, and /tmp/perf-PID.map has no name for it, or two. "
            "From version 8, QEMU writes that file if it is given -perfmap");
  else if (g_strcmp0 (frame->mapping.section, KP_SECTION_UNREAD_FILE) == 0)
    advise (self, frame,
            kp_profile_is_imported (self->profile)
                ? "That very build of the file wasn't found; give the recorded system's root with "
                  "--symfs, or unpack its 'perf archive' into ~/.debug"
                : "The file couldn't be read while recording; record as root");
  else if (frame->mapping.build_id == NULL)
    advise (self, frame,
            "It has no build ID to find a debug file by; run a copy that isn't stripped");
  else
    advise_on_build (self, frame);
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
    return "Give the guest kernel's debug files with --symfs, or fetch them with "
           "--guest-debuginfod";
  if (mapping->build_id == NULL)
    return "It has no build ID to find a debug file by; run a copy that isn't stripped, with "
           "kvmprof-agent in the guest";
  return "Give a copy of the guest's files, or of their debug files, with --symfs; or fetch them "
         "with --guest-debuginfod";
}

static gboolean
is_of_other_system (const KpProfile *profile, const KpFrame *frame)
{
  return kp_layer_is_guest (frame->layer) && kp_profile_has_gap (profile, "guest-not-linux") &&
         (frame->layer == KP_LAYER_GUEST_USER || frame->offset != 0);
}

void
kp_advise_on_names (KpProfile *profile, const KpSystem *system)
{
  const KpStackTable *stacks = kp_profile_get_stacks (profile);
  const Adviser self = { profile, system };

  for (KpFrameId id = 0; id < kp_stack_table_count_frames (stacks); id++) {
    const KpFrame *frame = kp_stack_table_get_frame (stacks, id);

    if (!kp_frame_is_nameless (frame) || kp_profile_get_advice (profile, frame) != NULL)
      continue;
    if (kp_frame_is_pe (frame))
      advise (&self, frame,
              "Only exported functions have names; a debugger with the module's PDB file names "
              "the other offsets");
    else if (is_of_other_system (profile, frame))
      advise (&self, frame,
              frame->layer == KP_LAYER_GUEST_USER && kp_profile_has_gap (profile, "guest-spaces")
                  ? "On an Intel host, only the modules of this guest's kernel are found"
                  : "No PE header was found for it: a JIT made it, its header is paged out, or "
                    "it is of another format");
    else if (kp_layer_is_kernel (frame->layer))
      advise_on_kernel (&self, frame);
    else if (frame->layer == KP_LAYER_HOST_USER)
      advise_on_program (&self, frame);
    else
      advise (&self, frame, choose_guest_remedy (frame));
  }
}
