#include "kvm/reader/program/functions.h"

#include <string.h>

#include "kvm/reader/program/outline.h"

#define MAX_TAIL_CALLS 32
#define LEAST_FRAME_POINTERS 8
#define MOST_EXCEPTIONS_PERCENT 10

/* A tail call by a table, in a function that was taken to end too soon, lands this near. */
#define MAX_CASE_DISTANCE 65536

/* What GLib and the allocator add to each. */
#define ENTRY_OVERHEAD 256

typedef struct {
  KpBody *body;
  gboolean is_doubtful;
} Entry;

struct _KpProgramFunctions {
  KpInstructions *code;
  KpOutline *outline;
  GHashTable *entries;  /* By start. */
  GHashTable *verdicts; /* A start that a symbol or a table gives, to whether it is an entry. */
  guint n_calling;
  guint n_frame_pointers;
  gsize weight;
};

static void
entry_free (gpointer data)
{
  kp_body_free (((Entry *) data)->body);
  g_free (data);
}

KpProgramFunctions *
kp_program_functions_new (KpInstructions *code)
{
  KpProgramFunctions *self = g_new (KpProgramFunctions, 1);

  *self = (KpProgramFunctions){ code, kp_outline_new (code),
                                g_hash_table_new_full (NULL, NULL, NULL, entry_free),
                                g_hash_table_new (NULL, NULL) };
  return self;
}

void
kp_program_functions_free (KpProgramFunctions *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->verdicts);
  g_hash_table_unref (self->entries);
  kp_outline_free (self->outline);
  g_free (self);
}

/* Finds the function, or the cold part, that a symbol or the table's index puts at @address. */
static gboolean
find_listed (const KpProgramFunctions *self, guint64 address, KpAddressRange *range)
{
  const KpElfFunction *symbol = kp_binary_find_symbol (self->code->binary, address);

  if (symbol != NULL) {
    *range = (KpAddressRange){ symbol->start, symbol->start + symbol->size };
    return TRUE;
  }
  /* Code that has no table lies between two entries too. */
  return kp_binary_find_indexed (self->code->binary, address, range) &&
         range->start >= kp_binary_find_gap (self->code->binary, address).start;
}

static guint64
find_end (KpProgramFunctions *self, guint64 start)
{
  KpAddressRange range;

  return find_listed (self, start, &range)
             ? range.end
             : kp_outline_find_end (self->outline, start,
                                    kp_binary_find_gap (self->code->binary, start));
}

static gsize
weigh (const Entry *entry)
{
  return ENTRY_OVERHEAD + entry->body->rows->len * sizeof (KpBodyRow) +
         entry->body->tail_calls->len * sizeof (guint64);
}

const KpBody *
kp_program_functions_enter (KpProgramFunctions *self, guint64 start)
{
  Entry *entry = g_hash_table_lookup (self->entries, GSIZE_TO_POINTER (start));
  const guint64 n_misses = self->code->n_misses;

  if (entry == NULL) {
    entry = g_new (Entry, 1);
    entry->body = kp_body_follow (self->code, (KpAddressRange){ start, find_end (self, start) });
    entry->is_doubtful = self->code->n_misses != n_misses;
    g_hash_table_insert (self->entries, GSIZE_TO_POINTER (start), entry);
    self->n_calling += entry->body->has_calls;
    self->n_frame_pointers += entry->body->has_frame_pointer;
    self->weight += weigh (entry);
  }
  self->code->n_misses += entry->is_doubtful;
  return entry->body;
}

static gboolean
is_entry (KpProgramFunctions *self, KpAddressRange range)
{
  const KpElfFunction *symbol = kp_binary_find_symbol (self->code->binary, range.start);
  const guint64 n_misses = self->code->n_misses;
  gpointer verdict;

  if (symbol != NULL)
    return strstr (symbol->name, ".cold") == NULL;
  if (g_hash_table_lookup_extended (self->verdicts, GSIZE_TO_POINTER (range.start), NULL, &verdict))
    return verdict != NULL;
  verdict = GINT_TO_POINTER (kp_outline_is_entry (self->outline, range));
  if (self->code->n_misses == n_misses)
    g_hash_table_insert (self->verdicts, GSIZE_TO_POINTER (range.start), verdict);
  return verdict != NULL;
}

