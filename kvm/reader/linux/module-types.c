#include "kvm/reader/linux/module-types.h"

#include "kvm/reader/linux/layout.h"
#include "kvm/reader/linux/peek.h"

#define MAX_MODULES 1024
#define MAX_NAME_LENGTH 55
#define MAX_BTF_SIZE (4 << 20)

KpKernelTypes *
kp_module_types_read (const KpKernel *kernel, KpMemory *memory, const char *module)
{
  const KpKernelTypes *types = kp_kernel_get_types (kernel);
  const guint64 list_gva = kp_layout_find_symbol (kp_kernel_get_symbols (kernel), "btf_modules");
  guint32 entry_link, entry_btf, btf_name, btf_data, btf_size;
  const KpWantedMember wanted[] = {
    { &entry_link, "btf_module", "list" }, { &entry_btf, "btf_module", "btf" },
    { &btf_name, "btf", "name" },          { &btf_data, "btf", "data" },
    { &btf_size, "btf", "data_size" },
  };
  guint64 link_gva = kp_peek (memory, list_gva);

  if (list_gva == 0 || !kp_kernel_types_find_offsets (types, wanted, G_N_ELEMENTS (wanted)))
    return NULL;
  for (guint i = 0; i < MAX_MODULES && link_gva != list_gva && link_gva != 0; i++) {
    const guint64 btf_gva = kp_peek (memory, link_gva - entry_link + entry_btf);
    g_autofree char *name = kp_memory_read_string (memory, btf_gva + btf_name, MAX_NAME_LENGTH);

    if (g_strcmp0 (name, module) == 0) {
      g_autoptr (GBytes) btf = kp_memory_read_bytes (
          memory, kp_peek (memory, btf_gva + btf_data),
          kp_memory_read_number (memory, btf_gva + btf_size, sizeof (guint32)), MAX_BTF_SIZE);

      return btf != NULL ? kp_kernel_types_extend (types, btf) : NULL;
    }
    link_gva = kp_peek (memory, link_gva);
  }
  return NULL;
}
