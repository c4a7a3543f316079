#include "host/sampler/exit-hooks.h"

#include "host/sampler/bpf/schedule-abi.h"
#include "host/sampler/bpf/schedule.skel.h"
#include "src/base/figure.h"
#include "src/profile/facts.h"

#define MAX_RESTING_TICKS 29

gboolean
kp_is_exit_hook (const char *section_name)
{
  return strstr (section_name, "/kvm_") != NULL;
}

static void
detach (const struct bpf_object_skeleton *skeleton)
{
  for (int i = 0; i < skeleton->prog_cnt; i++)
    if (kp_is_exit_hook (bpf_program__section_name (*skeleton->progs[i].prog)))
      g_clear_pointer (skeleton->progs[i].link, bpf_link__destroy);
}

/* Returns: FALSE, with none attached, unless all could be. */
static gboolean
attach (const struct bpf_object_skeleton *skeleton)
{
  for (int i = 0; i < skeleton->prog_cnt; i++) {
    const struct bpf_prog_skeleton *entry = &skeleton->progs[i];

    if (kp_is_exit_hook (bpf_program__section_name (*entry->prog)) &&
        (*entry->link = bpf_program__attach (*entry->prog)) == NULL) {
      detach (skeleton);
      return FALSE;
    }
  }
  return TRUE;
}

static void
tell_of_rests (const KpSession *session, guint64 exits_per_s)
{
  g_autofree char *summary = g_strdup_printf (
      "At %s exits a second, measuring would slow the guest, so some seconds' exits and vCPU time "
      "are estimated from the last that was measured",
      kp_figure_count (exits_per_s).text);

  kp_writer_set_fact (session->writer, KP_FACT_EXITS, "sampled");
  kp_writer_set_gap (session->writer, &(KpGap){ "exits-sampled", summary,
                                                "Give --max-exit-rate 0 to count them all." });
}

void
kp_exit_hooks_pace (KpExitHooks *self, guint64 exits_per_s)
{
  const guint64 limit = self->session->max_exits_per_s;

  if (self->n_resting_ticks > 0) {
    self->bpf->bss->kp_exits_epoch++;
    if (self->n_resting_ticks > 1 || attach (self->bpf->skeleton))
      self->n_resting_ticks--;
  } else if (limit > 0 && exits_per_s > limit) {
    self->n_resting_ticks = MIN (exits_per_s / limit, MAX_RESTING_TICKS);
    detach (self->bpf->skeleton);
    if (!self->has_rested)
      tell_of_rests (self->session, exits_per_s);
    self->has_rested = TRUE;
  }
}
