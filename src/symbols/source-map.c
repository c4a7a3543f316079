#include "src/symbols/source-map.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <string.h>

#include "src/base/text.h"
#include "src/symbols/dwarf-sections.h"

#define MAX_NESTING 256

/* Code that belongs to a unit or a function. */
typedef struct {
  guint64 start;
  guint64 end;
  Dwarf_Die die;
} Span;

typedef struct {
  KpSplitUnit
      *split;        /* (nullable): where its functions are described, if not in the file itself. */
  GArray *functions; /* Of Span. */
} UnitContents;

struct _KpSourceMap {
  KpElfFile *file;
  KpElfFile *shared_file;
  Dwfl *relocator; /* Owns @dwarf, if set. */
  Dwarf *dwarf;
  Dwarf *shared;
  GArray *units;
  GHashTable *contents; /* The address of a unit's DIE to its UnitContents. */
  KpSplitFiles *split_files;
  GStringChunk *paths;
  KpSourceFlaw flaw;
};

G_GNUC_PRINTF (3, 4)
static void
note_flaw (KpSourceMap *self, const char *remedy, const char *cause_format, ...)
{
  g_autofree char *cause = NULL;
  va_list args;

  if (self->flaw.cause != NULL)
    return;
  va_start (args, cause_format);
  cause = g_strdup_vprintf (cause_format, args);
  va_end (args);
  self->flaw = (KpSourceFlaw){ g_string_chunk_insert (self->paths, cause), remedy };
}

gboolean
kp_elf_file_has_dwarf (const KpElfFile *file)
{
  GElf_Shdr header;

  return (kp_elf_file_find_section (file, ".debug_info", &header) ||
          kp_elf_file_find_section (file, ".zdebug_info", &header)) &&
         header.sh_type != SHT_NOBITS;
}

static int
hand_over_elf (Dwfl_Module *module, void **file, const char *name, Dwarf_Addr base, char **path,
               Elf **elf)
{
  *elf = elf_begin (-1, ELF_C_READ, kp_elf_file_get_elf (*file)); /* Only takes a reference. */
  return -1;
}

static int
find_no_debug_file (Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                    const char *path, const char *link, GElf_Word crc, char **debug_path)
{
  return -1;
}

static int
leave_unloaded (Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                const char *section, GElf_Word index, const GElf_Shdr *header, Dwarf_Addr *address)
{
  *address = (Dwarf_Addr) -1;
  return 0;
}

/* A module's DWARF has yet to be linked, which libdwfl does. */
static Dwarf *
open_relocated (KpSourceMap *self)
{
  static const Dwfl_Callbacks callbacks = { hand_over_elf, find_no_debug_file, leave_unloaded };
  Dwfl_Module *module;
  Dwarf_Addr bias;
  void **data;

  self->relocator = dwfl_begin (&callbacks);
  module = dwfl_report_module (self->relocator, "module", 0, G_MAXUINT32);
  if (module == NULL)
    return NULL;
  dwfl_module_info (module, &data, NULL, NULL, NULL, NULL, NULL, NULL);
  *data = self->file;
  dwfl_report_end (self->relocator, NULL, NULL);
  return dwfl_module_getdwarf (module, &bias);
}

static Dwarf *
open_dwarf (KpSourceMap *self, KpElfFile *file)
{
  Dwarf *dwarf = NULL;

  if (kp_dwarf_sections_unpack (file))
    dwarf = file == self->file && kp_elf_file_get_header (file)->e_type == ET_REL
                ? open_relocated (self)
                : dwarf_begin_elf (kp_elf_file_get_elf (file), DWARF_C_READ, NULL);
  if (dwarf == NULL)
    note_flaw (self, "Install or copy its debug file again",
               "its debug sections are damaged, or are compressed with neither zlib nor zstd");
  return dwarf;
}

