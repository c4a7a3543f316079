#include "src/analysis/unnamed.h"

#include "src/base/compare.h"

typedef struct {
  KpUnnamedFile file;
  const KpStackTotal *last_seen_in;
} Entry;

static int
compare_files (gconstpointer left, gconstpointer right)
{
  const KpUnnamedFile *a = left, *b = right;
  int order = kp_compare_falling (a->self.weight_ns, b->self.weight_ns);

  if (order == 0)
    order = kp_compare_falling (a->total.weight_ns, b->total.weight_ns);
  return order != 0 ? order : g_strcmp0 (a->frame->mapping.path, b->frame->mapping.path);
}

static void
count_frame (GHashTable *entries, const KpFrame *frame, const KpStackTotal *total, gboolean is_leaf)
{
  Entry *entry = g_hash_table_lookup (entries, frame);

  if (entry == NULL) {
    entry = g_new0 (Entry, 1);
    entry->file.frame = frame;
    g_hash_table_insert (entries, (gpointer) frame, entry);
  }
  if (is_leaf)
    kp_amount_add (&entry->file.self, total);
  if (entry->last_seen_in != total)
    kp_amount_add (&entry->file.total, total);
  entry->last_seen_in = total;
}

GArray *
kp_unnamed_files (const KpSelection *selection, KpEventKind view)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  const KpStackTable *stacks = kp_profile_get_stacks (profile);
  const GPtrArray *totals = kp_selection_get_stacks (selection, view);
  g_autoptr (GHashTable) entries =
      g_hash_table_new_full (kp_frame_hash_file, kp_frames_share_file, NULL, g_free);
  GArray *files = g_array_new (FALSE, FALSE, sizeof (KpUnnamedFile));
  GHashTableIter iterator;
  gpointer entry;

  for (guint i = 0; i < totals->len; i++) {
    const KpStackTotal *total = g_ptr_array_index (totals, i);
    KpFrameId path[KP_STACK_MAX_DEPTH];
    const guint depth = total->is_idle ? 0 : kp_stack_table_unfold (stacks, total->stack, path);

    for (guint j = 0; j < depth; j++)
      if (kp_frame_is_nameless (kp_stack_table_get_frame (stacks, path[j])))
        count_frame (entries, kp_stack_table_get_frame (stacks, path[j]), total, j == depth - 1);
  }

  g_hash_table_iter_init (&iterator, entries);
  while (g_hash_table_iter_next (&iterator, NULL, &entry)) {
    KpUnnamedFile file = ((Entry *) entry)->file;

    file.advice = kp_profile_get_advice (profile, file.frame);
    g_array_append_val (files, file);
  }
  g_array_sort (files, compare_files);
  return files;
}
