#include "kvm/reader/pe/module.h"

#include <string.h>

#define HEADER_POINTER_OFFSET 0x3c
#define SIGNATURE 0x4550 /* "PE" */
#define MAGIC_32_BIT 0x10b
#define MAGIC_64_BIT 0x20b
#define FILE_IS_LIBRARY 0x2000
#define SECTION_IS_EXECUTABLE 0x20000000

/* From the start of the optional header. A count of the directories lies just before them. */
#define SIZE_OFFSET 56
#define DIRECTORIES_OFFSET_32_BIT 96
#define DIRECTORIES_OFFSET_64_BIT 112

#define EXPORTS_NAME_OFFSET 12
#define DEBUG_TYPE_CODEVIEW 2

#define MAX_SECTIONS 96
#define MAX_DEBUG_ENTRIES 16
#define MAX_TEXT_LENGTH 512
#define MAX_NAME_LENGTH 64

enum {
  EXPORTS = 0,
  UNWIND_TABLE = 3,
  DEBUG_ENTRIES = 6,
  N_DIRECTORIES,
};

typedef struct {
  guint32 signature;
  guint16 machine, n_sections;
  guint32 timestamp, symbols_offset, n_symbols;
  guint16 optional_header_size, flags;
} FileHeader;

typedef struct {
  char name[8];
  guint32 size, rva;
  guint32 places_in_file[5];
  guint32 flags;
} Section;

typedef struct {
  guint32 flags, timestamp, version, type, size, rva, file_offset;
} DebugEntry;

G_STATIC_ASSERT (sizeof (FileHeader) == 24 && sizeof (Section) == 40 && sizeof (DebugEntry) == 28);

gboolean
kp_pe_module_read (const KpPeModule *self, guint64 rva, void *buffer, gsize size)
{
  return rva <= self->size && size <= self->size - rva &&
         kp_memory_read (self->memory, self->base_gva + rva, buffer, size);
}

static guint32
read_u32 (const KpPeModule *self, guint64 rva)
{
  guint32 number;

  return kp_pe_module_read (self, rva, &number, sizeof number) ? number : 0;
}

static void
read_directories (KpPeModule *self, guint32 rva)
{
  const guint32 count = read_u32 (self, rva - sizeof count);
  KpPeRange directories[N_DIRECTORIES] = { 0 };

  if (!kp_pe_module_read (self, rva, directories, MIN (count, N_DIRECTORIES) * sizeof *directories))
    return;
  self->exports = directories[EXPORTS];
  self->unwind_table = directories[UNWIND_TABLE];
  self->debug_entries = directories[DEBUG_ENTRIES];
}

gboolean
kp_pe_module_open (KpPeModule *self, KpMemory *memory, guint64 base_gva)
{
  KpPeModule module = { memory, base_gva, KP_PAGE_SIZE };
  const guint32 header_rva = read_u32 (&module, HEADER_POINTER_OFFSET);
  const guint32 optional_rva = header_rva + sizeof (FileHeader);
  FileHeader header;
  guint16 magic;

  if ((guint16) read_u32 (&module, 0) != KP_PE_MAGIC ||
      !kp_pe_module_read (&module, header_rva, &header, sizeof header) ||
      header.signature != SIGNATURE || header.n_sections > MAX_SECTIONS)
    return FALSE;
  magic = read_u32 (&module, optional_rva);
  if (magic != MAGIC_32_BIT && magic != MAGIC_64_BIT)
    return FALSE;

  module.timestamp = header.timestamp;
  module.is_64_bit = magic == MAGIC_64_BIT;
  module.is_library = (header.flags & FILE_IS_LIBRARY) != 0;
  module.sections = (KpPeRange){ optional_rva + header.optional_header_size,
                                 header.n_sections * sizeof (Section) };
  read_directories (&module, optional_rva + (module.is_64_bit ? DIRECTORIES_OFFSET_64_BIT
                                                              : DIRECTORIES_OFFSET_32_BIT));
  module.size = read_u32 (&module, optional_rva + SIZE_OFFSET);
  *self = module;
  return TRUE;
}

