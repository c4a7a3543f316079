#include "src/symbols/dwarf-sections.h"

#include <zstd.h>

#include "src/base/file.h"

/* ELFCOMPRESS_ZSTD, which glibc has had only since 2.37. */
#define COMPRESSED_WITH_ZSTD 2

struct _KpDwarfView {
  GByteArray *headers; /* An ELF file whose sections are empty. */
  Elf *elf;
  Dwarf *dwarf;
};

/* Returns: (nullable): what follows the prefix that marks a DWARF section. */
static const char *
get_stem (const char *name)
{
  return g_str_has_prefix (name, ".debug_") || g_str_has_prefix (name, ".zdebug_")
             ? strchr (name, '_')
             : NULL;
}

static gboolean
unpack_zstd (KpElfFile *file, Elf_Scn *section, GElf_Shdr header, guint64 size)
{
  KpCursor packed = kp_elf_file_read_section (file, &header);
  g_autoptr (GBytes) contents = size <= KP_FILE_MAX_SIZE ? kp_file_map_zeros (size) : NULL;

  if (contents == NULL ||
      !kp_cursor_skip (&packed, gelf_fsize (kp_elf_file_get_elf (file), ELF_T_CHDR, 1, EV_CURRENT),
                       NULL) ||
      ZSTD_decompress ((void *) g_bytes_get_data (contents, NULL), size,
                       packed.data + packed.offset, kp_cursor_remaining (&packed)) != size)
    return FALSE;
  kp_elf_file_replace_section (file, section, contents);
  header.sh_flags &= ~(GElf_Xword) SHF_COMPRESSED;
  return gelf_update_shdr (section, &header) != 0;
}

static gboolean
unpack (KpElfFile *file, Elf_Scn *section, const GElf_Shdr *header, const char *name)
{
  GElf_Chdr compression;

  /* This older form has no flag, so a failure may only mean that it is unpacked already. */
  if (g_str_has_prefix (name, ".zdebug_"))
    elf_compress_gnu (section, 0, 0);
  if (!(header->sh_flags & SHF_COMPRESSED) || header->sh_type == SHT_NOBITS)
    return TRUE;
  if (gelf_getchdr (section, &compression) == NULL)
    return FALSE;
  return compression.ch_type == COMPRESSED_WITH_ZSTD
             ? unpack_zstd (file, section, *header, compression.ch_size)
             : elf_compress (section, 0, 0) >= 0;
}

gboolean
kp_dwarf_sections_unpack (KpElfFile *file)
{
  GElf_Shdr header;
  const char *name;

  for (Elf_Scn *section = NULL;
       (section = kp_elf_file_next_section (file, section, &header, &name)) != NULL;)
    if (get_stem (name) != NULL && !unpack (file, section, &header, name))
      return FALSE;
  return TRUE;
}

KpCursor
kp_dwarf_sections_read (KpElfFile *file, const char *name, guint index)
{
  const Elf_Data *data = NULL;
  Elf_Scn *section = NULL;
  GElf_Shdr header;
  const char *found;

  while ((section = kp_elf_file_next_section (file, section, &header, &found)) != NULL)
    if (g_strcmp0 (get_stem (found), get_stem (name)) == 0 && index-- == 0)
      break;
  if (section != NULL && unpack (file, section, &header, found))
    data = elf_getdata (section, NULL);
  return data != NULL && data->d_buf != NULL ? kp_cursor (data->d_buf, data->d_size)
                                             : kp_cursor ("", 0);
}

/* The null section comes first, then @sections, and then the table of their names. */
static GByteArray *
write_headers (guint machine, const KpDwarfSection *sections, guint n_sections)
{
  const Elf64_Ehdr file = {
    .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
    .e_machine = machine,
    .e_version = EV_CURRENT,
    .e_shoff = sizeof (Elf64_Ehdr),
    .e_shentsize = sizeof (Elf64_Shdr),
    .e_shnum = n_sections + 2,
    .e_shstrndx = n_sections + 1,
  };
  g_autoptr (GString) names = g_string_new_len ("", 1);
  GByteArray *out = g_byte_array_new ();
  Elf64_Shdr header = { 0 };

  g_byte_array_append (out, (const guint8 *) &file, sizeof file);
  g_byte_array_append (out, (const guint8 *) &header, sizeof header);
  for (guint i = 0; i < n_sections; i++) {
    header = (Elf64_Shdr){ .sh_name = names->len, .sh_type = SHT_PROGBITS };
    g_byte_array_append (out, (const guint8 *) &header, sizeof header);
    g_string_append_len (names, sections[i].name, (gssize) strlen (sections[i].name) + 1);
  }
  header = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
                         .sh_offset = out->len + sizeof header,
                         .sh_size = names->len };
  g_byte_array_append (out, (const guint8 *) &header, sizeof header);
  return g_byte_array_append (out, (const guint8 *) names->str, names->len);
}

KpDwarfView *
kp_dwarf_view_new (const KpElfFile *like, const KpDwarfSection *sections, guint n_sections)
{
  g_autoptr (KpDwarfView) self = g_new0 (KpDwarfView, 1);

  self->headers = write_headers (kp_elf_file_get_header (like)->e_machine, sections, n_sections);
  self->elf = elf_memory ((char *) self->headers->data, self->headers->len);
  for (guint i = 0; i < n_sections; i++)
    kp_elf_section_set_bytes (elf_getscn (self->elf, i + 1), sections[i].bytes);
  self->dwarf = dwarf_begin_elf (self->elf, DWARF_C_READ, NULL);
  return self->dwarf != NULL ? g_steal_pointer (&self) : NULL;
}

void
kp_dwarf_view_free (KpDwarfView *self)
{
  if (self == NULL)
    return;
  dwarf_end (self->dwarf);
  elf_end (self->elf);
  g_byte_array_unref (self->headers);
  g_free (self);
}

Dwarf *
kp_dwarf_view_get_dwarf (const KpDwarfView *self)
{
  return self->dwarf;
}
