#include "src/symbols/kallsyms.h"

#include <string.h>

#include "src/base/search.h"
#include "src/symbols/kernel-names.h"

/* The smallest units in which a kernel allocates modules, and code that it generates. */
#define MODULE_GRANULE 4096
#define GENERATED_GRANULE 64

#define KERNEL_BINARY 0

/* On x86-64, KASLR has a gigabyte to put the binary in. Without it, modules take the upper half. */
#define BINARY_AREA_START G_GUINT64_CONSTANT (0xffffffff80000000)
#define BINARY_AREA_SIZE (1 << 30)

typedef struct {
  guint64 address;
  guint32 name_offset;
  guint16 binary;
  guint8 rank; /* From kp_kernel_name_rank(). */
  guint8 name_digest;
} Symbol;

G_STATIC_ASSERT (sizeof (Symbol) == 16);
G_STATIC_ASSERT (KP_KALLSYMS_MAX_MODULES < G_MAXUINT16);
G_STATIC_ASSERT ((KP_KALLSYMS_MAX_NAME_LENGTH + 1ull) * KP_KALLSYMS_MAX_SYMBOLS < G_MAXUINT32);

typedef struct {
  guint64 start;
  guint64 end;
} Range;

typedef struct {
  guint64 start;
  char *name;
} Section;

/* The kernel, a module, or a pseudo-module of generated code. */
typedef struct {
  char *name;
  char *build_id;
  guint16 index;
  gboolean is_generated;
  Range extent;   /* Empty if unknown. */
  guint64 origin; /* What offsets count from, outside any known section. */
  GArray *sections;
} Binary;

struct _KpKallsyms {
  GArray *symbols; /* Sealing sorts them by address, the best of several aliases last. */
  GString *names;
  GPtrArray *binaries;
  GHashTable *modules; /* Name -> Binary, borrowed. */
  Range text;
  Range init_text;
  gboolean has_text_end;
};

static gboolean
range_contains (Range range, guint64 address)
{
  return address >= range.start && address < range.end;
}

static void
binary_free (gpointer data)
{
  Binary *binary = data;

  g_free (binary->name);
  g_free (binary->build_id);
  for (guint i = 0; i < binary->sections->len; i++)
    g_free (g_array_index (binary->sections, Section, i).name);
  g_array_unref (binary->sections);
  g_free (binary);
}

static Binary *
add_binary (KpKallsyms *self, const char *name)
{
  Binary *binary = g_new0 (Binary, 1);

  binary->name = g_strdup (name);
  binary->index = self->binaries->len;
  binary->is_generated = kp_kernel_name_is_pseudo_module (name);
  binary->sections = g_array_new (FALSE, FALSE, sizeof (Section));
  g_ptr_array_add (self->binaries, binary);
  return binary;
}

/* Returns: (nullable): NULL if a new one would pass a limit. */
static Binary *
ensure_binary (KpKallsyms *self, const char *module)
{
  Binary *binary;

  if (module == NULL)
    return self->binaries->pdata[KERNEL_BINARY];

  binary = g_hash_table_lookup (self->modules, module);
  if (binary == NULL && self->binaries->len <= KP_KALLSYMS_MAX_MODULES &&
      strlen (module) <= KP_KALLSYMS_MAX_NAME_LENGTH) {
    binary = add_binary (self, module);
    g_hash_table_insert (self->modules, binary->name, binary);
  }
  return binary;
}

/* Spares a search by name nearly all of its comparisons. */
static guint8
digest_name (const char *name, gsize length)
{
  return length * 37 + name[length / 2];
}

static gboolean
add_symbol (KpKallsyms *self, const Binary *binary, guint64 address, const char *name, guint8 rank)
{
  const gsize length = strlen (name);
  Symbol symbol = { .address = address, .name_offset = self->names->len, .rank = rank };

  if (binary == NULL || length > KP_KALLSYMS_MAX_NAME_LENGTH ||
      self->symbols->len >= KP_KALLSYMS_MAX_SYMBOLS)
    return FALSE;

  symbol.binary = binary->index;
  symbol.name_digest = digest_name (name, length);
  g_string_append_len (self->names, name, (gssize) length + 1);
  g_array_append_val (self->symbols, symbol);
  return TRUE;
}

KpKallsyms *
kp_kallsyms_new (void)
{
  KpKallsyms *self = g_new0 (KpKallsyms, 1);

  self->symbols = g_array_new (FALSE, FALSE, sizeof (Symbol));
  self->names = g_string_new (NULL);
  self->binaries = g_ptr_array_new_with_free_func (binary_free);
  self->modules = g_hash_table_new (g_str_hash, g_str_equal);
  add_binary (self, KP_KERNEL_PATH);
  return self;
}

void
kp_kallsyms_free (KpKallsyms *self)
{
  if (self == NULL)
    return;
  g_array_unref (self->symbols);
  g_string_free (self->names, TRUE);
  g_hash_table_unref (self->modules);
  g_ptr_array_unref (self->binaries);
  g_free (self);
}

