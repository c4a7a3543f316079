#include "kvm/reader/program/body.h"

#include <stdlib.h>
#include <string.h>

#include "kvm/reader/x86/effects.h"
#include "src/base/compare.h"

/* An interpreter's main loop has about 15,000. */
#define MAX_INSTRUCTIONS 65536
#define MAX_COLD_INSTRUCTIONS 4096
#define MAX_COLD_JUMP 2048

typedef struct {
  guint64 order; /* From the function's start, so that its cold parts come last. */
  KpEffects effects;
} Path;

typedef struct {
  KpInstructions *code;
  KpAddressRange function;
  KpBody *body;
  GHashTable *sizes; /* Of the instructions that have been visited, by address. */
  guint n_cold;
  GQueue branches; /* Of Path. */

  /* A call may never return, so what follows it waits until no branch can lead there instead. */
  GTree *returns;

  gboolean has_loaded_distance;
  KpEffects at_switch;
  guint64 guess; /* The block that is being taken for a case of that switch, or 0. */
  gboolean is_guess_tied;
  guint64 last_address; /* The highest within the function that has been visited. */
} Follower;

static Path *
path_new (const Follower *self, guint64 address, const KpEffects *effects)
{
  return g_memdup2 (&(Path){ address - self->function.start, *effects }, sizeof (Path));
}

static gboolean
is_frameless (const KpEffects *effects)
{
  gint32 change;

  return kp_effects_get_sp_change (effects, &change) && change == 0;
}

static void
add_row (Follower *self, KpBodyRow row)
{
  GArray *rows = self->body->rows;
  KpBodyRow *last = rows->len > 0 ? &g_array_index (rows, KpBodyRow, rows->len - 1) : NULL;

  if (last != NULL && last->range.end == row.range.start && last->is_guessed == row.is_guessed &&
      memcmp (&last->rule, &row.rule, sizeof row.rule) == 0)
    last->range.end = row.range.end;
  else
    g_array_append_val (rows, row);
}

static void
take_jump (Follower *self, guint64 address, guint64 target, const KpEffects *effects)
{
  const gboolean is_within = kp_address_range_contains (self->function, target);

  if (!is_within && is_frameless (effects))
    g_array_append_val (self->body->tail_calls, target);
  /* A cold part that runs on into another function's would lead into all of that function. */
  else if (is_within || kp_address_range_contains (self->function, address) ||
           target - address + MAX_COLD_JUMP < 2 * MAX_COLD_JUMP)
    g_queue_push_head (&self->branches, path_new (self, target, effects));
}

/* With no frame, only its table tells a switch from a tail call. */
static void
take_indirect_jump (Follower *self, const KpDecoded *jump, const KpEffects *effects)
{
  /* A JIT's trampolines move the stack before they jump. */
  self->body->goes_anywhere |= is_frameless (effects) || (jump->target_kind == KP_TARGET_POINTER &&
                                                          !self->has_loaded_distance);
  if (jump->target_kind == KP_TARGET_SLOT ||
      (is_frameless (effects) && jump->target_kind != KP_TARGET_TABLE &&
       !self->has_loaded_distance) ||
      (self->body->has_switch && !is_frameless (&self->at_switch)))
    return;
  self->body->has_switch = TRUE;
  self->at_switch = *effects;
}

static gboolean
may_visit (Follower *self, guint64 address)
{
  if (g_hash_table_contains (self->sizes, GSIZE_TO_POINTER (address)))
    return FALSE;
  if (kp_address_range_contains (self->function, address)
          ? g_hash_table_size (self->sizes) < MAX_INSTRUCTIONS
          : self->n_cold++ < MAX_COLD_INSTRUCTIONS)
    return TRUE;
  self->body->goes_anywhere = TRUE;
  return FALSE;
}

/* Whether it goes back into the function or leaves it properly, as a stranger's code would not. */
static gboolean
ties_guess (const Follower *self, const KpDecoded *instruction, const KpEffects *effects)
{
  if (instruction->flow != KP_FLOW_JUMP && instruction->flow != KP_FLOW_BRANCH)
    return instruction->flow == KP_FLOW_RETURN && is_frameless (effects);
  return instruction->target_kind != KP_TARGET_DIRECT || is_frameless (effects) ||
         (instruction->target >= self->function.start && instruction->target < self->guess);
}

/* Returns: whether the next instruction is to be followed now. */
static gboolean
visit (Follower *self, guint64 address, const KpDecoded *instruction, KpEffects *effects)
{
  const KpFrameRule rule = kp_effects_get_rule_at_end (effects);
  const guint64 next = address + instruction->size;

  g_hash_table_insert (self->sizes, GSIZE_TO_POINTER (address),
                       GUINT_TO_POINTER (instruction->size));
  add_row (self, (KpBodyRow){ { address, next }, rule, self->guess != 0 });
  kp_effects_apply (effects, instruction);
  self->has_loaded_distance |= instruction->loads_distance;
  if (kp_address_range_contains (self->function, address)) {
    self->last_address = MAX (self->last_address, address);
    self->is_guess_tied |= ties_guess (self, instruction, effects);
    self->body->is_unbalanced |= instruction->flow == KP_FLOW_RETURN && self->guess == 0 &&
                                 rule.sp.kind != KP_VALUE_UNKNOWN && !is_frameless (effects);
  }

  if (instruction->flow == KP_FLOW_CALL) {
    Path *path = path_new (self, next, effects);

    self->body->has_calls = TRUE;
    self->body->has_frame_pointer |= rule.sp.base == KP_X86_BP;
    g_tree_replace (self->returns, path, path);
    return FALSE;
  }
  if (instruction->flow == KP_FLOW_JUMP && instruction->target_kind != KP_TARGET_DIRECT)
    take_indirect_jump (self, instruction, effects);
  else if (instruction->flow == KP_FLOW_JUMP || instruction->flow == KP_FLOW_BRANCH)
    take_jump (self, address, instruction->target, effects);

  /* Assembly may run on into the next function. */
  if (next == self->function.end && kp_decoded_goes_on (instruction) && is_frameless (effects))
    take_jump (self, address, next, effects);
  return kp_decoded_goes_on (instruction);
}

