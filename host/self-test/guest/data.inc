/* The guest's variables, and the tables that the CPU, the disk and kvmprof read. */

.macro job number, function
        .org jobs + 8 * \number
        .quad GVA (\function)
.endm

        .balign 8
jobs:
        job KP_JOB_LONG_CHAIN, long_chain
        job KP_JOB_SHORT_CHAIN, short_chain
        job KP_JOB_WATCH_CLOCK, watch_clock
        job KP_JOB_CPUID, ask_cpuid
        job KP_JOB_MSR, write_deadline
        job KP_JOB_PORT, write_to_port
        job KP_JOB_MMIO, read_mmio
        job KP_JOB_HALT, time_halts
        job KP_JOB_READ, read_disk
        job KP_JOB_WRITE, write_disk
        job KP_JOB_FLUSH, flush_disk
        job KP_JOB_STAY_AWAKE, stay_awake
        job KP_JOB_QUIT, quit

/* The segments are marked as accessed, since the CPU can't write that to the firmware. */
gdt:
        .quad 0
        .quad 0x00cf9b000000ffff /* BOOT_CS */
        .quad 0x00af9b000000ffff /* KERNEL_CS */
        .quad 0x00cf93000000ffff /* KERNEL_DS */
boot_gdt_pointer:
        .short boot_gdt_pointer - gdt - 1
        .long ROM (gdt)
gdt_pointer:
        .short boot_gdt_pointer - gdt - 1
        .long GPA (gdt)

/* Any exception resets the CPU, which ends QEMU. */
        .balign 16
idt:
        .skip 16 * TIMER_VECTOR
timer_gate:
        .short 0, KERNEL_CS, 0x8e00, 0
        .quad 0
idt_pointer:
        .short idt_pointer - idt - 1
        .quad GVA (idt)

/* What leads kvmprof from a vCPU to its task. */
        .balign 8
symbol D, __per_cpu_offset
        .quad PER_CPU_OFFSET
symbol D, nr_cpu_ids
        .long 1
symbol D, x86_cpu_to_apicid
        .long 0
symbol D, current_task
        .quad GVA (task)
symbol D, hardirq_stack_ptr
        .quad 0
symbol D, hardirq_stack_inuse
        .quad 0

task:
task_stack:
        .quad STACK_GVA
task_group_leader:
        .quad GVA (task)
task_tgid:
        .quad 1
task_comm:
        .asciz KP_TINY_PROCESS
        .org task_comm + 16
task_end:

/* BTF with two types: a word, and the task, whose members all pass for words. */
#define BTF_MAGIC_AND_VERSION 0x0001eb9f
#define BTF_INTEGER 0x01000000
#define BTF_STRUCT 0x04000000
#define BTF_WORD_TYPE 1

        .balign 8
symbol R, __start_BTF
        .long BTF_MAGIC_AND_VERSION, btf_types - __start_BTF
        .long 0, btf_names - btf_types
        .long btf_names - btf_types, __stop_BTF - btf_names
btf_types:
        .long name_of_long - btf_names, BTF_INTEGER, 8, 64
        .long name_of_task_struct - btf_names, BTF_STRUCT + 4, task_end - task
        .irp member, stack, group_leader, tgid, comm
        .long name_of_\member - btf_names, BTF_WORD_TYPE, 8 * (task_\member - task)
        .endr
btf_names:
        .byte 0
        .irp name, long, task_struct, stack, group_leader, tgid, comm
name_of_\name:
        .asciz "\name"
        .endr
symbol R, __stop_BTF

/* What changes has pages apart from the code, or the CPU would take it for changing code. */
        .balign PAGE_SIZE
stolen_ns:
        .skip 64
system_time:
        .skip 32
read_request:
        .quad REQUEST_READ, 0
write_request:
        .quad REQUEST_WRITE, 0
flush_request:
        .quad REQUEST_FLUSH, 0
request_status:
        .byte 0
is_awake:
        .byte 0

#define HAS_NEXT 1
#define IS_FILLED 2
#define WANTS_NO_INTERRUPT 1
#define REQUEST_SIZE 16

.macro descriptor label, size, flags, next
        .quad GPA (\label)
        .long \size
        .short \flags, \next
.endm

        .balign PAGE_SIZE
descriptors:
        descriptor read_request, REQUEST_SIZE, HAS_NEXT, (READ_CHAIN+1)
        descriptor disk_buffer, KP_TINY_READ_SIZE, (HAS_NEXT|IS_FILLED), STATUS_DESCRIPTOR
        descriptor write_request, REQUEST_SIZE, HAS_NEXT, (WRITE_CHAIN+1)
        descriptor disk_buffer, KP_TINY_WRITE_SIZE, HAS_NEXT, STATUS_DESCRIPTOR
        descriptor flush_request, REQUEST_SIZE, HAS_NEXT, STATUS_DESCRIPTOR
        descriptor request_status, 1, IS_FILLED, 0
        .org descriptors + 16 * KP_TINY_QUEUE_SIZE
available_ring:
        .short WANTS_NO_INTERRUPT
        .balign PAGE_SIZE
used_ring:
        .skip PAGE_SIZE
disk_buffer:
        .skip KP_TINY_WRITE_SIZE

/* The low addresses, at which paging is turned on, share their tables with the kernel's. */
#define PAGE_WRITABLE 0x03
#define PAGE_LARGE 0x83

.macro map table, index, entry
        .org \table + 8 * (\index)
        .quad \entry
.endm

        .balign PAGE_SIZE
symbol D, init_top_pgt
        map init_top_pgt, 0, (GPA(gigabytes)+PAGE_WRITABLE)
        map init_top_pgt, 511, (GPA(gigabytes)+PAGE_WRITABLE)
gigabytes:
        map gigabytes, 0, (GPA(large_pages)+PAGE_WRITABLE)
        map gigabytes, 510, (GPA(large_pages)+PAGE_WRITABLE)
        .balign PAGE_SIZE
large_pages:
        map large_pages, (KP_TINY_TEXT_GPA/LARGE_PAGE_SIZE), (KP_TINY_TEXT_GPA+PAGE_LARGE)
        .quad KP_TINY_TEXT_GPA + PAGE_LARGE
        .quad KP_TINY_MMIO_GPA + PAGE_LARGE
        .balign PAGE_SIZE
