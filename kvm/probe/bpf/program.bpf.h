/* Adds a task's program to the snapshot in the scratch space: which it is, its registers and its
 * stack. Its calls go six deep, so only a BPF program's own body may call it. */
#pragma once

#include "kvm/probe/bpf/census.bpf.h"

#define KP_KVM_RCX 1

/* The top-level slot of cpu_entry_area, whose one-page stacks the CPU itself switches to. */
#define KP_ENTRY_AREA_GVA 0xfffffe0000000000ull
#define KP_ENTRY_AREA_SIZE (1ull << 39)

#define KP_RED_ZONE_SIZE 128
#define KP_MAX_USER_STACK_PIECES 128 /* With those that are passed over. */
#define KP_USUAL_STACK_LIMIT (8 << 20)

int kp_read_process (KpScratch *scratch, __u64 task_gva);
int kp_read_user_registers (KpScratch *scratch, __u64 stack_top, int has_sp);
int kp_copy_user_piece (KpScratch *scratch);
int kp_copy_program (__u64 max_size);

/* Returns: whether the task has a program. */
__noinline int
kp_read_process (KpScratch *scratch, __u64 task_gva)
{
  const KpGuestLayout *guest = kp_get_layout ();

  if (guest == NULL || scratch == NULL)
    return false;
  scratch->header.program.taken_ns = bpf_ktime_get_ns ();
  return kp_peek_program (&scratch->work.peeker, &guest->program, task_gva,
                          &scratch->header.program);
}

/* Entry code takes a while to save the registers, at first on a stack of the CPU's, and a while to
 * restore them. Meanwhile only what lies at or above RSP holds. Returns: a KpProgramState. */
__noinline int
kp_read_user_registers (KpScratch *scratch, __u64 saved_gva, int has_sp)
{
  KpSnapshotHeader *header;
  KpSnapshotProgram *program;
  __u64 sp, hva;
  bool is_on_entry_stack;

  if (scratch == NULL)
    return KP_PROGRAM_NO_REGISTERS;
  header = &scratch->header;
  program = &header->program;
  sp = has_sp ? header->registers[KP_KVM_RSP] : saved_gva;

  /* SYSCALL leaves RSP alone, and the way back in RCX. */
  if ((__s64) sp >= 0) {
    const bool is_in_user = (__s64) header->ip >= 0;

    program->n_unsaved = KP_N_SAVED_WORDS;
    program->saved[KP_SAVED_IP] = is_in_user ? header->ip : header->registers[KP_KVM_RCX];
    program->saved[KP_SAVED_SP] = sp;
    return is_in_user ? KP_PROGRAM_IN_USER : KP_PROGRAM_IN_KERNEL;
  }

  /* With less than the CPU's own frame on it, that stack is being used on the way out. */
  is_on_entry_stack = sp - KP_ENTRY_AREA_GVA < KP_ENTRY_AREA_SIZE &&
                      -sp % KP_PAGE_SIZE >= (KP_N_SAVED_WORDS - KP_SAVED_IP) * sizeof sp;
  if (is_on_entry_stack)
    saved_gva = sp + -sp % KP_PAGE_SIZE - sizeof program->saved;
  if (sp - saved_gva <= sizeof program->saved)
    program->n_unsaved = (sp - saved_gva) / sizeof sp;

  hva = kp_peeker_walk (&scratch->work.peeker, scratch->work.peeker.paging, saved_gva);
  if (hva == 0 || saved_gva % KP_PAGE_SIZE > KP_PAGE_SIZE - sizeof program->saved ||
      !kp_read_qemu (program->saved, sizeof program->saved, hva) ||
      program->n_unsaved > KP_SAVED_SP)
    return KP_PROGRAM_NO_REGISTERS;
  if (program->n_unsaved > KP_SAVED_IP)
    program->saved[KP_SAVED_IP] = header->registers[KP_KVM_RCX];

  /* io_uring's workers belong to a process, but never run its code. */
  if ((program->saved[KP_SAVED_CS] & KP_USER_PRIVILEGE) != KP_USER_PRIVILEGE ||
      program->saved[KP_SAVED_IP] == 0)
    return is_on_entry_stack ? KP_PROGRAM_NO_REGISTERS : KP_PROGRAM_NO_STACK;
  return has_sp ? KP_PROGRAM_IN_KERNEL : KP_PROGRAM_LAST_SAVED;
}

