/* The network's interfaces, and the guest's processes that the host moved packets for. */
#include "src/analysis/net.h"
#include "src/base/compare.h"
#include "src/report/layout.h"
#include "src/report/sections.h"

#define SENDER_WIDTH 30
#define MAX_LISTED_QUEUES 16

static const struct {
  const char *id;
  const char *words;
} places[KP_N_DROP_PLACES] = {
  [KP_DROP_TAP] = { "tap_queue", "in the tap's queue" },
  [KP_DROP_GUEST] = { "guest_ring", "by the guest's driver" },
  [KP_DROP_LIMIT] = { "limit", "by a bandwidth limit" },
};

static guint64
count_drops (const KpNicUse *nic, KpDropPlace place)
{
  return kp_nic_count_drops (nic, place, KP_RX) + kp_nic_count_drops (nic, place, KP_TX);
}

static guint64
count_guests_packets (const KpNicUse *nic)
{
  return nic->counts[KP_NET_GUEST][KP_NET_PACKETS + KP_RX] +
         nic->counts[KP_NET_GUEST][KP_NET_PACKETS + KP_TX];
}

static guint64
count_queues_packets (const KpNicUse *nic, guint queue)
{
  return nic->queue_packets[queue][KP_RX] + nic->queue_packets[queue][KP_TX];
}

static void
append_title (const KpNicUse *nic, GString *out)
{
  const char *const facts[][2] = {
    { "model", "" },
    { "backend", "back end " },
    { "tap", kp_nic_get_fact (nic, "macvtap") != NULL ? "macvtap " : "tap " },
  };
  g_autoptr (GString) title = g_string_new (NULL);

  for (gsize i = 0; i < G_N_ELEMENTS (facts); i++)
    if (kp_nic_get_fact (nic, facts[i][0]) != NULL)
      g_string_append_printf (title, "%s%s, ", facts[i][1], kp_nic_get_fact (nic, facts[i][0]));
  kp_layout_title (out, "Interface %s: %s%u queue%s%s", nic->name, title->str, nic->n_queues,
                   nic->n_queues == 1 ? "" : "s",
                   nic->side == KP_N_NET_SIDES ? "; its traffic wasn't counted" : "");
}

static void
append_traffic (const KpNicUse *nic, GString *out)
{
  static const char format[] = "%-14s %13s %11s %11s %11s %13s\n";

  g_string_append_printf (out, format, "", "Packets", "Packets/s", "Bytes", "Bytes/s", "Dropped");
  for (KpNetWay way = 0; way < KP_N_WAYS; way++) {
    const guint64 n_packets = kp_nic_get (nic, KP_NET_PACKETS + way);
    const guint64 n_bytes = kp_nic_get (nic, KP_NET_BYTES + way);

    g_string_append_printf (
        out, format, way == KP_RX ? "  To the guest" : "  From it",
        kp_figure_count (n_packets).text, kp_figure_count (kp_nic_get_rate (nic, n_packets)).text,
        kp_figure_bytes (n_bytes).text, kp_figure_bytes (kp_nic_get_rate (nic, n_bytes)).text,
        kp_figure_count (kp_nic_count_all_drops (nic, way)).text);
  }
}

/* Begins a sentence with @opening, or goes on with its list. */
static GString *
list (GString *text, gsize start, const char *opening)
{
  if (text->len > start)
    return g_string_append (g_string_truncate (text, text->len - 1), ", ");
  return g_string_append (g_string_append_c (text, ' '), opening);
}

static void
append_details (const KpNicUse *nic, GString *out)
{
  static const KpNetCounter signals[] = { KP_NET_KICKS, KP_NET_INTERRUPTS };
  const guint64 n_packets = count_guests_packets (nic);
  g_autoptr (GString) text = g_string_new (NULL);
  gsize start = 0;

  for (KpDropPlace place = 0; place < KP_N_DROP_PLACES; place++)
    if (count_drops (nic, place) > 0)
      g_string_append_printf (list (text, start, "Dropped: "), "%s %s.",
                              kp_figure_count (count_drops (nic, place)).text, places[place].words);
  start = text->len;
  for (gsize i = 0; i < G_N_ELEMENTS (signals) && n_packets > 0; i++)
    if (kp_nic_guest_counts (nic, signals[i]))
      g_string_append_printf (list (text, start, "For each packet: "), "%.2f %s.",
                              (double) nic->counts[KP_NET_GUEST][signals[i]] / (double) n_packets,
                              kp_net_counter_ids[signals[i]]);
  start = text->len;
  for (guint i = 0;
       i < MIN (nic->n_queues, MAX_LISTED_QUEUES) && nic->n_queues > 1 && n_packets > 0; i++)
    g_string_append_printf (list (text, start,
                                  nic->n_queues > MAX_LISTED_QUEUES ? "The first queues' packets: "
                                                                    : "The queues' packets: "),
                            "%s.", kp_figure_share (count_queues_packets (nic, i), n_packets).text);
  if (text->len > 0)
    kp_layout_paragraph (out, " %s", text->str);
}