gboolean
kp_kallsyms_add (KpKallsyms *self, guint64 address, char type, const char *name, const char *module)
{
  if (kp_kernel_name_is_label (name))
    return TRUE;
  return add_symbol (self, ensure_binary (self, module), address, name,
                     kp_kernel_name_rank (type, name));
}

gboolean
kp_kallsyms_add_module (KpKallsyms *self, const char *module, guint64 start, guint64 size)
{
  Binary *binary = ensure_binary (self, module);

  if (!add_symbol (self, binary, start, "", KP_RANK_NO_FUNCTION))
    return FALSE;
  binary->extent = (Range){ start, start + MIN (size, G_MAXUINT64 - start) };
  binary->origin = start;
  return TRUE;
}

gboolean
kp_kallsyms_add_section (KpKallsyms *self, const char *module, const char *section, guint64 start)
{
  Binary *binary = ensure_binary (self, module);
  Section entry = { .start = start };

  if (binary == NULL || binary->sections->len >= KP_KALLSYMS_MAX_SECTIONS ||
      strlen (section) > KP_KALLSYMS_MAX_NAME_LENGTH)
    return FALSE;

  /* It is no symbol: a freed init section keeps its address, where another module may now lie. */
  entry.name = g_strdup (section);
  g_array_append_val (binary->sections, entry);
  return TRUE;
}

void
kp_kallsyms_set_build_id (KpKallsyms *self, const char *module, const char *build_id)
{
  Binary *binary = ensure_binary (self, module);

  if (binary == NULL)
    return;
  g_free (binary->build_id);
  binary->build_id = g_strdup (build_id);
}

static gboolean
find (const KpKallsyms *self, const char *name, gboolean is_in_module, guint64 *address)
{
  const guint8 digest = digest_name (name, strlen (name));

  for (guint i = 0; i < self->symbols->len; i++) {
    const Symbol *symbol = &g_array_index (self->symbols, Symbol, i);

    if (symbol->name_digest == digest && (symbol->binary != KERNEL_BINARY) == is_in_module &&
        g_str_equal (self->names->str + symbol->name_offset, name)) {
      *address = symbol->address;
      return TRUE;
    }
  }
  return FALSE;
}

gboolean
kp_kallsyms_find (const KpKallsyms *self, const char *name, guint64 *address)
{
  return find (self, name, FALSE, address);
}

gboolean
kp_kallsyms_find_in_modules (const KpKallsyms *self, const char *name, guint64 *address)
{
  return find (self, name, TRUE, address);
}

static int
compare_symbols (gconstpointer a, gconstpointer b)
{
  const Symbol *left = a, *right = b;

  if (left->address != right->address)
    return left->address < right->address ? -1 : 1;
  if (left->rank != right->rank)
    return left->rank - right->rank;
  /* Of equals, the kernel's own backtraces show the one that it lists first. */
  return (left->name_offset < right->name_offset) - (left->name_offset > right->name_offset);
}

/* Where nothing says where a binary begins or its text ends, its functions must. */
static void
measure_binaries (KpKallsyms *self)
{
  for (guint i = self->symbols->len; i-- > 0;) {
    const Symbol *symbol = &g_array_index (self->symbols, Symbol, i);
    Binary *binary = self->binaries->pdata[symbol->binary];

    if (symbol->rank == KP_RANK_NO_FUNCTION || binary->is_generated)
      continue;
    if (binary->extent.end == 0)
      binary->origin = symbol->address;
    if (symbol->binary == KERNEL_BINARY)
      self->text = (Range){ symbol->address, MAX (self->text.end, symbol->address + 1) };
  }
}

void
kp_kallsyms_seal (KpKallsyms *self)
{
  Binary *kernel = self->binaries->pdata[KERNEL_BINARY];

  g_array_sort (self->symbols, compare_symbols);
  measure_binaries (self);

  if (!kp_kallsyms_find (self, "_text", &self->text.start) &&
      kp_kallsyms_find (self, "_stext", &self->text.start))
    kp_kallsyms_add_section (self, NULL, "_stext", self->text.start);
  self->has_text_end = kp_kallsyms_find (self, "_etext", &self->text.end);
  if (kp_kallsyms_find (self, "_sinittext", &self->init_text.start))
    kp_kallsyms_find (self, "_einittext", &self->init_text.end);
  kernel->origin = self->text.start;
}

void
kp_kallsyms_move (KpKallsyms *self, guint64 slide, gboolean keeps_modules)
{
  const Binary *kernel = self->binaries->pdata[KERNEL_BINARY];
  guint n_kept = 0;

  for (guint i = 0; i < self->symbols->len; i++) {
    Symbol symbol = g_array_index (self->symbols, Symbol, i);
    const Binary *binary = self->binaries->pdata[symbol.binary];

    symbol.address += binary == kernel ? slide : 0;
    if (binary == kernel || (keeps_modules && !binary->is_generated))
      g_array_index (self->symbols, Symbol, n_kept++) = symbol;
  }
  g_array_set_size (self->symbols, n_kept);
  for (guint i = 0; i < kernel->sections->len; i++)
    g_array_index (kernel->sections, Section, i).start += slide;
  self->text = (Range){ 0 };
  kp_kallsyms_seal (self);
}

