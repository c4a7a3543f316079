/* The self-test's guest: 64 KiB of firmware, assembled as data of kvmprof's.
 *
 * It is a kernel with one task, and has the tables by which kvmprof knows Linux. So it is found,
 * named and unwound by the very code that reads a user's guest. Every address is a distance within
 * this file, so the linker has nothing to fill in. */
#include "host/self-test/guest/abi.h"

#ifdef __x86_64__
#include <cet.h> /* Without its note, the linker would take control-flow protection from kvmprof. */
#endif

#define PAGE_SIZE 4096
#define OFFSET(label) ((label) - firmware)
#define GPA(label) (OFFSET (label) + KP_TINY_TEXT_GPA)
#define GVA(label) (OFFSET (label) + KP_TINY_TEXT_GVA)

        .section .note.GNU-stack, "", %progbits
        .section .rodata
        .balign PAGE_SIZE
        .globl kp_tiny_firmware
kp_tiny_firmware:
firmware:

#ifdef __x86_64__
#include "host/self-test/guest/tables.inc"

        begin_tables
        symbol T, _text
        symbol T, _stext
#include "host/self-test/guest/boot.inc"
#include "host/self-test/guest/clock.inc"
#include "host/self-test/guest/disk.inc"
#include "host/self-test/guest/jobs.inc"
        symbol T, _etext
#include "host/self-test/guest/data.inc"
        end_tables

/* A CPU starts 16 bytes from the end. */
        .org firmware + KP_TINY_FIRMWARE_SIZE - 16
        .code16
        mov $(OFFSET (leave_real_mode)), %ax
        jmp *%ax
        .code64
#endif

        .org firmware + KP_TINY_FIRMWARE_SIZE
