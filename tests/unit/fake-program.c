#include "tests/unit/fake-program.h"

#include <string.h>

#define EXPORT_LABEL(name) ".globl fake_" #name "\n"

__asm__(".pushsection .rodata\n" FAKE_LABELS (
    EXPORT_LABEL) ".globl fake_code\n"
                  ".balign 4096\n"
                  "fake_code: .fill 16, 1, 0xcc\n"

                  /* A cold part, between two of other functions that also end in calls. */
                  "  call 9f\n"
                  "  ud2\n"
                  "fake_split_cold: call 1f\n"
                  "fake_split_cold_return: add $24, %rsp\n"
                  "  ret\n"

                  ".balign 16, 0xcc\n"
                  "  mov $56, %eax\n"
                  "  syscall\n"
                  "  test %eax, %eax\n"
                  "  jz 8f\n"
                  "  ret\n"
                  "8: fake_thread: xor %ebp, %ebp\n"
                  "  call *%rdx\n"
                  "fake_thread_return: mov $60, %eax\n"
                  "  syscall\n"
                  "  hlt\n"

                  ".balign 16, 0xcc\n"
                  "1: fake_leaf: test %edi, %edi\n"
                  "  jnz 8f\n"
                  "  ret\n"
                  ".balign 16, 0x90\n"
                  "8: jz 7f + 1\n"
                  "7: lock decl (%rdi)\n"
                  "fake_leaf_loop: jnz 8b\n"
                  "  ret\n"

                  ".balign 16, 0xcc\n"
                  "9: fake_plain: push %rbp\n"
                  "  push %rbx\n"
                  "  sub $8, %rsp\n"
                  "  xor %ebp, %ebp\n"
                  "  call 1b\n"
                  "fake_plain_return: call *%rbx\n"
                  "fake_plain_pointer_return: call 2f\n"
                  "fake_plain_split_return: call 3f\n"
                  "fake_plain_tail_return: add $8, %rsp\n"
                  "  pop %rbx\n"
                  "  pop %rbp\n"
                  "  ret\n"

                  /* Its call never returns, and the next function follows at once. */
                  ".balign 16, 0xcc\n"
                  "fake_endless: sub $24, %rsp\n"
                  "  call 1b\n"
                  "fake_endless_return:\n"
                  "fake_interpreter: push %rbx\n"
                  "  sub $16, %rsp\n"
                  "  test %edi, %edi\n"
                  "  jz 8f\n"
                  "  jmp *(%rdi)\n"
                  "8: add $16, %rsp\n"
                  "  pop %rbx\n"
                  "  ret\n"
                  ".balign 16, 0x90\n"
                  "  add $8, %rdi\n"
                  "fake_interpreter_case: jmp *(%rdi)\n"

                  ".balign 16, 0xcc\n"
                  "fake_growing: push %rbp\n"
                  "  mov %rsp, %rbp\n"
                  "  test %edi, %edi\n"
                  "  jz 8f\n"
                  "  sub %rdi, %rsp\n"
                  "8: call 9b\n"
                  "fake_growing_return: leave\n"
                  "  ret\n"

                  ".balign 16, 0xcc\n"
                  "fake_probing: lea -72(%rsp), %r11\n"
                  "8: sub $24, %rsp\n"
                  "  orq $0, (%rsp)\n"
                  "  cmp %r11, %rsp\n"
                  "  jne 8b\n"
                  "  call 1b\n"
                  "fake_probing_return: add $72, %rsp\n"
                  "  ret\n"

                  ".balign 16, 0xcc\n"
                  "3: fake_tail: inc %edi\n"
                  "  jmp 1b\n"

                  ".balign 16, 0xcc\n"
                  "fake_forking: pop %rdi\n"
                  "  syscall\n"
                  "fake_forking_call: push %rdi\n"
                  "  ret\n"

                  ".balign 16, 0xcc\n"
                  "fake_signal_return: mov $15, %rax\n"
                  "  syscall\n"

                  ".balign 4096, 0xcc\n"
                  ".fill 256, 1, 0xcc\n"
                  "2: fake_split: sub $40, %rsp\n"
                  "  test %edi, %edi\n"
                  "  jz fake_code + 23\n"
                  "  add $40, %rsp\n"
                  "  ret\n"

                  ".balign 16, 0xcc\n"
                  "fake_far: push %rbx\n"
                  "  call 1b\n"
                  "fake_far_return: pop %rbx\n"
                  "  ret\n"
                  ".balign 4096, 0xcc\n"
                  ".popsection\n");

typedef struct {
  const FakeProgram *program;
  KpSites *sites;
} Process;

void
fake_program_init (FakeProgram *self, guint64 ip)
{
  *self = (FakeProgram){ .regs = { ip, TRUE, (1u << KP_X86_N_REGISTERS) - 1 } };
  self->regs.values[KP_X86_SP] = FAKE_STACK_GVA;
  memcpy (self->code, fake_code, sizeof self->code);
}

static const guint8 *
get_page (gpointer data, guint64 index)
{
  const FakeProgram *self = data;

  return index < G_N_ELEMENTS (self->code) && !self->is_missing[index] ? self->code[index] : NULL;
}

KpSites *
fake_program_open (FakeProgram *self)
{
  return kp_sites_new (kp_binary_new (get_page, self, sizeof self->code), "/bin/fake");
}

static KpMapped
find_mapped (gpointer data, guint64 gva)
{
  const Process *process = data;

  if (gva - FAKE_PROGRAM_GVA < sizeof process->program->code)
    return (KpMapped){ KP_MAPPED_FILE, process->sites, gva - FAKE_PROGRAM_GVA };
  return (KpMapped){ gva - FAKE_JIT_GVA < KP_PAGE_SIZE ? KP_MAPPED_JIT : KP_MAPPED_NO_CODE };
}

static gboolean
read_word (gpointer data, guint64 gva, guint64 *word)
{
  const FakeProgram *program = ((const Process *) data)->program;
  KpCursor stack = kp_cursor (program->stack, sizeof program->stack);

  return kp_cursor_seek (&stack, gva - FAKE_STACK_GVA, NULL) &&
         kp_cursor_read_u64 (&stack, word, NULL);
}

void
fake_program_walk (const FakeProgram *self, KpSites *sites, KpProgramStack *stack)
{
  kp_program_walk (&(KpProgramWalker){ find_mapped, read_word, &(Process){ self, sites } },
                   &self->regs, stack);
}
