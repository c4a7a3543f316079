#include "kvm/reader/socket-owners.h"

#include <net/ethernet.h>

#include "src/base/compare.h"
#include "src/base/time.h"

/* A search of all open files is dear, so it gets at most this part of the reader's time. */
#define REST_FACTOR 20
#define LEAST_REST_NS (250 * KP_NS_PER_MS)

/* A port may have passed to another process since. */
#define MAX_AGE_NS (5 * KP_NS_PER_S)

#define MAX_NOTES 1024
#define MAX_LINKED_FRAMES 512 /* Two stacks together must still fit in a message. */

/* A guest soon gives a large packet's buffers back to its ring, and their headers are gone. The
 * last large packet that was seen there then stands in for it. Small ones stay for longer, so they
 * would be found too often. */
#define MAX_STAND_IN_AGE_NS KP_NS_PER_S
#define N_REMEMBERED_RINGS 61

typedef struct {
  guint64 ring_gpa;
  guint64 seen_ns;
  KpSeenPacket packet;
} StandIn;

/* What tells a socket: either a packet's headers, or the words on a stack that works for it. */
typedef struct {
  KpNetWay data_way;
  const KpNetFlow *flow;
  GHashTable *n_mentions; /* By word. */
} Clue;

/* A process's latest stack in one direction, from [guest] down to its protocol's function. */
typedef struct {
  GArray *frames;
  GStringChunk *strings;
  guint64 serial;
} Note;

struct _KpSocketOwners {
  KpOwnersConfig config;
  GArray *sockets;
  guint64 listed_ns;
  guint64 rest_until_ns;
  GHashTable *notes;
  guint64 n_notes;
  GRand *dice;
  StandIn stand_ins[N_REMEMBERED_RINGS];
  char *flow; /* The latest one's description. */

  guint64 n_drops;
  GHashTable *drops_by_socket; /* (nullable): as of the last blame. */
};

static const char *const protocol_functions[KP_N_WAYS][5] = {
  [KP_RX] = { "tcp_recvmsg", "tcp_splice_read", "udp_recvmsg", "udpv6_recvmsg" },
  [KP_TX] = { "tcp_sendmsg", "tcp_sendpage", "udp_sendmsg", "udpv6_sendmsg" },
};

static void
note_free (gpointer data)
{
  Note *note = data;

  g_array_unref (note->frames);
  g_string_chunk_free (note->strings);
  g_free (note);
}

KpSocketOwners *
kp_socket_owners_new (const KpOwnersConfig *config)
{
  return g_memdup2 (&(KpSocketOwners){ *config, g_array_new (FALSE, FALSE, sizeof (KpSocket)),
                                       .notes = g_hash_table_new_full (g_str_hash, g_str_equal,
                                                                       g_free, note_free),
                                       .dice = g_rand_new_with_seed (0) },
                    sizeof (KpSocketOwners));
}

void
kp_socket_owners_free (KpSocketOwners *self)
{
  if (self == NULL)
    return;
  g_clear_pointer (&self->drops_by_socket, g_hash_table_unref);
  g_free (self->flow);
  g_rand_free (self->dice);
  g_hash_table_unref (self->notes);
  g_array_unref (self->sockets);
  g_free (self);
}

static char *
make_key (guint64 pid, const char *name, KpNetWay way)
{
  return g_strdup_printf ("%d %" G_GUINT64_FORMAT " %s", way, pid, name);
}

static void
keep_note (KpSocketOwners *self, const KpFrame *frames, guint n_frames, KpNetWay way)
{
  Note note = { .strings = g_string_chunk_new (1024), ++self->n_notes };

  if (g_hash_table_size (self->notes) >= MAX_NOTES)
    g_hash_table_remove_all (self->notes);
  note.frames = kp_frames_copy (frames, n_frames, note.strings);
  g_hash_table_insert (self->notes, make_key (frames[1].offset, frames[1].name, way),
                       g_memdup2 (&note, sizeof note));
}

void
kp_socket_owners_note_stack (KpSocketOwners *self, const GArray *stack)
{
  const KpFrame *frames = (const KpFrame *) stack->data;

  for (guint i = 2; i < stack->len && frames[1].kind == KP_FRAME_PROCESS; i++) {
    if (frames[i].layer != KP_LAYER_GUEST_KERNEL || frames[i].name == NULL)
      continue;
    for (KpNetWay way = 0; way < KP_N_WAYS; way++)
      if (g_strv_contains (protocol_functions[way], frames[i].name)) {
        keep_note (self, frames, i + 1, way);
        return;
      }
  }
}

static const Note *
find_note (const KpSocketOwners *self, const KpSocket *socket, KpNetWay way)
{
  g_autofree char *key = make_key (socket->pid, socket->name, way);

  return g_hash_table_lookup (self->notes, key);
}