/* @path: (transfer full) */
static void
follow_path (Follower *self, Path *path)
{
  for (guint64 address = self->function.start + path->order;
       address != self->function.end && may_visit (self, address);) {
    const KpDecoded instruction = kp_instructions_decode (self->code, address);

    self->body->goes_anywhere |= instruction.flow == KP_FLOW_UNKNOWN;
    if (instruction.flow == KP_FLOW_UNKNOWN || !visit (self, address, &instruction, &path->effects))
      break;
    address += instruction.size;
  }
  g_free (path);
}

/* Returns: (transfer full) (nullable) */
static Path *
take_next_path (Follower *self)
{
  GTreeNode *first = g_tree_node_first (self->returns);
  Path *path = g_queue_pop_head (&self->branches);

  if (path == NULL && first != NULL) {
    path = g_tree_node_value (first);
    g_tree_steal (self->returns, path);
  }
  return path;
}

static void
follow_from (Follower *self, guint64 address, const KpEffects *effects)
{
  for (Path *path = path_new (self, address, effects); path != NULL; path = take_next_path (self))
    follow_path (self, path);
}

static guint
get_size (const Follower *self, guint64 address)
{
  return GPOINTER_TO_UINT (g_hash_table_lookup (self->sizes, GSIZE_TO_POINTER (address)));
}

/* Past the code that is known, the cold parts of other functions may follow.
 * Returns: FALSE if it is one of those. */
static gboolean
guess_case (Follower *self, guint64 address, const KpEffects *at_switch)
{
  const guint n_rows = self->body->rows->len;

  self->guess = address;
  self->is_guess_tied = address < self->last_address;
  follow_from (self, address, at_switch);
  if (!self->is_guess_tied)
    g_array_set_size (self->body->rows, n_rows);
  return self->is_guess_tied;
}

/* The tables of a switch lie in pages of data, and an interpreter's targets in no table at all. */
static void
guess_cases (Follower *self)
{
  const KpEffects at_switch = self->at_switch;
  guint size = 1;

  for (guint64 address = self->function.start; address < self->function.end && size > 0;
       address += size) {
    KpDecoded instruction;

    size = get_size (self, address);
    if (size > 0)
      continue;
    instruction = kp_instructions_decode_flow (self->code, address);
    size = instruction.size;
    if (instruction.flow != KP_FLOW_NOP && instruction.flow != KP_FLOW_TRAP &&
        !guess_case (self, address, &at_switch))
      break;
  }
}

static int
compare_rows (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const KpBodyRow *) right)->range.start,
                             ((const KpBodyRow *) left)->range.start);
}

/* Rows overlap where a branch jumps over a prefix, as glibc's atomic operations do. */
static void
sort_rows (Follower *self)
{
  g_autoptr (GArray) rows = self->body->rows;
  guint64 end = 0;

  g_array_sort (rows, compare_rows);
  self->body->rows = g_array_new (FALSE, FALSE, sizeof (KpBodyRow));
  for (guint i = 0; i < rows->len; i++) {
    KpBodyRow row = g_array_index (rows, KpBodyRow, i);

    row.range.start = MAX (row.range.start, end);
    if (row.range.start < row.range.end)
      add_row (self, row);
    end = MAX (end, row.range.end);
  }
}

KpBody *
kp_body_follow (KpInstructions *code, KpAddressRange function)
{
  g_autoptr (GHashTable) sizes = g_hash_table_new (NULL, NULL);
  g_autoptr (GTree) returns = g_tree_new_full (kp_compare_u64_keys, NULL, NULL, g_free);
  Follower self = { code, function, g_new0 (KpBody, 1), sizes, .returns = returns };
  KpEffects effects;

  self.body->rows = g_array_new (FALSE, FALSE, sizeof (KpBodyRow));
  self.body->tail_calls = g_array_new (FALSE, FALSE, sizeof (guint64));
  kp_effects_init (&effects);
  follow_from (&self, function.start, &effects);
  if (self.body->has_switch)
    guess_cases (&self);
  sort_rows (&self);
  return self.body;
}

void
kp_body_free (KpBody *self)
{
  if (self == NULL)
    return;
  g_array_unref (self->tail_calls);
  g_array_unref (self->rows);
  g_free (self);
}

static int
place_address (const void *key, const void *element)
{
  const KpAddressRange range = ((const KpBodyRow *) element)->range;
  const guint64 address = *(const guint64 *) key;

  return address < range.start ? -1 : address >= range.end;
}

const KpBodyRow *
kp_body_find_row (const KpBody *self, guint64 address)
{
  return self->rows->len > 0 ? bsearch (&address, self->rows->data, self->rows->len,
                                        sizeof (KpBodyRow), place_address)
                             : NULL;
}
