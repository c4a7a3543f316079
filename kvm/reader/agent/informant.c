#include "kvm/reader/agent/informant.h"

#include "kvm/reader/agent/kernel-fetch.h"
#include "kvm/reader/agent/program-names.h"
#include "src/base/io.h"

/* Silence for less than this is not worth a note, and is worth waiting out for the kernel. */
#define GRACE_MS 3000
#define LAST_WAIT_MS 2000

/* Half of the messages that a batch earns the reader. */
#define NAMES_PER_BATCH 32

struct _KpInformant {
  const KpReaderConfig *config;
  KpLink *link;
  KpNameTally *tally;
  KpAgent *agent;
  KpProgramNames *programs;
  gint64 grace_end_us;

  KpKernelFetch *fetch; /* (nullable) */
  gboolean has_fetched;
  gboolean has_waited;
};

KpInformant *
kp_informant_new (const KpReaderConfig *config, KpLink *link, KpNameTally *tally)
{
  KpInformant *self = g_new (KpInformant, 1);
  KpAgent *agent = kp_agent_new (link, config);

  *self = (KpInformant){
    config, link, tally, agent, kp_program_names_new (agent, link), kp_deadline_after (GRACE_MS)
  };
  return self;
}

void
kp_informant_free (KpInformant *self)
{
  if (self == NULL)
    return;
  kp_kernel_fetch_free (self->fetch);
  kp_program_names_free (self->programs);
  kp_agent_free (self->agent);
  g_free (self);
}

void
kp_informant_advance (KpInformant *self)
{
  kp_program_names_ask (self->programs, FALSE);
  kp_agent_advance (self->agent);
}

void
kp_informant_want_kernel (KpInformant *self, gboolean is_wanted)
{
  if (!is_wanted)
    g_clear_pointer (&self->fetch, kp_kernel_fetch_free);
  else if (self->fetch == NULL && !self->has_fetched)
    self->fetch = kp_kernel_fetch_new (self->agent);
}

void
kp_informant_forget_kernel (KpInformant *self)
{
  g_clear_pointer (&self->fetch, kp_kernel_fetch_free);
  self->has_fetched = self->has_waited = FALSE;
}

static gboolean
is_fetching (const KpInformant *self)
{
  return self->fetch != NULL && !kp_kernel_fetch_is_over (self->fetch);
}

void
kp_informant_await_kernel (KpInformant *self)
{
  gint64 greeting_deadline_us, deadline_us;

  if (!is_fetching (self) || self->has_waited || !kp_agent_has_channel (self->agent))
    return;
  self->has_waited = TRUE;
  greeting_deadline_us = kp_deadline_after (GRACE_MS);
  deadline_us = kp_deadline_after (
      self->config->symbols == KP_GUEST_SYMBOLS_AGENT ? KP_AGENT_TOTAL_MS : KP_AGENT_SILENCE_MS);
  kp_link_queue (self->link, KP_MESSAGE_LOADING, NULL);
  kp_link_drain (self->link, NULL);
  while (is_fetching (self) &&
         kp_agent_wait (self->agent,
                        kp_agent_is_present (self->agent) ? deadline_us : greeting_deadline_us))
    continue;
}

KpKernelInfo *
kp_informant_take_kernel (KpInformant *self)
{
  g_autoptr (KpKernelFetch) fetch = NULL;

  if (self->fetch == NULL || is_fetching (self))
    return NULL;
  fetch = g_steal_pointer (&self->fetch);
  self->has_fetched = TRUE;
  g_clear_error (&self->tally->agent_failure);
  return kp_kernel_fetch_take_result (fetch, &self->tally->agent_failure);
}

void
kp_informant_name_frame (KpInformant *self, const KpSnapshotTask *task, guint64 gva, KpFrame *frame)
{
  kp_program_names_apply (self->programs, task, gva, frame);
}

static void
update_tally (KpInformant *self, gboolean is_last)
{
  const gboolean is_overdue = is_last || g_get_monotonic_time () >= self->grace_end_us ||
                              !kp_agent_has_channel (self->agent);
  const GError *failure = kp_agent_get_failure (self->agent);
  KpNameTally *tally = self->tally;

  tally->agent_transport = kp_agent_get_transport (self->agent);
  tally->n_unanswered = kp_program_names_count_unanswered (self->programs, is_last ? 0 : GRACE_MS);
  g_clear_error (&tally->greeting_failure);
  if (is_overdue && failure != NULL)
    tally->greeting_failure = g_error_copy (failure);
  if (!is_overdue || !is_fetching (self))
    return;
  g_clear_error (&tally->agent_failure);
  if (failure != NULL)
    tally->agent_failure = g_error_copy (failure);
  else
    kp_fail (&tally->agent_failure, KP_ERROR_NOT_FOUND, "no answer came");
}

void
kp_informant_report (KpInformant *self)
{
  kp_program_names_tell (self->programs, NAMES_PER_BATCH);
  update_tally (self, FALSE);
}

void
kp_informant_pass_time (KpInformant *self)
{
  kp_agent_pass_time (self->agent);
}

void
kp_informant_finish (KpInformant *self)
{
  const gint64 deadline_us = kp_deadline_after (LAST_WAIT_MS);

  do
    kp_program_names_ask (self->programs, TRUE);
  while (kp_agent_get_transport (self->agent) != NULL &&
         (is_fetching (self) || kp_program_names_is_owed (self->programs)) &&
         kp_agent_wait (self->agent, deadline_us));
  kp_program_names_tell (self->programs, G_MAXUINT);
  update_tally (self, TRUE);
}
