#include "kvm/probe/broker.h"

#include <fcntl.h>
#include <string.h>

#include "kvm/probe/connect.h"
#include "kvm/reader/qemu-ga.h"
#include "src/base/encode.h"
#include "src/base/fd.h"
#include "src/base/io.h"

#define N_FILES (KP_RESOURCE_VMLINUX + 1)
#define MAX_CONNECT_MS 5000

struct _KpBroker {
  KpLink *link;
  GThread *thread;

  int files[N_FILES];
  pid_t pid;
  char *agent_socket_path;
  guint32 vsock_cid;

  /* Unset unless the user asked for qemu-guest-agent. */
  char *qemu_ga_socket_path;
  KpQemuGaCommand qemu_ga_command;
  gpointer qemu_ga_data;
};

static gboolean
refuse (GError **error)
{
  return kp_fail (error, KP_ERROR_FAILED, "the guest reader asked for something it may not have");
}

static int
open_resource (KpBroker *self, guint64 resource, int timeout_ms, GError **error)
{
  if (resource < N_FILES && self->files[resource] >= 0)
    return kp_steal_fd (&self->files[resource]);
  if (resource == KP_RESOURCE_AGENT_SOCKET && self->agent_socket_path != NULL)
    return kp_connect_unix (self->pid, self->agent_socket_path, error);
  if (resource == KP_RESOURCE_AGENT_VSOCK && self->vsock_cid != 0)
    return kp_connect_vsock (self->vsock_cid, KP_AGENT_VSOCK_PORT, timeout_ms, error);
  if (resource == KP_RESOURCE_QEMU_GA_SOCKET && self->qemu_ga_socket_path != NULL)
    return kp_connect_unix (self->pid, self->qemu_ga_socket_path, error);
  refuse (error);
  return -1;
}

static gboolean
relay_to_qemu_ga (KpBroker *self, guint64 verb, guint64 argument, GByteArray *answer,
                  GError **error)
{
  g_autofree char *command = kp_qemu_ga_format (verb, argument);
  g_autofree char *reply = NULL;

  if (command == NULL || self->qemu_ga_command == NULL)
    return refuse (error);
  reply = self->qemu_ga_command (self->qemu_ga_data, command, error);
  if (reply == NULL)
    return FALSE;
  g_byte_array_append (answer, (const guint8 *) reply, strnlen (reply, KP_LINK_MAX_MESSAGE_SIZE));
  return TRUE;
}

static gboolean
carry_out (KpBroker *self, KpMessage *request, GByteArray *answer, int *fd, GError **error)
{
  guint64 first, second;

  if (!kp_cursor_read_varint (&request->body, &first, error) ||
      !kp_cursor_read_varint (&request->body, &second, error))
    return FALSE;

  switch (request->type) {
  case KP_MESSAGE_OPEN:
    *fd = open_resource (self, first, (int) MIN (second, MAX_CONNECT_MS), error);
    return *fd >= 0;
  case KP_MESSAGE_QEMU_GA:
    return relay_to_qemu_ga (self, first, second, answer, error);
  default:
    return refuse (error);
  }
}

static gpointer
serve (gpointer data)
{
  KpBroker *self = data;
  KpMessage request;

  while (kp_link_receive (self->link, &request, KP_NO_DEADLINE, NULL)) {
    g_autoptr (GByteArray) answer = g_byte_array_new ();
    g_autoptr (GError) error = NULL;
    kp_autofd int fd = -1;

    if (carry_out (self, &request, answer, &fd, &error))
      kp_link_queue (self->link, KP_MESSAGE_DONE, answer);
    else
      kp_message_queue_failure (self->link, error);
    kp_link_attach_fd (self->link, kp_steal_fd (&fd));
    if (!kp_link_drain (self->link, NULL))
      break;
  }
  kp_link_shut_down (self->link);
  return NULL;
}

static gboolean
open_file (const char *option, const char *path, int *fd, GError **error)
{
  if (path == NULL)
    return TRUE;
  *fd = open (path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
  return *fd >= 0 || kp_fail_errno (error, "Cannot open %s '%s'", option, path);
}

KpBroker *
kp_broker_new (const KpGuestConfig *config, KpLink *link, GError **error)
{
  g_autoptr (KpBroker) self = g_new0 (KpBroker, 1);
  int *files = self->files;

  self->link = link;
  for (gsize i = 0; i < N_FILES; i++)
    files[i] = -1;
  if (!open_file ("--guestkallsyms", config->kallsyms_path, &files[KP_RESOURCE_KALLSYMS], error) ||
      !open_file ("--guestmodules", config->modules_path, &files[KP_RESOURCE_MODULES], error) ||
      !open_file ("--guestvmlinux", config->vmlinux_path, &files[KP_RESOURCE_VMLINUX], error))
    return NULL;

  self->pid = config->pid != 0 ? config->pid : getpid ();
  self->agent_socket_path = g_strdup (config->agent_socket_path);
  self->vsock_cid = config->vsock_cid;
  if (config->symbols == KP_GUEST_SYMBOLS_QEMU_GA) {
    self->qemu_ga_socket_path = g_strdup (config->qemu_ga_socket_path);
    self->qemu_ga_command = config->qemu_ga_command;
    self->qemu_ga_data = config->qemu_ga_data;
  }

  self->thread = g_thread_try_new ("guest-broker", serve, self, error);
  return self->thread != NULL ? g_steal_pointer (&self) : NULL;
}

void
kp_broker_free (KpBroker *self)
{
  if (self == NULL)
    return;
  kp_link_shut_down (self->link);
  g_clear_pointer (&self->thread, g_thread_join);
  kp_link_free (self->link);
  for (gsize i = 0; i < N_FILES; i++)
    kp_clear_fd (&self->files[i]);
  g_free (self->agent_socket_path);
  g_free (self->qemu_ga_socket_path);
  g_free (self);
}

GBytes *
kp_broker_call (KpLink *link, KpMessageType type, guint64 first, guint64 second, GError **error)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();
  KpMessage answer;

  kp_encode_varint (body, first);
  kp_encode_varint (body, second);
  kp_link_queue (link, type, body);
  if (!kp_link_receive (link, &answer, KP_NO_DEADLINE, error))
    return NULL;
  if (answer.type != KP_MESSAGE_DONE) {
    kp_message_read_failure (&answer.body, error);
    return NULL;
  }
  return g_bytes_new (answer.body.data, answer.body.size);
}

int
kp_broker_open (KpLink *link, KpResource resource, int timeout_ms, GError **error)
{
  g_autoptr (GBytes) answer = kp_broker_call (link, KP_MESSAGE_OPEN, resource, timeout_ms, error);
  const int fd = kp_link_take_fd (link);

  if (answer != NULL && fd < 0)
    kp_fail (error, KP_ERROR_FAILED, "the descriptor did not reach the guest reader");
  return fd;
}
