/* Tells the time by KVM's own clock, and passes it, busy or halted. */

#define MSR_KVM_SYSTEM_TIME 0x4b564d01
#define MSR_KVM_STEAL_TIME 0x4b564d03
#define KVM_MSR_ENABLED 1

/* In struct pvclock_vcpu_time_info. */
#define CLOCK_VERSION 0
#define CLOCK_BASE_TSC 8
#define CLOCK_BASE_NS 16
#define CLOCK_FACTOR 24
#define CLOCK_SHIFT 28

#define MSR_APIC_BASE 0x1b
#define X2APIC_ENABLED 0xfee00d00
#define MSR_END_OF_INTERRUPT 0x80b
#define MSR_APIC_CONTROL 0x80f
#define APIC_ENABLED 0x1ff
#define MSR_LEGACY_INTERRUPTS 0x835
#define MASKED 0x10000
#define MSR_TIMER_MODE 0x832
#define TIMER_VECTOR 32
#define TIMER_PERIODIC (0x20000 + TIMER_VECTOR)
#define TIMER_MASKED_DEADLINE (0x40000 + MASKED + TIMER_VECTOR)
#define MSR_TIMER_COUNT 0x838
#define MSR_TIMER_DIVISOR 0x83e
#define TIMER_COUNTS_NS 0xb

/* An interruption takes longer than this and eight readings of the clock, even when emulated. */
#define LEAST_INTERRUPTION_NS 400
#define SAMPLE_PERIOD_NS (1000000000 / KP_TINY_FREQUENCY_HZ)

function start_clock
        write_msr MSR_KVM_SYSTEM_TIME, (GPA(system_time)+KVM_MSR_ENABLED)
        write_msr MSR_KVM_STEAL_TIME, (GPA(stolen_ns)+KVM_MSR_ENABLED)
        ret

/* Answers a time that stands still while the vCPU waits for a host CPU. It keeps RDI and RSI. */
function read_clock
        save %r8, %r9
1:      mov system_time + CLOCK_VERSION(%rip), %r8d
        mov stolen_ns(%rip), %r9
        lfence
        rdtsc
        lfence
        shl $32, %rdx
        or %rdx, %rax
        sub system_time + CLOCK_BASE_TSC(%rip), %rax
        mov system_time + CLOCK_SHIFT(%rip), %cl
        test %cl, %cl
        js 2f
        shl %cl, %rax
        jmp 3f
2:      neg %cl
        shr %cl, %rax
3:      mov system_time + CLOCK_FACTOR(%rip), %edx
        mul %rdx
        shrd $32, %rdx, %rax
        add system_time + CLOCK_BASE_NS(%rip), %rax
        sub %r9, %rax
        cmp system_time + CLOCK_VERSION(%rip), %r8d
        jne 1b
        cmp stolen_ns(%rip), %r9
        jne 1b
        restore %r9, %r8
        ret

/* Runs for RDI nanoseconds, and answers how many of them interruptions took. A host that is itself
 * a VM can stand still, and takes only one sample for that, so it counts as one period.
 * R12 is the last reading, R13 the answer, and RSI the shortest step so far. */
function spend_time
        save %r12, %r13
        xor %r13d, %r13d
        mov $(SAMPLE_PERIOD_NS), %esi
        call read_clock
        mov %rax, %r12
1:      call read_clock
        xchg %rax, %r12
        neg %rax
        add %r12, %rax
        js 1b
        cmp $(SAMPLE_PERIOD_NS), %rax
        jb 2f
        mov $(SAMPLE_PERIOD_NS), %eax
        jmp 3f
2:      cmp %rsi, %rax
        cmovb %rax, %rsi
        lea LEAST_INTERRUPTION_NS(, %rsi, 8), %rcx
        cmp %rcx, %rax
        jb 3f
        add %rax, %r13
3:      sub %rax, %rdi
        jg 1b
        mov %r13, %rax
        restore %r13, %r12
        ret

/* Interrupts then stay on, as in most of a real kernel. While they are off, Bochs holds back the
 * host's as well. */
function start_timer
        lea on_timer(%rip), %rax
        mov %ax, timer_gate(%rip)
        shr $16, %rax
        mov %rax, timer_gate + 6(%rip)
        lidt idt_pointer(%rip)
        write_msr MSR_APIC_BASE, X2APIC_ENABLED
        write_msr MSR_APIC_CONTROL, APIC_ENABLED
        write_msr MSR_LEGACY_INTERRUPTS, MASKED
        write_msr MSR_TIMER_DIVISOR, TIMER_COUNTS_NS
        sti
        ret

function on_timer, ORC_INTERRUPT, 0
        save %rax, %rcx, %rdx
        write_msr MSR_END_OF_INTERRUPT, 0
        restore %rdx, %rcx, %rax
        iretq

/* Halts RDI times, each until the timer's next interrupt. It keeps RSI. */
function halt
        write_msr MSR_TIMER_MODE, TIMER_PERIODIC
        write_msr MSR_TIMER_COUNT, KP_TINY_HALT_NS
1:      hlt
        dec %edi
        jnz 1b
        write_msr MSR_TIMER_COUNT, 0
        ret
