#include "kvm/reader/program/dynamic.h"

#include <libelf.h>

#include "kvm/wire/abi.h"

#define MAX_ENTRIES 512
#define MAX_BUCKETS (1 << 18)
#define MAX_CHAIN_LENGTH 4096
#define MAX_GUESSES 4
#define N_WITNESSES 32

typedef struct {
  guint32 n_buckets;
  guint32 first_hashed;
  guint32 n_filter_words;
  guint32 filter_shift;
} GnuHashHeader;

typedef struct {
  GnuHashHeader header;
  guint64 buckets;
  guint64 chains; /* Each hashed symbol's hash, whose lowest bit says that it ends a chain. */
} GnuHash;

typedef struct {
  Elf64_Dyn entries[MAX_ENTRIES];
  guint n_entries;
} Tags;

/* Fails unless the end is in memory, since a missing tag would change what the others mean. */
static gboolean
read_tags (const KpPagedElf *elf, Tags *tags)
{
  const gsize size = kp_paged_elf_read_some (elf, elf->dynamic.address, tags->entries,
                                             MIN (elf->dynamic.size, sizeof tags->entries));

  for (tags->n_entries = 0; tags->n_entries < size / sizeof (Elf64_Dyn); tags->n_entries++)
    if (tags->entries[tags->n_entries].d_tag == DT_NULL)
      return TRUE;
  return FALSE;
}

/* Returns: its value, or 0. */
static guint64
get_tag (const Tags *tags, gint64 tag)
{
  for (guint i = 0; i < tags->n_entries; i++)
    if (tags->entries[i].d_tag == tag)
      return tags->entries[i].d_un.d_val;
  return 0;
}

static KpSegment
locate (const KpPagedElf *elf, guint64 address, guint64 size)
{
  KpSegment table = kp_paged_elf_locate (elf, address);

  table.size = address != 0 && size <= table.size ? size : 0;
  return table;
}

static gboolean
read_gnu_hash (const KpPagedElf *elf, guint64 address, GnuHash *table)
{
  const GnuHashHeader *header = &table->header;

  if (address == 0 || !kp_paged_elf_read (elf, address, &table->header, sizeof *header))
    return FALSE;
  table->buckets = address + sizeof *header + header->n_filter_words * sizeof (guint64);
  table->chains = table->buckets + header->n_buckets * sizeof (guint32);
  return header->n_buckets > 0 && header->n_buckets <= MAX_BUCKETS && header->first_hashed > 0 &&
         __builtin_popcount (header->n_filter_words) == 1 && header->filter_shift < 32;
}

static guint64
locate_hash (const GnuHash *table, guint64 symbol_index)
{
  return table->chains + (symbol_index - table->header.first_hashed) * sizeof (guint32);
}

/* These three return the number of symbols, or 0. */

static guint64
count_by_hash (const KpPagedElf *elf, guint64 address)
{
  struct {
    guint32 n_buckets;
    guint32 n_symbols;
  } header;

  return address != 0 && kp_paged_elf_read (elf, address, &header, sizeof header) ? header.n_symbols
                                                                                  : 0;
}

/* The last symbol ends the chain that starts last. */
static guint64
count_by_gnu_hash (const KpPagedElf *elf, const GnuHash *table)
{
  guint32 last = 0, hash;

  /* Linkers sort the symbols by bucket, so that chain is the last bucket's that has one. */
  for (guint64 n_left = table->header.n_buckets; last == 0 && n_left > 0; n_left--)
    if (!kp_paged_elf_read (elf, table->buckets + (n_left - 1) * sizeof last, &last, sizeof last))
      return 0;
  if (last < table->header.first_hashed)
    return 0;

  for (guint64 i = last; i - last < MAX_CHAIN_LENGTH; i++) {
    if (!kp_paged_elf_read (elf, locate_hash (table, i), &hash, sizeof hash))
      break;
    if (hash & 1)
      return i + 1;
  }
  return 0;
}

