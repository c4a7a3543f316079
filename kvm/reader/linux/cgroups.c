#include "kvm/reader/linux/cgroups.h"

#include <string.h>

#include "kvm/reader/linux/paths.h"
#include "src/base/compare.h"
#include "src/base/hash.h"
#include "src/base/time.h"
#include "src/profile/range.h"

#define STATE_IS_ONLINE 2 /* In the flags of a cgroup_subsys_state. */
#define NO_MEMORY_LIMIT (G_MAXINT64 / KP_PAGE_SIZE)

typedef struct {
  guint64 state_gva; /* With the next, tells it from all others. */
  guint64 id;
  guint64 node_gva;
  KpGuestCgroupRow row; /* With totals in place of gains. */
} Cgroup;

struct _KpCgroups {
  KpKernelView view;
  KpGlance *glance;
  gboolean is_unknown;

  /* Each controller has a tree of states, and each state begins a structure of the controller's. */
  guint32 state_cgroup, state_sibling, state_children, state_flags;
  guint64 cpu_root_gva; /* 0 if it can't be read, as is the next. */
  guint32 cpu_quota, cpu_period, cpu_throttlings, cpu_throttled;
  guint64 memory_root_gva; /* Of a pointer. */
  guint32 memory_used, memory_max, memory_high, memory_events;
  gint32 high_event, max_event, kill_event;

  GHashTable *last; /* The Cgroups of the last reading. */
  gboolean was_whole;
};

static guint
hash_cgroup (gconstpointer cgroup)
{
  return kp_hash_u64 (((const Cgroup *) cgroup)->state_gva);
}

static gboolean
cgroups_equal (gconstpointer left, gconstpointer right)
{
  const Cgroup *a = left, *b = right;

  return a->state_gva == b->state_gva && a->id == b->id;
}

static GHashTable *
make_table (void)
{
  return g_hash_table_new_full (hash_cgroup, cgroups_equal, g_free, NULL);
}

static gboolean
begins_with_state (const KpKernelTypes *types, const char *type)
{
  const KpMember state = kp_kernel_types_find_member (types, type, "css");

  return state.size > 0 && state.offset == 0;
}

static gboolean
describe_cpu (KpCgroups *self, const KpKernelTypes *types)
{
  const KpWantedMember wanted[] = {
    { &self->cpu_quota, "task_group", "cfs_bandwidth.quota" },
    { &self->cpu_period, "task_group", "cfs_bandwidth.period" },
    { &self->cpu_throttlings, "task_group", "cfs_bandwidth.nr_throttled" },
    { &self->cpu_throttled, "task_group", "cfs_bandwidth.throttled_time" },
  };

  return begins_with_state (types, "task_group") &&
         kp_kernel_types_find_offsets (types, wanted, G_N_ELEMENTS (wanted));
}

static gboolean
describe_memory (KpCgroups *self, const KpKernelTypes *types)
{
  const KpWantedMember wanted[] = {
    { &self->memory_used, "mem_cgroup", "memory.usage" },
    { &self->memory_max, "mem_cgroup", "memory.max" },
    { &self->memory_high, "mem_cgroup", "memory.high" },
    { &self->memory_events, "mem_cgroup", "memory_events_local" },
  };

  return begins_with_state (types, "mem_cgroup") &&
         kp_kernel_types_find_offsets (types, wanted, G_N_ELEMENTS (wanted)) &&
         kp_kernel_types_find_constant (types, "memcg_memory_event", "MEMCG_HIGH",
                                        &self->high_event) &&
         kp_kernel_types_find_constant (types, "memcg_memory_event", "MEMCG_MAX",
                                        &self->max_event) &&
         kp_kernel_types_find_constant (types, "memcg_memory_event", "MEMCG_OOM_KILL",
                                        &self->kill_event);
}

static gboolean
describe_states (KpCgroups *self, const KpKernelTypes *types)
{
  const KpWantedMember wanted[] = {
    { &self->state_cgroup, "cgroup_subsys_state", "cgroup" },
    { &self->state_sibling, "cgroup_subsys_state", "sibling" },
    { &self->state_children, "cgroup_subsys_state", "children" },
    { &self->state_flags, "cgroup_subsys_state", "flags" },
  };

  return self->view.program->task_cgroups != 0 &&
         kp_kernel_types_find_offsets (types, wanted, G_N_ELEMENTS (wanted));
}

