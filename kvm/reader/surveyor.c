#include "kvm/reader/surveyor.h"

#include "kvm/reader/linux/accounts.h"
#include "kvm/reader/linux/alarms.h"
#include "kvm/reader/linux/cgroups.h"
#include "kvm/reader/linux/counters.h"
#include "kvm/reader/linux/nic-list.h"
#include "kvm/reader/lister.h"
#include "kvm/reader/socket-owners.h"
#include "kvm/reader/wait-sampler.h"
#include "src/base/time.h"

/* With many CPUs or cgroups, it takes a few polls to learn where all their figures lie. */
#define MAX_TRIPS 512
#define TRAIL_LINES 16384
#define PATIENT_POLLS 4

#define HOLDER_TASKS_PER_POLL 1024

/* Rounds that have piled up would all see the same moment. */
#define LEAST_ROUND_INTERVAL_NS (20 * KP_NS_PER_MS)

/* On a slow or starved host, rounds must leave the reader time for its samples and polls. */
#define REST_FACTOR 3

#define ELSEWHERE "Report that, with the guest kernel's version."

/* What holds for one boot. */
typedef struct {
  KpGlance *glance;
  KpTrail *trail;
  KpCounters *counters;
  KpCgroups *cgroups;
  guint n_polls_with_misses;
  KpNicList *nics; /* (nullable) */

  gboolean has_tasks; /* Without, none of the rest is there. */
  KpTaskLayout layout;
  KpTasks tasks;
  KpTaskStacker stacker;
  KpAlarms *alarms;
  KpSocketOwners *owners; /* (nullable): it is made once the guest has an interface. */
  KpWaitSampler *sampler; /* (nullable): it is made when it is first needed. */

  KpNotedTask holders[KP_N_HOLDERS];
  guint n_holders;
  guint n_polls_to_holders;
} Boot;

struct _KpSurveyor {
  const KpReaderConfig *config;
  KpMachine machine;
  const KpTracker *tracker;
  KpStacker *stacker;
  KpLink *link;
  GHashTable *told_gaps;

  const KpKernel *kernel;
  guint32 n_reboots;
  Boot *boot; /* (nullable) */
  guint64 rest_until_ns;
};

static void
boot_free (Boot *boot)
{
  if (boot == NULL)
    return;
  kp_wait_sampler_free (boot->sampler);
  kp_socket_owners_free (boot->owners);
  kp_nic_list_free (boot->nics);
  kp_alarms_free (boot->alarms);
  kp_cgroups_free (boot->cgroups);
  kp_counters_free (boot->counters);
  kp_trail_free (boot->trail);
  kp_glance_free (boot->glance);
  g_free (boot);
}

KpSurveyor *
kp_surveyor_new (const KpReaderConfig *config, const KpMachine *machine, const KpTracker *tracker,
                 KpStacker *stacker, KpLink *link)
{
  return g_memdup2 (&(KpSurveyor){ config, *machine, tracker, stacker, link,
                                   g_hash_table_new (g_str_hash, g_str_equal) },
                    sizeof (KpSurveyor));
}

void
kp_surveyor_free (KpSurveyor *self)
{
  if (self == NULL)
    return;
  boot_free (self->boot);
  g_hash_table_unref (self->told_gaps);
  g_free (self);
}

/* @id: a literal. */
static void
tell_gap (const KpSurveyor *self, const char *id, const char *summary, const char *remedy)
{
  if (g_hash_table_add (self->told_gaps, (gpointer) id))
    kp_message_queue_gap (self->link, &(KpGap){ id, summary, remedy });
}

static void
tell_of_unknown_tasks (const KpSurveyor *self)
{
  tell_gap (self, "guest-tasks",
            "The guest's tasks are not shown: its kernel keeps them in a way that kvmprof doesn't "
            "know",
            ELSEWHERE);
}

static void
tell_of_missed_tasks (const KpSurveyor *self)
{
  tell_gap (self, "guest-tasks-partial",
            "Some of the guest's tasks are left out: they are too many, or can't be read",
            "Let the guest's memory stay out of the host's swap.");
}

static void
tell_of_unknown_counters (const KpSurveyor *self, const Boot *boot)
{
  const guint64 unknown = kp_counters_get_unknown (boot->counters);
  g_autoptr (GString) ids =
      g_string_new (kp_cgroups_are_unknown (boot->cgroups) ? ", cgroups" : "");
  g_autofree char *summary = NULL;

  for (KpGuestCounter counter = 0; counter < KP_N_GUEST_COUNTERS; counter++)
    if (unknown >> counter & 1)
      g_string_append_printf (ids, ", %s", kp_guest_counter_kinds[counter].id);
  if (ids->len == 0)
    return;
  summary = g_strconcat ("The guest's kernel keeps these counters in a way that kvmprof doesn't "
                         "know:",
                         ids->str + 1, NULL);
  tell_gap (self, "guest-counters", summary, ELSEWHERE);
}