/* Linkers differ in which table comes after the symbols. */
static guint64
count_by_distance (const Tags *tags)
{
  static const gint64 tables[] = {
    DT_STRTAB, DT_VERSYM, DT_VERDEF, DT_VERNEED, DT_HASH, DT_GNU_HASH
  };
  const guint64 start = get_tag (tags, DT_SYMTAB);
  guint64 end = G_MAXUINT64;

  for (gsize i = 0; i < G_N_ELEMENTS (tables); i++)
    if (get_tag (tags, tables[i]) > start)
      end = MIN (end, get_tag (tags, tables[i]));
  return end != G_MAXUINT64 ? (end - start) / sizeof (Elf64_Sym) : 0;
}

static guint64
count_symbols (const KpPagedElf *elf, const Tags *tags)
{
  guint64 count = count_by_hash (elf, get_tag (tags, DT_HASH));
  GnuHash table;

  if (count == 0 && read_gnu_hash (elf, get_tag (tags, DT_GNU_HASH), &table))
    count = count_by_gnu_hash (elf, &table);
  return count != 0 ? count : count_by_distance (tags);
}

/* Whether the symbol at @index has the name that @table has the hash of. */
static gboolean
bears_witness (const KpPagedElf *elf, const GnuHash *table, const KpDynamic *guess, guint64 index)
{
  g_autofree char *name = NULL;
  Elf64_Sym symbol;
  guint32 hash;

  if (!kp_paged_elf_read (elf, locate_hash (table, index), &hash, sizeof hash) ||
      !kp_paged_elf_read (elf, guess->symbols.address + index * sizeof symbol, &symbol,
                          sizeof symbol))
    return FALSE;
  name = kp_paged_elf_read_name (elf, &guess->strings, symbol.st_name);
  return name != NULL && (elf_gnu_hash (name) | 1) == (hash | 1);
}

/* GNU ld puts the symbols right after their hashes, and then their names. */
static gboolean
find_tables_after (const KpPagedElf *elf, const GnuHash *table, KpDynamic *found)
{
  const guint64 count = count_by_gnu_hash (elf, table);
  const guint64 symbols = (locate_hash (table, count) + 7) & ~7ull;
  const guint64 size = count * sizeof (Elf64_Sym);
  const KpDynamic guess = { .symbols = locate (elf, symbols, size),
                            .strings = kp_paged_elf_locate (elf, symbols + size) };

  for (guint64 i = table->header.first_hashed; i < count; i += count / N_WITNESSES + 1) {
    if (bears_witness (elf, table, &guess, i)) {
      *found = guess;
      return TRUE;
    }
  }
  return FALSE;
}

/* A process has its own copy of the dynamic section, so the file's is the first page to be evicted,
 * while the symbols stay mapped. Their hashes usually begin in the first page. */
static KpDynamic
find_tables_without_tags (const KpPagedElf *elf)
{
  KpDynamic found = { 0 };
  guint n_guesses = 0;
  GnuHash table;

  for (guint64 offset = 0; offset < KP_PAGE_SIZE && n_guesses < MAX_GUESSES; offset += 8) {
    if (!read_gnu_hash (elf, elf->segments[0].address + offset, &table))
      continue;
    if (find_tables_after (elf, &table, &found))
      break;
    n_guesses++;
  }
  return found;
}

KpDynamic
kp_dynamic_read (const KpPagedElf *elf)
{
  guint64 n_symbols, relative_size;
  Tags tags;

  if (elf->dynamic.size == 0)
    return (KpDynamic){ 0 };
  if (!read_tags (elf, &tags))
    return find_tables_without_tags (elf);
  n_symbols = count_symbols (elf, &tags);
  relative_size = get_tag (&tags, DT_RELACOUNT) * sizeof (Elf64_Rela);
  return (KpDynamic){
    locate (elf, get_tag (&tags, DT_SYMTAB), n_symbols * sizeof (Elf64_Sym)),
    locate (elf, get_tag (&tags, DT_VERSYM), n_symbols * sizeof (Elf64_Versym)),
    locate (elf, get_tag (&tags, DT_STRTAB), get_tag (&tags, DT_STRSZ)),
    locate (elf, get_tag (&tags, DT_JMPREL), get_tag (&tags, DT_PLTRELSZ)),
    locate (elf, get_tag (&tags, DT_RELA) + relative_size,
            get_tag (&tags, DT_RELASZ) - relative_size),
  };
}
