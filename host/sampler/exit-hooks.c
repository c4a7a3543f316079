#include "host/sampler/exit-hooks.h"

#include <bpf/bpf.h>

#include "host/sampler/bpf/schedule-abi.h"
#include "host/sampler/bpf/schedule.skel.h"
#include "src/base/figure.h"
#include "src/profile/facts.h"

#define MAX_STRIDE 100

struct _KpExitHooks {
  KpSession *session;
  struct kp_schedule *bpf;
  GHashTable *counts; /* A vCPU's TID to KVM's count, when that was last read. */
  gboolean has_backed_off;
};

void
kp_exit_hooks_choose (struct kp_schedule *bpf, gboolean are_wanted)
{
  struct bpf_program *program;

  bpf_object__for_each_program (program, bpf->obj)
  {
    if (strstr (bpf_program__section_name (program), "/kvm_") != NULL)
      bpf_program__set_autoload (program, are_wanted);
  }
  bpf_program__set_autoload (bpf->progs.kp_count_exits, are_wanted);
  bpf_program__set_autoattach (bpf->progs.kp_on_storm_exit, false);
}

KpExitHooks *
kp_exit_hooks_new (KpSession *session, struct kp_schedule *bpf)
{
  KpExitHooks *self = g_new (KpExitHooks, 1);

  *self = (KpExitHooks){ session, bpf, g_hash_table_new (NULL, NULL) };
  return self;
}

void
kp_exit_hooks_free (KpExitHooks *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->counts);
  g_free (self);
}

guint
kp_exit_hooks_get_stride (const KpExitHooks *self)
{
  return self->bpf->bss->kp_exit_stride;
}

static guint64
read_counter (const KpExitHooks *self, guint32 tid)
{
  KpExitQuery query = { tid };
  LIBBPF_OPTS (bpf_test_run_opts, run, .ctx_in = &query, .ctx_size_in = sizeof query);

  bpf_prog_test_run_opts (bpf_program__fd (self->bpf->progs.kp_count_exits), &run);
  return query.n_exits;
}

gboolean
kp_exit_hooks_count (KpExitHooks *self, guint64 *n_exits)
{
  g_autoptr (GPtrArray) threads = kp_threads_list (self->session->threads);
  g_autoptr (GHashTable) before = g_steal_pointer (&self->counts);
  guint n_compared = 0;

  self->counts = g_hash_table_new (NULL, NULL);
  *n_exits = 0;
  for (guint i = 0; i < threads->len; i++) {
    const KpThread *thread = g_ptr_array_index (threads, i);
    gpointer tid = GUINT_TO_POINTER (thread->tid);
    guint64 last = GPOINTER_TO_SIZE (g_hash_table_lookup (before, tid));
    const guint64 count = thread->role == KP_ROLE_VCPU ? read_counter (self, thread->tid) : 0;

    if (count == 0)
      continue;
    g_hash_table_insert (self->counts, tid, GSIZE_TO_POINTER (count));
    n_compared += last != 0;
    *n_exits += last != 0 ? kp_take_gain (count, &last) : 0;
  }
  return n_compared > 0 && n_compared == g_hash_table_size (before);
}

static void
tell_of_backing_off (const KpSession *session, guint64 exits_per_s)
{
  g_autofree char *summary = g_strdup_printf (
      "At %s exits a second, measuring all would slow the guest. Their total is KVM's own count, "
      "but their reasons and times come from a sample",
      kp_figure_count (exits_per_s).text);

  kp_writer_set_fact (session->writer, KP_FACT_EXITS, "sampled");
  kp_writer_set_gap (session->writer, &(KpGap){ "exits-sampled", summary,
                                                "Give --max-exit-rate 0 to measure them all." });
}

/* The stride says which of the two hooks counts, so no exit is missed or counted twice. */
static void
set_stride (KpExitHooks *self, guint stride)
{
  struct kp_schedule *bpf = self->bpf;
  struct bpf_link **wanted = stride > 0 ? &bpf->links.kp_on_storm_exit : &bpf->links.kp_on_exit;
  struct bpf_link **other = stride > 0 ? &bpf->links.kp_on_exit : &bpf->links.kp_on_storm_exit;

  if (*wanted == NULL)
    *wanted =
        bpf_program__attach (stride > 0 ? bpf->progs.kp_on_storm_exit : bpf->progs.kp_on_exit);
  if (*wanted == NULL)
    return;
  bpf->bss->kp_exit_stride = stride;
  g_clear_pointer (other, bpf_link__destroy);
}

void
kp_exit_hooks_pace (KpExitHooks *self, guint64 exits_per_s)
{
  const guint64 limit = self->session->max_exits_per_s;

  set_stride (self,
              limit > 0 && exits_per_s > limit ? MIN (exits_per_s / limit + 1, MAX_STRIDE) : 0);
  if (kp_exit_hooks_get_stride (self) > 0 && !self->has_backed_off) {
    tell_of_backing_off (self->session, exits_per_s);
    self->has_backed_off = TRUE;
  }
}