static void
append_socket_drops (const KpSelection *selection, GString *out)
{
  g_auto (KpSocketDrops) drops = kp_socket_drops_measure (selection);
  const KpTallyTotal *worst = drops.owners->len > 0 ? drops.owners->pdata[0] : NULL;

  if (drops.n_drops > 0)
    kp_layout_paragraph (out, "Full sockets in the guest dropped %s packets%s%s.",
                         kp_figure_count (drops.n_drops).text,
                         worst != NULL ? ", above all those of " : "",
                         worst != NULL ? worst->key.label : "");
}

static int
compare_nics (gconstpointer left, gconstpointer right)
{
  return kp_compare_falling (kp_nic_sum (left, KP_NET_PACKETS), kp_nic_sum (right, KP_NET_PACKETS));
}

void
kp_text_nics (const KpSelection *selection, guint max_rows, GString *out)
{
  g_autoptr (GArray) nics = kp_nics_measure (selection);

  g_array_sort (nics, compare_nics);
  for (guint i = 0; i < MIN (nics->len, max_rows); i++) {
    const KpNicUse *nic = &g_array_index (nics, KpNicUse, i);

    append_title (nic, out);
    if (nic->side == KP_N_NET_SIDES)
      continue;
    append_traffic (nic, out);
    append_details (nic, out);
  }
  kp_layout_left_out (out, nics->len, MIN (nics->len, max_rows), "interface");
  if (nics->len > 0)
    append_socket_drops (selection, out);
}

void
kp_text_nics_headline (const KpSelection *selection, GString *out)
{
  g_autoptr (GArray) nics = kp_nics_measure (selection);
  const KpNicUse *nic;

  g_array_sort (nics, compare_nics);
  nic = (const KpNicUse *) nics->data;
  if (nics->len > 0 && kp_nic_sum (nic, KP_NET_PACKETS) > 0)
    kp_layout_paragraph (
        out, "Interface %s: %s/s in, %s/s out, %s dropped (--view net).", nic->name,
        kp_figure_bytes (kp_nic_get_rate (nic, kp_nic_get (nic, KP_NET_BYTES + KP_RX))).text,
        kp_figure_bytes (kp_nic_get_rate (nic, kp_nic_get (nic, KP_NET_BYTES + KP_TX))).text,
        kp_figure_count (kp_nic_count_all_drops (nic, KP_RX) + kp_nic_count_all_drops (nic, KP_TX))
            .text);
}

void
kp_text_senders (const KpSelection *selection, KpEventKind view, guint max_rows, GString *out)
{
  g_autoptr (GArray) senders = kp_senders_measure (selection);
  const guint64 all_ns = kp_hotspots_sum_busy_ns (selection, KP_EVENT_NET);
  guint n_shown = 0;

  if (all_ns == 0 || senders == NULL) {
    if (view == KP_EVENT_NET)
      kp_layout_title (out, senders == NULL ? "This recording didn't measure the network."
                                            : "No sample found the host at work for the network.");
    return;
  }
  kp_layout_title (out, "Who used the network, as shares of the host's %s of CPU time for it",
                   kp_figure_time (all_ns).text);
  g_string_append_printf (out, "%-*s %9s %7s\n", SENDER_WIDTH, "Guest process (inferred)",
                          "CPU time", "Share");
  for (guint i = 0; i < senders->len; i++) {
    const KpSender *sender = &g_array_index (senders, KpSender, i);
    g_autofree char *name =
        sender->process != NULL ? kp_label_escape (sender->process) : g_strdup ("[unlinked]");

    if (i >= max_rows && sender->process != NULL)
      continue;
    n_shown++;
    kp_layout_cell (out, name, SENDER_WIDTH);
    g_string_append_printf (out, " %9s %7s\n", kp_figure_time (sender->time_ns).text,
                            kp_figure_share (sender->time_ns, all_ns).text);
  }
  kp_layout_left_out (out, senders->len, n_shown, "row");
}

static void
add_side (JsonBuilder *json, const char *key, const KpNicUse *nic, KpNetSide side)
{
  if (!kp_nic_has_side (nic, side)) {
    kp_json_add_null (json, key);
    return;
  }
  kp_json_begin_object (json, key);
  for (KpNetCounter counter = 0; counter < KP_NET_LIMIT_DROPS; counter++)
    kp_json_add_number (json, kp_net_counter_ids[counter], nic->counts[side][counter]);
  kp_json_add_number (json, "covered_ns", nic->counts[side][KP_NET_COVERED_NS]);
  json_builder_end_object (json);
}

