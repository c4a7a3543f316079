/* Why a stack is not whole. Profiles and reports carry the id, never the number. */
#pragma once

typedef enum {
  KP_STACK_WHOLE,
  KP_STACK_COPY_ENDED,
  KP_STACK_UNREADABLE,
  KP_STACK_NO_UNWIND_INFO,
  KP_STACK_BAD_ADDRESS,
  KP_STACK_NO_REGISTERS,
  KP_STACK_LOOPED,
  KP_STACK_TOO_DEEP,
  KP_STACK_AMBIGUOUS,
  KP_STACK_NOT_UNWOUND,
  KP_STACK_DAMAGED,
  KP_STACK_NO_FRAME_POINTER,
  KP_STACK_NO_FILE,
  KP_STACK_NOT_TAKEN,
  KP_STACK_TOO_MANY_NAMES,
  KP_STACK_UNWINDER_FAILED,
  KP_STACK_NO_PROGRAM,
  KP_STACK_NOT_RESIDENT,
  KP_STACK_OVER_BUDGET,
  KP_STACK_TASK_RAN,
  KP_STACK_LBR_ENDED,
  KP_STACK_NOT_RECORDED,
  KP_STACK_HOST_INTERRUPT,
  KP_N_STACK_ENDS,
} KpStackEnd;

/* Returns: (transfer none): the REASON of "[stack cut: REASON]". */
const char *kp_stack_end_id (KpStackEnd end);

/* Returns: (transfer none) (nullable): what @id means, as a clause. */
const char *kp_stack_end_explain (const char *id);
