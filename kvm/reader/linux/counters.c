#include "kvm/reader/linux/counters.h"

#include "kvm/reader/linux/cpus.h"
#include "src/profile/histogram.h"

#define N_PRESSURES (KP_COUNTER_IO_FULL + 1 - KP_COUNTER_CPU_SOME)
#define MAX_PRESSURE_STATES 16
#define MAX_CLOCK_LAG_NS (1u << 28)
#define WEIGHT_SHIFT 20 /* The kernel weighs CPUs by the jiffy, and this is about as coarse. */

/* Each counter is the sum of its terms. A term is a variable, a member of one, or the element that
 * a constant picks of one of the kernel's arrays of statistics. */
static const struct {
  KpGuestCounter counter;
  const char *variable;
  const char *type;
  const char *member;
  const char *constant;
  gboolean is_negative;
} terms[] = {
  { KP_COUNTER_CPUS, "__num_online_cpus" },
  { KP_COUNTER_RUNNABLE, "runqueues", "rq", "nr_running" },
  { KP_COUNTER_BLOCKED, "runqueues", "rq", "nr_iowait" },
  { KP_COUNTER_MEMORY, "_totalram_pages" },
  { KP_COUNTER_FREE, .constant = "NR_FREE_PAGES" },
  { KP_COUNTER_CACHE, .constant = "NR_ACTIVE_FILE" },
  { KP_COUNTER_CACHE, .constant = "NR_INACTIVE_FILE" },
  { KP_COUNTER_SWAP, "total_swap_pages" },
  { KP_COUNTER_SWAP_USED, "total_swap_pages" },
  { KP_COUNTER_SWAP_USED, "nr_swap_pages", .is_negative = TRUE },
  { KP_COUNTER_BALLOON, .constant = "BALLOON_INFLATE" },
  { KP_COUNTER_BALLOON, .constant = "BALLOON_DEFLATE", .is_negative = TRUE },
  { KP_COUNTER_STEAL, .constant = "CPUTIME_STEAL" },
  { KP_COUNTER_RECLAIMED, .constant = "PGSTEAL_ANON" },
  { KP_COUNTER_RECLAIMED, .constant = "PGSTEAL_FILE" },
  { KP_COUNTER_REFAULTED, .constant = "WORKINGSET_REFAULT_FILE" },
  { KP_COUNTER_SWAPPED_IN, .constant = "PSWPIN" },
  { KP_COUNTER_SWAPPED_OUT, .constant = "PSWPOUT" },
  { KP_COUNTER_MAJOR_FAULTS, .constant = "PGMAJFAULT" },
  { KP_COUNTER_OOM_KILLS, .constant = "OOM_KILL" },
};

/* Statistics move from one of these to another between versions. */
static const struct {
  const char *constants;
  const char *variable;
  const char *type; /* Only those that are per-CPU have one. */
  const char *member;
} arrays[] = {
  { "vm_event_item", "vm_event_states", "vm_event_state", "event" },
  { "node_stat_item", "vm_node_stat" },
  { "zone_stat_item", "vm_zone_stat" },
  { "cpu_usage_stat", "kernel_cpustat", "kernel_cpustat", "cpustat" },
};

typedef struct {
  guint64 gva;
  gboolean is_per_cpu;
} Place;

typedef struct {
  guint64 group_gva;
  guint64 switch_gva; /* Not 0 while pressure is switched off. */
  guint64 clock_gva;  /* Per-CPU. */
  guint32 group_cpus, group_totals, cpu_states, cpu_times, cpu_start, cpu_counted;
  gint32 states[N_PRESSURES];
  gint32 busy_state;
} Pressure;

struct _KpCounters {
  const KpGuestLayout *layout;
  KpGlance *glance;
  Place places[G_N_ELEMENTS (terms)];
  Pressure pressure;
  guint64 kept; /* These three have a bit for each counter. */
  guint64 unknown;
  guint64 begun;
  guint64 totals[KP_N_GUEST_COUNTERS];
};

typedef enum {
  FOUND,
  NOT_KEPT,
  UNKNOWN,
} Outcome;

static Outcome
find_variable (const KpKernel *kernel, const char *variable, const char *type, const char *member,
               Place *place)
{
  const KpMember found =
      type != NULL ? kp_kernel_types_find_member (kp_kernel_get_types (kernel), type, member)
                   : (KpMember){ 0 };

  if (!kp_kallsyms_find (kp_kernel_get_symbols (kernel), variable, &place->gva))
    return NOT_KEPT;
  place->gva += found.offset;
  place->is_per_cpu = type != NULL;
  return type == NULL || found.size > 0 ? FOUND : UNKNOWN;
}

