#include "src/analysis/modules.h"

#include "src/base/compare.h"
#include "src/profile/other-guests.h"

static guint
hash_module (gconstpointer key)
{
  const KpFunction *function = key;

  return function->module != NULL ? g_str_hash (function->module) : 0;
}

static gboolean
modules_equal (gconstpointer left, gconstpointer right)
{
  const KpFunction *a = left, *b = right;

  return a->frame->layer == b->frame->layer && g_strcmp0 (a->module, b->module) == 0;
}

static int
compare_shares (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const KpModuleShare *) left)->self.weight_ns,
                             ((const KpModuleShare *) right)->self.weight_ns);
}

GArray *
kp_modules_measure (const KpSelection *selection)
{
  g_autoptr (GArray) functions = kp_hotspots_by_function (selection, KP_EVENT_CPU);
  g_autoptr (GHashTable) rows = g_hash_table_new (hash_module, modules_equal);
  GArray *shares = g_array_new (FALSE, FALSE, sizeof (KpModuleShare));

  for (guint i = 0; i < functions->len; i++) {
    const KpFunctionShare *hot = &g_array_index (functions, KpFunctionShare, i);
    gpointer row;

    if (hot->self.count == 0 || !kp_layer_is_guest (hot->function->frame->layer))
      continue;
    if (!g_hash_table_lookup_extended (rows, hot->function, NULL, &row)) {
      row = GUINT_TO_POINTER (shares->len);
      g_hash_table_insert (rows, (gpointer) hot->function, row);
      g_array_append_vals (shares, &(KpModuleShare){ hot->function, hot->self }, 1);
    }
    kp_amount_merge (&g_array_index (shares, KpModuleShare, GPOINTER_TO_UINT (row)).self,
                     hot->self);
  }
  g_array_sort (shares, compare_shares);
  return shares;
}

gboolean
kp_modules_are_pe (const GArray *shares)
{
  guint64 pe_ns = 0, other_ns = 0;

  for (guint i = 0; i < shares->len; i++) {
    const KpModuleShare *share = &g_array_index (shares, KpModuleShare, i);

    if (share->hottest->module != NULL)
      *(kp_frame_is_pe (share->hottest->frame) ? &pe_ns : &other_ns) += share->self.weight_ns;
  }
  return pe_ns > other_ns;
}