KpCgroups *
kp_cgroups_new (const KpKernel *kernel, KpGlance *glance)
{
  const KpKallsyms *symbols = kp_kernel_get_symbols (kernel);
  const KpKernelTypes *types = kp_kernel_get_types (kernel);
  const gboolean has_quotas = kp_layout_find_symbol (symbols, "sched_cfs_period_timer") != 0;
  const guint64 memory_root_gva = kp_layout_find_symbol (symbols, "root_mem_cgroup");
  KpCgroups *self = g_new (KpCgroups, 1);

  *self = (KpCgroups){ { &kp_kernel_get_layout (kernel)->program, kp_kernel_get_lookup (kernel),
                         kp_glance_get_memory (glance) },
                       glance,
                       .last = make_table () };
  if (describe_states (self, types)) {
    self->cpu_root_gva =
        describe_cpu (self, types) ? kp_layout_find_symbol (symbols, "root_task_group") : 0;
    self->memory_root_gva = describe_memory (self, types) ? memory_root_gva : 0;
  }
  self->is_unknown =
      (has_quotas && self->cpu_root_gva == 0) || self->memory_root_gva != memory_root_gva;
  return self;
}

void
kp_cgroups_free (KpCgroups *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->last);
  g_free (self);
}

static KpGuestCgroupRow
read_cpu (const KpCgroups *self, guint64 gva)
{
  const gint64 quota_ns = (gint64) kp_glance_u64 (self->glance, gva + self->cpu_quota);
  const guint64 period_ns = kp_glance_u64 (self->glance, gva + self->cpu_period);

  return (KpGuestCgroupRow){
    .quota_ns_per_s =
        quota_ns > 0 && period_ns > 0 ? kp_pro_rata (quota_ns, KP_NS_PER_S, period_ns) : 0,
    .n_throttlings = kp_glance_u32 (self->glance, gva + self->cpu_throttlings),
    .throttled_ns = kp_glance_u64 (self->glance, gva + self->cpu_throttled),
  };
}

static guint64
read_event (const KpCgroups *self, guint64 gva, gint32 event)
{
  return kp_glance_u64 (self->glance, gva + self->memory_events + event * sizeof (guint64));
}

static KpGuestCgroupRow
read_memory (const KpCgroups *self, guint64 gva)
{
  const guint64 max_pages = kp_glance_u64 (self->glance, gva + self->memory_max);
  const guint64 high_pages = kp_glance_u64 (self->glance, gva + self->memory_high);
  const guint64 limit_pages = MAX (MIN (max_pages, high_pages), 1);

  return (KpGuestCgroupRow){
    .limit_pages = limit_pages < NO_MEMORY_LIMIT ? limit_pages : 0,
    .used_pages =
        limit_pages < NO_MEMORY_LIMIT ? kp_glance_u64 (self->glance, gva + self->memory_used) : 0,
    .n_limit_hits =
        read_event (self, gva, self->high_event) + read_event (self, gva, self->max_event),
    .n_oom_kills = read_event (self, gva, self->kill_event),
  };
}

typedef KpGuestCgroupRow (*ReadRow) (const KpCgroups *self, guint64 gva);

static void
read_state (const KpCgroups *self, guint64 gva, ReadRow read_row, GHashTable *found)
{
  Cgroup cgroup = { gva, .row = read_row (self, gva) };
  KpGuestCgroupRow *row = &cgroup.row;

  if (!(kp_glance_u32 (self->glance, gva + self->state_flags) & STATE_IS_ONLINE))
    row->quota_ns_per_s = row->limit_pages = 0;
  if ((row->quota_ns_per_s | row->limit_pages | row->n_throttlings | row->n_limit_hits |
       row->n_oom_kills) == 0)
    return;
  cgroup.node_gva =
      kp_glance_u64 (self->glance, kp_glance_u64 (self->glance, gva + self->state_cgroup) +
                                       self->view.program->cgroup_node);
  cgroup.id = kp_glance_u64 (self->glance, cgroup.node_gva + self->view.program->node_id);
  if (!kp_glance_take_failure (self->glance))
    g_hash_table_add (found, g_memdup2 (&cgroup, sizeof cgroup));
}

/* A list that changes may lead back into itself, or into another. So no state is taken twice.
 * Returns: whether it came to the end. */
