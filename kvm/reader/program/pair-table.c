#include "kvm/reader/program/pair-table.h"

#include "kvm/wire/abi.h"

#define PAIR_SIZE 8
/* One search gives up after this many pages, which would hold 131,072 functions. */
#define MAX_MISSING_PAGES 256

typedef struct {
  const KpPairTable *table;
  const KpPagedElf *elf;
  guint64 offset; /* Of the table in the file. */
  gint64 low;     /* The pairs from here up to @high are yet to be compared. */
  gint64 high;
  guint n_missing;
} Search;

static gboolean
read_start (Search *search, gint64 index, guint64 *start)
{
  gint32 distance;

  if (!kp_paged_elf_read_file (search->elf, search->offset + index * PAIR_SIZE, &distance,
                               sizeof distance)) {
    search->n_missing++;
    return FALSE;
  }
  *start = search->table->base + distance;
  return TRUE;
}

/* Returns: how many pairs start before the one at @index on its page. */
static gint64
count_before (const Search *search, gint64 index)
{
  return (search->offset + index * PAIR_SIZE) % KP_PAGE_SIZE / PAIR_SIZE;
}

/* Finds a pair that is in memory, going outward from the middle a page at a time. */
static gboolean
find_pivot (Search *search, gint64 *index, guint64 *start)
{
  gint64 above = search->low + (search->high - search->low) / 2;
  gint64 below = above - count_before (search, above) - 1;

  while ((above < search->high || below >= search->low) && search->n_missing < MAX_MISSING_PAGES) {
    *index = above;
    if (above < search->high && read_start (search, above, start))
      return TRUE;
    *index = below;
    if (below >= search->low && read_start (search, below, start))
      return TRUE;
    above += (gint64) (KP_PAGE_SIZE / PAIR_SIZE) - count_before (search, above);
    below -= (gint64) (KP_PAGE_SIZE / PAIR_SIZE);
  }
  return FALSE;
}

gboolean
kp_pair_table_find (const KpPairTable *self, const KpPagedElf *elf, guint64 address, KpPair *pair)
{
  const KpSegment *code = kp_paged_elf_find_segment (elf, address, PF_X);
  const KpSegment bytes = kp_paged_elf_locate (elf, self->address);
  Search search = { self, elf, bytes.offset, .high = self->n_pairs };
  KpAddressRange range;

  if (code == NULL || self->n_pairs > bytes.size / PAIR_SIZE)
    return FALSE;

  range = (KpAddressRange){ 0, code->address + code->size };
  while (search.low < search.high) {
    guint64 start;
    gint64 index;

    if (!find_pivot (&search, &index, &start))
      return FALSE;
    if (start <= address) {
      search.low = index + 1;
      range.start = start;
    } else {
      search.high = index;
      range.end = MIN (range.end, start);
    }
  }
  if (search.low == 0 || range.start < code->address)
    return FALSE;
  *pair = (KpPair){ range, self->address + search.low * PAIR_SIZE - sizeof (guint32) };
  return TRUE;
}
