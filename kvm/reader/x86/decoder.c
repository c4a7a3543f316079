#include "kvm/reader/x86/decoder.h"

#include <Zydis/Zydis.h>

#define CALL_OPCODE 0xe8
#define CALL_SIZE 5
#define INDIRECT_OPCODE 0xff

/* RAX, RCX and R11. */
#define SYSCALL_REGISTERS 0x0803

/* Fields of an instruction's ModRM and SIB bytes. */
#define RM_RIP 5
#define SIB_NO_INDEX 4

static const ZydisDecoder *
get_decoder (void)
{
  static ZydisDecoder decoder;
  static gsize is_ready;

  if (g_once_init_enter (&is_ready)) {
    ZydisDecoderInit (&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    g_once_init_leave (&is_ready, 1);
  }
  return &decoder;
}

static KpFlow
find_flow (const ZydisDecodedInstruction *instruction)
{
  switch (instruction->mnemonic) {
  case ZYDIS_MNEMONIC_NOP:
    return KP_FLOW_NOP;
  case ZYDIS_MNEMONIC_HLT:
    return KP_FLOW_HALT;
  case ZYDIS_MNEMONIC_INT3:
  case ZYDIS_MNEMONIC_UD1:
  case ZYDIS_MNEMONIC_UD2:
  case ZYDIS_MNEMONIC_IRETQ:
  case ZYDIS_MNEMONIC_SYSRET:
    return KP_FLOW_TRAP;
  case ZYDIS_MNEMONIC_CALL:
    return KP_FLOW_CALL;
  case ZYDIS_MNEMONIC_JMP:
    return KP_FLOW_JUMP;
  case ZYDIS_MNEMONIC_RET:
    return KP_FLOW_RETURN;
  default:
    return instruction->raw.imm[0].is_relative ? KP_FLOW_BRANCH : KP_FLOW_NEXT;
  }
}

static KpTargetKind
find_target_kind (const ZydisDecodedInstruction *instruction)
{
  if (instruction->raw.imm[0].is_relative)
    return KP_TARGET_DIRECT;
  if (instruction->raw.modrm.mod == 0 && instruction->raw.modrm.rm == RM_RIP)
    return KP_TARGET_SLOT;
  return (instruction->attributes & ZYDIS_ATTRIB_HAS_SIB) &&
                 (instruction->raw.sib.index != SIB_NO_INDEX || instruction->raw.rex.X)
             ? KP_TARGET_TABLE
             : KP_TARGET_POINTER;
}

static KpDecoded
describe_flow (const ZydisDecodedInstruction *instruction, guint64 address)
{
  KpDecoded decoded = { find_flow (instruction), instruction->length,
                        find_target_kind (instruction) };

  if (decoded.target_kind == KP_TARGET_DIRECT)
    decoded.target = address + decoded.size + (guint64) instruction->raw.imm[0].value.s;
  return decoded;
}

KpDecoded
kp_x86_decode_flow (const guint8 *bytes, gsize size, guint64 address)
{
  ZydisDecodedInstruction instruction;

  return ZYAN_SUCCESS (
             ZydisDecoderDecodeInstruction (get_decoder (), NULL, bytes, size, &instruction))
             ? describe_flow (&instruction, address)
             : (KpDecoded){ KP_FLOW_UNKNOWN };
}

static guint8
number_register (ZydisRegister name)
{
  return name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15 ? name - ZYDIS_REGISTER_RAX
                                                                  : KP_X86_NO_REGISTER;
}

/* Returns: the whole register that @operand is, if it is one. */
static guint8
get_register (const ZydisDecodedOperand *operand)
{
  return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? number_register (operand->reg.value)
                                                      : KP_X86_NO_REGISTER;
}

/* Returns: the register that @operand lies at a fixed distance from, if it does. */
static guint8
get_base (const ZydisDecodedOperand *operand)
{
  return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.index == ZYDIS_REGISTER_NONE &&
                 operand->mem.segment != ZYDIS_REGISTER_FS &&
                 operand->mem.segment != ZYDIS_REGISTER_GS
             ? number_register (operand->mem.base)
             : KP_X86_NO_REGISTER;
}

static gboolean
set_effect (KpDecoded *decoded, KpEffect effect, guint8 destination, guint8 source, gint64 offset)
{
  if (destination == KP_X86_NO_REGISTER || source == KP_X86_NO_REGISTER)
    return FALSE;
  decoded->effect = effect;
  decoded->destination = destination;
  decoded->source = source;
  decoded->offset = (gint32) offset;
  return TRUE;
}

/* Returns: whether that says all that it does to the registers. */
static gboolean
describe_effect (ZydisMnemonic mnemonic, const ZydisDecodedOperand *operands, KpDecoded *decoded)
{
  const guint8 first = get_register (&operands[0]), second = get_register (&operands[1]);
  const gboolean has_constant = operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;

  switch (mnemonic) {
  case ZYDIS_MNEMONIC_PUSH:
  case ZYDIS_MNEMONIC_PUSHFQ:
    decoded->effect = KP_EFFECT_PUSH;
    decoded->source = mnemonic == ZYDIS_MNEMONIC_PUSH ? first : KP_X86_NO_REGISTER;
    return TRUE;
  case ZYDIS_MNEMONIC_POP:
  case ZYDIS_MNEMONIC_POPFQ:
    decoded->effect = KP_EFFECT_POP;
    decoded->destination = mnemonic == ZYDIS_MNEMONIC_POP ? first : KP_X86_NO_REGISTER;
    return TRUE;
  case ZYDIS_MNEMONIC_LEAVE:
    return set_effect (decoded, KP_EFFECT_LEAVE, KP_X86_SP, KP_X86_BP, 0);
  case ZYDIS_MNEMONIC_ADD:
    return has_constant &&
           set_effect (decoded, KP_EFFECT_SET, first, first, operands[1].imm.value.s);
  case ZYDIS_MNEMONIC_SUB:
    return has_constant &&
           set_effect (decoded, KP_EFFECT_SET, first, first, -operands[1].imm.value.s);
  case ZYDIS_MNEMONIC_LEA:
    return set_effect (decoded, KP_EFFECT_SET, first, get_base (&operands[1]),
                       operands[1].mem.disp.value);
  case ZYDIS_MNEMONIC_MOV:
    return set_effect (decoded, KP_EFFECT_SET, first, second, 0) ||
           set_effect (decoded, KP_EFFECT_LOAD, first, get_base (&operands[1]),
                       operands[1].mem.disp.value) ||
           set_effect (decoded, KP_EFFECT_STORE, get_base (&operands[0]), second,
                       operands[0].mem.disp.value);
  case ZYDIS_MNEMONIC_SYSCALL:
    decoded->spoilt = SYSCALL_REGISTERS;
    return TRUE;
  case ZYDIS_MNEMONIC_CMP:
    return first == KP_X86_SP && set_effect (decoded, KP_EFFECT_TEST_SP, first, second, 0);
  default:
    /* A call and a return give back what they take of the stack. */
    return decoded->flow != KP_FLOW_NEXT;
  }
}

static guint16
find_written_registers (const ZydisDecodedOperand *operands, guint n_operands)
{
  guint written = 0;

  for (guint i = 0; i < n_operands; i++)
    if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
        (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
      written |= 1u << number_register (ZydisRegisterGetLargestEnclosing (
                     ZYDIS_MACHINE_MODE_LONG_64, operands[i].reg.value));
  return (guint16) written;
}

KpDecoded
kp_x86_decode (const guint8 *bytes, gsize size, guint64 address)
{
  ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
  ZydisDecodedInstruction instruction;
  KpDecoded decoded;

  if (!ZYAN_SUCCESS (ZydisDecoderDecodeFull (get_decoder (), bytes, size, &instruction, operands)))
    return (KpDecoded){ KP_FLOW_UNKNOWN };
  decoded = describe_flow (&instruction, address);
  decoded.loads_distance =
      instruction.mnemonic == ZYDIS_MNEMONIC_MOVSXD && decoded.target_kind == KP_TARGET_TABLE;
  if (!describe_effect (instruction.mnemonic, operands, &decoded))
    decoded.spoilt = find_written_registers (operands, instruction.operand_count);
  return decoded;
}

KpDecoded
kp_x86_decode_call_before (const guint8 bytes[KP_X86_MAX_CALL_SIZE], guint64 return_address,
                           guint64 lowest, guint64 highest)
{
  const guint8 *end = bytes + KP_X86_MAX_CALL_SIZE;

  for (gsize i = 0; i < KP_X86_MAX_CALL_SIZE; i++) {
    const gsize size = i == 0 ? CALL_SIZE : i + 1;
    KpDecoded call;

    if (*(end - size) != (i == 0 ? CALL_OPCODE : INDIRECT_OPCODE))
      continue;
    call = kp_x86_decode_flow (end - size, size, return_address - size);
    if (call.flow == KP_FLOW_CALL && call.size == size &&
        (call.target_kind != KP_TARGET_DIRECT || (call.target >= lowest && call.target <= highest)))
      return call;
  }
  return (KpDecoded){ KP_FLOW_NEXT };
}