static gboolean
read_tree (const KpCgroups *self, guint64 root_gva, ReadRow read_row, GHashTable *found)
{
  g_autoptr (GHashTable) seen = g_hash_table_new (NULL, NULL);
  guint64 states[KP_MAX_READ_CGROUPS] = { root_gva };
  gboolean is_whole = TRUE;
  guint n_states = 1;

  for (guint i = 0; i < n_states; i++) {
    const guint64 list_gva = states[i] + self->state_children;
    guint64 link_gva = kp_glance_u64 (self->glance, list_gva);

    while (link_gva != list_gva && link_gva != 0 && n_states < KP_MAX_READ_CGROUPS &&
           g_hash_table_add (seen, GSIZE_TO_POINTER (link_gva))) {
      states[n_states++] = link_gva - self->state_sibling;
      link_gva = kp_glance_u64 (self->glance, link_gva);
    }
    is_whole &= link_gva == list_gva;
  }
  for (guint i = 0; i < n_states; i++) {
    kp_glance_take_failure (self->glance);
    read_state (self, states[i], read_row, found);
  }
  return is_whole && kp_glance_has_trips_left (self->glance);
}

/* One that the last reading would have found, if it had had anything, has gained all it has. */
static Cgroup
take_gains (const KpCgroups *self, const Cgroup *now)
{
  const Cgroup *last = g_hash_table_lookup (self->last, now);
  const KpGuestCgroupRow before = last != NULL      ? last->row
                                  : self->was_whole ? (KpGuestCgroupRow){ 0 }
                                                    : now->row;
  Cgroup gains = *now;

  gains.row.n_throttlings = kp_excess (now->row.n_throttlings, before.n_throttlings);
  gains.row.throttled_ns = kp_excess (now->row.throttled_ns, before.throttled_ns);
  gains.row.n_limit_hits = kp_excess (now->row.n_limit_hits, before.n_limit_hits);
  gains.row.n_oom_kills = kp_excess (now->row.n_oom_kills, before.n_oom_kills);
  return gains;
}

static int
compare_harm (gconstpointer left, gconstpointer right)
{
  const Cgroup *a = left, *b = right;
  const int orders[] = { kp_compare_falling (a->row.n_oom_kills, b->row.n_oom_kills),
                         kp_compare_falling (a->row.n_limit_hits > 0, b->row.n_limit_hits > 0),
                         kp_compare_falling (a->row.throttled_ns, b->row.throttled_ns),
                         kp_compare_falling (a->row.n_limit_hits, b->row.n_limit_hits) };

  for (gsize i = 0; i < G_N_ELEMENTS (orders); i++)
    if (orders[i] != 0)
      return orders[i];
  return kp_compare_falling (b->id, a->id);
}

static void
tell (const KpCgroups *self, const Cgroup *cgroup, KpSurvey *survey)
{
  KpCgroupReading *reading = &survey->cgroups[survey->n_cgroups];
  g_autofree char *path = kp_path_read_cgroup (&self->view, cgroup->node_gva, cgroup->id);

  if (path == NULL)
    return;
  *reading = (KpCgroupReading){ cgroup->row };
  if (strlen (path) < sizeof reading->path)
    g_strlcpy (reading->path, path, sizeof reading->path);
  else
    g_snprintf (reading->path, sizeof reading->path, "...%s",
                path + strlen (path) - (sizeof reading->path - sizeof "..."));
  survey->n_cgroups++;
}

gboolean
kp_cgroups_read (KpCgroups *self, KpSurvey *survey)
{
  const guint64 memory_root_gva =
      self->memory_root_gva != 0 ? kp_glance_u64 (self->glance, self->memory_root_gva) : 0;
  g_autoptr (GArray) gains = g_array_new (FALSE, FALSE, sizeof (Cgroup));
  GHashTable *found = make_table ();
  gboolean is_whole = TRUE;
  const Cgroup *cgroup;
  GHashTableIter all;

  if (self->cpu_root_gva != 0)
    is_whole &= read_tree (self, self->cpu_root_gva, read_cpu, found);
  if (memory_root_gva != 0)
    is_whole &= read_tree (self, memory_root_gva, read_memory, found);

  g_hash_table_iter_init (&all, found);
  while (g_hash_table_iter_next (&all, (gpointer *) &cgroup, NULL)) {
    const Cgroup gain = take_gains (self, cgroup);

    if ((gain.row.quota_ns_per_s | gain.row.limit_pages | gain.row.throttled_ns |
         gain.row.n_oom_kills) != 0)
      g_array_append_val (gains, gain);
  }
  g_array_sort (gains, compare_harm);
  for (guint i = 0; i < MIN (gains->len, KP_MAX_TOLD_CGROUPS); i++)
    tell (self, &g_array_index (gains, Cgroup, i), survey);

  g_hash_table_unref (self->last);
  self->last = found;
  self->was_whole = is_whole;
  return is_whole;
}

gboolean
kp_cgroups_are_unknown (const KpCgroups *self)
{
  return self->is_unknown;
}
