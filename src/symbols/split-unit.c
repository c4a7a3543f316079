#include "src/symbols/split-unit.h"

#include <dwarf.h>

#include "src/symbols/dwarf-sections.h"

typedef enum {
  PART_INFO,
  PART_ABBREVIATIONS,
  PART_STRING_OFFSETS,
  PART_RANGE_LISTS,
  PART_STRINGS,
  PART_ADDRESSES, /* This one comes from the program. */
  N_PARTS,
} Part;

/* The columns are DWARF 5's DW_SECT_ numbers, which older elfutils lack. */
static const struct {
  const char *name;
  guint32 column; /* Its number in a .dwp file's index; 0 if all units share it. */
} part_kinds[N_PARTS] = {
  [PART_INFO] = { ".debug_info.dwo", 1 },
  [PART_ABBREVIATIONS] = { ".debug_abbrev.dwo", 3 },
  [PART_STRING_OFFSETS] = { ".debug_str_offsets.dwo", 6 },
  [PART_RANGE_LISTS] = { ".debug_rnglists.dwo", 8 },
  [PART_STRINGS] = { ".debug_str.dwo" },
  [PART_ADDRESSES] = { ".debug_addr.dwo" },
};

/* With -fdebug-types-section, gcc gives each type a section of that name, before the unit's own. */
#define MAX_INFO_SECTIONS 4096

struct _KpSplitUnit {
  KpElfFile *file;
  KpDwarfSection parts[N_PARTS];
  KpDwarfView *view;
  Dwarf_Die die;
  Dwarf_Half version;
  guint8 address_size;
  guint8 offset_size;
  Dwarf_Addr base;
  KpCursor old_ranges; /* DWARF 4 keeps the lists of ranges in the program. */
};

/* DWARF 5 took these attributes over from GNU's extension of DWARF 4. */
static Dwarf_Attribute *
find_either (Dwarf_Die *die, guint name, guint gnu_name, Dwarf_Attribute *attribute)
{
  return dwarf_attr (die, dwarf_hasattr (die, name) ? name : gnu_name, attribute);
}

const char *
kp_skeleton_get_file_name (Dwarf_Die *unit)
{
  Dwarf_Attribute attribute;

  return dwarf_formstring (find_either (unit, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &attribute));
}

static gboolean
read_entry (KpCursor table, guint64 index, gsize size, guint64 *value)
{
  *value = 0;
  return index <= G_MAXUINT32 && kp_cursor_skip (&table, index * size, NULL) &&
         kp_cursor_read_copy (&table, value, size, NULL);
}

static gboolean
narrow (KpCursor *bytes, guint64 offset, guint64 size)
{
  KpCursor whole = *bytes;

  return kp_cursor_seek (&whole, offset, NULL) && kp_cursor_read_slice (&whole, size, bytes, NULL);
}

/* Returns: the row, from 1, that the index has for @id; 0 if it has none. */
static guint64
find_row (KpCursor ids, KpCursor rows, guint64 id)
{
  guint64 found, row = 0;

  for (guint64 slot = 0; row == 0 && kp_cursor_read_u64 (&ids, &found, NULL); slot++)
    if (found == id)
      read_entry (rows, slot, sizeof (guint32), &row);
  return row;
}

/* Cuts a .dwp file's sections down to what the unit @id brought to them. */
static gboolean
narrow_to_unit (KpSplitUnit *self, KpCursor index, guint64 id)
{
  struct {
    guint32 version, n_columns, n_rows, n_slots;
  } header;
  KpCursor ids, rows, columns;
  guint32 column;
  guint64 row;

  if (!kp_cursor_read_copy (&index, &header, sizeof header, NULL) ||
      !kp_cursor_read_slice (&index, header.n_slots * sizeof (guint64), &ids, NULL) ||
      !kp_cursor_read_slice (&index, header.n_slots * sizeof (guint32), &rows, NULL) ||
      !kp_cursor_read_slice (&index, header.n_columns * sizeof (guint32), &columns, NULL))
    return FALSE;
  row = find_row (ids, rows, id);
  if (row == 0 || row > header.n_rows)
    return FALSE;

  /* A table of offsets follows, and then one of sizes. */
  for (guint64 cell = (row - 1) * header.n_columns; kp_cursor_read_u32 (&columns, &column, NULL);
       cell++) {
    guint64 offset, size;

    if (!read_entry (index, cell, sizeof (guint32), &offset) ||
        !read_entry (index, cell + (guint64) header.n_rows * header.n_columns, sizeof (guint32),
                     &size))
      return FALSE;
    /* In DWARF 4 the column of range lists is that of macros, and there is no such section. */
    for (Part part = 0; part_kinds[part].column != 0; part++)
      if (part_kinds[part].column == column && self->parts[part].bytes.size > 0 &&
          !narrow (&self->parts[part].bytes, offset, size))
        return FALSE;
  }
  return TRUE;
}

/* Returns: @program's section @name, from the offset that @base gives, which may be NULL. */
static KpCursor
read_from_base (KpElfFile *program, const char *name, Dwarf_Attribute *base)
{
  KpCursor bytes = kp_dwarf_sections_read (program, name, 0);
  Dwarf_Word offset = 0;

  dwarf_formudata (base, &offset);
  return narrow (&bytes, offset, bytes.size - offset) ? bytes : kp_cursor ("", 0);
}

