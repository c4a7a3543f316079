#include "src/naming/origins.h"

#include "src/base/file.h"
#include "src/naming/packages.h"
#include "src/naming/servers.h"
#include "src/symbols/vmlinux.h"

typedef gboolean (*AddText) (KpKallsyms *symbols, GBytes *text, GError **error);

static void
clear_kernel_paths (KpKernelPaths *paths)
{
  g_free (paths->kallsyms);
  g_free (paths->modules);
  g_free (paths->vmlinux);
}

void
kp_symbol_paths_clear (KpSymbolPaths *self)
{
  g_free (self->symfs);
  clear_kernel_paths (&self->host);
  clear_kernel_paths (&self->guest);
}

static gboolean
blame (const char *option, const char *path, GError **error)
{
  g_prefix_error (error, "Cannot use %s '%s': ", option, path);
  return FALSE;
}

static gboolean
add_list (KpKallsyms *symbols, const char *option, const char *path, AddText add_text,
          GError **error)
{
  g_autoptr (GBytes) text = kp_file_load (path, error);

  return text != NULL && (add_text (symbols, text, error) || blame (option, path, error));
}

static gboolean
load_lists (KpKernelFiles *kernel, const KpKernelPaths *paths, GError **error)
{
  if (paths->kallsyms == NULL)
    return paths->modules == NULL ||
           kp_fail (error, KP_ERROR_USAGE, "--guestmodules needs --guestkallsyms beside it");
  kernel->list = kp_kallsyms_new ();
  if (!add_list (kernel->list, kernel->list_option, paths->kallsyms, kp_kallsyms_add_symbols_text,
                 error) ||
      (paths->modules != NULL && !add_list (kernel->list, "--guestmodules", paths->modules,
                                            kp_kallsyms_add_modules_text, error)))
    return FALSE;
  kp_kallsyms_seal (kernel->list);
  return TRUE;
}

static gboolean
load_vmlinux (KpKernelFiles *kernel, const char *path, GError **error)
{
  g_autoptr (GBytes) binary = path != NULL ? kp_file_load_large (path, NULL, error) : NULL;

  if (binary == NULL)
    return path == NULL;
  kernel->vmlinux = kp_vmlinux_new (binary, error);
  return kernel->vmlinux != NULL || blame (kernel->vmlinux_option, path, error);
}

/* kvmprof never chooses a server itself, since an administrator may have removed it on purpose. */
static void
fail_for_lack_of_servers (GError **error)
{
  g_autoptr (KpPackages) packages = kp_packages_new ("");
  const char *server = kp_packages_get_server (packages);

  kp_fail (error, KP_ERROR_NOT_FOUND,
           "No debuginfod server is configured in /etc/debuginfod; put DEBUGINFOD_URLS=%s before "
           "'kvmprof', and after any 'sudo'",
           server != NULL ? server : "ADDRESS");
}

/* @downloader: (out) (nullable) */
static gboolean
start_downloader (const KpSymbolPaths *paths, KpDownloadProgress progress,
                  KpDownloader **downloader, GError **error)
{
  const gboolean is_wanted = paths->downloads || paths->downloads_for_guests;
  g_autofree char *servers = is_wanted           ? kp_servers_find ()
                             : paths->is_offline ? NULL
                                                 : kp_servers_from_environment ();

  if (is_wanted && servers == NULL) {
    fail_for_lack_of_servers (error);
    return FALSE;
  }
  *downloader = servers != NULL ? kp_downloader_new (servers, progress) : NULL;
  return TRUE;
}

static gboolean
requests_anything (const KpSymbolPaths *paths)
{
  return paths->symfs != NULL || paths->host.kallsyms != NULL || paths->host.vmlinux != NULL ||
         paths->guest.kallsyms != NULL || paths->guest.vmlinux != NULL || paths->downloads ||
         paths->downloads_for_guests;
}

KpSymbolOrigins *
kp_symbol_origins_new (const KpSymbolPaths *paths, KpDownloadProgress progress, GError **error)
{
  g_autoptr (KpSymbolOrigins) self = NULL;
  KpDownloader *downloader;

  if (!start_downloader (paths, progress, &downloader, error))
    return NULL;
  self = g_new (KpSymbolOrigins, 1);
  *self = (KpSymbolOrigins){ downloader,
                             kp_finder_new (paths->symfs, downloader),
                             kp_finder_new (paths->symfs,
                                            paths->downloads_for_guests ? downloader : NULL),
                             { "--kallsyms", "--vmlinux" },
                             { "--guestkallsyms", "--guestvmlinux" },
                             requests_anything (paths) };
  if (paths->symfs != NULL && !g_file_test (paths->symfs, G_FILE_TEST_IS_DIR)) {
    kp_fail (error, KP_ERROR_NOT_FOUND,
             "--symfs '%s' is not a folder; give a copy of the recorded system's root",
             paths->symfs);
    return NULL;
  }
  if (!load_lists (&self->host, &paths->host, error) ||
      !load_lists (&self->guest, &paths->guest, error) ||
      !load_vmlinux (&self->host, paths->host.vmlinux, error) ||
      !load_vmlinux (&self->guest, paths->guest.vmlinux, error))
    return NULL;
  return g_steal_pointer (&self);
}

void
kp_symbol_origins_free (KpSymbolOrigins *self)
{
  if (self == NULL)
    return;
  kp_finder_free (self->host_finder);
  kp_finder_free (self->guest_finder);
  kp_downloader_free (self->downloader);
  kp_kallsyms_free (self->host.list);
  kp_kallsyms_free (self->guest.list);
  kp_elf_file_unref (self->host.vmlinux);
  kp_elf_file_unref (self->guest.vmlinux);
  g_free (self);
}
