#include "kvm/probe/server.h"

#include <fcntl.h>
#include <string.h>

#include "kvm/probe/connect.h"
#include "kvm/wire/qemu-ga.h"
#include "src/base/encode.h"
#include "src/base/fd.h"
#include "src/base/io.h"
#include "src/protocol/protocol.h"

#define N_FILES (KP_RESOURCE_VMLINUX + 1)
#define LINGER_MS 20

struct _KpServer {
  KpGuestConfig config; /* Only its paths and the ways to the agents are valid. */
  GStringChunk *strings;
  KpReaderConfig reader_config;
  KpAccess *access;
  KpLink *link;
  gboolean was_opened[N_FILES];

  KpMessage message;
  gboolean holds_message; /* It ended an errand, and is for the main loop. */
};

static void
keep (KpServer *self, const char **text)
{
  if (*text != NULL)
    *text = g_string_chunk_insert (self->strings, *text);
}

KpServer *
kp_server_new (const KpGuestConfig *config)
{
  KpServer *self = g_atomic_rc_box_new0 (KpServer);
  KpGuestConfig *own = &self->config;

  *own = *config;
  self->access = kp_access_new (config);
  self->strings = g_string_chunk_new (256);
  if (own->symbols != KP_GUEST_SYMBOLS_QEMU_GA) {
    own->qemu_ga_socket_path = NULL;
    own->qemu_ga_command = NULL;
  }
  if (own->qemu_ga_command != NULL && own->ref_qemu_ga_data != NULL)
    own->qemu_ga_data = own->ref_qemu_ga_data (own->qemu_ga_data);
  keep (self, &own->kallsyms_path);
  keep (self, &own->modules_path);
  keep (self, &own->vmlinux_path);
  keep (self, &own->agent_socket_path);
  keep (self, &own->qemu_ga_socket_path);

  self->reader_config = (KpReaderConfig){
    .kallsyms_path = own->kallsyms_path,
    .modules_path = own->modules_path,
    .vmlinux_path = own->vmlinux_path,
    .symbols = own->symbols,
    .stacks = own->stacks,
    .programs = own->programs,
    .with_arguments = own->with_arguments,
    .with_addresses = own->with_addresses,
    .samples_tasks = own->samples_tasks,
    .is_libvirt_domain = own->is_libvirt_domain,
    .is_encrypted = own->is_encrypted,
    .has_agent_socket = own->agent_socket_path != NULL,
    .has_vsock = own->vsock_cid != 0,
    .has_qemu_ga_socket = own->qemu_ga_socket_path != NULL,
    .has_qemu_ga_command = own->qemu_ga_command != NULL,
  };
  return self;
}

