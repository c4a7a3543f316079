#include "host/collect/subject.h"
#include "host/qemu/proc.h"
#include "src/profile/roles.h"

#define STEP_NS (100 * KP_NS_PER_MS)

/* While a VM starts or ends, each step may take it on by a phase. */
#define QUICK_STEP_NS (20 * KP_NS_PER_MS)

/* A backlog must not hold up the marks. */
#define MAX_DELIVERY_NS (200 * KP_NS_PER_MS)

/* A mark that is no later than this keeps its whole second, which is where people cut with --time.
 */
#define MAX_MARK_DELAY_NS (50 * KP_NS_PER_MS)

/* For the VMs that are there from the outset to get ready, and so start together. */
#define GATHERING_NS (2 * KP_NS_PER_S)

#define LEAST_VMS 64
#define MOST_VMS 2048
#define VMS_PER_EXPECTED 4
#define VMS_PER_CPU 4

/* For rows that come with another subject's. */
static const KpCollectSubject recorded_only;

const KpCollectSubject *const kp_collect_subjects[KP_N_SUBJECTS] = {
  [KP_SUBJECT_CPU] = &kp_collect_cpu,
  [KP_SUBJECT_SCHEDULE] = &kp_collect_schedule,
  [KP_SUBJECT_WAITS] = &kp_collect_waits,
  [KP_SUBJECT_EXITS] = &kp_collect_exits,
  [KP_SUBJECT_RIVALS] = &kp_collect_rivals,
  [KP_SUBJECT_DISKS] = &kp_collect_disks,
  [KP_SUBJECT_LIMITS] = &kp_collect_limits,
  [KP_SUBJECT_MEMORY] = &kp_collect_memory,
  [KP_SUBJECT_SETTINGS] = &kp_collect_settings,
  [KP_SUBJECT_GUEST_DISKS] = &kp_collect_guest_disks,
  [KP_SUBJECT_PAUSES] = &kp_collect_pauses,
  [KP_SUBJECT_POLLS] = &recorded_only,
  [KP_SUBJECT_COST] = &kp_collect_cost,
  [KP_SUBJECT_GUEST_COUNTERS] = &recorded_only,
  [KP_SUBJECT_GUEST_WAITS] = &kp_collect_guest_survey,
  [KP_SUBJECT_NET] = &kp_collect_net,
  [KP_SUBJECT_OVERHEAD] = &kp_collect_overhead,
};

typedef struct {
  KpCollector *collector;
  const struct bpf_map *map;
  KpEntryFunc func;
  guint *n_entries; /* By slot. */
} MapReading;

static void
read_entry (gpointer data, const void *key, const void *value)
{
  const MapReading *self = data;
  const guint64 slot = *(const guint64 *) value;
  KpCollection *vm = self->collector->vms[slot];

  if (vm == NULL || vm->phase > KP_COLLECTION_RUNNING ||
      (vm->is_due && !self->func (vm, key, value)))
    kp_bpf_map_delete (self->map, key);
  else
    self->n_entries[slot]++;
}

void
kp_collector_read_map (KpCollector *self, const struct bpf_map *map, KpRoom room, KpEntryFunc func)
{
  g_autofree guint *n_entries = g_new0 (guint, self->max_vms);

  /* One share is kept for the next VM to come. */
  const gint64 share = bpf_map__max_entries (map) / MIN (self->n_vms + 1, self->max_vms);

  kp_bpf_map_foreach (map, read_entry, &(MapReading){ self, map, func, n_entries });
  for (guint slot = 0; slot < self->max_vms && room != KP_N_ROOMS; slot++)
    if (self->vms[slot] != NULL)
      kp_vm_table_get (self->table, slot)->room[room] = share - n_entries[slot];
}

guint
kp_collector_size_map (const KpCollector *self, guint most, guint usual)
{
  return most + (self->max_vms - 1) * usual;
}

/* Within a VM's cgroup, a stranger may be a kernel thread that has begun to work for it. */
static KpCollection *
find_owner (const KpCollector *self, pid_t pid)
{
  return kp_events_get_scope (self->events) == KP_SCOPE_CGROUP
             ? self->vms[0]
             : g_hash_table_lookup (self->by_pid, GINT_TO_POINTER (pid));
}

