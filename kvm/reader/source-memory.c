#include "kvm/reader/source.h"

KpKernelInfo *
kp_source_describe_memory (const KpKernel *kernel)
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
kp_source_matches_kernel (const KpKernelInfo *info, const KpKernel *kernel)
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
