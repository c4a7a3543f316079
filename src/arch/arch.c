#include "src/arch/arch.h"

#include <sys/utsname.h>

static const KpArch *const arches[] = {
  &kp_arch_x86_64,
};

const KpArch *
kp_arch_for_machine (guint elf_machine)
{
  for (gsize i = 0; i < G_N_ELEMENTS (arches); i++)
    if (arches[i]->elf_machine == elf_machine)
      return arches[i];
  return NULL;
}

const KpArch *
kp_arch_native (void)
{
  struct utsname host;

  if (uname (&host) != 0)
    return NULL;
  for (gsize i = 0; i < G_N_ELEMENTS (arches); i++)
    if (g_str_equal (arches[i]->name, host.machine))
      return arches[i];
  return NULL;
}