static Boot *
boot_new (const KpSurveyor *self)
{
  const KpKernel *kernel = self->kernel;
  const KpGuestLayout *guest = kp_kernel_get_layout (kernel);
  Boot *boot = g_new0 (Boot, 1);

  boot->glance = kp_glance_new (&self->machine, guest);
  boot->trail = kp_trail_new (TRAIL_LINES);
  boot->counters = kp_counters_new (kernel, boot->glance);
  boot->cgroups = kp_cgroups_new (kernel, boot->glance);
  boot->nics = kp_nic_list_new (&self->machine, kernel, boot->glance);
  boot->has_tasks = kp_task_layout_describe (&boot->layout, kernel);
  boot->tasks = (KpTasks){ kernel, guest, &boot->layout, boot->glance };
  boot->stacker =
      (KpTaskStacker){ &boot->tasks, self->stacker,
                       self->config->programs == KP_GUEST_PROGRAMS_ON ? KP_PROGRAMS_UNWOUND
                                                                      : KP_PROGRAMS_UNREAD };
  if (boot->has_tasks)
    boot->alarms = kp_alarms_new (&boot->tasks);
  return boot;
}

/* Returns: (transfer none) (nullable): NULL while there is no kernel with types and CPUs. */
static Boot *
follow_boot (KpSurveyor *self)
{
  const KpKernel *kernel = kp_tracker_get_kernel (self->tracker);
  const guint32 n_reboots = kp_tracker_count_reboots (self->tracker);

  if (kernel == self->kernel && n_reboots == self->n_reboots)
    return self->boot;
  g_clear_pointer (&self->boot, boot_free);
  self->kernel = kernel;
  self->n_reboots = n_reboots;
  if (kernel != NULL && kp_kernel_get_layout (kernel)->has_tasks &&
      kp_kernel_get_layout (kernel)->block.n_cpus > 0)
    self->boot = boot_new (self);
  return self->boot;
}

/* Returns: (transfer none) (nullable) */
static KpWaitSampler *
get_sampler (KpSurveyor *self)
{
  Boot *boot = follow_boot (self);

  if (boot == NULL || !self->config->samples_tasks)
    return NULL;
  if (!boot->has_tasks)
    tell_of_unknown_tasks (self);
  else if (boot->sampler == NULL)
    boot->sampler = kp_wait_sampler_new (&boot->stacker, kp_now_ns ());
  return boot->sampler;
}

/* Returns: (transfer full) (nullable) */
static KpNetReading *
read_network (const KpSurveyor *self, Boot *boot)
{
  KpNetReading *reading;

  if (boot == NULL || boot->nics == NULL)
    return NULL;
  reading = g_new0 (KpNetReading, 1);
  kp_nic_list_read (boot->nics, reading);
  reading->sockets.serial = (guint64) self->n_reboots << 32;
  for (guint i = 0; i < reading->n_nics; i++)
    reading->nics[i].row.serial |= reading->sockets.serial;
  if (boot->owners == NULL && boot->has_tasks && reading->n_nics > 0 &&
      self->config->programs == KP_GUEST_PROGRAMS_ON)
    boot->owners = kp_socket_owners_new (&(KpOwnersConfig){
        (KpListSockets) kp_sockets_list, &boot->tasks, self->config->with_addresses });
  if (boot->owners != NULL)
    kp_socket_owners_blame (boot->owners, reading);
  return reading;
}

void
kp_surveyor_prepare (KpSurveyor *self)
{
  get_sampler (self);
  if (self->config->samples_tasks)
    g_free (read_network (self, self->boot));
}

void
kp_surveyor_review_stack (KpSurveyor *self, GArray *frames)
{
  g_autoptr (GArray) words = NULL;

  if (self->boot == NULL || self->boot->owners == NULL)
    return;
  kp_socket_owners_note_stack (self->boot->owners, frames);
  if (!kp_is_exit_for_deferred_segment (frames))
    return;
  words = kp_stacker_read_calls (self->stacker, KP_SEGMENT_SENDER, KP_SEGMENT_QUEUER);
  kp_socket_owners_link_exit (self->boot->owners, words, frames);
}

void
kp_surveyor_link_packets (KpSurveyor *self, const KpPacketSight *sight, KpNetWay way,
                          GArray *frames)
{
  const Boot *boot = follow_boot (self);

  if (boot != NULL && boot->owners != NULL)
    kp_socket_owners_build (boot->owners, sight, way, frames);
}

