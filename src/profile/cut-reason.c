#include "src/profile/cut-reason.h"

#include <glib.h>

static const struct {
  const char *id;
  const char *explanation;
} ends[KP_N_STACK_ENDS] = {
  [KP_STACK_WHOLE] = { "whole", "it reaches its start" },
  [KP_STACK_COPY_ENDED] = { "copy-ended", "the stack goes on beyond the bytes that were copied" },
  [KP_STACK_UNREADABLE] = { "unreadable", "the stack's memory could not be read" },
  [KP_STACK_NO_UNWIND_INFO] = { "no-unwind-info",
                                "no unwind table, and no other sign, leads to the caller; build that code with -fasynchronous-unwind-tables" },
  [KP_STACK_BAD_ADDRESS] = { "bad-address", "a return address lies outside all known code" },
  [KP_STACK_NO_REGISTERS] = { "no-registers", "a register that the walk needs is not known" },
  [KP_STACK_LOOPED] = { "looped", "the walk made no progress" },
  [KP_STACK_TOO_DEEP] = { "too-deep", "the stack has more frames than the limit" },
  [KP_STACK_AMBIGUOUS] = { "ambiguous", "several callers fit, and none is shown" },
  [KP_STACK_NOT_UNWOUND] = { "not-unwound", "only the sampled address was taken" },
  [KP_STACK_DAMAGED] = { "damaged", "its callers were in a damaged part of the file" },
  [KP_STACK_NO_FRAME_POINTER] = { "no-frame-pointer",
                                  "the chain of frame pointers ends, or skips a caller; record with --call-graph dwarf" },
  [KP_STACK_NO_FILE] = { "no-file", "the file with the unwind table wasn't found" },
  [KP_STACK_NOT_TAKEN] = { "not-taken", "the time was counted, but no stack was taken for it" },
  [KP_STACK_TOO_MANY_NAMES] = { "too-many-names",
                                "the guest has passed the limit on new names and stacks" },
  [KP_STACK_UNWINDER_FAILED] = { "unwinder-failed",
                                 "the process that unwinds QEMU's stacks failed" },
  [KP_STACK_NO_PROGRAM] = { "no-program", "the process was ending, or starting another program" },
  [KP_STACK_NOT_RESIDENT] = { "not-resident", "its code was no longer in the guest's memory" },
  [KP_STACK_OVER_BUDGET] = { "over-budget",
                             "the guest's programs took more work than the reader may spend" },
  [KP_STACK_TASK_RAN] = { "task-ran", "the task ran while its stack was being read" },
  [KP_STACK_LBR_ENDED] = { "lbr-ended",
                           "the CPU remembered no older calls; record with --call-graph dwarf" },
  [KP_STACK_NOT_RECORDED] = { "not-recorded",
                              "perf recorded the kernel's frames, but not the program's" },
  [KP_STACK_HOST_INTERRUPT] = { "host-interrupt",
                                "the host was working for an interrupt that struck a vCPU, where its kernel gives no callers" },
};

const char *
kp_stack_end_id (KpStackEnd end)
{
  return ends[end].id;
}

const char *
kp_stack_end_explain (const char *id)
{
  for (gsize i = 0; i < G_N_ELEMENTS (ends); i++)
    if (g_str_equal (ends[i].id, id))
      return ends[i].explanation;
  return NULL;
}
