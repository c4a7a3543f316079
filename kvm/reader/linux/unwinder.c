#include "kvm/reader/linux/unwinder.h"

#include <string.h>

#include "kvm/reader/x86/code-rule.h"

#define WORD 8
#define MAX_REMEMBERED 262144
#define STACK_ALIGNMENT 16384

/* The user's registers, FRED's padding, and a word or two that start-up code pushes. */
#define MAX_ROOT_SIZE (KP_PT_REGS_SIZE + 4 * WORD)

/* A thunk's own call, and the address that it is about to jump to. */
#define MAX_THUNK_WORDS 2

/* A pt_regs, and a return address or two of entry code's helpers. */
#define MAX_ENTRY_WORDS (KP_PT_REGS_SIZE / WORD + 2)

#define USER_CS 0x33
#define FLAGS_ALWAYS_SET 0x2u

struct _KpUnwinder {
  KpKernel *kernel;
  KpCode *code;
  KpCalls *calls;
  GHashTable *derived_rules; /* Address -> KpKernelRule */
  KpCodeRange entry_text;
  guint64 new_task_gva;       /* Where a new task's first context switch returns to. */
  const KpSnapshot *snapshot; /* During a walk. */
};

KpUnwinder *
kp_unwinder_new (KpKernel *kernel)
{
  const KpKallsyms *symbols = kp_kernel_get_symbols (kernel);
  KpUnwinder *self = g_new0 (KpUnwinder, 1);

  self->kernel = kernel;
  self->code = kp_code_new (kernel);
  self->calls = kp_calls_new (self->code);
  self->derived_rules = g_hash_table_new_full (NULL, NULL, NULL, g_free);
  self->entry_text = kp_kernel_find_range (kernel, "__entry_text_start", "__entry_text_end");
  if (!kp_kallsyms_find (symbols, "ret_from_fork_asm", &self->new_task_gva))
    kp_kallsyms_find (symbols, "ret_from_fork", &self->new_task_gva);
  return self;
}

void
kp_unwinder_free (KpUnwinder *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->derived_rules);
  kp_calls_free (self->calls);
  kp_code_free (self->code);
  g_free (self);
}

KpCode *
kp_unwinder_get_code (const KpUnwinder *self)
{
  return self->code;
}

KpCalls *
kp_unwinder_get_calls (const KpUnwinder *self)
{
  return self->calls;
}

KpKernelRegs
kp_unwinder_load_registers (const KpSnapshot *snapshot, guint64 ip_gva)
{
  KpKernelRegs regs = { ip_gva, .is_interrupted = TRUE, .known = (1u << KP_X86_N_REGISTERS) - 1 };

  memcpy (regs.values, snapshot->header.registers, sizeof regs.values);
  if (!kp_snapshot_has (snapshot, KP_SNAPSHOT_HAS_SP))
    regs.known &= ~(1u << KP_X86_SP);
  return regs;
}

gboolean
kp_unwinder_is_at_top (const KpSnapshot *snapshot, guint64 sp)
{
  const KpSnapshotTask *task = kp_snapshot_find_task (snapshot, sp);

  if (task != NULL)
    return task->stack_top - sp <= MAX_ROOT_SIZE;

  /* Without the guest's BTF, alignment is all there is to go by. */
  return snapshot->header.irq_stack_top - sp > STACK_ALIGNMENT &&
         -sp % STACK_ALIGNMENT <= MAX_ROOT_SIZE;
}

static gboolean
is_at_top (const KpUnwinder *self, const KpKernelRegs *regs)
{
  return kp_kernel_regs_has (regs, KP_X86_SP) &&
         kp_unwinder_is_at_top (self->snapshot, regs->values[KP_X86_SP]);
}

/* Returns: the word at @index above RSP, or 0. */
static guint64
peek (const KpUnwinder *self, const KpKernelRegs *regs, guint index)
{
  guint64 word = 0;

  if (kp_kernel_regs_has (regs, KP_X86_SP))
    kp_snapshot_read_word (self->snapshot, regs->values[KP_X86_SP] + (gsize) index * WORD, &word);
  return word;
}

