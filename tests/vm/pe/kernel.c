/* Runs the same round for ever. Its only interrupt ends a halt. Interrupts stay on all the same,
 * since Bochs holds back the host's while a guest's are off. */
#include "system.h"

#define MSR_APIC_BASE 0x1b
#define MSR_END_OF_INTERRUPT 0x80b
#define MSR_APIC_CONTROL 0x80f
#define MSR_TIMER 0x832
#define MSR_TIMER_COUNT 0x838
#define MSR_TIMER_DIVISOR 0x83e
#define MSR_EFER 0xc0000080
#define MSR_STAR 0xc0000081
#define MSR_LSTAR 0xc0000082

#define X2APIC_IS_ON 0xfee00d00
#define APIC_IS_ENABLED 0x1ff
#define LONG_MODE_WITH_SYSCALLS 0xd01
#define DIVIDE_BY_ONE 0xb
#define KERNEL_CODE 0x10
#define INTERRUPT_GATE 0x8e00ull
#define N_VECTORS 256
#define TIMER_VECTOR 0xf0

#define BUSY_HALT_NS 200000
#define IDLE_HALT_NS 1000000000
#define UNUSED_PORT 0x84

/* CR3 has these two bits set, as it would have others for a PCID. */
#define TABLE_FLAGS 0x18

#define QUOTE(text) #text
#define STRING(macro) QUOTE (macro)

typedef struct __attribute__ ((packed)) {
  uint16_t limit;
  const void *base;
} TablePointer;

EXPORTED void exported_work (void);
EXPORTED void exported_leaf (void);
EXPORTED void exported_halt (uint32_t ns);
void unexported_work (void);
void unexported_leaf (void);
void kernel_start (const Plan *given);
void run (void);
void leave_user (void);
void end_interrupt (void);

/* Initialised, so that the file has room for them. */
static uint64_t segments[] = {
  0,
  0,
  0x00af9b000000ffff,
  0x00cf93000000ffff,
  0x00cffb000000ffff,
  0x00cff3000000ffff,
  0x00affb000000ffff,
};
static uint64_t gates[N_VECTORS][2] = { { 1 } };
static _Alignas(16) char stack[8192] = { 1 };
static Plan plan = { .is_idle = 1 };
volatile char has_rung = 1;

/* The entry code is all that a process's second tables map of the kernel. */
#define USER_STACK_TOP STRING (USER_STACK + 4096 - 64 - 8)
__asm__(".section KVASCODE, \"xr\"\n"
        ".globl enter_user, leave_user, end_interrupt\n"
        "enter_user: mov %rsp, %r14; mov %cr3, %r15; mov %r9, %cr3\n"
        "  mov $" USER_STACK_TOP ", %esp; mov $0x202, %r11d; sysretq\n"
        "leave_user: mov %r15, %cr3; mov %r14, %rsp; ret\n"
        "end_interrupt: movb $1, has_rung(%rip); iretq\n"
        ".text");

static inline void
write_msr (uint32_t number, uint64_t value)
{
  __asm__ volatile("wrmsr" : : "c"(number), "a"((uint32_t) value), "d"(value >> 32));
}

/* Each exported function is followed by one that would be given its name by a careless reader. */

void
exported_work (void)
{
  USE_STACK ();
  SPIN (2);
  write_port (UNUSED_PORT, 0);
}

UNEXPORTED void
unexported_work (void)
{
  USE_STACK ();
  SPIN (2);
}

void
exported_leaf (void)
{
  SPIN (1);
}

UNEXPORTED void
unexported_leaf (void)
{
  SPIN (1);
}

/* A halt that causes no exit is also ended by the host's own interrupts. */
void
exported_halt (uint32_t ns)
{
  __asm__ volatile("cli");
  has_rung = 0;
  write_msr (MSR_TIMER_COUNT, ns);
  while (!has_rung)
    __asm__ volatile("sti; hlt; cli");
  write_msr (MSR_END_OF_INTERRUPT, 0);
  __asm__ volatile("sti");
}

static void
use_table (uint64_t table)
{
  __asm__ volatile("mov %0, %%cr3" : : "r"(table | TABLE_FLAGS) : "memory");
}

/* The program must leave R14 and R15 alone. */
static void
run_program (int index)
{
  register uint64_t table __asm__("r9") = plan.user_tables[index] | TABLE_FLAGS;
  uint64_t program = plan.programs[index], library = plan.library, old_library = plan.old_library;

  __asm__ volatile("call enter_user"
                   : "+c"(program), "+D"(library), "+S"(old_library), "+r"(table)
                   :
                   : "rax", "rbx", "rdx", "r8", "r10", "r11", "r14", "r15", "memory");
}

void
run (void)
{
  /* One of these may take the firmware's last tick, which no program could. */
  exported_halt (BUSY_HALT_NS);
  exported_halt (BUSY_HALT_NS);
  for (;;) {
    use_table (plan.kernel_tables[0]);
    plan.driver ();
    run_program (0);

    use_table (plan.kernel_tables[1]);
    exported_work ();
    unexported_work ();
    run_program (1);

    use_table (plan.system_table);
    exported_leaf ();
    unexported_leaf ();
    exported_halt (plan.is_idle ? IDLE_HALT_NS : BUSY_HALT_NS);
  }
}

void
kernel_start (const Plan *given)
{
  const uint64_t handler = (uint64_t) end_interrupt;

  plan = *given;
  for (int i = 0; i < N_VECTORS; i++) {
    gates[i][0] = (handler & 0xffff) | KERNEL_CODE << 16 | INTERRUPT_GATE << 32 |
                  (handler >> 16 & 0xffff) << 48;
    gates[i][1] = handler >> 32;
  }
  __asm__ volatile("lgdt %0; lidt %1"
                   :
                   : "m"((TablePointer){ sizeof segments - 1, segments }),
                     "m"((TablePointer){ sizeof gates - 1, gates }));
  write_msr (MSR_EFER, LONG_MODE_WITH_SYSCALLS);
  write_msr (MSR_STAR, (uint64_t) USER_CODE_32_BIT << 48 | (uint64_t) KERNEL_CODE << 32);
  write_msr (MSR_LSTAR, (uint64_t) leave_user);
  write_msr (MSR_APIC_BASE, X2APIC_IS_ON);
  write_msr (MSR_APIC_CONTROL, APIC_IS_ENABLED);
  write_msr (MSR_TIMER_DIVISOR, DIVIDE_BY_ONE);
  write_msr (MSR_TIMER, TIMER_VECTOR);
  __asm__ volatile("mov %0, %%rsp; mov %1, %%ss; push %2; push %3; lretq"
                   :
                   : "r"(stack + sizeof stack - 72), "r"(KERNEL_CODE + 8), "i"(KERNEL_CODE),
                     "r"(run)
                   : "memory");
}
