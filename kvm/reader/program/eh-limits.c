#include "kvm/reader/program/eh-limits.h"

#include <dwarf.h>

#define MAX_REGISTER 127
#define MAX_REMEMBERED_STATES 16

#define PRIMARY_OPCODE_MASK 0xc0
#define FORMAT_MASK 0x07
#define USUAL_ENCODING (DW_EH_PE_pcrel | DW_EH_PE_sdata4)

/* Returns: (nullable): a letter for each operand: a register, a number or a block; or its size. */
static const char *
get_operands (guint8 opcode)
{
  static const char *const operands[] = {
    [DW_CFA_nop] = "",
    [DW_CFA_advance_loc1] = "1",
    [DW_CFA_advance_loc2] = "2",
    [DW_CFA_advance_loc4] = "4",
    [DW_CFA_offset_extended] = "rn",
    [DW_CFA_restore_extended] = "r",
    [DW_CFA_undefined] = "r",
    [DW_CFA_same_value] = "r",
    [DW_CFA_register] = "rr",
    [DW_CFA_remember_state] = "",
    [DW_CFA_restore_state] = "",
    [DW_CFA_def_cfa] = "rn",
    [DW_CFA_def_cfa_register] = "r",
    [DW_CFA_def_cfa_offset] = "n",
    [DW_CFA_def_cfa_expression] = "b",
    [DW_CFA_expression] = "rb",
    [DW_CFA_offset_extended_sf] = "rn",
    [DW_CFA_def_cfa_sf] = "rn",
    [DW_CFA_def_cfa_offset_sf] = "n",
    [DW_CFA_val_offset] = "rn",
    [DW_CFA_val_offset_sf] = "rn",
    [DW_CFA_val_expression] = "rb",
    [DW_CFA_GNU_args_size] = "n",
  };

  if ((opcode & PRIMARY_OPCODE_MASK) != 0)
    return (opcode & PRIMARY_OPCODE_MASK) == DW_CFA_offset ? "n" : "";
  return opcode < G_N_ELEMENTS (operands) ? operands[opcode] : NULL;
}

static gboolean
skip_operands (KpCursor *cursor, const char *operands)
{
  for (const char *kind = operands; *kind != '\0'; kind++) {
    guint64 number;

    if (g_ascii_isdigit (*kind)) {
      if (!kp_cursor_skip (cursor, g_ascii_digit_value (*kind), NULL))
        return FALSE;
    } else if (!kp_cursor_read_varint (cursor, &number, NULL) ||
               (*kind == 'r' && number > MAX_REGISTER) ||
               (*kind == 'b' && !kp_cursor_skip (cursor, number, NULL))) {
      return FALSE;
    }
  }
  return TRUE;
}

static gboolean
check_instructions (KpCursor cursor)
{
  int n_remembered = 0;
  guint8 opcode;

  while (kp_cursor_read_u8 (&cursor, &opcode, NULL)) {
    const char *operands = get_operands (opcode);

    n_remembered += (opcode == DW_CFA_remember_state) - (opcode == DW_CFA_restore_state);
    if (operands == NULL || !skip_operands (&cursor, operands) || n_remembered < 0 ||
        n_remembered > MAX_REMEMBERED_STATES)
      return FALSE;
  }
  return TRUE;
}

/* The augmentation sets where an FDE's instructions begin. Its last byte is for the addresses. */
static gboolean
is_usual_augmentation (const char *letters, KpCursor data)
{
  const gboolean is_plain = g_str_equal (letters, "zR") && data.size == 1;
  const gboolean has_personality = g_str_equal (letters, "zPLR") && data.size == 7 &&
                                   (data.data[0] & FORMAT_MASK) == DW_EH_PE_udata4;

  return (is_plain || has_personality) && data.data[data.size - 1] == USUAL_ENCODING;
}

static gboolean
check_cie (KpCursor cie)
{
  static const guint8 id_and_version[] = { 0, 0, 0, 0, 1 };
  const char *letters;
  guint64 data_size;
  KpCursor data;

  return skip_operands (&cie, "4") &&
         kp_cursor_starts_with (&cie, id_and_version, sizeof id_and_version) &&
         kp_cursor_skip (&cie, sizeof id_and_version, NULL) &&
         kp_cursor_read_string (&cie, &letters, NULL) &&
         skip_operands (&cie, "nn1") && /* Two alignments, and the return address's register. */
         kp_cursor_read_varint (&cie, &data_size, NULL) &&
         kp_cursor_read_slice (&cie, data_size, &data, NULL) &&
         is_usual_augmentation (letters, data) && check_instructions (cie);
}

gboolean
kp_eh_is_within_limits (KpCursor cie, KpCursor fde)
{
  /* An FDE begins with its length, its CIE, its code's start and size, and its augmentation. */
  return check_cie (cie) && skip_operands (&fde, "4444b") && check_instructions (fde);
}
