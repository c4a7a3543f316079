/* The code is followed forwards, tracking RSP, to the first instruction that shows the frame. */
#include "kvm/reader/x86/code-rule.h"

#define WORD 8
#define MAX_STEPS 512
#define MAX_PENDING_BRANCHES 32
#define MAX_PROLOGUE_INSTRUCTIONS 96
#define MAX_FRAME_SIZE 16384

/* A tracer's call comes first in a function, or after an ENDBR64, and before any frame. */
#define MAX_TRACER_CALL_OFFSET 4

typedef struct {
  guint64 gva;
  gint32 sp;      /* Relative to where it was at the start. */
  gint32 bp_slot; /* From where RBP was popped, in the same terms; or -1. */
  gboolean has_pushed_bp;
} Path;

typedef struct {
  KpCode *code;
  KpFunction function;
  gboolean makes_frame;
  Path pending[MAX_PENDING_BRANCHES];
  guint n_pending;
  KpKernelRule rule;
} Trace;

typedef enum {
  GO_ON,
  DEAD_END,
  FOUND,
} Outcome;

/* Whether its start is not where it is entered. */
static gboolean
is_fragment (KpFunction function)
{
  return function.kind == KP_FUNCTION_UNKNOWN || function.kind == KP_FUNCTION_COLD;
}

static gboolean
makes_frame (KpCode *code, KpFunction function)
{
  guint64 gva = function.start_gva;

  if (is_fragment (function))
    return TRUE;
  for (guint i = 0; i < MAX_PROLOGUE_INSTRUCTIONS &&
                    kp_code_find_function (code, gva).start_gva == function.start_gva;
       i++) {
    const KpInstruction instruction = kp_code_decode (code, gva);

    if (instruction.operation == KP_OP_SET_BP)
      return TRUE;
    gva += instruction.size;
  }
  return FALSE;
}

static Outcome
find_return_address_at (Trace *trace, const Path *path, gint32 slot)
{
  if (slot < 0)
    return DEAD_END;
  trace->rule = (KpKernelRule){ KP_RULE_CALL, KP_BASE_SP, slot + WORD };
  if (path->bp_slot >= 0) {
    trace->rule.bp_base = KP_BASE_FRAME;
    trace->rule.bp_offset = path->bp_slot - trace->rule.offset;
  }
  return FOUND;
}

/* For an instruction that runs only within the frame, if the function makes one. */
static Outcome
find_frame_pointer (Trace *trace, Outcome otherwise)
{
  if (!trace->makes_frame)
    return otherwise;
  trace->rule = kp_kernel_rule_from_frame_pointer (0);
  return FOUND;
}

static Outcome
follow_jump (Trace *trace, Path *path, guint64 target_gva)
{
  const KpFunction target = kp_code_find_function (trace->code, target_gva);

  if (target_gva == 0) /* In C this is a switch, as frame pointers rule out tail calls. */
    return trace->makes_frame ? find_frame_pointer (trace, DEAD_END)
                              : find_return_address_at (trace, path, path->sp);
  if (!is_fragment (target) && target.start_gva == target_gva &&
      target_gva != trace->function.start_gva && !path->has_pushed_bp && path->sp >= 0)
    return find_return_address_at (trace, path, path->sp);
  path->gva = target_gva;
  return GO_ON;
}

static Outcome
pop_bp (Trace *trace, Path *path, gint32 slot)
{
  if (path->has_pushed_bp) {
    path->has_pushed_bp = FALSE;
    return GO_ON;
  }
  path->bp_slot = slot;
  return find_frame_pointer (trace, GO_ON);
}

static Outcome
step (Trace *trace, Path *path)
{
  const KpInstruction instruction = kp_code_decode (trace->code, path->gva);
  const guint64 offset = path->gva - trace->function.start_gva;
  const gint32 sp_before = path->sp;

  if (ABS ((gint64) path->sp + instruction.sp_change) > MAX_FRAME_SIZE)
    return DEAD_END;
  path->gva += instruction.size;
  path->sp += instruction.sp_change;

  switch (instruction.operation) {
  case KP_OP_SET_BP:
    return find_return_address_at (trace, path, path->sp + WORD);
  case KP_OP_RETURN:
    return find_return_address_at (trace, path, path->sp);
  case KP_OP_PUSH_BP:
    path->has_pushed_bp = TRUE;
    return GO_ON;
  case KP_OP_POP_BP:
    return pop_bp (trace, path, sp_before);
  case KP_OP_LOAD_SP:
    return find_frame_pointer (trace, DEAD_END);
  case KP_OP_CALL:
    if (!is_fragment (trace->function) && offset <= MAX_TRACER_CALL_OFFSET)
      return GO_ON;
    return find_frame_pointer (trace, GO_ON);
  case KP_OP_JUMP:
    return follow_jump (trace, path, instruction.target_gva);
  case KP_OP_BRANCH:
    if (instruction.target_gva != 0 && trace->n_pending < MAX_PENDING_BRANCHES) {
      trace->pending[trace->n_pending] = *path;
      trace->pending[trace->n_pending++].gva = instruction.target_gva;
    }
    return GO_ON;
  case KP_OP_TRAP:
  case KP_OP_UNKNOWN:
    return DEAD_END;
  default:
    return GO_ON;
  }
}

KpKernelRule
kp_code_derive_rule (KpCode *code, guint64 gva)
{
  g_autoptr (GHashTable) visited = g_hash_table_new (NULL, NULL);
  Trace trace = { .code = code, .function = kp_code_find_function (code, gva) };
  Path path = { .gva = gva, .bp_slot = -1 };

  trace.makes_frame = makes_frame (code, trace.function);
  for (guint i = 0; i < MAX_STEPS; i++) {
    const Outcome outcome =
        g_hash_table_add (visited, GSIZE_TO_POINTER (path.gva)) ? step (&trace, &path) : DEAD_END;

    if (outcome == FOUND)
      return trace.rule;
    if (outcome == DEAD_END && trace.n_pending == 0)
      break;
    if (outcome == DEAD_END)
      path = trace.pending[--trace.n_pending];
  }

  /* A prologue or an epilogue would have been met by now. */
  find_frame_pointer (&trace, DEAD_END);
  return trace.rule;
}

gint32
kp_code_measure_frame (KpCode *code, KpFunction function)
{
  guint64 gva = function.start_gva;
  gint64 size = -1;

  for (guint i = 0; i < 2 * MAX_PROLOGUE_INSTRUCTIONS && !is_fragment (function); i++) {
    const KpInstruction instruction = kp_code_decode (code, gva);
    const KpOperation operation = instruction.operation;

    if (size < 0 && operation == KP_OP_SET_BP)
      size = 0;
    else if (size >= 0 && (operation == KP_OP_CALL || operation == KP_OP_BRANCH ||
                           operation == KP_OP_JUMP || instruction.sp_change > 0))
      break;
    else if (size >= 0)
      size -= instruction.sp_change;
    gva += instruction.size;
  }
  return size <= MAX_FRAME_SIZE ? size : -1;
}
