#include "src/analysis/process-table.h"

#include <fnmatch.h>
#include <string.h>

#include "src/arch/arch.h"
#include "src/base/hash.h"

typedef struct {
  const KpProcess *process;
  gboolean is_idling;
} Owner;

struct _KpProcessTable {
  GPtrArray *processes;
  Owner *by_stack;
};

static guint
hash_process (gconstpointer key)
{
  const KpProcess *process = key;

  return g_str_hash (process->name) + 31 * kp_hash_u64 (process->pid);
}

static gboolean
processes_equal (gconstpointer left, gconstpointer right)
{
  const KpProcess *a = left, *b = right;

  return a->pid == b->pid && g_str_equal (a->name, b->name);
}

static void
update_text (const char **text, const char *newer)
{
  if (newer != NULL)
    *text = newer;
}

static const KpProcess *
add_marker (KpProcessTable *self, GHashTable *known, const KpFrame *marker)
{
  const KpProcess key = { marker->name != NULL ? marker->name : "", marker->offset };
  KpProcess *process = g_hash_table_lookup (known, &key);

  if (process == NULL) {
    process = g_memdup2 (&key, sizeof key);
    g_hash_table_add (known, process);
    g_ptr_array_add (self->processes, process);
  }
  update_text (&process->texts.program, marker->process.program);
  update_text (&process->texts.arguments, marker->process.arguments);
  update_text (&process->texts.cgroup, marker->process.cgroup);
  return process;
}

static gboolean
is_idle_task (const KpProcess *process)
{
  return process->pid == 0 &&
         (g_str_equal (process->name, "swapper") || g_str_has_prefix (process->name, "swapper/"));
}

static gboolean
enters_interrupt (const KpFrame *frame)
{
  return frame->kind == KP_FRAME_CODE && frame->layer == KP_LAYER_GUEST_KERNEL &&
         frame->name != NULL && kp_arch_is_any_interrupt_entry (frame->name);
}

KpProcessTable *
kp_process_table_new (const KpStackTable *stacks)
{
  const guint n_frames = kp_stack_table_count_frames (stacks);
  const guint n_stacks = kp_stack_table_count_stacks (stacks);
  g_autoptr (GHashTable) known = g_hash_table_new (hash_process, processes_equal);
  g_autofree const KpProcess **by_frame = g_new0 (const KpProcess *, n_frames);
  KpProcessTable *self = g_new (KpProcessTable, 1);

  *self = (KpProcessTable){ g_ptr_array_new_with_free_func (g_free), g_new0 (Owner, n_stacks) };
  for (KpFrameId id = 0; id < n_frames; id++)
    if (kp_stack_table_get_frame (stacks, id)->kind == KP_FRAME_PROCESS)
      by_frame[id] = add_marker (self, known, kp_stack_table_get_frame (stacks, id));

  for (KpStackId id = KP_STACK_EMPTY + 1; id < n_stacks; id++) {
    const KpFrameId leaf = kp_stack_table_get_leaf (stacks, id);
    Owner owner = self->by_stack[kp_stack_table_get_caller (stacks, id)];

    if (by_frame[leaf] != NULL)
      owner = (Owner){ by_frame[leaf], is_idle_task (by_frame[leaf]) };
    else if (owner.is_idling)
      owner.is_idling = !enters_interrupt (kp_stack_table_get_frame (stacks, leaf));
    self->by_stack[id] = owner;
  }
  return self;
}

void
kp_process_table_free (KpProcessTable *self)
{
  if (self == NULL)
    return;
  g_ptr_array_unref (self->processes);
  g_free (self->by_stack);
  g_free (self);
}

const GPtrArray *
kp_process_table_get_all (const KpProcessTable *self)
{
  return self->processes;
}

const KpProcess *
kp_process_table_find (const KpProcessTable *self, KpStackId stack)
{
  return self->by_stack[stack].is_idling ? NULL : self->by_stack[stack].process;
}

gboolean
kp_process_matches (const KpProcess *self, const char *pattern)
{
  guint64 pid;

  return g_str_equal (pattern, self->name) || fnmatch (pattern, self->name, 0) == 0 ||
         (g_ascii_string_to_unsigned (pattern, 10, 1, G_MAXUINT64, &pid, NULL) && pid == self->pid);
}

const char *
kp_process_get_program_name (const KpProcess *self)
{
  const char *slash = self->texts.program != NULL ? strrchr (self->texts.program, '/') : NULL;

  return slash != NULL ? slash + 1 : self->texts.program;
}
