/* One VM's way from phase to phase. Every wait has its limit, and holds up only this VM. */
#include "host/collect/disk-roster.h"
#include "host/collect/subject.h"
#include "host/qemu/domain-search.h"
#include "src/base/privileges.h"

/* At the end, a later answer from libvirt would take in too much else. */
#define FIRST_LIBVIRT_PATIENCE_NS (5 * KP_NS_PER_S)
#define LAST_LIBVIRT_PATIENCE_NS (3 * KP_NS_PER_S)

/* For files and the unwinder, which may hang. The time that BPF takes to load doesn't count. */
#define PATIENCE_NS (30 * KP_NS_PER_S)

/* How long ahead of the others' next mark a newcomer's first questions are asked. */
#define ASKING_NS (150 * KP_NS_PER_MS)

/* How long a tick waits for the guest's timer, at least. */
#define TIMER_PATIENCE_NS KP_NS_PER_S

/* BPF counts a thread's last moments a little after perf has told of its end. */
#define KEEP_ENDED_THREADS_NS (5 * KP_NS_PER_S)

void
kp_collection_set_fact (const KpCollection *self, const char *key, const char *value)
{
  if (value != NULL)
    kp_collection_feed (self, &(KpInput){ KP_INPUT_FACT, .texts = { key, value } });
}

void
kp_collection_set_number (const KpCollection *self, const char *key, guint64 value)
{
  g_autofree char *text = g_strdup_printf ("%" G_GUINT64_FORMAT, value);

  kp_collection_set_fact (self, key, text);
}

void
kp_collection_add_lost (const KpCollection *self, const char *label, guint64 count)
{
  kp_collection_feed (
      self, &(KpInput){ KP_INPUT_LOST, .texts = { label }, KP_ROW ((KpCountRow){ count }) });
}

void
kp_collection_tell_of_refusal (const KpCollection *self, const char *id, const char *loss)
{
  g_autofree char *summary = g_strconcat (loss, ": " KP_BPF_REFUSED, NULL);

  if (self->uses_kvm && kp_collector_takes_snapshots (self->collector))
    kp_feed_gap (self->feed, &(KpGap){ id, summary, kp_bpf_advise (TRUE, KP_REPORT_BPF) });
}

void
kp_collection_add_count (const KpCollection *self, KpSubjectId subject, const char *tally,
                         const char *label, KpCountRow row)
{
  kp_collection_feed (
      self, &(KpInput){ KP_INPUT_COUNTERS, subject, .texts = { tally, label }, KP_ROW (row) });
}

void
kp_collection_add_refused (const KpCollection *self, const char *label, KpRoom room)
{
  KpVmState *state = kp_vm_table_get (self->collector->table, self->slot);
  const guint64 count = __atomic_exchange_n (&state->n_refused[room], 0, __ATOMIC_RELAXED);

  if (self->phase == KP_COLLECTION_RUNNING)
    kp_collection_add_lost (self, label, count);
}

static void
take_thread (gpointer data, const KpThread *thread, gboolean is_helper, gboolean has_ended)
{
  KpCollection *self = data;

  kp_collection_feed (self,
                      &(KpInput){ KP_INPUT_THREAD, .tid = thread->tid, .texts = { thread->name },
                                  KP_ROW ((KpThreadRow){ thread->id, thread->role, has_ended }) });
  if (is_helper && self->phase <= KP_COLLECTION_RUNNING)
    kp_collector_route (self->collector, (pid_t) thread->tid, has_ended ? NULL : self);
}

