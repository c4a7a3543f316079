/* Ends a snapshot with its process's executable mappings, which may be gone before the reader could
 * look. They are sent when they have changed, and once a second in case a snapshot was lost. */
#pragma once

#include "kvm/probe/bpf/stack-copy.bpf.h"

/* Enough for about a thousand mappings of all kinds. The reader looks for the others itself. */
#define KP_MAX_CENSUS_STEPS 2048
#define KP_CENSUS_INTERVAL_NS 1000000000ull

/* By slot. The loader sizes it. */
struct {
  __uint (type, BPF_MAP_TYPE_ARRAY);
  __uint (max_entries, 1);
  __type (key, __u32);
  __type (value, KpProgramNotes);
} kp_notes SEC (".maps");

int kp_census_step (KpScratch *scratch);

/* Returns: (nullable): those of the current task's VM. */
static __always_inline KpProgramNotes *
kp_get_notes (void)
{
  const KpProbedVm *vm = kp_get_vm ();

  return vm != NULL ? bpf_map_lookup_elem (&kp_notes, &vm->slot) : NULL;
}

/* Returns: whether a census is due. It then counts as sent. */
static __always_inline bool
kp_claim_census (const KpSnapshotProgram *program)
{
  const __u64 key = kp_mix (kp_mix (program->mm_id, program->n_code_pages),
                            program->taken_ns / KP_CENSUS_INTERVAL_NS);
  KpProgramNotes *notes = kp_get_notes ();
  __u64 *sent;

  if (notes == NULL)
    return false;
  sent = &notes->censuses[program->mm_id % KP_N_NOTES];
  if (*sent == key)
    return false;
  *sent = key;
  return true;
}

/* Returns: whether there is more to do. */
__noinline int
kp_census_step (KpScratch *scratch)
{
  const KpGuestLayout *layout;
  KpSnapshotProgram *program;
  KpScanStep step;
  __u64 used;

  if (scratch == NULL)
    return false;
  layout = bpf_map_lookup_elem (&kp_layouts, &(__u32){ scratch->work.slot });
  if (layout == NULL)
    return false;
  program = &scratch->header.program;
  step = kp_scan_mappings (&scratch->work.scan, &layout->program, &scratch->work.peeker);
  if (step == KP_SCAN_HAS_ONE) {
    used = scratch->header.size;
    barrier_var (used);
    if (used > sizeof scratch->bytes - sizeof (KpCodeMapping) ||
        program->n_mappings >= KP_MAX_CENSUS_MAPPINGS)
      return false;
    *(KpCodeMapping *) (scratch->bytes + used) = scratch->work.scan.mapping;
    scratch->header.size = used + sizeof (KpCodeMapping);
    program->n_mappings++;
  }
  program->census_end_gva = scratch->work.scan.next_gva;
  return step != KP_SCAN_DONE && ++scratch->work.n_steps < KP_MAX_CENSUS_STEPS;
}

KP_DEFINE_LOOP (kp_run_census, kp_census_step, KpScratch)

static __always_inline void
kp_take_census (KpScratch *scratch)
{
  __builtin_memset (&scratch->work.scan, 0, sizeof scratch->work.scan);
  scratch->work.scan.mm_gva = scratch->header.program.mm_gva;
  scratch->work.scan.end_gva = KP_USER_END_GVA;
  scratch->work.n_steps = 0;
  kp_run_census (scratch);
}
