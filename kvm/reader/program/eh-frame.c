#include "kvm/reader/program/eh-frame.h"

#include <stdlib.h>

#include "kvm/reader/program/eh-limits.h"
#include "kvm/reader/program/pair-table.h"
#include "src/symbols/elf-unwind-index.h"
#include "src/unwind/cfi.h"

#define MAX_CIE_SIZE 256
#define MAX_FDE_SIZE (32 << 10)

/* Pages whose numbers differ by a multiple of this push each other out. */
#define MAX_MISSING_PAGES 512

#define SECTION_NAMES "\0.eh_frame"

enum {
  DWARF_BX = 3,
  DWARF_BP = 6,
  DWARF_SP = 7,
  DWARF_RETURN_ADDRESS = 16,
};

/* The least that libdw takes for a file. */
typedef struct {
  Elf64_Ehdr header;
  Elf64_Shdr sections[3];
  char names[16];
  guint8 entries[MAX_CIE_SIZE + MAX_FDE_SIZE];
} TinyFile;

typedef struct {
  guint32 index;
  guint32 n_refusals; /* That are still to come. */
} MissingPage;

struct _KpEhFrame {
  const KpPagedElf *source;
  KpPagedElf elf; /* The same file, through get_page(). */
  MissingPage missing[MAX_MISSING_PAGES];
};

static const guint8 *
get_page (gpointer data, guint64 index)
{
  KpEhFrame *self = data;
  MissingPage *missing = &self->missing[index % MAX_MISSING_PAGES];
  const guint8 *page;

  if (missing->index == index && missing->n_refusals > 0) {
    missing->n_refusals--;
    return NULL;
  }
  page = self->source->get_page (self->source->data, index);
  if (page == NULL && index <= G_MAXUINT32)
    *missing = (MissingPage){ index, KP_EH_FRAME_RETRY_INTERVAL - 1 };
  return page;
}

KpEhFrame *
kp_eh_frame_new (const KpPagedElf *elf)
{
  KpEhFrame *self = g_new0 (KpEhFrame, 1);

  self->source = elf;
  self->elf = *elf;
  self->elf.get_page = get_page;
  self->elf.data = self;
  return self;
}

void
kp_eh_frame_free (KpEhFrame *self)
{
  g_free (self);
}

gsize
kp_eh_frame_get_weight (const KpEhFrame *self)
{
  return sizeof *self;
}

static gboolean
find_pair (const KpPagedElf *elf, guint64 address, KpPair *pair)
{
  const guint64 base = elf->unwind_index.address;
  struct {
    guint32 encodings;
    gint32 eh_frame;
    guint32 n_pairs;
  } header;

  return elf->unwind_index.size > 0 && kp_paged_elf_read (elf, base, &header, sizeof header) &&
         header.encodings == KP_UNWIND_INDEX_HEADER &&
         kp_pair_table_find (&(KpPairTable){ base + sizeof header, header.n_pairs, base }, elf,
                             address, pair);
}

gboolean
kp_eh_frame_find_function (KpEhFrame *self, guint64 address, KpAddressRange *function)
{
  KpPair pair;

  if (!find_pair (&self->elf, address, &pair))
    return FALSE;
  *function = pair.range;
  return TRUE;
}

/* Returns: the size of the CIE or FDE at @address, with its length; 0 if it can't be had. */
static gsize
read_entry (const KpPagedElf *elf, guint64 address, guint8 *buffer, gsize room)
{
  guint32 length;

  if (!kp_paged_elf_read (elf, address, &length, sizeof length) || length < sizeof (guint32) ||
      length > room - sizeof length ||
      !kp_paged_elf_read (elf, address, buffer, sizeof length + length))
    return 0;
  return sizeof length + length;
}

static void
write_headers (TinyFile *file, guint64 entries_address, gsize entries_size)
{
  file->header = (Elf64_Ehdr){
    .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
    .e_type = ET_DYN,
    .e_machine = EM_X86_64,
    .e_version = EV_CURRENT,
    .e_shoff = offsetof (TinyFile, sections),
    .e_ehsize = sizeof (Elf64_Ehdr),
    .e_shentsize = sizeof (Elf64_Shdr),
    .e_shnum = G_N_ELEMENTS (file->sections),
    .e_shstrndx = 1,
  };
  file->sections[0] = (Elf64_Shdr){ 0 };
  file->sections[1] = (Elf64_Shdr){
    .sh_type = SHT_STRTAB,
    .sh_offset = offsetof (TinyFile, names),
    .sh_size = sizeof SECTION_NAMES,
  };
  file->sections[2] = (Elf64_Shdr){
    .sh_name = 1,
    .sh_type = SHT_PROGBITS,
    .sh_addr = entries_address,
    .sh_offset = offsetof (TinyFile, entries),
    .sh_size = entries_size,
  };
  memcpy (file->names, SECTION_NAMES, sizeof SECTION_NAMES);
}

