#include "src/record/net-work.h"

/* How the names of the host's functions begin. A stripped QEMU still exports the qemu_ ones. */
static const char *const host_prefixes[] = {
  "handle_rx",
  "handle_tx",
  "tun_chr_read",
  "tun_chr_write",
  "tap_read",
  "tap_write",
  "tap_send",
  "virtio_net_",
  "qemu_net_",
  "qemu_send_packet",
  "qemu_sendv_packet",
  "qemu_deliver_packet",
  "qemu_flush_queued_packets",
  "net_checksum_",
  "net_tx_pkt_",
  "net_rx_pkt_",
  "e1000",
  "slirp_",
  NULL,
};

/* Whatever the driver, a guest's kernel calls it through one of these. */
static const char *const driver_callers[] = { "dev_hard_start_xmit", "net_rx_action", NULL };

static const char *const drivers[] = { "virtio_net", "e1000", "e1000e", "8139cp", "vmxnet3", NULL };

static const char *const device_exits[] = { "NPF", "EPT_MISCONFIG", "IOIO", "IO_INSTRUCTION",
                                            NULL };

static const char *const interrupt_prefixes[] = { "asm_common_interrupt", "asm_sysvec_",
                                                  "__do_softirq", "handle_softirqs", NULL };

static gboolean
begins_with_any (const KpFrame *frame, const char *const *prefixes)
{
  for (; frame->kind == KP_FRAME_CODE && frame->name != NULL && *prefixes != NULL; prefixes++)
    if (g_str_has_prefix (frame->name, *prefixes))
      return TRUE;
  return FALSE;
}

static gboolean
is_in_driver (const KpFrame *frame)
{
  return frame->layer == KP_LAYER_GUEST_KERNEL && frame->kind == KP_FRAME_CODE &&
         (begins_with_any (frame, driver_callers) ||
          (frame->mapping.path != NULL && g_strv_contains (drivers, frame->mapping.path)));
}

static gboolean
has_signs (const GArray *frames)
{
  gboolean has_driver = FALSE;

  for (guint i = 0; i < frames->len; i++) {
    const KpFrame *frame = &g_array_index (frames, KpFrame, i);

    has_driver |= is_in_driver (frame);
    if (frame->kind == KP_FRAME_EXIT && frame->name != NULL
            ? has_driver && g_strv_contains (device_exits, frame->name)
            : !kp_layer_is_guest (frame->layer) && begins_with_any (frame, host_prefixes))
      return TRUE;
  }
  return FALSE;
}

/* Returns: how many frames there are up to and with the link, or 0 without one. */
static guint
measure_link (const GArray *frames)
{
  for (guint i = 1; i < frames->len; i++)
    if (g_array_index (frames, KpFrame, i).kind == KP_FRAME_LINK)
      return i + 1;
  return 0;
}

/* A thread that moves packets has nothing of the guest's after the link. A vCPU has its own stack
 * there. */
void
kp_net_work_unlink (GArray *frames, KpEventKind kind)
{
  const guint length = measure_link (frames);

  if (length == 0 || kind == KP_EVENT_NET)
    return;
  if (length < frames->len)
    g_array_remove_range (frames, 1, length - 1);
  else if (kind == KP_EVENT_CPU)
    g_array_set_size (frames, 0);
}

/* What an interrupt does for the network is not for the process that it happens to interrupt. */
static void
drop_bystander (GArray *frames)
{
  const guint first = MAX (measure_link (frames), 1);

  for (guint i = first; i < frames->len; i++) {
    const KpFrame *frame = &g_array_index (frames, KpFrame, i);

    if (frame->layer == KP_LAYER_GUEST_KERNEL && begins_with_any (frame, interrupt_prefixes)) {
      g_array_remove_range (frames, first, i - first);
      return;
    }
  }
}

gboolean
kp_net_work_pick (GArray *frames, const KpLiveThread *thread)
{
  if (!thread->moves_packets && !has_signs (frames))
    return FALSE;
  if (thread->thread.role == KP_ROLE_VCPU)
    drop_bystander (frames);
  return TRUE;
}