static gboolean
follows_call (KpUnwinder *self, guint64 gva)
{
  return gva >= KP_KERNEL_MAP_GVA && kp_calls_find (self->calls, gva)->operation == KP_OP_CALL;
}

static KpKernelRule
return_address_at (guint index)
{
  return (KpKernelRule){ KP_RULE_CALL, KP_BASE_SP, (gint32) (index + 1) * WORD };
}

/* Thunks rewrite their own return addresses, and their ORC entries don't say so. */
static KpKernelRule
find_thunk_rule (KpUnwinder *self, const KpKernelRegs *regs)
{
  for (guint i = 0; i < MAX_THUNK_WORDS; i++) {
    const guint64 word = peek (self, regs, i);

    if (follows_call (self, word) &&
        !kp_function_is_thunk (kp_code_find_function (self->code, word)))
      return return_address_at (i);
  }
  return return_address_at (MAX_THUNK_WORDS);
}

static gboolean
is_iret_frame (const KpUnwinder *self, const KpKernelRegs *regs, guint index)
{
  const guint64 ip = peek (self, regs, index), cs = peek (self, regs, index + 1);
  const guint64 flags = peek (self, regs, index + 2);

  return (cs == USER_CS || (cs == KP_KERNEL_CS && ip >= KP_KERNEL_MAP_GVA)) &&
         (flags & FLAGS_ALWAYS_SET) && flags <= G_MAXUINT32;
}

/* Entry code keeps no frame pointer while it saves and restores the registers, but what the CPU
 * pushed is never far. */
static KpKernelRule
find_entry_rule (KpUnwinder *self, const KpKernelRegs *regs)
{
  const guint n_saved_words = (KP_PT_REGS_SIZE - KP_IRET_FRAME_SIZE) / WORD;
  const KpFrame frame = kp_kernel_locate (self->kernel, regs->ip);
  const guint64 first = peek (self, regs, 0);

  /* These come from user mode, and may still be on its stack. */
  if (is_at_top (self, regs) ||
      (frame.name != NULL && (g_str_has_prefix (frame.name, "entry_SYS") ||
                              g_str_has_prefix (frame.name, "syscall_return") ||
                              g_str_has_suffix (frame.name, "_to_usermode"))))
    return (KpKernelRule){ KP_RULE_END };

  if (regs->is_interrupted && kp_code_range_contains (self->entry_text, first) &&
      follows_call (self, first) && !is_iret_frame (self, regs, 0))
    return return_address_at (0);

  for (guint i = 0; i < MAX_ENTRY_WORDS; i++) {
    if (!is_iret_frame (self, regs, i))
      continue;
    if (i >= n_saved_words)
      return (KpKernelRule){ KP_RULE_REGS, KP_BASE_SP, (gint32) (i - n_saved_words) * WORD,
                             .is_signal = TRUE };
    /* Until RBP has been popped, it still points at the pt_regs. */
    if (regs->values[KP_X86_BP] + (gsize) n_saved_words * WORD ==
        regs->values[KP_X86_SP] + (gsize) i * WORD + 1)
      return kp_kernel_rule_from_frame_pointer (regs->values[KP_X86_BP]);
    return (KpKernelRule){ KP_RULE_IRET, KP_BASE_SP, (gint32) i * WORD, .is_signal = TRUE };
  }
  return (KpKernelRule){ KP_RULE_NONE };
}

static KpKernelRule
derive_rule (KpUnwinder *self, guint64 gva)
{
  const KpKernelRule *known = g_hash_table_lookup (self->derived_rules, GSIZE_TO_POINTER (gva));
  KpKernelRule rule;

  if (known != NULL)
    return *known;
  if (g_hash_table_size (self->derived_rules) >= MAX_REMEMBERED)
    g_hash_table_remove_all (self->derived_rules);
  rule = kp_code_derive_rule (self->code, gva);
  g_hash_table_insert (self->derived_rules, GSIZE_TO_POINTER (gva), g_memdup2 (&rule, sizeof rule));
  return rule;
}