/* Returns: whether it has. */
static gboolean
list_if_rested (KpSocketOwners *self)
{
  const guint64 start_ns = kp_now_ns ();

  if (start_ns < self->rest_until_ns)
    return FALSE;
  g_array_unref (self->sockets);
  self->sockets = self->config.list (self->config.data);
  self->listed_ns = kp_now_ns ();
  self->rest_until_ns =
      self->listed_ns + MAX (REST_FACTOR * (self->listed_ns - start_ns), LEAST_REST_NS);
  return TRUE;
}

/* Several calls in a row save the socket's address, so one that is there only once is a leftover.
 * Returns: 0 if @socket isn't meant. */
static guint
weigh (const Clue *clue, const KpSocket *socket)
{
  if (clue->flow != NULL)
    return kp_net_flow_fit (clue->flow, socket);
  return kp_excess (
      GPOINTER_TO_UINT (g_hash_table_lookup (clue->n_mentions, GSIZE_TO_POINTER (socket->gva))), 1);
}

/* Of several processes that share a socket, it is the one that was last seen at such work.
 * Returns: (transfer none) (nullable) */
static const KpSocket *
find_listed_owner (const KpSocketOwners *self, const Clue *clue)
{
  const KpSocket *owner = NULL;
  guint64 latest = 0;
  gboolean is_shared = FALSE;
  guint best = 1;

  for (guint i = 0; i < self->sockets->len; i++) {
    const KpSocket *socket = &g_array_index (self->sockets, KpSocket, i);
    const guint fit = weigh (clue, socket);
    const Note *note = fit >= best ? find_note (self, socket, clue->data_way) : NULL;
    const guint64 serial = note != NULL ? note->serial : 0;

    if (fit < best)
      continue;
    is_shared = fit == best && owner != NULL && (is_shared || owner->pid != socket->pid);
    if (owner == NULL || fit > best || serial > latest) {
      owner = socket;
      latest = serial;
    }
    best = fit;
  }
  return is_shared && latest == 0 ? NULL : owner;
}

/* Between packets, the thread's time is shared out as the packets since the last tick were. */
static KpNetWay
choose_way (KpSocketOwners *self, const KpPacketSight *sight)
{
  const KpSeenPacket *received = &sight->packets[KP_RX], *sent = &sight->packets[KP_TX];
  const gint32 n_moved = received->n_moved + sent->n_moved;

  if (sent->n_in_hand > 0 || received->n_in_hand > 0)
    return sent->n_in_hand > 0 ? KP_TX : KP_RX;
  if (n_moved == 0)
    return KP_N_WAYS;
  return g_rand_int_range (self->dice, 0, n_moved) < sent->n_moved ? KP_TX : KP_RX;
}

static gboolean
parse_packet (KpNetFlow *flow, const KpSeenPacket *seen, KpNetWay way)
{
  return kp_net_flow_parse (flow, kp_cursor (seen->headers, sizeof seen->headers), way);
}

static const KpSeenPacket *
recall_received (KpSocketOwners *self, const KpPacketSight *sight)
{
  const KpSeenPacket *seen = &sight->packets[KP_RX];
  StandIn *last = &self->stand_ins[sight->ring_gpa % N_REMEMBERED_RINGS];
  KpNetFlow flow;

  if (parse_packet (&flow, seen, KP_RX) && flow.size > ETH_DATA_LEN)
    *last = (StandIn){ sight->ring_gpa, sight->taken_ns, *seen };
  return !seen->is_found && last->ring_gpa == sight->ring_gpa &&
                 sight->taken_ns - last->seen_ns < MAX_STAND_IN_AGE_NS
             ? &last->packet
             : seen;
}

static void
append_marker (GArray *frames, KpFrameKind kind, const char *argument)
{
  const KpFrame marker = kp_frame_marker (kind, KP_LAYER_GUEST_KERNEL, argument);

  g_array_append_val (frames, marker);
}

/* Appends its owner's stack and the link, if it has an owner. */
static void
follow_clue (KpSocketOwners *self, const Clue *clue, GArray *frames)
{
  const KpSocket *owner = find_listed_owner (self, clue);
  const Note *note;

  if ((owner == NULL || self->listed_ns + MAX_AGE_NS < kp_now_ns ()) && list_if_rested (self))
    owner = find_listed_owner (self, clue);
  if (owner == NULL)
    return;

  note = find_note (self, owner, clue->data_way);
  if (note != NULL) {
    g_array_append_vals (frames, note->frames->data, note->frames->len);
  } else {
    const KpFrame process = { KP_FRAME_PROCESS, KP_LAYER_GUEST_KERNEL, owner->name,
                              .offset = owner->pid };

    append_marker (frames, KP_FRAME_GUEST, NULL);
    g_array_append_val (frames, process);
  }
  if (self->config.with_addresses && clue->flow != NULL) {
    g_free (self->flow);
    self->flow = kp_net_flow_describe (clue->flow);
    append_marker (frames, KP_FRAME_FLOW, self->flow);
  }
  append_marker (frames, KP_FRAME_LINK, NULL);
}

