#include "src/analysis/stalls.h"

#include "src/analysis/io-limit.h"

typedef struct {
  const KpSelection *selection;
  const KpProfile *profile;
  const GArray *disks;
  GArray *stalls;
} Search;

static guint64
overlap_ns (KpSpan one, KpSpan other)
{
  return kp_span_length (kp_span_clip (one, other));
}

/* Stalls of one kind and cause that overlap are one. */
static void
add_stall (const Search *self, const KpStall *stall)
{
  for (guint i = 0; i < self->stalls->len; i++) {
    KpStall *known = &g_array_index (self->stalls, KpStall, i);

    if (known->kind != stall->kind || known->cause != stall->cause || known->disk != stall->disk ||
        overlap_ns (known->span, stall->span) == 0)
      continue;
    known->span = kp_span_unite (known->span, stall->span);
    known->n_threads += known->proof.thread != stall->proof.thread;
    known->n_requests = MAX (known->n_requests, stall->n_requests);
    known->n_ended += stall->n_ended;
    if (stall->proof.thread != NULL && stall->proof.thread->role == KP_ROLE_VCPU &&
        (known->proof.thread == NULL || known->proof.thread->role != KP_ROLE_VCPU))
      known->proof = stall->proof;
    return;
  }
  g_array_append_vals (self->stalls, stall, 1);
}

static KpStall
make_stall (const Search *self, const KpSpell *spell)
{
  return (KpStall){
    spell->span,
    .proof = { kp_profile_find_thread (self->profile, spell->thread_id), spell->stack },
    .view = spell->kind == KP_SPELL_DISK ? KP_EVENT_IO : KP_EVENT_WAIT, .n_threads = 1
  };
}

/* The host's hooks can't vouch for a request that is older than the recording. */
static KpStallCause
place_request (const KpDiskUse *disk, const KpSpell *spell)
{
  if (!disk->has_host_side || spell->is_on_host)
    return KP_CAUSE_STORAGE;
  return spell->span.from_ns < KP_OVERDUE_NS && spell->n_ended <= spell->n_requests
             ? KP_CAUSE_UNKNOWN
             : KP_CAUSE_QEMU;
}

static void
take_disk_spell (const Search *self, const KpSpell *spell)
{
  KpStall stall = make_stall (self, spell);

  stall.kind = KP_STALL_DISK;
  stall.disk = kp_disks_find_named (self->disks, spell->label != NULL ? spell->label : "");
  stall.ops = 1u << spell->op;
  stall.n_requests = spell->n_requests;
  stall.n_ended = spell->n_ended;
  if (stall.disk == NULL)
    return;
  stall.cause = place_request (stall.disk, spell);
  add_stall (self, &stall);
}

/* A thread that is stuck in a request tells why that hangs, and the host's hooks may not have seen
 * it: they come after a frozen file system's lock. */
static void
take_stuck_request (const Search *self, KpStall stall)
{
  gboolean is_placed = FALSE;

  if (stall.cause == KP_CAUSE_UNKNOWN)
    stall.cause = KP_CAUSE_STORAGE;
  for (guint i = 0; i < self->stalls->len; i++) {
    KpStall *known = &g_array_index (self->stalls, KpStall, i);

    if (known->kind != KP_STALL_DISK || overlap_ns (known->span, stall.span) == 0 ||
        (known->disk != NULL && !known->disk->has_host_side &&
         kp_disk_get_fact (known->disk, "backend") != NULL))
      continue;
    is_placed = TRUE;
    known->span = kp_span_unite (known->span, stall.span);
    if (known->proof.thread == NULL || stall.cause < known->cause) {
      known->proof = stall.proof;
      known->view = stall.view;
      known->cause = MIN (known->cause, stall.cause);
    }
  }
  stall.kind = KP_STALL_DISK;
  stall.disk = self->disks->len == 1 ? &g_array_index (self->disks, KpDiskUse, 0) : NULL;
  stall.n_requests = 1;
  if (!is_placed)
    add_stall (self, &stall);
}