static void
attach_to_guest (KpCollection *self)
{
  const KpCollector *collector = self->collector;
  g_auto (KpGuestLinks) links = kp_vm_get_guest_links (self->vm);
  KpDomain *domain = kp_vm_get_domain (self->vm);
  KpGuestConfig config = collector->options.guest;

  if (!kp_events_see_kernel (collector->events)) {
    kp_feed_gap (self->feed,
                 &(KpGap){ KP_GAP_PERMISSION,
                           "Only QEMU's own code was sampled, not the kernel or the guest",
                           KP_UNLOCK_HOST_KERNEL });
    return;
  }
  if (!kp_vm_is_qemu (self->vm) && !self->uses_kvm) {
    kp_feed_gap (self->feed, &(KpGap){ "not-a-vm", "The process is not QEMU, and has no guest",
                                       "'kvmprof list' shows the running VMs." });
    return;
  }

  config.pid = self->pid;
  config.slot = self->slot;
  config.probe = collector->probe;
  config.samples_tasks = kp_collector_takes_snapshots (collector);
  config.probe_failure = collector->probe_failure;
  config.is_libvirt_domain = domain != NULL;
  config.is_encrypted = links.is_encrypted;
  config.agent_socket_path = links.agent_socket_path;
  config.vsock_cid = links.vsock_cid;
  if (domain == NULL) {
    config.qemu_ga_socket_path = links.qemu_ga_socket_path;
  } else if (links.qemu_ga_socket_path != NULL) {
    config.qemu_ga_command = kp_domain_run_agent_command;
    config.qemu_ga_data = domain;
    config.ref_qemu_ga_data = (gpointer (*) (gpointer)) kp_domain_ref;
    config.unref_qemu_ga_data = (GDestroyNotify) kp_domain_free;
  }
  self->guest = kp_guest_new (&config, &kp_collection_guest_callbacks, self, &self->error);
  kp_collection_set_fact (self, KP_FACT_GUEST_PROGRAMS,
                          config.programs == KP_GUEST_PROGRAMS_ON ? "on" : "off");
}

static void
enter (KpCollection *self, KpCollectionPhase phase)
{
  self->phase = phase;
  self->phase_ns = kp_now_ns ();
}

static void
prepare (KpCollection *self)
{
  KpCollector *collector = self->collector;

  enter (self, KP_COLLECTION_PREPARING);
  if (collector->table != NULL)
    kp_vm_table_reset (collector->table, self->slot);

  /* The side band comes first, so that it takes over from what /proc says. */
  kp_collector_route (collector, self->pid, self);
  if (!kp_events_follow (collector->events, self->pid, &self->error))
    return;
  self->uses_kvm = kp_vm_uses_kvm (self->vm);
  self->threads = kp_threads_new (self->pid, take_thread, self);
  self->user_stacks = kp_user_stacks_new (collector->unwinders, self->pid,
                                          kp_events_get_stack_size (collector->events),
                                          &kp_collection_user_callbacks, self);
  attach_to_guest (self);
  for (KpSubjectId id = 0; id < KP_N_SUBJECTS; id++)
    if (kp_collect_subjects[id]->add != NULL)
      self->states[id] = kp_collect_subjects[id]->add (self);
}

static void
adopt_domain (gpointer data, KpDomain *domain)
{
  KpCollection *self = data;

  if (self->phase == KP_COLLECTION_FINDING)
    kp_vm_set_domain (self->vm, domain);
  else
    kp_domain_free (domain);
}

KpCollection *
kp_collection_new (KpCollector *collector, KpVm *vm, guint64 duration_ns, KpFeed feed,
                   GError **error)
{
  KpCollection *self;
  guint slot = 0;

  while (slot < collector->max_vms && collector->is_slot_taken[slot])
    slot++;
  if (slot == collector->max_vms) {
    kp_fail (error, KP_ERROR_LIMIT, "There is room for only %u VMs at once; start kvmprof again",
             collector->max_vms);
    return NULL;
  }

  self = g_new (KpCollection, 1);
  *self = (KpCollection){ collector,
                          slot,
                          kp_vm_ref (vm),
                          kp_vm_get_pid (vm),
                          .feed = feed,
                          .libvirt_errands = kp_errands_new (self),
                          .errands = kp_errands_new (self),
                          .duration_ns = duration_ns };
  for (KpSheddable detail = 0; detail < KP_N_SHEDDABLES; detail++)
    self->strides[detail] = 1;
  collector->vms[slot] = self;
  collector->is_slot_taken[slot] = TRUE;
  collector->n_vms++;

  enter (self, KP_COLLECTION_FINDING);
  if (collector->options.finds_domains && kp_vm_get_domain (vm) == NULL &&
      kp_vm_get_uuid (vm) != NULL)
    kp_domain_search_begin (self->libvirt_errands, vm, collector->options.uri, FALSE, adopt_domain);
  else
    prepare (self);
  return self;
}

