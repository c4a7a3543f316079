/* What differs between CPU architectures, one table each. Registers go by their DWARF numbers. */
#pragma once

#include <glib.h>

#define KP_MAX_REGS 33
#define KP_CALL_CODE_SIZE 5

typedef struct {
  guint64 pc;
  guint64 values[KP_MAX_REGS];
  guint64 known; /* One bit for each value. */
} KpRegs;

static inline void
kp_regs_set (KpRegs *self, guint number, guint64 value)
{
  self->values[number] = value;
  self->known |= G_GUINT64_CONSTANT (1) << number;
}

static inline gboolean
kp_regs_has (const KpRegs *self, guint number)
{
  return (self->known >> number & 1) != 0;
}

/* How Capstone decodes it, as its cs_arch and cs_mode. */
typedef struct {
  int arch;
  int mode;
  gboolean has_fixed_size;
} KpInstructionSet;

/* One whose stacks can't be unwound has only the first three members. Any function may be NULL. */
typedef struct {
  const char *name; /* As uname gives it, or a glob. */
  guint elf_machine;
  const KpInstructionSet *instructions; /* (nullable) */
  guint64 mode_bits; /* Of a function's symbol: they choose an instruction set, such as Thumb. */

  guint sp_reg;
  guint fp_reg;
  guint link_reg;                 /* Where a call leaves its return address; 0 if on the stack. */
  guint64 signature_bits;         /* Of a return address: they may hold a signature. */
  gboolean chains_leave_out_link; /* The kernel's chains follow the frame pointers alone. */

  /* perf numbers registers in its own way. */
  guint64 perf_regs_mask; /* Those worth sampling. */
  guint perf_pc_reg;
  const gint8 *dwarf_of_perf_reg; /* -1: none. */
  guint n_perf_regs;

  /* Where no unwind table describes a signal frame: the code that a handler returns to, and how
   * far above the stack pointer the interrupted registers then lie. */
  const char *sigreturn_code;
  guint signal_regs_offset;

  /* Whether @code is where makecontext() has a coroutine's first function return to. */
  gboolean (*is_coroutine_start) (const guint8 *code, gsize size);

  /* Names the C library's unexported system-call stub that lies within @code, if one does. */
  const char *(*name_stub) (const guint8 *code, gsize size);

  /* The type of relocation that fills a GOT slot with what a function of the file returns. */
  guint indirect_relocation;

  /* Finds the GOT slot that the PLT entry at the start of @code, at @address, jumps through.
   * Returns: the entry's size, or 0 if it is none. */
  guint (*decode_plt_entry) (const guint8 *code, gsize size, guint64 address, guint64 *slot);

  /* Finds how many bytes a PLT has pushed when it reaches the instruction that holds byte @offset
   * of @code, which begins with an entry or with the PLT's header. NULL if it never pushes any. */
  gboolean (*measure_plt_stack) (const guint8 *code, gsize size, gsize offset, guint *depth);

  /* Finds where the call goes that ends with @code, at @return_address, if it is a direct one. */
  gboolean (*decode_call) (const guint8 code[KP_CALL_CODE_SIZE], guint64 return_address,
                           guint64 *target);

  /* Whether the kernel function @name begins a stack, and whether an interrupt entered it. */
  gboolean (*is_kernel_root) (const char *name);
  gboolean (*is_kernel_interrupt_entry) (const char *name);
  /* How far into a kernel function its call to a BPF trampoline may end; 0 if it isn't known. */
  guint max_tracing_call_end;
} KpArch;

#define KP_SIGRETURN_CODE_SIZE 8

/* To add one, define kp_arch_NAME in NAME.c, name that file in meson.build, and add a row here. */
#define KP_FOR_EACH_ARCH(ROW)                                                                      \
  ROW (x86_64)                                                                                     \
  ROW (aarch64)                                                                                    \
  ROW (riscv64)

#define KP_DECLARE_ARCH(name) extern const KpArch kp_arch_##name;
KP_FOR_EACH_ARCH (KP_DECLARE_ARCH)

/* These never return NULL. @name: (nullable) */
const KpArch *kp_arch_for_machine (guint elf_machine);
const KpArch *kp_arch_for_name (const char *name);

/* Only those that can be unwound are known to be. */
static inline gboolean
kp_arch_is_64_bit (const KpArch *self)
{
  return self->perf_regs_mask != 0;
}

/* @mask: the registers that perf samples for DWARF call graphs, which differ on each. */
const KpArch *kp_arch_for_perf_regs (guint64 mask);

/* Whether an interrupt enters the kernel function @name, on some architecture. */
gboolean kp_arch_is_any_interrupt_entry (const char *name);

/* Returns: (nullable): this machine's, if kvmprof can record on it. */
const KpArch *kp_arch_native (void);

static inline void
kp_regs_set_by_perf_number (KpRegs *self, const KpArch *arch, guint number, guint64 value)
{
  if (number == arch->perf_pc_reg)
    self->pc = value;
  if (arch->dwarf_of_perf_reg[number] >= 0)
    kp_regs_set (self, arch->dwarf_of_perf_reg[number], value);
}