KpCollection *
kp_collector_find_sampled (const KpCollector *self, const KpPerfRecord *record)
{
  KpCollection *vm = find_owner (self, (pid_t) record->pid);

  return record->type == PERF_RECORD_SAMPLE && vm != NULL && vm->phase == KP_COLLECTION_RUNNING &&
                 record->time_ns >= vm->start_ns &&
                 (vm->ended_by == NULL || !vm->is_due || record->time_ns < self->now_ns) &&
                 kp_threads_identify (vm->threads, (pid_t) record->pid, (pid_t) record->tid) != NULL
             ? vm
             : NULL;
}

void
kp_collector_route (KpCollector *self, pid_t pid, KpCollection *vm)
{
  const guint slot = vm != NULL ? vm->slot : KP_NO_SLOT;

  if (vm != NULL)
    g_hash_table_insert (self->by_pid, GINT_TO_POINTER (pid), vm);
  else
    g_hash_table_remove (self->by_pid, GINT_TO_POINTER (pid));
  kp_events_route (self->events, pid, slot);
  if (self->table != NULL)
    kp_vm_table_route (self->table, pid, slot);
}

void
kp_collector_unroute (KpCollector *self, const KpCollection *vm)
{
  g_autoptr (GList) pids = g_hash_table_get_keys (self->by_pid);

  for (const GList *pid = pids; pid != NULL; pid = pid->next)
    if (g_hash_table_lookup (self->by_pid, pid->data) == vm)
      kp_collector_route (self, GPOINTER_TO_INT (pid->data), NULL);
}

/* Kernel threads are named for the thread that they work for. */
static KpCollection *
find_named_owner (const KpCollector *self, const KpPerfRecord *record)
{
  const guint32 owner = record->type == PERF_RECORD_COMM ? kp_role_find_owner (record->comm) : 0;

  return owner != 0 ? find_owner (self, kp_proc_get_process ((pid_t) owner)) : NULL;
}

static void
take_side_band (gpointer data, const KpPerfRecord *record, const KpPerfRecord *snapshot)
{
  const pid_t pid = (pid_t) record->pid, tid = (pid_t) record->tid;
  KpCollection *vm = find_owner (data, pid);

  if (vm == NULL)
    vm = find_named_owner (data, record);
  if (vm == NULL || vm->threads == NULL || vm->phase > KP_COLLECTION_RUNNING)
    return;

  if (record->type == PERF_RECORD_MMAP2 && pid == vm->pid) {
    kp_user_stacks_map (vm->user_stacks,
                        &(KpRegion){ record->map.start, record->map.start + record->map.size,
                                     record->map.file_offset, record->map.inode,
                                     record->map.path });
  } else if (record->type == PERF_RECORD_COMM) {
    if (pid == vm->pid && (record->misc & PERF_RECORD_MISC_COMM_EXEC))
      kp_user_stacks_unmap_all (vm->user_stacks);
    kp_threads_note_name (vm->threads, pid, tid, record->comm);
  } else if (record->type == PERF_RECORD_FORK) {
    kp_threads_note_start (vm->threads, pid, tid, (pid_t) record->parent_tid);
  } else if (record->type == PERF_RECORD_EXIT) {
    kp_threads_note_end (vm->threads, tid, record->time_ns);
    kp_user_stacks_forget_thread (vm->user_stacks, tid);
  }
}

static void
tell_of_loss (const KpCollection *vm, const char *label, guint64 count)
{
  if (vm == NULL || vm->user_stacks == NULL || vm->phase > KP_COLLECTION_RUNNING)
    return;
  if (vm->phase == KP_COLLECTION_RUNNING)
    kp_collection_add_lost (vm, label, count);
  if (count > 0 && g_str_has_suffix (label, KP_SIDE_BAND))
    kp_user_stacks_catch_up (vm->user_stacks);
}

static void
take_lost (gpointer data, guint slot, const char *label, guint64 count)
{
  const KpCollector *self = data;

  if (slot != KP_NO_SLOT || self->max_vms == 1) {
    tell_of_loss (self->vms[slot != KP_NO_SLOT ? slot : 0], label, count);
  } else if (count > 0) {
    g_autofree char *shared_label = g_strconcat ("host-wide-", label, NULL);

    for (guint i = 0; i < self->max_vms; i++)
      tell_of_loss (self->vms[i], shared_label, count);
  }
}