/* Nothing is fed from here on. */
static void
let_go (KpCollection *self)
{
  kp_collector_unroute (self->collector, self);
  g_clear_pointer (&self->libvirt_errands, kp_errands_free);
  g_clear_pointer (&self->errands, kp_errands_free);
  for (KpSubjectId id = 0; id < KP_N_SUBJECTS; id++)
    if (self->states[id] != NULL && kp_collect_subjects[id]->remove != NULL)
      kp_collect_subjects[id]->remove (g_steal_pointer (&self->states[id]));
  g_clear_pointer (&self->held_ticks, kp_held_ticks_free);
  g_clear_pointer (&self->guest, kp_guest_free);
  g_clear_pointer (&self->user_stacks, kp_user_stacks_free);
  g_clear_pointer (&self->threads, kp_threads_free);
  self->collector->vms[self->slot] = NULL;
  self->collector->n_vms--;
  self->phase = KP_COLLECTION_ENDED;
}

void
kp_collection_free (KpCollection *self)
{
  if (self == NULL)
    return;

  if (self->phase != KP_COLLECTION_ENDED)
    let_go (self);
  kp_vm_free (self->vm);
  g_clear_error (&self->error);
  g_free (self);
}

void
kp_collection_end (KpCollection *self, const char *ended_by)
{
  if (self->ended_by == NULL)
    self->ended_by = ended_by;
}

KpCollectionPhase
kp_collection_get_phase (const KpCollection *self)
{
  return self->phase;
}

const GError *
kp_collection_get_error (const KpCollection *self)
{
  return self->error;
}

guint64
kp_collection_get_elapsed_ns (const KpCollection *self)
{
  return self->start_ns != 0 ? kp_now_ns () - self->start_ns : 0;
}

/* Sets the error of a VM that can't start. */
static void
check_start (KpCollection *self)
{
  const GError *failure = self->guest != NULL ? kp_guest_get_error (self->guest) : NULL;

  if (failure == NULL && self->user_stacks != NULL)
    failure = kp_user_stacks_get_error (self->user_stacks);
  if (self->error != NULL)
    return;
  if (failure != NULL)
    self->error = g_error_copy (failure);
  else if (self->ended_by != NULL)
    kp_fail (&self->error, KP_ERROR_FAILED, "%s before it could be recorded",
             g_str_equal (self->ended_by, KP_ENDED_BY_VM) ? "The VM ended" : "kvmprof was stopped");
}

static gboolean
is_prepared (KpCollection *self, guint64 waited_ns)
{
  const gboolean awaits_names = self->collector->options.awaits_names;

  /* The kernel lists a BPF program only once it is loaded, which errands may do. */
  if (waited_ns < PATIENCE_NS && kp_errands_count (self->errands) > 0)
    return FALSE;
  return kp_kernel_symbols_update (self->collector->kernel) &&
         (waited_ns >= PATIENCE_NS || !awaits_names ||
          kp_user_stacks_is_idle (self->user_stacks)) &&
         (self->guest == NULL ||
          kp_guest_get_phase (self->guest) >= (awaits_names ? KP_GUEST_NAMED : KP_GUEST_ATTACHED));
}

static gboolean
is_loading_hooks (const KpCollection *self)
{
  KpDiskHooks *hooks = kp_collector_get_disk_hooks (self->collector);

  return hooks != NULL && kp_errands_count (self->errands) > 0 && kp_disk_hooks_are_loading (hooks);
}

static void
ask (KpCollection *self)
{
  for (KpSubjectId id = 0; id < KP_N_SUBJECTS; id++)
    if (kp_collect_subjects[id]->ask != NULL && self->states[id] != NULL)
      kp_collect_subjects[id]->ask (self);
}

/* The guest's own counters come a moment later. */
static void
poll_guest (KpCollection *self)
{
  self->awaits_guest = self->guest != NULL && self->uses_kvm;
  if (self->awaits_guest)
    kp_guest_submit (self->guest, KP_NO_SAMPLE, &(KpGuestSample){ .kind = KP_SAMPLE_POLL });
}

/* The first requests can be linked only if it is known by then which disk is which. */
static gboolean
knows_guest_disks (const KpCollection *self, guint64 waited_ns)
{
  return !self->awaits_guest || !self->collector->options.awaits_names ||
         waited_ns >= FIRST_LIBVIRT_PATIENCE_NS;
}

