/* The facts and gaps that say what a guest's stacks lack, and how to get it. */
#pragma once

#include "kvm/reader/linux/tracker.h"
#include "kvm/reader/other-stacker.h"
#include "kvm/reader/x86/search.h"
#include "kvm/wire/messages.h"

typedef struct _KpAdvisor KpAdvisor;

/* How unwinding has gone so far. */
typedef struct {
  guint64 n_snapshots;
  guint64 n_nested;
  guint64 n_opaque;
  guint64 grades[KP_N_SEARCH_GRADES]; /* Of searches where RSP was known as well. */
  KpOtherTally others;
} KpStackTally;

/* How naming has. */
typedef struct {
  gboolean has_had_symbols;
  gboolean has_stale_files; /* The --guestkallsyms file is of another kernel, or another boot. */
  GError
      *agent_failure; /* Of the latest try for the kernel's symbols, with a code as in origins.h. */
  GError *vmlinux_failure; /* Why the --guestvmlinux file was not used. */

  guint64 n_early_samples; /* Of the kernel, from before there were symbols. */
  guint64 n_samples;       /* Since then. */
  guint64 n_unnamed;

  const char *agent_transport; /* NULL unless kvmprof-agent has answered. */
  GError *greeting_failure;    /* Why it never has, if the VM is set up for it. */
  guint n_unanswered;          /* Questions to it about programs. */
} KpNameTally;

/* Whether the symbols miss over a fifth of the samples, once there are enough to judge. */
static inline gboolean
kp_name_tally_fits_poorly (const KpNameTally *self)
{
  return self->n_samples >= 20 && self->n_unnamed > self->n_samples / 5;
}

/* The arguments must outlive it. */
KpAdvisor *kp_advisor_new (const KpReaderConfig *config, KpLink *link, const KpTracker *tracker);
void kp_advisor_free (KpAdvisor *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpAdvisor, kp_advisor_free)

/* Says what a recording that ended now would have to say: it queues what is new or has changed,
 * and withdraws the gaps that have closed. */
void kp_advisor_review (KpAdvisor *self, const KpStackTally *stacks, const KpNameTally *names);
