#include "kvm/reader/program/paged-elf.h"

#include "kvm/wire/abi.h"
#include "src/symbols/build-id.h"

#define MAX_PROGRAM_HEADERS 64
#define MAX_NOTES_SIZE 1024

/* Returns: the bytes from @offset to the end of their page, valid until the next read. */
static KpCursor
peek (const KpPagedElf *self, guint64 offset)
{
  const guint64 skipped = offset % KP_PAGE_SIZE;
  const guint8 *page =
      offset < self->size ? self->get_page (self->data, offset / KP_PAGE_SIZE) : NULL;

  if (page == NULL)
    return kp_cursor ("", 0);
  return kp_cursor (page + skipped, MIN (KP_PAGE_SIZE - skipped, self->size - offset));
}

static gsize
copy (const KpPagedElf *self, guint64 offset, guint8 *buffer, gsize size)
{
  gsize done = 0;

  while (done < size) {
    const KpCursor bytes = peek (self, offset + done);
    const gsize step = MIN (bytes.size, size - done);

    if (step == 0)
      break;
    memcpy (buffer + done, bytes.data, step);
    done += step;
  }
  return done;
}

gboolean
kp_paged_elf_read_file (const KpPagedElf *self, guint64 offset, void *buffer, gsize size)
{
  return copy (self, offset, buffer, size) == size;
}

static gboolean
is_x86_64_program (const Elf64_Ehdr *header)
{
  return memcmp (header->e_ident, ELFMAG, SELFMAG) == 0 &&
         header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
         header->e_machine == EM_X86_64 && header->e_phentsize == sizeof (Elf64_Phdr) &&
         header->e_phnum > 0 && header->e_phnum <= MAX_PROGRAM_HEADERS;
}

static void
add_loaded_segment (KpPagedElf *self, KpSegment segment)
{
  const KpSegment *last = self->n_segments > 0 ? &self->segments[self->n_segments - 1] : NULL;

  if (self->n_segments < KP_PAGED_ELF_MAX_SEGMENTS &&
      (last == NULL || segment.address >= last->address + last->size))
    self->segments[self->n_segments++] = segment;
}

static void
read_notes (KpPagedElf *self, KpSegment segment)
{
  static const char go_note[] = "\4\0\0\0Go\0"; /* Its type and its owner. */
  guint8 notes[MAX_NOTES_SIZE];
  const gsize size = copy (self, segment.offset, notes, MIN (segment.size, sizeof notes));

  if (self->build_id == NULL)
    self->build_id = kp_build_id_from_notes (notes, size);
  if (memmem (notes, size, go_note, sizeof go_note) != NULL)
    self->is_go = TRUE;
}

static void
add_segment (KpPagedElf *self, const Elf64_Phdr *header)
{
  KpSegment segment = { header->p_vaddr, header->p_offset, .flags = header->p_flags };

  if (segment.offset < self->size)
    segment.size = MIN (header->p_filesz, self->size - segment.offset);
  if (segment.size == 0 || segment.size > G_MAXUINT64 - segment.address)
    return;

  if (header->p_type == PT_LOAD)
    add_loaded_segment (self, segment);
  else if (header->p_type == PT_DYNAMIC)
    self->dynamic = segment;
  else if (header->p_type == PT_GNU_EH_FRAME)
    self->unwind_index = segment;
  else if (header->p_type == PT_NOTE)
    read_notes (self, segment);
}

static gboolean
read_header (KpPagedElf *self)
{
  Elf64_Phdr segments[MAX_PROGRAM_HEADERS] = { 0 };
  Elf64_Ehdr header;

  if (!kp_paged_elf_read_file (self, 0, &header, sizeof header) || !is_x86_64_program (&header) ||
      !kp_paged_elf_read_file (self, header.e_phoff, segments, header.e_phnum * sizeof *segments))
    return FALSE;

  self->header = header;
  /* Go's note can be left out, but only Go's linker puts the two tables side by side. */
  self->is_go = header.e_shoff == header.e_phoff + header.e_phnum * sizeof *segments;
  for (guint i = 0; i < header.e_phnum; i++)
    add_segment (self, &segments[i]);
  return TRUE;
}

KpPagedElf *
kp_paged_elf_new (KpGetPage get_page, gpointer data, guint64 size)
{
  KpPagedElf *self = g_new (KpPagedElf, 1);

  *self = (KpPagedElf){ get_page, data, size };
  self->has_header = read_header (self);
  if (!self->has_header)
    add_loaded_segment (self, (KpSegment){ .size = size, .flags = PF_R | PF_X });
  return self;
}

void
kp_paged_elf_free (KpPagedElf *self)
{
  if (self == NULL)
    return;
  g_free (self->build_id);
  g_free (self);
}

const KpSegment *
kp_paged_elf_find_segment (const KpPagedElf *self, guint64 address, guint32 flags)
{
  for (guint i = 0; i < self->n_segments; i++) {
    const KpSegment *segment = &self->segments[i];

    if (address - segment->address < segment->size && (segment->flags & flags) == flags)
      return segment;
  }
  return NULL;
}

KpSegment
kp_paged_elf_locate (const KpPagedElf *self, guint64 address)
{
  const KpSegment *segment = kp_paged_elf_find_segment (self, address, 0);
  guint64 skipped;

  if (segment == NULL)
    return (KpSegment){ 0 };
  skipped = address - segment->address;
  return (KpSegment){ address, segment->offset + skipped, segment->size - skipped, segment->flags };
}

gsize
kp_paged_elf_read_some (const KpPagedElf *self, guint64 address, void *buffer, gsize size)
{
  const KpSegment rest = kp_paged_elf_locate (self, address);

  return copy (self, rest.offset, buffer, MIN (size, rest.size));
}

gboolean
kp_paged_elf_read (const KpPagedElf *self, guint64 address, void *buffer, gsize size)
{
  return kp_paged_elf_read_some (self, address, buffer, size) == size;
}

char *
kp_paged_elf_read_name (const KpPagedElf *self, const KpSegment *strings, guint64 index)
{
  const guint64 offset = strings->offset + index;
  char name[KP_PAGED_ELF_MAX_NAME_LENGTH + 1];
  gsize room, size;

  if (index >= strings->size)
    return NULL;
  room = MIN (sizeof name, strings->size - index);
  /* The next page is fetched only for a name that reaches it. */
  size = copy (self, offset, (guint8 *) name, MIN (room, KP_PAGE_SIZE - offset % KP_PAGE_SIZE));
  if (size > 0 && memchr (name, '\0', size) == NULL)
    size += copy (self, offset + size, (guint8 *) name + size, room - size);
  return size > 0 && name[0] != '\0' && memchr (name, '\0', size) != NULL ? g_strdup (name) : NULL;
}