static KpKernelRule
find_rule_without_orc (KpUnwinder *self, const KpKernelRegs *regs, guint64 gva)
{
  const guint64 bp = regs->values[KP_X86_BP];
  const gboolean is_entry = kp_code_range_contains (self->entry_text, gva);
  /* The first C function's frame is so small that it counts as the top too. */
  const gboolean has_frame =
      !is_entry && bp % WORD == 0 && bp - regs->values[KP_X86_SP] < MAX_ROOT_SIZE;

  if (is_at_top (self, regs) && !has_frame &&
      (!regs->is_interrupted || regs->ip == self->new_task_gva))
    return (KpKernelRule){ KP_RULE_END };
  if (is_entry && (regs->is_interrupted || !(bp & 1) || bp - 1 != regs->values[KP_X86_SP])) {
    const KpKernelRule rule = find_entry_rule (self, regs);

    if (rule.kind != KP_RULE_NONE)
      return rule;
  }
  if (regs->is_interrupted)
    return derive_rule (self, gva);
  return kp_kernel_rule_from_frame_pointer (is_entry ? bp : 0);
}

static KpKernelRule
choose_rule (KpUnwinder *self, const KpKernelRegs *regs)
{
  const guint64 gva = kp_kernel_code_gva (regs->ip, regs->is_interrupted);
  const KpOrcTable *orc = kp_kernel_find_orc (self->kernel, gva);
  const gboolean is_entry = kp_code_range_contains (self->entry_text, gva);
  KpKernelRule rule;

  if (regs->is_interrupted && kp_function_is_thunk (kp_code_find_function (self->code, gva)))
    return find_thunk_rule (self, regs);
  if (orc == NULL)
    return find_rule_without_orc (self, regs, gva);

  /* Before Linux 6.4, ORC also calls it the end of the stack where it merely doesn't know. */
  rule = kp_orc_table_lookup (orc, gva);
  if (rule.kind == KP_RULE_END && !is_entry && !is_at_top (self, regs))
    rule.kind = KP_RULE_NONE;
  if (rule.kind == KP_RULE_NONE && (regs->is_interrupted || is_entry || is_at_top (self, regs)))
    return find_rule_without_orc (self, regs, gva);
  return rule;
}

static KpKernelRule
find_rule (gpointer data, const KpKernelRegs *regs)
{
  KpUnwinder *self = data;
  KpKernelRule rule = choose_rule (self, regs);

  /* That return address was put there by fork, not by a call. */
  if (rule.kind == KP_RULE_CALL && rule.base == KP_BASE_SP && rule.offset >= WORD &&
      self->new_task_gva != 0 && peek (self, regs, rule.offset / WORD - 1) == self->new_task_gva)
    rule.is_signal = TRUE;
  return rule;
}

static gboolean
is_plausible (gpointer data, const KpKernelRegs *regs)
{
  KpUnwinder *self = data;

  if (regs->ip < KP_KERNEL_MAP_GVA)
    return FALSE;
  if (regs->is_interrupted || follows_call (self, regs->ip))
    return TRUE;

  /* The code that starts a CPU pushes a return address, and makes no call. */
  return is_at_top (self, regs) && kp_kernel_locate (self->kernel, regs->ip - 1).name != NULL;
}

static gboolean
read_word (gpointer data, guint64 gva, guint64 *word)
{
  const KpUnwinder *self = data;

  return kp_snapshot_read_word (self->snapshot, gva, word);
}

void
kp_unwinder_walk (KpUnwinder *self, const KpSnapshot *snapshot, const KpKernelRegs *regs,
                  KpKernelStack *stack)
{
  const KpKernelWalker walker = { find_rule, is_plausible, read_word, self };

  self->snapshot = snapshot;
  kp_kernel_walk (&walker, regs, stack);
  self->snapshot = NULL;
}
