/* scripts/kallsyms.c writes, each part aligned to 8 bytes, or to 4 from Linux 7.0:
 *
 *   offsets, relative_base   before 6.4
 *   num_syms
 *   names                    for each symbol, a length and that many token numbers
 *   markers                  where every 256th name begins
 *   seqs_of_names            in 6.2 and 6.3, and in later releases of 6.1
 *   token_table, token_index
 *   offsets, relative_base   from 6.4; from 7.0 without the base
 *
 * So the search starts at the tokens and works outwards. */
#include "kvm/reader/linux/symbol-tables.h"

#include <string.h>

#include "src/base/cursor.h"

#define N_TOKENS 256
#define MAX_TOKEN_TABLE_SIZE 4096
#define MAX_NAME_SIZE 514 /* A type, KSYM_NAME_LEN and a NUL. */

#define NAMES_PER_MARKER 256
#define MIN_MARKERS 4
#define MAX_MARKERS (KP_SYMBOL_TABLES_MAX_SYMBOLS / NAMES_PER_MARKER)
#define MIN_GROUP_SIZE (NAMES_PER_MARKER * 2)
#define MAX_GROUP_SIZE (NAMES_PER_MARKER * MAX_NAME_SIZE)
#define MAX_NAMES_SIZE (32 * 1024 * 1024)
#define MAX_MARKERS_DISTANCE (4 * KP_SYMBOL_TABLES_MAX_SYMBOLS) /* Room for seqs_of_names. */
#define MAX_COUNT_CANDIDATES 256

#define LONG_LENGTH 0x80

#define ALIGN_UP(value, alignment) (((value) + (alignment) -1) & ~(guint64) ((alignment) -1))

struct _KpSymbolTables {
  char token_table[MAX_TOKEN_TABLE_SIZE + 1];
  guint16 token_index[N_TOKENS];
  guint32 n_symbols;
  GBytes *names;
  guint64 *addresses;
};

/* Where the parts were found. */
typedef struct {
  guint64 count_gpa;
  guint64 markers_gpa;
  guint64 tokens_gpa;
  guint64 index_end_gpa;
  guint32 markers[MAX_MARKERS];
  guint n_markers;
} Places;

static guint64
read_number (KpMemory *memory, guint64 gpa, gsize size)
{
  guint64 number = 0;

  return kp_memory_read_physical (memory, gpa, &number, size) ? number : 0;
}

static gboolean
index_matches_table (const KpSymbolTables *self, gsize table_size)
{
  gsize offset = 0;

  for (guint i = 0; i < N_TOKENS; i++) {
    if (offset >= table_size || self->token_index[i] != offset)
      return FALSE;
    offset += strlen (self->token_table + offset) + 1;
  }
  return offset == table_size;
}

static gboolean
read_tokens (KpSymbolTables *self, KpMemory *memory, guint64 signature_gpa, Places *places)
{
  guint64 end_gpa = signature_gpa, index_gpa, table_size;

  for (guint token = '0'; token < N_TOKENS; end_gpa++) {
    if (end_gpa - signature_gpa >= MAX_TOKEN_TABLE_SIZE)
      return FALSE;
    token += read_number (memory, end_gpa, 1) == 0;
  }

  /* The index begins with a zero and then more, so four zeros are padding. */
  index_gpa = ALIGN_UP (end_gpa, 4);
  if (read_number (memory, index_gpa, 4) == 0)
    index_gpa += 4;
  if (!kp_memory_read_physical (memory, index_gpa, self->token_index, sizeof self->token_index))
    return FALSE;

  places->index_end_gpa = index_gpa + sizeof self->token_index;
  places->tokens_gpa = signature_gpa - self->token_index['0'];
  table_size = end_gpa - places->tokens_gpa;
  return table_size <= MAX_TOKEN_TABLE_SIZE &&
         kp_memory_read_physical (memory, places->tokens_gpa, self->token_table, table_size) &&
         index_matches_table (self, table_size);
}

