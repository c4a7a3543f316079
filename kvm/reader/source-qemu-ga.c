#include "kvm/probe/broker.h"
#include "kvm/reader/qemu-ga.h"
#include "kvm/reader/source.h"
#include "src/base/fd.h"
#include "src/base/io.h"
#include "src/symbols/build-id.h"

static GBytes *
run_through_broker (gpointer broker, KpQemuGaVerb verb, guint64 argument, GError **error)
{
  return kp_broker_call (broker, KP_MESSAGE_QEMU_GA, verb, argument, error);
}

static KpKernelInfo *
fetch_symbols (KpQemuGaRun run, gpointer data, GError **error)
{
  KpAgentLimits limits = { .deadline_us = kp_deadline_after (KP_SOURCE_TOTAL_MS),
                           .max_size = KP_SOURCE_MAX_LIST_SIZE };
  g_autoptr (KpKernelInfo) info = kp_kernel_info_new ("qemu-ga");
  g_autoptr (GBytes) kallsyms = NULL, modules = NULL, release = NULL, notes = NULL;

  kallsyms = kp_qemu_ga_read_file (run, data, KP_QEMU_GA_KALLSYMS, &limits, error);
  if (kallsyms == NULL || !kp_kallsyms_add_symbols_text (info->symbols, kallsyms, error))
    return NULL;

  /* A kernel may lack any of the rest. */
  modules = kp_qemu_ga_read_file (run, data, KP_QEMU_GA_MODULES, &limits, NULL);
  if (modules != NULL && !kp_kallsyms_add_modules_text (info->symbols, modules, error))
    return NULL;

  limits.max_size = KP_SOURCE_MAX_DETAIL_SIZE;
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
load_through_socket (KpLink *broker, int greeting_ms, GError **error)
{
  kp_autofd int fd = kp_broker_open (broker, KP_RESOURCE_QEMU_GA_SOCKET, greeting_ms, error);
  KpQemuGaSocket socket = { .fd = fd, .timeout_ms = greeting_ms };

  if (fd < 0)
    return NULL;
  if (!kp_qemu_ga_socket_sync (&socket, NULL)) {
    kp_fail (error, KP_ERROR_NOT_FOUND, "no answer came in time");
    return NULL;
  }
  socket.timeout_ms = KP_SOURCE_SILENCE_MS;
  return fetch_symbols (kp_qemu_ga_socket_run, &socket, error);
}

KpKernelInfo *
kp_source_load_qemu_ga (KpLink *broker, const KpReaderConfig *config, int greeting_ms,
                        GError **error)
{
  if (config->has_qemu_ga_command)
    return fetch_symbols (run_through_broker, broker, error);
  if (config->has_qemu_ga_socket)
    return load_through_socket (broker, greeting_ms, error);
  kp_fail (error, KP_ERROR_NOT_FOUND, "the VM has no channel for it");
  return NULL;
}