static void
borrow_from_program (KpSplitUnit *self, KpElfFile *program, Dwarf_Die *skeleton)
{
  Dwarf_Attribute base;

  self->parts[PART_ADDRESSES].bytes = read_from_base (
      program, ".debug_addr", find_either (skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base, &base));
  self->old_ranges = read_from_base (program, ".debug_ranges",
                                     dwarf_attr (skeleton, DW_AT_GNU_ranges_base, &base));
  dwarf_lowpc (skeleton, &self->base);
}

static gboolean
open_unit (KpSplitUnit *self, guint64 id)
{
  g_autoptr (KpDwarfView) view = kp_dwarf_view_new (self->file, self->parts, N_PARTS);
  guint64 found;
  guint8 type;

  for (Dwarf_CU *unit = NULL;
       view != NULL && dwarf_get_units (kp_dwarf_view_get_dwarf (view), unit, &unit, &self->version,
                                        &type, &self->die, NULL) == 0;) {
    if (type == DW_UT_split_compile &&
        dwarf_cu_info (unit, NULL, NULL, NULL, NULL, &found, &self->address_size,
                       &self->offset_size) == 0 &&
        found == id) {
      self->view = g_steal_pointer (&view);
      return TRUE;
    }
  }
  return FALSE;
}

KpSplitUnit *
kp_split_unit_new (KpElfFile *program, Dwarf_Die *skeleton, KpElfFile *file)
{
  const KpCursor index = kp_dwarf_sections_read (file, ".debug_cu_index", 0);
  g_autoptr (KpSplitUnit) self = g_new0 (KpSplitUnit, 1);
  KpCursor *info = &self->parts[PART_INFO].bytes;
  guint64 id = 0;

  self->file = kp_elf_file_ref (file);
  for (Part part = 0; part < N_PARTS; part++)
    self->parts[part] = (KpDwarfSection){ part_kinds[part].name,
                                          kp_dwarf_sections_read (file, part_kinds[part].name, 0) };
  borrow_from_program (self, program, skeleton);
  dwarf_cu_info (skeleton->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
  if (index.size > 0)
    return narrow_to_unit (self, index, id) && open_unit (self, id) ? g_steal_pointer (&self)
                                                                    : NULL;

  for (guint next = 1; info->size > 0 && next <= MAX_INFO_SECTIONS; next++) {
    if (open_unit (self, id))
      return g_steal_pointer (&self);
    *info = kp_dwarf_sections_read (file, part_kinds[PART_INFO].name, next);
  }
  return NULL;
}

void
kp_split_unit_free (KpSplitUnit *self)
{
  if (self == NULL)
    return;
  kp_dwarf_view_free (self->view);
  kp_elf_file_unref (self->file);
  g_free (self);
}

Dwarf_Die *
kp_split_unit_get_die (KpSplitUnit *self)
{
  return &self->die;
}

/* DWARF 5 may give a list by its number in a table of offsets, which follows the header. */
static gboolean
find_numbered_list (const KpSplitUnit *self, Dwarf_Attribute *ranges, guint64 *offset)
{
  const gsize header_size = self->offset_size == sizeof (guint64) ? 20 : 12;
  KpCursor table = self->parts[PART_RANGE_LISTS].bytes;
  Dwarf_Word number;

  if (dwarf_formudata (ranges, &number) != 0 || !kp_cursor_skip (&table, header_size, NULL) ||
      !read_entry (table, number, self->offset_size, offset))
    return FALSE;
  *offset += header_size;
  return TRUE;
}

static gboolean
find_list (const KpSplitUnit *self, Dwarf_Attribute *ranges, guint64 *offset)
{
  KpCursor info = self->parts[PART_INFO].bytes;

  if (ranges->form == DW_FORM_rnglistx)
    return find_numbered_list (self, ranges, offset);
  /* libdw would look for the skeleton to read this. */
  return kp_cursor_seek (&info, ranges->valp - info.data, NULL) &&
         read_entry (info, 0, self->offset_size, offset);
}

/* A list is pairs of addresses. One that begins with all ones sets the base, and zeros end it. */
static ptrdiff_t
read_old_range (const KpSplitUnit *self, guint64 offset, Dwarf_Addr *base, Dwarf_Addr *start,
                Dwarf_Addr *end)
{
  const guint64 all_ones = self->address_size == sizeof (guint32) ? G_MAXUINT32 : G_MAXUINT64;
  KpCursor list = self->old_ranges;

  while (kp_cursor_seek (&list, offset, NULL) && read_entry (list, 0, self->address_size, start) &&
         read_entry (list, 1, self->address_size, end) && (*start != 0 || *end != 0)) {
    offset += (guint64) 2 * self->address_size;
    if (*start != all_ones) {
      *start += *base;
      *end += *base;
      return (ptrdiff_t) offset;
    }
    *base = *end;
  }
  return 0;
}

ptrdiff_t
kp_split_unit_next_range (const KpSplitUnit *self, Dwarf_Die *die, ptrdiff_t next, Dwarf_Addr *base,
                          Dwarf_Addr *start, Dwarf_Addr *end)
{
  Dwarf_Attribute ranges;
  guint64 offset = next;

  if (dwarf_attr (die, DW_AT_ranges, &ranges) == NULL)
    return dwarf_ranges (die, next, base, start, end);
  if (next == 0) {
    *base = self->base;
    if (!find_list (self, &ranges, &offset))
      return -1;
  }
  if (self->version < 5)
    return read_old_range (self, offset, base, start, end);
  /* libdw goes on from any offset that it is given, and then takes the base on trust. */
  return offset > 0 && offset < self->parts[PART_RANGE_LISTS].bytes.size
             ? dwarf_ranges (die, (ptrdiff_t) offset, base, start, end)
             : -1;
}
