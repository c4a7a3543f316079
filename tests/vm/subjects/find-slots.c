/* find-slots [BTF]: gives a VM of its own random memory slots, and checks that kvmprof's BPF finds
 * just those in KVM. The file describes the kernel's types, if the kernel itself doesn't. */
#include "tests/vm/subjects/find-slots.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "find_slots.skel.h"

#define N_SLOTS 300
#define MAX_SLOT_PAGES 8
#define ROOM (MAX_SLOT_PAGES * KP_PAGE_SIZE) /* For each slot, in both address spaces. */
#define N_QUERIES 40                         /* After each change. */

typedef struct {
  struct kp_find_slots *bpf;
  GRand *random;
  guint64 hva;
  KpSlot slots[N_SLOTS]; /* Lowest first. One of no size doesn't exist. */
} Vm;

/* The host's addresses run the other way, so that neither order can pass for the other. */
static void
add_or_remove_slot (Vm *self, guint index)
{
  const guint64 n_pages = g_rand_int_range (self->random, 1, MAX_SLOT_PAGES + 1);
  KpSlot *slot = &self->slots[index];

  *slot = (KpSlot){ (guint64) index * ROOM, slot->size == 0 ? n_pages * KP_PAGE_SIZE : 0,
                    self->hva + (guint64) (N_SLOTS - 1 - index) * ROOM };
  g_assert_no_errno (
      ioctl ((int) self->bpf->bss->query.vm_fd, KVM_SET_USER_MEMORY_REGION,
             &(struct kvm_userspace_memory_region){ index, 0, slot->gpa, slot->size, slot->hva }));
}

/* Returns: a page's first or last byte, up to a little beyond the last slot. */
static guint64
pick_offset (const Vm *self)
{
  return g_rand_int_range (self->random, 1, (N_SLOTS + 2) * MAX_SLOT_PAGES) * KP_PAGE_SIZE -
         g_rand_boolean (self->random);
}

/* Returns: whether the address was in a slot. */
static gboolean
check_random_address (const Vm *self)
{
  SlotQuery *query = &self->bpf->bss->query;
  gboolean is_guest_memory = FALSE;
  KpSlot wanted = { 0 };

  query->gpa = pick_offset (self);
  query->hva = self->hva + pick_offset (self);
  for (const KpSlot *slot = self->slots + N_SLOTS; slot-- > self->slots;) {
    if (slot->size > 0 && query->gpa < slot->gpa + slot->size)
      wanted = *slot;
    is_guest_memory |= query->hva - slot->hva < slot->size;
  }

  g_assert_no_errno (bpf_prog_test_run_opts (bpf_program__fd (self->bpf->progs.find_slots), NULL));
  g_assert_cmpuint (query->is_guest_memory, ==, is_guest_memory);
  g_assert_cmphex (query->slot.size, ==, wanted.size);
  if (wanted.size > 0)
    g_assert_cmpmem (&query->slot, sizeof wanted, &wanted, sizeof wanted);
  return is_guest_memory;
}

int
main (int argc, char **argv)
{
  LIBBPF_OPTS (bpf_object_open_opts, options, .btf_custom_path = argv[1]);
  g_autoptr (GRand) random = g_rand_new_with_seed (1);
  Vm vm = { kp_find_slots__open_opts (&options), random,
            (guint64) mmap (NULL, N_SLOTS * ROOM, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) };
  guint n_inside = 0;

  g_assert_nonnull (vm.bpf);
  g_assert_no_errno (kp_find_slots__load (vm.bpf));
  vm.bpf->bss->query.vm_fd = ioctl (open ("/dev/kvm", O_RDWR | O_CLOEXEC), KVM_CREATE_VM, 0);
  for (guint change = 0; change < N_SLOTS; change++) {
    for (guint i = 0; i < N_QUERIES; i++)
      n_inside += check_random_address (&vm);
    add_or_remove_slot (&vm, g_rand_int_range (random, 0, N_SLOTS));
  }
  g_print ("%u of %u addresses were in a slot\n", n_inside, N_SLOTS * N_QUERIES);
  kp_find_slots__destroy (vm.bpf);
  return 0;
}
