/* Finding a VM's interfaces, and recording their counts. */
#include "host/qemu/nics.h"
#include "src/analysis/net.h"
#include "src/profile/facts.h"
#include "tests/unit/script.h"

#define N_SEEDS 100
#define N_SECONDS 12

static const KpTap taps[] = { { "tap0", FALSE, 2, { 7, 8 } }, { "macvtap3", TRUE, 1, { 9 } } };

/* Returns: (transfer full): a line for each interface. @xml: (nullable) */
static char *
describe (const char *xml, const char *command, guint n_taps)
{
  g_auto (GStrv) argv = g_strsplit (command, " ", -1);
  g_autoptr (KpQemuArgs) args = kp_qemu_args_parse ((const char *const *) argv);
  g_autoptr (GArray) open =
      g_array_append_vals (g_array_new (FALSE, FALSE, sizeof (KpTap)), taps, n_taps);
  g_autoptr (GPtrArray) nics = kp_nics_find (xml, args, (KpNetFiles){ open, TRUE });
  GString *text = g_string_new (NULL);

  for (guint i = 0; i < nics->len; i++) {
    const KpNic *nic = nics->pdata[i];
    const char *const words[] = { nic->model,         nic->backend,       nic->tap.name,
                                  nic->limits[KP_RX], nic->limits[KP_TX], nic->offloads_off };

    g_string_append_printf (text, "%s %02x %u", nic->name, (guint) (nic->mac >> 40), nic->n_queues);
    for (gsize j = 0; j < G_N_ELEMENTS (words); j++)
      if (words[j] != NULL && words[j][0] != '\0')
        g_string_append_printf (text, " %s", words[j]);
    g_string_append_c (text, '\n');
  }
  return g_string_free (text, FALSE);
}

static void
test_command_lines (void)
{
  static const struct {
    const char *command;
    guint n_taps;
    const char *expected;
  } cases[] = {
    { "kvm -netdev type=tap,id=net0,ifname=tap0,vhost=on,queues=2 -device virtio-net-pci,mac=BC:24:11:00:00:0A,netdev=net0,id=net0",
      1, "net0 0a 2 virtio vhost tap0\n" },
    { "qemu -netdev {\"type\":\"tap\",\"fd\":\"9\",\"id\":\"h\"} -device {\"driver\":\"virtio-net-pci\",\"netdev\":\"h\",\"host_tso4\":false}",
      2, "h 56 1 virtio qemu macvtap3 host_tso4\ntap0 00 2 tap0\n" },
    { "qemu -netdev user,id=a -device e1000,netdev=a -netdev tap,id=b,vhost=on -device e1000,netdev=b",
      1, "a 56 1 e1000 user\nb 57 2 e1000 qemu tap0\n" },
    { "qemu -nic user,model=virtio-net-pci", 0, "net0 56 1 virtio user\n" },
    { "qemu -net user -net nic,model=e1000,macaddr=52:54:00:00:00:09", 0,
      "net0 09 1 e1000 user\n" },
    { "qemu -netdev vhost-user,id=u,chardev=c,queues=4 -device virtio-net-pci,netdev=u", 0,
      "u 56 4 virtio vhost-user\n" },
    { "qemu -nic none -device virtio-blk-pci,drive=a", 0, "" },
  };

  for (gsize i = 0; i < G_N_ELEMENTS (cases); i++) {
    g_autofree char *found = describe (NULL, cases[i].command, cases[i].n_taps);

    g_assert_cmpstr (found, ==, cases[i].expected);
  }
}

