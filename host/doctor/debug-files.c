#include <sys/utsname.h>

#include "host/doctor/doctor.h"
#include "host/qemu/proc.h"
#include "host/qemu/process.h"
#include "src/base/maps.h"
#include "src/naming/finder.h"
#include "src/naming/packages.h"
#include "src/symbols/build-id.h"
#include "src/symbols/source-map.h"

typedef struct {
  KpChecks *checks;
  KpFinder *finder;
  KpPackages *packages;
  gboolean has_debuginfod;
  KpProcess *process;
} Search;

/* @file: (nullable). @loss: what is missing without its DWARF. */
static void
judge (const Search *self, const char *name, const KpElfFile *file, const char *loss,
       const char *command)
{
  g_autofree char *summary = g_strdup_printf ("None is installed for %s, so %s", name, loss);
  g_autofree char *remedy =
      command != NULL
          ? g_strconcat (kp_packages_get_hint (self->packages), ":", NULL)
          : g_strdup (
                "Put the one from its build in /usr/lib/debug/.build-id, or set DEBUGINFOD_URLS.");

  if (file != NULL && kp_elf_file_has_dwarf (file))
    kp_checks_pass (self->checks, "debug-files", "Found for %s", name);
  else if (self->has_debuginfod)
    kp_checks_add (self->checks, &(KpCheck){ "debug-files", KP_CHECK_UNKNOWN, summary,
                                             "A report will ask debuginfod for it." });
  else
    kp_checks_add (self->checks,
                   &(KpCheck){ "debug-files", KP_CHECK_GAP, summary, remedy, command });
}

static void
check_kernel (const Search *self)
{
  g_autofree char *build_id = kp_build_id_from_notes_file ("/sys/kernel/notes");
  g_autoptr (KpElfFile) vmlinux = NULL;
  g_autofree char *command = NULL;
  struct utsname host;

  if (uname (&host) != 0)
    return;
  vmlinux = kp_finder_find_vmlinux (self->finder, host.release, build_id);
  command = kp_packages_advise_for_kernel (self->packages, host.release);
  judge (self, "the host's kernel", vmlinux, "it has no source lines", command);
}

static void
check_program (const Search *self, const KpRegion *region, const char *path, const char *name)
{
  g_autoptr (KpElfFile) program = kp_process_open_region (self->process, region);
  g_autoptr (KpElfFile) debug = NULL;
  g_autofree char *command = NULL;
  const char *build_id;

  if (program == NULL)
    return;
  build_id = kp_elf_file_get_build_id (program);
  debug = kp_finder_find_debug_file (self->finder, program, path, build_id);
  command = kp_packages_advise_for_program (self->packages, path, build_id);
  judge (self, name, debug != NULL ? debug : program, "only what it exports has names", command);
}

static void
check_region (gpointer self, const KpRegion *region)
{
  g_autofree char *path = kp_region_clean_path (region->path);
  g_autofree char *name = g_path_get_basename (path != NULL ? path : "");

  if (kp_qemu_is_program (name) || g_str_has_prefix (name, "libc.so") ||
      g_str_has_prefix (name, "libglib-"))
    check_program (self, region, path, name);
}

void
kp_doctor_check_debug_files (KpChecks *checks, const KpVm *vm)
{
  const char *servers = g_getenv ("DEBUGINFOD_URLS");
  g_autoptr (KpPackages) packages = kp_packages_new ("");
  g_autofree char *maps = vm != NULL ? kp_proc_read (kp_vm_get_pid (vm), "maps") : NULL;
  g_autoptr (KpProcess) process =
      vm != NULL ? kp_process_new (kp_vm_get_pid (vm), kp_arch_native ()) : NULL;
  Search search = { checks, kp_finder_new (NULL, NULL), packages,
                    servers != NULL && *servers != '\0', process };

  check_kernel (&search);
  if (maps != NULL)
    kp_maps_for_each_code (maps, check_region, &search);
  kp_finder_free (search.finder);
}
