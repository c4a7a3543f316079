#include "kvm/reader/stacker.h"

#include "kvm/reader/program-stacker.h"
#include "kvm/reader/x86/search.h"
#include "src/arch/exit-reasons.h"
#include "src/unwind/flat-stack.h"

struct _KpStacker {
  const KpReaderConfig *config;
  KpTracker *tracker;
  KpNamer *namer;
  KpProgramStacker *programs;
  KpOtherStacker *others;

  /* Of the latest sample. */
  KpSnapshot snapshot;
  KpGuestStack unwound;
  char *exit_reason;

  KpStackTally tally;
};

KpStacker *
kp_stacker_new (const KpReaderConfig *config, const KpMachine *machine, KpTracker *tracker,
                KpNamer *namer)
{
  KpStacker *self = g_new0 (KpStacker, 1);

  self->config = config;
  self->tracker = tracker;
  self->namer = namer;
  self->programs = kp_program_stacker_new (config, tracker, namer);
  self->others = kp_other_stacker_new (config, machine, &self->tally.others);
  return self;
}

void
kp_stacker_free (KpStacker *self)
{
  if (self == NULL)
    return;
  kp_program_stacker_free (self->programs);
  kp_other_stacker_free (self->others);
  g_free (self->exit_reason);
  g_free (self);
}

static void
append (GArray *frames, KpFrame frame)
{
  g_array_append_val (frames, frame);
}

static void
append_marker (GArray *frames, KpFrameKind kind, const char *argument)
{
  append (frames, kp_frame_marker (kind, KP_LAYER_GUEST_KERNEL, argument));
}

static void
append_cut (GArray *frames, KpStackEnd end)
{
  append_marker (frames, KP_FRAME_CUT, kp_stack_end_id (end));
}

/* Stands for guest code of which not even the address means anything. */
static void
append_hidden (GArray *frames)
{
  append_cut (frames, KP_STACK_NOT_UNWOUND);
  append (frames, (KpFrame){ .layer = KP_LAYER_GUEST_KERNEL });
}

static void
append_leaf (KpStacker *self, GArray *frames, guint64 gva)
{
  const KpFrame frame = kp_namer_locate (self->namer, gva);

  kp_namer_count (self->namer, &frame);
  append (frames, frame);
}

static void
append_flat (KpStacker *self, GArray *frames, guint64 ip_gva)
{
  append_cut (frames, KP_STACK_NOT_UNWOUND);
  append_leaf (self, frames, ip_gva);
}

static void
unwind (KpStacker *self, KpUnwinder *unwinder, guint64 ip_gva, KpGuestStack *result)
{
  const KpKernelRegs regs = kp_unwinder_load_registers (&self->snapshot, ip_gva);
  const gboolean has_sp = kp_kernel_regs_has (&regs, KP_X86_SP);
  const KpGuestStacks method = self->config->stacks;
  KpKernelStack truth;

  if (method == KP_GUEST_STACKS_REGISTERS || (method == KP_GUEST_STACKS_AUTO && has_sp)) {
    kp_unwinder_walk (unwinder, &self->snapshot, &regs, &result->stack);
    result->n_leaf_frames = result->stack.n_frames;
    return;
  }

  kp_search_stack (unwinder, &self->snapshot, &regs, result);
  if (has_sp) {
    kp_unwinder_walk (unwinder, &self->snapshot, &regs, &truth);
    if (truth.end == KP_STACK_WHOLE)
      self->tally.grades[kp_search_grade (result, &truth)]++;
  }
}

static KpFrame
locate_frame (KpStacker *self, const KpKernelFrame *frame)
{
  return kp_namer_locate (self->namer, kp_kernel_code_gva (frame->ip, frame->is_interrupted));
}

static void
append_unwound (KpStacker *self, GArray *frames, guint64 ip_gva)
{
  const KpSnapshotTask *owner;
  KpGuestStack *result = &self->unwound;

  unwind (self, kp_tracker_get_unwinder (self->tracker), ip_gva, result);
  owner = kp_snapshot_find_task (&self->snapshot, kp_kernel_stack_get_root (&result->stack));
  kp_program_stacker_build (self->programs, &self->snapshot,
                            owner != NULL ? owner : &self->snapshot.header.task, ip_gva, frames);
  for (guint i = result->stack.n_frames; i-- > 0;) {
    const KpKernelFrame *frame = &result->stack.frames[i];

    if (i + 1 == result->n_leaf_frames && result->stack.end != KP_STACK_WHOLE)
      append_cut (frames, result->stack.end);
    if (i == 0)
      append_leaf (self, frames, ip_gva);
    else
      append (frames, locate_frame (self, frame));
  }
}

