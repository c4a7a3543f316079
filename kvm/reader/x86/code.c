#include "kvm/reader/x86/code.h"

#include <capstone.h>
#include <string.h>

#define MAX_INSTRUCTION_SIZE 15
#define WORD 8

#define CALL_OPCODE 0xe8
#define CALL_SIZE 5
#define INDIRECT_OPCODE 0xff
#define MAX_INDIRECT_CALL_SIZE 7

struct _KpCode {
  KpKernel *kernel;
  KpCodeRange init_text;
  csh capstone;
  cs_insn *scratch;
};

KpCode *
kp_code_new (KpKernel *kernel)
{
  KpCode *self = g_new0 (KpCode, 1);

  self->kernel = kernel;
  self->init_text = kp_kernel_find_range (kernel, "_sinittext", "_einittext");
  if (cs_open (CS_ARCH_X86, CS_MODE_64, &self->capstone) != CS_ERR_OK)
    g_error ("Capstone was built without x86");
  cs_option (self->capstone, CS_OPT_DETAIL, CS_OPT_ON);
  self->scratch = cs_malloc (self->capstone);
  return self;
}

void
kp_code_free (KpCode *self)
{
  if (self == NULL)
    return;
  cs_free (self->scratch, 1);
  cs_close (&self->capstone);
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

static gboolean
is_register (const cs_x86 *x86, guint index, x86_reg which)
{
  return index < x86->op_count && x86->operands[index].type == X86_OP_REG &&
         x86->operands[index].reg == which;
}

static KpInstruction
describe_transfer (const KpCode *self, const cs_x86 *x86, KpOperation operation)
{
  KpInstruction instruction = { .operation = operation };
  KpFunctionKind kind;

  if (x86->op_count != 1 || x86->operands[0].type != X86_OP_IMM)
    return instruction;

  kind = kp_code_find_function (self, x86->operands[0].imm).kind;
  if (kind == KP_FUNCTION_RETURN_THUNK && operation != KP_OP_CALL)
    instruction.operation = operation == KP_OP_JUMP ? KP_OP_RETURN : KP_OP_OTHER;
  else if (kind != KP_FUNCTION_INDIRECT_THUNK)
    instruction.target_gva = x86->operands[0].imm;
  return instruction;
}

/* For an instruction whose first operand is RSP. */
static KpInstruction
describe_sp_write (x86_insn id, const cs_x86 *x86)
{
  const cs_x86_op *source = &x86->operands[1];

  if (id == X86_INS_CMP || id == X86_INS_TEST)
    return (KpInstruction){ KP_OP_OTHER };
  if ((id == X86_INS_ADD || id == X86_INS_SUB) && source->type == X86_OP_IMM)
    return (KpInstruction){ KP_OP_MOVE_SP,
                            .sp_change =
                                (gint32) (id == X86_INS_ADD ? source->imm : -source->imm) };
  if (id == X86_INS_LEA && source->mem.base == X86_REG_RSP && source->mem.index == X86_REG_INVALID)
    return (KpInstruction){ KP_OP_MOVE_SP, .sp_change = (gint32) source->mem.disp };
  return (KpInstruction){ KP_OP_LOAD_SP };
}

static KpInstruction
describe (const KpCode *self, const cs_insn *decoded)
{
  const cs_x86 *x86 = &decoded->detail->x86;
  const gboolean is_bp = is_register (x86, 0, X86_REG_RBP);

  switch (decoded->id) {
  case X86_INS_CALL:
    return describe_transfer (self, x86, KP_OP_CALL);
  case X86_INS_JMP:
    return describe_transfer (self, x86, KP_OP_JUMP);
  case X86_INS_RET:
    return (KpInstruction){ KP_OP_RETURN };
  case X86_INS_INT3:
  case X86_INS_UD2:
  case X86_INS_IRETQ:
  case X86_INS_SYSRET:
    return (KpInstruction){ KP_OP_TRAP };
  case X86_INS_LEAVE:
    return (KpInstruction){ KP_OP_LOAD_SP };
  case X86_INS_PUSH:
  case X86_INS_PUSHFQ:
    return (KpInstruction){ is_bp ? KP_OP_PUSH_BP : KP_OP_MOVE_SP, .sp_change = -WORD };
  case X86_INS_POP:
  case X86_INS_POPFQ:
    if (is_register (x86, 0, X86_REG_RSP))
      return (KpInstruction){ KP_OP_LOAD_SP };
    return (KpInstruction){ is_bp ? KP_OP_POP_BP : KP_OP_MOVE_SP, .sp_change = WORD };
  default:
    break;
  }

  if (cs_insn_group (self->capstone, decoded, CS_GRP_JUMP))
    return describe_transfer (self, x86, KP_OP_BRANCH);
  if (is_register (x86, 0, X86_REG_RSP))
    return describe_sp_write (decoded->id, x86);
  if (decoded->id == X86_INS_MOV && is_bp && is_register (x86, 1, X86_REG_RSP))
    return (KpInstruction){ KP_OP_SET_BP };
  return (KpInstruction){ KP_OP_OTHER };
}

/* The kernel's newer system instructions all have these forms, and Capstone 4 lacks several. */
static guint
measure_system_instruction (const guint8 *bytes, gsize size)
{
  const guint n_prefixes = size > 0 && (bytes[0] == 0xf2 || bytes[0] == 0xf3 || bytes[0] == 0x66);
  const guint8 *opcode = bytes + n_prefixes;

  return size >= n_prefixes + 3 && opcode[0] == 0x0f &&
                 (opcode[1] == 0x01 || opcode[1] == 0x1e || opcode[1] == 0xae) && opcode[2] >= 0xc0
             ? n_prefixes + 3
             : 0;
}

static KpInstruction
decode_bytes (KpCode *self, const guint8 *bytes, gsize size, guint64 gva)
{
  KpInstruction instruction = { KP_OP_OTHER, .size = measure_system_instruction (bytes, size) };

  if (instruction.size > 0)
    return instruction;
  if (!cs_disasm_iter (self->capstone, &bytes, &size, &gva, self->scratch))
    return (KpInstruction){ KP_OP_UNKNOWN };
  instruction = describe (self, self->scratch);
  instruction.size = self->scratch->size;
  return instruction;
}

KpInstruction
kp_code_decode (KpCode *self, guint64 gva)
{
  KpMemory *memory = kp_kernel_get_memory (self->kernel);
  const gsize rest_of_page = KP_PAGE_SIZE - gva % KP_PAGE_SIZE;
  guint8 bytes[MAX_INSTRUCTION_SIZE];

  if (kp_memory_read (memory, gva, bytes, sizeof bytes))
    return decode_bytes (self, bytes, sizeof bytes, gva);
  if (rest_of_page < sizeof bytes && kp_memory_read (memory, gva, bytes, rest_of_page))
    return decode_bytes (self, bytes, rest_of_page, gva);
  return (KpInstruction){ KP_OP_UNKNOWN };
}

KpInstruction
kp_code_decode_call_before (KpCode *self, guint64 return_gva)
{
  guint8 bytes[MAX_INDIRECT_CALL_SIZE];
  const guint8 *end = bytes + sizeof bytes;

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

  /* Code can't be decoded backwards, so try each length that a call can have. */
  for (gsize i = 0; i < sizeof bytes; i++) {
    const gsize size = i == 0 ? CALL_SIZE : i + 1;
    KpInstruction call;

    if (*(end - size) != (i == 0 ? CALL_OPCODE : INDIRECT_OPCODE))
      continue;
    call = decode_bytes (self, end - size, size, return_gva - size);
    if (call.operation == KP_OP_CALL && call.size == size &&
        (call.target_gva == 0 || call.target_gva >= KP_KERNEL_MAP_GVA))
      return call;
  }
  return (KpInstruction){ KP_OP_OTHER };
}
