#include "kvm/wire/messages.h"

#include <string.h>

#include "kvm/wire/abi.h"
#include "src/base/encode.h"
#include "src/base/text.h"
#include "src/symbols/demangle.h"
#include "src/unwind/stack-end.h"

static gboolean
read_text (KpCursor *body, const char **text, GError **error)
{
  if (!kp_cursor_read_string (body, text, error))
    return FALSE;
  return strlen (*text) <= KP_READER_MAX_TEXT_LENGTH ||
         kp_cursor_fail (body, error, "a text is longer than %d bytes", KP_READER_MAX_TEXT_LENGTH);
}

gboolean
kp_message_read_optional_text (KpCursor *body, const char **text, GError **error)
{
  if (!read_text (body, text, error))
    return FALSE;
  if (**text == '\0')
    *text = NULL;
  return TRUE;
}

static gboolean
consists_of (const char *text, const char *characters)
{
  return text[strspn (text, characters)] == '\0';
}

static gboolean
read_key (KpCursor *body, const char **key, GError **error)
{
  if (!read_text (body, key, error))
    return FALSE;
  return (g_str_has_prefix (*key, "guest") && consists_of (*key, G_CSET_a_2_z "-.")) ||
         kp_cursor_fail (body, error, "a key is not one of the guest's");
}

void
kp_message_queue_config (KpLink *link, const KpReaderConfig *config)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();
  KpReaderConfig numbers = *config;

  /* Both sides are of one version, so the numbers travel as they lie in memory. */
  numbers.kallsyms_path = numbers.modules_path = numbers.vmlinux_path = NULL;
  g_byte_array_append (body, (const guint8 *) &numbers, sizeof numbers);
  kp_encode_string (body, config->kallsyms_path);
  kp_encode_string (body, config->modules_path);
  kp_encode_string (body, config->vmlinux_path);
  kp_link_queue (link, KP_MESSAGE_DONE, body);
}

gboolean
kp_message_read_config (KpCursor *body, KpReaderConfig *config, GError **error)
{
  return kp_cursor_read_copy (body, config, sizeof *config, error) &&
         kp_message_read_optional_text (body, &config->kallsyms_path, error) &&
         kp_message_read_optional_text (body, &config->modules_path, error) &&
         kp_message_read_optional_text (body, &config->vmlinux_path, error);
}

void
kp_message_add_sample (GByteArray *body, const KpGuestSample *sample)
{
  const gsize size = sample->snapshot != NULL ? sample->snapshot_size : 0;

  kp_encode_u32 (body, sample->kind << 1 | (sample->in_guest != 0));
  kp_encode_u32 (body, size);
  kp_encode_u64 (body, sample->ip_gva);
  kp_encode_u64 (body, sample->context);
  g_byte_array_append (body, sample->snapshot, size);
}

gboolean
kp_message_read_sample (KpCursor *body, KpGuestSample *sample, GError **error)
{
  guint32 flags, size;
  KpCursor snapshot;
  guint64 ip_gva, context;

  if (!kp_cursor_read_u32 (body, &flags, error) || !kp_cursor_read_u32 (body, &size, error) ||
      !kp_cursor_read_u64 (body, &ip_gva, error) || !kp_cursor_read_u64 (body, &context, error) ||
      !kp_cursor_read_slice (body, size, &snapshot, error))
    return FALSE;
  *sample = (KpGuestSample){ flags & 1, ip_gva,     size > 0 ? snapshot.data : NULL,
                             size,      flags >> 1, context };
  return TRUE;
}

static void
add_frame (GByteArray *body, const KpFrame *frame)
{
  /* Here, within the sandbox, since the guest has chosen the name. */
  g_autofree char *demangled =
      frame->kind == KP_FRAME_CODE && frame->name != NULL ? kp_demangle (frame->name) : NULL;

  kp_encode_varint (body, frame->kind);
  kp_encode_varint (body, frame->layer);
  kp_encode_string (body, demangled != NULL ? demangled : frame->name);
  kp_encode_string (body, frame->mapping.path);
  kp_encode_string (body, frame->mapping.build_id);
  kp_encode_string (body, frame->mapping.section);
  kp_encode_u32 (body, frame->mapping.boot);
  kp_encode_u64 (body, frame->offset);
  kp_encode_u64 (body, frame->function_offset);
}

