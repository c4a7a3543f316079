#include "src/profile/disk-marks.h"

#include "src/base/hash.h"

#define MAX_MARKS 2

struct _KpDiskMarks {
  KpProfile *profile;
  GHashTable *known; /* A stack, its disk and its flags, to the marked stack. */
};

KpDiskMarks *
kp_disk_marks_new (KpProfile *profile)
{
  return g_memdup2 (&(KpDiskMarks){ profile, g_hash_table_new_full (kp_hash_u64_key, g_int64_equal,
                                                                    g_free, NULL) },
                    sizeof (KpDiskMarks));
}

void
kp_disk_marks_free (KpDiskMarks *self)
{
  g_hash_table_unref (self->known);
  g_free (self);
}

static KpStackId
push_marker (KpStackTable *table, KpStackId stack, KpFrameKind kind, const char *name)
{
  const KpFrame marker = kp_frame_marker (kind, KP_LAYER_HOST_USER, name);

  return kp_stack_table_push (table, stack, kp_stack_table_add_frame (table, &marker));
}

static KpStackId
mark (KpStackTable *table, const KpEvent *event, const char *disk)
{
  KpFrameId frames[KP_STACK_MAX_DEPTH];
  const guint depth = kp_stack_table_unfold (table, event->stack, frames);
  KpStackId stack = KP_STACK_EMPTY;
  guint i = 0;

  for (; i < depth && kp_layer_is_guest (kp_stack_table_get_frame (table, frames[i])->layer); i++)
    stack = kp_stack_table_push (table, stack, frames[i]);
  if (depth + MAX_MARKS > KP_STACK_MAX_DEPTH ||
      (i < depth && kp_stack_table_get_frame (table, frames[i])->kind == KP_FRAME_DISK))
    return event->stack;

  stack = push_marker (table, stack, KP_FRAME_DISK, disk);
  if (event->flags & (KP_EVENT_METADATA | KP_EVENT_GUEST_TIME))
    stack = push_marker (table, stack,
                         event->flags & KP_EVENT_METADATA ? KP_FRAME_METADATA : KP_FRAME_GUEST_TIME,
                         NULL);
  for (; i < depth; i++)
    stack = kp_stack_table_push (table, stack, frames[i]);
  return stack;
}

KpStackId
kp_disk_marks_add (KpDiskMarks *self, const KpEvent *event)
{
  const guint64 key = (guint64) event->stack << 32 | event->request.disk << 8 | event->flags;
  gpointer stack;

  if (event->request.disk >= KP_MAX_PROFILE_DISKS)
    return event->stack;
  if (!g_hash_table_lookup_extended (self->known, &key, NULL, &stack)) {
    const char *disk = kp_profile_get_disk_fact (self->profile, event->request.disk, "name");

    stack = GUINT_TO_POINTER (
        disk != NULL ? mark (kp_profile_get_stacks (self->profile), event, disk) : event->stack);
    g_hash_table_insert (self->known, g_memdup2 (&key, sizeof key), stack);
  }
  return GPOINTER_TO_UINT (stack);
}
