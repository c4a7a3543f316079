#include "src/arch/arch.h"

#include <capstone/capstone.h>
#include <elf.h>
#include <fnmatch.h>
#include <sys/utsname.h>

static const KpArch arch_i386 = { .name = "i?86",
                                  .elf_machine = EM_386,
                                  .instructions =
                                      &(const KpInstructionSet){ CS_ARCH_X86, CS_MODE_32 } };
static const KpArch arch_arm = { .name = "arm*", .elf_machine = EM_ARM, .mode_bits = 1 };
static const KpArch arch_other = { .name = "*", .elf_machine = EM_NONE };

#define ADDRESS_OF(name) &kp_arch_##name,
static const KpArch *const arches[] = { &arch_i386, &arch_arm, KP_FOR_EACH_ARCH (ADDRESS_OF) };

const KpArch *
kp_arch_for_machine (guint elf_machine)
{
  for (gsize i = 0; i < G_N_ELEMENTS (arches); i++)
    if (arches[i]->elf_machine == elf_machine)
      return arches[i];
  return &arch_other;
}

const KpArch *
kp_arch_for_name (const char *name)
{
  for (gsize i = 0; name != NULL && i < G_N_ELEMENTS (arches); i++)
    if (fnmatch (arches[i]->name, name, 0) == 0)
      return arches[i];
  return &arch_other;
}

const KpArch *
kp_arch_for_perf_regs (guint64 mask)
{
  for (gsize i = 0; i < G_N_ELEMENTS (arches); i++)
    if (arches[i]->perf_regs_mask != 0 &&
        (mask & arches[i]->perf_regs_mask) == arches[i]->perf_regs_mask &&
        (mask >> arches[i]->n_perf_regs & 1) == 0)
      return arches[i];
  return &arch_other;
}

gboolean
kp_arch_is_any_interrupt_entry (const char *name)
{
  for (gsize i = 0; i < G_N_ELEMENTS (arches); i++)
    if (arches[i]->is_kernel_interrupt_entry != NULL && arches[i]->is_kernel_interrupt_entry (name))
      return TRUE;
  return FALSE;
}

const KpArch *
kp_arch_native (void)
{
  struct utsname host;

  return uname (&host) == 0 && g_str_equal (host.machine, kp_arch_x86_64.name) ? &kp_arch_x86_64
                                                                               : NULL;
}
