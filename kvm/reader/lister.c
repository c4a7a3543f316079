#include "kvm/reader/lister.h"

#include "kvm/reader/linux/accounts.h"

/* A task that runs now and then is mostly asleep at another try. */
#define MAX_TRIES 4
#define MAX_TRIPS 1024
#define ACCOUNT_TRAIL_LINES 32

typedef struct {
  const KpTaskStacker *stacker;
  KpLink *link;
  KpCodeRange scheduler;
  guint64 now_ns;
  KpTrail *stack_trail;
  KpTrail *account_trail;
  GArray *frames;
} Lister;

/* As the kernel has it in /proc/PID/wchan. */
static const char *
find_channel (const Lister *self)
{
  for (guint i = self->frames->len; i-- > 0;) {
    const KpFrame *frame = &g_array_index (self->frames, KpFrame, i);

    if (frame->kind != KP_FRAME_CODE || frame->layer != KP_LAYER_GUEST_KERNEL)
      break;
    if (g_strcmp0 (frame->mapping.path, KP_KERNEL_PATH) != 0 ||
        !kp_code_range_contains (self->scheduler, frame->offset))
      return frame->name != NULL ? frame->name : "";
  }
  return "";
}

static gboolean
take_stack (Lister *self, const KpTaskId *id, KpTaskPortrait *portrait)
{
  for (guint i = 0; i < MAX_TRIES; i++) {
    if (!kp_task_stacker_build (self->stacker, id, self->stack_trail, portrait, self->frames))
      return FALSE;
    if (portrait->has_stack || portrait->state.is_on_cpu || portrait->state.has_ended)
      break;
  }
  return TRUE;
}

/* Returns: FALSE if it is there, but can't be read. */
static gboolean
tell_of_thread (Lister *self, const KpTaskId *id)
{
  const KpTasks *tasks = self->stacker->tasks;
  const gboolean has_frames = id->is_first || self->stacker->programs == KP_PROGRAMS_UNWOUND;
  KpTaskReading reading = { id->tid };
  g_autoptr (GBytes) stack = NULL;
  KpTaskPortrait portrait;

  if (has_frames && take_stack (self, id, &portrait)) {
    stack = kp_message_encode_stack (self->frames);
    if (portrait.state.letter != 'R')
      g_strlcpy (reading.channel, find_channel (self), sizeof reading.channel);
  }

  kp_glance_begin (tasks->glance, self->account_trail, MAX_TRIPS);
  kp_account_want (tasks, id);
  if (stack == NULL && !kp_tasks_read_state (tasks, id->gva, &portrait.state))
    return FALSE;
  if (!kp_tasks_is_same (tasks, id))
    return !kp_glance_take_failure (tasks->glance);
  if (!kp_account_read (tasks, id, &portrait.state, self->now_ns, &reading))
    return FALSE;
  kp_glance_leave_trail (tasks->glance, self->account_trail);

  reading.state = (guint8) portrait.state.letter;
  reading.flags = portrait.state.flags;
  reading.is_on_cpu = portrait.state.is_on_cpu;
  kp_message_queue_task (self->link, &reading, stack);
  return TRUE;
}

gboolean
kp_lister_tell (const KpTaskStacker *stacker, KpLink *link)
{
  const KpTasks *tasks = stacker->tasks;
  const KpKallsyms *symbols = kp_kernel_get_symbols (tasks->kernel);
  gboolean is_whole;
  guint n_branches;
  g_autoptr (GArray) ids = kp_tasks_list (tasks, &is_whole, &n_branches);
  Lister self = { stacker,
                  link,
                  kp_kernel_find_range (tasks->kernel, "__sched_text_start", "__sched_text_end"),
                  kp_memory_poll_word (kp_kernel_get_memory (tasks->kernel),
                                       kp_layout_find_symbol (symbols, "last_jiffies_update")),
                  kp_trail_new (KP_TASK_TRAIL_LINES / 3),
                  kp_trail_new (ACCOUNT_TRAIL_LINES),
                  g_array_new (FALSE, FALSE, sizeof (KpFrame)) };

  self.scheduler.start_gva -= kp_layout_find_symbol (symbols, "_text");
  kp_tasks_look_up_all (tasks, ids);
  for (guint i = 0; i < ids->len; i++)
    if (g_array_index (ids, KpTaskId, i).gva != 0)
      is_whole &= tell_of_thread (&self, &g_array_index (ids, KpTaskId, i));

  g_array_unref (self.frames);
  kp_trail_free (self.account_trail);
  kp_trail_free (self.stack_trail);
  return is_whole;
}
