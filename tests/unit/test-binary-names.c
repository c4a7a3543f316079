/* The sources of names that this machine's own files lack, in a file that is made here. */
#include <lzma.h>

#include "kvm/reader/program/binary.h"
#include "kvm/wire/abi.h"

#define BASE 0x400000
#define AT(member) (BASE + offsetof (File, member))
#define FUNCTION_SIZE 0x40
#define N_DAMAGED_FILES 20000

#define SECTION_NAMES "\0.gnu_debugdata"
#define NAMES "\0main.first\0_ZN5chain6secondEv"
#define FIRST_NAME 1
#define SECOND_NAME 12

typedef struct {
  Elf64_Ehdr header;
  Elf64_Phdr segments[2];
  Elf64_Shdr sections[4]; /* Right after the segments, as Go's linker has them. */
  char section_names[16];
  Elf64_Sym symbols[2];
  guint32 go_magic;
  guint32 go_functions[3][2];
  guint32 go_descriptions[2][2];
  char names[2 * KP_PAGE_SIZE];
  guint8 code[3 * FUNCTION_SIZE];
  guint8 packed[1024];
  guint64 go_module[23];
} File;

typedef struct {
  union {
    File file;
    guint8 pages[3][KP_PAGE_SIZE];
  };
  guint missing; /* A bit for each page. */
} Fixture;

static const guint8 *
get_page (gpointer data, guint64 index)
{
  const Fixture *fixture = data;

  return fixture->missing & 1u << index ? NULL : fixture->pages[index];
}

static void
make_file (File *file)
{
  *file = (File){
    .header = { { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB },
                .e_machine = EM_X86_64,
                .e_phoff = offsetof (File, segments),
                .e_shoff = offsetof (File, sections),
                .e_phentsize = sizeof (Elf64_Phdr),
                .e_phnum = G_N_ELEMENTS (file->segments),
                .e_shentsize = sizeof (Elf64_Shdr),
                .e_shnum = G_N_ELEMENTS (file->sections),
                .e_shstrndx = 1 },
    .segments = { { PT_LOAD, PF_X, 0, BASE, .p_filesz = offsetof (File, packed) },
                  { PT_LOAD, PF_W, offsetof (File, packed), AT (packed),
                    .p_filesz = sizeof *file - offsetof (File, packed) } },
    .sections[1] = { .sh_offset = offsetof (File, section_names), .sh_size = sizeof SECTION_NAMES },
    .section_names = SECTION_NAMES,
    .names = NAMES,
  };
}

static void
add_symtab (File *file)
{
  file->sections[2] = (Elf64_Shdr){ .sh_type = SHT_SYMTAB,
                                    .sh_offset = offsetof (File, symbols),
                                    .sh_size = sizeof file->symbols,
                                    .sh_link = 3 };
  file->sections[3] =
      (Elf64_Shdr){ .sh_offset = offsetof (File, names), .sh_size = sizeof file->names };
  file->symbols[0] = (Elf64_Sym){ FIRST_NAME, STT_FUNC, 0, 1, AT (code), FUNCTION_SIZE };
  file->symbols[1] =
      (Elf64_Sym){ SECOND_NAME, STT_FUNC, 0, 1, AT (code) + FUNCTION_SIZE, FUNCTION_SIZE };
}

static void
add_go_table (File *file)
{
  const guint32 descriptions = AT (go_descriptions) - AT (go_functions);
  const guint32 functions[3][2] = { { 0, descriptions },
                                    { FUNCTION_SIZE, descriptions + sizeof *file->go_descriptions },
                                    { 2 * FUNCTION_SIZE } };
  const guint32 names[2][2] = { { 0, FIRST_NAME }, { FUNCTION_SIZE, SECOND_NAME } };
  const guint64 module[] = { AT (go_magic),
                             AT (names),
                             sizeof NAMES,
                             sizeof NAMES,
                             [13] = AT (go_functions),
                             [16] = AT (go_functions),
                             3,
                             3,
                             [21] = AT (code) + 2 * FUNCTION_SIZE,
                             AT (code) };

  file->go_magic = 0xfffffff1;
  memcpy (file->go_functions, functions, sizeof functions);
  memcpy (file->go_descriptions, names, sizeof names);
  memcpy (file->go_module, module, sizeof module);
}

