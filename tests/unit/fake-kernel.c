#include "tests/unit/fake-kernel.h"

#include <bpf/btf.h>
#include <string.h>

#include "src/base/encode.h"

#define N_SYMBOLS 800 /* Fewer would not pass for a kernel's. */
#define STACK_TOP_GVA 0xffffc90000004000
#define FUNCTION_GVA(function) (FAKE_TEXT_GVA + (guint64) (function) *FAKE_FUNCTION_SIZE)

/* Where the calls in write_code() return to. */
#define ENTRY_RETURN_GVA (FUNCTION_GVA (FAKE_SYSCALL_ENTRY) + 8)
#define SYSCALL_RETURN_GVA (FUNCTION_GVA (FAKE_DO_SYSCALL) + 9)

typedef struct {
  const char *name; /* After a letter for its type. */
  gsize offset;
} Symbol;

#define AT(member) offsetof (FakeRam, member)
#define AFTER(member) (AT (member) + sizeof ((FakeRam *) NULL)->member)

static const Symbol symbols[] = {
  { "T_text", 0 },
  { "T__entry_text_start", 0 },
  { "Tentry_SYSCALL_64", AT (code[FAKE_SYSCALL_ENTRY]) },
  { "T__entry_text_end", AT (code[FAKE_DO_SYSCALL]) },
  { "Tdo_syscall_64", AT (code[FAKE_DO_SYSCALL]) },
  { "Tvfs_read", AT (code[FAKE_VFS_READ]) },
  { "T__x86_indirect_thunk_rax", AT (code[FAKE_THUNK]) },
  { "T__switch_to", AT (code[FAKE_SWITCH]) },
  { "Tret_from_fork", AT (code[FAKE_NEW_TASK]) },
  { "T_etext", AFTER (code) },
  { "R__start_orc_unwind_ip", AT (orc_ips) },
  { "R__stop_orc_unwind_ip", AFTER (orc_ips) },
  { "R__start_orc_unwind", AT (orc) },
  { "R__stop_orc_unwind", AFTER (orc) },
  { "Rlinux_banner", AT (banner) },
  { "Dmodules", AT (first_module_gva) },
  { "R__start_BTF", AT (btf) },
  { "R__stop_BTF", AFTER (btf) },
  { "Dinit_top_pgt", AT (page_tables) },
};

static void
write_code (FakeRam *self)
{
  /* swapgs; call do_syscall_64 */
  static const guint8 entry[] = { 0x0f, 0x01, 0xf8, 0xe8, FAKE_FUNCTION_SIZE - 8, 0, 0, 0 };
  /* push %rbp; mov %rsp,%rbp; call the next function; pop %rbp; ret */
  static const guint8 caller[] = { 0x55, 0x48, 0x89, 0xe5, 0xe8, FAKE_FUNCTION_SIZE - 9,
                                   0,    0,    0,    0x5d, 0xc3 };

  memcpy (self->code[FAKE_SYSCALL_ENTRY], entry, sizeof entry);
  for (FakeFunction i = FAKE_DO_SYSCALL; i < FAKE_N_FUNCTIONS; i++)
    memcpy (self->code[i], caller, sizeof caller);
}

static void
write_orc (FakeRam *self)
{
  static const struct {
    guint64 gva;
    gint16 entry[3];
  } rules[FAKE_N_ORC_ENTRIES] = {
    { FUNCTION_GVA (FAKE_SYSCALL_ENTRY), { 0, 0, 0xb05 } },
    { FUNCTION_GVA (FAKE_DO_SYSCALL), { 8, 0, 0x205 } },
    { FUNCTION_GVA (FAKE_DO_SYSCALL) + 1, { 16, -16, 0x215 } },
    { FUNCTION_GVA (FAKE_VFS_READ), { 8, 0, 0x205 } },
    { FUNCTION_GVA (FAKE_VFS_READ) + 1, { 16, -16, 0x215 } },
  };

  for (guint i = 0; i < FAKE_N_ORC_ENTRIES; i++) {
    self->orc_ips[i] = (gint32) (rules[i].gva - FAKE_GVA (self, orc_ips[i]));
    memcpy (self->orc[i], rules[i].entry, sizeof rules[i].entry);
  }
}

