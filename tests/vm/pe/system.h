/* A tiny system that lies in memory as Windows does, and does known amounts of work. UEFI firmware
 * starts loader.c, which maps the other files and enters kernel.c. */
#pragma once

#include <stdint.h>

#define EXPORTED __declspec(dllexport) __attribute__ ((noinline))
#define UNEXPORTED __attribute__ ((noinline))

/* One round of the system has 20 units of work. */
#define SPIN(n_units)                                                                              \
  __asm__ volatile("mov %0, %%ecx; 1: dec %%ecx; jnz 1b" : : "i"((n_units) *1000000) : "ecx")

/* Makes a function use the stack, so that it has an entry in the unwind table. */
#define USE_STACK() __asm__ volatile("" : : : "rbx")

#define EXIT_BY_CPUID(n_times)                                                                     \
  for (int i = 0; i < (n_times); i++)                                                              \
  __asm__ volatile("xor %%eax, %%eax; cpuid" : : : "eax", "ebx", "ecx", "edx")

#define USER_CODE_32_BIT 0x23
#define USER_STACK 0x300000

/* Where each file starts, and each space's top page table. */
typedef struct {
  void (*driver) (void);
  uint64_t programs[2];
  uint64_t library, old_library;
  uint64_t system_table, kernel_tables[2], user_tables[2];
  int is_idle;
} Plan;

static inline void
write_port (uint16_t port, uint8_t value)
{
  __asm__ volatile("outb %0, %1" : : "a"(value), "d"(port));
}
