/* What kvmprof and the self-test's guest agree on. The assembler reads this too.
 *
 * An order on the guest's serial port is two 32-bit numbers: a job, and how much of it to do. The
 * guest does each in turn, and answers with one 64-bit number. Its times are in nanoseconds, and
 * leave out the time for which it could have run but had no host CPU. */
#pragma once

/* The amount of these is a time. */
#define KP_JOB_LONG_CHAIN 0
#define KP_JOB_SHORT_CHAIN 1
#define KP_JOB_WATCH_CLOCK 2 /* Answers how much of that time was lost to interruptions. */

/* The amount of these is a count. */
#define KP_JOB_CPUID 3 /* Answers the time that the quickest one took. */
#define KP_JOB_MSR 4
#define KP_JOB_PORT 5
#define KP_JOB_MMIO 6
#define KP_JOB_HALT 7 /* Answers the time that all of them took. */
#define KP_JOB_READ 8 /* These three answer how many requests failed. */
#define KP_JOB_WRITE 9
#define KP_JOB_FLUSH 10

/* From then on the guest doesn't halt between orders, so all its halts are ordered ones. */
#define KP_JOB_STAY_AWAKE 11
#define KP_JOB_QUIT 12 /* It ends QEMU, and so has no answer. */
#define KP_N_JOBS 13

#define KP_TINY_FREQUENCY_HZ 499 /* At which it expects to be sampled. */
#define KP_TINY_HALT_NS 40000000 /* Beside this, the work of halting and waking is small. */

#define KP_TINY_MSR 0x6e0 /* The timer's deadline, which guests write more than any other. */
#define KP_TINY_PORT 0x80
#define KP_TINY_MMIO_GPA 0xe0000000 /* No device is there. */

#define KP_TINY_DISK_SLOT 2
#define KP_TINY_QUEUE_SIZE 8
#define KP_TINY_READ_SIZE 4096
#define KP_TINY_WRITE_SIZE 8192

#define KP_TINY_PROCESS "self-test"

/* The firmware copies itself to where Linux would be. */
#define KP_TINY_FIRMWARE_SIZE 0x10000
#define KP_TINY_TEXT_GPA 0x1000000
#define KP_TINY_TEXT_GVA 0xffffffff81000000

#ifndef __ASSEMBLER__
/* It begins with its system call entry. Only a build for x86-64 has any code in it. */
extern const unsigned char kp_tiny_firmware[KP_TINY_FIRMWARE_SIZE];
#endif
