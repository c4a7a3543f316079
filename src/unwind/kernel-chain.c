#include "src/unwind/kernel-chain.h"

#include <linux/perf_event.h>

#include "src/base/hash.h"

static KpFrame
locate_by_symbols (gpointer symbols, guint64 address)
{
  if (symbols != NULL)
    return kp_kallsyms_locate (symbols, KP_LAYER_HOST_KERNEL, address);
  return (KpFrame){ .layer = KP_LAYER_HOST_KERNEL, .offset = address, .function_offset = address };
}

KpKernelNames
kp_kernel_names_from_symbols (const KpArch *arch, KpKallsyms *symbols)
{
  KpKernelNames self = { arch, locate_by_symbols, symbols, symbols != NULL };

  if (symbols != NULL && kp_kallsyms_find (symbols, "__entry_text_start", &self.entry_text_start))
    kp_kallsyms_find (symbols, "__entry_text_end", &self.entry_text_end);
  return self;
}

static KpKernelSite
describe (const KpKernelNames *self, guint64 address)
{
  const KpArch *arch = self->arch;
  KpKernelSite site = { self->locate (self->data, address), address };
  const char *name = site.frame.name;

  site.is_root = !self->has_names || arch->is_kernel_root == NULL ||
                 (name != NULL && arch->is_kernel_root (name));
  site.is_interrupt_entry = name != NULL && arch->is_kernel_interrupt_entry != NULL &&
                            arch->is_kernel_interrupt_entry (name);
  return site;
}

static KpKernelSite
locate (const KpKernelNames *self, guint64 address)
{
  KpKernelSite *site;

  if (self->memo == NULL || address == 0)
    return describe (self, address);
  site = &self->memo->sites[kp_hash_u64 (address) % G_N_ELEMENTS (self->memo->sites)];
  if (site->address != address)
    *site = describe (self, address);
  return *site;
}

/* A BPF program that runs after a function has a trampoline call that function, from its own first
 * instruction: the chain has the function, the trampoline and the function again. After a tail call
 * the inner one is gone. Returns how many of the two `callers` are there only for the tracing. */
static guint
count_tracing_frames (const KpKernelNames *self, const KpFrame *callee, const guint64 *callers)
{
  const KpFrame traced = locate (self, callers[1] - 1).frame;

  if (traced.name == NULL ||
      traced.offset - traced.function_offset >= self->arch->max_tracing_call_end)
    return 0;
  if (g_strcmp0 (traced.name, callee->name) == 0)
    return 2;
  return locate (self, callers[0] - 1).frame.name == NULL ? 1 : 0;
}

KpStackEnd
kp_kernel_chain_name (const KpKernelNames *self, const guint64 *addresses, guint n_addresses,
                      GArray *frames)
{
  gboolean is_caller = FALSE;
  gboolean at_root = TRUE;

  for (guint i = 0; i < n_addresses; i++) {
    KpKernelSite site;

    /* A kernel thread has no user registers to end at, so its chain ends in a zero. */
    if (addresses[i] == 0)
      return at_root ? KP_STACK_WHOLE : KP_STACK_BAD_ADDRESS;
    if (i > 0 && kp_arch_is_64_bit (self->arch) && addresses[i] >> 63 == 0)
      return KP_STACK_BAD_ADDRESS;
    site = locate (self, is_caller ? addresses[i] - 1 : addresses[i]);
    g_array_append_val (frames, site.frame);
    at_root = site.is_root ||
              (self->entry_text_start <= addresses[i] && addresses[i] < self->entry_text_end);
    is_caller = !site.is_interrupt_entry;
    if (i + 2 < n_addresses && self->arch->max_tracing_call_end > 0)
      i += count_tracing_frames (self, &site.frame, &addresses[i + 1]);
  }
  if (n_addresses >= PERF_MAX_STACK_DEPTH)
    return KP_STACK_TOO_DEEP;
  return at_root ? KP_STACK_WHOLE : KP_STACK_NO_UNWIND_INFO;
}