/* Left to itself, libdw would open whatever is at the path, and check no build ID. */
static gboolean
attach_shared (KpSourceMap *self, KpFindSharedDwarf find_shared, gpointer data)
{
  const char *path = "";
  const void *id;
  const gssize id_size = dwelf_dwarf_gnu_debugaltlink (self->dwarf, &path, &id);
  g_autofree char *build_id = id_size > 0 ? kp_text_hex (id, id_size) : NULL;
  GElf_Shdr header;

  if (kp_elf_file_find_section (self->file, ".debug_sup", &header)) {
    note_flaw (self, "Run dwz without --dwarf-5",
               "it shares entries through .debug_sup, which is not read");
    return FALSE;
  }
  if (id_size == 0)
    return TRUE;
  self->shared_file = build_id != NULL ? find_shared (data, path, build_id) : NULL;
  if (self->shared_file != NULL)
    self->shared = open_dwarf (self, self->shared_file);
  else
    note_flaw (
        self, "Install that file, or put it under --symfs",
        "dwz moved part of its debug information to %s, which is missing or of another build",
        path);
  dwarf_setalt (self->dwarf, self->shared);
  return self->shared != NULL;
}

/* As dwarf_ranges(), for a DIE of @split or, if that is NULL, of the file itself. */
static ptrdiff_t
next_range (const KpSplitUnit *split, ptrdiff_t offset, Dwarf_Addr *base, Span *span)
{
  return split != NULL
             ? kp_split_unit_next_range (split, &span->die, offset, base, &span->start, &span->end)
             : dwarf_ranges (&span->die, offset, base, &span->start, &span->end);
}

static void
add_spans (GArray *spans, const KpSplitUnit *split, Dwarf_Die *die)
{
  Span span = { .die = *die };
  Dwarf_Addr base;

  /* The linker moves code that it has discarded to address 0 or 1. */
  for (ptrdiff_t next = 0; (next = next_range (split, next, &base, &span)) > 0;)
    if (span.start > 1 && span.start < span.end)
      g_array_append_val (spans, span);
}

static gboolean
covers (const KpSplitUnit *split, Dwarf_Die *die, guint64 address)
{
  Span span = { .die = *die };
  Dwarf_Addr base;

  for (ptrdiff_t next = 0; (next = next_range (split, next, &base, &span)) > 0;)
    if (span.start <= address && address < span.end)
      return TRUE;
  return FALSE;
}

static int
compare_spans (gconstpointer left, gconstpointer right)
{
  const Span *a = left, *b = right;

  return (a->start > b->start) - (a->start < b->start);
}

static int
compare_to_span (const void *address, const void *element)
{
  const Span *span = element;

  return (*(const guint64 *) address >= span->end) - (*(const guint64 *) address < span->start);
}

static Span *
find_span (GArray *spans, guint64 address)
{
  return spans->len > 0
             ? bsearch (&address, spans->data, spans->len, sizeof (Span), compare_to_span)
             : NULL;
}

/* clang writes no .debug_aranges, so the units are asked one by one. */
static void
list_units (KpSourceMap *self)
{
  Dwarf_Die die;
  guint8 type;

  for (Dwarf_CU *unit = NULL;
       dwarf_get_units (self->dwarf, unit, &unit, NULL, &type, &die, NULL) == 0;) {
    /* libdw takes a skeleton of DWARF 4 that has children for the other half, and gives no lines.
     */
    if (type == DW_UT_split_compile)
      note_flaw (self, "Build it with -gdwarf-5 or -fno-split-dwarf-inlining",
                 "libdw can't read DWARF 4 that was built with -fsplit-dwarf-inlining");
    else
      add_spans (self->units, NULL, &die);
  }
  g_array_sort (self->units, compare_spans);
}

static void
unit_contents_free (gpointer data)
{
  UnitContents *contents = data;

  kp_split_unit_free (contents->split);
  g_array_unref (contents->functions);
  g_free (contents);
}