void
kp_socket_owners_build (KpSocketOwners *self, const KpPacketSight *sight, KpNetWay way,
                        GArray *frames)
{
  const KpSeenPacket *packets[KP_N_WAYS] = { recall_received (self, sight),
                                             &sight->packets[KP_TX] };
  KpNetFlow flow;

  if (way >= KP_N_WAYS)
    way = choose_way (self, sight);
  if (way < KP_N_WAYS && parse_packet (&flow, packets[way], way))
    follow_clue (self, &(Clue){ flow.data_way, &flow }, frames);
}

static gboolean
has_function (const GArray *frames, const char *name)
{
  for (guint i = 0; i < frames->len; i++) {
    const KpFrame *frame = &g_array_index (frames, KpFrame, i);

    if (frame->layer == KP_LAYER_GUEST_KERNEL && g_strcmp0 (frame->name, name) == 0)
      return TRUE;
  }
  return FALSE;
}

gboolean
kp_is_exit_for_deferred_segment (const GArray *frames)
{
  return frames->len > 0 &&
         g_array_index (frames, KpFrame, frames->len - 1).kind == KP_FRAME_EXIT &&
         has_function (frames, KP_SEGMENT_QUEUER) &&
         (has_function (frames, "handle_softirqs") || has_function (frames, "__do_softirq"));
}

void
kp_socket_owners_link_exit (KpSocketOwners *self, const GArray *words, GArray *frames)
{
  const gboolean is_acknowledgement =
      !has_function (frames, "tcp_write_xmit") && !has_function (frames, "__tcp_retransmit_skb");
  g_autoptr (GHashTable) n_mentions = g_hash_table_new (NULL, NULL);
  g_autoptr (GArray) lead = g_array_new (FALSE, FALSE, sizeof (KpFrame));

  for (guint i = 0; i < words->len; i++) {
    gpointer word = GSIZE_TO_POINTER (g_array_index (words, guint64, i));

    g_hash_table_insert (
        n_mentions, word,
        GUINT_TO_POINTER (GPOINTER_TO_UINT (g_hash_table_lookup (n_mentions, word)) + 1));
  }
  if (words->len > 0)
    follow_clue (self, &(Clue){ is_acknowledgement ? KP_RX : KP_TX, NULL, n_mentions }, lead);
  if (lead->len > 0 && lead->len + frames->len <= MAX_LINKED_FRAMES)
    g_array_insert_vals (frames, 1, &g_array_index (lead, KpFrame, 1), lead->len - 1);
}

/* Keeps the processes that have dropped most. */
static void
add_blame (KpNetReading *reading, const KpSocket *socket, guint64 n_drops)
{
  KpFullSocket *place = reading->full_sockets;

  for (KpFullSocket *row = place; row < reading->full_sockets + KP_MAX_FULL_SOCKETS; row++) {
    if (row->pid == socket->pid && g_str_equal (row->name, socket->name)) {
      row->n_drops += n_drops;
      return;
    }
    if (row->n_drops < place->n_drops)
      place = row;
  }
  if (n_drops <= place->n_drops)
    return;
  reading->n_full_sockets += place->n_drops == 0;
  *place = (KpFullSocket){ socket->pid, n_drops };
  g_strlcpy (place->name, socket->name, sizeof place->name);
}

/* A socket's drops up to the first look at it may be of any age, so they are left out. */
void
kp_socket_owners_blame (KpSocketOwners *self, KpNetReading *reading)
{
  const guint64 n_new = kp_take_gain (reading->sockets.values[KP_NET_DROPS], &self->n_drops);
  g_autoptr (GHashTable) before = g_steal_pointer (&self->drops_by_socket);

  if (n_new == 0)
    return;
  list_if_rested (self);
  self->drops_by_socket = g_hash_table_new (NULL, NULL);
  for (guint i = 0; i < self->sockets->len; i++) {
    const KpSocket *socket = &g_array_index (self->sockets, KpSocket, i);
    gpointer key = GSIZE_TO_POINTER (socket->gva), n_before;

    if (g_hash_table_insert (self->drops_by_socket, key, GUINT_TO_POINTER (socket->n_drops)) &&
        before != NULL && g_hash_table_lookup_extended (before, key, NULL, &n_before) &&
        socket->n_drops > GPOINTER_TO_UINT (n_before))
      add_blame (reading, socket, socket->n_drops - GPOINTER_TO_UINT (n_before));
  }
}
