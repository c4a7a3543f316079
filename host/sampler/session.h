/* What the sources of one recording share, and the one way from a sample to its whole stack.
 * All of it belongs to the recorder's thread. */
#pragma once

#include "host/qemu/vm.h"
#include "host/sampler/host-stacks.h"
#include "host/sampler/sampler.h"
#include "kvm/probe/guest.h"
#include "src/profile/writer.h"

typedef struct {
  const KpVm *vm;
  const KpArch *arch;
  guint frequency_hz;
  KpWriter *writer;
  gboolean uses_kvm;
  KpSampler *sampler;
  KpHostStacks *host;
  KpThreads *threads;
  KpProbe *probe; /* (nullable): unless guest stacks are off. */
  GMainContext *context;
  KpGuest *guest;        /* (nullable) */
  guint max_exits_per_s; /* Of one vCPU, beyond which exits are sampled; 0 for never. */
  GArray *frames;        /* Room for the stack that is being unwound. */
  gboolean has_stopped;  /* The next tick is the last. */
  guint64 start_ns;
  guint64 delivered_ns; /* Every record up to this time has been delivered. */
} KpSession;

/* @frames: root first, valid during the call. */
typedef void (*KpStackReady) (gpointer data, const KpFrame *frames, guint n_frames);

/* For kp_guest_new(), with the session as their data. */
extern const KpGuestCallbacks kp_session_guest_callbacks;

/* Returns: @time_ns, counted from the start of the recording. */
static inline guint64
kp_session_elapsed_ns (const KpSession *self, guint64 time_ns)
{
  return MAX (time_ns, self->start_ns) - self->start_ns;
}

/* Returns: (transfer none) (nullable): NULL unless @record is a sample of one of the VM's threads.
 */
KpThread *kp_session_get_sampled_thread (const KpSession *self, const KpPerfRecord *record);

/* Calls @ready exactly once: now, or when the guest reader has answered. */
void kp_session_unwind (KpSession *self, KpThread *thread, const KpPerfRecord *sample,
                        const KpPerfRecord *snapshot, KpStackReady ready, gpointer data);

/* Likewise, for a stack with @host_frames (transfer full) (nullable) below the guest's. */
void kp_session_ask_guest (KpSession *self, const KpGuestSample *sample, GArray *host_frames,
                           KpStackReady ready, gpointer data);
