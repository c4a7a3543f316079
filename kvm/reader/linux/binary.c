#include "kvm/reader/linux/binary.h"

#include <string.h>

#include "src/base/error.h"

#define MIB (1024 * 1024ll)

/* KASLR moves the binary in steps of this size, both physically and virtually. */
#define BINARY_ALIGNMENT (2 * MIB)

/* How far the symbol tables may lie from the code below them and the variables above. Debian's lie
 * within 30 MiB of both. */
#define MAX_DISTANCE (96 * MIB)
#define MAX_BINARY_SIZE (2 * MAX_DISTANCE)
#define SCAN_STEP MIB

#define MAX_SIGNATURES 64
#define MAX_PROBES (4 * 1024 * 1024) /* 8 TiB of RAM. */

typedef struct {
  KpMemory *memory;
  const KpBootMarks *marks;
  KpKernelBinary *binary;
  guint n_signatures;
} Search;

void
kp_kernel_binary_clear (KpKernelBinary *binary)
{
  g_clear_pointer (&binary->tables, kp_symbol_tables_free);
  g_clear_pointer (&binary->symbols, kp_kallsyms_free);
}

gboolean
kp_kernel_binary_add_symbol (gpointer kallsyms, guint64 gva, char type, const char *name,
                             const char *module)
{
  return kp_kallsyms_add (kallsyms, gva, type, name, module);
}

/* The binary starts at some boundary below its tables, and there are four levels or five. Only the
 * right guess gives page tables that map the binary to where it was guessed to be. */
static gboolean
find_paging (KpMemory *memory, guint64 tables_gpa, guint64 entry_gva, guint64 root_gva)
{
  const guint64 entry_offset = entry_gva % BINARY_ALIGNMENT;

  for (guint64 back = 0; back <= MIN (MAX_DISTANCE, tables_gpa); back += BINARY_ALIGNMENT) {
    const guint64 entry_gpa = tables_gpa - tables_gpa % BINARY_ALIGNMENT - back + entry_offset;
    const guint64 root_gpa = entry_gpa + (root_gva - entry_gva);

    for (guint levels = 4; levels <= 5; levels++) {
      guint64 gpa;

      kp_memory_set_paging (memory, (root_gpa & KP_PTE_ADDRESS_MASK) | levels);
      if (kp_memory_translate (memory, entry_gva, &gpa) && gpa == entry_gpa)
        return TRUE;
    }
  }
  kp_memory_set_paging (memory, 0);
  return FALSE;
}

/* The search for the tables reads many single numbers, and only those are worth caching. */
static gboolean
read_ram (gpointer memory, guint64 gpa, void *buffer, gsize size)
{
  return size <= sizeof (guint64) ? kp_memory_read_physical (memory, gpa, buffer, size)
                                  : kp_memory_fetch (memory, gpa, buffer, size);
}

static KpSymbolTables *
read_tables (KpMemory *memory, guint64 signature_gpa)
{
  g_autoptr (KpSymbolTables) tables =
      kp_symbol_tables_read (&(KpPlaceReader){ read_ram, memory }, signature_gpa);
  guint64 phys_base_gpa, phys_base;

  if (tables != NULL && kp_symbol_tables_give_places (tables)) {
    if (!kp_symbol_tables_find (tables, "phys_base", &phys_base_gpa) ||
        !read_ram (memory, phys_base_gpa, &phys_base, sizeof phys_base))
      return NULL;
    kp_symbol_tables_move (tables, KP_KERNEL_MAP_GVA - phys_base);
  }
  return g_steal_pointer (&tables);
}

static gboolean
try_signature (Search *search, guint64 gpa)
{
  const guint64 running_entry_gva = search->marks->syscall_entry_gva;
  g_auto (KpKernelBinary) binary = { read_tables (search->memory, gpa), kp_kallsyms_new () };
  guint64 entry_gva, root_gva;

  if (binary.tables == NULL ||
      !kp_symbol_tables_foreach (binary.tables, kp_kernel_binary_add_symbol, binary.symbols) ||
      !kp_kallsyms_find (binary.symbols, "entry_SYSCALL_64", &entry_gva))
    return FALSE;

  /* A CPU with FRED has no use for LSTAR. */
  if (running_entry_gva != 0 && entry_gva != running_entry_gva)
    return FALSE;
  if (kp_kallsyms_find (binary.symbols, "init_top_pgt", &root_gva) &&
      !find_paging (search->memory, gpa, entry_gva, root_gva))
    return FALSE;

  kp_kallsyms_seal (binary.symbols);
  *search->binary = binary;
  binary = (KpKernelBinary){ 0 };
  return TRUE;
}

