#include "kvm/reader/vmlinux.h"

#include "src/base/file.h"
#include "src/symbols/vmlinux.h"

KpElfFile *
kp_guest_vmlinux_open (int fd, GError **error)
{
  /* A writable copy would count against the reader's memory limit. */
  g_autoptr (GBytes) binary = kp_file_map (fd, FALSE);

  if (binary != NULL)
    return kp_vmlinux_new (binary, error);
  kp_fail (error, KP_ERROR_MALFORMED, "it is empty, or not a regular file");
  return NULL;
}

/* Sister builds often have code of one size, but they seldom start these at the same places. */
static gboolean
has_same_layout (const KpElfFile *vmlinux, const KpKernelInfo *info, guint64 slide)
{
  static const char *const witnesses[] = {
    "do_syscall_64", "vfs_read", "tcp_sendmsg", "schedule", "_einittext",
  };

  for (gsize i = 0; i < G_N_ELEMENTS (witnesses); i++) {
    guint64 gva, address;

    if (kp_kallsyms_find (info->symbols, witnesses[i], &gva) &&
        kp_vmlinux_find (vmlinux, witnesses[i], &address) && address + slide != gva)
      return FALSE;
  }
  return TRUE;
}

static gboolean
find_slide (const KpElfFile *vmlinux, const KpKernelInfo *info, guint64 *slide, GError **error)
{
  const char *build_id = kp_elf_file_get_build_id (vmlinux);
  guint64 start_gva, end_gva, start = 0, end = 0;

  kp_vmlinux_find (vmlinux, "_stext", &start);
  kp_vmlinux_find (vmlinux, "_etext", &end);
  if (info->build_id != NULL && build_id != NULL && !g_str_equal (info->build_id, build_id))
    return kp_fail (error, KP_ERROR_MALFORMED, "its build ID is %s, and the guest kernel's %s",
                    build_id, info->build_id);
  if (!kp_kallsyms_find (info->symbols, "_stext", &start_gva))
    return kp_fail (error, KP_ERROR_NOT_FOUND, "the guest's symbols don't say where _stext is");
  if (kp_kallsyms_find (info->symbols, "_etext", &end_gva) && end_gva - start_gva != end - start)
    return kp_fail (error, KP_ERROR_MALFORMED, "its code differs in size from the guest kernel's");
  if (!has_same_layout (vmlinux, info, start_gva - start))
    return kp_fail (error, KP_ERROR_MALFORMED, "its functions lie elsewhere than the guest's");
  if (info->build_id == NULL && !kp_vmlinux_may_be_release (vmlinux, info->release))
    return kp_fail (error, KP_ERROR_MALFORMED, "it is not the guest's release, %s", info->release);

  *slide = start_gva - start;
  return TRUE;
}

gboolean
kp_guest_vmlinux_add_to (const KpElfFile *vmlinux, KpKernelInfo *info, GError **error)
{
  guint64 slide = 0;

  if (!find_slide (vmlinux, info, &slide, error) ||
      !kp_vmlinux_add_symbols (vmlinux, slide, info->symbols, error))
    return FALSE;
  if (info->build_id == NULL)
    info->build_id = g_strdup (kp_elf_file_get_build_id (vmlinux));
  return TRUE;
}
