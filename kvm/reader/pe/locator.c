#include "kvm/reader/pe/locator.h"

#include "kvm/reader/pe/functions.h"
#include "src/base/hash.h"
#include "src/profile/other-guests.h"

/* Windows puts the modules of user mode on such boundaries, and drivers on any page. */
#define USER_ALIGNMENT 65536

/* So far below its code may a header lie: 128 MiB in the kernel, and 2 GiB in user mode. */
#define MAX_STEPS 32768
#define STEPS_PER_TRIP 256

#define SEARCH_LIFE_US (5 * G_TIME_SPAN_SECOND)
#define MAX_SEARCHES 16384
#define MAX_NAMES 4096

/* What a search from one address has found. A later one that gets there need go no further. */
typedef struct {
  KpPaging paging;
  guint64 from_gva;
  guint64 base_gva; /* 0 if it found no header. */
} Search;

struct _KpPeLocator {
  KpMachine machine;
  KpMemory *memory;
  GHashTable *searches;
  gint64 searches_born_us;

  /* A module keeps its name when the page with that is taken away. Two programs can have one
   * address, size and timestamp, so the key also has the page of RAM that holds the header. */
  GHashTable *names;

  /* Of the latest frame. */
  char *function;
  char build_id[sizeof "0123456701234567"];
  char stand_in[sizeof "module@0x0123456701234567"];
};

static guint
hash_search (gconstpointer key)
{
  const Search *search = key;

  return kp_hash_u64 (search->paging) + 31 * kp_hash_u64 (search->from_gva);
}

static gboolean
searches_equal (gconstpointer left, gconstpointer right)
{
  const Search *a = left, *b = right;

  return a->paging == b->paging && a->from_gva == b->from_gva;
}

KpPeLocator *
kp_pe_locator_new (const KpMachine *machine, KpMemory *memory)
{
  KpPeLocator *self = g_new (KpPeLocator, 1);

  *self = (KpPeLocator){ *machine, memory,
                         g_hash_table_new_full (hash_search, searches_equal, g_free, NULL),
                         .names = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free) };
  return self;
}

void
kp_pe_locator_free (KpPeLocator *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->searches);
  g_hash_table_unref (self->names);
  g_free (self->function);
  g_free (self);
}

/* Looks at @n_steps pages, from @gva down. Those that aren't mapped are passed over, since Windows
 * discards some sections and pages others out. Returns: the first that has a header, or 0. */
static guint64
probe_pages (KpPeLocator *self, guint64 gva, guint64 step, guint n_steps)
{
  KpRamPiece pieces[STEPS_PER_TRIP];
  guint64 gvas[STEPS_PER_TRIP] = { 0 };
  guint16 magics[STEPS_PER_TRIP];
  guint8 are_whole[STEPS_PER_TRIP];
  guint n_pieces = 0;
  KpPeModule module;

  for (guint i = 0; i < n_steps; i++) {
    gvas[n_pieces] = gva - i * step;
    pieces[n_pieces].size = sizeof *magics;
    n_pieces += kp_memory_translate (self->memory, gvas[n_pieces], &pieces[n_pieces].gpa);
  }
  if (n_pieces == 0)
    return 0;
  self->machine.gather (self->machine.data, pieces, n_pieces, (guint8 *) magics, are_whole);
  for (guint i = 0; i < n_pieces; i++)
    if (are_whole[i] && magics[i] == KP_PE_MAGIC &&
        kp_pe_module_open (&module, self->memory, gvas[i]))
      return gvas[i];
  return 0;
}

static guint64
search_down (KpPeLocator *self, Search at, guint64 step)
{
  const guint max_steps = MIN (at.from_gva / step, MAX_STEPS);
  const Search *earlier = NULL;
  guint64 base_gva = 0;

  for (guint n_done = 0, n_steps; n_done < max_steps && base_gva == 0 && earlier == NULL;
       n_done += n_steps) {
    const guint64 from_gva = at.from_gva;

    for (n_steps = 0; n_steps < MIN (max_steps - n_done, STEPS_PER_TRIP) &&
                      (earlier = g_hash_table_lookup (self->searches, &at)) == NULL;
         n_steps++)
      at.from_gva -= step;
    base_gva = probe_pages (self, from_gva, step, n_steps);
  }
  return base_gva == 0 && earlier != NULL ? earlier->base_gva : base_gva;
}

/* Returns: the address of the first header at or below @gva, or 0. */
static guint64
find_header (KpPeLocator *self, guint64 gva, guint64 step)
{
  const gint64 now_us = g_get_monotonic_time ();
  Search search = { kp_memory_get_paging (self->memory), gva - gva % step };

  if (now_us - self->searches_born_us > SEARCH_LIFE_US ||
      g_hash_table_size (self->searches) >= MAX_SEARCHES) {
    g_hash_table_remove_all (self->searches);
    self->searches_born_us = now_us;
  }
  search.base_gva = search_down (self, search, step);
  g_hash_table_add (self->searches, g_memdup2 (&search, sizeof search));
  return search.base_gva;
}

static const char *
name_module (KpPeLocator *self, const KpPeModule *module)
{
  g_autofree char *key = NULL;
  guint64 header_gpa = 0;
  char *name;

  g_snprintf (self->stand_in, sizeof self->stand_in, "module@0x%" G_GINT64_MODIFIER "x",
              module->base_gva);
  kp_memory_translate (self->memory, module->base_gva, &header_gpa);
  key =
      g_strdup_printf ("%s %s %" G_GINT64_MODIFIER "x", self->stand_in, self->build_id, header_gpa);
  name = g_hash_table_lookup (self->names, key);
  if (name != NULL)
    return name;
  name = kp_pe_module_read_name (module);
  if (name == NULL)
    return self->stand_in;
  if (g_hash_table_size (self->names) == MAX_NAMES)
    g_hash_table_remove_all (self->names);
  g_hash_table_insert (self->names, g_steal_pointer (&key), name);
  return name;
}

gboolean
kp_pe_locator_locate (KpPeLocator *self, guint64 gva, KpFrame *frame, gboolean *is_program)
{
  const guint64 base_gva =
      find_header (self, gva, frame->layer == KP_LAYER_GUEST_USER ? USER_ALIGNMENT : KP_PAGE_SIZE);
  KpPeModule module;
  KpPeRange section;

  if (base_gva == 0 || !kp_pe_module_open (&module, self->memory, base_gva) ||
      !kp_pe_module_find_code (&module, gva, &section))
    return FALSE;

  /* This is the key under which a symbol server keeps the file. */
  g_snprintf (self->build_id, sizeof self->build_id, "%08x%x", module.timestamp, module.size);
  g_clear_pointer (&self->function, g_free);
  frame->mapping = (KpMapping){ name_module (self, &module), self->build_id, KP_SECTION_PE };

  /* A function's pieces may lie far apart, with others between, so a frame tells only its start. */
  frame->offset = frame->function_offset =
      kp_pe_find_function (&module, section, gva - base_gva, &self->function);
  frame->name = self->function;
  *is_program = !module.is_library;
  return TRUE;
}