/* Puts the CIE right before the FDE, which keeps its address: its start is counted from there. */
static gboolean
make_tiny_file (const KpPagedElf *elf, guint64 fde_address, TinyFile *file)
{
  const guint64 link_address = fde_address + sizeof (guint32);
  gsize cie_size, fde_size;
  guint32 link;

  if (!kp_paged_elf_read (elf, link_address, &link, sizeof link))
    return FALSE;
  cie_size = read_entry (elf, link_address - link, file->entries, MAX_CIE_SIZE);
  fde_size = read_entry (elf, fde_address, file->entries + cie_size, MAX_FDE_SIZE);
  if (!kp_eh_is_within_limits (kp_cursor (file->entries, cie_size),
                               kp_cursor (file->entries + cie_size, fde_size)))
    return FALSE;

  link = cie_size + sizeof (guint32);
  memcpy (file->entries + link, &link, sizeof link);
  write_headers (file, fde_address - cie_size, cie_size + fde_size);
  return TRUE;
}

static KpValue
value_of_dwarf_register (guint64 number, gint32 offset)
{
  static const guint8 registers[] = { 0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15 };

  return number < G_N_ELEMENTS (registers) ? kp_value_of_register (registers[number], offset)
                                           : (KpValue){ KP_VALUE_UNKNOWN };
}

static KpValue
find_value (Dwarf_Frame *row, KpValue cfa, int number)
{
  const KpValue unchanged = value_of_dwarf_register (number, 0);
  gint32 offset = 0;

  switch (kp_cfi_locate_register (row, number, &offset)) {
  case KP_PLACE_UNDEFINED:
    /* Some releases of libdw don't know that a function preserves RBX. */
    if (number == DWARF_BX)
      return unchanged;
    break;
  case KP_PLACE_UNCHANGED:
    return unchanged;
  case KP_PLACE_MOVED:
    return value_of_dwarf_register (offset, 0);
  case KP_PLACE_SAVED:
    if (__builtin_add_overflow (cfa.offset, offset, &offset))
      break;
    /* Compilers don't note that an epilogue has popped a register. */
    return cfa.base == KP_X86_SP && offset < 0 ? unchanged
                                               : kp_value_loaded_from (cfa.base, offset);
  case KP_PLACE_COMPLEX:
    break;
  }
  return (KpValue){ KP_VALUE_UNKNOWN };
}

/* Whether the caller's RSP is kept somewhere, as in longjmp(), rather than being the CFA. */
static gboolean
switches_stacks (Dwarf_Frame *row)
{
  gint32 unused;
  const KpCfiPlace place = kp_cfi_locate_register (row, DWARF_SP, &unused);

  return place == KP_PLACE_SAVED || place == KP_PLACE_MOVED;
}

static KpTableAnswer
convert_row (Dwarf_Frame *row, KpFrameRule *rule)
{
  bool is_signal_frame = false;
  KpValue cfa, ip;
  guint64 base;
  gint32 offset;

  if (dwarf_frame_info (row, NULL, NULL, &is_signal_frame) != DWARF_RETURN_ADDRESS ||
      is_signal_frame)
    return KP_TABLE_SILENT;
  if (kp_cfi_locate_register (row, DWARF_RETURN_ADDRESS, &offset) == KP_PLACE_UNDEFINED)
    return KP_TABLE_OUTERMOST;
  if (!kp_cfi_locate_cfa (row, &base, &offset) || switches_stacks (row))
    return KP_TABLE_SILENT;

  cfa = value_of_dwarf_register (base, offset);
  ip = find_value (row, cfa, DWARF_RETURN_ADDRESS);
  if (cfa.kind == KP_VALUE_UNKNOWN || ip.kind == KP_VALUE_UNKNOWN)
    return KP_TABLE_SILENT;
  *rule =
      (KpFrameRule){ cfa, ip, find_value (row, cfa, DWARF_BP), find_value (row, cfa, DWARF_BX) };
  return KP_TABLE_RULE;
}

static KpTableAnswer
interpret (TinyFile *file, guint64 address, KpFrameRule *rule)
{
  KpTableAnswer answer = KP_TABLE_SILENT;
  Dwarf_CFI *tables;
  Dwarf_Frame *row;
  Elf *tiny;

  elf_version (EV_CURRENT);
  tiny = elf_memory ((char *) file, sizeof *file);
  tables = dwarf_getcfi_elf (tiny);
  row = kp_cfi_find_frame (tables, address);
  if (row != NULL)
    answer = convert_row (row, rule);
  free (row);
  dwarf_cfi_end (tables);
  elf_end (tiny);
  return answer;
}

KpTableAnswer
kp_eh_frame_find_rule (KpEhFrame *self, guint64 address, KpFrameRule *rule)
{
  const KpPagedElf *elf = &self->elf;
  TinyFile file;
  gint32 distance;
  KpPair pair;

  if (!find_pair (elf, address, &pair) ||
      !kp_paged_elf_read (elf, pair.value_address, &distance, sizeof distance) ||
      !make_tiny_file (elf, elf->unwind_index.address + distance, &file))
    return KP_TABLE_SILENT;
  return interpret (&file, address, rule);
}