static Outcome
find_statistic (const KpKernel *kernel, const char *constant, Place *place)
{
  for (gsize i = 0; i < G_N_ELEMENTS (arrays); i++) {
    gint32 index;

    if (kp_kernel_types_find_constant (kp_kernel_get_types (kernel), arrays[i].constants, constant,
                                       &index)) {
      const Outcome outcome =
          find_variable (kernel, arrays[i].variable, arrays[i].type, arrays[i].member, place);

      place->gva += index * sizeof (guint64);
      return outcome;
    }
  }

  /* Of these, only the balloon's are left out of a kernel that has no use for them. */
  return g_str_has_prefix (constant, "BALLOON_") ? NOT_KEPT : UNKNOWN;
}

static Outcome
find_pressure (const KpKernel *kernel, Pressure *self)
{
  static const char *const states[N_PRESSURES] = { "PSI_CPU_SOME", "PSI_MEM_SOME", "PSI_MEM_FULL",
                                                   "PSI_IO_SOME", "PSI_IO_FULL" };
  const KpKernelTypes *types = kp_kernel_get_types (kernel);
  const KpKallsyms *symbols = kp_kernel_get_symbols (kernel);
  const KpWantedMember wanted[] = {
    { &self->group_cpus, "psi_group", "pcpu" },
    { &self->group_totals, "psi_group", "total" },
    { &self->cpu_states, "psi_group_cpu", "state_mask" },
    { &self->cpu_times, "psi_group_cpu", "times" },
    { &self->cpu_start, "psi_group_cpu", "state_start" },
    { &self->cpu_counted, "psi_group_cpu", "times_prev" },
  };
  Place clock;

  if (!kp_kallsyms_find (symbols, "psi_system", &self->group_gva))
    return NOT_KEPT;
  for (guint i = 0; i < N_PRESSURES; i++)
    if (!kp_kernel_types_find_constant (types, "psi_states", states[i], &self->states[i]))
      return UNKNOWN;
  if (!kp_kernel_types_find_constant (types, "psi_states", "PSI_NONIDLE", &self->busy_state) ||
      !kp_kernel_types_find_offsets (types, wanted, G_N_ELEMENTS (wanted)) ||
      !kp_kallsyms_find (symbols, "psi_disabled", &self->switch_gva) ||
      find_variable (kernel, "runqueues", "rq", "clock", &clock) != FOUND)
    return UNKNOWN;
  self->clock_gva = clock.gva;
  return FOUND;
}

static void
note_outcome (KpCounters *self, KpGuestCounter counter, Outcome outcome)
{
  if (outcome != FOUND)
    self->kept &= ~(1ull << counter);
  if (outcome == UNKNOWN)
    self->unknown |= 1ull << counter;
}

KpCounters *
kp_counters_new (const KpKernel *kernel, KpGlance *glance)
{
  KpCounters *self = g_new (KpCounters, 1);
  Outcome pressure;

  *self = (KpCounters){ kp_kernel_get_layout (kernel), glance,
                        .kept = (1ull << KP_N_GUEST_COUNTERS) - 1 };
  for (gsize i = 0; i < G_N_ELEMENTS (terms); i++)
    note_outcome (self, terms[i].counter,
                  terms[i].constant != NULL
                      ? find_statistic (kernel, terms[i].constant, &self->places[i])
                      : find_variable (kernel, terms[i].variable, terms[i].type, terms[i].member,
                                       &self->places[i]));
  pressure = find_pressure (kernel, &self->pressure);
  for (guint i = 0; i < N_PRESSURES; i++)
    note_outcome (self, KP_COUNTER_CPU_SOME + i, pressure);
  return self;
}

void
kp_counters_free (KpCounters *self)
{
  g_free (self);
}

/* The counts of CPUs and of tasks take 32 bits, and all others 64. */
static guint64
read_term (const KpCounters *self, gsize index)
{
  const Place place = self->places[index];

  if (terms[index].counter <= KP_COUNTER_BLOCKED)
    return (gint32) (place.is_per_cpu
                         ? kp_cpus_sum (self->glance, self->layout, place.gva, sizeof (guint32))
                         : kp_glance_u32 (self->glance, place.gva));
  return place.is_per_cpu ? kp_cpus_sum (self->glance, self->layout, place.gva, sizeof (guint64))
                          : kp_glance_u64 (self->glance, place.gva);
}

