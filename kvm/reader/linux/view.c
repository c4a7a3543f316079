#include "kvm/reader/linux/view.h"

#include "src/base/time.h"

/* For one sample. The first in a large program reads its symbols. */
#define MAX_RECENT_BYTES (16 << 20)
#define MAX_PRESENT_BYTES (96 << 20)

KpKernelView *
kp_kernel_view_new (KpMemory *tables, const KpProgramLayout *program, const KpLookupLayout *lookup)
{
  KpKernelView *self = g_new (KpKernelView, 1);

  *self = (KpKernelView){ program, lookup, kp_memory_new_beside (tables),
                          .present = kp_memory_new_beside (tables) };
  return self;
}

void
kp_kernel_view_free (KpKernelView *self)
{
  if (self == NULL)
    return;
  kp_memory_free (self->recent);
  kp_memory_free (self->present);
  g_free (self);
}

void
kp_kernel_view_advance (KpKernelView *self, guint64 sample_ns)
{
  if (sample_ns >= self->recent_ns || kp_memory_is_exhausted (self->recent)) {
    kp_memory_forget (self->recent);
    self->recent_ns = kp_now_ns ();
  }
  self->sample_ns = sample_ns;
  kp_memory_set_allowance (self->recent, MAX_RECENT_BYTES);
  kp_memory_set_allowance (self->present, MAX_PRESENT_BYTES);
}

KpMemory *
kp_kernel_view_look_again (KpKernelView *self)
{
  kp_memory_forget (self->present);
  return self->present;
}

gboolean
kp_kernel_view_fetch (KpKernelView *self, guint64 gpa, void *buffer, gsize size)
{
  return kp_memory_fetch (self->present, gpa, buffer, size);
}
