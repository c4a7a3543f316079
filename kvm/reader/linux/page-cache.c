#include "kvm/reader/linux/page-cache.h"

#include "kvm/reader/cache.h"

#define MAX_WEIGHT (16 << 20)

/* Pages that follow each other in the guest's RAM too are fetched in one round trip. */
#define MAX_RUN 16

/* An xarray's entry is a pointer to a folio, unless its low bits say otherwise. An internal one is
 * a pointer to a branch, or the number of the slot that has the large folio which it is part of. */
#define ENTRY_TAG_BITS 2
#define ENTRY_TAG_MASK 3
#define ENTRY_INTERNAL 2
#define BRANCH_BITS 6
#define BRANCH_SLOTS (1u << BRANCH_BITS)

struct _KpPageCache {
  KpKernelView *view;
  KpCache *pages;
};

static gsize
weigh_page (gconstpointer page)
{
  return KP_PAGE_SIZE;
}

KpPageCache *
kp_page_cache_new (KpKernelView *view)
{
  KpPageCache *self = g_new (KpPageCache, 1);

  *self = (KpPageCache){ view, kp_cache_new (MAX_WEIGHT, weigh_page, g_free) };
  return self;
}

void
kp_page_cache_free (KpPageCache *self)
{
  if (self == NULL)
    return;
  kp_cache_free (self->pages);
  g_free (self);
}

static gboolean
is_internal (guint64 entry)
{
  return (entry & ENTRY_TAG_MASK) == ENTRY_INTERNAL;
}

/* Each branch must be lower than the last, so none can loop. Returns: a folio's address, or 0. */
static guint64
find_folio (const KpKernelView *view, const KpGuestFile *file, guint64 index)
{
  const KpLookupLayout *layout = view->lookup;
  guint64 entry = kp_peek (view->recent, file->cache_gva + layout->cache_pages);

  for (guint above = 64; is_internal (entry);) {
    const guint64 branch_gva = entry - ENTRY_INTERNAL;
    const guint64 slots_gva = branch_gva + layout->branch_slots;
    const guint shift = kp_memory_read_number (view->recent, branch_gva + layout->branch_shift, 1);

    if (shift >= above)
      return 0;
    above = shift;
    entry = kp_peek (view->recent, slots_gva + (index >> shift) % BRANCH_SLOTS * sizeof entry);
    if (is_internal (entry) && entry >> ENTRY_TAG_BITS < BRANCH_SLOTS)
      entry = kp_peek (view->recent, slots_gva + (entry >> ENTRY_TAG_BITS) * sizeof entry);
  }
  return entry & ENTRY_TAG_MASK ? 0 : entry;
}

/* The tree only leads to a folio; what that says of itself decides.
 * Returns: the address of the struct page that has the file's bytes at @index, or 0. */
static guint64
find_in_folio (KpMemory *memory, const KpLookupLayout *layout, guint64 folio_gva,
               const KpGuestFile *file, guint64 index)
{
  guint64 page_gva;

  if (folio_gva == 0 || kp_peek (memory, folio_gva + layout->page_cache) != file->cache_gva ||
      !(kp_peek (memory, folio_gva) & layout->uptodate_flag))
    return 0;
  page_gva =
      folio_gva + (index - kp_peek (memory, folio_gva + layout->page_index)) * layout->page_size;
  return kp_peek_head (memory, page_gva, layout->page_head) == folio_gva ? page_gva : 0;
}

static KpCacheKey
make_key (const KpGuestFile *file, guint64 index)
{
  return (KpCacheKey){ { file->cache_gva, file->stamp, index } };
}

typedef struct {
  guint64 first_page_gva;
  guint64 folio_gvas[MAX_RUN];
  guint n_pages;
} Run;

static void
find_run (const KpPageCache *self, const KpGuestFile *file, guint64 index, Run *run)
{
  const KpKernelView *view = self->view;
  const guint page_size = view->lookup->page_size;

  run->folio_gvas[0] = find_folio (view, file, index);
  run->first_page_gva = find_in_folio (view->recent, view->lookup, run->folio_gvas[0], file, index);
  run->n_pages = run->first_page_gva != 0;
  while (run->n_pages > 0 && (index + run->n_pages) % MAX_RUN != 0) {
    const guint64 next = index + run->n_pages;
    const guint64 page_gva = run->first_page_gva + (guint64) run->n_pages * page_size;
    const guint64 folio_gva = find_folio (view, file, next);

    /* A folio that lies elsewhere would cost a round trip to ask. */
    if ((folio_gva != page_gva && folio_gva != run->folio_gvas[run->n_pages - 1]) ||
        kp_cache_lookup (self->pages, make_key (file, next)) != NULL ||
        find_in_folio (view->recent, view->lookup, folio_gva, file, next) != page_gva)
      break;
    run->folio_gvas[run->n_pages++] = folio_gva;
  }
}

/* The guest runs on, and may evict a page or write to the file while it is being read. */
static void
fetch (KpPageCache *self, const KpGuestFile *file, guint64 index)
{
  const KpLookupLayout *layout = self->view->lookup;
  g_autofree guint8 *bytes = NULL;
  KpMemory *present;
  guint64 gpa;
  Run run;

  if (kp_peek_stamp (self->view->recent, self->view->program, file->cache_gva) != file->stamp)
    return;
  find_run (self, file, index, &run);
  if (run.n_pages == 0)
    return;

  gpa = (run.first_page_gva - layout->pages_gva) / layout->page_size * KP_PAGE_SIZE;
  bytes = g_malloc (run.n_pages * KP_PAGE_SIZE);
  if (!kp_kernel_view_fetch (self->view, gpa, bytes, run.n_pages * KP_PAGE_SIZE)) {
    /* The host may have swapped out only some of the others. */
    if (run.n_pages == 1 || !kp_kernel_view_fetch (self->view, gpa, bytes, KP_PAGE_SIZE))
      return;
    run.n_pages = 1;
  }

  present = kp_kernel_view_look_again (self->view);
  if (kp_peek_stamp (present, self->view->program, file->cache_gva) != file->stamp)
    return;
  for (guint64 i = 0; i < run.n_pages; i++)
    if (find_in_folio (present, layout, run.folio_gvas[i], file, index + i) ==
        run.first_page_gva + i * layout->page_size)
      kp_cache_add (self->pages, make_key (file, index + i),
                    g_memdup2 (bytes + i * KP_PAGE_SIZE, KP_PAGE_SIZE));
}

const guint8 *
kp_page_cache_get (KpPageCache *self, const KpGuestFile *file, guint64 index)
{
  const guint8 *page = kp_cache_lookup (self->pages, make_key (file, index));

  if (page != NULL)
    return page;
  kp_cache_trim (self->pages);
  fetch (self, file, index);
  return kp_cache_lookup (self->pages, make_key (file, index));
}
