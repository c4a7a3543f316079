#include "kvm/reader/agent/kernel-fetch.h"

#include "src/symbols/build-id.h"

static const struct {
  KpPacketType request;
  const char *name;
} parts[] = {
  { KP_REQUEST_HELLO, "the kernel's release" }, { KP_REQUEST_KALLSYMS, "kallsyms" },
  { KP_REQUEST_MODULES, "the module list" },    { KP_REQUEST_SECTIONS, "module sections" },
  { KP_REQUEST_BUILD_IDS, "build IDs" },
};

struct _KpKernelFetch {
  KpAgent *agent;
  KpKernelInfo *info;
  gsize n_parts; /* That have come. */
  GError *failure;
};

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
  case KP_REQUEST_HELLO:
    kp_kernel_info_set_release (info, answer);
    return TRUE;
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

static void take_part (gpointer data, GBytes *answer, const GError *failure);

static void
ask_for_part (KpKernelFetch *self)
{
  kp_agent_ask (self->agent,
                &(KpAgentRequest){ parts[self->n_parts].request, KP_ORIGIN_MAX_LIST_SIZE },
                take_part, self);
}

static void
take_part (gpointer data, GBytes *answer, const GError *failure)
{
  KpKernelFetch *self = data;

  if (answer == NULL)
    self->failure = g_error_copy (failure);
  if (answer == NULL ||
      !add_answer (self->info, parts[self->n_parts].request, answer, &self->failure))
    g_prefix_error (&self->failure, "reading %s: ", parts[self->n_parts].name);
  else if (++self->n_parts < G_N_ELEMENTS (parts))
    ask_for_part (self);
}

KpKernelFetch *
kp_kernel_fetch_new (KpAgent *agent)
{
  KpKernelFetch *self = g_new (KpKernelFetch, 1);

  *self = (KpKernelFetch){ agent, kp_kernel_info_new (NULL) };
  ask_for_part (self);
  return self;
}

void
kp_kernel_fetch_free (KpKernelFetch *self)
{
  if (self == NULL)
    return;
  kp_agent_cancel (self->agent, self);
  kp_kernel_info_free (self->info);
  g_clear_error (&self->failure);
  g_free (self);
}

gboolean
kp_kernel_fetch_is_over (const KpKernelFetch *self)
{
  return self->failure != NULL || self->n_parts == G_N_ELEMENTS (parts);
}

KpKernelInfo *
kp_kernel_fetch_take_result (KpKernelFetch *self, GError **error)
{
  if (self->failure != NULL) {
    g_propagate_error (error, g_steal_pointer (&self->failure));
    return NULL;
  }
  self->info->origin = g_str_equal (kp_agent_get_transport (self->agent), "vsock")
                           ? "agent (vsock)"
                           : "agent (virtio-serial)";
  return g_steal_pointer (&self->info);
}
