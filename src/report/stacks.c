/* The heaviest stacks, each as its telling frames; and the callers that hold the most time. */
#include "src/analysis/chains.h"
#include "src/analysis/gist.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

/* Even the full report leaves the long tail to the formats that are made for it. */
#define MOST_STACKS 100

static GPtrArray *
list_busy_stacks (const KpSelection *selection, KpEventKind view)
{
  const GPtrArray *totals = kp_selection_get_stacks (selection, view);
  GPtrArray *busy = g_ptr_array_new ();

  for (guint i = 0; i < totals->len; i++)
    if (!((const KpStackTotal *) totals->pdata[i])->is_idle)
      g_ptr_array_add (busy, totals->pdata[i]);
  return busy;
}

char *
kp_text_describe_stack (const KpSelection *selection, KpEventKind view, const KpGistShare *share,
                        gboolean is_whole)
{
  const KpThread *thread = share->heaviest->thread;
  const gboolean is_of_vcpus = share->has_several_threads && thread->role == KP_ROLE_VCPU;
  g_autofree char *threads = kp_label_escape (is_of_vcpus ? "vCPUs" : kp_thread_get_label (thread));
  g_autofree char *frames = kp_gist_describe (kp_selection_get_functions (selection),
                                              share->heaviest->stack, view, is_whole);

  return g_strconcat (threads, frames, NULL);
}

void
kp_text_stacks (const KpSelection *selection, KpEventKind view, guint max_rows, GString *out)
{
  g_autoptr (GPtrArray) totals = list_busy_stacks (selection, view);
  g_autoptr (GArray) shares = kp_gists_measure (selection, view, totals);
  g_autofree char *whole = kp_text_describe_whole (selection, view);
  const guint64 whole_ns = kp_hotspots_sum_busy_ns (selection, view);
  const guint n_rows = MIN (shares->len, MIN (max_rows, MOST_STACKS));
  guint64 left_ns = whole_ns;

  if (shares->len == 0)
    return;
  kp_layout_title (out, "Heaviest stacks, as shares of %s", whole);
  for (guint i = 0; i < n_rows; i++) {
    const KpGistShare *share = &g_array_index (shares, KpGistShare, i);
    g_autofree char *row = kp_text_describe_stack (selection, view, share, FALSE);

    g_string_append_printf (out, "%6s  ", kp_figure_share (share->weight_ns, whole_ns).text);
    kp_layout_hanging (out, row);
    left_ns -= share->weight_ns;
  }
  if (n_rows < shares->len)
    kp_layout_paragraph (out, "  And %s more, with %s; --format folded has every stack, whole.",
                         kp_figure_count (shares->len - n_rows).text,
                         kp_figure_share (left_ns, whole_ns).text);
}

void
kp_text_chains (const KpSelection *selection, KpEventKind view, guint max_rows, GString *out)
{
  g_autoptr (GArray) chains = kp_chains_measure (selection, view);
  g_autofree char *whole = kp_text_describe_whole (selection, view);
  const guint64 whole_ns = kp_hotspots_sum_busy_ns (selection, view);

  if (chains->len == 0)
    return;
  kp_layout_title (out, "Functions with all that they call, as shares of %s", whole);
  for (guint i = 0; i < MIN (chains->len, max_rows); i++) {
    const KpChain *chain = &g_array_index (chains, KpChain, i);
    g_autofree char *row =
        g_strconcat (chain->outermost->label, chain->innermost != chain->outermost ? " ... " : NULL,
                     chain->innermost->label, NULL);

    g_string_append_printf (out, "%6s  ", kp_figure_share (chain->weight_ns, whole_ns).text);
    kp_layout_hanging (out, row);
  }
  kp_layout_left_out (out, chains->len, max_rows, "row");
}