/* Returns: where to go on. What makes a stack too large is mostly one array, between the inner
 * frames and the outer ones. So half of the room is kept for the top. */
static __always_inline __u64
kp_skip_stacks_middle (const KpScratch *scratch)
{
  const KpProgramWork *work = &scratch->work;
  const __u64 room = work->max_size - scratch->header.size;
  const __u64 n_pieces = room / (sizeof (KpSnapshotPiece) + KP_SNAPSHOT_PIECE_SIZE);
  const __u64 tail_gva =
      ((work->top_gva - 1) | (KP_SNAPSHOT_PIECE_SIZE - 1)) + 1 - n_pieces * KP_SNAPSHOT_PIECE_SIZE;

  return work->top_gva != 0 && room <= work->room_for_top && tail_gva > work->stack_gva
             ? tail_gva
             : work->stack_gva;
}

/* A large frame may have pages that were never touched. But where the stack's top isn't known, a
 * hole is taken for it. Returns: whether there is more to do. */
__noinline int
kp_copy_user_piece (KpScratch *scratch)
{
  KpProgramWork *work;
  __u64 gva, end_gva;

  if (scratch == NULL)
    return false;
  work = &scratch->work;
  gva = kp_skip_stacks_middle (scratch);
  end_gva = (gva | (KP_SNAPSHOT_PIECE_SIZE - 1)) + 1;
  if (work->top_gva != 0 && end_gva > work->top_gva)
    end_gva = work->top_gva;
  if (end_gva <= gva ||
      scratch->header.size + sizeof (KpSnapshotPiece) + (end_gva - gva) > work->max_size)
    return false;
  work->stack_gva = end_gva;
  return kp_append_piece (kp_peeker_walk (&work->peeker, work->paging, gva), gva, end_gva - gva,
                          false) == KP_PIECE_COPIED ||
         work->top_gva != 0 || end_gva <= scratch->header.program.saved[KP_SAVED_SP];
}

/* The first thread's stack ends where it began. C libraries put another's own data above it. */
static __always_inline void
kp_copy_user_stack (KpScratch *scratch, const KpGuestLayout *guest, __u64 max_size)
{
  const KpSnapshotProgram *program = &scratch->header.program;
  const __u64 sp = program->saved[KP_SAVED_SP];
  KpProgramWork *work = &scratch->work;
  const __u64 thread_gva = kp_peek (&work->peeker, program->task_gva + guest->program.task_fs_base);

  if (sp - KP_RED_ZONE_SIZE >= KP_USER_END_GVA || scratch->header.size >= max_size)
    return;
  work->top_gva = program->first_sp - sp < KP_USUAL_STACK_LIMIT ? program->first_sp + sizeof sp
                  : thread_gva - sp < KP_USUAL_STACK_LIMIT      ? thread_gva
                                                                : 0;
  work->stack_gva = (sp - KP_RED_ZONE_SIZE) & ~7ull;
  work->paging = ((kp_peek (&work->peeker, program->mm_gva + guest->program.mm_table) -
                   guest->direct_map_gva) &
                  KP_PTE_ADDRESS_MASK) |
                 (guest->paging & KP_PAGING_LEVELS_MASK);
  work->max_size = max_size;
  work->room_for_top = (max_size - scratch->header.size) / 2;
  for (int i = 0; i < KP_MAX_USER_STACK_PIECES; i++)
    if (!kp_copy_user_piece (scratch))
      break;
}

