#include <sys/utsname.h>

#include "host/doctor/doctor.h"
#include "host/qemu/proc.h"
#include "host/unwinder/binary.h"
#include "src/base/encode.h"
#include "src/base/fd.h"
#include "src/base/io.h"
#include "src/confine/unprivileged.h"
#include "src/naming/finder.h"
#include "src/naming/packages.h"
#include "src/naming/servers.h"
#include "src/symbols/build-id.h"
#include "src/symbols/elf-copy.h"
#include "src/symbols/source-map.h"

#define EXAMINE_TIMEOUT_MS 120000

typedef struct {
  KpChecks *checks;
  KpFinder *finder;
  KpPackages *packages;
  gboolean has_debuginfod;   /* In the environment, so that a report asks it unbidden. */
  const char *fetch_command; /* NULL with no VM to record, or no server to ask. */
  pid_t pid;
} Search;

typedef struct {
  const Search *search;
  const char *path;
  int fd;
} Program;

/* @loss: what is missing without its DWARF. @command: (nullable): installs its debug package. */
static void
judge (const Search *self, const char *name, gboolean has_dwarf, const char *loss,
       const char *command)
{
  g_autofree char *summary = g_strdup_printf ("None is installed for %s, so %s", name, loss);
  g_autofree char *remedy =
      g_strconcat (command != NULL ? kp_packages_introduce (self->packages, command)
                                   : "Put the one from its build in /usr/lib/debug/.build-id",
                   command != NULL ? ":" : ".", NULL);
  g_autofree char *remedies = g_strdup_printf ("Add --debuginfod to a report to fetch it. Or %c%s",
                                               g_ascii_tolower (remedy[0]), remedy + 1);
  KpCheck check = { "debug-files", KP_CHECK_GAP, summary, remedies, command };

  if (has_dwarf) {
    kp_checks_pass (self->checks, check.id, "Found for %s", name);
    return;
  }
  if (self->has_debuginfod)
    check =
        (KpCheck){ check.id, KP_CHECK_UNKNOWN, summary, "A report will ask debuginfod for it." };
  else if (self->fetch_command != NULL)
    check = (KpCheck){ check.id, KP_CHECK_GAP, summary,
                       "--debuginfod fetches it, for a report or after a recording:",
                       self->fetch_command };
  kp_checks_add (self->checks, &check);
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
  judge (self, "the host's kernel", vmlinux != NULL && kp_elf_file_has_dwarf (vmlinux),
         "it has no source lines", command);
}

/* Returns: whether it has DWARF, and the command that installs that; nothing unless it is ELF. */
static GBytes *
examine (gpointer data, GError **error)
{
  const Program *self = data;
  g_autoptr (KpElfFile) program = kp_elf_file_copy (self->fd);
  g_autoptr (KpElfFile) debug = NULL;
  g_autofree char *owner = NULL;
  g_autofree char *command = NULL;
  GByteArray *out = g_byte_array_new ();
  const char *build_id;

  if (program == NULL)
    return g_byte_array_free_to_bytes (out);
  build_id = kp_elf_file_get_build_id (program);
  debug = kp_finder_find_debug_file (self->search->finder, program, self->path, build_id);
  owner = kp_packages_find_owner (self->search->packages, self->path, build_id);
  command = kp_packages_advise_for_program (self->search->packages, owner, build_id);
  kp_encode_varint (out, kp_elf_file_has_dwarf (debug != NULL ? debug : program));
  kp_encode_string (out, command);
  return g_byte_array_free_to_bytes (out);
}

static void
check_program (const Search *self, const KpRegion *region, const char *name)
{
  g_autoptr (KpBinary) binary = kp_binary_find (self->pid, FALSE, region);
  kp_autofd int fd = binary != NULL ? kp_binary_open (binary) : -1;
  g_autoptr (GBytes) result = NULL;
  g_autoptr (GError) error = NULL;
  const char *command;
  guint64 has_dwarf;
  KpCursor bytes;

  if (fd < 0)
    return;
  result = kp_unprivileged_run (examine, &(Program){ self, region->path, fd }, fd,
                                kp_deadline_after (EXAMINE_TIMEOUT_MS), &error);
  if (result == NULL) {
    g_prefix_error (&error, "Can't examine %s: ", name);
    kp_checks_add (self->checks, &(KpCheck){ "debug-files", KP_CHECK_UNKNOWN, error->message });
    return;
  }
  bytes = kp_cursor_for_bytes (result);
  if (kp_cursor_read_varint (&bytes, &has_dwarf, NULL) &&
      kp_cursor_read_string (&bytes, &command, NULL))
    judge (self, name, has_dwarf != 0, "only what it exports has names",
           *command != '\0' ? command : NULL);
}

static void
check_region (gpointer self, const KpRegion *region)
{
  g_autofree char *path = kp_region_clean_path (region->path);
  g_autofree char *name = g_path_get_basename (path != NULL ? path : "");
  KpRegion plain = *region;

  plain.path = path;
  if (kp_qemu_is_program (name) || g_str_has_prefix (name, "libc.so") ||
      g_str_has_prefix (name, "libglib-"))
    check_program (self, &plain, name);
}

/* Returns: (transfer full) (nullable): NULL if no server is known. */
static char *
write_fetch_command (const KpPackages *packages, pid_t pid)
{
  g_autofree char *servers = kp_servers_find ();

  if (servers != NULL)
    return g_strdup_printf ("sudo kvmprof --pid %d --debuginfod", pid);
  return kp_packages_get_server (packages) != NULL
             ? g_strdup_printf ("sudo DEBUGINFOD_URLS=%s kvmprof --pid %d --debuginfod",
                                kp_packages_get_server (packages), pid)
             : NULL;
}

void
kp_doctor_check_debug_files (KpChecks *checks, const KpVm *vm)
{
  const pid_t pid = vm != NULL ? kp_vm_get_pid (vm) : 0;
  g_autoptr (KpPackages) packages = kp_packages_new ("");
  g_autofree char *servers = kp_servers_from_environment ();
  g_autofree char *fetch_command = vm != NULL ? write_fetch_command (packages, pid) : NULL;
  g_autofree char *maps = vm != NULL ? kp_proc_read (pid, "maps") : NULL;
  Search search = { checks, kp_finder_new (NULL, NULL), packages, servers != NULL, fetch_command,
                    pid };

  check_kernel (&search);
  if (maps != NULL)
    kp_maps_for_each_code (maps, check_region, &search);
  kp_finder_free (search.finder);
}
