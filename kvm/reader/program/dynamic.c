#include "kvm/reader/program/dynamic.h"

#define MAX_ENTRIES 512
#define MAX_BUCKETS (1 << 18)
#define MAX_CHAIN_LENGTH 4096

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
count_by_gnu_hash (const KpPagedElf *elf, guint64 address)
{
  struct {
    guint32 n_buckets;
    guint32 first_hashed;
    guint32 n_filter_words;
    guint32 filter_shift;
  } header;
  guint64 buckets, chains, n_left;
  guint32 last = 0, hash;

  if (address == 0 || !kp_paged_elf_read (elf, address, &header, sizeof header) ||
      header.n_buckets > MAX_BUCKETS)
    return 0;
  buckets = address + sizeof header + header.n_filter_words * sizeof (guint64);
  chains = buckets + header.n_buckets * sizeof (guint32);

  /* Linkers sort the symbols by bucket, so that chain is the last bucket's that has one. */
  for (n_left = header.n_buckets; last == 0 && n_left > 0; n_left--)
    if (!kp_paged_elf_read (elf, buckets + (n_left - 1) * sizeof last, &last, sizeof last))
      return 0;
  if (last < header.first_hashed)
    return 0;

  for (guint64 i = last; i - last < MAX_CHAIN_LENGTH; i++) {
    if (!kp_paged_elf_read (elf, chains + (i - header.first_hashed) * sizeof hash, &hash,
                            sizeof hash))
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

  if (count == 0)
    count = count_by_gnu_hash (elf, get_tag (tags, DT_GNU_HASH));
  return count != 0 ? count : count_by_distance (tags);
}

KpDynamic
kp_dynamic_read (const KpPagedElf *elf)
{
  guint64 n_symbols, relative_size;
  Tags tags;

  if (!read_tags (elf, &tags))
    return (KpDynamic){ 0 };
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