static void
mark_those_due (KpCollector *self, guint64 time_ns)
{
  gboolean is_any_ending = FALSE;

  self->now_ns = time_ns;
  for (KpSubjectId id = 0; id < KP_N_SUBJECTS; id++)
    if (kp_collect_subjects[id]->read_maps != NULL && self->states[id] != NULL)
      kp_collect_subjects[id]->read_maps (self);

  for (guint slot = 0; slot < self->max_vms; slot++) {
    KpCollection *vm = self->vms[slot];

    self->is_slot_taken[slot] = vm != NULL;
    for (KpSubjectId id = 0; id < KP_N_SUBJECTS && vm != NULL && vm->is_due; id++)
      if (kp_collect_subjects[id]->read != NULL && vm->states[id] != NULL)
        kp_collect_subjects[id]->read (vm);
    is_any_ending |= vm != NULL && vm->is_due && vm->ended_by != NULL;
  }

  /* The counters may take in a moment beyond the mark, so the samples do too. */
  kp_events_deliver (self->events, TRUE,
                     is_any_ending ? G_MAXUINT64 : kp_now_ns () + MAX_DELIVERY_NS);
  kp_events_take_lost (self->events, take_lost, self);
  for (guint slot = 0; slot < self->max_vms; slot++)
    if (self->vms[slot] != NULL && self->vms[slot]->is_due)
      kp_collection_mark (self->vms[slot], time_ns);
}

static void
follow_cpus (const KpCollector *self)
{
  if (kp_events_follow_cpus (self->events))
    return;
  for (guint slot = 0; slot < self->max_vms; slot++)
    if (self->vms[slot] != NULL)
      kp_feed_gap (self->vms[slot]->feed,
                   &(KpGap){ "host-cpus", "A CPU was plugged into the host, and was not sampled",
                             "Record again." });
}

/* Returns: the next time at which a mark is planned, for all VMs or for one's end. */
static guint64
find_next_mark_ns (const KpCollector *self)
{
  guint64 next_ns = G_MAXUINT64;

  for (guint slot = 0; slot < self->max_vms; slot++) {
    const KpCollection *vm = self->vms[slot];

    if (vm != NULL && vm->phase == KP_COLLECTION_RUNNING)
      next_ns =
          MIN (next_ns, MIN (self->next_mark_ns,
                             vm->duration_ns > 0 ? vm->start_ns + vm->duration_ns : G_MAXUINT64));
  }
  return next_ns;
}

static guint64
find_next_step_ns (const KpCollector *self)
{
  guint64 step_ns = STEP_NS;

  for (guint slot = 0; slot < self->max_vms; slot++)
    if (self->vms[slot] != NULL && self->vms[slot]->phase != KP_COLLECTION_RUNNING)
      step_ns = QUICK_STEP_NS;
  return MIN (kp_now_ns () + step_ns, find_next_mark_ns (self));
}

static gboolean
step (GSource *timer, GSourceFunc unused, gpointer data)
{
  KpCollector *self = data;
  const guint64 planned_ns = find_next_mark_ns (self);
  const gboolean is_idle = planned_ns == G_MAXUINT64;
  guint64 now_ns = kp_now_ns ();
  gboolean wants_mark = FALSE;

  follow_cpus (self);
  if (now_ns < planned_ns) {
    kp_events_deliver (self->events, FALSE, MIN (now_ns + MAX_DELIVERY_NS, planned_ns));
    now_ns = kp_now_ns ();
  }
  if (now_ns >= planned_ns && now_ns - planned_ns <= MAX_MARK_DELAY_NS)
    now_ns = planned_ns;

  /* All VMs have their marks together, and the first to start sets the beat. */
  if (is_idle)
    self->next_mark_ns = MAX (now_ns, self->first_mark_ns);
  for (guint slot = 0; slot < self->max_vms; slot++)
    if (self->vms[slot] != NULL)
      wants_mark |= self->vms[slot]->is_due = kp_collection_advance (self->vms[slot], now_ns);
    else
      wants_mark |= is_idle && self->is_slot_taken[slot];
  if (wants_mark)
    mark_those_due (self, now_ns);
  if (now_ns >= self->next_mark_ns)
    self->next_mark_ns += (1 + (now_ns - self->next_mark_ns) / KP_NS_PER_S) * KP_NS_PER_S;

  g_source_set_ready_time (timer, (gint64) (find_next_step_ns (self) / KP_NS_PER_US + 1));
  return G_SOURCE_CONTINUE;
}