/* Returns: (nullable): the layout, if the programs of the current task's guest may be read. */
static __always_inline const KpGuestLayout *
kp_begin_program (KpScratch *scratch)
{
  const KpProbedVm *vm = kp_get_vm ();
  const KpGuestLayout *guest = kp_get_layout ();

  if (vm == NULL || guest == NULL || vm->is_opaque || !vm->with_programs ||
      guest->program.saved_depth == 0)
    return NULL;
  kp_peeker_open (&scratch->work.peeker, vm, guest);
  scratch->work.slot = vm->slot;
  scratch->work.always_search = vm->always_search;
  return guest;
}

/* Returns: a KpProgramState. */
static __always_inline int
kp_find_user_registers (KpScratch *scratch, __u64 saved_gva)
{
  const __u32 flags = scratch->header.flags;
  const bool has_ip = flags & KP_SNAPSHOT_HAS_IP;
  const bool has_sp = has_ip && (flags & KP_SNAPSHOT_HAS_SP) &&
                      (!scratch->work.always_search || (flags & KP_SNAPSHOT_SUBMITTER));
  int state;

  if ((flags & KP_SNAPSHOT_SUBMITTER) && !has_sp)
    return KP_PROGRAM_NO_STACK;
  if (has_ip && !has_sp && (__s64) scratch->header.ip >= 0)
    return KP_PROGRAM_NO_REGISTERS;
  state = kp_read_user_registers (scratch, saved_gva, has_sp);
  return (flags & KP_SNAPSHOT_TIMER) && state == KP_PROGRAM_LAST_SAVED ? KP_PROGRAM_IN_USER : state;
}

/* The whole snapshot stays within @max_size. */
__noinline int
kp_copy_program (__u64 max_size)
{
  KpScratch *scratch = kp_get_scratch ();
  const KpGuestLayout *guest = scratch != NULL ? kp_begin_program (scratch) : NULL;
  const KpSnapshotTask *task;
  KpSnapshotHeader *header;
  bool has_census;

  if (guest == NULL || (scratch->header.flags & KP_SNAPSHOT_OFF_DUTY))
    return 0;
  header = &scratch->header;

  /* A context switch changes the stack first. */
  task = header->next_task.stack_top != 0 && !scratch->work.always_search &&
                 header->next_task.stack_top - 1 - header->registers[KP_KVM_RSP] < guest->stack_size
             ? &header->next_task
             : &header->task;
  if (task->stack_top == 0 || !kp_read_process (scratch, task->gva))
    return 0;
  header->program.state =
      kp_find_user_registers (scratch, task->stack_top - guest->program.saved_depth);
  if (header->program.state == KP_PROGRAM_NO_STACK)
    return 0;

  max_size -= KP_MAX_CENSUS_MAPPINGS * sizeof (KpCodeMapping);
  has_census = header->size <= max_size && kp_claim_census (&header->program);
  if (header->program.state != KP_PROGRAM_NO_REGISTERS)
    kp_copy_user_stack (scratch, guest, max_size);
  if (has_census)
    kp_take_census (scratch);
  return 0;
}

/* Returns: (nullable): the note that holds @task_gva while a tick waits for the guest's timer. */
static __always_inline __u64 *
kp_find_timer_note (__u64 task_gva)
{
  KpProgramNotes *notes = kp_get_notes ();

  return notes != NULL ? &notes->awaited_tasks[(task_gva * KP_GOLDEN_RATIO >> 32) % KP_N_NOTES]
                       : NULL;
}

/* Without RSP, a tick in user mode has no stack. Often not even the mode is known here. */
static __always_inline void
kp_ask_for_timer (void)
{
  KpScratch *scratch = kp_get_scratch ();
  KpSnapshotHeader *header;
  __u64 *note;

  if (scratch == NULL)
    return;
  header = &scratch->header;
  if (header->flags & KP_SNAPSHOT_DUE_IN_EXIT)
    return;
  if ((__s64) header->ip < 0 || (header->program.state != KP_PROGRAM_NO_REGISTERS &&
                                 header->program.state != KP_PROGRAM_LAST_SAVED))
    return;
  note = kp_find_timer_note (header->task.gva);
  if (note != NULL)
    *note = header->task.gva;
  header->flags |= KP_SNAPSHOT_AWAITS_TIMER;
}