/* Returns: how long one CPU has been in @state since the kernel last added that to its total. */
static guint64
read_uncounted_ns (const KpCounters *self, guint64 cpu_gva, guint32 state, guint64 now_ns)
{
  const Pressure *pressure = &self->pressure;
  const guint64 element_gva = cpu_gva + state * sizeof (guint32);
  const guint64 start_ns = kp_glance_u64 (self->glance, cpu_gva + pressure->cpu_start);
  guint32 time_ns = kp_glance_u32 (self->glance, element_gva + pressure->cpu_times) -
                    kp_glance_u32 (self->glance, element_gva + pressure->cpu_counted);

  if (kp_glance_u32 (self->glance, cpu_gva + pressure->cpu_states) >> state % MAX_PRESSURE_STATES &
      1)
    time_ns += MAX (now_ns, start_ns) - start_ns;

  /* The kernel may have counted beyond the last moment that any of its clocks shows. */
  return time_ns > G_MAXUINT32 - MAX_CLOCK_LAG_NS ? 0 : time_ns;
}

/* The kernel brings its totals up to date only every two seconds, or when they are read. So this
 * adds what it would add now: the mean of its CPUs, each weighed by how long it was busy. */
static void
read_pressure (const KpCounters *self, guint64 totals[N_PRESSURES])
{
  const Pressure *pressure = &self->pressure;
  KpGlance *glance = self->glance;
  const guint64 cpus_gva = kp_glance_u64 (glance, pressure->group_gva + pressure->group_cpus);
  guint64 now_ns = 0, weights = 0, sums[N_PRESSURES] = { 0 };

  for (guint cpu = 0; cpu < self->layout->block.n_cpus; cpu++) {
    const guint64 clock_ns =
        kp_glance_u64 (glance, kp_cpus_locate (glance, self->layout, cpu, pressure->clock_gva));

    now_ns = MAX (now_ns, clock_ns);
  }
  for (guint cpu = 0; cpu < self->layout->block.n_cpus; cpu++) {
    const guint64 cpu_gva = kp_cpus_locate (glance, self->layout, cpu, cpus_gva);
    const guint64 weight =
        read_uncounted_ns (self, cpu_gva, pressure->busy_state, now_ns) >> WEIGHT_SHIFT;

    weights += weight;
    for (guint i = 0; i < N_PRESSURES; i++)
      sums[i] += weight * read_uncounted_ns (self, cpu_gva, pressure->states[i], now_ns);
  }
  for (guint i = 0; i < N_PRESSURES; i++)
    totals[i] = kp_glance_u64 (glance, pressure->group_gva + pressure->group_totals +
                                           pressure->states[i] * sizeof (guint64)) +
                sums[i] / MAX (weights, 1);
}

/* Returns: a bit for each that could be read. */
static guint64
read_values (const KpCounters *self, guint64 values[KP_N_GUEST_COUNTERS])
{
  const guint64 pressures = ((1ull << N_PRESSURES) - 1) << KP_COUNTER_CPU_SOME;
  guint64 known = self->kept;

  kp_glance_take_failure (self->glance);
  for (gsize i = 0; i < G_N_ELEMENTS (terms); i++) {
    const guint64 value = known >> terms[i].counter & 1 ? read_term (self, i) : 0;

    values[terms[i].counter] += terms[i].is_negative ? -value : value;
    if (kp_glance_take_failure (self->glance))
      known &= ~(1ull << terms[i].counter);
  }
  if (!(known & pressures) || kp_glance_u32 (self->glance, self->pressure.switch_gva) != 0)
    return known & ~pressures;
  read_pressure (self, values + KP_COUNTER_CPU_SOME);
  return kp_glance_take_failure (self->glance) ? known & ~pressures : known;
}

void
kp_counters_read (KpCounters *self, KpGuestCountersRow *row)
{
  guint64 values[KP_N_GUEST_COUNTERS] = { 0 };

  *row = (KpGuestCountersRow){ read_values (self, values) };
  for (KpGuestCounter counter = 0; counter < KP_N_GUEST_COUNTERS; counter++) {
    if (!(row->known >> counter & 1))
      continue;
    if (kp_guest_counter_kinds[counter].is_level)
      row->values[counter] = MAX ((gint64) values[counter], 0);
    else if (self->begun >> counter & 1)
      row->values[counter] = kp_take_gain (values[counter], &self->totals[counter]);
    else
      self->totals[counter] = values[counter];
  }
  self->begun |= row->known;
}

guint64
kp_counters_get_unknown (const KpCounters *self)
{
  return self->unknown;
}