static gboolean
connect_snapshots (gpointer probe, int cpu, int event_fd, GError **error)
{
  return kp_probe_set_output (probe, cpu, event_fd, error);
}

static void
open_bpf (KpCollector *self, gboolean expects_guests)
{
  kp_bpf_quieten ();
  self->table = kp_vm_table_new (self->max_vms, &self->bpf_failure);
  if (expects_guests && kp_events_see_kernel (self->events))
    self->probe = kp_probe_new (self->max_vms, &self->probe_failure);
  if (kp_collector_takes_snapshots (self) &&
      !kp_events_add_snapshots (self->events, connect_snapshots, self->probe, &self->probe_failure))
    g_clear_pointer (&self->probe, kp_probe_free);
}

/* @only: (nullable) */
static KpCollector *
collector_new (const KpCollectOptions *options, const KpVm *only, guint max_vms, GError **error)
{
  static GSourceFuncs timer_funcs = { .dispatch = step };
  g_autoptr (KpCollector) self = g_new (KpCollector, 1);

  *self = (KpCollector){
    .options = *options,
    .arch = kp_arch_native (),
    .max_vms = max_vms,
    .expects_kvm = only == NULL || kp_vm_uses_kvm (only),
    .vms = g_new0 (KpCollection *, max_vms),
    .is_slot_taken = g_new0 (gboolean, max_vms),
    .by_pid = g_hash_table_new (NULL, NULL),
    .frames = g_array_new (FALSE, FALSE, sizeof (KpFrame)),
  };
  self->events = kp_events_new (only != NULL ? kp_vm_get_pid (only) : 0, max_vms, self->arch,
                                options->frequency_hz, error);
  if (self->events == NULL || !kp_events_add_side_band (self->events, take_side_band, self, error))
    return NULL;
  self->kernel = kp_kernel_symbols_new (self->arch, options->kallsyms_path,
                                        kp_events_see_kernel (self->events), error);
  if (self->kernel == NULL)
    return NULL;
  self->unwinders = kp_unwinders_new (self->arch);

  open_bpf (self, self->expects_kvm || kp_vm_is_qemu (only));
  for (KpSubjectId id = 0; id < KP_N_SUBJECTS; id++)
    if (kp_collect_subjects[id]->open != NULL)
      self->states[id] = kp_collect_subjects[id]->open (self);

  self->timer = g_source_new (&timer_funcs, sizeof (GSource));
  g_source_set_callback (self->timer, NULL, self, NULL);
  g_source_set_ready_time (self->timer, 0);
  g_source_attach (self->timer, g_main_context_get_thread_default ());
  return g_steal_pointer (&self);
}

KpCollector *
kp_collector_new_for_vm (const KpCollectOptions *options, const KpVm *vm, GError **error)
{
  return collector_new (options, vm, 1, error);
}

KpCollector *
kp_collector_new (const KpCollectOptions *options, guint n_expected, GError **error)
{
  const guint wanted = MAX (VMS_PER_EXPECTED * n_expected, VMS_PER_CPU * g_get_num_processors ());
  KpCollector *self = collector_new (options, NULL, CLAMP (wanted, LEAST_VMS, MOST_VMS), error);

  if (self != NULL && n_expected > 1)
    self->first_mark_ns = kp_now_ns () + GATHERING_NS;
  return self;
}

void
kp_collector_free (KpCollector *self)
{
  if (self == NULL)
    return;

  if (self->timer != NULL)
    g_source_destroy (self->timer);
  g_clear_pointer (&self->timer, g_source_unref);
  kp_events_free (self->events);
  for (KpSubjectId id = KP_N_SUBJECTS; id-- > 0;)
    if (self->states[id] != NULL && kp_collect_subjects[id]->close != NULL)
      kp_collect_subjects[id]->close (self->states[id]);
  kp_probe_free (self->probe);
  kp_vm_table_free (self->table);
  kp_unwinders_free (self->unwinders);
  kp_kernel_symbols_free (self->kernel);
  g_clear_error (&self->probe_failure);
  g_clear_error (&self->bpf_failure);
  g_array_unref (self->frames);
  g_hash_table_unref (self->by_pid);
  g_free (self->is_slot_taken);
  g_free (self->vms);
  g_free (self);
}
