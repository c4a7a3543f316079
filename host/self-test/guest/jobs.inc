/* The jobs that abi.h lists. kvmprof looks for these functions by name. */

/* The long chain leaves return addresses deep in the stack, which could mislead a search during
 * the short one. */
function long_chain
        call fixed_frame
        ret

/* It clears its frame, as Linux does. A whole earlier chain lies there, which no search could tell
 * from the live one. */
function fixed_frame
        sub $200, %rsp
        deepen 200
        mov $(200 / 8), %ecx
1:      movq $0, -8(%rsp, %rcx, 8)
        loop 1b
        call varying_frame
        add $200, %rsp
        deepen -200
        ret

/* Only RBP leads from here to the caller, so that register must have been read rightly. */
function varying_frame
        push %rbp
        rule (ORC_CALL|ORC_FROM_SP|ORC_BP_IN_FRAME), 16, -16
        mov %rsp, %rbp
        rule (ORC_CALL|ORC_FROM_BP|ORC_BP_IN_FRAME), 16, -16
        sub $2048, %rsp
        and $-256, %rsp
        call spend_time
        leave
        rule (ORC_CALL|ORC_FROM_SP), 8
        ret

function short_chain
        call spend_time
        ret

function watch_clock
        call spend_time
        ret

function ask_cpuid
        save %r12, %r13
        mov $-1, %r13
1:      call read_clock
        mov %rax, %r12
        xor %eax, %eax
        cpuid
        call read_clock
        sub %r12, %rax
        cmp %r13, %rax
        cmovb %rax, %r13
        dec %edi
        jnz 1b
        mov %r13, %rax
        restore %r13, %r12
        ret

/* The deadline is a second or two away, as a real one might be, but its interrupt is masked. */
function write_deadline
        write_msr MSR_TIMER_MODE, TIMER_MASKED_DEADLINE
        mov $(KP_TINY_MSR), %ecx
1:      rdtsc
        inc %edx
        wrmsr
        dec %edi
        jnz 1b
        write_msr MSR_TIMER_MODE, TIMER_PERIODIC
        ret

function write_to_port
1:      out %al, $(KP_TINY_PORT)
        dec %edi
        jnz 1b
        ret

function read_mmio
        movabs $(MMIO_GVA), %rdx
1:      mov (%rdx), %eax
        dec %edi
        jnz 1b
        ret

function time_halts
        call read_clock
        mov %rax, %rsi
        call halt
        call read_clock
        sub %rsi, %rax
        ret

function read_disk
        mov $(READ_CHAIN), %esi
        jmp use_disk

function write_disk
        mov $(WRITE_CHAIN), %esi
        jmp use_disk

function flush_disk
        mov $(FLUSH_CHAIN), %esi
        jmp use_disk

function stay_awake
        movb $1, is_awake(%rip)
        ret

function quit
        ud2