static GByteArray *
encode_frames (const GArray *frames)
{
  GByteArray *body = g_byte_array_new ();

  for (guint i = 0; i < frames->len; i++)
    add_frame (body, &g_array_index (frames, KpFrame, i));
  return body;
}

void
kp_message_queue_stack (KpLink *link, const GArray *frames)
{
  g_autoptr (GByteArray) body = encode_frames (frames);

  kp_link_queue (link, KP_MESSAGE_STACK, body);
}

static gboolean
is_guest_frame (const KpFrame *frame)
{
  const char *build_id = frame->mapping.build_id;

  if (!kp_layer_is_guest (frame->layer) || (frame->kind != KP_FRAME_PROCESS && build_id != NULL &&
                                            !consists_of (build_id, G_CSET_DIGITS "abcdef")))
    return FALSE;

  switch (frame->kind) {
  case KP_FRAME_CODE:
  case KP_FRAME_GUEST:
  case KP_FRAME_LINK:
    return TRUE;
  case KP_FRAME_PROCESS:
  case KP_FRAME_EXIT:
  case KP_FRAME_FLOW:
    return frame->name != NULL;
  case KP_FRAME_CUT:
    return frame->name != NULL && kp_stack_end_explain (frame->name) != NULL;
  default:
    return FALSE;
  }
}

static gboolean
read_frame (KpCursor *body, KpFrame *frame, GError **error)
{
  guint64 kind, layer;

  if (!kp_cursor_read_varint (body, &kind, error) || !kp_cursor_read_varint (body, &layer, error) ||
      !kp_message_read_optional_text (body, &frame->name, error) ||
      !kp_message_read_optional_text (body, &frame->mapping.path, error) ||
      !kp_message_read_optional_text (body, &frame->mapping.build_id, error) ||
      !kp_message_read_optional_text (body, &frame->mapping.section, error) ||
      !kp_cursor_read_u32 (body, &frame->mapping.boot, error) ||
      !kp_cursor_read_u64 (body, &frame->offset, error) ||
      !kp_cursor_read_u64 (body, &frame->function_offset, error))
    return FALSE;

  frame->kind = (KpFrameKind) MIN (kind, KP_N_FRAME_KINDS);
  frame->layer = (KpLayer) MIN (layer, KP_N_LAYERS);
  return is_guest_frame (frame) || kp_cursor_fail (body, error, "a frame is not one of a guest's");
}

gboolean
kp_message_read_stack (KpCursor *body, GArray *frames, GError **error)
{
  g_array_set_size (frames, 0);
  if (body->size > KP_READER_MAX_STACK_SIZE)
    return kp_cursor_fail (body, error, "a stack takes over %zu bytes", KP_READER_MAX_STACK_SIZE);
  while (kp_cursor_remaining (body) > 0) {
    KpFrame frame = { 0 };

    if (frames->len == KP_READER_MAX_FRAMES)
      return kp_cursor_fail (body, error, "a stack has more than %d frames", KP_READER_MAX_FRAMES);
    if (!read_frame (body, &frame, error))
      return FALSE;
    if ((frame.kind == KP_FRAME_GUEST) != (frames->len == 0))
      return kp_cursor_fail (body, error, "a stack does not have [guest] at its root alone");
    g_array_append_val (frames, frame);
  }
  return TRUE;
}

void
kp_message_queue_name (KpLink *link, const KpFrame *function)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  add_frame (body, function);
  kp_link_queue (link, KP_MESSAGE_NAME, body);
}

