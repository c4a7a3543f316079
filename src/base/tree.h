#pragma once

#include <glib.h>

/* Empties @tree, as g_tree_remove_all() does from GLib 2.70. */
static inline void
kp_tree_remove_all (GTree *tree)
{
  g_tree_destroy (g_tree_ref (tree));
}
