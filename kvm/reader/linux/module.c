#include "kvm/reader/linux/module.h"

#include <elf.h>

#include "kvm/reader/linux/binary.h"
#include "src/symbols/build-id.h"

/* amdgpu, the largest module, has about 60,000 symbols and 250,000 ORC entries. */
#define MAX_SYMBOLS (512 * 1024)
#define MAX_ORC_ENTRIES (2 * 1024 * 1024)
#define MAX_NAME_LENGTH 64
#define MAX_SYMBOL_LENGTH 512
#define MAX_SECTION_NAME_LENGTH 256
#define BUILD_ID_NOTE_SIZE 36

#define FINGERPRINT_FACTOR 1099511628211u /* FNV's prime. */

#define STATE_UNFORMED 3 /* In enum module_state: it isn't relocated yet. */

typedef struct {
  KpMember base;
  KpMember size;
} RangeShape;

struct _KpModuleShape {
  KpMember list, name, state, kallsyms, sect_attrs;
  RangeShape text, init_text;
  KpMember n_orc_entries, orc_ips, orc_entries;
  KpMember symtab, n_symbols, strtab, typetab; /* In a mod_kallsyms. */
  KpMember n_sections, sections;               /* In a module_sect_attrs. */
  KpMember section_name, section_gva;          /* In one of those sections. */
};

/* From Linux 6.4 each kind of memory is an element of an array. */
static RangeShape
find_range_shape (const KpKernelTypes *types, const char *kind, const char *old_member)
{
  const KpMember array = kp_kernel_types_find_member (types, "module", "mem");
  const char *type = "module_layout", *size = "text_size";
  guint32 offset = kp_kernel_types_find_member (types, "module", old_member).offset;
  RangeShape shape;
  gint32 index;

  if (array.size > 0 && kp_kernel_types_find_constant (types, "mod_mem_type", kind, &index)) {
    type = "module_memory";
    size = "size";
    offset = array.offset + (guint32) index * kp_kernel_types_get_size (types, type);
  }
  shape.base = kp_kernel_types_find_member (types, type, "base");
  shape.size = kp_kernel_types_find_member (types, type, size);
  shape.base.offset += offset;
  shape.size.offset += offset;
  return shape;
}

KpModuleShape *
kp_module_shape_new (const KpKernelTypes *types)
{
  const KpModuleShape shape = {
    .list = kp_kernel_types_find_member (types, "module", "list"),
    .name = kp_kernel_types_find_member (types, "module", "name"),
    .state = kp_kernel_types_find_member (types, "module", "state"),
    .kallsyms = kp_kernel_types_find_member (types, "module", "kallsyms"),
    .sect_attrs = kp_kernel_types_find_member (types, "module", "sect_attrs"),
    .text = find_range_shape (types, "MOD_TEXT", "core_layout"),
    .init_text = find_range_shape (types, "MOD_INIT_TEXT", "init_layout"),
    .n_orc_entries = kp_kernel_types_find_member (types, "module", "arch.num_orcs"),
    .orc_ips = kp_kernel_types_find_member (types, "module", "arch.orc_unwind_ip"),
    .orc_entries = kp_kernel_types_find_member (types, "module", "arch.orc_unwind"),
    .symtab = kp_kernel_types_find_member (types, "mod_kallsyms", "symtab"),
    .n_symbols = kp_kernel_types_find_member (types, "mod_kallsyms", "num_symtab"),
    .strtab = kp_kernel_types_find_member (types, "mod_kallsyms", "strtab"),
    .typetab = kp_kernel_types_find_member (types, "mod_kallsyms", "typetab"),
    .n_sections = kp_kernel_types_find_member (types, "module_sect_attrs", "nsections"),
    .sections = kp_kernel_types_find_member (types, "module_sect_attrs", "attrs"),
    .section_name = kp_kernel_types_find_member (types, "module_sect_attr", "battr.attr.name"),
    .section_gva = kp_kernel_types_find_member (types, "module_sect_attr", "address"),
  };

  if (shape.list.size == 0 || shape.name.size == 0 || shape.text.base.size == 0)
    return NULL;
  return g_memdup2 (&shape, sizeof shape);
}

/* Returns: 0 for a member that this kernel lacks. */
static guint64
get (KpMemory *memory, guint64 struct_gva, KpMember member)
{
  return kp_memory_read_number (memory, struct_gva + member.offset, member.size);
}

static KpCodeRange
get_range (KpMemory *memory, guint64 module_gva, RangeShape shape)
{
  const guint64 start_gva = get (memory, module_gva, shape.base);

  return (KpCodeRange){ start_gva, start_gva != 0 ? get (memory, module_gva, shape.size) : 0 };
}

guint64
kp_module_read_fingerprint (const KpModuleShape *shape, KpMemory *memory, guint64 link_gva)
{
  const guint64 gva = link_gva - shape->list.offset;
  const KpMember parts[] = {
    { shape->name.offset, sizeof (guint64) },
    { shape->name.offset + sizeof (guint64), sizeof (guint64) },
    shape->state,
    shape->text.base,
    shape->init_text.base,
    shape->sect_attrs, /* Allocated afresh at each load. */
  };
  guint64 fingerprint = link_gva;

  for (gsize i = 0; i < G_N_ELEMENTS (parts); i++)
    fingerprint = fingerprint * FINGERPRINT_FACTOR + get (memory, gva, parts[i]);
  return fingerprint;
}

static char *
read_name (const KpModuleShape *shape, KpMemory *memory, guint64 gva)
{
  return kp_memory_read_string (memory, gva + shape->name.offset, MAX_NAME_LENGTH);
}