void
kp_surveyor_take_round (KpSurveyor *self)
{
  KpWaitSampler *sampler = get_sampler (self);
  const guint64 start_ns = kp_now_ns ();
  guint64 end_ns;

  if (sampler == NULL || start_ns < self->rest_until_ns)
    return;
  kp_wait_sampler_take_round (sampler);
  end_ns = kp_now_ns ();
  self->rest_until_ns =
      end_ns + CLAMP (REST_FACTOR * (end_ns - start_ns), LEAST_ROUND_INTERVAL_NS, KP_NS_PER_S);
}

static void
read_counters (const KpSurveyor *self, Boot *boot, KpSurvey *survey)
{
  kp_glance_begin (boot->glance, boot->trail, MAX_TRIPS);
  kp_counters_read (boot->counters, &survey->counters);
  if (boot->has_tasks)
    kp_alarms_read (boot->alarms, survey);
  if (self->config->programs == KP_GUEST_PROGRAMS_ON)
    boot->n_polls_with_misses =
        kp_cgroups_read (boot->cgroups, survey) ? 0 : boot->n_polls_with_misses + 1;
  kp_glance_leave_trail (boot->glance, boot->trail);

  tell_of_unknown_counters (self, boot);
  if (boot->n_polls_with_misses >= PATIENT_POLLS)
    tell_gap (self, "guest-cgroups-partial",
              "Some of the guest's cgroups are left out: they are too many, or can't be read",
              "Look at their cpu.stat and memory.events inside the guest.");
}

/* They are looked for only while the guest takes pages away, and less often among many tasks. */
static void
add_holders (Boot *boot, KpSurvey *survey)
{
  const guint64 *gains = survey->counters.values;
  guint n_tasks;

  boot->n_polls_to_holders -= boot->n_polls_to_holders > 0;
  if (!boot->has_tasks || !boot->layout.has_pages ||
      gains[KP_COUNTER_RECLAIMED] + gains[KP_COUNTER_SWAPPED_IN] == 0)
    return;
  if (boot->n_polls_to_holders == 0) {
    boot->n_holders = kp_accounts_find_holders (&boot->tasks, boot->holders, &n_tasks);
    boot->n_polls_to_holders = 1 + n_tasks / HOLDER_TASKS_PER_POLL;
  }
  for (guint i = 0; i < boot->n_holders; i++)
    survey->tasks[survey->n_tasks++] = boot->holders[i];
}

void
kp_surveyor_poll (KpSurveyor *self)
{
  Boot *boot = follow_boot (self);
  g_autofree KpSurvey *survey = g_new0 (KpSurvey, 1);
  g_autofree KpNetReading *network = read_network (self, boot);
  KpWaitSampler *sampler;

  if (network != NULL)
    kp_message_queue_net (self->link, network);
  if (boot != NULL)
    read_counters (self, boot, survey);
  if (boot != NULL && self->config->programs == KP_GUEST_PROGRAMS_ON)
    add_holders (boot, survey);

  sampler = get_sampler (self);
  if (sampler != NULL)
    kp_wait_sampler_finish (sampler, survey);
  kp_message_queue_survey (self->link, survey);
  if (sampler == NULL)
    return;
  kp_wait_sampler_tell (sampler, self->link);
  if (kp_wait_sampler_misses_tasks (sampler))
    tell_of_missed_tasks (self);
}

/* A recording is told this along with what its samples lack. */
static void
tell_of_no_kernel (const KpSurveyor *self)
{
  const GError *failure = kp_tracker_get_failure (self->tracker);

  if (self->kernel != NULL)
    tell_gap (self, "guest-btf", "The guest kernel's BTF, or its variables, can't be read",
              "Use a guest kernel with CONFIG_DEBUG_INFO_BTF and CONFIG_KALLSYMS_ALL, and let its "
              "memory stay out of swap.");
  else if (failure == NULL || failure->code == KP_ERROR_UNSUPPORTED)
    tell_gap (self, "guest-not-linux", "The guest isn't running 64-bit Linux",
              "List its processes from the inside, or try again once it has booted.");
  else
    tell_gap (self, "guest-kernel", "The guest's kernel can't be found in its memory",
              "If it runs Linux 5.10 or later, let its memory stay out of the host's swap.");
}

void
kp_surveyor_list (KpSurveyor *self, gboolean with_stacks)
{
  const Boot *boot = follow_boot (self);

  if (boot == NULL)
    tell_of_no_kernel (self);
  else if (!boot->has_tasks || boot->layout.signal_runtime == 0)
    tell_of_unknown_tasks (self);
  else if (!kp_lister_tell (
               &(KpTaskStacker){ &boot->tasks, self->stacker,
                                 with_stacks ? KP_PROGRAMS_UNWOUND : KP_PROGRAMS_NAMED },
               self->link))
    tell_of_missed_tasks (self);
}
