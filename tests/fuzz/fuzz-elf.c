/* An ELF file, read as a program and as a module. A function covers what it is found for. */
#include "src/base/file.h"
#include "src/symbols/dwarf-sections.h"
#include "src/symbols/elf-symbols.h"
#include "src/symbols/elf-unwind-index.h"
#include "src/symbols/module-layout.h"
#include "src/symbols/vmlinuz.h"
#include "src/unwind/code-file.h"
#include "tests/fuzz/fuzz.h"

/* It is small, and has versioned symbols, a PLT and unwind tables. */
#define LIBRARY "/lib/x86_64-linux-gnu/librt.so.1"
#define STRIDE 61
#define MAX_CODE_SIZE 8192

void
fuzz_write_seed (GByteArray *seed)
{
  g_autoptr (GBytes) library = kp_file_load (LIBRARY, NULL);

  g_byte_array_append (seed, g_bytes_get_data (library, NULL), g_bytes_get_size (library));
}

static void
probe (const KpElfFile *file, gsize size)
{
  g_autoptr (KpElfSymbols) symbols = kp_elf_symbols_load (file, NULL);
  const KpUnwindIndex index = kp_unwind_index_read (file);

  for (guint64 offset = 0; offset < size; offset += STRIDE) {
    guint64 address = KP_MODULE_BASE + offset, start;
    const KpElfFunction *function;

    kp_elf_file_place_code (file, offset, &address);
    function = kp_elf_symbols_lookup (symbols, address);
    g_assert_true (function == NULL || address - function->start < function->size);
    g_assert_true (!kp_unwind_index_find (&index, address, &start, NULL) || start <= address);
    g_assert_cmpuint (kp_elf_file_get_bytes (file, address).size, <=, size);
  }
}

/* Takes @file. */
static void
probe_tables (KpElfFile *file, gsize size)
{
  KpCodeFile *code = kp_code_file_new (file, NULL);

  for (guint64 address = 0; address < size; address += STRIDE) {
    KpCodeSite site = { 0 };

    kp_code_file_describe (code, address, FALSE, &site);
    g_assert_cmphex (site.frame.offset, ==, address);
  }
  kp_code_file_unref (code);
}

void
fuzz_one (KpCursor input)
{
  g_autoptr (GBytes) image = g_bytes_new (input.data, input.size);
  g_autoptr (GBytes) binary = kp_vmlinuz_unpack (image, NULL);
  g_autoptr (KpElfFile) file = binary != NULL ? kp_elf_file_new (binary) : NULL;

  if (file == NULL)
    return;
  kp_elf_file_unref (kp_vmlinuz_restore_symbols (file));
  if (kp_elf_file_get_header (file)->e_type == ET_REL)
    kp_module_lay_out (file);
  probe (file, g_bytes_get_size (kp_elf_file_get_binary (file)));
  kp_dwarf_sections_unpack (file);
  probe_tables (kp_elf_file_ref (file), MIN (input.size, MAX_CODE_SIZE));
}
