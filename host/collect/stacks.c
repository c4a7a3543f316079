/* The one way from what the kernel copied to a sample's input. The host kernel's frames are named
 * here and now. QEMU's and the guest's have a stand-in, until their confined processes answer. */
#include "host/collect/subject.h"
#include "src/perfdata/sample.h"
#include "src/unwind/flat-stack.h"

/* Stands for KVM's code on the way into and out of a guest, which no tick can interrupt. */
#define INTERRUPTS_OFF "(interrupts off)"

static void
take_user_stack (gpointer data, guint64 id, guint32 tid, const KpFrame *frames, guint n_frames,
                 guint64 top)
{
  KpCollection *self = data;
  KpThread *thread = kp_threads_find (self->threads, (pid_t) tid);

  if (top != KP_STACK_TOP_UNKNOWN)
    kp_stack_tops_learn (kp_events_get_stack_tops (self->collector->events), tid, top);
  if (thread != NULL)
    kp_thread_learn_role (thread, frames, n_frames);
  if (id != KP_NO_SAMPLE)
    kp_collection_feed (self,
                        &(KpInput){ KP_INPUT_USER_STACK, .id = id, .frames = frames, n_frames });
}

static void
take_guest_stack (gpointer self, guint64 id, const KpFrame *frames, guint n_frames)
{
  if (id != KP_NO_SAMPLE)
    kp_collection_feed (self,
                        &(KpInput){ KP_INPUT_GUEST_STACK, .id = id, .frames = frames, n_frames });
}

static void
take_guest_name (gpointer self, const KpFrame *function)
{
  kp_collection_feed (self, &(KpInput){ KP_INPUT_GUEST_NAME, .frames = function, 1 });
}

static void
take_gap (gpointer self, const KpGap *gap)
{
  kp_feed_gap (((KpCollection *) self)->feed, gap);
}

static void
take_fact (gpointer self, const char *key, const char *value)
{
  kp_collection_set_fact (self, key, value);
}

static void
take_lost (gpointer self, const char *label, guint64 count)
{
  kp_collection_add_lost (self, label, count);
}

const KpUserStackCallbacks kp_collection_user_callbacks = { take_user_stack, take_gap };
const KpGuestCallbacks kp_collection_guest_callbacks = { take_guest_stack,
                                                         take_gap,
                                                         take_fact,
                                                         take_lost,
                                                         kp_collection_take_guest_disks,
                                                         take_guest_name,
                                                         kp_collection_take_survey,
                                                         kp_collection_take_guest_wait,
                                                         .net = kp_collection_take_guest_net };

static void
begin_sample (KpCollection *self, KpInput *sample)
{
  sample->kind = KP_INPUT_SAMPLE;
  sample->id = ++self->last_sample_id;
  self->work.n_stacks++;
  g_array_set_size (self->collector->frames, 0);
}

static void
end_sample (const KpCollection *self, KpInput *sample)
{
  sample->frames = (const KpFrame *) self->collector->frames->data;
  sample->n_frames = self->collector->frames->len;
  kp_collection_feed (self, sample);
}

static void
add_guest_part (KpCollection *self, KpInput *sample, const KpGuestSample *guest)
{
  const KpFrame marker = kp_frame_marker (KP_FRAME_GUEST, KP_LAYER_GUEST_KERNEL, NULL);

  if (guest->in_guest && self->guest == NULL)
    g_array_append_val (self->collector->frames, marker);
  else if (guest->in_guest)
    kp_flat_stack_append (self->collector->frames, guest->ip_gva);
  if (self->guest != NULL && (guest->in_guest || guest->snapshot != NULL)) {
    if (self->held_ticks == NULL ||
        !kp_held_ticks_hold (self->held_ticks, sample->id, sample->time_ns, guest))
      kp_guest_submit (self->guest, sample->id, guest);
    sample->awaits |= KP_AWAITS_GUEST;
  }
}

static void
add_user_part (KpCollection *self, KpInput *sample, const KpRegs *regs, KpCursor stack)
{
  const KpFrame cut =
      kp_frame_marker (KP_FRAME_CUT, KP_LAYER_HOST_USER, kp_stack_end_id (KP_STACK_NOT_UNWOUND));

  /* vhost and io_uring threads belong to QEMU, but never run its code. */
  if (regs->pc == 0)
    return;
  g_array_append_val (self->collector->frames, cut);
  if (kp_user_stacks_submit (self->user_stacks, sample->id, sample->tid, regs, stack))
    sample->awaits |= KP_AWAITS_USER;
  else
    kp_collection_add_lost (self, "host-stacks", 1);
}

static void
add_kernel_part (KpCollector *collector, const KpPerfRecord *record, KpIsHooked is_hooked)
{
  guint64 addresses[PERF_MAX_STACK_DEPTH];
  const guint n_addresses = kp_perf_sample_get_chain (record, PERF_CONTEXT_KERNEL, addresses);
  GArray *frames = collector->frames;
  const guint first = frames->len;

  kp_stack_end_segment (frames, first, KP_LAYER_HOST_KERNEL,
                        kp_kernel_chain_name (kp_kernel_symbols_get_names (collector->kernel),
                                              addresses, n_addresses, frames));
  for (guint i = frames->len; is_hooked != NULL && i-- > first;) {
    const char *function = g_array_index (frames, KpFrame, i).name;

    if (function != NULL && is_hooked (collector, function)) {
      g_array_set_size (frames, i + 1);
      break;
    }
  }
}

