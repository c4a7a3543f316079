#include "src/analysis/chains.h"

#include "src/analysis/gist.h"
#include "src/base/compare.h"

#define LEAST_SHARED 0.95

typedef struct Link Link;

struct Link {
  const KpFunction *function;
  guint64 weight_ns;
  const KpStackTotal *last_seen_in;
  /* The caller that was first seen together with it, which is how no chain can loop. */
  const Link *caller;
  guint64 under_caller_ns;
};

/* Returns: (transfer full): pointers into @links, in the order in which they were first seen. */
static GPtrArray *
weigh_links (const KpSelection *selection, KpEventKind view, Link *links)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, view);
  GPtrArray *seen = g_ptr_array_new ();

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (totals, i);
    const KpFunction *path[KP_STACK_MAX_DEPTH];
    const guint depth =
        total->is_idle
            ? 0
            : kp_functions_unfold (kp_selection_get_functions (selection), total->stack, path);
    const guint n_seen_before = seen->len;

    for (guint j = 0; j < depth; j++) {
      Link *link = &links[path[j]->index];

      if (path[j]->frame->kind != KP_FRAME_CODE || link->last_seen_in == total)
        continue;
      if (link->function == NULL) {
        const Link *previous = seen->len > n_seen_before ? seen->pdata[seen->len - 1] : NULL;

        link->function = path[j];
        if (previous != NULL && previous->function->frame->layer == path[j]->frame->layer)
          link->caller = previous;
        if (!kp_function_is_commonplace (path[j], view))
          g_ptr_array_add (seen, link);
      }
      link->last_seen_in = total;
      link->weight_ns += total->weight_ns;
      if (link->caller != NULL && link->caller->last_seen_in == total)
        link->under_caller_ns += total->weight_ns;
    }
  }
  return seen;
}

static gboolean
continues (const KpChain *chain, const Link *link)
{
  return link->caller != NULL &&
         (double) link->under_caller_ns >=
             LEAST_SHARED * (double) MAX (chain->weight_ns, link->weight_ns);
}

static void
extend (KpChain *chain, const Link *link)
{
  const gboolean lacks_names = kp_frame_is_nameless (chain->outermost->frame);

  if (kp_frame_is_nameless (link->function->frame) && !lacks_names)
    return;
  if (!kp_frame_is_nameless (link->function->frame) && lacks_names)
    *chain = (KpChain){ link->function, .weight_ns = link->weight_ns };
  chain->innermost = link->function;
}

static int
compare_chains (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const KpChain *) left)->weight_ns,
                             ((const KpChain *) right)->weight_ns);
}

GArray *
kp_chains_measure (const KpSelection *selection, KpEventKind view)
{
  g_autofree Link *links =
      g_new0 (Link, kp_functions_count (kp_selection_get_functions (selection)));
  g_autoptr (GPtrArray) seen = weigh_links (selection, view, links);
  GArray *chains = g_array_new (FALSE, FALSE, sizeof (KpChain));

  for (guint i = 0; i < seen->len; i++) {
    const Link *link = seen->pdata[i];
    KpChain *last = i > 0 ? &g_array_index (chains, KpChain, chains->len - 1) : NULL;

    if (last != NULL && continues (last, link))
      extend (last, link);
    else
      g_array_append_vals (chains, &(KpChain){ link->function, link->function, link->weight_ns },
                           1);
  }
  g_array_sort (chains, compare_chains);
  return chains;
}