static gboolean
runs_linux (const KpStacker *self, const KpSnapshot *snapshot)
{
  return kp_tracker_get_kernel (self->tracker) != NULL ||
         snapshot->header.marks.syscall_entry_gva >= KP_KERNEL_MAP_GVA;
}

static void
append_other_system (KpStacker *self, const guint64 *ip_gva, gboolean in_guest, GArray *frames)
{
  const KpContext context = self->snapshot.header.context;

  if (context == 0)
    append_hidden (frames);
  else
    kp_other_stacker_build (self->others,
                            ip_gva != NULL ? kp_context_at (context, *ip_gva) : context, ip_gva,
                            in_guest, frames);
}

/* Appends what lies between [guest] and the exit. */
static void
append_guest_code (KpStacker *self, const KpGuestSample *sample, GArray *frames)
{
  const KpSnapshot *snapshot = &self->snapshot;
  const guint64 ip_gva = sample->in_guest ? sample->ip_gva : snapshot->header.ip;
  const gboolean has_ip = sample->in_guest || kp_snapshot_has (snapshot, KP_SNAPSHOT_HAS_IP);
  const KpKernel *kernel;

  self->tally.n_nested += kp_snapshot_has (snapshot, KP_SNAPSHOT_NESTED);
  self->tally.n_opaque += kp_snapshot_has (snapshot, KP_SNAPSHOT_OPAQUE);
  if (kp_snapshot_has (snapshot, KP_SNAPSHOT_NESTED | KP_SNAPSHOT_OPAQUE) ||
      !kp_tracker_follow (self->tracker, snapshot)) {
    append_hidden (frames);
    return;
  }
  if (!runs_linux (self, snapshot)) {
    append_other_system (self, has_ip ? &ip_gva : NULL, sample->in_guest, frames);
    return;
  }
  kp_namer_update (self->namer);
  kernel = kp_tracker_get_kernel (self->tracker);

  /* The BSDs lie where Linux would, and Linux's own processes can't be read without its BTF. */
  if (kernel == NULL || !kp_kernel_get_layout (kernel)->has_tasks)
    kp_other_stacker_append_space (self->others, snapshot->header.context, frames);
  if (has_ip && kp_gva_is_kernel (ip_gva) && kernel != NULL &&
      kp_kernel_get_unwind_method (kernel) != KP_UNWIND_NONE) {
    append_unwound (self, frames, ip_gva);
    return;
  }
  kp_program_stacker_build (self->programs, snapshot, &snapshot->header.task, has_ip ? ip_gva : 0,
                            frames);
  if (!has_ip)
    append_cut (frames, KP_STACK_NO_REGISTERS);
  else if (kp_gva_is_kernel (ip_gva))
    append_flat (self, frames, ip_gva);
}

static void
append_sleeper (KpStacker *self, const KpSnapshot *snapshot, GArray *frames)
{
  KpKernelRegs regs = kp_unwinder_load_registers (snapshot, snapshot->header.ip);
  KpKernelStack stack;

  regs.is_interrupted = FALSE;
  regs.known &= 1u << KP_X86_SP | 1u << KP_X86_BP;
  kp_unwinder_walk (kp_tracker_get_unwinder (self->tracker), snapshot, &regs, &stack);
  if (stack.end != KP_STACK_WHOLE)
    append_cut (frames, stack.end);
  for (guint i = stack.n_frames; i-- > 0;)
    append (frames, locate_frame (self, &stack.frames[i]));
}

static const char *
name_kind_of_request (const KpSnapshot *snapshot)
{
  if (kp_snapshot_has (snapshot, KP_SNAPSHOT_METADATA))
    return "(fs metadata)";
  if (kp_snapshot_has (snapshot, KP_SNAPSHOT_SWAP))
    return "(swap)";
  return kp_snapshot_has (snapshot, KP_SNAPSHOT_WRITEBACK) ? "(writeback)" : "(readahead)";
}

/* The layout that BPF followed is this reader's, but may be of an earlier boot. */
static gboolean
is_of_kernel (const KpKernel *kernel, const KpSnapshot *snapshot)
{
  return kernel != NULL && kp_kernel_get_layout (kernel)->syscall_entry_gva ==
                               snapshot->header.marks.syscall_entry_gva;
}

