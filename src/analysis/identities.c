#include "src/analysis/identities.h"

#include "src/analysis/budget.h"
#include "src/analysis/disks.h"
#include "src/analysis/exits.h"
#include "src/analysis/hotspots.h"
#include "src/base/figure.h"
#include "src/base/time.h"
#include "src/profile/facts.h"

/* Each row of a chunk that is cut is rounded to a nanosecond, and each series of counts to one. */
#define ROUNDING_NS (10 * KP_NS_PER_US)

typedef enum {
  WALL,
  STATES,
  BLOCKED,
  IDLE,
  QUEUED,
  THROTTLED,
  EXIT_TIME,
  IO_TIME,
  IO_COUNT,
  PLACE_TIME,
  PLACE_COUNT,
  N_IDENTITIES,
} Identity;

static const struct {
  const char *part;
  const char *whole;
  gboolean may_be_less;
  gboolean is_count;
} identities[N_IDENTITIES] = {
  [WALL] = { "wall time", "the range", TRUE },
  [STATES] = { "states", "its wall time", TRUE },
  [BLOCKED] = { "wait stacks", "its blocked time" },
  [IDLE] = { "idle stacks", "its idle time" },
  [QUEUED] = { "queued stacks", "its time in the run queue" },
  [THROTTLED] = { "throttled stacks", "its throttled time" },
  [EXIT_TIME] = { "exits", "its time in KVM and QEMU", TRUE },
  [IO_TIME] = { "I/O stacks", "their time" },
  [IO_COUNT] = { "I/O stacks", "their requests", .is_count = TRUE },
  [PLACE_TIME] = { "places", "its exits' time" },
  [PLACE_COUNT] = { "places", "its exits", .is_count = TRUE },
};

typedef struct {
  const KpSelection *selection;
  gboolean is_rounded;
  struct {
    const char *owner;
    guint64 part, whole, error;
  } worst[N_IDENTITIES];
} Audit;

static void
compare (Audit *self, Identity identity, const char *owner, guint64 part, guint64 whole)
{
  const guint64 allowed = !self->is_rounded ? 0 : identities[identity].is_count ? 1 : ROUNDING_NS;
  const guint64 error = part > whole                       ? part - whole
                        : identities[identity].may_be_less ? 0
                                                           : whole - part;

  if (error > MAX (allowed, self->worst[identity].error)) {
    self->worst[identity].owner = owner;
    self->worst[identity].part = part;
    self->worst[identity].whole = whole;
    self->worst[identity].error = error;
  }
}

typedef struct {
  const KpBudget *budget;
  guint64 blocked_ns, idle_ns, queued_ns, throttled_ns, exit_ns;
} ThreadSums;

static ThreadSums *
get_sums (GHashTable *by_thread, const KpThread *thread)
{
  if (!g_hash_table_contains (by_thread, thread))
    g_hash_table_insert (by_thread, (gpointer) thread, g_new0 (ThreadSums, 1));
  return g_hash_table_lookup (by_thread, thread);
}

static void
add_exit (gpointer by_thread, const KpTally *tally, const KpThread *thread)
{
  get_sums (by_thread, thread)->exit_ns += tally->sum;
}

static void
check_thread (Audit *self, const KpThread *thread, const ThreadSums *sums)
{
  const KpBudget budget = sums->budget != NULL ? *sums->budget : (KpBudget){ NULL };
  guint64 states_ns = 0;

  for (KpBudgetPart part = 0; part < KP_N_PARTS; part++)
    states_ns += budget.parts_ns[part];
  if (thread->id < KP_THREAD_FIRST_MERGED)
    compare (self, WALL, thread->name, budget.wall_ns,
             kp_selection_get_duration_ns (self->selection));
  compare (self, STATES, thread->name, states_ns, budget.wall_ns);
  compare (self, BLOCKED, thread->name, sums->blocked_ns, budget.parts_ns[KP_PART_BLOCKED]);
  compare (self, IDLE, thread->name, sums->idle_ns, budget.parts_ns[KP_PART_IDLE]);
  compare (self, QUEUED, thread->name, sums->queued_ns, budget.parts_ns[KP_PART_RUN_QUEUE]);
  compare (self, THROTTLED, thread->name, sums->throttled_ns, budget.parts_ns[KP_PART_THROTTLED]);
  compare (self, EXIT_TIME, thread->name, sums->exit_ns,
           budget.parts_ns[KP_PART_KVM] + budget.parts_ns[KP_PART_RUNNING]);
}

