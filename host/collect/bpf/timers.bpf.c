/* Takes the stacks of guests' programs where a tick can't, for want of RSP. The guest's own timer
 * interrupt saves the program's registers, and then exits to set the timer again. */
#include "kvm/probe/bpf/snapshot.bpf.h"

#define MSR_TSC_DEADLINE 0x6e0
#define MSR_X2APIC_INITIAL_COUNT 0x838

/* Of one interrupt's own. */
#define ENTRY_CODE_SIZE 48

char kp_license[] SEC ("license") = "Dual MIT/GPL";

struct {
  __uint (type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint (key_size, sizeof (__u32));
  __uint (value_size, sizeof (__u32));
} kp_timer_stacks SEC (".maps");

int kp_claim_interrupt (void);

/* Returns: whether the vCPU is in an interrupt from user mode, of a task that a tick waits for. */
__noinline int
kp_claim_interrupt (void)
{
  const KpProbedVm *vm = kp_get_vm ();
  KpScratch *scratch = kp_get_scratch ();
  const KpGuestLayout *guest = scratch != NULL ? kp_begin_program (scratch) : NULL;
  struct kvm_vcpu *vcpu;
  KpPeeker *peeker;
  __u64 base, saved_gva, task_gva, *note;

  if (vm == NULL || guest == NULL)
    return false;
  vcpu = kp_find_loaded_vcpu (vm, (void *) bpf_get_current_task ());
  if (vcpu == NULL)
    return false;
  peeker = &scratch->work.peeker;
  base = guest->cpu_bases[(__u32) BPF_CORE_READ (vcpu, vcpu_id) % KP_MAX_VCPU_IDS];
  task_gva = kp_peek (peeker, base + guest->current_task);
  note = kp_find_timer_note (task_gva);
  if (note == NULL || task_gva == 0 || *note != task_gva)
    return false;

  /* Newer kernels, such as 7.3, set the timer after the handler has returned. The address that the
   * entry code's call has left below the registers still tells, except with FRED. */
  saved_gva = kp_peek (peeker, task_gva + guest->task_stack) + guest->stack_size -
              guest->program.saved_depth;
  if (kp_peek (peeker, base + guest->program.interrupted) != saved_gva &&
      kp_peek (peeker, saved_gva - sizeof saved_gva) - guest->program.timer_entry_gva - 1 >=
          ENTRY_CODE_SIZE)
    return false;
  *note = 0;
  return true;
}

SEC ("raw_tp/kvm_msr")
int
kp_on_msr (struct bpf_raw_tracepoint_args *context)
{
  const __u32 is_write = context->args[0], number = context->args[1];
  KpScratch *scratch;

  if (!is_write || (number != MSR_TSC_DEADLINE && number != MSR_X2APIC_INITIAL_COUNT) ||
      !kp_claim_interrupt () || !kp_take_snapshot (KP_SNAPSHOT_TIMER))
    return 0;
  kp_copy_program (KP_SNAPSHOT_MAX_SIZE);
  scratch = kp_get_scratch ();
  if (scratch != NULL && scratch->header.program.state == KP_PROGRAM_IN_USER)
    kp_send_snapshot (context, &kp_timer_stacks);
  return 0;
}