static gboolean
has_answers (const KpCollection *self, guint64 waited_ns, guint64 patience_ns)
{
  return waited_ns >= patience_ns || kp_errands_count (self->libvirt_errands) == 0;
}

static void
try_to_end (KpCollection *self, guint64 waited_ns)
{
  if (self->libvirt_errands != NULL && has_answers (self, waited_ns, LAST_LIBVIRT_PATIENCE_NS)) {
    g_clear_pointer (&self->libvirt_errands, kp_errands_free);
    for (KpSubjectId id = 0; id < KP_N_SUBJECTS; id++)
      if (kp_collect_subjects[id]->finish != NULL && self->states[id] != NULL)
        kp_collect_subjects[id]->finish (self);
  }
  if (self->libvirt_errands != NULL ||
      (self->guest != NULL && kp_guest_get_phase (self->guest) < KP_GUEST_ENDED) ||
      (waited_ns < PATIENCE_NS &&
       (kp_errands_count (self->errands) > 0 || !kp_user_stacks_is_idle (self->user_stacks))))
    return;
  kp_collection_feed (self, &(KpInput){ KP_INPUT_END });
  let_go (self);
}

gboolean
kp_collection_advance (KpCollection *self, guint64 now_ns)
{
  const guint64 waited_ns = kp_now_ns () - self->phase_ns;
  const guint64 next_mark_ns = self->collector->next_mark_ns;

  if (self->phase == KP_COLLECTION_RUNNING && self->duration_ns > 0 &&
      now_ns >= self->start_ns + self->duration_ns)
    kp_collection_end (self, KP_ENDED_BY_DURATION);
  if (self->ended_by == NULL && kp_vm_has_exited (self->vm))
    kp_collection_end (self, KP_ENDED_BY_VM);
  if (self->phase < KP_COLLECTION_RUNNING)
    check_start (self);
  if (self->error != NULL)
    let_go (self);

  switch (self->phase) {
  case KP_COLLECTION_FINDING:
    if (has_answers (self, waited_ns, FIRST_LIBVIRT_PATIENCE_NS))
      prepare (self);
    return FALSE;
  case KP_COLLECTION_PREPARING:
    if (is_loading_hooks (self)) {
      self->phase_ns = kp_now_ns ();
    } else if (is_prepared (self, waited_ns) && now_ns + ASKING_NS >= next_mark_ns) {
      enter (self, KP_COLLECTION_STARTING);
      poll_guest (self);
      ask (self);
    }
    return FALSE;
  case KP_COLLECTION_STARTING:
    return has_answers (self, waited_ns, FIRST_LIBVIRT_PATIENCE_NS) &&
           knows_guest_disks (self, waited_ns) && now_ns >= next_mark_ns;
  case KP_COLLECTION_RUNNING:
    return now_ns > self->last_mark_ns && (self->ended_by != NULL || now_ns >= next_mark_ns);
  case KP_COLLECTION_ENDING:
    try_to_end (self, waited_ns);
    return FALSE;
  default:
    return FALSE;
  }
}

void
kp_collection_mark (KpCollection *self, guint64 time_ns)
{
  const gboolean is_last = self->phase == KP_COLLECTION_RUNNING && self->ended_by != NULL;

  poll_guest (self);
  if (self->held_ticks != NULL)
    kp_held_ticks_release (self->held_ticks, is_last ? G_MAXUINT64 : time_ns - TIMER_PATIENCE_NS);
  if (is_last) {
    kp_collection_set_fact (self, KP_FACT_ENDED_BY, self->ended_by);
    kp_collector_unroute (self->collector, self);
    enter (self, KP_COLLECTION_ENDING);
    ask (self);
    if (self->guest != NULL)
      kp_guest_end (self->guest);
  } else if (self->phase == KP_COLLECTION_STARTING) {
    enter (self, KP_COLLECTION_RUNNING);
    self->start_ns = time_ns;
    if (self->collector->probe != NULL)
      kp_probe_renew_censuses (self->collector->probe, self->slot);
  }
  self->is_due = FALSE;
  self->last_mark_ns = time_ns;
  kp_collection_feed (self, &(KpInput){ KP_INPUT_MARK, .time_ns = time_ns });
  kp_threads_forget_ended (self->threads, time_ns - MIN (time_ns, KEEP_ENDED_THREADS_NS));
}
