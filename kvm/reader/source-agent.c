#include "kvm/probe/broker.h"
#include "kvm/reader/agent.h"
#include "kvm/reader/source.h"
#include "src/base/fd.h"
#include "src/base/io.h"
#include "src/symbols/build-id.h"

typedef gboolean (*AddRecord) (KpKernelInfo *info, const char *module, KpCursor *cursor,
                               GError **error);

static gboolean
add_section (KpKernelInfo *info, const char *module, KpCursor *cursor, GError **error)
{
  const char *section;
  guint64 start_gva;

  if (!kp_cursor_read_string (cursor, &section, error) ||
      !kp_cursor_read_u64 (cursor, &start_gva, error))
    return FALSE;
  return kp_kallsyms_add_section (info->symbols, module, section, start_gva) ||
         kp_fail (error, KP_ERROR_LIMIT, "it passes the limit of %d modules with %d sections each",
                  KP_KALLSYMS_MAX_MODULES, KP_KALLSYMS_MAX_SECTIONS);
}

static gboolean
add_build_id (KpKernelInfo *info, const char *module, KpCursor *cursor, GError **error)
{
  g_autofree char *build_id = NULL;
  KpCursor notes;
  guint32 size;

  if (!kp_cursor_read_u32 (cursor, &size, error) ||
      !kp_cursor_read_slice (cursor, size, &notes, error))
    return FALSE;

  build_id = kp_build_id_from_notes (notes.data, notes.size);
  if (module[0] != '\0')
    kp_kallsyms_set_build_id (info->symbols, module, build_id);
  else if (info->build_id == NULL)
    info->build_id = g_steal_pointer (&build_id);
  return TRUE;
}

static gboolean
add_records (KpKernelInfo *info, GBytes *records, AddRecord add_record, GError **error)
{
  KpCursor cursor = kp_cursor_for_bytes (records);
  const char *module;

  while (kp_cursor_remaining (&cursor) > 0)
    if (!kp_cursor_read_string (&cursor, &module, error) ||
        !add_record (info, module, &cursor, error))
      return FALSE;
  return TRUE;
}

static gboolean
add_answer (KpKernelInfo *info, KpPacketType request, GBytes *answer, GError **error)
{
  switch (request) {
  case KP_REQUEST_KALLSYMS:
    return kp_kallsyms_add_symbols_text (info->symbols, answer, error);
  case KP_REQUEST_MODULES:
    return kp_kallsyms_add_modules_text (info->symbols, answer, error);
  case KP_REQUEST_SECTIONS:
    return add_records (info, answer, add_section, error);
  default:
    return add_records (info, answer, add_build_id, error);
  }
}

static gboolean
fetch_symbols (KpKernelInfo *info, int fd, GError **error)
{
  static const struct {
    KpPacketType request;
    const char *name;
  } parts[] = {
    { KP_REQUEST_KALLSYMS, "kallsyms" },
    { KP_REQUEST_MODULES, "the module list" },
    { KP_REQUEST_SECTIONS, "module sections" },
    { KP_REQUEST_BUILD_IDS, "build IDs" },
  };
  const KpAgentLimits limits = { KP_SOURCE_SILENCE_MS, kp_deadline_after (KP_SOURCE_TOTAL_MS),
                                 KP_SOURCE_MAX_LIST_SIZE };

  for (gsize i = 0; i < G_N_ELEMENTS (parts); i++) {
    g_autoptr (GBytes) answer = kp_agent_request (fd, parts[i].request, NULL, &limits, error);

    if (answer == NULL || !add_answer (info, parts[i].request, answer, error)) {
      g_prefix_error (error, "reading %s: ", parts[i].name);
      return FALSE;
    }
  }
  return TRUE;
}

static KpKernelInfo *
load_through (KpLink *broker, KpResource channel, const char *source, int greeting_ms,
              GError **error)
{
  kp_autofd int fd = kp_broker_open (broker, channel, greeting_ms, error);
  g_autoptr (KpKernelInfo) info = kp_kernel_info_new (source);
  g_autoptr (GBytes) hello = fd >= 0 ? kp_agent_greet (fd, greeting_ms, error) : NULL;

  if (hello == NULL) {
    /* A port that no program in the guest has opened is simply silent. */
    if (g_error_matches (*error, KP_ERROR, KP_ERROR_TIMEOUT))
      (*error)->code = KP_ERROR_NOT_FOUND;
    return NULL;
  }
  info->has_agent = TRUE;
  info->agent_channel = channel;
  kp_kernel_info_set_release (info, hello);
  return fetch_symbols (info, fd, error) ? g_steal_pointer (&info) : NULL;
}

KpKernelInfo *
kp_source_load_agent (KpLink *broker, const KpReaderConfig *config, int greeting_ms, GError **error)
{
  g_autoptr (GError) failure = NULL;
  KpKernelInfo *info = NULL;

  /* vsock goes first, as it tells at once when no agent is listening. */
  if (config->has_vsock)
    info = load_through (broker, KP_RESOURCE_AGENT_VSOCK, "agent (vsock)", greeting_ms, &failure);

  if (info == NULL && config->has_agent_socket) {
    g_autoptr (GError) serial_failure = NULL;

    info = load_through (broker, KP_RESOURCE_AGENT_SOCKET, "agent (virtio-serial)", greeting_ms,
                         &serial_failure);
    if (failure == NULL || failure->code == KP_ERROR_NOT_FOUND) {
      g_clear_error (&failure);
      failure = g_steal_pointer (&serial_failure);
    }
  }

  if (info == NULL && failure == NULL)
    kp_fail (error, KP_ERROR_NOT_FOUND, "the VM has no channel for it");
  else if (info == NULL)
    g_propagate_error (error, g_steal_pointer (&failure));
  return info;
}