static void
write_modules (FakeRam *self)
{
  guint64 *link = &self->first_module_gva;

  for (guint i = 0; i < FAKE_N_MODULES; i++) {
    FakeModule *module = &self->modules[i];

    *module = (FakeModule){
      .kallsyms_gva = FAKE_GVA (self, modules[i]),
      .text_gva = FAKE_GVA (self, module_code[i]),
      .text_size = FAKE_FUNCTION_SIZE,
      .n_orc_entries = FAKE_N_ORC_ENTRIES,
      .orc_ips_gva = FAKE_GVA (self, orc_ips),
      .orc_gva = FAKE_GVA (self, orc),
      .symtab_gva = FAKE_GVA (self, modules[i].symbol),
      .n_symbols = 1,
      .strtab_gva = FAKE_GVA (self, modules[i].strtab),
      .typetab_gva = FAKE_GVA (self, modules[i].typetab),
      .symbol.st_value = FAKE_GVA (self, module_code[i]),
      .typetab = "t",
    };
    g_snprintf (module->name, sizeof module->name, "module%u", i);
    g_snprintf (module->strtab, sizeof module->strtab, "in_module%u", i);
    *link = FAKE_GVA (self, modules[i]);
    link = &module->next_gva;
  }
  *link = FAKE_GVA (self, first_module_gva);
}

#define ADD_MEMBER(btf, name, type, member)                                                        \
  btf__add_field (btf, name, type, 8 * offsetof (FakeModule, member), 0)

/* Each of the kernel's structures is laid over a FakeModule. */
static void
write_btf (FakeRam *self)
{
  struct btf *btf = btf__new_empty ();
  const int word = btf__add_int (btf, "long", sizeof (guint64), 0);
  int layout, arch;
  const void *bytes;
  guint32 size;

  layout = btf__add_struct (btf, "module_layout", sizeof (FakeModule));
  ADD_MEMBER (btf, "base", word, text_gva);
  ADD_MEMBER (btf, "text_size", word, text_size);
  arch = btf__add_struct (btf, "mod_arch_specific", sizeof (FakeModule));
  ADD_MEMBER (btf, "num_orcs", word, n_orc_entries);
  ADD_MEMBER (btf, "orc_unwind_ip", word, orc_ips_gva);
  ADD_MEMBER (btf, "orc_unwind", word, orc_gva);
  btf__add_struct (btf, "mod_kallsyms", sizeof (FakeModule));
  ADD_MEMBER (btf, "symtab", word, symtab_gva);
  ADD_MEMBER (btf, "num_symtab", word, n_symbols);
  ADD_MEMBER (btf, "strtab", word, strtab_gva);
  ADD_MEMBER (btf, "typetab", word, typetab_gva);
  btf__add_struct (btf, "module", sizeof (FakeModule));
  ADD_MEMBER (btf, "list", word, next_gva);
  ADD_MEMBER (btf, "name", word, name);
  ADD_MEMBER (btf, "state", word, state);
  ADD_MEMBER (btf, "kallsyms", word, kallsyms_gva);
  btf__add_field (btf, "core_layout", layout, 0, 0);
  btf__add_field (btf, "init_layout", layout, 8 * AFTER (page_tables), 0);
  btf__add_field (btf, "arch", arch, 0, 0);

  bytes = btf__raw_data (btf, &size);
  g_assert_cmpuint (size, <=, sizeof self->btf);
  memcpy (self->btf, bytes, size);
  btf__free (btf);
}

static void
append_aligned (GByteArray *out, const void *data, gsize size)
{
  g_byte_array_append (out, data, size);
  while (out->len % sizeof (guint64) != 0)
    g_byte_array_append (out, (const guint8[]){ 0 }, 1);
}

/* Each printable character is its own token. */
static void
append_tokens (GByteArray *out)
{
  g_autoptr (GByteArray) table = g_byte_array_new ();
  guint16 index[256];

  for (guint i = 0; i < G_N_ELEMENTS (index); i++) {
    index[i] = table->len;
    kp_encode_string (table, g_ascii_isgraph (i) ? (const char[]){ (char) i, 0 } : "zz");
  }
  append_aligned (out, table->data, table->len);
  append_aligned (out, index, sizeof index);
}

