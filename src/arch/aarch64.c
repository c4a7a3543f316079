#include <capstone/capstone.h>
#include <elf.h>

#include "src/arch/arch.h"
#include "src/base/cursor.h"

#define LINK_REG 30
#define SP_REG 31
#define PERF_PC_REG 32

/* X0 to X30, SP, PC. */
static const gint8 dwarf_of_perf_reg[] = { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                           11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                           22, 23, 24, 25, 26, 27, 28, 29, 30, 31, -1 };

#define LANDING_PAD 0xd503245f /* bti c */
#define PUSH_LINK 0xa9bf7bf0   /* stp x16, x30, [sp, #-16]! */
#define JUMP 0xd61f0220        /* br x17 */
#define MAX_PLT_ENTRY_SIZE 24

static guint
decode_plt_entry (const guint8 *code, gsize size, guint64 address, guint64 *slot)
{
  KpCursor cursor = kp_cursor (code, MIN (size, MAX_PLT_ENTRY_SIZE));
  guint32 page, load, next;
  gint64 pages_away;

  if (kp_cursor_starts_with (&cursor, &(guint32){ LANDING_PAD }, sizeof (guint32)))
    kp_cursor_skip (&cursor, sizeof (guint32), NULL);
  address += cursor.offset;
  if (!kp_cursor_read_u32 (&cursor, &page, NULL) || !kp_cursor_read_u32 (&cursor, &load, NULL) ||
      (page & 0x9f00001f) != 0x90000010 || /* adrp x16, PAGE */
      (load & 0xffc003ff) != 0xf9400211)   /* ldr x17, [x16, OFFSET] */
    return 0;
  pages_away = (gint64) ((page >> 3 & 0x1ffffc) | (page >> 29 & 3));
  pages_away -= (pages_away & 0x100000) * 2;
  *slot = (address & ~(guint64) 0xfff) + pages_away * 0x1000 + (guint64) (load >> 10 & 0xfff) * 8;

  /* The slot's address may be worked out, and its signature checked, before the jump. */
  while (kp_cursor_read_u32 (&cursor, &next, NULL))
    if (next == JUMP)
      return cursor.offset;
  return 0;
}

static gboolean
measure_plt_stack (const guint8 *code, gsize size, gsize offset, guint *depth)
{
  KpCursor before = kp_cursor (code, MIN (size, offset));
  guint32 instruction;

  *depth = 0;
  while (kp_cursor_read_u32 (&before, &instruction, NULL))
    if (instruction == PUSH_LINK || instruction == JUMP)
      *depth = instruction == PUSH_LINK ? 16 : 0;
  return TRUE;
}

/* The exception vectors' second halves, such as el0t_64_sync and el1h_64_irq. */
static gboolean
is_vector (const char *name, const char *level)
{
  return g_str_has_prefix (name, level) && !g_str_has_suffix (name, "_handler");
}

static gboolean
is_kernel_interrupt_entry (const char *name)
{
  return is_vector (name, "el1h_64_") || g_str_equal (name, "el1_irq");
}

static gboolean
is_kernel_root (const char *name)
{
  return is_vector (name, "el0") || g_str_equal (name, "ret_from_fork") ||
         g_str_equal (name, "work_pending") || g_str_has_suffix (name, "ary_switched");
}

const KpArch kp_arch_aarch64 = {
  .name = "aarch64",
  .elf_machine = EM_AARCH64,
  .instructions = &(const KpInstructionSet){ CS_ARCH_ARM64, CS_MODE_ARM, TRUE },
  .sp_reg = SP_REG,
  .fp_reg = 29,
  .link_reg = LINK_REG,
  .signature_bits = G_GUINT64_CONSTANT (0xffff) << 48,
  .chains_leave_out_link = TRUE,
  .perf_regs_mask = 0x1ffffffff,
  .perf_pc_reg = PERF_PC_REG,
  .dwarf_of_perf_reg = dwarf_of_perf_reg,
  .n_perf_regs = G_N_ELEMENTS (dwarf_of_perf_reg),
  /* mov x8, #139; svc #0 */
  .sigreturn_code = "\x68\x11\x80\xd2\x01\x00\x00\xd4",
  .signal_regs_offset = 312,
  .indirect_relocation = R_AARCH64_IRELATIVE,
  .decode_plt_entry = decode_plt_entry,
  .measure_plt_stack = measure_plt_stack,
  .is_kernel_root = is_kernel_root,
  .is_kernel_interrupt_entry = is_kernel_interrupt_entry,
};
