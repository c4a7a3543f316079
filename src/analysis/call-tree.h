/* One view's stacks merged by function, from the threads down. */
#pragma once

#include "src/analysis/hotspots.h"

typedef struct _KpCallNode KpCallNode;

struct _KpCallNode {
  const KpCallNode *parent;
  const KpThread *thread;     /* Set on the root's children, which merge namesakes. */
  const KpFunction *function; /* Set below them. */
  KpAmount self;
  KpAmount total;
  GSList *children; /* Heaviest first. */
};

/* Returns: (transfer full): the root of either the idle stacks or the others. */
KpCallNode *kp_call_tree_new (const KpSelection *selection, KpEventKind view, gboolean of_idle);
void kp_call_tree_free (KpCallNode *root);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpCallNode, kp_call_tree_free)