static void
take_thread_spell (const Search *self, const KpSpell *spell)
{
  KpStall stall = make_stall (self, spell);
  const KpThread *thread = stall.proof.thread;

  if (thread == NULL)
    return;
  stall.cause = spell->kind == KP_SPELL_PARKED   ? KP_CAUSE_PAUSE
                : spell->kind == KP_SPELL_QUEUED ? KP_CAUSE_NO_CPU
                : spell->kind == KP_SPELL_THROTTLED
                    ? KP_CAUSE_CPU_QUOTA
                    : kp_stall_cause_find (self->selection, spell->stack);
  if (stall.cause >= KP_CAUSE_FROZEN_FILE_SYSTEM)
    stall.ops = kp_stall_cause_find_disk_ops (self->selection, spell->stack);
  if (stall.ops != 0)
    take_stuck_request (self, stall);
  if (stall.ops != 0 && stall.cause == KP_CAUSE_UNKNOWN)
    stall.cause = KP_CAUSE_STORAGE;
  if (spell->holder_tid != 0)
    stall.holder = kp_holder_find (self->selection, spell->holder_tid, spell->holder_stack);

  stall.kind = stall.cause <= KP_CAUSE_PAUSE  ? KP_STALL_VM
               : thread->role == KP_ROLE_VCPU ? KP_STALL_VCPU
               : thread->role == KP_ROLE_MAIN ? KP_STALL_MAIN_LOOP
                                              : KP_STALL_IOTHREAD;
  if (stall.kind != KP_STALL_IOTHREAD ||
      (thread->role == KP_ROLE_IOTHREAD && kp_thread_serves_guest (thread)))
    add_stall (self, &stall);
}

/* Each answer lands in the chunk after its question, so the last chunk wasn't seen paused. Only
 * where vCPUs give no sign, as under TCG, is that all that is known of a pause. */
static void
take_pause_spell (const Search *self, const KpSpell *spell)
{
  const KpSpan seen = { spell->span.from_ns,
                        kp_profile_find_chunk (self->profile, spell->span.to_ns - 1).from_ns };
  const KpSpan near = { kp_excess (seen.from_ns, KP_NS_PER_S / 2), seen.to_ns + 1 };

  if (!kp_profile_parks_only_when_paused (self->profile) &&
      seen.to_ns >= seen.from_ns + KP_LEAST_SPELL_NS / 2)
    add_stall (self, &(KpStall){ seen, KP_STALL_VM, KP_CAUSE_PAUSE });
  for (guint i = 0; i < self->stalls->len; i++) {
    KpStall *known = &g_array_index (self->stalls, KpStall, i);

    if (known->cause == KP_CAUSE_PAUSE && known->reason == NULL &&
        overlap_ns (known->span, near) > 0)
      known->reason = spell->label;
  }
}

/* A disk's requests can't end while its VM or its thread stands still for another reason. */
static gboolean
follows_from (const KpStall *self, const KpStall *other)
{
  const gboolean holds_disks_up = self->kind == KP_STALL_DISK && other->kind != KP_STALL_DISK &&
                                  other->ops == 0 && other->cause != KP_CAUSE_DRAINING &&
                                  other->cause != KP_CAUSE_GLOBAL_LOCK &&
                                  other->cause != KP_CAUSE_LOCK && self->view != KP_EVENT_WAIT;

  return self->kind != KP_STALL_VM && (other->kind == KP_STALL_VM || holds_disks_up) &&
         kp_span_length (self->span) - overlap_ns (self->span, other->span) <
             MIN (KP_LEAST_SPELL_NS, kp_span_length (self->span));
}

static gboolean
is_consequence (const GArray *stalls, const KpStall *stall)
{
  for (guint i = 0; i < stalls->len; i++)
    if (follows_from (stall, &g_array_index (stalls, KpStall, i)))
      return TRUE;
  return FALSE;
}

static void
refine_disk_cause (const Search *self, KpStall *stall)
{
  if (stall->kind != KP_STALL_DISK || stall->disk == NULL)
    return;
  /* Suspending a device freezes the file system on it first. */
  if (kp_disk_get_fact (stall->disk, "suspended") != NULL)
    stall->cause = KP_CAUSE_SUSPENDED_DEVICE;
  else if (stall->cause > KP_CAUSE_IO_LIMIT && stall->cause != KP_CAUSE_QEMU &&
           kp_io_limit_find (stall->disk, kp_selection_get_measured_ns (self->selection),
                             stall->ops, stall->n_requests)
                   .folder != NULL)
    stall->cause = KP_CAUSE_IO_LIMIT;
}

