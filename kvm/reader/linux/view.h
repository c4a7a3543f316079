/* The structures of a running kernel, for looking up what a sample refers to.
 *
 * Each page that is fetched costs a round trip to the probe, so pages are kept for as long as they
 * are newer than the sample. By then, whatever the sample points to may have been freed. */
#pragma once

#include "kvm/reader/linux/peek.h"
#include "kvm/reader/linux/program-layout.h"

typedef struct {
  const KpProgramLayout *program;
  const KpLookupLayout *lookup;
  KpMemory *recent; /* No older than the sample. */
  guint64 sample_ns;

  /* Private. */
  KpMemory *present;
  guint64 recent_ns;
} KpKernelView;

/* @tables: translates the kernel's addresses. The arguments must outlive it. */
KpKernelView *kp_kernel_view_new (KpMemory *tables, const KpProgramLayout *program,
                                  const KpLookupLayout *lookup);
void kp_kernel_view_free (KpKernelView *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpKernelView, kp_kernel_view_free)

/* Turns to a sample, for which only so much may be fetched. */
void kp_kernel_view_advance (KpKernelView *self, guint64 sample_ns);

/* Returns: (transfer none): memory that is no older than this call, to check what has been read. */
KpMemory *kp_kernel_view_look_again (KpKernelView *self);

/* Fetches bytes of which no copy is to be kept. */
gboolean kp_kernel_view_fetch (KpKernelView *self, guint64 gpa, void *buffer, gsize size);
