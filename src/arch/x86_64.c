#include <capstone/capstone.h>
#include <elf.h>
#include <string.h>

#include "src/arch/arch.h"
#include "src/base/cursor.h"

#define CODE(bytes) (bytes), sizeof (bytes) - 1

/* AX, BX, CX, DX, SI, DI, BP, SP, IP, FLAGS, six segment registers, R8 to R15. */
static const gint8 dwarf_of_perf_reg[] = { 0,  3,  2,  1,  4, 5, 6,  7,  16, -1, -1, -1,
                                           -1, -1, -1, -1, 8, 9, 10, 11, 12, 13, 14, 15 };

static gboolean
is_coroutine_start (const guint8 *code, gsize size)
{
  /* glibc's __start_context: mov %rbx,%rsp; mov (%rsp),%rdi. */
  return memmem (code, MIN (size, 7), CODE ("\x48\x89\xdc\x48\x8b\x3c\x24")) != NULL;
}

static const char *
name_stub (const guint8 *code, gsize size)
{
  /* Each loads its system call's number, then makes the call. */
  if (memmem (code, size, CODE ("\xb8\xb3\x01\x00\x00\x0f\x05")) != NULL)
    return "clone3";
  if (memmem (code, size, CODE ("\xb8\x38\x00\x00\x00\x0f\x05")) != NULL)
    return "clone";
  if (memmem (code, size, CODE ("\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05")) != NULL)
    return "__restore_rt";
  return NULL;
}

static gboolean
skip_code (KpCursor *cursor, const char *code, gsize size)
{
  return kp_cursor_starts_with (cursor, code, size) && kp_cursor_skip (cursor, size, NULL);
}

static gboolean
decode_plt_entry (const guint8 *code, gsize size, guint64 address, guint64 *slot)
{
  KpCursor cursor = kp_cursor (code, size);
  guint32 displacement;

  skip_code (&cursor, CODE ("\xf3\x0f\x1e\xfa")); /* endbr64 */
  skip_code (&cursor, CODE ("\xf2"));             /* bnd */
  if (!skip_code (&cursor, CODE ("\xff\x25")) ||  /* jmp *displacement(%rip) */
      !kp_cursor_read_u32 (&cursor, &displacement, NULL))
    return FALSE;
  *slot = address + cursor.offset + (gint32) displacement;
  return TRUE;
}

static gboolean
decode_call (const guint8 code[KP_CALL_CODE_SIZE], guint64 return_address, guint64 *target)
{
  KpCursor cursor = kp_cursor (code, KP_CALL_CODE_SIZE);
  guint32 displacement;

  if (!skip_code (&cursor, CODE ("\xe8")) || !kp_cursor_read_u32 (&cursor, &displacement, NULL))
    return FALSE;
  *target = return_address + (gint32) displacement;
  return TRUE;
}

static gboolean
is_kernel_interrupt_entry (const char *name)
{
  return g_str_has_prefix (name, "asm_");
}

static gboolean
is_kernel_root (const char *name)
{
  return is_kernel_interrupt_entry (name) || g_str_has_prefix (name, "entry_") ||
         g_str_has_prefix (name, "ret_from_fork") || g_str_equal (name, "error_entry") ||
         g_str_has_prefix (name, "secondary_startup_") || g_str_equal (name, "common_startup_64");
}

const KpArch kp_arch_x86_64 = {
  .name = "x86_64",
  .elf_machine = EM_X86_64,
  .instructions = &(const KpInstructionSet){ CS_ARCH_X86, CS_MODE_64 },
  .sp_reg = 7,
  .fp_reg = 6,
  .perf_regs_mask = 0xff01ff,
  .perf_pc_reg = 8,
  .dwarf_of_perf_reg = dwarf_of_perf_reg,
  .n_perf_regs = G_N_ELEMENTS (dwarf_of_perf_reg),
  .is_coroutine_start = is_coroutine_start,
  .name_stub = name_stub,
  .decode_plt_entry = decode_plt_entry,
  .decode_call = decode_call,
  .is_kernel_root = is_kernel_root,
  .is_kernel_interrupt_entry = is_kernel_interrupt_entry,
  .max_tracing_call_end = 9, /* A landing pad and a call. */
};
