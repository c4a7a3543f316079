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
#include "src/symbols/symbol-tables.h"

#include <string.h>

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
#define MAX_SIGNATURES 64

#define LONG_LENGTH 0x80
#define LOWEST_BASE G_GUINT64_CONSTANT (0xffff000000000000)

#define ALIGN_UP(value, alignment) (((value) + (alignment) -1) & ~(guint64) ((alignment) -1))

struct _KpSymbolTables {
  char token_table[MAX_TOKEN_TABLE_SIZE + 1];
  guint16 token_index[N_TOKENS];
  guint32 n_symbols;
  GBytes *names;
  guint64 *addresses;
  gboolean gives_places;
};

/* Where the parts were found. */
typedef struct {
  guint64 count;
  guint64 first_marker;
  guint64 tokens;
  guint64 index_end;
  guint32 markers[MAX_MARKERS];
  guint n_markers;
} Places;

static guint64
read_number (const KpPlaceReader *reader, guint64 place, gsize size)
{
  guint64 number = 0;

  return reader->read (reader->data, place, &number, size) ? number : 0;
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
read_tokens (KpSymbolTables *self, const KpPlaceReader *reader, guint64 signature_place,
             Places *places)
{
  guint64 end_place = signature_place, index_place, table_size;

  for (guint token = '0'; token < N_TOKENS; end_place++) {
    if (end_place - signature_place >= MAX_TOKEN_TABLE_SIZE)
      return FALSE;
    token += read_number (reader, end_place, 1) == 0;
  }

  /* The index begins with a zero and then more, so four zeros are padding. */
  index_place = ALIGN_UP (end_place, 4);
  if (read_number (reader, index_place, 4) == 0)
    index_place += 4;
  if (!reader->read (reader->data, index_place, self->token_index, sizeof self->token_index))
    return FALSE;

  places->index_end = index_place + sizeof self->token_index;
  places->tokens = signature_place - self->token_index['0'];
  table_size = end_place - places->tokens;
  return table_size <= MAX_TOKEN_TABLE_SIZE &&
         reader->read (reader->data, places->tokens, self->token_table, table_size) &&
         index_matches_table (self, table_size);
}

/* Markers begin with a zero, and rise by the size of a group of names. */
static gboolean
find_markers (const KpPlaceReader *reader, Places *places)
{
  const guint64 lowest_place = places->tokens - MIN (places->tokens, MAX_MARKERS_DISTANCE);
  guint32 *markers = places->markers;

  for (guint64 place = places->tokens; place > lowest_place;) {
    guint n = 1;

    place -= MIN (place, sizeof *markers);
    if (read_number (reader, place, sizeof *markers) != 0)
      continue;
    for (markers[0] = 0; n < MAX_MARKERS; n++) {
      markers[n] = read_number (reader, place + n * sizeof *markers, sizeof *markers);
      if (markers[n] - markers[n - 1] - MIN_GROUP_SIZE > MAX_GROUP_SIZE)
        break;
    }
    if (n >= MIN_MARKERS) {
      places->first_marker = place;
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
read_names (KpSymbolTables *self, const KpPlaceReader *reader, Places *places)
{
  const gsize size = ALIGN_UP (places->markers[places->n_markers - 1] + MAX_GROUP_SIZE, 8);
  const gsize window_size = MIN (size, places->first_marker);
  g_autofree guint32 *window = NULL;
  guint n_candidates = 0;

  if (size > MAX_NAMES_SIZE)
    return FALSE;
  window = g_malloc0 (window_size);
  reader->read (reader->data, places->first_marker - window_size, window, window_size);

  for (gsize i = 0; (i + 2) * sizeof *window < window_size; i++) {
    const guint32 n_groups = (window[i] + NAMES_PER_MARKER - 1) / NAMES_PER_MARKER;
    const gsize first = i + (window[i + 1] == 0 ? 2 : 1);
    const KpCursor names = kp_cursor (window + first, window_size - first * sizeof *window);

    if (n_groups != places->n_markers && n_groups != places->n_markers - 1)
      continue;
    if (names_match_markers (names, window[i], places)) {
      self->n_symbols = window[i];
      self->names = g_bytes_new (names.data, names.size);
      places->count = places->first_marker - window_size + i * sizeof *window;
      return TRUE;
    }
    /* A chance count fails at the first marker; one that was planted may take longer. */
    if (i * sizeof *window > 2 * MAX_GROUP_SIZE || ++n_candidates > MAX_COUNT_CANDIDATES)
      break;
  }
  return FALSE;
}

/* @base: 0 if each offset counts from its own place.
 * Returns: whether the addresses are in order, as kallsyms keeps them. */
static gboolean
read_addresses (KpSymbolTables *self, const KpPlaceReader *reader, guint64 offsets_place,
                guint64 base)
{
  g_autofree gint32 *offsets = g_new (gint32, self->n_symbols);
  gboolean per_cpu_is_absolute;

  if (!reader->read (reader->data, offsets_place, offsets, self->n_symbols * sizeof *offsets))
    return FALSE;
  per_cpu_is_absolute = offsets[self->n_symbols - 1] < 0; /* Before Linux 6.15. */

  for (guint32 i = 0; i < self->n_symbols; i++) {
    const guint64 offset = (guint64) (gint64) offsets[i];

    if (base == 0)
      self->addresses[i] = offsets_place + i * sizeof *offsets + offset;
    else if (!per_cpu_is_absolute)
      self->addresses[i] = base + offset;
    else
      self->addresses[i] = offsets[i] >= 0 ? offset : base - 1 - offset;
    if (i > 0 && self->addresses[i] < self->addresses[i - 1])
      return FALSE;
  }
  return TRUE;
}

static gboolean
read_based_addresses (KpSymbolTables *self, const KpPlaceReader *reader, guint64 offsets_place)
{
  const guint64 base_place = ALIGN_UP (offsets_place + self->n_symbols * sizeof (gint32), 8);
  const guint64 base = read_number (reader, base_place, sizeof base);

  if (base == 0 && reader->is_file)
    return read_addresses (self, reader, offsets_place, LOWEST_BASE);
  return base >= LOWEST_BASE && read_addresses (self, reader, offsets_place, base);
}

KpSymbolTables *
kp_symbol_tables_read (const KpPlaceReader *reader, guint64 signature_place)
{
  g_autoptr (KpSymbolTables) self = g_new0 (KpSymbolTables, 1);
  g_autofree Places *places = g_new0 (Places, 1);
  guint64 early_offsets_place;

  if (!read_tokens (self, reader, signature_place, places) || !find_markers (reader, places) ||
      !read_names (self, reader, places))
    return NULL;

  self->addresses = g_new (guint64, self->n_symbols);
  early_offsets_place =
      places->count - sizeof (guint64) - ALIGN_UP (self->n_symbols * sizeof (gint32), 8);
  if (!read_based_addresses (self, reader, early_offsets_place) &&
      !read_based_addresses (self, reader, places->index_end)) {
    self->gives_places = TRUE;
    if (!read_addresses (self, reader, places->index_end, 0))
      return NULL;
  }
  return g_steal_pointer (&self);
}

static gboolean
read_file (gpointer data, guint64 offset, void *buffer, gsize size)
{
  return kp_cursor_seek (data, offset, NULL) && kp_cursor_read_copy (data, buffer, size, NULL);
}

KpSymbolTables *
kp_symbol_tables_search_file (KpCursor file)
{
  static const char signature[] = KP_SYMBOL_TABLES_SIGNATURE;
  const guint8 *at = file.data;
  KpSymbolTables *tables = NULL;

  for (guint i = 0; i < MAX_SIGNATURES && tables == NULL; i++, at++) {
    at = memmem (at, file.data + file.size - at, signature, sizeof signature);
    if (at == NULL)
      break;
    tables = kp_symbol_tables_read (&(KpPlaceReader){ read_file, &file, TRUE }, at - file.data);
  }
  return tables;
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

gboolean
kp_symbol_tables_give_places (const KpSymbolTables *self)
{
  return self->gives_places;
}

void
kp_symbol_tables_move (KpSymbolTables *self, guint64 distance)
{
  for (guint32 i = 0; i < self->n_symbols; i++)
    self->addresses[i] += distance;
}

typedef struct {
  const char *name;
  guint64 *address;
  gboolean is_found;
} Search;

static gboolean
compare_name (gpointer data, guint64 address, char type, const char *name, const char *module)
{
  Search *search = data;

  search->is_found = g_str_equal (name, search->name);
  if (search->is_found)
    *search->address = address;
  return !search->is_found;
}

gboolean
kp_symbol_tables_find (const KpSymbolTables *self, const char *name, guint64 *address)
{
  Search search = { name, address };

  kp_symbol_tables_foreach (self, compare_name, &search);
  return search.is_found;
}
