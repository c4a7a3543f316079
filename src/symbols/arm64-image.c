#include "src/symbols/arm64-image.h"

#include <elf.h>
#include <string.h>

#include "src/symbols/symbol-tables.h"

/* The header is described in the kernel's Documentation/arch/arm64/booting.rst. */
#define MAGIC_OFFSET 0x38
#define MAGIC "ARMd"

/* An Image can run anywhere, and this is where recent kernels are linked. */
#define START_ADDRESS G_GUINT64_CONSTANT (0xffff800080000000)

typedef struct {
  const char *name;
  const char *start_mark;
  const char *end_mark;
  Elf64_Word type;
  Elf64_Xword flags;
} Part;

static const Part parts[] = {
  { ".text", "_text", "_etext", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR },
  { ".rodata", "__start_rodata", "__end_rodata", SHT_PROGBITS, SHF_ALLOC },
  { ".notes", "__start_notes", "__stop_notes", SHT_NOTE, SHF_ALLOC },
  { ".init.text", "_sinittext", "_einittext", SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR },
};

/* ELF reserves the first section, and the last one holds their names. */
#define N_SECTIONS (G_N_ELEMENTS (parts) + 2)
#define MAX_NAME_SIZE 16

typedef struct {
  Elf64_Ehdr file;
  Elf64_Phdr segment;
  Elf64_Shdr sections[N_SECTIONS];
  char names[N_SECTIONS][MAX_NAME_SIZE];
} Headers;

static gboolean
describe_parts (const KpSymbolTables *kallsyms, gsize image_size, Headers *headers)
{
  guint64 origin, start, end;

  if (!kp_symbol_tables_find (kallsyms, "_text", &origin))
    return FALSE;
  for (gsize i = 0; i < G_N_ELEMENTS (parts); i++) {
    if (!kp_symbol_tables_find (kallsyms, parts[i].start_mark, &start) ||
        !kp_symbol_tables_find (kallsyms, parts[i].end_mark, &end) || start < origin ||
        end < start || end - origin > image_size)
      return FALSE;
    g_strlcpy (headers->names[i + 1], parts[i].name, MAX_NAME_SIZE);
    headers->sections[i + 1] = (Elf64_Shdr){
      .sh_name = (i + 1) * MAX_NAME_SIZE,
      .sh_type = parts[i].type,
      .sh_flags = parts[i].flags,
      .sh_addr = START_ADDRESS + (start - origin),
      .sh_offset = sizeof *headers + (start - origin),
      .sh_size = end - start,
    };
  }
  return TRUE;
}

static Headers
make_headers (gsize image_size)
{
  return (Headers){
    .file = {
      .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
      .e_type = ET_EXEC,
      .e_machine = EM_AARCH64,
      .e_version = EV_CURRENT,
      .e_phoff = offsetof (Headers, segment),
      .e_shoff = offsetof (Headers, sections),
      .e_ehsize = sizeof (Elf64_Ehdr),
      .e_phentsize = sizeof (Elf64_Phdr),
      .e_phnum = 1,
      .e_shentsize = sizeof (Elf64_Shdr),
      .e_shnum = N_SECTIONS,
      .e_shstrndx = N_SECTIONS - 1,
    },
    .segment = {
      .p_type = PT_LOAD,
      .p_flags = PF_R | PF_X,
      .p_offset = sizeof (Headers),
      .p_vaddr = START_ADDRESS,
      .p_filesz = image_size,
      .p_memsz = image_size,
    },
    .sections[N_SECTIONS - 1] = {
      .sh_type = SHT_STRTAB,
      .sh_offset = offsetof (Headers, names),
      .sh_size = N_SECTIONS * MAX_NAME_SIZE,
    },
  };
}

GBytes *
kp_arm64_image_wrap (GBytes *image)
{
  KpCursor bytes = kp_cursor_for_bytes (image);
  Headers headers = make_headers (bytes.size);
  g_autoptr (KpSymbolTables) kallsyms = NULL;
  GByteArray *binary;

  if (bytes.size > G_MAXINT32 || !kp_cursor_seek (&bytes, MAGIC_OFFSET, NULL) ||
      !kp_cursor_starts_with (&bytes, MAGIC, strlen (MAGIC)) ||
      (kallsyms = kp_symbol_tables_search_file (bytes)) == NULL ||
      !describe_parts (kallsyms, bytes.size, &headers))
    return NULL;
  binary = g_byte_array_append (g_byte_array_new (), (const guint8 *) &headers, sizeof headers);
  return g_byte_array_free_to_bytes (g_byte_array_append (binary, bytes.data, bytes.size));
}