gboolean
kp_module_foreach_symbol (const KpModuleShape *shape, KpMemory *memory, guint64 link_gva,
                          KpSymbolFunc func, gpointer data)
{
  const guint64 gva = link_gva - shape->list.offset;
  const guint64 tables_gva = get (memory, gva, shape->kallsyms);
  const guint64 n_symbols = get (memory, tables_gva, shape->n_symbols);
  const guint64 strtab_gva = get (memory, tables_gva, shape->strtab);
  g_autofree char *module = read_name (shape, memory, gva);
  g_autoptr (GBytes) types = kp_memory_read_bytes (memory, get (memory, tables_gva, shape->typetab),
                                                   n_symbols, MAX_SYMBOLS);
  g_autoptr (GBytes) symtab =
      kp_memory_read_bytes (memory, get (memory, tables_gva, shape->symtab),
                            n_symbols * sizeof (Elf64_Sym), MAX_SYMBOLS * sizeof (Elf64_Sym));

  if (module == NULL || types == NULL || symtab == NULL)
    return FALSE;

  for (gsize i = 0; i < n_symbols; i++) {
    const Elf64_Sym *symbol = (const Elf64_Sym *) g_bytes_get_data (symtab, NULL) + i;
    const char type = ((const char *) g_bytes_get_data (types, NULL))[i];
    g_autofree char *name =
        kp_memory_read_string (memory, strtab_gva + symbol->st_name, MAX_SYMBOL_LENGTH);

    if (name == NULL || (*name != '\0' && !func (data, symbol->st_value, type, name, module)))
      return FALSE;
  }
  return TRUE;
}

static void
read_build_id (KpModule *self, KpMemory *memory, const char *module, guint64 note_gva)
{
  guint8 note[BUILD_ID_NOTE_SIZE];
  g_autofree char *build_id = NULL;

  if (kp_memory_read (memory, note_gva, note, sizeof note))
    build_id = kp_build_id_from_notes (note, sizeof note);
  kp_kallsyms_set_build_id (self->symbols, module, build_id);
}

/* What /sys/module/NAME/sections shows. With them, offsets can be looked up in the module's file.
 */
static gboolean
read_sections (KpModule *self, const KpModuleShape *shape, KpMemory *memory, guint64 gva,
               const char *module)
{
  const guint64 list_gva = get (memory, gva, shape->sect_attrs);
  const guint64 n_sections = get (memory, list_gva, shape->n_sections);

  for (guint i = 0; i < MIN (n_sections, KP_KALLSYMS_MAX_SECTIONS); i++) {
    const guint64 entry_gva = list_gva + shape->sections.offset + (gsize) i * shape->sections.size;
    const guint64 start_gva = get (memory, entry_gva, shape->section_gva);
    g_autofree char *name = kp_memory_read_string (
        memory, get (memory, entry_gva, shape->section_name), MAX_SECTION_NAME_LENGTH);

    if (g_strcmp0 (name, ".note.gnu.build-id") == 0)
      read_build_id (self, memory, module, start_gva);
    else if (name != NULL &&
             (kp_code_range_contains (self->text, start_gva) ||
              kp_code_range_contains (self->init_text, start_gva)) &&
             !kp_kallsyms_add_section (self->symbols, module, name, start_gva))
      return FALSE;
  }
  return TRUE;
}

static KpOrcTable *
read_orc (const KpModuleShape *shape, KpMemory *memory, guint64 gva, KpOrcFormat format)
{
  const guint64 n_entries = get (memory, gva, shape->n_orc_entries);
  const guint64 ips_gva = get (memory, gva, shape->orc_ips);
  g_autoptr (GBytes) ips = kp_memory_read_bytes (memory, ips_gva, n_entries * KP_ORC_IP_SIZE,
                                                 (gsize) MAX_ORC_ENTRIES * KP_ORC_IP_SIZE);
  g_autoptr (GBytes) entries = kp_memory_read_bytes (memory, get (memory, gva, shape->orc_entries),
                                                     n_entries * KP_ORC_ENTRY_SIZE,
                                                     (gsize) MAX_ORC_ENTRIES * KP_ORC_ENTRY_SIZE);

  return ips != NULL && entries != NULL ? kp_orc_table_new (format, ips_gva, ips, entries) : NULL;
}

KpModule *
kp_module_read (const KpModuleShape *shape, KpMemory *memory, guint64 link_gva,
                const KpOrcFormat *orc_format)
{
  const guint64 gva = link_gva - shape->list.offset;
  g_autofree char *name = read_name (shape, memory, gva);
  g_autoptr (KpModule) self = g_new0 (KpModule, 1);

  self->fingerprint = kp_module_read_fingerprint (shape, memory, link_gva);
  self->text = get_range (memory, gva, shape->text);
  self->init_text = get_range (memory, gva, shape->init_text);
  self->symbols = kp_kallsyms_new ();
  if (name == NULL || get (memory, gva, shape->state) == STATE_UNFORMED ||
      !kp_kallsyms_add_module (self->symbols, name, self->text.start_gva, self->text.size) ||
      !read_sections (self, shape, memory, gva, name) ||
      !kp_module_foreach_symbol (shape, memory, link_gva, kp_kernel_binary_add_symbol,
                                 self->symbols))
    return NULL;

  kp_kallsyms_seal (self->symbols);
  self->n_symbols = get (memory, get (memory, gva, shape->kallsyms), shape->n_symbols);
  if (orc_format != NULL)
    self->orc = read_orc (shape, memory, gva, *orc_format);
  return g_steal_pointer (&self);
}

void
kp_module_free (KpModule *self)
{
  if (self == NULL)
    return;
  kp_kallsyms_free (self->symbols);
  kp_orc_table_free (self->orc);
  g_free (self);
}
