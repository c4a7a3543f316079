#include "src/naming/origins.h"

#include "src/base/file.h"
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

KpSymbolOrigins *
kp_symbol_origins_new (const KpSymbolPaths *paths, KpDownloadProgress progress, GError **error)
{
  KpDownloader *downloader = paths->is_offline ? NULL : kp_downloader_new (progress);
  g_autoptr (KpSymbolOrigins) self = g_new (KpSymbolOrigins, 1);

  *self = (KpSymbolOrigins){ downloader,
                             kp_finder_new (paths->symfs, downloader),
                             kp_finder_new (paths->symfs,
                                            paths->downloads_for_guests ? downloader : NULL),
                             { "--kallsyms", "--vmlinux" },
                             { "--guestkallsyms", "--guestvmlinux" } };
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