static void
add_queues (JsonBuilder *json, const KpNicUse *nic)
{
  const gboolean is_counted = kp_nic_has_side (nic, KP_NET_GUEST);

  kp_json_begin_array (json, "queues");
  for (guint i = 0; i < nic->n_queues; i++) {
    kp_json_begin_object (json, NULL);
    for (KpNetWay way = 0; way < KP_N_WAYS; way++)
      kp_json_add_measure (json, kp_net_counter_ids[KP_NET_PACKETS + way], is_counted,
                           nic->queue_packets[i][way]);
    kp_json_add_ratio (json, "share", is_counted, count_queues_packets (nic, i),
                       count_guests_packets (nic));
    kp_json_add_measure (json, "tid", nic->tids[i] != 0, nic->tids[i]);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}

static void
add_signals (JsonBuilder *json, const KpNicUse *nic, KpNetCounter counter)
{
  g_autofree char *key = g_strconcat (kp_net_counter_ids[counter], "_per_packet", NULL);
  const gboolean is_counted = kp_nic_guest_counts (nic, counter);

  kp_json_add_measure (json, kp_net_counter_ids[counter], is_counted,
                       nic->counts[KP_NET_GUEST][counter]);
  kp_json_add_ratio (json, key, is_counted, nic->counts[KP_NET_GUEST][counter],
                     count_guests_packets (nic));
}

static void
add_nic (JsonBuilder *json, const KpNicUse *nic)
{
  static const char *const facts[] = { "name", "tap", "model", "backend" };
  const gboolean is_counted = nic->side < KP_N_NET_SIDES;

  kp_json_begin_object (json, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (facts); i++)
    kp_json_add_text (json, facts[i], kp_nic_get_fact (nic, facts[i]));
  kp_json_add_boolean (json, "macvtap", kp_nic_get_fact (nic, "macvtap") != NULL);
  kp_json_add_text (json, "counted_by",
                    !is_counted               ? NULL
                    : nic->side == KP_NET_TAP ? "tap"
                                              : "guest");
  for (KpNetCounter counter = 0; counter < KP_NET_DROPS; counter++)
    kp_json_add_measure (json, kp_net_counter_ids[counter], is_counted, kp_nic_get (nic, counter));
  for (KpNetWay way = 0; way < KP_N_WAYS; way++) {
    kp_json_add_measure (json, kp_net_counter_ids[KP_NET_DROPS + way], is_counted,
                         kp_nic_count_all_drops (nic, way));
    kp_json_add_measure (json, kp_net_counter_ids[KP_NET_LIMITED_NS + way],
                         kp_nic_has_side (nic, KP_NET_QDISC),
                         nic->counts[KP_NET_QDISC][KP_NET_LIMITED_NS + way]);
  }
  kp_json_begin_object (json, "drops");
  for (KpDropPlace place = 0; place < KP_N_DROP_PLACES; place++)
    kp_json_add_measure (json, places[place].id, kp_nic_sees_drops (nic, place),
                         count_drops (nic, place));
  json_builder_end_object (json);
  add_signals (json, nic, KP_NET_KICKS);
  add_signals (json, nic, KP_NET_INTERRUPTS);
  add_queues (json, nic);
  add_side (json, "tap_counts", nic, KP_NET_TAP);
  add_side (json, "guest_counts", nic, KP_NET_GUEST);
  json_builder_end_object (json);
}

static void
add_socket_drops (JsonBuilder *json, const KpSelection *selection)
{
  g_auto (KpSocketDrops) drops = kp_socket_drops_measure (selection);

  if (!drops.is_measured) {
    kp_json_add_null (json, "socket_drops");
    return;
  }
  kp_json_begin_object (json, "socket_drops");
  kp_json_add_number (json, "count", drops.n_drops);
  kp_json_begin_array (json, "processes");
  for (guint i = 0; i < drops.owners->len; i++) {
    const KpTallyTotal *owner = drops.owners->pdata[i];

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "name", owner->key.label);
    kp_json_add_measure (json, "pid", owner->key.code != 0, owner->key.code);
    kp_json_add_number (json, "count", owner->total.sum);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
  json_builder_end_object (json);
}

void
kp_json_add_network (JsonBuilder *json, const KpSelection *selection)
{
  g_autoptr (GArray) nics = kp_nics_measure (selection);
  g_autoptr (GArray) senders = kp_senders_measure (selection);

  add_socket_drops (json, selection);
  if (senders == NULL) {
    kp_json_add_null (json, "nics");
    kp_json_add_null (json, "senders");
    return;
  }
  kp_json_begin_array (json, "nics");
  for (guint i = 0; i < nics->len; i++)
    add_nic (json, &g_array_index (nics, KpNicUse, i));
  json_builder_end_array (json);

  kp_json_begin_array (json, "senders");
  for (guint i = 0; i < senders->len; i++) {
    const KpSender *sender = &g_array_index (senders, KpSender, i);

    kp_json_begin_object (json, NULL);
    kp_json_add_text (json, "process", sender->process);
    kp_json_add_number (json, "samples", sender->count);
    kp_json_add_number (json, "time_ns", sender->time_ns);
    json_builder_end_object (json);
  }
  json_builder_end_array (json);
}
