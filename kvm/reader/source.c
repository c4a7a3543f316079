#include "kvm/reader/source.h"

#include <string.h>

/* As in struct utsname. */
#define MAX_RELEASE_LENGTH 64

KpKernelInfo *
kp_kernel_info_new (const char *source)
{
  KpKernelInfo *self = g_new0 (KpKernelInfo, 1);

  self->source = source;
  self->symbols = kp_kallsyms_new ();
  return self;
}

void
kp_kernel_info_free (KpKernelInfo *self)
{
  if (self == NULL)
    return;
  kp_kallsyms_free (self->symbols);
  g_free (self->release);
  g_free (self->build_id);
  g_free (self);
}

void
kp_kernel_info_set_release (KpKernelInfo *self, GBytes *text)
{
  gsize size;
  const char *data = g_bytes_get_data (text, &size);

  if (size == 0)
    return;
  g_free (self->release);
  self->release = g_strndup (data, MIN (size, MAX_RELEASE_LENGTH));
  self->release[strcspn (self->release, "\n")] = '\0';
}
