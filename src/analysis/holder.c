#include "src/analysis/holder.h"

#include "src/analysis/activity.h"

static gboolean
is_holding (const KpSelection *selection, const KpStackTotal *total)
{
  static const char *const without_lock[] = { "kvm_vcpu_ioctl", KP_GLOBAL_LOCK_FUNCTIONS, NULL };
  const KpStackTable *stacks = kp_profile_get_stacks (kp_selection_get_profile (selection));

  return !total->is_idle && total->stack != KP_STACK_EMPTY &&
         !kp_layer_is_guest (
             kp_stack_table_get_frame (stacks, kp_stack_table_get_leaf (stacks, total->stack))
                 ->layer) &&
         !kp_stack_has_host_function (selection, total->stack, without_lock);
}

KpHolder
kp_holder_find (const KpSelection *selection, guint32 tid, KpStackId stack)
{
  const GPtrArray *threads = kp_selection_get_threads (selection);
  KpHolder self = { NULL, stack };
  guint64 most_ns = 0;

  for (guint i = 0; i < threads->len && tid != 0; i++)
    if (((const KpThread *) threads->pdata[i])->tid == tid)
      self.thread = threads->pdata[i];
  for (KpEventKind view = KP_EVENT_CPU; view <= KP_EVENT_WAIT && stack == KP_STACK_EMPTY; view++) {
    const GPtrArray *totals = kp_selection_get_stacks (selection, view);

    for (guint i = 0; i < totals->len && self.thread != NULL; i++) {
      const KpStackTotal *total = totals->pdata[i];

      if (total->thread == self.thread && total->weight_ns > most_ns &&
          is_holding (selection, total)) {
        self.stack = total->stack;
        most_ns = total->weight_ns;
      }
    }
  }
  return self;
}

static gboolean
is_command (const char *function)
{
  return function != NULL &&
         (g_str_has_prefix (function, "qmp_") || g_str_has_prefix (function, "hmp_"));
}

const char *
kp_holder_name_work (const KpSelection *selection, KpStackId stack)
{
  const KpFunction *path[KP_STACK_MAX_DEPTH];
  const guint depth = kp_functions_unfold (kp_selection_get_functions (selection), stack, path);
  const char *doing = NULL;

  for (guint i = 0; i < depth; i++) {
    const char *name = path[i]->name;

    if (path[i]->frame->kind == KP_FRAME_CODE && path[i]->frame->layer == KP_LAYER_HOST_USER &&
        !kp_frame_is_nameless (path[i]->frame) &&
        !(path[i]->module != NULL && g_str_has_prefix (path[i]->module, "lib")) &&
        (is_command (name) || !is_command (doing)))
      doing = name;
  }
  return doing;
}

char *
kp_holder_describe (const KpHolder *self, const KpSelection *selection)
{
  const char *doing = kp_holder_name_work (selection, self->stack);

  return g_strconcat (self->thread->role == KP_ROLE_MAIN ? "the main loop"
                                                         : kp_thread_get_label (self->thread),
                      doing != NULL ? ", in " : NULL, doing, NULL);
}
