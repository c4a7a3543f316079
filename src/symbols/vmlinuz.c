#include "src/symbols/vmlinuz.h"

#include <string.h>

#include "src/base/decompress.h"
#include "src/base/encode.h"
#include "src/base/file.h"
#include "src/symbols/arm64-image.h"
#include "src/symbols/kernel-names.h"
#include "src/symbols/symbol-tables.h"

/* x86's boot header, as the kernel's Documentation/arch/x86/boot.rst lays it out. */
#define X86_SETUP_SECTORS_OFFSET 0x1f1
#define X86_MAGIC_OFFSET 0x202
#define X86_MAGIC "HdrS"
#define X86_PAYLOAD_PLACE_OFFSET 0x248
#define SECTOR_SIZE 512

/* The header of CONFIG_EFI_ZBOOT, in which other architectures wrap a compressed kernel. */
#define EFI_MAGIC_OFFSET 4
#define EFI_MAGIC "zimg"
#define EFI_PAYLOAD_PLACE_OFFSET 8

#define MAX_BINARY_SIZE (256 << 20) /* Debian's unpack to under 70 MiB. */
#define MAX_NAMES_SIZE (64 << 20)
#define MAX_SECTIONS 256

/* An ELF symbol table in the making. */
typedef struct {
  GArray *sections; /* Of Elf64_Shdr. */
  GArray *symbols;  /* Of Elf64_Sym, by address. */
  GByteArray *names;
} Table;

static gboolean
find_x86_payload (KpCursor image, KpCursor *payload)
{
  guint32 offset, size;
  guint8 n_sectors;

  return kp_cursor_seek (&image, X86_SETUP_SECTORS_OFFSET, NULL) &&
         kp_cursor_read_u8 (&image, &n_sectors, NULL) &&
         kp_cursor_seek (&image, X86_PAYLOAD_PLACE_OFFSET, NULL) &&
         kp_cursor_read_u32 (&image, &offset, NULL) && kp_cursor_read_u32 (&image, &size, NULL) &&
         kp_cursor_seek (&image, (guint64) (n_sectors + 1) * SECTOR_SIZE + offset, NULL) &&
         size > sizeof (guint32) && kp_cursor_read_slice (&image, size, payload, NULL);
}

static gboolean
find_efi_payload (KpCursor image, KpCursor *payload)
{
  guint32 offset, size;

  return kp_cursor_seek (&image, EFI_PAYLOAD_PLACE_OFFSET, NULL) &&
         kp_cursor_read_u32 (&image, &offset, NULL) && kp_cursor_read_u32 (&image, &size, NULL) &&
         kp_cursor_seek (&image, offset, NULL) &&
         kp_cursor_read_slice (&image, size, payload, NULL);
}

static gboolean
has_magic (KpCursor image, gsize offset, const char *magic)
{
  return kp_cursor_seek (&image, offset, NULL) &&
         kp_cursor_starts_with (&image, magic, strlen (magic));
}

/* Returns: (transfer full): the compressed kernel within a boot image; any other @file itself. */
static GBytes *
find_stream (GBytes *file, GError **error)
{
  const KpCursor image = kp_cursor_for_bytes (file);
  const gboolean is_x86 = has_magic (image, X86_MAGIC_OFFSET, X86_MAGIC);
  g_autoptr (GBytes) whole = NULL;
  const char *compression;
  KpCursor payload;

  if (!is_x86 && !has_magic (image, EFI_MAGIC_OFFSET, EFI_MAGIC))
    return g_bytes_ref (file);
  if (!(is_x86 ? find_x86_payload : find_efi_payload) (image, &payload)) {
    kp_fail (error, KP_ERROR_MALFORMED, "it is a vmlinuz that is cut short; copy the file again");
    return NULL;
  }
  whole = g_bytes_new_from_bytes (file, payload.data - image.data, payload.size);
  compression = kp_compression_get_name (whole);
  if (compression == NULL) {
    kp_fail (error, KP_ERROR_UNSUPPORTED,
             "its compression, perhaps LZO, can't be read; unpack it with the kernel's "
             "scripts/extract-vmlinux, and give the result");
    return NULL;
  }
  /* x86's payload ends with its unpacked size, which only gzip counts as part of its stream. */
  return is_x86 && !g_str_equal (compression, "gzip")
             ? g_bytes_new_from_bytes (whole, 0, payload.size - sizeof (guint32))
             : g_steal_pointer (&whole);
}

GBytes *
kp_vmlinuz_unpack (GBytes *file, GError **error)
{
  g_autoptr (GBytes) stream = find_stream (file, error);
  g_autoptr (GBytes) kernel = NULL;
  GBytes *wrapped;

  /* A compressed file that is no boot image may be a vmlinux, with all its debug information. */
  if (stream != NULL)
    kernel = kp_decompress (stream, stream == file ? KP_FILE_MAX_SIZE : MAX_BINARY_SIZE, error);
  wrapped = kernel != NULL ? kp_arm64_image_wrap (kernel) : NULL;
  return wrapped != NULL ? wrapped : g_steal_pointer (&kernel);
}

/* A section's end counts as part of it, since _etext lies there. */
static guint
find_code_section (const Table *self, guint64 address)
{
  for (guint i = self->sections->len; i-- > 0;) {
    const Elf64_Shdr *section = &g_array_index (self->sections, Elf64_Shdr, i);

    if ((section->sh_flags & SHF_EXECINSTR) && address - section->sh_addr <= section->sh_size)
      return i;
  }
  return SHN_ABS;
}