static void
test_domain (void)
{
  g_autofree char *found = describe (
      "<domain><devices>"
      "<interface type='direct'><mac address='52:54:00:00:00:01'/><target dev='macvtap3'/><model type='virtio'/>"
      "<driver name='qemu'><guest tso4='off'/></driver><alias name='ua-lan'/></interface>"
      "<interface type='network'><mac address='52:54:00:00:00:02'/><target dev='tap0'/><model type='virtio'/>"
      "<bandwidth><outbound average='100' burst='8'/></bandwidth><alias name='net1'/></interface>"
      "<interface type='hostdev'><mac address='52:54:00:00:00:03'/><alias name='hostdev0'/></interface>"
      "<interface type='user'><backend type='passt'/><model type='virtio'/><alias name='net3'/></interface>"
      "</devices></domain>",
      "qemu", 2);

  g_assert_cmpstr (
      found, ==,
      "ua-lan 01 1 virtio qemu macvtap3 guest tso4\nnet1 02 2 virtio vhost tap0 100,0,8\n"
      "hostdev0 03 1 passthrough\nnet3 00 1 virtio passt\n");
}

static void
test_tap_counts_turn_round (void)
{
  g_autoptr (KpLinkCounts) counts =
      kp_link_counts_parse ("Inter-|   Receive\n face |bytes\n"
                            "  tap0: 100 2 0 3 0 0 0 0 400 5 0 6 0 0 0 0\n"
                            "macvtap3:18446744073709551615 2 0 3 0 0 0 0 400 5 0 6 0 0 0 0\n");
  guint64 values[KP_N_NET_COUNTERS] = { 0 };

  g_assert_cmpuint (kp_link_counts_get (counts, &(KpTap){ "tap" }, values), ==, 0);
  kp_link_counts_get (counts, &taps[0], values);
  g_assert_cmpmem (values, 6 * sizeof *values, ((guint64[]){ 5, 2, 400, 100, 6, 3 }),
                   6 * sizeof *values);
  kp_link_counts_get (counts, &taps[1], values);
  g_assert_cmpmem (values, 6 * sizeof *values, ((guint64[]){ 2, 5, G_MAXUINT64, 400, 3, 6 }),
                   6 * sizeof *values);
}

static Script
new_script (void)
{
  Script script = script_new ();

  FEED (&script, KP_INPUT_FACT, .texts = { KP_FACT_NET, "counted" });
  FEED (&script, KP_INPUT_FACT, .texts = { "nic.0.name", "net0" });
  return script;
}

static void
answer (Script *script, const KpNicRow *row, guint64 time_ns)
{
  FEED (script, KP_INPUT_COUNTERS, KP_SUBJECT_NET, KP_NET_GUEST, KP_ROW (*row));
  FEED (script, KP_INPUT_COUNTERS, KP_SUBJECT_NET, KP_NET_GUEST_READ, time_ns);
}

static KpNicUse
measure (Script *script, guint64 from_ns, guint64 to_ns)
{
  g_autoptr (GArray) nics = kp_nics_measure (script_select (script, from_ns, to_ns));

  g_assert_cmpuint (nics->len, ==, 1);
  return g_array_index (nics, KpNicUse, 0);
}

/* The interface is plugged in at some time, its counters restart, and the guest's answers are late,
 * or come two at once. Nothing is lost, and nothing counts twice. */
static void
test_every_packet_counts_once (void)
{
  for (guint32 seed = 0; seed < N_SEEDS; seed++) {
    g_autoptr (GRand) rand = g_rand_new_with_seed (seed);
    g_auto (Script) script = new_script ();
    const guint first = seed % 2 == 0 ? 0 : g_rand_int_range (rand, 1, N_SECONDS);
    KpNicRow row = { .is_new = first > 0, .known = 1 << KP_NET_BYTES };
    guint64 *total = &row.values[KP_NET_BYTES], expected = 0, cut_ns;
    KpNicUse nic;

    *total = first > 0 ? 0 : g_rand_int (rand);
    for (guint second = 0; second <= N_SECONDS; second++) {
      const guint64 gain = second > 0 && second >= first ? g_rand_int (rand) : 0;
      const gboolean is_late =
          second > 0 && second < N_SECONDS && g_rand_int_range (rand, 0, 3) == 0;

      *total += gain;
      expected += gain;
      if (second >= first)
        FEED (&script, KP_INPUT_COUNTERS, KP_SUBJECT_NET, KP_NET_TAP, KP_ROW (row));
      FEED (&script, KP_INPUT_MARK, .time_ns = T0 + second * S);
      if (second < first || is_late)
        continue;
      for (int i = g_rand_int_range (rand, 1, 3); i > 0; i--)
        answer (&script, &row, T0 + second * S + MS);
      if (g_rand_int_range (rand, 0, 5) == 0) {
        row.serial++;
        *total = 0;
      }
    }
    FEED (&script, KP_INPUT_END);
    nic = measure (&script, 0, 0);
    g_assert_cmpuint (nic.counts[KP_NET_TAP][KP_NET_BYTES], ==, expected);
    g_assert_cmpuint (nic.counts[KP_NET_GUEST][KP_NET_BYTES], ==, expected);
    cut_ns = g_rand_int_range (rand, 1, N_SECONDS) * S;
    expected -= measure (&script, 0, cut_ns).counts[KP_NET_GUEST][KP_NET_BYTES];
    g_assert_cmpuint (measure (&script, cut_ns, 0).counts[KP_NET_GUEST][KP_NET_BYTES], ==,
                      expected);
  }
}

