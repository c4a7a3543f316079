/* Walks stacks over a few functions whose shapes mislead an unwinder that has only their code. */
#pragma once

#include "kvm/reader/program/walk.h"
#include "kvm/wire/abi.h"

#define FAKE_PROGRAM_GVA 0x400000
#define FAKE_JIT_GVA 0x500000
#define FAKE_STACK_GVA 0x7000000
#define FAKE_STACK_WORDS 64

/* The code is in fake-program.c, and these are its labels. */
#define FAKE_LABELS(LABEL)                                                                         \
  LABEL (thread)                                                                                   \
  LABEL (thread_return)                                                                            \
  LABEL (leaf)                                                                                     \
  LABEL (leaf_loop)                                                                                \
  LABEL (plain)                                                                                    \
  LABEL (plain_return)                                                                             \
  LABEL (plain_pointer_return)                                                                     \
  LABEL (plain_split_return)                                                                       \
  LABEL (plain_tail_return)                                                                        \
  LABEL (endless)                                                                                  \
  LABEL (endless_return)                                                                           \
  LABEL (interpreter)                                                                              \
  LABEL (interpreter_case)                                                                         \
  LABEL (growing)                                                                                  \
  LABEL (growing_return)                                                                           \
  LABEL (probing)                                                                                  \
  LABEL (probing_return)                                                                           \
  LABEL (split)                                                                                    \
  LABEL (split_cold)                                                                               \
  LABEL (split_cold_return)                                                                        \
  LABEL (tail)                                                                                     \
  LABEL (forking)                                                                                  \
  LABEL (forking_call)                                                                             \
  LABEL (signal_return)                                                                            \
  LABEL (far)                                                                                      \
  LABEL (far_return)

#define FAKE_DECLARE_LABEL(name) extern const guint8 fake_##name[];
FAKE_LABELS (FAKE_DECLARE_LABEL)
extern const guint8 fake_code[];

#define FAKE_AT(name) (FAKE_PROGRAM_GVA + (guint64) (fake_##name - fake_code))

/* The file has no header, so it is all code. */
typedef struct {
  guint8 code[2][KP_PAGE_SIZE];
  guint8 is_missing[2];
  KpKernelRegs regs;
  guint64 stack[FAKE_STACK_WORDS];
} FakeProgram;

/* RSP is at the stack's first word, and the stack is all zeros. */
void fake_program_init (FakeProgram *self, guint64 ip);

/* Returns: (transfer full): they read @self. */
KpSites *fake_program_open (FakeProgram *self);

void fake_program_walk (const FakeProgram *self, KpSites *sites, KpProgramStack *stack);