/* A start that doesn't lead to @address is a neighbour's. */
static KpProgramFunction
find_by_code (KpProgramFunctions *self, guint64 address)
{
  const KpAddressRange gap = kp_binary_find_gap (self->code->binary, address);
  const guint64 start = kp_outline_find_start (self->outline, address, gap);
  const KpBody *body = start != 0 ? kp_program_functions_enter (self, start) : NULL;

  if (body != NULL && kp_body_find_row (body, address) != NULL)
    return (KpProgramFunction){ { start, find_end (self, start) }, body };
  return (KpProgramFunction){ { kp_outline_find_block (self->outline, address, gap) } };
}

KpProgramFunction
kp_program_functions_find (KpProgramFunctions *self, guint64 address)
{
  KpProgramFunction function = { 0 };

  if (!find_listed (self, address, &function.range))
    return find_by_code (self, address);
  if (is_entry (self, function.range))
    function.body = kp_program_functions_enter (self, function.range.start);
  return function;
}

guint64
kp_program_functions_find_start (KpProgramFunctions *self, guint64 address)
{
  KpAddressRange range;

  return find_listed (self, address, &range) ? range.start
                                             : find_by_code (self, address).range.start;
}

static gboolean
is_queued (const guint64 *queue, guint n_queued, guint64 entry)
{
  for (guint i = 0; i < n_queued; i++)
    if (queue[i] == entry)
      return TRUE;
  return FALSE;
}

KpReach
kp_program_functions_reach (KpProgramFunctions *self, guint64 entry, guint64 address, guint64 start)
{
  guint64 queue[MAX_TAIL_CALLS] = { entry };
  KpReach reach = KP_REACH_NEVER;
  guint n_queued = 1;

  for (guint i = 0; i < n_queued; i++) {
    const KpBody *body = NULL;

    if (address != 0 && is_queued (queue, n_queued, start))
      return KP_REACH_KNOWN;
    body = kp_program_functions_enter (self, queue[i]);
    if (kp_body_find_row (body, address) != NULL)
      return KP_REACH_KNOWN;
    if (body->goes_anywhere || (body->has_switch && address - queue[i] < MAX_CASE_DISTANCE))
      reach = KP_REACH_POSSIBLY;
    if (reach == KP_REACH_POSSIBLY && address == 0)
      break;

    for (guint j = 0; j < body->tail_calls->len; j++) {
      const guint64 target = g_array_index (body->tail_calls, guint64, j);

      if (n_queued == MAX_TAIL_CALLS)
        reach = KP_REACH_POSSIBLY;
      else if (!is_queued (queue, n_queued, target))
        queue[n_queued++] = target;
    }
  }
  return reach;
}

gboolean
kp_program_functions_keep_frame_pointers (const KpProgramFunctions *self)
{
  return self->n_frame_pointers >= LEAST_FRAME_POINTERS &&
         self->n_calling - self->n_frame_pointers <=
             self->n_calling * MOST_EXCEPTIONS_PERCENT / 100;
}

static gboolean
forget_if_doubtful (gpointer start, gpointer data, gpointer functions)
{
  const Entry *entry = data;

  ((KpProgramFunctions *) functions)->weight -= entry->is_doubtful ? weigh (entry) : 0;
  return entry->is_doubtful;
}

void
kp_program_functions_forget_doubts (KpProgramFunctions *self)
{
  g_hash_table_foreach_remove (self->entries, forget_if_doubtful, self);
  kp_outline_forget_doubts (self->outline);
}

gsize
kp_program_functions_get_weight (const KpProgramFunctions *self)
{
  return self->weight + kp_outline_get_weight (self->outline) +
         g_hash_table_size (self->verdicts) * 2 * sizeof (gpointer);
}
