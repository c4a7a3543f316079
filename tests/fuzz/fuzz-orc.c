/* Patches to an ORC table, and to the registers and the stack that are walked by it. */
#include "src/unwind/orc.h"
#include "tests/fuzz/fuzz.h"

#define N_ENTRIES 16
#define N_WORDS 64

/* Everything lies at address 0, so that small numbers hit it. */
typedef struct {
  gint32 ips[N_ENTRIES];
  guint16 entries[N_ENTRIES][3];
  guint64 registers[KP_X86_N_REGISTERS];
  guint64 stack[N_WORDS];
} Subject;

typedef struct {
  Subject subject;
  KpOrcTable *table;
} Walk;

void
fuzz_write_seed (GByteArray *seed)
{
  for (guint i = 0; i < N_ENTRIES; i++)
    fuzz_add_piece (seed, offsetof (Subject, entries[i]), (const guint16[]){ 8, 0, 0x205 },
                    KP_ORC_ENTRY_SIZE);
}

static KpKernelRule
find_rule (gpointer walk, const KpKernelRegs *regs)
{
  return kp_orc_table_lookup (((const Walk *) walk)->table, regs->ip);
}

static gboolean
allow_all (gpointer walk, const KpKernelRegs *regs)
{
  return TRUE;
}

/* The stack repeats for ever, so only the walker can end a walk. */
static gboolean
read_word (gpointer walk, guint64 gva, guint64 *word)
{
  *word = ((const Walk *) walk)->subject.stack[gva / sizeof *word % N_WORDS];
  return gva % sizeof *word == 0;
}

void
fuzz_one (KpCursor input)
{
  Walk walk = { 0 };
  g_autoptr (GBytes) ips = g_bytes_new_static (walk.subject.ips, sizeof walk.subject.ips);
  g_autoptr (GBytes) entries =
      g_bytes_new_static (walk.subject.entries, sizeof walk.subject.entries - input.size % 8);
  KpKernelRegs regs = { .is_interrupted = TRUE };
  static KpKernelStack stack;
  KpOrcFormat format;

  fuzz_patch (input, &walk.subject, sizeof walk.subject);
  if (!kp_orc_detect_format (entries, &format))
    return;
  for (KpX86Register i = 0; i < KP_X86_N_REGISTERS; i++)
    kp_kernel_regs_set (&regs, i, walk.subject.registers[i]);
  walk.table = kp_orc_table_new (format, 0, ips, entries);
  kp_kernel_walk (&(KpKernelWalker){ find_rule, allow_all, read_word, &walk }, &regs, &stack);
  g_assert_cmpuint (stack.n_frames - 1, <, KP_KERNEL_MAX_FRAMES);
  kp_orc_table_free (walk.table);
}
