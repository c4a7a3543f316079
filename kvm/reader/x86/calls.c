#include "kvm/reader/x86/calls.h"

#define MAX_REMEMBERED 262144
#define MAX_LEARNT_TARGETS 256
#define MAX_FUNCTION_INSTRUCTIONS 16384

/* x64_sys_call() ends in a tail call to each system call. */
#define MAX_REACHABLE_FUNCTIONS 2048

/* Where control can go from some code without a call. */
typedef struct {
  GHashTable *functions; /* A set of start addresses. */
  gboolean goes_anywhere;
} Targets;

struct _KpCalls {
  KpCode *code;
  GHashTable *calls;     /* Return address -> KpInstruction */
  GHashTable *learnt;    /* Return address -> Targets, that a pointer has led to. */
  GHashTable *jumps;     /* A function's start -> Targets, of its own jumps. */
  GHashTable *reachable; /* A function's start -> Targets, of theirs too. */
};

static Targets *
targets_new (void)
{
  Targets *targets = g_new0 (Targets, 1);

  targets->functions = g_hash_table_new (NULL, NULL);
  return targets;
}

static void
targets_free (gpointer data)
{
  Targets *targets = data;

  g_hash_table_unref (targets->functions);
  g_free (targets);
}

KpCalls *
kp_calls_new (KpCode *code)
{
  KpCalls *self = g_new0 (KpCalls, 1);

  self->code = code;
  self->calls = g_hash_table_new_full (NULL, NULL, NULL, g_free);
  self->learnt = g_hash_table_new_full (NULL, NULL, NULL, targets_free);
  self->jumps = g_hash_table_new_full (NULL, NULL, NULL, targets_free);
  self->reachable = g_hash_table_new_full (NULL, NULL, NULL, targets_free);
  return self;
}

void
kp_calls_free (KpCalls *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->calls);
  g_hash_table_unref (self->learnt);
  g_hash_table_unref (self->jumps);
  g_hash_table_unref (self->reachable);
  g_free (self);
}

static gpointer
remember (GHashTable *table, guint64 gva, gpointer value)
{
  if (g_hash_table_size (table) >= MAX_REMEMBERED)
    g_hash_table_remove_all (table);
  g_hash_table_insert (table, GSIZE_TO_POINTER (gva), value);
  return value;
}

const KpInstruction *
kp_calls_find (KpCalls *self, guint64 return_gva)
{
  const KpInstruction *known = g_hash_table_lookup (self->calls, GSIZE_TO_POINTER (return_gva));
  KpInstruction call;

  if (known != NULL)
    return known;
  call = kp_code_decode_call_before (self->code, return_gva);
  return remember (self->calls, return_gva, g_memdup2 (&call, sizeof call));
}

static void
add_target (KpCalls *self, Targets *targets, guint64 gva)
{
  const KpFunction function = kp_code_find_function (self->code, gva);

  if (function.kind == KP_FUNCTION_UNKNOWN)
    targets->goes_anywhere = TRUE;
  else
    g_hash_table_add (targets->functions, GSIZE_TO_POINTER (function.start_gva));
}

static Targets *
scan_jumps (KpCalls *self, guint64 start_gva)
{
  Targets *targets = targets_new ();
  gboolean runs_on = TRUE;
  guint64 gva = start_gva;

  for (guint n = 0; kp_code_find_function (self->code, gva).start_gva == start_gva; n++) {
    const KpInstruction instruction = kp_code_decode (self->code, gva);
    const KpOperation operation = instruction.operation;

    if (operation == KP_OP_UNKNOWN || n == MAX_FUNCTION_INSTRUCTIONS) {
      targets->goes_anywhere = TRUE;
      return targets;
    }
    if (operation == KP_OP_JUMP || operation == KP_OP_BRANCH)
      add_target (self, targets, instruction.target_gva);
    if (operation == KP_OP_JUMP || operation == KP_OP_RETURN || operation == KP_OP_TRAP)
      runs_on = FALSE;
    gva += instruction.size;
  }

  /* Assembly has labels that look like functions. */
  if (runs_on)
    add_target (self, targets, gva);
  return targets;
}

