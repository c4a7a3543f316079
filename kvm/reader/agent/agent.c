#include "kvm/reader/agent/agent.h"

#include <poll.h>

#include "kvm/reader/ask.h"
#include "src/base/fd.h"
#include "src/base/io.h"

#define MAX_CHANNELS 2
#define MAX_GREETING_SIZE 4096
#define FIRST_RETRY_MS 500
#define MAX_RETRY_MS 8000

/* A virtio-serial channel takes one client at a time. */
#define REST_AFTER_MS 1000

typedef struct {
  KpResource resource;
  const char *transport;
  int fd;
  KpWire *wire;      /* NULL while it is closed. */
  KpAgentCall *call; /* The greeting or, once that is answered, the oldest request. */
  int retry_ms;
  gint64 retry_us;
} Channel;

typedef struct {
  KpAgentRequest request;
  KpAgentDone done;
  gpointer data;
} Order;

struct _KpAgent {
  KpLink *link;
  Channel channels[MAX_CHANNELS];
  guint n_channels;
  Channel *chosen; /* It was the first to answer the greeting, and is the only one open. */
  GQueue orders;
  gint64 look_us;
  gint64 rest_us;
  const char *transport;
  GError *failure;
};

static void
expect_answer (KpAgent *self)
{
  if (self->failure == NULL)
    kp_fail (&self->failure, KP_ERROR_NOT_FOUND, "no answer came");
}

KpAgent *
kp_agent_new (KpLink *link, const KpReaderConfig *config)
{
  KpAgent *self = g_new0 (KpAgent, 1);

  self->link = link;
  if (config->symbols == KP_GUEST_SYMBOLS_NONE || config->symbols == KP_GUEST_SYMBOLS_MEMORY)
    return self;
  if (config->has_vsock)
    self->channels[self->n_channels++] = (Channel){ KP_RESOURCE_AGENT_VSOCK, "vsock", -1 };
  if (config->has_agent_socket) {
    self->channels[self->n_channels++] = (Channel){ KP_RESOURCE_AGENT_SOCKET, "virtio-serial", -1 };
    expect_answer (self);
  }
  return self;
}

static void
hang_up (KpAgent *self, Channel *channel)
{
  g_clear_pointer (&channel->call, kp_agent_call_free);
  g_clear_pointer (&channel->wire, kp_wire_free);
  kp_clear_fd (&channel->fd);
  if (self->chosen == channel)
    self->chosen = NULL;
}

static void
order_free (gpointer data)
{
  Order *order = data;

  g_bytes_unref (order->request.payload);
  g_free (order);
}

void
kp_agent_free (KpAgent *self)
{
  if (self == NULL)
    return;
  for (guint i = 0; i < self->n_channels; i++)
    hang_up (self, &self->channels[i]);
  g_queue_clear_full (&self->orders, order_free);
  g_clear_error (&self->failure);
  g_free (self);
}

gboolean
kp_agent_has_channel (const KpAgent *self)
{
  return self->n_channels > 0;
}

void
kp_agent_ask (KpAgent *self, const KpAgentRequest *request, KpAgentDone done, gpointer data)
{
  if (request->payload != NULL)
    g_bytes_ref (request->payload);
  g_queue_push_tail (&self->orders, g_memdup2 (&(Order){ *request, done, data }, sizeof (Order)));
  self->look_us = 0;
}

void
kp_agent_cancel (KpAgent *self, gpointer data)
{
  for (guint i = self->orders.length; i-- > 0;) {
    if (((Order *) g_queue_peek_nth (&self->orders, i))->data != data)
      continue;
    if (i == 0 && self->chosen != NULL)
      g_clear_pointer (&self->chosen->call, kp_agent_call_free);
    order_free (g_queue_pop_nth (&self->orders, i));
  }
}

/* @failure: (transfer full) (nullable) */
static void
back_off (KpAgent *self, Channel *channel, GError *failure)
{
  hang_up (self, channel);
  channel->retry_ms = CLAMP (2 * channel->retry_ms, FIRST_RETRY_MS, MAX_RETRY_MS);
  channel->retry_us = kp_deadline_after (channel->retry_ms);
  if (failure != NULL && failure->code != KP_ERROR_NOT_FOUND) {
    g_clear_error (&self->failure);
    self->failure = g_steal_pointer (&failure);
  }
  g_clear_error (&failure);
}

static void
dial (KpAgent *self, Channel *channel)
{
  GError *failure = NULL;

  /* A vsock device has other uses, so one that can't be reached is no sign of an agent. */
  channel->fd = kp_ask_to_open (self->link, channel->resource,
                                channel->resource == KP_RESOURCE_AGENT_VSOCK ? NULL : &failure);
  if (channel->fd < 0) {
    back_off (self, channel, failure);
    return;
  }
  channel->wire = kp_wire_new (channel->fd);
  channel->call =
      kp_agent_call_new (channel->wire, &(KpAgentRequest){ KP_REQUEST_HELLO, MAX_GREETING_SIZE });
  self->look_us = 0;
}

