#include "kvm/reader/program/go-table.h"

#include "kvm/wire/abi.h"

#define MAX_SEARCHED_PAGES 512
#define MAX_HEADER_SIZE 256

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

typedef struct {
  guint64 address;
  guint64 length;
  guint64 capacity;
} Slice;

/* The start of runtime.moduledata. */
typedef struct {
  guint64 header;
  Slice names;
  Slice units;
  Slice files;
  Slice values;
  Slice descriptions;
  Slice functions;
  guint64 buckets;
  guint64 lowest_pc;
  guint64 highest_pc;
  guint64 text;
} Module;

/* The start of runtime._func. */
typedef struct {
  guint32 start;
  guint32 name;
} Description;

static gboolean
looks_like_module (const Module *module)
{
  return module->names.address > module->header &&
         module->names.address - module->header <= MAX_HEADER_SIZE &&
         module->names.length == module->names.capacity &&
         module->functions.address == module->descriptions.address &&
         module->functions.length == module->functions.capacity && module->functions.length > 1 &&
         module->functions.length <= G_MAXUINT32;
}

/* Returns: whether the page at @address has the start of what looks like the module. */
static gboolean
search_page (const KpPagedElf *elf, guint64 address, Module *module)
{
  guint8 bytes[KP_PAGE_SIZE + sizeof *module];
  const gsize size = kp_paged_elf_read_some (elf, address, bytes, sizeof bytes);

  for (gsize i = -address % sizeof (guint64); i + sizeof *module <= size; i += sizeof (guint64)) {
    memcpy (module, bytes + i, sizeof *module);
    if (looks_like_module (module))
      return TRUE;
  }
  return FALSE;
}

/* The table lies deep within megabytes of constants. The module points to it, and is among the
 * variables, which are far fewer and in the last segment. */
static gboolean
find_module (const KpPagedElf *elf, Module *module)
{
  const KpSegment *variables;
  guint64 first_page;

  if (!elf->is_go || elf->n_segments == 0)
    return FALSE;
  variables = &elf->segments[elf->n_segments - 1];
  first_page = variables->address - variables->address % KP_PAGE_SIZE;
  for (guint64 i = 0; i < MAX_SEARCHED_PAGES && i <= variables->size / KP_PAGE_SIZE + 1; i++)
    if (search_page (elf, MAX (variables->address, first_page + i * KP_PAGE_SIZE), module))
      return TRUE;
  return FALSE;
}

KpGoTable
kp_go_table_find (const KpPagedElf *elf)
{
  KpSegment names;
  Module module;
  guint32 magic;

  if (!find_module (elf, &module) ||
      !kp_paged_elf_read (elf, module.header, &magic, sizeof magic) ||
      (magic != MAGIC_1_18 && magic != MAGIC_1_20))
    return (KpGoTable){ 0 };
  names = kp_paged_elf_locate (elf, module.names.address);
  names.size = MIN (names.size, module.names.length);
  return (KpGoTable){
    { module.functions.address, module.functions.length, module.text },
    module.highest_pc,
    names,
  };
}

gboolean
kp_go_table_find_function (const KpGoTable *self, const KpPagedElf *elf, guint64 address,
                           KpPair *function)
{
  return address < self->end && kp_pair_table_find (&self->functions, elf, address, function);
}

char *
kp_go_table_read_name (const KpGoTable *self, const KpPagedElf *elf, const KpPair *function)
{
  Description description;
  guint32 distance;

  if (!kp_paged_elf_read (elf, function->value_address, &distance, sizeof distance) ||
      !kp_paged_elf_read (elf, self->functions.address + distance, &description,
                          sizeof description) ||
      self->functions.base + description.start != function->range.start)
    return NULL;
  return kp_paged_elf_read_name (elf, &self->names, description.name);
}
