/* Runs a guest of its own under KVM, which spins until it is killed.
 *
 *   nested-guest [exits]
 *
 * With "exits", it asks for CPUID on each turn. */
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#define PAGE_SIZE 4096
#define RESET_PAGE_GPA 0xfffff000
#define RESET_OFFSET 0xff0

/* A jump to itself, where the CPU starts. */
static _Alignas(PAGE_SIZE) uint8_t firmware[PAGE_SIZE] = { [RESET_OFFSET] = 0xeb, 0xfe };

static int
check (int result, const char *what)
{
  if (result < 0)
    err (EXIT_FAILURE, "%s", what);
  return result;
}

int
main (int argc, char **argv)
{
  const struct kvm_userspace_memory_region slot = {
    .guest_phys_addr = RESET_PAGE_GPA,
    .memory_size = sizeof firmware,
    .userspace_addr = (uintptr_t) firmware,
  };
  const int kvm = check (open ("/dev/kvm", O_RDWR), "/dev/kvm");
  const int vm = check (ioctl (kvm, KVM_CREATE_VM, 0), "KVM_CREATE_VM");
  const int vcpu = check (ioctl (vm, KVM_CREATE_VCPU, 0), "KVM_CREATE_VCPU");

  if (argc > 1)
    memcpy (firmware + RESET_OFFSET, (const uint8_t[]){ 0x0f, 0xa2, 0xeb, 0xfc }, 4);
  check (ioctl (vm, KVM_SET_USER_MEMORY_REGION, &slot), "KVM_SET_USER_MEMORY_REGION");
  check (ioctl (vcpu, KVM_RUN, 0), "KVM_RUN");
  errx (EXIT_FAILURE, "the nested guest stopped");
}
