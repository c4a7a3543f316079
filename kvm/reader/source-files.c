#include "kvm/probe/broker.h"
#include "kvm/reader/source.h"
#include "src/base/fd.h"
#include "src/base/io.h"

typedef gboolean (*AddText) (KpKallsyms *symbols, GBytes *text, GError **error);

static gboolean
add_file (KpLink *broker, KpResource resource, AddText add_text, KpKallsyms *symbols,
          GError **error)
{
  kp_autofd int fd = kp_broker_open (broker, resource, 0, error);
  g_autoptr (GBytes) text = fd >= 0 ? kp_io_read_to_end (fd, KP_SOURCE_MAX_LIST_SIZE, error) : NULL;

  return text != NULL && add_text (symbols, text, error);
}

KpKernelInfo *
kp_source_load_files (KpLink *broker, const KpReaderConfig *config, GError **error)
{
  g_autoptr (KpKernelInfo) info = kp_kernel_info_new ("files");

  if (!add_file (broker, KP_RESOURCE_KALLSYMS, kp_kallsyms_add_symbols_text, info->symbols,
                 error)) {
    g_prefix_error (error, "Cannot use --guestkallsyms '%s': ", config->kallsyms_path);
    return NULL;
  }
  if (config->modules_path != NULL &&
      !add_file (broker, KP_RESOURCE_MODULES, kp_kallsyms_add_modules_text, info->symbols, error)) {
    g_prefix_error (error, "Cannot use --guestmodules '%s': ", config->modules_path);
    return NULL;
  }
  return g_steal_pointer (&info);
}
