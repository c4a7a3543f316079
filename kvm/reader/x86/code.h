/* A guest kernel's machine code, decoded only as far as it bears on the stack. */
#pragma once

#include "kvm/reader/linux/kernel.h"
#include "kvm/reader/x86/decoder.h"

typedef struct _KpCode KpCode;

typedef enum {
  KP_OP_OTHER,
  KP_OP_UNKNOWN, /* It can't be read or decoded. */
  KP_OP_TRAP,    /* Nothing follows it. */
  KP_OP_CALL,
  KP_OP_JUMP,
  KP_OP_BRANCH,
  KP_OP_RETURN,
  KP_OP_MOVE_SP, /* By a constant. */
  KP_OP_LOAD_SP, /* With anything else. */
  KP_OP_PUSH_BP,
  KP_OP_POP_BP,
  KP_OP_SET_BP, /* From RSP. */
} KpOperation;

typedef struct {
  KpOperation operation;
  guint size;
  guint64 target_gva; /* Of a call, jump or branch; 0 if that is indirect. */
  gint32 sp_change;
} KpInstruction;

typedef enum {
  KP_FUNCTION_UNKNOWN, /* Code without a symbol, such as the kernel generates. */
  KP_FUNCTION_ORDINARY,
  KP_FUNCTION_COLD, /* The rarely run part of another, which jumps to it. */
  KP_FUNCTION_CONTEXT_SWITCH,
  KP_FUNCTION_INDIRECT_THUNK, /* Stands for an indirect call or jump: a retpoline. */
  KP_FUNCTION_RETURN_THUNK,   /* Stands for a return. */
} KpFunctionKind;

typedef struct {
  KpFunctionKind kind;
  guint64 start_gva;
} KpFunction;

/* @kernel is borrowed. */
KpCode *kp_code_new (KpKernel *kernel);
void kp_code_free (KpCode *self);

/* Sees through thunks: a jump to a return thunk is a return, and so on. */
KpInstruction kp_code_decode (KpCode *self, guint64 gva);

/* Returns: the call that ends at @return_gva; or KP_OP_OTHER, or KP_OP_UNKNOWN. */
KpInstruction kp_code_decode_call_before (KpCode *self, guint64 return_gva);

KpFunction kp_code_find_function (const KpCode *self, guint64 gva);

static inline gboolean
kp_function_is_thunk (KpFunction function)
{
  return function.kind == KP_FUNCTION_INDIRECT_THUNK || function.kind == KP_FUNCTION_RETURN_THUNK;
}