static int
compare_starts (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (((const KpStall *) right)->span.from_ns,
                             ((const KpStall *) left)->span.from_ns);
}

static void
take_spells (const Search *self)
{
  const GArray *all = kp_profile_get_spells (self->profile);
  const KpSpell *spells = (const KpSpell *) all->data;

  for (guint i = 0; i < all->len; i++)
    if (spells[i].kind == KP_SPELL_DISK)
      take_disk_spell (self, &spells[i]);
  for (guint i = 0; i < all->len; i++)
    if (spells[i].kind < KP_SPELL_DISK)
      take_thread_spell (self, &spells[i]);
  for (guint i = 0; i < all->len; i++)
    if (spells[i].kind == KP_SPELL_PAUSE)
      take_pause_spell (self, &spells[i]);
}

GArray *
kp_stalls_find (const KpSelection *selection, const GArray *disks)
{
  g_autoptr (GArray) all = g_array_new (FALSE, FALSE, sizeof (KpStall));
  const Search self = { selection, kp_selection_get_profile (selection), disks, all };
  const KpSpan range = kp_selection_get_range (selection);
  GArray *stalls = g_array_new (FALSE, FALSE, sizeof (KpStall));

  take_spells (&self);
  for (guint i = 0; i < all->len; i++) {
    KpStall stall = g_array_index (all, KpStall, i);

    if (overlap_ns (stall.span, range) < KP_OVERDUE_NS || is_consequence (all, &stall))
      continue;
    refine_disk_cause (&self, &stall);
    stall.has_ended = stall.span.to_ns + KP_NS_PER_S / 10 < range.to_ns;
    stall.span = kp_span_clip (stall.span, range);
    g_array_append_val (stalls, stall);
  }
  g_array_sort (stalls, compare_starts);
  return stalls;
}

const char *
kp_stall_kind_id (KpStallKind kind)
{
  static const char *const ids[] = { "vm", "vcpu", "main-loop", "iothread", "disk" };

  return ids[kind];
}

char *
kp_stall_name_victim (const KpStall *self)
{
  if (self->kind == KP_STALL_DISK)
    return self->disk != NULL ? g_strconcat ("disk ", self->disk->name, NULL) : g_strdup ("a disk");
  if (self->kind == KP_STALL_VM || self->kind == KP_STALL_MAIN_LOOP)
    return g_strdup (self->kind == KP_STALL_VM ? "the VM" : "the main loop");
  return self->n_threads > 1
             ? g_strdup_printf ("%s and %u more", kp_thread_get_label (self->proof.thread),
                                self->n_threads - 1)
             : g_strdup (kp_thread_get_label (self->proof.thread));
}

const char *
kp_stall_name_request (const KpStall *self)
{
  for (KpDiskOp op = 0; op <= KP_DISK_DISCARD; op++)
    if (self->ops == 1u << op)
      return kp_disk_op_name (op);
  return "request";
}

char *
kp_stall_explain (const KpStall *self, const KpSelection *selection)
{
  const char *cause = kp_stall_cause_describe (self->cause);
  const char *detail = self->reason;
  g_autofree char *holder =
      self->holder.thread != NULL ? kp_holder_describe (&self->holder, selection) : NULL;

  if (holder != NULL)
    return g_strdup_printf ("%s, held by %s", cause, holder);
  if (self->cause == KP_CAUSE_UNKNOWN && kp_holder_name_work (selection, self->proof.stack) != NULL)
    return g_strconcat ("a wait in ", kp_holder_name_work (selection, self->proof.stack), NULL);
  if (self->disk != NULL && self->cause == KP_CAUSE_SUSPENDED_DEVICE)
    detail = kp_disk_get_fact (self->disk, "suspended");
  if (self->disk != NULL && self->cause == KP_CAUSE_STORAGE)
    detail = kp_disk_get_fact (self->disk, "backend");
  return detail != NULL ? g_strdup_printf ("%s (%s)", cause, detail) : g_strdup (cause);
}
