/* What kvmprof itself costs: the CPU time of its processes, and the time in its BPF programs. */
#include <bpf/bpf.h>
#include <unistd.h>

#include "host/collect/schedule.h"
#include "host/unwinder/wire.h"
#include "kvm/probe/descriptors.h"
#include "src/base/fd.h"
#include "src/confine/child.h"

/* Programs are loaded as a VM is prepared, and later only for a disk on a new kind of storage. */
#define SEARCH_INTERVAL_NS (10 * KP_NS_PER_S)

typedef struct {
  int fd;
  guint32 id;
  guint64 *account; /* Where its time counts. */
} Program;

typedef struct {
  int statistics_fd; /* The kernel times BPF programs while this is open. */
  GArray *programs;
  guint64 searched_ns;
  GHashTable *run_times; /* A program's id to its time, as last read. */
  guint64 reader_ns;
  guint64 bpf_ns;
} Cost;

static gpointer
open_subject (KpCollector *collector)
{
  const Cost self = { collector->table != NULL ? bpf_enable_stats (BPF_STATS_RUN_TIME) : -1,
                      g_array_new (FALSE, FALSE, sizeof (Program)),
                      .run_times = g_hash_table_new (NULL, NULL) };

  return g_memdup2 (&self, sizeof self);
}

static void
close_subject (gpointer data)
{
  Cost *self = data;

  kp_clear_fd (&self->statistics_fd);
  g_hash_table_unref (self->run_times);
  g_array_unref (self->programs);
  g_free (self);
}

static gpointer
add (KpCollection *vm)
{
  Cost *self = vm->collector->states[KP_SUBJECT_COST];

  kp_collection_set_fact (vm, KP_FACT_COST, vm->collector->max_vms > 1 ? KP_COST_SHARED : "own");
  if (self->statistics_fd >= 0 || vm->collector->table == NULL)
    kp_collection_set_fact (vm, KP_FACT_BPF_COST, "timed");
  return self;
}

static void
ask (KpCollection *vm)
{
  Cost *self = vm->states[KP_SUBJECT_COST];

  if (vm->phase == KP_COLLECTION_STARTING && self->statistics_fd >= 0)
    self->searched_ns = 0;
}

static gboolean
is_running (const struct bpf_program *program, int fd)
{
  return bpf_program__autoload (program) && bpf_program__fd (program) == fd;
}

static guint64 *
find_account (KpCollector *collector, int fd, const struct bpf_prog_info *info)
{
  const struct kp_schedule *schedule = kp_collector_get_schedule (collector);
  struct bpf_program *program = NULL;

  if (info->type == BPF_PROG_TYPE_PERF_EVENT)
    return &collector->spent.bpf_ns[KP_SHED_TICKS];
  while (schedule != NULL && (program = bpf_object__next_program (schedule->obj, program)) != NULL)
    if (is_running (program, fd))
      return &collector->spent
                  .bpf_ns[strstr (bpf_program__section_name (program), "/sched_") != NULL
                              ? KP_SHED_WAITS
                              : KP_SHED_EXITS];
  return &collector->spent.other_bpf_ns;
}

static gboolean
read_info (int fd, struct bpf_prog_info *info)
{
  *info = (struct bpf_prog_info){ 0 };
  return bpf_obj_get_info_by_fd (fd, info, &(guint32){ sizeof *info }) == 0;
}

static void
search_for_programs (Cost *self, KpCollector *collector)
{
  g_autoptr (GArray) fds = kp_descriptors_list (getpid (), "anon_inode:bpf-prog");
  struct bpf_prog_info info;

  g_array_set_size (self->programs, 0);
  for (guint i = 0; i < fds->len; i++) {
    const int fd = g_array_index (fds, int, i);

    if (read_info (fd, &info))
      g_array_append_vals (self->programs,
                           &(Program){ fd, info.id, find_account (collector, fd, &info) }, 1);
  }
  self->searched_ns = kp_now_ns ();
}

static void
read_programs (Cost *self, KpCollector *collector)
{
  if (self->searched_ns == 0 || self->searched_ns + SEARCH_INTERVAL_NS < kp_now_ns ())
    search_for_programs (self, collector);
  for (guint i = 0; i < self->programs->len; i++) {
    const Program *program = &g_array_index (self->programs, Program, i);
    gpointer id = GUINT_TO_POINTER (program->id);
    guint64 last_ns = GPOINTER_TO_SIZE (g_hash_table_lookup (self->run_times, id)), gain_ns;
    struct bpf_prog_info info;

    /* The descriptor may since have come to mean something else. */
    if (!read_info (program->fd, &info) || info.id != program->id)
      continue;
    gain_ns = kp_take_gain (info.run_time_ns, &last_ns);
    g_hash_table_insert (self->run_times, id, GSIZE_TO_POINTER (last_ns));
    self->bpf_ns += gain_ns;
    *program->account += gain_ns;
  }
}

static void
read_host (KpCollector *collector)
{
  Cost *self = collector->states[KP_SUBJECT_COST];
  const KpChildTimes children = kp_children_get_cpu_times (KP_UNWINDER_NAME);

  collector->spent.recorder_ns = kp_read_clock_ns (CLOCK_PROCESS_CPUTIME_ID) + children.named_ns;
  self->reader_ns = children.others_ns;
  if (self->statistics_fd >= 0)
    read_programs (self, collector);
}

static void
read_vm (KpCollection *vm)
{
  const Cost *self = vm->states[KP_SUBJECT_COST];

  kp_collection_add_count (vm, KP_SUBJECT_COST, KP_TALLY_COST, KP_COST_RECORDER,
                           (KpCountRow){ .sum = vm->collector->spent.recorder_ns });
  kp_collection_add_count (vm, KP_SUBJECT_COST, KP_TALLY_COST, KP_COST_READER,
                           (KpCountRow){ .sum = self->reader_ns });
  kp_collection_add_count (vm, KP_SUBJECT_COST, KP_TALLY_COST, KP_COST_BPF,
                           (KpCountRow){ .sum = self->bpf_ns });
}

const KpCollectSubject kp_collect_cost = {
  open_subject, close_subject, add, NULL, ask, read_host, read_vm,
};
