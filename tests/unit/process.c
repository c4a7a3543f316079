#include "tests/unit/process.h"

#include <fcntl.h>

#include "host/qemu/proc.h"
#include "src/base/fd.h"
#include "src/symbols/elf-copy.h"

static KpCodeFile *
open_region (gpointer unused, const KpRegion *region)
{
  kp_autofd int fd = open (region->path, O_RDONLY | O_CLOEXEC);
  g_autoptr (GBytes) vdso =
      g_str_equal (region->path, KP_VDSO_PATH) ? kp_maps_copy_own_vdso () : NULL;
  KpElfFile *elf = fd >= 0 ? kp_elf_file_copy (fd) : kp_elf_file_new (vdso);
  g_autoptr (KpElfFile) debug = elf != NULL ? kp_elf_file_copy_debug_file (elf) : NULL;

  return elf != NULL ? kp_code_file_new (elf, debug) : NULL;
}

static void
map_region (gpointer space, const KpRegion *region)
{
  g_autofree char *path = kp_region_clean_path (region->path);
  KpRegion plain = *region;

  plain.path = path;
  kp_address_space_map (space, &plain);
}

KpAddressSpace *
process_load_space (pid_t pid)
{
  KpAddressSpace *space = kp_address_space_new (kp_arch_native (), open_region, NULL);
  g_autofree char *maps = kp_proc_read (pid, "maps");

  g_assert_nonnull (maps);
  kp_maps_for_each_code (maps, map_region, space);
  return space;
}