static gboolean
add_symbol (gpointer data, guint64 address, char type, const char *name, const char *module)
{
  Table *self = data;
  const gboolean is_weak = g_ascii_tolower (type) == 'w';
  const guint section = find_code_section (self, address);
  const gboolean is_function =
      section != SHN_ABS && kp_kernel_name_rank (type, name) != KP_RANK_NO_FUNCTION;
  const guint binding = is_weak ? STB_WEAK : g_ascii_isupper (type) ? STB_GLOBAL : STB_LOCAL;
  const Elf64_Sym symbol = {
    .st_name = self->names->len,
    .st_info = ELF64_ST_INFO (binding, is_function ? STT_FUNC : STT_NOTYPE),
    .st_shndx = section,
    .st_value = address,
  };

  if (!kp_kernel_name_is_label (name)) {
    g_array_append_val (self->symbols, symbol);
    kp_encode_string (self->names, name);
  }
  return self->names->len <= MAX_NAMES_SIZE;
}

/* kallsyms has no sizes, so a function reaches to the next symbol or to the end of its section. */
static void
measure_functions (Table *self)
{
  guint64 start = G_MAXUINT64, next_start = G_MAXUINT64;

  for (guint i = self->symbols->len; i-- > 0;) {
    Elf64_Sym *symbol = &g_array_index (self->symbols, Elf64_Sym, i);

    if (symbol->st_value != start)
      next_start = start;
    start = symbol->st_value;
    if (ELF64_ST_TYPE (symbol->st_info) == STT_FUNC) {
      const Elf64_Shdr *section = &g_array_index (self->sections, Elf64_Shdr, symbol->st_shndx);

      symbol->st_size = MIN (next_start, section->sh_addr + section->sh_size) - start;
    }
  }
}

/* Returns: the offset of the copy, which is aligned for any ELF structure. */
static guint64
append (GByteArray *binary, const void *data, gsize size)
{
  static const guint8 zeros[sizeof (Elf64_Addr)];

  g_byte_array_append (binary, zeros, -binary->len % sizeof zeros);
  return g_byte_array_append (binary, data, size)->len - size;
}

/* Adds two sections to a copy of @file, and points its header at the longer list of sections. */
static GBytes *
write_binary (Table *self, KpCursor file, Elf64_Ehdr header)
{
  GByteArray *binary = g_byte_array_append (g_byte_array_new (), file.data, file.size);
  const Elf64_Shdr names = {
    .sh_type = SHT_STRTAB,
    .sh_offset = append (binary, self->names->data, self->names->len),
    .sh_size = self->names->len,
  };
  const Elf64_Shdr symbols = {
    .sh_type = SHT_SYMTAB,
    .sh_offset = append (binary, self->symbols->data, self->symbols->len * sizeof (Elf64_Sym)),
    .sh_size = self->symbols->len * sizeof (Elf64_Sym),
    .sh_link = self->sections->len,
    .sh_entsize = sizeof (Elf64_Sym),
  };

  g_array_append_val (self->sections, names);
  g_array_append_val (self->sections, symbols);
  header.e_shnum = self->sections->len;
  header.e_shoff = append (binary, self->sections->data, header.e_shnum * sizeof (Elf64_Shdr));
  memcpy (binary->data, &header, sizeof header);
  return g_byte_array_free_to_bytes (binary);
}

static gboolean
list_sections (const KpElfFile *file, GArray *sections)
{
  Elf64_Shdr header = { 0 };
  const char *name;

  g_array_append_val (sections, header);
  for (Elf_Scn *section = NULL;
       (section = kp_elf_file_next_section (file, section, &header, &name)) != NULL;)
    if (g_array_append_val (sections, header)->len > MAX_SECTIONS)
      return FALSE;
  return TRUE;
}

KpElfFile *
kp_vmlinuz_restore_symbols (const KpElfFile *stripped)
{
  const Elf64_Ehdr *header = kp_elf_file_get_header (stripped);
  const KpCursor file = kp_cursor_for_bytes (kp_elf_file_get_binary (stripped));
  g_autoptr (GArray) sections = g_array_new (FALSE, FALSE, sizeof (Elf64_Shdr));
  g_autoptr (GArray) symbols = g_array_new (FALSE, TRUE, sizeof (Elf64_Sym));
  g_autoptr (GByteArray) names = g_byte_array_new ();
  g_autoptr (KpSymbolTables) kallsyms = NULL;
  g_autoptr (GBytes) binary = NULL;
  Table table = { sections, symbols, names };
  guint64 listed_start;
  Elf64_Shdr text;

  if (header->e_ident[EI_DATA] != ELFDATA2LSB || header->e_ident[EI_CLASS] != ELFCLASS64 ||
      file.size > MAX_BINARY_SIZE || !list_sections (stripped, sections) ||
      !kp_elf_file_find_section (stripped, ".text", &text) ||
      (kallsyms = kp_symbol_tables_search_file (file)) == NULL ||
      !kp_symbol_tables_find (kallsyms, "_text", &listed_start))
    return NULL;
  kp_symbol_tables_move (kallsyms, text.sh_addr - listed_start);

  /* ELF reserves the first symbol and the first name. */
  g_array_set_size (symbols, 1);
  kp_encode_string (names, "");
  if (!kp_symbol_tables_foreach (kallsyms, add_symbol, &table))
    return NULL;
  measure_functions (&table);
  binary = write_binary (&table, file, *header);
  return kp_elf_file_new (binary);
}
