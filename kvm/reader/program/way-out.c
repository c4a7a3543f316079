#include "kvm/reader/program/way-out.h"

#include "kvm/reader/x86/effects.h"

#define MAX_STEPS 2048
#define NO_CALL G_MININT32

typedef struct {
  guint64 address;
  gint32 highest_call_sp; /* As a change of RSP. */
  gboolean has_called;
  gboolean
      has_left_frame; /* It has popped something, and pushed, called or tested nothing since. */
  KpEffects effects;
} Path;

typedef struct {
  KpInstructions *code;
  guint64 end;
  GHashTable *visited;
  GQueue pending; /* Of Path, by their number of calls. */
  KpWayOut found;
  KpFrameRule *rule;
} Search;

/* After a call that never returns lies the next function, which returns with RSP where it was. */
static void
consider_return (Search *search, const Path *path, KpWayOut way)
{
  const KpFrameRule rule = kp_effects_get_rule_at_start (&path->effects);
  gint32 change;

  if (rule.sp.kind == KP_VALUE_UNKNOWN || rule.ip.kind == KP_VALUE_UNKNOWN ||
      (kp_effects_get_sp_change (&path->effects, &change) &&
       (change <= path->highest_call_sp || (change < 0 && rule.ip.kind == KP_VALUE_LOADED))))
    return;
  way = MIN (way, path->has_called ? KP_WAY_PAST_CALLS : KP_WAY_CERTAIN);
  if (way > search->found) {
    search->found = way;
    *search->rule = rule;
  }
}

static void
take_effects (Path *path, const KpDecoded *instruction)
{
  const KpValue before = path->effects.registers[KP_X86_SP];
  gint32 change;

  kp_effects_apply (&path->effects, instruction);
  if (instruction->flow == KP_FLOW_CALL) {
    path->has_called = TRUE;
    path->has_left_frame = FALSE;
    if (kp_effects_get_sp_change (&path->effects, &change))
      path->highest_call_sp = MAX (path->highest_call_sp, change);
  } else if (path->effects.registers[KP_X86_SP].offset != before.offset) {
    path->has_left_frame = path->effects.registers[KP_X86_SP].offset > before.offset;
  }
}

/* Returns: whether @path goes on without a call. */
static gboolean
step (Search *search, Path *path)
{
  const KpDecoded instruction = kp_instructions_decode (search->code, path->address);
  const gboolean is_direct = instruction.target_kind == KP_TARGET_DIRECT;
  Path *other;

  take_effects (path, &instruction);
  path->address += instruction.size;
  if (instruction.flow == KP_FLOW_JUMP && is_direct) {
    path->address = instruction.target;
    return TRUE;
  }
  if (instruction.flow == KP_FLOW_RETURN ||
      (instruction.flow == KP_FLOW_JUMP && instruction.target_kind == KP_TARGET_SLOT))
    consider_return (search, path, KP_WAY_CERTAIN);
  else if (instruction.flow == KP_FLOW_JUMP)
    consider_return (search, path, path->has_left_frame ? KP_WAY_PAST_CALLS : KP_WAY_BY_POINTER);
  if (!kp_decoded_goes_on (&instruction) || path->address == search->end)
    return FALSE;

  if (instruction.flow == KP_FLOW_BRANCH) {
    path->has_left_frame = FALSE;
    other = g_memdup2 (path, sizeof *path);
    other->address = instruction.target;
    g_queue_push_head (&search->pending, other);
  } else if (instruction.flow == KP_FLOW_CALL) {
    g_queue_push_tail (&search->pending, g_memdup2 (path, sizeof *path));
  }
  return instruction.flow != KP_FLOW_CALL;
}

KpWayOut
kp_find_way_out (KpInstructions *code, guint64 address, guint64 end, gboolean is_after_call,
                 KpFrameRule *rule)
{
  g_autoptr (GHashTable) visited = g_hash_table_new (NULL, NULL);
  Search search = { code, end, visited, G_QUEUE_INIT, KP_WAY_NONE, rule };
  Path *path = g_new (Path, 1);

  *path = (Path){ address, is_after_call ? 0 : NO_CALL, is_after_call };
  kp_effects_init (&path->effects);
  g_queue_push_head (&search.pending, path);
  while (search.found <= KP_WAY_BY_POINTER && address != end &&
         (path = g_queue_pop_head (&search.pending)) != NULL) {
    while (g_hash_table_size (visited) < MAX_STEPS &&
           g_hash_table_add (visited, GSIZE_TO_POINTER (path->address)) && step (&search, path))
      continue;
    g_free (path);
  }
  g_queue_clear_full (&search.pending, g_free);
  return search.found;
}
