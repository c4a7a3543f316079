#include "src/symbols/elf-file.h"

#include "src/base/decompress.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/symbols/build-id.h"

/* A program has a handful. Beyond this many, they aren't searched. */
#define MAX_CODE_SECTIONS 64

#define HUGE_PAGE_SIZE (2 << 20)

struct _KpElfFile {
  GBytes *binary;
  Elf *elf;
  GElf_Ehdr header;
  size_t names_section;
  GArray *segments;     /* Of GElf_Phdr. */
  GArray *code;         /* Of GElf_Shdr. */
  GSList *replacements; /* Of GBytes. */
  char *build_id;
  guint64 written_at;
};

static KpCursor
slice (const KpElfFile *self, guint64 offset, guint64 size)
{
  KpCursor file = kp_cursor_for_bytes (self->binary), bytes;

  if (kp_cursor_seek (&file, offset, NULL) && kp_cursor_read_slice (&file, size, &bytes, NULL))
    return bytes;
  return kp_cursor ("", 0);
}

static void
search_notes (KpElfFile *self, KpCursor notes)
{
  if (self->build_id == NULL)
    self->build_id = kp_build_id_from_notes (notes.data, notes.size);
}

/* A debug file's segments are stale, and a file that was stripped bare has no sections. */
static void
find_build_id (KpElfFile *self)
{
  GElf_Shdr header;
  const char *name;

  for (Elf_Scn *section = NULL;
       (section = kp_elf_file_next_section (self, section, &header, &name)) != NULL;)
    if (header.sh_type == SHT_NOTE)
      search_notes (self, kp_elf_file_read_section (self, &header));
  for (guint i = 0; i < self->segments->len; i++) {
    const GElf_Phdr *segment = &g_array_index (self->segments, GElf_Phdr, i);

    if (segment->p_type == PT_NOTE)
      search_notes (self, slice (self, segment->p_offset, segment->p_filesz));
  }
}

static void
list_code (KpElfFile *self)
{
  GElf_Shdr header;
  const char *name;

  for (Elf_Scn *section = NULL;
       self->code->len < MAX_CODE_SECTIONS &&
       (section = kp_elf_file_next_section (self, section, &header, &name)) != NULL;)
    if (header.sh_flags & SHF_EXECINSTR)
      g_array_append_val (self->code, header);
}

KpElfFile *
kp_elf_file_new (GBytes *binary)
{
  g_autoptr (KpElfFile) self = g_atomic_rc_box_new0 (KpElfFile);
  GElf_Phdr segment;

  self->segments = g_array_new (FALSE, FALSE, sizeof (GElf_Phdr));
  self->code = g_array_new (FALSE, FALSE, sizeof (GElf_Shdr));
  self->binary = kp_decompress (binary, KP_FILE_MAX_SIZE, NULL);
  if (self->binary == NULL)
    return NULL;
  elf_version (EV_CURRENT);
  self->elf =
      elf_memory ((char *) g_bytes_get_data (self->binary, NULL), g_bytes_get_size (self->binary));
  if (gelf_getehdr (self->elf, &self->header) == NULL)
    return NULL;

  elf_getshdrstrndx (self->elf, &self->names_section);
  for (int i = 0; gelf_getphdr (self->elf, i, &segment) != NULL; i++)
    g_array_append_val (self->segments, segment);
  find_build_id (self);
  list_code (self);
  return g_steal_pointer (&self);
}

KpElfFile *
kp_elf_file_new_for_fd (int fd)
{
  g_autoptr (GBytes) binary = kp_file_map (fd, TRUE);
  KpElfFile *self = binary != NULL ? kp_elf_file_new (binary) : NULL;

  if (self != NULL)
    self->written_at = kp_file_get_written_at (fd);
  return self;
}

KpElfFile *
kp_elf_file_new_for_path (const char *path)
{
  kp_autofd int fd = kp_file_open_regular (path, NULL);

  return fd >= 0 ? kp_elf_file_new_for_fd (fd) : NULL;
}