guint64
kp_kallsyms_get_origin (const KpKallsyms *self)
{
  return self->text.start;
}

/* Returns: (nullable): the last symbol at or below @address. */
static const Symbol *
find_preceding (const KpKallsyms *self, guint64 address)
{
  const guint count = kp_array_count_up_to (self->symbols, Symbol, address, address);

  return count > 0 ? &g_array_index (self->symbols, Symbol, count - 1) : NULL;
}

/* Returns: the distance to the next symbol if that is a function of the same binary, or else 0. */
static guint64
distance_to_sibling (const KpKallsyms *self, const Symbol *symbol)
{
  const Symbol *next = symbol + 1;

  if (next == &g_array_index (self->symbols, Symbol, self->symbols->len))
    return 0;
  next = find_preceding (self, next->address);
  if (next->binary != symbol->binary || next->rank == KP_RANK_NO_FUNCTION)
    return 0;
  return next->address - symbol->address;
}

/* Whether @address, which lies between @symbol and the next, can be trusted to be part of it.
 * Code that kallsyms doesn't list may lie in any gap: it was loaded later, or has no symbols. */
static gboolean
reaches (const KpKallsyms *self, const Symbol *symbol, guint64 address)
{
  const Binary *binary = self->binaries->pdata[symbol->binary];
  const guint64 granules_apart = address / MODULE_GRANULE - symbol->address / MODULE_GRANULE;
  guint64 distance;

  if (symbol->binary == KERNEL_BINARY)
    return (range_contains (self->text, address) && symbol->address >= self->text.start) ||
           (range_contains (self->init_text, address) && symbol->address >= self->init_text.start);

  distance = distance_to_sibling (self, symbol);
  if (binary->is_generated)
    return (distance > 0 && distance <= MODULE_GRANULE) ||
           address - symbol->address < GENERATED_GRANULE;

  if (!range_contains (binary->extent, symbol->address))
    return distance > 0 || granules_apart == 0;

  /* From Linux 6.4 a module's size includes data that is allocated elsewhere, so its extent
   * overshoots its text. The page after the text is still its own, or a guard page. */
  return range_contains (binary->extent, address) && (distance > 0 || granules_apart <= 1);
}

/* Returns: (nullable): the last section of @binary that starts at or below @address. */
static const Section *
find_section (const Binary *binary, guint64 address)
{
  const Section *found = NULL;

  for (guint i = 0; i < binary->sections->len; i++) {
    const Section *section = &g_array_index (binary->sections, Section, i);

    if (section->start <= address && (found == NULL || section->start > found->start))
      found = section;
  }
  return found;
}

KpFrame
kp_kallsyms_locate (const KpKallsyms *self, KpLayer layer, guint64 address)
{
  KpFrame frame = { .layer = layer, .offset = address, .function_offset = address };
  const Symbol *symbol = find_preceding (self, address);
  const Section *section;
  const Binary *binary;
  guint64 origin;

  if (symbol == NULL || !reaches (self, symbol, address))
    return frame;

  binary = self->binaries->pdata[symbol->binary];
  section = find_section (binary, address);
  origin = section != NULL ? section->start : binary->origin;

  if (symbol->rank != KP_RANK_NO_FUNCTION && symbol->address >= origin)
    frame.name = self->names->str + symbol->name_offset;
  frame.mapping.path = binary->name;
  frame.mapping.build_id = binary->build_id;
  frame.mapping.section = section != NULL ? section->name : NULL;
  frame.offset = address - origin;
  frame.function_offset = MAX (symbol->address, origin) - origin;
  return frame;
}

gboolean
kp_kallsyms_knows_end (const KpKallsyms *self, guint64 address)
{
  const Symbol *symbol = find_preceding (self, address);

  return symbol != NULL && distance_to_sibling (self, symbol) > 0;
}

gboolean
kp_address_is_in_binary_area (guint64 address, guint64 text_start)
{
  const gboolean has_kaslr = text_start > KP_UNMOVED_TEXT_START;

  return text_start - BINARY_AREA_START < BINARY_AREA_SIZE &&
         address - BINARY_AREA_START < (has_kaslr ? BINARY_AREA_SIZE : BINARY_AREA_SIZE / 2);
}

gboolean
kp_kallsyms_is_disproved_by (const KpKallsyms *self, guint64 address)
{
  return self->has_text_end && kp_address_is_in_binary_area (address, self->text.start) &&
         kp_kallsyms_locate (self, KP_LAYER_HOST_KERNEL, address).mapping.path == NULL;
}