/* In the order of Linux 6.4. */
static void
write_symbol_tables (guint8 *place, KpUnwindMethod method, guint64 text_gva)
{
  g_autoptr (GByteArray) out = g_byte_array_new ();
  g_autoptr (GByteArray) names = g_byte_array_new ();
  g_autoptr (GByteArray) markers = g_byte_array_new ();
  gint32 offsets[N_SYMBOLS];

  for (guint i = 0; i < N_SYMBOLS; i++) {
    Symbol symbol = i < G_N_ELEMENTS (symbols) ? symbols[i] : (Symbol){ "dx", sizeof (FakeRam) };

    if (method != KP_UNWIND_ORC && strstr (symbol.name, "_orc_") != NULL)
      symbol.name = "dx";
    if (i % 256 == 0)
      kp_encode_u32 (markers, names->len);
    kp_encode_varint (names, strlen (symbol.name));
    g_byte_array_append (names, (const guint8 *) symbol.name, strlen (symbol.name));
    offsets[i] = (gint32) symbol.offset;
  }
  kp_encode_u64 (out, N_SYMBOLS);
  append_aligned (out, names->data, names->len);
  append_aligned (out, markers->data, markers->len);
  append_tokens (out);
  append_aligned (out, offsets, sizeof offsets);
  kp_encode_u64 (out, text_gva);
  g_assert_cmpuint (out->len, <=, FAKE_SYMBOL_TABLES_SIZE);
  memcpy (place, out->data, out->len);
}

FakeRam *
fake_ram_new (KpUnwindMethod method)
{
  FakeRam *self = aligned_alloc (KP_PAGE_SIZE, sizeof *self);

  memset (self, 0, sizeof *self);
  write_code (self);
  write_orc (self);
  write_modules (self);
  write_btf (self);
  write_symbol_tables (self->symbol_tables, method, FAKE_TEXT_GVA);
  g_strlcpy (self->banner, "Linux version 6.4.0-fake (", sizeof self->banner);
  self->page_tables[0][FAKE_TEXT_GVA >> 39 & 511] = AT (page_tables[1]) | KP_PTE_PRESENT;
  self->page_tables[1][FAKE_TEXT_GVA >> 30 & 511] = AT (page_tables[2]) | KP_PTE_PRESENT;
  self->page_tables[2][FAKE_TEXT_GVA >> 21 & 511] = KP_PTE_HUGE | KP_PTE_PRESENT;
  return self;
}

void
fake_ram_plant_symbol_tables (FakeRam *self, guint64 text_gva)
{
  write_symbol_tables (self->planted_symbol_tables, KP_UNWIND_ORC, text_gva);
}

static gboolean
read_ram (gpointer ram, guint64 gpa, void *buffer, gsize size)
{
  const gsize present = gpa < sizeof (FakeRam) ? MIN (size, sizeof (FakeRam) - gpa) : 0;

  if (present > 0)
    memcpy (buffer, (const guint8 *) ram + gpa, present);
  if (present < size)
    memset ((guint8 *) buffer + present, 0, size - present);
  return present == size;
}

static gboolean
find_range (gpointer ram, guint64 gpa, guint64 *start_gpa, guint64 *end_gpa)
{
  *start_gpa = 0;
  *end_gpa = sizeof (FakeRam);
  return gpa < *end_gpa;
}

static void
ignore_layout (gpointer ram, const KpGuestLayout *layout)
{
}

static KpBootMarks
get_marks (gpointer ram)
{
  return (KpBootMarks){ FAKE_TEXT_GVA };
}

KpMachine
fake_ram_get_machine (FakeRam *self)
{
  return (KpMachine){ read_ram, find_range, get_marks, ignore_layout, self };
}

KpKernel *
fake_ram_attach (FakeRam *self, GError **error)
{
  const KpMachine machine = fake_ram_get_machine (self);

  return kp_kernel_attach (&machine, &(KpBootMarks){ FAKE_TEXT_GVA }, error);
}

FakeSnapshot
fake_snapshot_new (void)
{
  const guint64 sp = STACK_TOP_GVA - sizeof ((FakeSnapshot *) NULL)->stack;
  FakeSnapshot snapshot = {
    .header = { .size = sizeof snapshot,
                .flags = KP_SNAPSHOT_HAS_IP | KP_SNAPSHOT_HAS_SP,
                .stack_size = 16384,
                .ip = FUNCTION_GVA (FAKE_VFS_READ) + 4,
                .registers = { [KP_X86_SP] = sp, [KP_X86_BP] = sp },
                .task = { STACK_TOP_GVA, "dd", 7 } },
    .piece = { sp, sizeof snapshot.stack },
    .stack = { sp + 2 * sizeof sp, SYSCALL_RETURN_GVA, 0, ENTRY_RETURN_GVA },
  };

  snapshot.stack[G_N_ELEMENTS (snapshot.stack) - 4] = 0x33; /* User mode's CS. */
  return snapshot;
}