gboolean
kp_pe_module_find_code (const KpPeModule *self, guint64 gva, KpPeRange *section)
{
  const guint64 rva = gva - self->base_gva;
  Section each;

  for (guint32 at = 0; rva < self->size && at < self->sections.size &&
                       kp_pe_module_read (self, self->sections.rva + at, &each, sizeof each);
       at += sizeof each) {
    if ((each.flags & SECTION_IS_EXECUTABLE) && rva - each.rva < each.size) {
      *section = (KpPeRange){ each.rva, each.size };
      return TRUE;
    }
  }
  return FALSE;
}

char *
kp_pe_module_read_text (const KpPeModule *self, guint32 rva)
{
  g_autofree char *text =
      rva > 0 && rva < self->size
          ? kp_memory_read_string (self->memory, self->base_gva + rva, MAX_TEXT_LENGTH + 1)
          : NULL;
  gsize length = 0;

  if (text == NULL)
    return NULL;
  while (g_ascii_isprint (text[length]))
    length++;
  return length > 0 && length <= MAX_TEXT_LENGTH && text[length] == '\0' ? g_steal_pointer (&text)
                                                                         : NULL;
}

gboolean
kp_pe_module_read_exports (const KpPeModule *self, KpPeExports *exports)
{
  return self->exports.size > 0 &&
         kp_pe_module_read (self, (guint64) self->exports.rva + EXPORTS_NAME_OFFSET, exports,
                            sizeof *exports);
}

/* Returns: (transfer full) (nullable): the last part of the path at @rva. */
static char *
read_file_name (const KpPeModule *self, guint32 rva, gboolean with_extension)
{
  g_autofree char *path = kp_pe_module_read_text (self, rva);
  const char *slash, *name, *dot;
  gsize length;

  if (path == NULL)
    return NULL;
  slash = strrchr (g_strdelimit (path, "\\", '/'), '/');
  name = slash != NULL ? slash + 1 : path;
  dot = with_extension ? NULL : strrchr (name, '.');
  length = dot != NULL ? (gsize) (dot - name) : strlen (name);
  return length > 0 && length <= MAX_NAME_LENGTH ? g_strndup (name, length) : NULL;
}

/* Returns: (transfer full) (nullable) */
static char *
read_codeview_name (const KpPeModule *self, guint32 rva)
{
  /* Microsoft's linker and LLVM's write the first kind, and EDK II's tools the others. */
  static const struct {
    char signature[sizeof "RSDS"];
    guint32 path_offset;
  } kinds[] = { { "RSDS", 24 }, { "NB10", 16 }, { "MTOC", 20 } };
  const guint32 signature = read_u32 (self, rva);

  for (gsize i = 0; i < G_N_ELEMENTS (kinds); i++)
    if (memcmp (&signature, kinds[i].signature, sizeof signature) == 0)
      return read_file_name (self, rva + kinds[i].path_offset, FALSE);
  return NULL;
}

char *
kp_pe_module_read_name (const KpPeModule *self)
{
  const guint n_entries = MIN (self->debug_entries.size / sizeof (DebugEntry), MAX_DEBUG_ENTRIES);
  KpPeExports exports;
  char *name = kp_pe_module_read_exports (self, &exports)
                   ? read_file_name (self, exports.name_rva, TRUE)
                   : NULL;
  DebugEntry entry;

  for (guint i = 0; name == NULL && i < n_entries; i++)
    if (kp_pe_module_read (self, self->debug_entries.rva + i * sizeof entry, &entry,
                           sizeof entry) &&
        entry.type == DEBUG_TYPE_CODEVIEW)
      name = read_codeview_name (self, entry.rva);
  return name;
}