static void
dial_if_due (KpAgent *self)
{
  if (self->chosen != NULL || (self->transport != NULL && self->orders.length == 0))
    return;
  for (guint i = 0; i < self->n_channels; i++)
    if (self->channels[i].wire == NULL && g_get_monotonic_time () >= self->channels[i].retry_us)
      dial (self, &self->channels[i]);
}

static void
choose (KpAgent *self, Channel *channel)
{
  for (guint i = 0; i < self->n_channels; i++)
    if (&self->channels[i] != channel)
      hang_up (self, &self->channels[i]);
  g_clear_pointer (&channel->call, kp_agent_call_free);
  self->chosen = channel;
  self->transport = channel->transport;
  self->rest_us = kp_deadline_after (REST_AFTER_MS);
}

static void
greet (KpAgent *self, Channel *channel)
{
  GError *failure = NULL;
  const KpCallState state = kp_agent_call_advance (channel->call, &failure);

  if (state == KP_CALL_ANSWERED)
    choose (self, channel);
  else if (state == KP_CALL_WAITING)
    expect_answer (self);
  else if (state != KP_CALL_UNSENT)
    back_off (self, channel, failure);
}

static void
serve_oldest (KpAgent *self, Channel *channel)
{
  Order *order = g_queue_peek_head (&self->orders);
  g_autoptr (GError) failure = NULL;
  g_autoptr (GBytes) answer = NULL;
  KpCallState state;

  if (channel->call == NULL)
    channel->call = kp_agent_call_new (channel->wire, &order->request);
  state = kp_agent_call_advance (channel->call, &failure);
  if (state == KP_CALL_CUT_OFF)
    back_off (self, channel, NULL);
  if (state != KP_CALL_ANSWERED && state != KP_CALL_FAILED)
    return;

  if (state == KP_CALL_ANSWERED)
    answer = kp_agent_call_take_answer (channel->call);
  g_clear_pointer (&channel->call, kp_agent_call_free);
  channel->retry_ms = 0;
  g_queue_pop_head (&self->orders);
  order->done (order->data, answer, failure);
  order_free (order);
  self->rest_us = kp_deadline_after (REST_AFTER_MS);
}

static gint64
plan_look (const KpAgent *self)
{
  gint64 look_us = KP_NO_DEADLINE;

  if (self->chosen != NULL && self->chosen->call == NULL)
    return self->orders.length > 0 ? 0 : self->rest_us;
  for (guint i = 0; i < self->n_channels; i++)
    if (self->channels[i].call != NULL)
      look_us = MIN (look_us, kp_agent_call_plan_look (self->channels[i].call));
  return look_us;
}

static void
look (KpAgent *self)
{
  for (guint i = 0; i < self->n_channels && self->chosen == NULL; i++)
    if (self->channels[i].call != NULL)
      greet (self, &self->channels[i]);
  if (self->chosen != NULL && self->orders.length > 0)
    serve_oldest (self, self->chosen);
  else if (self->chosen != NULL && g_get_monotonic_time () >= self->rest_us)
    hang_up (self, self->chosen);
  self->look_us = plan_look (self);
}

void
kp_agent_advance (KpAgent *self)
{
  dial_if_due (self);
  if (g_get_monotonic_time () >= self->look_us)
    look (self);
}

gboolean
kp_agent_wait (KpAgent *self, gint64 deadline_us)
{
  struct pollfd entries[MAX_CHANNELS];
  guint n_open = 0;
  gint64 wait_us;

  dial_if_due (self);
  for (guint i = 0; i < self->n_channels; i++)
    if (self->channels[i].wire != NULL)
      entries[n_open++] = (struct pollfd){ self->channels[i].fd, POLLIN };
  if (n_open == 0 || g_get_monotonic_time () >= deadline_us)
    return FALSE;
  wait_us = MIN (self->look_us, deadline_us) - g_get_monotonic_time ();
  if (wait_us > 0)
    poll (entries, n_open, (int) MIN (wait_us / G_TIME_SPAN_MILLISECOND + 1, G_MAXINT));
  look (self);
  return TRUE;
}

void
kp_agent_pass_time (KpAgent *self)
{
  while (self->look_us != KP_NO_DEADLINE && !kp_ask_is_answered_by (self->link, self->look_us))
    look (self);
}

gboolean
kp_agent_is_present (const KpAgent *self)
{
  return self->chosen != NULL;
}

const char *
kp_agent_get_transport (const KpAgent *self)
{
  return self->transport;
}

const GError *
kp_agent_get_failure (const KpAgent *self)
{
  return self->transport == NULL ? self->failure : NULL;
}