/* Markers begin with a zero, and rise by the size of a group of names. */
static gboolean
find_markers (KpMemory *memory, Places *places)
{
  const guint64 lowest_gpa = places->tokens_gpa - MIN (places->tokens_gpa, MAX_MARKERS_DISTANCE);
  guint32 *markers = places->markers;

  for (guint64 gpa = places->tokens_gpa; gpa > lowest_gpa && !kp_memory_is_exhausted (memory);) {
    guint n = 1;

    gpa -= MIN (gpa, sizeof *markers);
    if (read_number (memory, gpa, sizeof *markers) != 0)
      continue;
    for (markers[0] = 0; n < MAX_MARKERS; n++) {
      markers[n] = read_number (memory, gpa + n * sizeof *markers, sizeof *markers);
      if (markers[n] - markers[n - 1] - MIN_GROUP_SIZE > MAX_GROUP_SIZE)
        break;
    }
    if (n >= MIN_MARKERS) {
      places->markers_gpa = gpa;
      places->n_markers = n;
      return TRUE;
    }
  }
  return FALSE;
}

static gboolean
next_name (KpCursor *names, KpCursor *tokens)
{
  guint8 low, high = 0;

  return kp_cursor_read_u8 (names, &low, NULL) &&
         (!(low & LONG_LENGTH) || kp_cursor_read_u8 (names, &high, NULL)) &&
         kp_cursor_read_slice (names, (low & ~LONG_LENGTH) | high << 7, tokens, NULL);
}

/* Whether @names holds exactly @n_symbols names, grouped as the markers say. */
static gboolean
names_match_markers (KpCursor names, guint32 n_symbols, const Places *places)
{
  KpCursor tokens;

  for (guint32 i = 0; i < n_symbols; i++) {
    if (i % NAMES_PER_MARKER == 0 && names.offset != places->markers[i / NAMES_PER_MARKER])
      return FALSE;
    if (!next_name (&names, &tokens))
      return FALSE;
  }
  return kp_cursor_remaining (&names) < sizeof (guint64);
}

/* The markers give the size of all but the last group; a fitting count marks the true start. What
 * follows the markers can pass for one more of them. */
static gboolean
read_names (KpSymbolTables *self, KpMemory *memory, Places *places)
{
  const gsize size = ALIGN_UP (places->markers[places->n_markers - 1] + MAX_GROUP_SIZE, 8);
  const gsize window_size = MIN (size, places->markers_gpa);
  g_autofree guint32 *window = NULL;
  guint n_candidates = 0;

  if (size > MAX_NAMES_SIZE)
    return FALSE;
  window = g_malloc (window_size);
  kp_memory_fetch (memory, places->markers_gpa - window_size, window, window_size);

  for (gsize i = 0; (i + 2) * sizeof *window < window_size; i++) {
    const guint32 n_groups = (window[i] + NAMES_PER_MARKER - 1) / NAMES_PER_MARKER;
    const gsize first = i + (window[i + 1] == 0 ? 2 : 1);
    const KpCursor names = kp_cursor (window + first, window_size - first * sizeof *window);

    if (n_groups != places->n_markers && n_groups != places->n_markers - 1)
      continue;
    if (names_match_markers (names, window[i], places)) {
      self->n_symbols = window[i];
      self->names = g_bytes_new (names.data, names.size);
      places->count_gpa = places->markers_gpa - window_size + i * sizeof *window;
      return TRUE;
    }
    /* A chance count fails at the first marker; one that was planted may take longer. */
    if (i * sizeof *window > 2 * MAX_GROUP_SIZE || ++n_candidates > MAX_COUNT_CANDIDATES)
      break;
  }
  return FALSE;
}

/* @base_gva: 0 if each offset counts from its own place, which gives physical addresses.
 * Returns: whether the addresses are in order, as kallsyms keeps them. */