KpSourceMap *
kp_source_map_new (KpElfFile *file, KpSplitFiles *split_files, KpFindSharedDwarf find_shared,
                   gpointer data)
{
  KpSourceMap *self = g_new (KpSourceMap, 1);

  *self = (KpSourceMap){
    .file = kp_elf_file_ref (file),
    .units = g_array_new (FALSE, FALSE, sizeof (Span)),
    .contents = g_hash_table_new_full (NULL, NULL, NULL, unit_contents_free),
    .split_files = split_files,
    .paths = g_string_chunk_new (4096),
  };
  self->dwarf = open_dwarf (self, file);
  if (self->dwarf != NULL && attach_shared (self, find_shared, data))
    list_units (self);
  return self;
}

void
kp_source_map_free (KpSourceMap *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->contents);
  kp_split_files_free (self->split_files);
  if (self->relocator != NULL)
    dwfl_end (self->relocator);
  else
    dwarf_end (self->dwarf);
  dwarf_end (self->shared);
  kp_elf_file_unref (self->shared_file);
  kp_elf_file_unref (self->file);
  g_array_unref (self->units);
  g_string_chunk_free (self->paths);
  g_free (self);
}

const KpSourceFlaw *
kp_source_map_get_flaw (const KpSourceMap *self)
{
  return self->flaw.cause != NULL ? &self->flaw : NULL;
}

static int
add_function (Dwarf_Die *die, void *data)
{
  UnitContents *contents = data;

  add_spans (contents->functions, contents->split, die);
  return DWARF_CB_OK;
}

static const UnitContents *
get_contents (KpSourceMap *self, Span *unit)
{
  UnitContents *contents = g_hash_table_lookup (self->contents, unit->die.addr);
  const char *split_name;

  if (contents != NULL)
    return contents;
  contents = g_new (UnitContents, 1);
  *contents = (UnitContents){ .functions = g_array_new (FALSE, FALSE, sizeof (Span)) };
  g_hash_table_insert (self->contents, unit->die.addr, contents);

  split_name = kp_skeleton_get_file_name (&unit->die);
  if (split_name != NULL)
    contents->split = kp_split_files_find_unit (self->split_files, self->file, &unit->die);
  if (split_name != NULL && contents->split == NULL)
    note_flaw (self, "Put its .dwp file, or its .dwo files, beside it or under --symfs",
               "it was built with -gsplit-dwarf, and %s is missing or of another build",
               split_name);
  dwarf_getfuncs (contents->split != NULL ? kp_split_unit_get_die (contents->split) : &unit->die,
                  add_function, contents, 0);
  g_array_sort (contents->functions, compare_spans);
  return contents;
}

/* Moves @scope to the block or inlined call within it that holds @address. */
static gboolean
descend (const KpSplitUnit *split, Dwarf_Die *scope, guint64 address)
{
  Dwarf_Die child;

  for (int status = dwarf_child (scope, &child); status == 0;
       status = dwarf_siblingof (&child, &child)) {
    const int tag = dwarf_tag (&child);

    if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
        covers (split, &child, address)) {
      *scope = child;
      return TRUE;
    }
  }
  return FALSE;
}

static const char *
get_text (Dwarf_Die *die, guint name)
{
  Dwarf_Attribute attribute;

  return dwarf_formstring (dwarf_attr_integrate (die, name, &attribute));
}

static Dwarf_Word
get_number (Dwarf_Die *die, guint name)
{
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;

  dwarf_formudata (dwarf_attr (die, name, &attribute), &number);
  return number;
}

/* A mangled name has the class and the namespace in it. In C, it is only an assembler's alias. */
static const char *
name_inlined (Dwarf_Die *call)
{
  const char *mangled = get_text (call, DW_AT_linkage_name);

  if (mangled != NULL && (g_str_has_prefix (mangled, "_Z") || g_str_has_prefix (mangled, "_R")))
    return mangled;
  return get_text (call, DW_AT_name);
}

