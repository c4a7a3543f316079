# Stands in for UEFI on the Intel host, where OVMF never finishes starting. It enters 64-bit mode, and
# calls a loader.efi that QEMU has put at LOADER, with no system table.
        .set LOADER, 0x2000000
        .set ROM, 0xf0000
        .set TABLES, 0x1000
        .set STACK, 0x90000
        .set N_LARGE_PAGES, 48
        .set MSR_EFER, 0xc0000080
        .set HEADER_POINTER, 0x3c
        .set ENTRY_POINT, 40

        .code16
start:  movl $TABLES + 0x1003, TABLES
        movl $TABLES + 0x2003, TABLES + 0x1000
        .set page, 0
        .rept N_LARGE_PAGES
        movl $page << 21 | 0x83, TABLES + 0x2000 + 8 * page
        .set page, page + 1
        .endr
        lgdtl %cs:gdt_pointer - start
        mov $0x20, %eax
        mov %eax, %cr4
        mov $TABLES, %eax
        mov %eax, %cr3
        mov $MSR_EFER, %ecx
        mov $0x100, %eax
        xor %edx, %edx
        wrmsr
        mov $0x80000031, %eax
        mov %eax, %cr0
        ljmpl $8, $ROM + call_loader - start

        .code64
call_loader:
        mov $STACK, %esp
        mov LOADER + HEADER_POINTER, %eax
        mov LOADER + ENTRY_POINT(%rax), %eax
        add $LOADER, %eax
        call *%rax

gdt:    .quad 0, 0x00af9b000000ffff
gdt_pointer:
        .short gdt_pointer - gdt - 1
        .long ROM + gdt - start

        .org 0xfff0
        .code16
        ljmp $ROM >> 4, $0
        .org 0x10000
