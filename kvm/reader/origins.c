#include "kvm/reader/origins.h"

#include <string.h>

#include "kvm/reader/ask.h"
#include "kvm/reader/qemu-ga.h"
#include "src/base/fd.h"
#include "src/base/io.h"
#include "src/symbols/build-id.h"

#define MAX_DETAIL_SIZE ((gsize) 64 * 1024)

/* As in struct utsname. */
#define MAX_RELEASE_LENGTH 64

KpKernelInfo *
kp_kernel_info_new (const char *origin)
{
  KpKernelInfo *self = g_new0 (KpKernelInfo, 1);

  self->origin = origin;
  self->symbols = kp_kallsyms_new ();
  return self;
}

void
kp_kernel_info_free (KpKernelInfo *self)
{
  if (self == NULL)
    return;
  kp_kallsyms_free (self->symbols);
  g_free (self->release);
  g_free (self->build_id);
  g_free (self);
}

void
kp_kernel_info_set_release (KpKernelInfo *self, GBytes *text)
{
  gsize size;
  const char *data = g_bytes_get_data (text, &size);

  if (size == 0)
    return;
  g_free (self->release);
  self->release = g_strndup (data, MIN (size, MAX_RELEASE_LENGTH));
  self->release[strcspn (self->release, "\n")] = '\0';
}

typedef gboolean (*AddText) (KpKallsyms *symbols, GBytes *text, GError **error);

static gboolean
add_file (KpLink *link, KpResource file, const char *path, KpKallsyms *symbols, GError **error)
{
  const gboolean is_kallsyms = file == KP_RESOURCE_KALLSYMS;
  const AddText add_text =
      is_kallsyms ? kp_kallsyms_add_symbols_text : kp_kallsyms_add_modules_text;
  kp_autofd int fd = kp_ask_to_open (link, file, error);
  g_autoptr (GBytes) text = NULL;

  if (fd < 0)
    return FALSE;
  text = kp_io_read_to_end (fd, KP_ORIGIN_MAX_LIST_SIZE, error);
  if (text != NULL && add_text (symbols, text, error))
    return TRUE;
  g_prefix_error (error, "Cannot use --guest%s '%s': ", is_kallsyms ? "kallsyms" : "modules", path);
  return FALSE;
}

KpKernelInfo *
kp_origin_load_files (KpLink *link, const KpReaderConfig *config, GError **error)
{
  g_autoptr (KpKernelInfo) info = kp_kernel_info_new ("files");

  if (!add_file (link, KP_RESOURCE_KALLSYMS, config->kallsyms_path, info->symbols, error) ||
      (config->modules_path != NULL &&
       !add_file (link, KP_RESOURCE_MODULES, config->modules_path, info->symbols, error)))
    return NULL;
  return g_steal_pointer (&info);
}

KpKernelInfo *
kp_origin_describe_memory (const KpKernel *kernel)
{
  static const char *const landmarks[] = { "_text", "_stext", "_etext", "_sinittext",
                                           "_einittext" };
  KpKernelInfo *info = kp_kernel_info_new ("memory");

  info->release = g_strdup (kp_kernel_get_release (kernel));
  info->build_id = g_strdup (kp_kernel_get_build_id (kernel));
  for (gsize i = 0; i < G_N_ELEMENTS (landmarks); i++) {
    guint64 gva;

    if (kp_kallsyms_find (kp_kernel_get_symbols (kernel), landmarks[i], &gva))
      kp_kallsyms_add (info->symbols, gva, 'T', landmarks[i], NULL);
  }
  return info;
}

/* KASLR moves all of these at each boot, and another build moves some. */
gboolean
kp_origin_matches_kernel (const KpKernelInfo *info, const KpKernel *kernel)
{
  static const char *const witnesses[] = {
    "_stext", "entry_SYSCALL_64", "do_syscall_64", "vfs_read", "schedule", "_etext", "_einittext",
  };

  for (gsize i = 0; i < G_N_ELEMENTS (witnesses); i++) {
    guint64 claimed_gva, true_gva;

    if (kp_kallsyms_find (info->symbols, witnesses[i], &claimed_gva) &&
        kp_kallsyms_find (kp_kernel_get_symbols (kernel), witnesses[i], &true_gva) &&
        claimed_gva != true_gva)
      return FALSE;
  }
  return TRUE;
}

static GBytes *
run_through_probe (gpointer link, KpQemuGaVerb verb, guint64 argument, GError **error)
{
  KpCursor answer;

  return kp_ask (link, KP_MESSAGE_QEMU_GA, verb, argument, &answer, error)
             ? g_bytes_new (answer.data, answer.size)
             : NULL;
}

static KpKernelInfo *
fetch_from_qemu_ga (KpQemuGaRun run, gpointer data, GError **error)
{
  KpQemuGaLimits limits = { .deadline_us = kp_deadline_after (KP_AGENT_TOTAL_MS),
                            .max_size = KP_ORIGIN_MAX_LIST_SIZE };
  g_autoptr (KpKernelInfo) info = kp_kernel_info_new ("qemu-ga");
  g_autoptr (GBytes) kallsyms = NULL, modules = NULL, release = NULL, notes = NULL;

  kallsyms = kp_qemu_ga_read_file (run, data, KP_QEMU_GA_KALLSYMS, &limits, error);
  if (kallsyms == NULL || !kp_kallsyms_add_symbols_text (info->symbols, kallsyms, error))
    return NULL;

  /* A kernel may lack any of the rest. */
  modules = kp_qemu_ga_read_file (run, data, KP_QEMU_GA_MODULES, &limits, NULL);
  if (modules != NULL && !kp_kallsyms_add_modules_text (info->symbols, modules, error))
    return NULL;

  limits.max_size = MAX_DETAIL_SIZE;
  release = kp_qemu_ga_read_file (run, data, KP_QEMU_GA_RELEASE, &limits, NULL);
  if (release != NULL)
    kp_kernel_info_set_release (info, release);
  notes = kp_qemu_ga_read_file (run, data, KP_QEMU_GA_NOTES, &limits, NULL);
  if (notes != NULL)
    info->build_id =
        kp_build_id_from_notes (g_bytes_get_data (notes, NULL), g_bytes_get_size (notes));
  return g_steal_pointer (&info);
}

static KpKernelInfo *
load_through_socket (KpLink *link, int greeting_ms, GError **error)
{
  kp_autofd int fd = kp_ask_to_open (link, KP_RESOURCE_QEMU_GA_SOCKET, error);
  KpQemuGaSocket socket = { .fd = fd, .timeout_ms = greeting_ms };

  if (fd < 0)
    return NULL;
  if (!kp_qemu_ga_socket_sync (&socket, NULL)) {
    kp_fail (error, KP_ERROR_NOT_FOUND, "no answer came in time");
    return NULL;
  }
  socket.timeout_ms = KP_AGENT_SILENCE_MS;
  return fetch_from_qemu_ga (kp_qemu_ga_socket_run, &socket, error);
}

KpKernelInfo *
kp_origin_load_qemu_ga (KpLink *link, const KpReaderConfig *config, int greeting_ms, GError **error)
{
  if (config->has_qemu_ga_command)
    return fetch_from_qemu_ga (run_through_probe, link, error);
  if (config->has_qemu_ga_socket)
    return load_through_socket (link, greeting_ms, error);
  kp_fail (error, KP_ERROR_NOT_FOUND, "the VM has no channel for it");
  return NULL;
}