static void
set_place (KpSourceMap *self, Span *unit, const char *path, guint64 line, KpSourceLevel *level)
{
  const char *folder = get_text (&unit->die, DW_AT_comp_dir);
  g_autofree char *whole = NULL;

  if (path == NULL || line == 0 || line > G_MAXUINT32)
    return;
  if (path[0] != '/' && folder != NULL && !g_str_has_prefix (path, folder))
    path = whole = g_build_filename (folder, path, NULL);
  level->path = g_string_chunk_insert_const (self->paths, path);
  level->line = line;
}

guint
kp_source_map_lookup (KpSourceMap *self, guint64 address,
                      KpSourceLevel levels[KP_SOURCE_MAX_LEVELS])
{
  Span *unit = find_span (self->units, address);
  const UnitContents *contents = unit != NULL ? get_contents (self, unit) : NULL;
  const Span *function = unit != NULL ? find_span (contents->functions, address) : NULL;
  Dwarf_Die scope = function != NULL ? function->die : (Dwarf_Die){ 0 };
  Dwarf_Files *files = NULL;
  Dwarf_Line *line;
  guint n_levels = 1;
  int number = 0;

  if (unit == NULL)
    return 0;
  levels[0] = (KpSourceLevel){ NULL };
  dwarf_getsrcfiles (&unit->die, &files, NULL);
  for (guint depth = 0;
       function != NULL && depth < MAX_NESTING && descend (contents->split, &scope, address);
       depth++) {
    if (dwarf_tag (&scope) != DW_TAG_inlined_subroutine)
      continue;
    set_place (self, unit, dwarf_filesrc (files, get_number (&scope, DW_AT_call_file), NULL, NULL),
               get_number (&scope, DW_AT_call_line), &levels[n_levels - 1]);
    if (n_levels == KP_SOURCE_MAX_LEVELS || name_inlined (&scope) == NULL)
      return n_levels;
    levels[n_levels++] = (KpSourceLevel){ name_inlined (&scope) };
  }

  line = dwarf_getsrc_die (&unit->die, address);
  if (dwarf_lineno (line, &number) == 0)
    set_place (self, unit, dwarf_linesrc (line, NULL, NULL), number, &levels[n_levels - 1]);
  return n_levels;
}

static gboolean
is_in_word (char character)
{
  return g_ascii_isalnum (character) || character == '_';
}

/* @column: from 1, or 0 if the compiler gave none. */
static gboolean
has_token_at (const char *line, int column)
{
  if (column <= 0)
    return line[strspn (line, " \t\r")] != '\0';
  return (gsize) column <= strlen (line) && !g_ascii_isspace (line[column - 1]) &&
         (column == 1 || !is_in_word (line[column - 2]) || !is_in_word (line[column - 1]));
}

gboolean
kp_source_map_fits_text (KpSourceMap *self, guint64 start, guint64 end, const char *path,
                         char *const *lines)
{
  const guint n_lines = g_strv_length ((char **) lines);
  Span *unit = find_span (self->units, start);
  Dwarf_Lines *rows = NULL;
  size_t n_rows = 0;

  if (unit != NULL)
    dwarf_getsrclines (&unit->die, &rows, &n_rows);
  for (size_t i = 0; i < n_rows; i++) {
    Dwarf_Line *row = dwarf_onesrcline (rows, i);
    KpSourceLevel place = { NULL };
    int number = 0, column = 0;
    Dwarf_Addr address;

    if (dwarf_lineaddr (row, &address) != 0 || address < start || address >= end)
      continue;
    dwarf_lineno (row, &number);
    dwarf_linecol (row, &column);
    set_place (self, unit, dwarf_linesrc (row, NULL, NULL), number, &place);
    if (g_strcmp0 (place.path, path) == 0 &&
        (place.line > n_lines || !has_token_at (lines[place.line - 1], column)))
      return FALSE;
  }
  return TRUE;
}
