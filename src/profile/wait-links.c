#include "src/profile/wait-links.h"

#include "src/base/compare.h"
#include "src/profile/range.h"

/* Each multiplies the events of its stack. */
#define MAX_WAYS 8

typedef struct {
  guint64 time_ns;
  KpStackId stack;
} Way;

/* What is known of one stack of the guest's. */
typedef struct {
  GArray *ways;
  guint64 waited_ns;
  guint64 linked_ns; /* Already, in a profile that was saved from a loaded one. */
} Junction;

static void
junction_free (gpointer junction)
{
  g_array_unref (((Junction *) junction)->ways);
  g_free (junction);
}

/* Returns: the part ahead of its link, or an empty one. */
static KpStackId
find_guest_part (const KpStackTable *table, KpStackId stack)
{
  for (; stack != KP_STACK_EMPTY; stack = kp_stack_table_get_caller (table, stack))
    if (kp_stack_table_get_frame (table, kp_stack_table_get_leaf (table, stack))->kind ==
        KP_FRAME_LINK)
      return kp_stack_table_get_caller (table, stack);
  return KP_STACK_EMPTY;
}

static gboolean
is_asleep_in_guest (const KpEvent *event)
{
  return event->kind == KP_EVENT_GUEST_WAIT && !(event->flags & KP_TASK_RUNNABLE);
}

static void
add_way (GHashTable *junctions, KpStackId guest_part, Way way)
{
  Junction *junction = g_hash_table_lookup (junctions, GUINT_TO_POINTER (guest_part));

  if (junction == NULL) {
    junction =
        g_memdup2 (&(Junction){ g_array_new (FALSE, FALSE, sizeof (Way)) }, sizeof *junction);
    g_hash_table_insert (junctions, GUINT_TO_POINTER (guest_part), junction);
  }
  g_array_append_val (junction->ways, way);
}

/* Returns: (transfer full): a Junction for each guest's part of an I/O stack. */
static GHashTable *
find_junctions (const KpProfile *profile)
{
  const KpStackTable *table = kp_profile_get_stacks (profile);
  const GArray *events = kp_profile_get_events (profile);
  g_autofree guint64 *io_ns = g_new0 (guint64, kp_stack_table_count_stacks (table));
  GHashTable *junctions = g_hash_table_new_full (NULL, NULL, NULL, junction_free);

  for (guint i = 0; i < events->len; i++)
    if (g_array_index (events, KpEvent, i).kind == KP_EVENT_IO)
      io_ns[g_array_index (events, KpEvent, i).stack] +=
          g_array_index (events, KpEvent, i).weight_ns;
  for (KpStackId stack = 0; stack < kp_stack_table_count_stacks (table); stack++)
    if (io_ns[stack] > 0 && find_guest_part (table, stack) != KP_STACK_EMPTY)
      add_way (junctions, find_guest_part (table, stack), (Way){ io_ns[stack], stack });

  for (guint i = 0; i < events->len; i++) {
    const KpEvent *event = &g_array_index (events, KpEvent, i);
    const KpStackId part =
        is_asleep_in_guest (event) ? find_guest_part (table, event->stack) : KP_STACK_EMPTY;
    Junction *junction = g_hash_table_lookup (
        junctions, GUINT_TO_POINTER (part != KP_STACK_EMPTY ? part : event->stack));

    if (junction != NULL && is_asleep_in_guest (event))
      *(part != KP_STACK_EMPTY ? &junction->linked_ns : &junction->waited_ns) += event->weight_ns;
  }
  return junctions;
}

static int
compare_ways (gconstpointer left, gconstpointer right)
{
  return kp_compare_u64_keys (right, left, NULL);
}

/* Leaves in each way the time that it is to get. */
static void
settle (gpointer stack, gpointer data, gpointer unused)
{
  Junction *junction = data;
  Way *ways = (Way *) junction->ways->data;
  guint64 served_ns = 0, due_ns;

  g_array_sort (junction->ways, compare_ways);
  g_array_set_size (junction->ways, MIN (junction->ways->len, MAX_WAYS));
  for (guint i = 0; i < junction->ways->len; i++)
    served_ns += ways[i].time_ns;
  due_ns = MIN (kp_excess (served_ns, junction->linked_ns), junction->waited_ns);
  for (guint i = 0; i < junction->ways->len; i++)
    ways[i].time_ns = kp_pro_rata (ways[i].time_ns, due_ns, served_ns);
}

/* Returns: what is left of @whole. */
static KpEvent
share_out (KpProfile *profile, const Junction *junction, KpEvent whole)
{
  KpEvent rest = whole;

  for (guint i = 0; i < junction->ways->len && whole.weight_ns > 0; i++) {
    const Way way = g_array_index (junction->ways, Way, i);
    KpEvent part = whole;

    part.stack = way.stack;
    part.weight_ns =
        MIN (kp_pro_rata (whole.weight_ns, way.time_ns, junction->waited_ns), rest.weight_ns);
    part.count = MIN (kp_pro_rata (whole.count, part.weight_ns, whole.weight_ns), rest.count);
    rest.weight_ns -= part.weight_ns;
    rest.count -= part.count;
    if (part.weight_ns > 0)
      kp_profile_add_event (profile, &part);
  }
  return rest;
}

void
kp_profile_link_guest_waits (KpProfile *profile)
{
  g_autoptr (GHashTable) junctions = find_junctions (profile);
  const GArray *events = kp_profile_get_events (profile);
  const guint n_events = events->len;

  g_hash_table_foreach (junctions, settle, NULL);
  for (guint i = 0; i < n_events; i++) {
    const KpEvent event = g_array_index (events, KpEvent, i);
    const Junction *junction = g_hash_table_lookup (junctions, GUINT_TO_POINTER (event.stack));

    if (junction != NULL && is_asleep_in_guest (&event)) {
      const KpEvent rest = share_out (profile, junction, event);

      g_array_index (events, KpEvent, i) = rest;
    }
  }
}
