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

#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define MOVE_INDEX "\x41\xbb"    /* mov $index,%r11d, in mold's entries */
#define LOAD_SLOT "\x4c\x8b\x1d" /* mov slot(%rip),%r11, in lld's retpolines */
#define JUMP_BY_SLOT "\xff\x25"  /* jmp *slot(%rip) */
#define BND "\xf2"
#define PUSH_INDEX "\x68"
#define CALL "\xe8"
#define JUMP "\xe9"

/* @rest: what follows an entry that has only a jump so far. */
static guint
measure_bare_entry (const KpCursor *rest)
{
  if (kp_cursor_starts_with (rest, CODE (PUSH_INDEX)))
    return 16;
  return kp_cursor_starts_with (rest, CODE ("\x66\x90")) ||
                 kp_cursor_starts_with (rest, CODE ("\xcc\xcc")) ||
                 (rest->offset == 7 && kp_cursor_starts_with (rest, CODE ("\x90")))
             ? 8
             : 0;
}

static guint
measure_retpoline_entry (const KpCursor *rest)
{
  if (kp_cursor_starts_with (rest, CODE (CALL)))
    return 32;
  return kp_cursor_starts_with (rest, CODE (JUMP)) ? 16 : 0;
}

static guint
decode_plt_entry (const guint8 *code, gsize size, guint64 address, guint64 *slot)
{
  KpCursor cursor = kp_cursor (code, size);
  gboolean is_bare, is_retpoline;
  guint32 displacement;

  skip_code (&cursor, CODE (ENDBR64));
  if (skip_code (&cursor, CODE (MOVE_INDEX)))
    kp_cursor_skip (&cursor, sizeof (guint32), NULL);
  is_bare = cursor.offset == 0;
  skip_code (&cursor, CODE (BND));
  is_retpoline = skip_code (&cursor, CODE (LOAD_SLOT));
  if ((!is_retpoline && !skip_code (&cursor, CODE (JUMP_BY_SLOT))) ||
      !kp_cursor_read_u32 (&cursor, &displacement, NULL))
    return 0;
  *slot = address + cursor.offset + (gint32) displacement;
  if (is_retpoline)
    return measure_retpoline_entry (&cursor);
  return is_bare ? measure_bare_entry (&cursor) : 16;
}

#define UNCHANGED (-1)

/* An instruction that linkers put into a PLT, and how many bytes the PLT has then pushed. */
typedef struct {
  const char *start;
  guint start_size;
  guint size;
  int depth_before;
  int depth_after; /* At the next instruction; after a jump, that is reached afresh. */
} PltInstruction;

static const PltInstruction plt_instructions[] = {
  { CODE (JUMP_BY_SLOT), 6, UNCHANGED, 0 },
  { CODE (PUSH_INDEX), 5, 0, 8 },
  { CODE (JUMP), 5, UNCHANGED, 0 },
  { CODE (ENDBR64), 4, 0, 0 },
  { CODE (BND), 1, UNCHANGED, UNCHANGED },
  { CODE (MOVE_INDEX), 6, 0, 0 },
  { CODE ("\x41\x53"), 2, 0, 8 },  /* push %r11, which holds the index */
  { CODE ("\xff\x35"), 6, 8, 16 }, /* push link_map(%rip), always after the index */
  /* A retpoline calls a thunk, which puts the target in place of its return address. */
  { CODE (LOAD_SLOT), 7, UNCHANGED, UNCHANGED },
  { CODE (CALL), 5, UNCHANGED, 0 },
  { CODE ("\xf3\x90\x0f\xae\xe8\xeb"), 7, 0, 0 }, /* The loop that traps speculation. */
  { CODE ("\x4c\x89\x1c\x24"), 4, 0, 8 },         /* mov %r11,(%rsp) */
  { CODE ("\xc3"), 1, UNCHANGED, 0 },
  /* Padding. */
  { CODE ("\xcc"), 1, 0, 0 },
  { CODE ("\x90"), 1, 0, 0 },
  { CODE ("\x66\x90"), 2, 0, 0 },
  { CODE ("\x0f\x1f\x00"), 3, 0, 0 },
  { CODE ("\x0f\x1f\x40"), 4, 0, 0 },
  { CODE ("\x0f\x1f\x44"), 5, 0, 0 },
  { CODE ("\x66\x0f\x1f\x44"), 6, 0, 0 },
};

static const PltInstruction *
read_plt_instruction (KpCursor *cursor)
{
  for (gsize i = 0; i < G_N_ELEMENTS (plt_instructions); i++) {
    const PltInstruction *known = &plt_instructions[i];

    if (kp_cursor_starts_with (cursor, known->start, known->start_size))
      return kp_cursor_skip (cursor, known->size, NULL) ? known : NULL;
  }
  return NULL;
}

static gboolean
measure_plt_stack (const guint8 *code, gsize size, gsize offset, guint *depth)
{
  KpCursor cursor = kp_cursor (code, size);
  const PltInstruction *instruction;

  *depth = 0;
  while ((instruction = read_plt_instruction (&cursor)) != NULL) {
    const gboolean is_reached = cursor.offset > offset;
    const int known = is_reached ? instruction->depth_before : instruction->depth_after;

    if (known != UNCHANGED)
      *depth = known;
    if (is_reached)
      return TRUE;
  }
  return FALSE;
}

static gboolean
decode_call (const guint8 code[KP_CALL_CODE_SIZE], guint64 return_address, guint64 *target)
{
  KpCursor cursor = kp_cursor (code, KP_CALL_CODE_SIZE);
  guint32 displacement;

  if (!skip_code (&cursor, CODE (CALL)) || !kp_cursor_read_u32 (&cursor, &displacement, NULL))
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
  .indirect_relocation = R_X86_64_IRELATIVE,
  .decode_plt_entry = decode_plt_entry,
  .measure_plt_stack = measure_plt_stack,
  .decode_call = decode_call,
  .is_kernel_root = is_kernel_root,
  .is_kernel_interrupt_entry = is_kernel_interrupt_entry,
  .max_tracing_call_end = 9, /* A landing pad and a call. */
};