KpElfFile *
kp_elf_file_new_if_built_as (const char *path, const char *build_id)
{
  g_autoptr (KpElfFile) self = kp_elf_file_new_for_path (path);

  return self != NULL && kp_build_ids_match (self->build_id, build_id) ? g_steal_pointer (&self)
                                                                       : NULL;
}

static void
clear (gpointer data)
{
  KpElfFile *self = data;

  elf_end (self->elf);
  g_array_unref (self->segments);
  g_array_unref (self->code);
  g_clear_pointer (&self->binary, g_bytes_unref);
  g_slist_free_full (self->replacements, (GDestroyNotify) g_bytes_unref);
  g_free (self->build_id);
}

KpElfFile *
kp_elf_file_ref (KpElfFile *self)
{
  return g_atomic_rc_box_acquire (self);
}

void
kp_elf_file_unref (KpElfFile *self)
{
  if (self != NULL)
    g_atomic_rc_box_release_full (self, clear);
}

Elf *
kp_elf_file_get_elf (const KpElfFile *self)
{
  return self->elf;
}

const GElf_Ehdr *
kp_elf_file_get_header (const KpElfFile *self)
{
  return &self->header;
}

GBytes *
kp_elf_file_get_binary (const KpElfFile *self)
{
  return self->binary;
}

const char *
kp_elf_file_get_build_id (const KpElfFile *self)
{
  return self->build_id;
}

guint64
kp_elf_file_get_written_at (const KpElfFile *self)
{
  return self->written_at;
}

gboolean
kp_elf_file_place_code (const KpElfFile *self, guint64 file_offset, guint64 *address)
{
  /* lld and mold pack segments into shared pages, each with a shift of its own, so only the
   * segment that holds this very byte tells its address. */
  for (guint i = 0; i < self->segments->len; i++) {
    const GElf_Phdr *segment = &g_array_index (self->segments, GElf_Phdr, i);

    if (segment->p_type == PT_LOAD && file_offset - segment->p_offset < segment->p_filesz) {
      *address = segment->p_vaddr + (file_offset - segment->p_offset);
      return TRUE;
    }
  }
  return FALSE;
}

static guint64
round_up (guint64 value, guint64 page_size)
{
  return (value + page_size - 1) / page_size * page_size;
}

static guint64
find_last_address (const KpElfFile *self)
{
  guint64 last = 0;

  for (guint i = 0; i < self->segments->len; i++) {
    const GElf_Phdr *segment = &g_array_index (self->segments, GElf_Phdr, i);

    if (segment->p_type == PT_LOAD)
      last = MAX (last, segment->p_vaddr + segment->p_memsz);
  }
  return last;
}

/* A loader maps a segment whole. It maps the first one over the room of them all, and code that is
 * later moved to huge pages or patched is split. */
static gboolean
could_be_segment (const KpElfFile *self, const GElf_Phdr *segment, guint64 page_size,
                  guint64 file_offset, guint64 start, guint64 end)
{
  const guint64 from = segment->p_offset / page_size * page_size;
  const guint64 to = round_up (segment->p_offset + segment->p_filesz, page_size);
  const guint64 room =
      round_up (find_last_address (self), page_size) - segment->p_vaddr / page_size * page_size;
  const guint64 end_offset = file_offset + (end - start);

  if (file_offset != from)
    return from < file_offset && end_offset <= to;
  return end_offset == to || end - start == room || (end_offset < to && end % HUGE_PAGE_SIZE == 0);
}

gboolean
kp_elf_file_could_be_mapped (const KpElfFile *self, guint64 file_offset, guint64 start, guint64 end)
{
  static const guint64 page_sizes[] = { 4 << 10, 16 << 10, 64 << 10 };

  for (guint i = 0; i < MIN (self->segments->len, MAX_CODE_SECTIONS); i++) {
    const GElf_Phdr *segment = &g_array_index (self->segments, GElf_Phdr, i);

    for (gsize j = 0; j < G_N_ELEMENTS (page_sizes); j++)
      if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
          could_be_segment (self, segment, page_sizes[j], file_offset, start, end))
        return TRUE;
  }
  return FALSE;
}