/* Until a driver has counted a packet, nobody can tell where it keeps its counts. */
static void
test_first_packets_of_a_driver (void)
{
  g_auto (Script) script = new_script ();

  FEED (&script, KP_INPUT_MARK, .time_ns = T0);
  answer (&script, &(KpNicRow){ .is_new = TRUE }, T0 + MS);
  FEED (&script, KP_INPUT_MARK, .time_ns = T0 + S);
  answer (&script, &(KpNicRow){ .known = 1 << KP_NET_PACKETS, .values = { 110 } }, T0 + S + MS);
  FEED (&script, KP_INPUT_END);
  g_assert_cmpuint (measure (&script, 0, 0).counts[KP_NET_GUEST][KP_NET_PACKETS], ==, 110);
}

static void
test_only_lossy_seconds_count (void)
{
  static const guint64 gains[][2] = {
    { 0, 0 }, { 10000, 50 }, { 10000, 200 }, { 1, 9 }, { 0, 10 }
  };
  g_auto (Script) script = new_script ();
  KpNicRow row = { .known = 1 << KP_NET_PACKETS | 1 << KP_NET_DROPS };
  KpNicUse nic;

  for (gsize second = 0; second < G_N_ELEMENTS (gains); second++) {
    row.values[KP_NET_PACKETS] += gains[second][0];
    row.values[KP_NET_DROPS] += gains[second][1];
    FEED (&script, KP_INPUT_COUNTERS, KP_SUBJECT_NET, KP_NET_TAP, KP_ROW (row));
    FEED (&script, KP_INPUT_MARK, .time_ns = T0 + second * S);
  }
  nic = measure (&script, 0, 0);
  g_assert_cmpuint (nic.counts[KP_NET_TAP][KP_NET_LOSSY_NS], ==, 2 * S);
  g_assert_cmpuint (kp_nic_count_all_drops (&nic, KP_RX), ==, 269);
  g_assert_cmpint (nic.side, ==, KP_NET_TAP);
  g_assert_false (kp_nic_sees_drops (&nic, KP_DROP_GUEST));
}

static void
tick (Script *script, guint32 tid, const KpFrame *frames, guint n_frames)
{
  FEED (script, KP_INPUT_SAMPLE, KP_SUBJECT_CPU, .time_ns = T0 + MS, .tid = tid,
        KP_ROW ((KpTickRow){ MS }), frames, n_frames);
}

#define TICK(script, tid, ...)                                                                     \
  tick (script, tid, (KpFrame[]){ __VA_ARGS__ },                                                   \
        sizeof ((KpFrame[]){ __VA_ARGS__ }) / sizeof (KpFrame))
#define GUEST(name)                                                                                \
  { KP_FRAME_GUEST, KP_LAYER_GUEST_KERNEL },                                                       \
  {                                                                                                \
    KP_FRAME_PROCESS, KP_LAYER_GUEST_KERNEL, name                                                  \
  }
#define IN_GUEST(name)                                                                             \
  {                                                                                                \
    KP_FRAME_CODE, KP_LAYER_GUEST_KERNEL, name                                                     \
  }