static const Targets *
find_jumps (KpCalls *self, guint64 start_gva)
{
  const Targets *known = g_hash_table_lookup (self->jumps, GSIZE_TO_POINTER (start_gva));

  return known != NULL ? known : remember (self->jumps, start_gva, scan_jumps (self, start_gva));
}

static const Targets *
find_reachable (KpCalls *self, guint64 start_gva)
{
  Targets *reachable = g_hash_table_lookup (self->reachable, GSIZE_TO_POINTER (start_gva));
  g_autoptr (GPtrArray) queue = NULL;

  if (reachable != NULL)
    return reachable;
  reachable = targets_new ();
  queue = g_ptr_array_new ();
  g_ptr_array_add (queue, GSIZE_TO_POINTER (start_gva));

  for (guint i = 0; i < MIN (queue->len, MAX_REACHABLE_FUNCTIONS); i++) {
    const Targets *jumps = find_jumps (self, GPOINTER_TO_SIZE (queue->pdata[i]));
    GHashTableIter iter;
    gpointer function;

    reachable->goes_anywhere |= jumps->goes_anywhere;
    g_hash_table_iter_init (&iter, jumps->functions);
    while (g_hash_table_iter_next (&iter, &function, NULL))
      if (g_hash_table_add (reachable->functions, function))
        g_ptr_array_add (queue, function);
  }
  reachable->goes_anywhere |= queue->len > MAX_REACHABLE_FUNCTIONS;
  return remember (self->reachable, start_gva, reachable);
}

static KpReach
reach_from (KpCalls *self, guint64 start_gva, guint64 callee_start_gva)
{
  const Targets *reachable;

  if (start_gva == callee_start_gva)
    return KP_REACH_KNOWN;
  reachable = find_reachable (self, start_gva);
  if (g_hash_table_contains (reachable->functions, GSIZE_TO_POINTER (callee_start_gva)))
    return KP_REACH_KNOWN;
  return reachable->goes_anywhere ? KP_REACH_POSSIBLY : KP_REACH_NEVER;
}

static KpReach
reach_by_pointer (KpCalls *self, guint64 return_gva, guint64 callee_start_gva)
{
  const Targets *learnt = g_hash_table_lookup (self->learnt, GSIZE_TO_POINTER (return_gva));
  GHashTableIter iter;
  gpointer function;

  if (learnt == NULL)
    return KP_REACH_POSSIBLY;
  if (g_hash_table_contains (learnt->functions, GSIZE_TO_POINTER (callee_start_gva)))
    return KP_REACH_KNOWN;
  g_hash_table_iter_init (&iter, learnt->functions);
  while (g_hash_table_iter_next (&iter, &function, NULL))
    if (reach_from (self, GPOINTER_TO_SIZE (function), callee_start_gva) == KP_REACH_KNOWN)
      return KP_REACH_KNOWN;
  return KP_REACH_POSSIBLY;
}

KpReach
kp_calls_reach (KpCalls *self, guint64 return_gva, guint64 callee_gva)
{
  const KpInstruction call = *kp_calls_find (self, return_gva);
  const KpFunction callee = kp_code_find_function (self->code, callee_gva);
  const KpFunction target = kp_code_find_function (self->code, call.target_gva);
  KpReach reach = KP_REACH_POSSIBLY;

  if (call.operation != KP_OP_CALL)
    return KP_REACH_NEVER;
  if (callee.kind == KP_FUNCTION_RETURN_THUNK)
    return KP_REACH_POSSIBLY;
  if (target.kind != KP_FUNCTION_UNKNOWN)
    reach = reach_from (self, target.start_gva, callee.start_gva);
  return reach == KP_REACH_POSSIBLY ? reach_by_pointer (self, return_gva, callee.start_gva) : reach;
}

void
kp_calls_learn (KpCalls *self, guint64 return_gva, guint64 callee_gva)
{
  Targets *learnt;

  if (kp_calls_reach (self, return_gva, callee_gva) != KP_REACH_POSSIBLY)
    return;
  learnt = g_hash_table_lookup (self->learnt, GSIZE_TO_POINTER (return_gva));
  if (learnt == NULL)
    learnt = remember (self->learnt, return_gva, targets_new ());
  if (g_hash_table_size (learnt->functions) < MAX_LEARNT_TARGETS)
    add_target (self, learnt, callee_gva);
}
