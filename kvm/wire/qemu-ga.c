#include "kvm/wire/qemu-ga.h"

static const char *const paths[KP_QEMU_GA_N_FILES] = {
  [KP_QEMU_GA_KALLSYMS] = "/proc/kallsyms",
  [KP_QEMU_GA_MODULES] = "/proc/modules",
  [KP_QEMU_GA_RELEASE] = "/proc/sys/kernel/osrelease",
  [KP_QEMU_GA_NOTES] = "/sys/kernel/notes",
};

char *
kp_qemu_ga_format (guint64 verb, guint64 argument)
{
  if (verb == KP_QEMU_GA_OPEN && argument < KP_QEMU_GA_N_FILES)
    return g_strdup_printf (KP_QEMU_GA_COMMAND ("guest-file-open", "\"path\":\"%s\""),
                            paths[argument]);
  if (verb == KP_QEMU_GA_READ)
    return g_strdup_printf (
        KP_QEMU_GA_COMMAND ("guest-file-read", "\"handle\":%" G_GUINT64_FORMAT ",\"count\":%d"),
        argument, KP_QEMU_GA_READ_SIZE);
  if (verb == KP_QEMU_GA_CLOSE)
    return g_strdup_printf (
        KP_QEMU_GA_COMMAND ("guest-file-close", "\"handle\":%" G_GUINT64_FORMAT), argument);
  return NULL;
}