gboolean
kp_elf_file_has_code_at (const KpElfFile *self, guint64 address)
{
  for (guint i = 0; i < self->code->len; i++) {
    const GElf_Shdr *section = &g_array_index (self->code, GElf_Shdr, i);

    if (address - section->sh_addr < section->sh_size)
      return TRUE;
  }
  return self->code->len == 0 || self->code->len == MAX_CODE_SECTIONS;
}

static KpCursor
get_section_bytes (const KpElfFile *self, guint64 address)
{
  GElf_Shdr header;
  const char *name;

  for (Elf_Scn *section = NULL;
       (section = kp_elf_file_next_section (self, section, &header, &name)) != NULL;) {
    const guint64 skipped = address - header.sh_addr;

    if ((header.sh_flags & SHF_ALLOC) && header.sh_type != SHT_NOBITS && skipped < header.sh_size)
      return slice (self, header.sh_offset + skipped, header.sh_size - skipped);
  }
  return kp_cursor ("", 0);
}

KpCursor
kp_elf_file_get_bytes (const KpElfFile *self, guint64 address)
{
  for (guint i = 0; i < self->segments->len; i++) {
    const GElf_Phdr *segment = &g_array_index (self->segments, GElf_Phdr, i);
    const guint64 skipped = address - segment->p_vaddr;

    if (segment->p_type == PT_LOAD && skipped < segment->p_filesz)
      return slice (self, segment->p_offset + skipped, segment->p_filesz - skipped);
  }
  return self->header.e_type == ET_REL ? get_section_bytes (self, address) : kp_cursor ("", 0);
}

gboolean
kp_elf_file_find_segment (const KpElfFile *self, guint type, guint64 *address)
{
  for (guint i = 0; i < self->segments->len; i++) {
    const GElf_Phdr *segment = &g_array_index (self->segments, GElf_Phdr, i);

    if (segment->p_type == type) {
      *address = segment->p_vaddr;
      return TRUE;
    }
  }
  return FALSE;
}

Elf_Scn *
kp_elf_file_next_section (const KpElfFile *self, Elf_Scn *section, GElf_Shdr *header,
                          const char **name)
{
  section = elf_nextscn (self->elf, section);
  if (gelf_getshdr (section, header) == NULL)
    return NULL;
  *name = elf_strptr (self->elf, self->names_section, header->sh_name);
  if (*name == NULL)
    *name = "";
  return section;
}

gboolean
kp_elf_file_find_section (const KpElfFile *self, const char *name, GElf_Shdr *header)
{
  const char *found;

  for (Elf_Scn *section = NULL;
       (section = kp_elf_file_next_section (self, section, header, &found)) != NULL;)
    if (g_str_equal (found, name))
      return TRUE;
  return FALSE;
}

KpCursor
kp_elf_file_read_section (const KpElfFile *self, const GElf_Shdr *header)
{
  return slice (self, header->sh_offset, header->sh_type != SHT_NOBITS ? header->sh_size : 0);
}

void
kp_elf_section_set_bytes (Elf_Scn *section, KpCursor bytes)
{
  /* libdw asks for one or the other, depending on its release. */
  Elf_Data *forms[] = { elf_getdata (section, NULL), elf_rawdata (section, NULL) };

  for (gsize i = 0; i < G_N_ELEMENTS (forms) && forms[i] != NULL; i++) {
    forms[i]->d_buf = (void *) bytes.data;
    forms[i]->d_size = bytes.size;
    forms[i]->d_type = ELF_T_BYTE;
  }
}

void
kp_elf_file_replace_section (KpElfFile *self, Elf_Scn *section, GBytes *contents)
{
  self->replacements = g_slist_prepend (self->replacements, g_bytes_ref (contents));
  kp_elf_section_set_bytes (section, kp_cursor_for_bytes (contents));
}