/* The kernel gives no chain for a tick that it takes to be the guest's. BPF may know better. */
static void
add_hidden_kernel_part (KpCollector *collector, const KpGuestSample *guest)
{
  const KpKernelNames *names = kp_kernel_symbols_get_names (collector->kernel);
  KpCursor snapshot = kp_cursor (guest->snapshot, guest->snapshot_size);
  KpSnapshotHeader header;

  if (!kp_cursor_read_copy (&snapshot, &header, sizeof header, NULL))
    return;
  if (header.flags & KP_SNAPSHOT_HOST_INTERRUPT) {
    const KpFrame frames[] = {
      kp_frame_marker (KP_FRAME_CUT, KP_LAYER_HOST_KERNEL,
                       kp_stack_end_id (KP_STACK_HOST_INTERRUPT)),
      names->locate (names->data, header.host_ip),
    };

    g_array_append_vals (collector->frames, frames, G_N_ELEMENTS (frames));
  } else if (header.flags & KP_SNAPSHOT_DUE_IN_EXIT) {
    g_array_append_vals (collector->frames,
                         &(KpFrame){ .layer = KP_LAYER_HOST_KERNEL, .name = INTERRUPTS_OFF }, 1);
  }
}

/* Returns: the way in which the host's kernel was moving a packet, or KP_N_WAYS. */
static KpNetWay
find_way (const KpCollector *collector, const KpPerfRecord *record)
{
  static const char *const signs[KP_N_WAYS][6] = {
    [KP_RX] = { "handle_rx", "tun_chr_read_iter", "tap_read_iter" },
    [KP_TX] = { "handle_tx", "handle_tx_copy", "handle_tx_zerocopy", "tun_chr_write_iter",
                "tap_write_iter" },
  };
  const KpKernelNames *names = kp_kernel_symbols_get_names (collector->kernel);
  guint64 addresses[PERF_MAX_STACK_DEPTH];

  for (guint i = kp_perf_sample_get_chain (record, PERF_CONTEXT_KERNEL, addresses); i-- > 0;) {
    const char *function = names->locate (names->data, addresses[i]).name;

    for (KpNetWay way = 0; way < KP_N_WAYS && function != NULL; way++)
      if (g_strv_contains (signs[way], function))
        return way;
  }
  return KP_N_WAYS;
}

void
kp_collection_add_sample (KpCollection *self, KpInput sample, const KpPerfRecord *record,
                          const KpPerfRecord *snapshot, KpIsHooked is_hooked)
{
  const KpArch *arch = self->collector->arch;
  KpGuestSample guest = { kp_perf_sample_is_in_guest (record), record->sample.ip };
  KpRegs regs;

  if (snapshot != NULL) {
    guest.snapshot = snapshot->sample.raw.data;
    guest.snapshot_size = snapshot->sample.raw.size;
  }
  if (kp_sample_get_packets (&guest, &(KpPacketSight){ 0 }))
    guest.context = find_way (self->collector, record);
  sample.tid = record->tid;
  begin_sample (self, &sample);
  add_guest_part (self, &sample, &guest);
  if (guest.in_guest) {
    kp_thread_set_role (kp_threads_find (self->threads, (pid_t) record->tid), KP_ROLE_VCPU);
    add_hidden_kernel_part (self->collector, &guest);
  } else {
    if (kp_perf_sample_get_regs (record, arch, &regs))
      add_user_part (self, &sample, &regs, record->sample.user_stack);
    add_kernel_part (self->collector, record, is_hooked);
  }
  end_sample (self, &sample);
}

void
kp_collection_add_address (KpCollection *self, KpInput sample, guint64 gva, guint64 context)
{
  begin_sample (self, &sample);
  add_guest_part (self, &sample, &(KpGuestSample){ TRUE, gva, .context = context });
  end_sample (self, &sample);
}

void
kp_collection_add_submitter (KpCollection *self, KpInput sample, const KpPerfRecord *snapshot)
{
  begin_sample (self, &sample);
  if (snapshot != NULL)
    add_guest_part (
        self, &sample,
        &(KpGuestSample){ .snapshot = snapshot->sample.raw.data, snapshot->sample.raw.size });
  end_sample (self, &sample);
}

void
kp_collection_add_sleeper (KpCollection *self, const KpInput *sample, const KpSleeper *sleeper)
{
  const KpCursor stack = kp_cursor_for_bytes (sleeper->stack);
  g_autoptr (GStringChunk) names = g_string_chunk_new (1024);
  KpInput input;

  if (sample == NULL) {
    if (sleeper->regs.pc != 0)
      kp_user_stacks_submit (self->user_stacks, KP_NO_SAMPLE, sleeper->tid, &sleeper->regs, stack);
    return;
  }
  input = *sample;
  input.tid = sleeper->tid;
  begin_sample (self, &input);
  add_user_part (self, &input, &sleeper->regs, stack);
  kp_sleeper_add_kernel_frames (sleeper, names, self->collector->frames);
  end_sample (self, &input);
}
