/* What differs between CPU architectures, one table each. Registers go by their DWARF numbers. */
#pragma once

#include <glib.h>

#define KP_MAX_REGS 33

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

typedef struct {
  const char *name; /* As uname gives it. */
  guint elf_machine;

  guint sp_reg;
  guint fp_reg;

  /* perf numbers registers in its own way. */
  guint64 perf_regs_mask; /* Those worth sampling. */
  guint perf_pc_reg;
  const gint8 *dwarf_of_perf_reg; /* -1: none. */
  guint n_perf_regs;

  /* Whether @code is where makecontext() has a coroutine's first function return to. */
  gboolean (*is_coroutine_start) (const guint8 *code, gsize size);

  /* Names the C library's unexported system-call stub that lies within @code, if one does. */
  const char *(*name_stub) (const guint8 *code, gsize size);

  /* Finds the GOT slot that the PLT entry in @code, at @address, jumps through. */
  gboolean (*decode_plt_entry) (const guint8 *code, gsize size, guint64 address, guint64 *slot);

  /* Whether the kernel function @name begins a stack, or was entered by an interrupt, not a call.
   */
  gboolean (*is_kernel_root) (const char *name);
  gboolean (*is_kernel_interrupt_entry) (const char *name);
} KpArch;

extern const KpArch kp_arch_x86_64;

/* Both return NULL for an architecture that has no table. */
const KpArch *kp_arch_for_machine (guint elf_machine);
const KpArch *kp_arch_native (void);
