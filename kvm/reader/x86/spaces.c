#include "kvm/reader/x86/spaces.h"

#include <string.h>

#define N_ENTRIES (1 << KP_PTE_INDEX_BITS)
#define N_USER_ENTRIES (N_ENTRIES / 2)
#define MAX_TABLES 4096
#define SEARCHED_SIZE (16 << 20)

/* Where the entries of a top table's lower half lead; 0 for those that aren't present. */
typedef struct {
  guint64 gpas[N_USER_ENTRIES];
} UserHalf;

typedef struct {
  KpSpace public;
  guint64 table_gpa;
  guint n_forerunners; /* Spaces that have had the same table. */

  /* Its highest entry when it was first seen. That maps its stack or its system's libraries, and so
   * stays for as long as the process does. */
  guint anchor_index;
  guint64 anchor_gpa;
} Space;

struct _KpSpaces {
  KpMemory *memory;
  GPtrArray *all;
  GHashTable *by_table;
};

static void
space_free (gpointer data)
{
  Space *space = data;

  g_free (space->public.name);
  g_free (space->public.program);
  g_free (space);
}

KpSpaces *
kp_spaces_new (KpMemory *memory)
{
  KpSpaces *self = g_new (KpSpaces, 1);

  *self = (KpSpaces){ memory, g_ptr_array_new_with_free_func (space_free),
                      g_hash_table_new (NULL, NULL) };
  return self;
}

void
kp_spaces_free (KpSpaces *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->by_table);
  g_ptr_array_unref (self->all);
  g_free (self);
}

static guint64
follow (guint64 entry)
{
  return entry & KP_PTE_PRESENT ? entry & KP_PTE_ADDRESS_MASK : 0;
}

static UserHalf
read_user_half (const KpSpaces *self, guint64 table_gpa)
{
  UserHalf half;

  if (!kp_memory_read_physical (self->memory, table_gpa, &half, sizeof half))
    return (UserHalf){ 0 };
  for (guint i = 0; i < N_USER_ENTRIES; i++)
    half.gpas[i] = follow (half.gpas[i]);
  return half;
}

static gboolean
has_anchor (const UserHalf *half, const Space *space)
{
  return space->anchor_gpa != 0 && half->gpas[space->anchor_index] == space->anchor_gpa;
}

/* Returns: (nullable): the space whose own table leads to all the same places as @half. */
static Space *
find_twin (const KpSpaces *self, const UserHalf *half)
{
  for (guint i = self->all->len; i-- > 0;) {
    Space *space = self->all->pdata[i];

    if (has_anchor (half, space)) {
      const UserHalf own = read_user_half (self, space->table_gpa);

      if (memcmp (&own, half, sizeof own) == 0)
        return space;
    }
  }
  return NULL;
}

static Space *
add_space (KpSpaces *self, Space space)
{
  GString *name = g_string_new (NULL);

  g_string_printf (name, "space-%" G_GINT64_MODIFIER "x", space.table_gpa);
  if (space.n_forerunners > 0)
    g_string_append_printf (name, "-%u", space.n_forerunners + 1);
  space.public.name = g_string_free (name, FALSE);
  g_ptr_array_add (self->all, g_memdup2 (&space, sizeof space));
  return self->all->pdata[self->all->len - 1];
}

KpSpace *
kp_spaces_find (KpSpaces *self, KpPaging paging)
{
  const guint64 table_gpa = paging & KP_PTE_ADDRESS_MASK;
  const UserHalf half = read_user_half (self, table_gpa);
  guint highest = N_USER_ENTRIES - 1;
  Space *known, *space;

  if (MAX (g_hash_table_size (self->by_table), self->all->len) >= MAX_TABLES) {
    g_hash_table_remove_all (self->by_table);
    g_ptr_array_set_size (self->all, 0);
  }
  while (highest > 0 && half.gpas[highest] == 0)
    highest--;

  /* An empty half is that of the system's own space, or of a process that has just ended. */
  known = g_hash_table_lookup (self->by_table, GSIZE_TO_POINTER (table_gpa));
  if (known != NULL && (half.gpas[highest] == 0 || has_anchor (&half, known)))
    return &known->public;

  space = find_twin (self, &half);
  if (space == NULL)
    space = add_space (self, (Space){ .table_gpa = table_gpa,
                                      known != NULL ? known->n_forerunners + 1 : 0,
                                      highest,
                                      half.gpas[highest] });
  g_hash_table_insert (self->by_table, GSIZE_TO_POINTER (table_gpa), space);
  return &space->public;
}

static gboolean
maps_itself (const guint64 *table, guint64 table_gpa)
{
  for (guint i = N_USER_ENTRIES; i < N_ENTRIES; i++)
    if (follow (table[i]) == table_gpa)
      return TRUE;
  return FALSE;
}

KpPaging
kp_spaces_search_for_kernel (KpMemory *memory, guint n_levels, guint64 gva)
{
  g_autofree guint64 *words = g_malloc (KP_MAX_READ_SIZE);

  for (guint64 gpa = 0, found_gpa; gpa < SEARCHED_SIZE; gpa += KP_PAGE_SIZE) {
    if (gpa % KP_MAX_READ_SIZE == 0)
      kp_memory_fetch (memory, gpa, words, KP_MAX_READ_SIZE);
    if (gpa == 0 || !maps_itself (words + gpa % KP_MAX_READ_SIZE / sizeof *words, gpa))
      continue;
    kp_memory_set_paging (memory, gpa | n_levels);
    if (kp_memory_translate (memory, gva, &found_gpa))
      return gpa | n_levels;
  }
  return 0;
}