KpServer *
kp_server_ref (KpServer *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
clear (gpointer data)
{
  KpServer *self = data;

  if (self->config.qemu_ga_command != NULL && self->config.unref_qemu_ga_data != NULL)
    self->config.unref_qemu_ga_data (self->config.qemu_ga_data);
  kp_link_free (self->link);
  kp_access_free (self->access);
  g_string_chunk_free (self->strings);
}

void
kp_server_unref (KpServer *self)
{
  g_atomic_rc_box_release_full (self, clear);
}

KpAccess *
kp_server_get_access (const KpServer *self)
{
  return self->access;
}

const KpReaderConfig *
kp_server_get_reader_config (const KpServer *self)
{
  return &self->reader_config;
}

void
kp_server_set_link (KpServer *self, KpLink *link)
{
  self->link = link;
}

static gboolean
refuse (GError **error)
{
  return kp_fail (error, KP_ERROR_FAILED, "the guest reader asked for something it may not have");
}

static int
open_file (KpServer *self, KpResource file, GError **error)
{
  static const char *const options[] = { "--guestkallsyms", "--guestmodules", "--guestvmlinux" };
  const char *const paths[] = { self->config.kallsyms_path, self->config.modules_path,
                                self->config.vmlinux_path };
  int fd = -1;

  if (paths[file] == NULL || self->was_opened[file])
    refuse (error);
  else if ((fd = open (paths[file], O_RDONLY | O_CLOEXEC | O_NOCTTY)) < 0)
    kp_fail_errno (error, "Cannot open %s '%s'", options[file], paths[file]);
  self->was_opened[file] = TRUE;
  return fd;
}

static int
open_resource (KpServer *self, guint64 resource, GError **error)
{
  const KpGuestConfig *config = &self->config;
  const pid_t pid = config->pid != 0 ? config->pid : getpid ();

  if (resource < N_FILES)
    return open_file (self, resource, error);
  if (resource == KP_RESOURCE_AGENT_SOCKET && config->agent_socket_path != NULL)
    return kp_connect_unix (pid, config->agent_socket_path, error);
  if (resource == KP_RESOURCE_AGENT_VSOCK && config->vsock_cid != 0)
    return kp_connect_vsock (config->vsock_cid, KP_AGENT_VSOCK_PORT, error);
  if (resource == KP_RESOURCE_QEMU_GA_SOCKET && config->qemu_ga_socket_path != NULL)
    return kp_connect_unix (pid, config->qemu_ga_socket_path, error);
  refuse (error);
  return -1;
}

static gboolean
answer_open (KpServer *self, guint64 resource, GError **error)
{
  const int fd = open_resource (self, resource, error);

  kp_link_attach_fd (self->link, fd);
  return fd >= 0;
}

static gboolean
answer_qemu_ga (KpServer *self, guint64 verb, guint64 argument, GByteArray *answer, GError **error)
{
  g_autofree char *command = kp_qemu_ga_format (verb, argument);
  g_autofree char *reply = NULL;

  if (command == NULL || self->config.qemu_ga_command == NULL)
    return refuse (error);
  reply = self->config.qemu_ga_command (self->config.qemu_ga_data, command, error);
  if (reply == NULL)
    return FALSE;
  g_byte_array_append (answer, (const guint8 *) reply, strnlen (reply, KP_LINK_MAX_MESSAGE_SIZE));
  return TRUE;
}

static gboolean
answer_read (KpServer *self, guint64 gpa, guint64 size, GByteArray *answer, GError **error)
{
  if (size > KP_MAX_READ_SIZE)
    return refuse (error);
  g_byte_array_set_size (answer, size + 1);
  answer->data[size] = kp_access_read (self->access, gpa, answer->data, size);
  return TRUE;
}

static gboolean
answer_gather (KpServer *self, KpCursor *body, GByteArray *answer, GError **error)
{
  KpRamPiece pieces[KP_MAX_RAM_PIECES] = { 0 };
  const gsize n_pieces = kp_cursor_remaining (body) / sizeof *pieces;
  gsize size = 0;

  if (n_pieces == 0 || n_pieces > KP_MAX_RAM_PIECES ||
      !kp_cursor_read_copy (body, pieces, n_pieces * sizeof *pieces, NULL))
    return refuse (error);
  for (guint i = 0; i < n_pieces; i++) {
    size += pieces[i].size;
    if (pieces[i].size > KP_PAGE_SIZE - pieces[i].gpa % KP_PAGE_SIZE || size > KP_MAX_READ_SIZE)
      return refuse (error);
  }
  memset (g_byte_array_set_size (answer, size + n_pieces)->data, 0, size);
  kp_access_gather (self->access, pieces, n_pieces, answer->data, answer->data + size);
  return TRUE;
}

/* The reader is not told where in QEMU the slot lies. */
static gboolean
answer_range (KpServer *self, guint64 gpa, GByteArray *answer)
{
  KpSlot slot = { 0 };

  kp_access_find_slot (self->access, gpa, &slot);
  kp_encode_u64 (answer, slot.gpa);
  kp_encode_u64 (answer, slot.gpa + slot.size);
  return TRUE;
}

static gboolean
answer_marks (KpServer *self, GByteArray *answer)
{
  const KpBootMarks marks = kp_access_read_marks (self->access);

  g_byte_array_append (answer, (const guint8 *) &marks, sizeof marks);
  return TRUE;
}

static gboolean
accept_layout (KpServer *self, KpCursor *body, GError **error)
{
  g_autofree KpGuestLayout *layout = g_new (KpGuestLayout, 1);

  if (!kp_cursor_read_copy (body, layout, sizeof *layout, error))
    return FALSE;
  kp_access_set_layout (self->access, layout);
  return TRUE;
}

static gboolean
carry_out (KpServer *self, KpMessage *question, GByteArray *answer, GError **error)
{
  guint64 first, second;

  if (!kp_cursor_read_varint (&question->body, &first, error) ||
      !kp_cursor_read_varint (&question->body, &second, error))
    return FALSE;

  switch (question->type) {
  case KP_MESSAGE_READ:
    return answer_read (self, first, second, answer, error);
  case KP_MESSAGE_GATHER:
    return answer_gather (self, &question->body, answer, error);
  case KP_MESSAGE_RANGE:
    return answer_range (self, first, answer);
  case KP_MESSAGE_MARKS:
    return answer_marks (self, answer);
  case KP_MESSAGE_SET_LAYOUT:
    return accept_layout (self, &question->body, error);
  case KP_MESSAGE_OPEN:
    return answer_open (self, first, error);
  default:
    return answer_qemu_ga (self, first, second, answer, error);
  }
}

gboolean
kp_server_answers (guint32 type)
{
  return type >= KP_MESSAGE_READ && type <= KP_MESSAGE_QEMU_GA;
}

gboolean
kp_server_receive (KpServer *self, KpMessage *message, GError **error)
{
  if (!self->holds_message && !kp_link_receive (self->link, &self->message, 0, error))
    return FALSE;
  self->holds_message = FALSE;
  *message = self->message;
  return TRUE;
}

/* Whatever goes wrong with the link stays wrong, and the main loop finds it. */
void
kp_server_answer (KpServer *self)
{
  do {
    g_autoptr (GByteArray) answer = g_byte_array_new ();
    g_autoptr (GError) error = NULL;

    if (carry_out (self, &self->message, answer, &error))
      kp_link_queue (self->link, KP_MESSAGE_DONE, answer);
    else
      kp_message_queue_failure (self->link, error);
    if (!kp_link_drain (self->link, NULL) ||
        !kp_link_receive (self->link, &self->message, kp_deadline_after (LINGER_MS), NULL))
      return;
  } while (kp_server_answers (self->message.type));
  self->holds_message = TRUE;
}