static gboolean
may_go_on (const Search *search)
{
  return search->n_signatures < MAX_SIGNATURES && !kp_memory_is_exhausted (search->memory);
}

/* Looks for the tables from @from_gpa, up or down as @step says. */
static gboolean
scan (Search *search, guint64 from_gpa, gint64 step)
{
  static const char signature[] = KP_SYMBOL_TABLES_SIGNATURE;
  const gsize size = SCAN_STEP + sizeof signature - 1;
  g_autofree char *bytes = g_malloc (size);
  guint64 gpa = from_gpa - from_gpa % SCAN_STEP;

  for (guint i = 0; i < MAX_DISTANCE / SCAN_STEP && (gint64) gpa >= 0 && may_go_on (search); i++) {
    const char *at = bytes;
    guint64 start_gpa, end_gpa;

    if (step > 0 && !kp_memory_find_range (search->memory, gpa, &start_gpa, &end_gpa))
      break;
    kp_memory_fetch (search->memory, gpa, bytes, size);
    while (may_go_on (search) &&
           (at = memmem (at, bytes + size - at, signature, sizeof signature)) != NULL) {
      search->n_signatures++;
      if (try_signature (search, gpa + (at++ - bytes)))
        return TRUE;
    }
    gpa += step;
  }
  return FALSE;
}

static gboolean
is_syscall_entry (KpMemory *memory, guint64 gpa)
{
  static const guint8 swapgs[] = { 0x0f, 0x01, 0xf8 };
  guint8 code[4 + sizeof swapgs]; /* It may follow an ENDBR64. */

  return kp_memory_fetch (memory, gpa, code, sizeof code) &&
         (memcmp (code, swapgs, sizeof swapgs) == 0 ||
          memcmp (code + 4, swapgs, sizeof swapgs) == 0);
}

/* The system call entry keeps its offset from a boundary, so a few bytes tell whether the kernel
 * is there. The tables follow the code. */
static gboolean
probe_boundaries (Search *search, guint64 from_gpa, guint64 to_gpa)
{
  const guint64 offset = search->marks->syscall_entry_gva % BINARY_ALIGNMENT;
  guint64 gpa = from_gpa - from_gpa % BINARY_ALIGNMENT + offset, start_gpa = 0, end_gpa = 0;

  for (guint i = 0; i < MAX_PROBES && gpa < to_gpa && may_go_on (search); i++) {
    if (gpa >= end_gpa && !kp_memory_find_range (search->memory, gpa, &start_gpa, &end_gpa))
      break;
    if (gpa < start_gpa)
      gpa += (start_gpa - gpa + BINARY_ALIGNMENT - 1) / BINARY_ALIGNMENT * BINARY_ALIGNMENT;
    if (is_syscall_entry (search->memory, gpa) && scan (search, gpa, SCAN_STEP))
      return TRUE;
    gpa += BINARY_ALIGNMENT;
  }
  return FALSE;
}

static gboolean
search_by_marks (Search *search)
{
  const guint64 clock_gpa = search->marks->wall_clock_gpa;

  if (search->marks->syscall_entry_gva == 0)
    return clock_gpa != 0 && scan (search, clock_gpa, -SCAN_STEP);
  return probe_boundaries (search, clock_gpa - MIN (clock_gpa, MAX_BINARY_SIZE), clock_gpa) ||
         probe_boundaries (search, 0, G_MAXUINT64);
}

gboolean
kp_kernel_binary_find (KpMemory *memory, const KpBootMarks *marks, KpKernelBinary *binary,
                       GError **error)
{
  Search search = { .memory = memory, .marks = marks, .binary = binary };

  if (marks->syscall_entry_gva != 0 && marks->syscall_entry_gva < KP_KERNEL_MAP_GVA)
    return kp_fail (error, KP_ERROR_UNSUPPORTED, "the guest doesn't run Linux");

  if (search_by_marks (&search))
    return TRUE;
  return kp_fail (error, KP_ERROR_NOT_FOUND,
                  "no Linux kernel with kallsyms was found in the guest's resident memory");
}