#define EXIT(name)                                                                                 \
  {                                                                                                \
    KP_FRAME_EXIT, KP_LAYER_GUEST_KERNEL, name                                                     \
  }
#define LINK                                                                                       \
  {                                                                                                \
    KP_FRAME_LINK, KP_LAYER_GUEST_KERNEL                                                           \
  }
#define ON_HOST(name)                                                                              \
  {                                                                                                \
    KP_FRAME_CODE, KP_LAYER_HOST_KERNEL, name                                                      \
  }

static void
test_which_ticks_are_the_networks (void)
{
  enum {
    MAIN = 20,
    VHOST
  };
  g_auto (Script) script = new_script ();
  g_autoptr (GString) found = g_string_new (NULL);
  g_autoptr (GArray) senders = NULL;

  FEED (&script, KP_INPUT_COUNTERS, KP_SUBJECT_NET, KP_NET_MOVER, .tid = VHOST);
  FEED (&script, KP_INPUT_MARK, .time_ns = T0);
  for (guint i = 0; i < 4; i++)
    TICK (&script, VHOST, GUEST ("a"), LINK, ON_HOST ("schedule"));
  for (guint i = 0; i < 3; i++)
    TICK (&script, MAIN, GUEST ("b"), LINK, ON_HOST ("tun_chr_write_iter"));
  TICK (&script, MAIN, GUEST ("disk"), LINK, ON_HOST ("vfs_fsync"));
  TICK (&script, VCPU, GUEST ("c"), IN_GUEST ("dev_hard_start_xmit"), EXIT ("NPF"),
        ON_HOST ("kvm"));
  TICK (&script, VCPU, GUEST ("timer"), IN_GUEST ("dev_hard_start_xmit"), EXIT ("INTR"),
        ON_HOST ("kvm"));
  TICK (&script, VCPU, GUEST ("inside"), IN_GUEST ("dev_hard_start_xmit"));
  TICK (&script, VCPU, GUEST ("bystander"), IN_GUEST ("asm_common_interrupt"),
        IN_GUEST ("net_rx_action"), EXIT ("NPF"), ON_HOST ("kvm"));
  for (guint i = 0; i < 5; i++)
    TICK (&script, VCPU, GUEST ("d"), LINK,
          { KP_FRAME_PROCESS, KP_LAYER_GUEST_KERNEL, "bystander" }, IN_GUEST ("handle_softirqs"),
          IN_GUEST ("dev_hard_start_xmit"), EXIT ("NPF"), ON_HOST ("kvm"));
  TICK (&script, VHOST, ON_HOST ("schedule"));
  FEED (&script, KP_INPUT_MARK, .time_ns = T0 + S);

  senders = kp_senders_measure (script_select (&script, 0, 0));
  for (guint i = 0; i < senders->len; i++) {
    const KpSender *sender = &g_array_index (senders, KpSender, i);

    g_string_append_printf (found, "%s=%u ", sender->process != NULL ? sender->process : "?",
                            (guint) sender->count);
  }
  g_assert_cmpstr (found->str, ==, "d=5 a=4 b=3 ?=2 c=1 ");
  g_assert_cmpuint (script_sum_stacks (&script, KP_EVENT_CPU, NULL).count, ==, 18);
}

int
main (int argc, char **argv)
{
  g_test_init (&argc, &argv, NULL);
  g_test_add_func ("/net/command-lines", test_command_lines);
  g_test_add_func ("/net/domain", test_domain);
  g_test_add_func ("/net/tap-counts-turn-round", test_tap_counts_turn_round);
  g_test_add_func ("/net/every-packet-counts-once", test_every_packet_counts_once);
  g_test_add_func ("/net/first-packets-of-a-driver", test_first_packets_of_a_driver);
  g_test_add_func ("/net/only-lossy-seconds-count", test_only_lossy_seconds_count);
  g_test_add_func ("/net/which-ticks-are-the-networks", test_which_ticks_are_the_networks);
  return g_test_run ();
}
