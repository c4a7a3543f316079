#include <capstone/capstone.h>
#include <elf.h>
#include <string.h>

#include "src/arch/arch.h"
#include "src/base/cursor.h"

/* PC, then X1 to X31. */
static const gint8 dwarf_of_perf_reg[] = { -1, 1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                           11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                           22, 23, 24, 25, 26, 27, 28, 29, 30, 31 };

/* glibc's __start_context, after its call: mv a0, s2; beqz s2, 1f; jal setcontext; 1: j exit. */
static gboolean
is_coroutine_start (const guint8 *code, gsize size)
{
  return size > 10 && memcmp (code, "\x4a\x85\x63\x04\x09\x00\xef", 7) == 0 && code[10] == 0x6f;
}

static guint
decode_plt_entry (const guint8 *code, gsize size, guint64 address, guint64 *slot)
{
  KpCursor cursor = kp_cursor (code, size);
  guint32 upper, load;

  if (!kp_cursor_read_u32 (&cursor, &upper, NULL) || !kp_cursor_read_u32 (&cursor, &load, NULL) ||
      (upper & 0xfff) != 0xe17 ||  /* auipc t3, UPPER */
      (load & 0xfffff) != 0xe3e03) /* ld t3, LOWER(t3) */
    return 0;
  *slot = address + (gint32) (upper & 0xfffff000) + ((gint32) load >> 20);
  return 16;
}

/* Every trap enters here. The later names are labels within it. */
static gboolean
is_kernel_interrupt_entry (const char *name)
{
  return g_str_equal (name, "handle_exception") || g_str_equal (name, "ret_from_exception") ||
         g_str_equal (name, "ret_from_syscall") ||
         g_str_has_prefix (name, "_new_vmalloc_restore") || g_str_equal (name, "_save_context");
}

static gboolean
is_kernel_root (const char *name)
{
  return is_kernel_interrupt_entry (name) || g_str_has_prefix (name, "ret_from_") ||
         g_str_equal (name, "start_kernel") || g_str_equal (name, "smp_callin");
}

const KpArch kp_arch_riscv64 = {
  .name = "riscv64",
  .elf_machine = EM_RISCV,
#if CS_API_MAJOR >= 5
  .instructions = &(const KpInstructionSet){ CS_ARCH_RISCV, CS_MODE_RISCV64 | CS_MODE_RISCVC },
#endif
  .sp_reg = 2,
  .fp_reg = 8,
  .link_reg = 1,
  .perf_regs_mask = 0xffffffff,
  .perf_pc_reg = 0,
  .dwarf_of_perf_reg = dwarf_of_perf_reg,
  .n_perf_regs = G_N_ELEMENTS (dwarf_of_perf_reg),
  /* li a7, 139; ecall */
  .sigreturn_code = "\x93\x08\xb0\x08\x73\x00\x00\x00",
  .signal_regs_offset = 304,
  .is_coroutine_start = is_coroutine_start,
  .indirect_relocation = R_RISCV_IRELATIVE,
  .decode_plt_entry = decode_plt_entry,
  .is_kernel_root = is_kernel_root,
  .is_kernel_interrupt_entry = is_kernel_interrupt_entry,
};