gboolean
kp_message_read_name (KpCursor *body, KpFrame *function, GError **error)
{
  *function = (KpFrame){ 0 };
  if (!read_frame (body, function, error))
    return FALSE;
  return (function->kind == KP_FRAME_CODE && function->layer == KP_LAYER_GUEST_USER &&
          function->name != NULL && function->mapping.path != NULL &&
          function->function_offset <= function->offset) ||
         kp_cursor_fail (body, error, "a name is not of a function in a guest's program");
}

/* @stack: (nullable) */
static void
queue_struct (KpLink *link, KpMessageType type, const void *head, gsize size, GBytes *stack)
{
  g_autoptr (GByteArray) body = g_byte_array_append (g_byte_array_new (), head, size);

  if (stack != NULL)
    g_byte_array_append (body, g_bytes_get_data (stack, NULL), g_bytes_get_size (stack));
  kp_link_queue (link, type, body);
}

#define END_TEXT(text) ((text)[sizeof (text) - 1] = '\0')

void
kp_message_queue_disk (KpLink *link, const KpDiskReading *reading)
{
  queue_struct (link, KP_MESSAGE_DISK, reading,
                reading->is_idle ? offsetof (KpDiskReading, ops) : sizeof *reading, NULL);
}

gboolean
kp_message_read_disk (KpCursor *body, KpDiskReading *reading, GError **error)
{
  KpDiskAddress *address = &reading->address;

  *reading = (KpDiskReading){ 0 };
  if (!kp_cursor_read_copy (body, reading, offsetof (KpDiskReading, ops), error) ||
      (!reading->is_idle && !kp_cursor_read_copy (body, reading->ops, sizeof reading->ops, error)))
    return FALSE;
  END_TEXT (address->pci);
  END_TEXT (address->unit);
  return reading->index < KP_MAX_GUEST_DISKS ||
         kp_cursor_fail (body, error, "a disk's number is out of range");
}

void
kp_message_queue_net (KpLink *link, const KpNetReading *reading)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  g_byte_array_append (body, (const guint8 *) reading, offsetof (KpNetReading, nics));
  for (const KpNicReading *nic = reading->nics; nic < reading->nics + reading->n_nics; nic++)
    g_byte_array_append (body, (const guint8 *) nic,
                         offsetof (KpNicReading, queues) + nic->n_queues * sizeof *nic->queues);
  kp_link_queue (link, KP_MESSAGE_NET, body);
}

static gboolean
read_nic (KpCursor *body, KpNicReading *nic, GError **error)
{
  if (!kp_cursor_read_copy (body, nic, offsetof (KpNicReading, queues), error))
    return FALSE;
  if (nic->n_queues > KP_MAX_NIC_QUEUES)
    return kp_cursor_fail (body, error, "an interface has too many queues");
  END_TEXT (nic->name);
  END_TEXT (nic->driver);
  return kp_cursor_read_copy (body, nic->queues, nic->n_queues * sizeof *nic->queues, error);
}

gboolean
kp_message_read_net (KpCursor *body, KpNetReading *reading, GError **error)
{
  if (!kp_cursor_read_copy (body, reading, offsetof (KpNetReading, nics), error))
    return FALSE;
  if (reading->n_nics > KP_MAX_GUEST_NICS || reading->n_full_sockets > KP_MAX_FULL_SOCKETS)
    return kp_cursor_fail (body, error, "a reading of the network has too many rows");
  for (guint i = 0; i < reading->n_full_sockets; i++)
    END_TEXT (reading->full_sockets[i].name);
  for (guint i = 0; i < reading->n_nics; i++)
    if (!read_nic (body, &reading->nics[i], error))
      return FALSE;
  return TRUE;
}

void
kp_message_queue_survey (KpLink *link, const KpSurvey *survey)
{
  queue_struct (link, KP_MESSAGE_SURVEY, survey,
                offsetof (KpSurvey, cgroups) + survey->n_cgroups * sizeof *survey->cgroups, NULL);
}

