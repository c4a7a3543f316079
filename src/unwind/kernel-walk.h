/* Walks an x86-64 Linux kernel stack, through interrupts and exceptions and from stack to stack.
 *
 * Each step follows a rule. Where rules come from is the caller's business: ORC tables (orc.h),
 * the frame-pointer convention (below), or the code itself. */
#pragma once

#include "src/unwind/stack-end.h"

#define KP_KERNEL_MAX_FRAMES 192

#define KP_PT_REGS_SIZE 168
#define KP_IRET_FRAME_SIZE 40 /* RIP, CS, RFLAGS, RSP and SS, which end a pt_regs. */
#define KP_KERNEL_CS 0x10

/* As instructions and KVM number them. */
typedef enum {
  KP_X86_AX = 0,
  KP_X86_DX = 2,
  KP_X86_SP = 4,
  KP_X86_BP = 5,
  KP_X86_DI = 7,
  KP_X86_R10 = 10,
  KP_X86_R13 = 13,
  KP_X86_N_REGISTERS = 16,
} KpX86Register;

typedef struct {
  guint64 ip;
  gboolean is_interrupted; /* @ip is the next instruction to run, not a return address. */
  guint32 known;           /* A bit for each of @values that holds. */
  guint64 values[KP_X86_N_REGISTERS];
} KpKernelRegs;

typedef enum {
  KP_RULE_NONE, /* Nothing is known about this code. */
  KP_RULE_END,  /* It has no caller. */
  KP_RULE_CALL, /* The frame address is the caller's RSP; the return address lies below it. */
  KP_RULE_REGS, /* It is that of a pt_regs. */
  KP_RULE_IRET, /* It is that of the five words that the CPU pushed. */
} KpKernelRuleKind;

typedef enum {
  KP_BASE_NONE,
  KP_BASE_FRAME, /* The frame address; only for finding RBP. */
  KP_BASE_SP,
  KP_BASE_BP,
  KP_BASE_SP_INDIRECT, /* [RSP] + offset */
  KP_BASE_BP_INDIRECT, /* [RBP + offset] */
  KP_BASE_AX,
  KP_BASE_DX,
  KP_BASE_DI,
  KP_BASE_R10,
  KP_BASE_R13,
} KpKernelBase;

typedef struct {
  KpKernelRuleKind kind;
  KpKernelBase base; /* With @offset, gives the frame address. */
  gint32 offset;
  KpKernelBase bp_base; /* With @bp_offset, says where the caller's RBP is saved, if it is. */
  gint32 bp_offset;
  gboolean is_signal; /* The next frame was interrupted, and made no call. */
} KpKernelRule;

typedef struct {
  guint64 ip;
  gboolean is_interrupted;
  guint64 sp;            /* 0 if it isn't known. */
  KpKernelRuleKind kind; /* Of the rule that led on from here. */
  guint64 frame_gva;     /* The frame address that this rule gave, or 0. */
} KpKernelFrame;

typedef struct {
  KpKernelFrame frames[KP_KERNEL_MAX_FRAMES]; /* The leaf first. */
  guint n_frames;
  KpStackEnd end;
} KpKernelStack;

typedef struct {
  KpKernelRule (*find_rule) (gpointer data, const KpKernelRegs *regs);
  /* Whether a step may arrive at @regs. The walk ends before a frame that is refused. */
  gboolean (*is_plausible) (gpointer data, const KpKernelRegs *regs);
  KpReadWord read_word;
  gpointer data;
} KpKernelWalker;

/* The stack is whole if it reaches the registers of user mode, or a rule that ends it. */
void kp_kernel_walk (const KpKernelWalker *walker, const KpKernelRegs *regs, KpKernelStack *stack);

/* Returns: where on the stack the walk ended, or 0. */
guint64 kp_kernel_stack_get_root (const KpKernelStack *stack);

/* Returns: the rule for code that has set up its frame pointer, @bp. */
KpKernelRule kp_kernel_rule_from_frame_pointer (guint64 bp);

static inline gboolean
kp_kernel_regs_has (const KpKernelRegs *regs, KpX86Register which)
{
  return (regs->known & 1u << which) != 0;
}

static inline void
kp_kernel_regs_set (KpKernelRegs *regs, KpX86Register which, guint64 value)
{
  regs->values[which] = value;
  regs->known |= 1u << which;
}

/* Returns: an address inside the instruction that a frame is at. A call can end its function. */
static inline guint64
kp_kernel_code_gva (guint64 ip, gboolean is_interrupted)
{
  return is_interrupted ? ip : ip - 1;
}
