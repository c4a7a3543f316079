/* Takes the CPU from its reset to 64-bit code at Linux's addresses, and then serves orders. */

#define ROM(label) (OFFSET (label) + 0x100000000 - KP_TINY_FIRMWARE_SIZE)

#define BOOT_CS 0x08
#define KERNEL_CS 0x10
#define KERNEL_DS 0x18

#define CR0_PROTECTED 0x00000031
#define CR0_PAGED 0x80000031
#define CR4_PAE 0x20
#define MSR_EFER 0xc0000080
#define EFER_LONG_MODE 0x100
#define MSR_LSTAR 0xc0000082

#define SERIAL_DATA 0x3f8
#define SERIAL_STATUS 0x3fd
#define SERIAL_HAS_BYTE 0x01
#define SERIAL_HAS_ROOM 0x20
#define AWAKE_POLL_NS 200000

/* The stack follows the firmware's copy, in RAM that begins as zeros. */
#define STACK_SIZE 0x4000
#define STACK_GVA (KP_TINY_TEXT_GVA + KP_TINY_FIRMWARE_SIZE)

/* Two more large pages follow the first: its alias for the CPU's own variables, and the MMIO. */
#define LARGE_PAGE_SIZE 0x200000
#define PER_CPU_OFFSET LARGE_PAGE_SIZE
#define MMIO_GVA (KP_TINY_TEXT_GVA + 2 * LARGE_PAGE_SIZE)

.macro write_msr number, value
        mov $(\number), %ecx
        mov $(\value), %eax
        xor %edx, %edx
        wrmsr
.endm

.macro write_port port, value, register
        mov $(\port), %edx
        mov $(\value), %eax
        out \register, %dx
.endm

/* Nothing calls it, but kvmprof finds a kernel by it. */
function entry_SYSCALL_64, ORC_END
        swapgs
        ud2

function startup, ORC_END
        .code16
leave_real_mode:
        lgdtl %cs:OFFSET (boot_gdt_pointer)
        mov $(CR0_PROTECTED), %eax
        mov %eax, %cr0
        ljmpl $(BOOT_CS), $(ROM (copy_to_ram))

        .code32
copy_to_ram:
        mov $(KERNEL_DS), %eax
        mov %eax, %ds
        mov %eax, %es
        mov %eax, %ss
        mov $(ROM (firmware)), %esi
        mov $(KP_TINY_TEXT_GPA), %edi
        mov $(KP_TINY_FIRMWARE_SIZE / 4), %ecx
        rep movsl
        ljmp $(BOOT_CS), $(GPA (enter_long_mode))

enter_long_mode:
        lgdt GPA (gdt_pointer)
        mov $(CR4_PAE), %eax
        mov %eax, %cr4
        mov $(GPA (init_top_pgt)), %eax
        mov %eax, %cr3
        write_msr MSR_EFER, EFER_LONG_MODE
        mov $(CR0_PAGED), %eax
        mov %eax, %cr0
        ljmp $(KERNEL_CS), $(GPA (move_up))

        .code64
move_up:
        movabs $(STACK_GVA + STACK_SIZE), %rsp
        movabs $(GVA (start_kernel)), %rax
        jmp *%rax

function start_kernel, ORC_END
        mov $(MSR_LSTAR), %ecx
        lea entry_SYSCALL_64(%rip), %rax
        mov %rax, %rdx
        shr $32, %rdx
        wrmsr
        call start_clock
        call start_timer
        call start_disk
        call serve
        ud2

/* Functions take their argument in RDI and answer in RAX. They keep RBP, R12 and R13. */
function serve
1:      call receive_order
        mov %eax, %ecx
        shr $32, %rax
        mov %rax, %rdi
        lea jobs(%rip), %rax
        call *(%rax, %rcx, 8)
        mov %rax, %rdi
        call send_answer
        jmp 1b

function await_byte
1:      mov $(SERIAL_STATUS), %edx
        in %dx, %al
        test $(SERIAL_HAS_BYTE), %al
        jnz 3f
        cmpb $0, is_awake(%rip)
        jne 2f
        mov $1, %edi
        call halt
        jmp 1b
2:      mov $(AWAKE_POLL_NS), %edi
        call spend_time
        jmp 1b
3:      ret

function receive_order
        save %r12, %r13
        mov $8, %r12d
1:      call await_byte
        mov $(SERIAL_DATA), %edx
        in %dx, %al
        shrd $8, %rax, %r13
        dec %r12d
        jnz 1b
        mov %r13, %rax
        restore %r13, %r12
        ret

function send_answer
        mov $8, %ecx
1:      mov $(SERIAL_STATUS), %edx
        in %dx, %al
        test $(SERIAL_HAS_ROOM), %al
        jz 1b
        mov $(SERIAL_DATA), %edx
        mov %edi, %eax
        out %al, %dx
        shr $8, %rdi
        loop 1b
        ret