void
kp_stacker_build_sleeper (KpStacker *self, const KpSnapshot *snapshot, GArray *frames)
{
  const KpKernel *kernel = kp_tracker_get_kernel (self->tracker);

  kp_namer_update (self->namer);
  append_marker (frames, KP_FRAME_GUEST, NULL);
  if (snapshot->header.task.stack_top != 0)
    kp_program_stacker_build (
        self->programs, snapshot, &snapshot->header.task,
        kp_snapshot_has (snapshot, KP_SNAPSHOT_HAS_IP) ? snapshot->header.ip : 0, frames);
  else
    append_marker (frames, KP_FRAME_PROCESS, name_kind_of_request (snapshot));
  if (kp_snapshot_has (snapshot, KP_SNAPSHOT_HAS_IP) &&
      kp_kernel_get_unwind_method (kernel) != KP_UNWIND_NONE)
    append_sleeper (self, snapshot, frames);
}

static void
build_submitter (KpStacker *self, GArray *frames)
{
  if (!is_of_kernel (kp_tracker_get_kernel (self->tracker), &self->snapshot))
    return;
  kp_stacker_build_sleeper (self, &self->snapshot, frames);
  append_marker (frames, KP_FRAME_LINK, NULL);
}

static void
build_from_snapshot (KpStacker *self, const KpGuestSample *sample, GArray *frames)
{
  const KpSnapshotHeader *header = &self->snapshot.header;

  if (sample->kind == KP_SAMPLE_CENSUS) {
    if (is_of_kernel (kp_tracker_get_kernel (self->tracker), &self->snapshot))
      kp_program_stacker_take_census (self->programs, &self->snapshot);
    return;
  }
  if (kp_snapshot_has (&self->snapshot, KP_SNAPSHOT_SUBMITTER)) {
    build_submitter (self, frames);
    return;
  }
  if (kp_snapshot_has (&self->snapshot,
                       sample->in_guest ? KP_SNAPSHOT_HOST_INTERRUPT : KP_SNAPSHOT_OFF_DUTY))
    return;

  self->tally.n_snapshots++;
  append_marker (frames, KP_FRAME_GUEST, NULL);
  append_guest_code (self, sample, frames);
  if (!sample->in_guest || kp_snapshot_has (&self->snapshot, KP_SNAPSHOT_DUE_IN_EXIT)) {
    g_free (self->exit_reason);
    self->exit_reason = kp_exit_reason_name (header->isa, sample->in_guest ? header->due_exit_code
                                                                           : header->exit_code);
    append_marker (frames, KP_FRAME_EXIT, self->exit_reason);
  }
}

static void
build_from_address (KpStacker *self, guint64 ip_gva, KpContext context, GArray *frames)
{
  append_marker (frames, KP_FRAME_GUEST, NULL);
  if (self->config->is_encrypted) {
    append_hidden (frames);
    return;
  }
  kp_tracker_follow (self->tracker, NULL);
  /* Linux has no context, unless it is early in its boot or its CPU has FRED. */
  if (context != 0 &&
      (kp_tracker_get_kernel (self->tracker) == NULL || (context & KP_CONTEXT_KERNEL))) {
    kp_other_stacker_append_code (self->others, context, ip_gva, frames);
    return;
  }
  kp_namer_update (self->namer);
  if (kp_gva_is_kernel (ip_gva))
    append_flat (self, frames, ip_gva);
  else
    append (frames, (KpFrame){ .layer = KP_LAYER_GUEST_USER });
}

void
kp_stacker_build (KpStacker *self, const KpGuestSample *sample, GArray *frames)
{
  self->unwound.stack.n_frames = 0;
  if (sample->snapshot != NULL &&
      kp_snapshot_parse (&self->snapshot, sample->snapshot, sample->snapshot_size, NULL))
    build_from_snapshot (self, sample, frames);
  else if (sample->in_guest)
    build_from_address (self, sample->ip_gva, sample->context, frames);
}

/* Returns: the index of @name's frame, from the leaf, or the number of frames. */
static guint
find_call (KpStacker *self, const char *name)
{
  const KpKernelStack *stack = &self->unwound.stack;
  guint i = 0;

  while (i < stack->n_frames && g_strcmp0 (locate_frame (self, &stack->frames[i]).name, name) != 0)
    i++;
  return i;
}

GArray *
kp_stacker_read_calls (KpStacker *self, const char *outer, const char *inner)
{
  const KpKernelStack *stack = &self->unwound.stack;
  const guint first = find_call (self, inner), end = find_call (self, outer) + 1;
  GArray *words = g_array_new (FALSE, FALSE, sizeof (guint64));
  guint64 word;

  if (first >= end || end >= stack->n_frames)
    return words;
  for (guint64 gva = stack->frames[first].sp;
       gva < stack->frames[end].sp && kp_snapshot_read_word (&self->snapshot, gva, &word);
       gva += sizeof word)
    g_array_append_val (words, word);
  return words;
}

const KpStackTally *
kp_stacker_get_tally (const KpStacker *self)
{
  return &self->tally;
}