static gboolean
read_addresses (KpSymbolTables *self, KpMemory *memory, guint64 offsets_gpa, guint64 base_gva)
{
  g_autofree gint32 *offsets = g_new (gint32, self->n_symbols);
  gboolean per_cpu_is_absolute;

  if (!kp_memory_read_physical (memory, offsets_gpa, offsets, self->n_symbols * sizeof *offsets))
    return FALSE;
  per_cpu_is_absolute = offsets[self->n_symbols - 1] < 0; /* Before Linux 6.15. */

  for (guint32 i = 0; i < self->n_symbols; i++) {
    const guint64 offset = (guint64) (gint64) offsets[i];

    if (base_gva == 0)
      self->addresses[i] = offsets_gpa + i * sizeof *offsets + offset;
    else if (!per_cpu_is_absolute)
      self->addresses[i] = base_gva + offset;
    else
      self->addresses[i] = offsets[i] >= 0 ? offset : base_gva - 1 - offset;
    if (i > 0 && self->addresses[i] < self->addresses[i - 1])
      return FALSE;
  }
  return TRUE;
}

static gboolean
read_based_addresses (KpSymbolTables *self, KpMemory *memory, guint64 offsets_gpa)
{
  const guint64 base_gpa = ALIGN_UP (offsets_gpa + self->n_symbols * sizeof (gint32), 8);
  const guint64 base_gva = read_number (memory, base_gpa, sizeof base_gva);

  return base_gva >= KP_KERNEL_MAP_GVA && read_addresses (self, memory, offsets_gpa, base_gva);
}

static gboolean
note_phys_base (gpointer found_gpa, guint64 gpa, char type, const char *name, const char *module)
{
  if (g_str_equal (name, "phys_base"))
    *(guint64 *) found_gpa = gpa;
  return TRUE;
}

static gboolean
read_self_relative_addresses (KpSymbolTables *self, KpMemory *memory, guint64 offsets_gpa)
{
  guint64 phys_base_gpa = 0, phys_base;

  if (!read_addresses (self, memory, offsets_gpa, 0) ||
      !kp_symbol_tables_foreach (self, note_phys_base, &phys_base_gpa) || phys_base_gpa == 0)
    return FALSE;
  phys_base = read_number (memory, phys_base_gpa, sizeof phys_base);
  for (guint32 i = 0; i < self->n_symbols; i++)
    self->addresses[i] += KP_KERNEL_MAP_GVA - phys_base;
  return TRUE;
}

KpSymbolTables *
kp_symbol_tables_read (KpMemory *memory, guint64 signature_gpa)
{
  g_autoptr (KpSymbolTables) self = g_new0 (KpSymbolTables, 1);
  g_autofree Places *places = g_new0 (Places, 1);
  guint64 early_offsets_gpa;

  if (!read_tokens (self, memory, signature_gpa, places) || !find_markers (memory, places) ||
      !read_names (self, memory, places))
    return NULL;

  self->addresses = g_new (guint64, self->n_symbols);
  early_offsets_gpa =
      places->count_gpa - sizeof (guint64) - ALIGN_UP (self->n_symbols * sizeof (gint32), 8);
  if (!read_based_addresses (self, memory, early_offsets_gpa) &&
      !read_based_addresses (self, memory, places->index_end_gpa) &&
      !read_self_relative_addresses (self, memory, places->index_end_gpa))
    return NULL;
  return g_steal_pointer (&self);
}

void
kp_symbol_tables_free (KpSymbolTables *self)
{
  if (self == NULL)
    return;
  g_bytes_unref (self->names);
  g_free (self->addresses);
  g_free (self);
}

static gboolean
expand (const KpSymbolTables *self, KpCursor tokens, char text[MAX_NAME_SIZE])
{
  gsize length = 0;

  for (gsize i = 0; i < tokens.size; i++) {
    for (const char *c = self->token_table + self->token_index[tokens.data[i]]; *c != '\0'; c++) {
      if (length == MAX_NAME_SIZE - 1)
        return FALSE;
      text[length++] = *c;
    }
  }
  text[length] = '\0';
  return length > 0;
}

gboolean
kp_symbol_tables_foreach (const KpSymbolTables *self, KpSymbolFunc func, gpointer data)
{
  KpCursor names = kp_cursor_for_bytes (self->names);

  for (guint32 i = 0; i < self->n_symbols; i++) {
    char text[MAX_NAME_SIZE];
    KpCursor tokens;

    if (!next_name (&names, &tokens) || !expand (self, tokens, text) ||
        !func (data, self->addresses[i], text[0], text + 1, NULL))
      return FALSE;
  }
  return TRUE;
}
