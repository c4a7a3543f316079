#include "src/record/allowance.h"

#include <string.h>

#include "src/base/time.h"
#include "src/profile/cut-reason.h"

/* Both are in bytes. Names are paid for once in a recording, and stacks once in each run. */
#define MAX_NAME_CREDIT (4 << 20)
#define NAME_CREDIT_PER_S 256
#define NAME_COST 32
#define MAX_STACK_CREDIT (4 << 20)
#define CREDIT_PER_STACK 128
/* No stack of a new process is known yet, so a guest that starts many pays for each call anew. */
#define CREDIT_PER_PROCESS_STACK 1024
#define MAX_CREDIT_FOR_ARGUMENTS 1024
#define FRAME_COST 16
#define CALL_COST 4

#define N_TEXTS 4
#define TEXTS_OF(frame)                                                                            \
  {                                                                                                \
    (frame)->name, (frame)->mapping.path, (frame)->mapping.build_id, (frame)->mapping.section      \
  }

struct _KpAllowance {
  GHashTable *names;
  gint64 names_cost;
  gint64 name_credit;
  gint64 stack_credit;
};

KpAllowance *
kp_allowance_new (void)
{
  KpAllowance *self = g_new (KpAllowance, 1);

  *self = (KpAllowance){ g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL),
                         .name_credit = MAX_NAME_CREDIT, .stack_credit = MAX_STACK_CREDIT };
  return self;
}

void
kp_allowance_free (KpAllowance *self)
{
  if (self == NULL)
    return;

  g_hash_table_unref (self->names);
  g_free (self);
}

void
kp_allowance_renew (KpAllowance *self, guint64 passed_ns)
{
  const guint64 earned = passed_ns / (KP_NS_PER_S / NAME_CREDIT_PER_S);

  self->name_credit = MIN (self->name_credit + (gint64) earned, MAX_NAME_CREDIT);
  if (self->names_cost > (gint64) 2 * MAX_NAME_CREDIT) {
    g_hash_table_remove_all (self->names);
    self->names_cost = 0;
  }
}

gboolean
kp_allowance_admit_name (KpAllowance *self, const char *name)
{
  gint64 cost;

  if (name == NULL || g_hash_table_contains (self->names, name))
    return TRUE;
  cost = NAME_COST + (gint64) strlen (name);
  if (cost > self->name_credit)
    return FALSE;
  self->name_credit -= cost;
  self->names_cost += cost;
  return g_hash_table_add (self->names, g_strdup (name));
}

static gboolean
is_known_process (const KpFrame *frame)
{
  return frame->kind == KP_FRAME_PROCESS && frame->offset != 0;
}

static gint64
choose_credit (const KpFrame *frames, guint n_frames)
{
  for (guint i = 0; i < n_frames; i++)
    if (is_known_process (&frames[i]))
      return CREDIT_PER_PROCESS_STACK +
             (frames[i].process.arguments != NULL
                  ? (gint64) strnlen (frames[i].process.arguments, MAX_CREDIT_FOR_ARGUMENTS)
                  : 0);
  return n_frames > 0 ? CREDIT_PER_STACK : 0;
}

/* What tells of a process ends with it, so that is paid for only as part of a stack. */
static gboolean
admit_names (KpAllowance *self, const KpFrame *frames, guint n_frames)
{
  for (guint i = 0; i < n_frames; i++) {
    const char *const texts[N_TEXTS] = TEXTS_OF (&frames[i]);

    for (guint j = 0; j < N_TEXTS && !is_known_process (&frames[i]); j++)
      if (!kp_allowance_admit_name (self, texts[j]))
        return FALSE;
  }
  return TRUE;
}

static KpStackId
add_and_pay (KpAllowance *self, KpStackTable *table, const KpFrame *frames, guint n_frames)
{
  const guint n_known_frames = kp_stack_table_count_frames (table);
  const guint n_known_stacks = kp_stack_table_count_stacks (table);
  const KpStackId stack = kp_stack_table_add (table, frames, n_frames);

  self->stack_credit -= (gint64) CALL_COST * (kp_stack_table_count_stacks (table) - n_known_stacks);
  for (KpFrameId id = n_known_frames; id < kp_stack_table_count_frames (table); id++) {
    const char *const texts[N_TEXTS] = TEXTS_OF (kp_stack_table_get_frame (table, id));

    self->stack_credit -= FRAME_COST;
    for (guint i = 0; i < N_TEXTS; i++)
      self->stack_credit -= texts[i] != NULL ? (gint64) strlen (texts[i]) : 0;
  }
  return stack;
}

/* The last frame still tells which layer had the time, or how the host's part follows. */
static KpStackId
add_folded (KpAllowance *self, KpStackTable *table, const KpFrame *last)
{
  KpFrame frames[] = {
    kp_frame_marker (KP_FRAME_GUEST, KP_LAYER_GUEST_KERNEL, NULL),
    kp_frame_marker (KP_FRAME_CUT, KP_LAYER_GUEST_KERNEL,
                     kp_stack_end_id (KP_STACK_TOO_MANY_NAMES)),
    { .layer = last->layer },
  };

  if ((last->kind == KP_FRAME_EXIT || last->kind == KP_FRAME_LINK) &&
      kp_allowance_admit_name (self, last->name))
    frames[G_N_ELEMENTS (frames) - 1] = kp_frame_marker (last->kind, last->layer, last->name);
  return kp_stack_table_add (table, frames, G_N_ELEMENTS (frames));
}

KpStackId
kp_allowance_add_stack (KpAllowance *self, KpStackTable *table, const KpFrame *frames,
                        guint n_frames, gboolean *is_folded)
{
  self->stack_credit =
      MIN (self->stack_credit + choose_credit (frames, n_frames), MAX_STACK_CREDIT);
  *is_folded = n_frames > 0 && (self->stack_credit <= 0 || !admit_names (self, frames, n_frames));
  return *is_folded ? add_folded (self, table, &frames[n_frames - 1])
                    : add_and_pay (self, table, frames, n_frames);
}

gboolean
kp_allowance_admit_frame (KpAllowance *self, KpStackTable *table, const KpFrame *frame)
{
  if (self->stack_credit <= 0 || !admit_names (self, frame, 1))
    return FALSE;
  add_and_pay (self, table, frame, 1);
  return TRUE;
}