gboolean
kp_message_read_survey (KpCursor *body, KpSurvey *survey, GError **error)
{
  if (!kp_cursor_read_copy (body, survey, offsetof (KpSurvey, cgroups), error))
    return FALSE;
  if (survey->n_tasks > KP_MAX_NOTED_TASKS || survey->n_cgroups > KP_MAX_TOLD_CGROUPS)
    return kp_cursor_fail (body, error, "a survey has too many rows");
  if (!kp_cursor_read_copy (body, survey->cgroups, survey->n_cgroups * sizeof *survey->cgroups,
                            error))
    return FALSE;
  for (guint i = 0; i < survey->n_tasks; i++)
    END_TEXT (survey->tasks[i].name);
  for (guint i = 0; i < survey->n_cgroups; i++)
    END_TEXT (survey->cgroups[i].path);
  return TRUE;
}

GBytes *
kp_message_encode_stack (const GArray *frames)
{
  return g_byte_array_free_to_bytes (encode_frames (frames));
}

void
kp_message_queue_wait (KpLink *link, const KpGuestWaitRow *wait, GBytes *stack)
{
  queue_struct (link, KP_MESSAGE_WAIT, wait, sizeof *wait, stack);
}

gboolean
kp_message_read_wait (KpCursor *body, KpGuestWaitRow *wait, GArray *frames, GError **error)
{
  return kp_cursor_read_copy (body, wait, sizeof *wait, error) &&
         kp_message_read_stack (body, frames, error);
}

void
kp_message_queue_task (KpLink *link, const KpTaskReading *task, GBytes *stack)
{
  queue_struct (link, KP_MESSAGE_TASK, task, sizeof *task, stack);
}

gboolean
kp_message_read_task (KpCursor *body, KpTaskReading *task, GArray *frames, GError **error)
{
  if (!kp_cursor_read_copy (body, task, sizeof *task, error))
    return FALSE;
  END_TEXT (task->name);
  END_TEXT (task->channel);
  END_TEXT (task->cgroup);
  if (task->state > 'z' || !g_ascii_isalpha (task->state))
    return kp_cursor_fail (body, error, "a task's state is no letter");
  return kp_message_read_stack (body, frames, error);
}

void
kp_message_queue_gap (KpLink *link, const KpGap *gap)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  kp_encode_string (body, gap->id);
  kp_encode_string (body, gap->summary);
  kp_encode_string (body, gap->remedy);
  kp_link_queue (link, KP_MESSAGE_GAP, body);
}

gboolean
kp_message_read_gap (KpCursor *body, KpGap *gap, GError **error)
{
  return read_key (body, &gap->id, error) && read_text (body, &gap->summary, error) &&
         read_text (body, &gap->remedy, error);
}

void
kp_message_queue_fact (KpLink *link, const char *key, const char *value)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();

  kp_encode_string (body, key);
  kp_encode_string (body, value);
  kp_link_queue (link, KP_MESSAGE_FACT, body);
}

gboolean
kp_message_read_fact (KpCursor *body, const char **key, const char **value, GError **error)
{
  return read_key (body, key, error) && read_text (body, value, error);
}

void
kp_message_queue_failure (KpLink *link, const GError *failure)
{
  g_autoptr (GByteArray) body = g_byte_array_new ();
  g_autofree char *message = g_strndup (failure->message, KP_READER_MAX_TEXT_LENGTH);

  kp_encode_u32 (body, failure->domain == KP_ERROR ? failure->code : KP_ERROR_FAILED);
  kp_encode_string (body, message);
  kp_link_queue (link, KP_MESSAGE_FAILED, body);
}

gboolean
kp_message_read_failure (KpCursor *body, GError **error)
{
  g_autofree char *escaped = NULL;
  const char *message;
  guint32 code;

  if (!kp_cursor_read_u32 (body, &code, error) || !read_text (body, &message, error))
    return FALSE;
  escaped = kp_text_escape (message, NULL);
  return kp_fail (error, code <= KP_ERROR_TIMEOUT ? code : KP_ERROR_FAILED, "%s", escaped);
}
