#include "src/perfdata/stacks.h"

#include "src/perfdata/sample.h"
#include "src/unwind/kernel-chain.h"

typedef struct {
  guint64 addresses[PERF_MAX_STACK_DEPTH];
  guint length;
} Chain;

typedef struct {
  const KpPerfRecord *sample;
  const KpArch *arch;
  KpPerfCode code;
  gboolean is_in_kernel;
  Chain user;
  Chain kernel;
  gboolean is_full; /* The two chains have as many frames as the event allows. */
  GArray *frames;
} Builder;

/* Returns: KP_STACK_LBR_ENDED if the code at @address may have a caller. */
static KpStackEnd
add_lbr_frame (Builder *self, guint64 address)
{
  const KpCodeSite *site = kp_address_space_lookup (self->code.space, address, FALSE);

  if (site == NULL)
    return KP_STACK_BAD_ADDRESS;
  g_array_append_val (self->frames, site->frame);
  return site->rule.kind == KP_CFI_OUTERMOST ? KP_STACK_WHOLE : KP_STACK_LBR_ENDED;
}

/* The CPU has noted each call in progress, by the address of its own instruction.
 * @target: where the newest went. A jump may have left that function, so it is the last resort. */
static KpStackEnd
follow_lbr (Builder *self, guint64 target)
{
  const guint64 leaf = !self->is_in_kernel     ? self->sample->sample.ip
                       : self->user.length > 0 ? self->user.addresses[0]
                                               : target;
  KpStackEnd end = add_lbr_frame (self, leaf);
  guint64 from, to;

  for (guint i = 0; end == KP_STACK_LBR_ENDED && i < KP_USER_MAX_FRAMES &&
                    kp_perf_sample_get_call (self->sample, i, &from, &to);
       i++)
    end = add_lbr_frame (self, from);
  return end;
}

/* With -j stack,k, or while a kernel thread runs, the calls are not a program's. */
static gboolean
has_lbr_of_program (const Builder *self, guint64 *target)
{
  guint64 from;

  return kp_perf_sample_get_call (self->sample, 0, &from, target) &&
         kp_address_space_lookup (self->code.space, from, FALSE) != NULL;
}

/* Whether the sample's thread came into the kernel from a program of which it has no frame. */
static gboolean
lacks_program (const Builder *self, const KpPerfEvent *event)
{
  return self->sample->sample.cookie != 0 ||
         ((self->is_full || event->attr.exclude_callchain_user) &&
          !(event->attr.sample_type & PERF_SAMPLE_STACK_USER) &&
          kp_address_space_count_regions (self->code.space) > 0);
}

static void
add_user_frames (Builder *self, const KpPerfEvent *event)
{
  const KpPerfRecord *sample = self->sample;
  KpUserUnwinder *unwinder = self->code.unwinder;
  KpRegs regs;
  const gboolean has_sp = kp_perf_sample_get_regs (sample, self->arch, &regs);
  guint64 target;
  KpStackEnd end;

  if (self->user.length <= 1 && sample->sample.user_stack.data != NULL && has_sp) {
    KpStackCopy copy = { regs.values[self->arch->sp_reg], sample->sample.user_stack };

    /* Some of the kernel's threads belong to a process, but never run its code. */
    if (regs.pc == 0)
      return;
    end = kp_user_unwinder_walk (unwinder, &regs, kp_stack_copy_read_word, &copy, self->frames);
  } else if (has_lbr_of_program (self, &target)) {
    end = follow_lbr (self, target);
  } else if (self->user.length > 0) {
    end = kp_user_unwinder_name_chain (unwinder, self->user.addresses, self->user.length,
                                       regs.values[self->arch->link_reg], self->frames);
    if (end == KP_STACK_NO_FRAME_POINTER && self->is_full)
      end = KP_STACK_TOO_DEEP;
  } else if (!self->is_in_kernel) {
    kp_user_unwinder_name_chain (unwinder, &sample->sample.ip, 1, 0, self->frames);
    end = self->frames->len > 0 ? KP_STACK_NOT_UNWOUND : KP_STACK_BAD_ADDRESS;
  } else if (lacks_program (self, event)) {
    end = KP_STACK_NOT_RECORDED;
  } else {
    return;
  }
  kp_stack_end_segment (self->frames, 0, KP_LAYER_HOST_USER, end);
}

static void
add_kernel_frames (Builder *self, KpPerfKernel *kernel)
{
  const guint first = self->frames->len;
  KpStackEnd end = KP_STACK_NOT_UNWOUND;

  if (self->kernel.length > 0) {
    const KpKernelNames names = kp_perf_kernel_get_names (kernel, self->arch);

    end = kp_kernel_chain_name (&names, self->kernel.addresses, self->kernel.length, self->frames);
    if (end == KP_STACK_NO_UNWIND_INFO && self->is_full && self->user.length == 0)
      end = KP_STACK_TOO_DEEP;
  } else if (self->is_in_kernel) {
    const KpFrame leaf = kp_perf_kernel_locate (kernel, self->sample->sample.ip);

    g_array_append_val (self->frames, leaf);
  } else {
    return;
  }
  kp_stack_end_segment (self->frames, first, KP_LAYER_HOST_KERNEL, end);
}

void
kp_perf_stack_build (const KpPerfEvent *event, const KpPerfRecord *sample, KpPerfCode code,
                     KpPerfKernel *kernel, GArray *frames)
{
  const guint limit =
      event->attr.sample_max_stack > 0 ? event->attr.sample_max_stack : PERF_MAX_STACK_DEPTH;
  Builder self = {
    .sample = sample,
    .arch = kp_address_space_get_arch (code.space),
    .code = code,
    .is_in_kernel = kp_perf_record_get_mode (sample) == PERF_RECORD_MISC_KERNEL,
    .frames = frames,
  };

  self.user.length = kp_perf_sample_get_chain (sample, PERF_CONTEXT_USER, self.user.addresses);
  self.kernel.length =
      kp_perf_sample_get_chain (sample, PERF_CONTEXT_KERNEL, self.kernel.addresses);
  self.is_full = self.user.length + self.kernel.length == limit;
  add_user_frames (&self, event);
  add_kernel_frames (&self, kernel);
}