static void
add_mini_debug_info (File *file)
{
  g_autofree File *inner = g_memdup2 (file, sizeof *file);
  size_t size = 0;

  add_symtab (inner);
  g_assert_cmpint (lzma_easy_buffer_encode (0, LZMA_CHECK_CRC32, NULL, (guint8 *) inner,
                                            sizeof *inner, file->packed, &size,
                                            sizeof file->packed),
                   ==, LZMA_OK);
  file->sections[2] =
      (Elf64_Shdr){ .sh_name = 1, .sh_offset = offsetof (File, packed), .sh_size = size };
}

static void (*const sources[]) (File *file) = { add_symtab, add_go_table, add_mini_debug_info };

static void
assert_name (Fixture *fixture, guint64 address, const char *expected)
{
  g_autoptr (KpBinary) binary = kp_binary_new (get_page, fixture, sizeof (File));
  const KpElfFunction *function = kp_binary_find_symbol (binary, address);

  g_assert_cmpstr (function != NULL ? function->name : NULL, ==, expected);
}

static void
test_each_source (void)
{
  for (gsize i = 0; i < G_N_ELEMENTS (sources); i++) {
    Fixture fixture = { 0 };

    make_file (&fixture.file);
    assert_name (&fixture, AT (code), NULL);
    sources[i](&fixture.file);
    assert_name (&fixture, AT (code) - 1, NULL);
    assert_name (&fixture, AT (code), "main.first");
    assert_name (&fixture, AT (code) + 2 * FUNCTION_SIZE - 1, "chain::second");
    assert_name (&fixture, AT (code) + 2 * FUNCTION_SIZE, NULL);
  }
}

static void
test_long_name (void)
{
  g_autofree char *longest = g_strnfill (4000, 'x');
  Fixture fixture = { 0 };

  make_file (&fixture.file);
  add_symtab (&fixture.file);
  strcpy (fixture.file.names + FIRST_NAME, longest);
  assert_name (&fixture, AT (code), longest);

  fixture.missing = 1 << 1;
  assert_name (&fixture, AT (code), NULL);

  fixture.missing = 0;
  fixture.file.names[FIRST_NAME + strlen (longest)] = 'x';
  assert_name (&fixture, AT (code), NULL);
}

static void
test_gap (void)
{
  g_autoptr (KpBinary) binary = NULL;
  Fixture fixture = { 0 };
  KpAddressRange gap;

  make_file (&fixture.file);
  add_symtab (&fixture.file);
  fixture.file.symbols[0].st_size = 1;
  binary = kp_binary_new (get_page, &fixture, sizeof (File));
  gap = kp_binary_find_gap (binary, AT (code) + 2);
  g_assert_cmphex (gap.start, ==, AT (code) + 1);
  g_assert_cmphex (gap.end, ==, AT (code) + FUNCTION_SIZE);
}

/* A fuzzer that starts from a library would hardly come upon these tables. */
static void
test_damage (void)
{
  g_autoptr (GRand) random = g_rand_new_with_seed (1);
  Fixture sound[G_N_ELEMENTS (sources)] = { 0 };

  for (gsize i = 0; i < G_N_ELEMENTS (sources); i++) {
    make_file (&sound[i].file);
    sources[i](&sound[i].file);
  }
  for (guint i = 0; i < N_DAMAGED_FILES; i++) {
    const guint64 address = AT (code) + g_rand_int_range (random, 0, 3 * FUNCTION_SIZE);
    Fixture fixture = sound[i % G_N_ELEMENTS (sources)];
    guint8 *headers = fixture.pages[0], *module = (guint8 *) fixture.file.go_module;
    g_autoptr (KpBinary) binary = NULL;
    const KpElfFunction *function;

    headers[g_rand_int_range (random, 0, offsetof (File, names))] = g_rand_int (random);
    module[g_rand_int_range (random, 0, sizeof fixture.file.go_module)] = g_rand_int (random);
    binary = kp_binary_new (get_page, &fixture, sizeof (File));
    function = kp_binary_find_symbol (binary, address);
    g_assert_true (function == NULL || address - function->start < function->size);
  }
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/binary-names/each-source", test_each_source);
  g_test_add_func ("/binary-names/long-name", test_long_name);
  g_test_add_func ("/binary-names/gap", test_gap);
  g_test_add_func ("/binary-names/damage", test_damage);
  return g_test_run ();
}