static void
check_threads (Audit *self)
{
  const GPtrArray *threads = kp_selection_get_threads (self->selection);
  const GPtrArray *waits = kp_selection_get_stacks (self->selection, KP_EVENT_WAIT);
  const GPtrArray *queueing = kp_selection_get_stacks (self->selection, KP_EVENT_QUEUE);
  g_autoptr (GArray) budgets = kp_budgets_measure (self->selection, FALSE);
  g_autoptr (GHashTable) by_thread = kp_thread_table_new (FALSE, g_free);

  for (guint i = 0; i < budgets->len; i++) {
    const KpBudget *budget = &g_array_index (budgets, KpBudget, i);

    get_sums (by_thread, budget->thread)->budget = budget;
  }
  for (guint i = 0; i < waits->len; i++) {
    const KpStackTotal *total = waits->pdata[i];
    ThreadSums *sums = get_sums (by_thread, total->thread);

    *(total->is_idle ? &sums->idle_ns : &sums->blocked_ns) += total->weight_ns;
  }
  for (guint i = 0; i < queueing->len; i++) {
    const KpStackTotal *total = queueing->pdata[i];
    ThreadSums *sums = get_sums (by_thread, total->thread);

    *(total->flags & KP_EVENT_THROTTLED ? &sums->throttled_ns : &sums->queued_ns) +=
        total->weight_ns;
  }
  kp_selection_for_each_tally (self->selection, KP_TALLY_EXIT, add_exit, by_thread);
  for (guint i = 0; i < threads->len; i++)
    check_thread (self, threads->pdata[i], get_sums (by_thread, threads->pdata[i]));
}

static void
check_disks (Audit *self)
{
  const KpAmount stacks = kp_hotspots_overall (self->selection, KP_EVENT_IO).all;
  g_autoptr (GArray) disks = kp_disks_measure (self->selection);
  KpLoad counted = { 0 };

  for (guint i = 0; i < disks->len; i++) {
    const KpDiskUse *disk = &g_array_index (disks, KpDiskUse, i);

    kp_load_add (&counted, kp_disk_get_served (disk, KP_ALL_OPS));
    if (!disk->has_host_side)
      kp_load_add (&counted, kp_disk_get_guest_load (disk, KP_ALL_OPS));
  }
  compare (self, IO_TIME, "the disks", stacks.weight_ns, counted.time_ns);
  compare (self, IO_COUNT, "the disks", stacks.count, counted.count);
}

static void
check_places (Audit *self)
{
  g_autoptr (GPtrArray) reasons = kp_exits_measure (self->selection);

  for (guint i = 0; reasons != NULL && i < reasons->len; i++) {
    const KpExitReason *reason = reasons->pdata[i];
    KpAmount placed = { 0 };

    for (guint j = 0; j < reason->places->len; j++) {
      const KpExitPlace *place = &g_array_index (reason->places, KpExitPlace, j);

      kp_amount_merge (&placed, (KpAmount){ place->count, place->time_ns });
    }
    compare (self, PLACE_TIME, reason->reason, placed.weight_ns, reason->latency.sum);
    compare (self, PLACE_COUNT, reason->reason, placed.count, reason->latency.count);
  }
}

GStrv
kp_identities_check (const KpSelection *selection)
{
  const KpProfile *profile = kp_selection_get_profile (selection);
  g_autoptr (KpSelection) widened =
      kp_selection_has_whole_vm (selection) ? NULL : kp_selection_new_widened (selection);
  g_autoptr (GStrvBuilder) sentences = g_strv_builder_new ();
  Audit self = { widened != NULL ? widened : selection, kp_selection_cuts_chunk (selection) };

  if (kp_profile_get_fact (profile, KP_FACT_WAITS) != NULL)
    check_threads (&self);
  if (kp_profile_get_fact (profile, KP_FACT_IO) != NULL)
    check_disks (&self);
  check_places (&self);

  for (Identity i = 0; i < N_IDENTITIES; i++) {
    KpFigure (*format) (guint64) = identities[i].is_count ? kp_figure_count : kp_figure_time;
    g_autofree char *sentence = NULL;

    if (self.worst[i].error == 0)
      continue;
    sentence = g_strdup_printf ("The %s of %s: %s %s than %s, %s", identities[i].part,
                                self.worst[i].owner, format (self.worst[i].error).text,
                                self.worst[i].part > self.worst[i].whole ? "more" : "less",
                                identities[i].whole, format (self.worst[i].whole).text);
    g_strv_builder_add (sentences, sentence);
  }
  return g_strv_builder_end (sentences);
}
