#include "kvm/reader/x86/code.h"

#include <string.h>

#define WORD 8
#define CALL_SIZE 5

struct _KpCode {
  KpKernel *kernel;
  KpCodeRange init_text;
};

KpCode *
kp_code_new (KpKernel *kernel)
{
  KpCode *self = g_new0 (KpCode, 1);

  self->kernel = kernel;
  self->init_text = kp_kernel_find_range (kernel, "_sinittext", "_einittext");
  return self;
}

void
kp_code_free (KpCode *self)
{
  g_free (self);
}

static KpFunctionKind
classify_function (const char *name)
{
  if (name == NULL)
    return KP_FUNCTION_UNKNOWN;
  if (g_str_has_prefix (name, "__x86_indirect_") || g_str_has_prefix (name, "__x86_retpoline_"))
    return KP_FUNCTION_INDIRECT_THUNK;
  if (g_str_has_suffix (name, "_return_thunk") || g_str_has_suffix (name, "_safe_ret"))
    return KP_FUNCTION_RETURN_THUNK;
  if (g_str_equal (name, "__switch_to"))
    return KP_FUNCTION_CONTEXT_SWITCH;
  return strstr (name, ".cold") != NULL ? KP_FUNCTION_COLD : KP_FUNCTION_ORDINARY;
}

KpFunction
kp_code_find_function (const KpCode *self, guint64 gva)
{
  const KpFrame frame = kp_kernel_locate (self->kernel, gva);

  return (KpFunction){ classify_function (frame.name),
                       gva - (frame.offset - frame.function_offset) };
}

static KpInstruction
describe_transfer (const KpCode *self, const KpDecoded *decoded, KpOperation operation)
{
  KpInstruction instruction = { .operation = operation };
  KpFunctionKind kind;

  if (decoded->target_kind != KP_TARGET_DIRECT)
    return instruction;

  kind = kp_code_find_function (self, decoded->target).kind;
  if (kind == KP_FUNCTION_RETURN_THUNK && operation != KP_OP_CALL)
    instruction.operation = operation == KP_OP_JUMP ? KP_OP_RETURN : KP_OP_OTHER;
  else if (kind != KP_FUNCTION_INDIRECT_THUNK)
    instruction.target_gva = decoded->target;
  return instruction;
}

static KpInstruction
describe_effect (const KpDecoded *decoded)
{
  const KpEffect effect = decoded->effect;
  const gboolean is_from_sp = effect == KP_EFFECT_SET && decoded->source == KP_X86_SP;
  const gboolean writes_sp =
      effect != KP_EFFECT_STORE && effect != KP_EFFECT_TEST_SP && decoded->destination == KP_X86_SP;

  if (effect == KP_EFFECT_PUSH)
    return (KpInstruction){ decoded->source == KP_X86_BP ? KP_OP_PUSH_BP : KP_OP_MOVE_SP,
                            .sp_change = -WORD };
  if (is_from_sp && writes_sp)
    return (KpInstruction){ KP_OP_MOVE_SP, .sp_change = decoded->offset };
  if (writes_sp || (decoded->spoilt >> KP_X86_SP & 1))
    return (KpInstruction){ KP_OP_LOAD_SP };
  if (effect == KP_EFFECT_POP)
    return (KpInstruction){ decoded->destination == KP_X86_BP ? KP_OP_POP_BP : KP_OP_MOVE_SP,
                            .sp_change = WORD };
  if (is_from_sp && decoded->destination == KP_X86_BP && decoded->offset == 0)
    return (KpInstruction){ KP_OP_SET_BP };
  return (KpInstruction){ KP_OP_OTHER };
}

static KpInstruction
describe_operation (const KpCode *self, const KpDecoded *decoded)
{
  switch (decoded->flow) {
  case KP_FLOW_UNKNOWN:
    return (KpInstruction){ KP_OP_UNKNOWN };
  case KP_FLOW_CALL:
    return describe_transfer (self, decoded, KP_OP_CALL);
  case KP_FLOW_JUMP:
    return describe_transfer (self, decoded, KP_OP_JUMP);
  case KP_FLOW_BRANCH:
    return describe_transfer (self, decoded, KP_OP_BRANCH);
  case KP_FLOW_RETURN:
    return (KpInstruction){ KP_OP_RETURN };
  case KP_FLOW_TRAP:
    return (KpInstruction){ KP_OP_TRAP };
  default:
    return describe_effect (decoded);
  }
}

static KpInstruction
describe (const KpCode *self, KpDecoded decoded)
{
  KpInstruction instruction = describe_operation (self, &decoded);

  instruction.size = decoded.size;
  return instruction;
}

KpInstruction
kp_code_decode (KpCode *self, guint64 gva)
{
  KpMemory *memory = kp_kernel_get_memory (self->kernel);
  const gsize rest_of_page = KP_PAGE_SIZE - gva % KP_PAGE_SIZE;
  guint8 bytes[KP_X86_MAX_INSTRUCTION_SIZE];

  if (kp_memory_read (memory, gva, bytes, sizeof bytes))
    return describe (self, kp_x86_decode (bytes, sizeof bytes, gva));
  if (rest_of_page < sizeof bytes && kp_memory_read (memory, gva, bytes, rest_of_page))
    return describe (self, kp_x86_decode (bytes, rest_of_page, gva));
  return (KpInstruction){ KP_OP_UNKNOWN };
}

KpInstruction
kp_code_decode_call_before (KpCode *self, guint64 return_gva)
{
  guint8 bytes[KP_X86_MAX_CALL_SIZE];

  /* This code is freed after the boot, but stays at the root of the first CPU's idle stack. */
  if (kp_code_range_contains (self->init_text, return_gva))
    return (KpInstruction){ KP_OP_CALL };

  /* A module's very first instruction is often a call. */
  memset (bytes, 0, sizeof bytes);
  if (!kp_memory_read (kp_kernel_get_memory (self->kernel), return_gva - sizeof bytes, bytes,
                       sizeof bytes) &&
      !kp_memory_read (kp_kernel_get_memory (self->kernel), return_gva - CALL_SIZE,
                       bytes + sizeof bytes - CALL_SIZE, CALL_SIZE))
    return (KpInstruction){ KP_OP_UNKNOWN };
  return describe (self,
                   kp_x86_decode_call_before (bytes, return_gva, KP_KERNEL_MAP_GVA, G_MAXUINT64));
}
