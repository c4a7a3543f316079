#include "kvm/reader/qemu-ga.h"

#include <string.h>

#include "kvm/reader/agent/call.h"
#include "src/base/error.h"
#include "src/base/io.h"
#include "src/base/json-input.h"

#define MAX_REPLY_SIZE (2 * KP_QEMU_GA_READ_SIZE)
#define MAX_REASON_LENGTH 200

#define MAX_JSON_DEPTH 32 /* Replies are two levels deep. */

/* Not valid in JSON: it resets the agent's parser, and precedes its reply to a sync. */
#define SENTINEL "\xff"

/* Returns: (transfer none) (nullable): @object's member @name, if it has one and that is a @type.
 */
static json_object *
get_member (json_object *object, const char *name, json_type type)
{
  json_object *member = json_object_object_get (object, name);

  return json_object_is_type (member, type) ? member : NULL;
}

static gboolean
fail_malformed (GError **error)
{
  return kp_fail (error, KP_ERROR_MALFORMED, "its reply makes no sense");
}

/* A refusal comes as a reply on the socket, but as an error from libvirt. */
static void
fail_refused (const char *reason, KpErrorCode code, GError **error)
{
  if (strstr (reason, "has been disabled") != NULL || strstr (reason, "not allowed") != NULL)
    kp_fail (error, KP_ERROR_UNSUPPORTED, "its file commands are blocked");
  else
    kp_fail (error, code, "%.*s", MAX_REASON_LENGTH, reason);
}

static json_object *
parse_json (GBytes *bytes)
{
  gsize size;
  const char *text = g_bytes_get_data (bytes, &size);

  return size <= MAX_REPLY_SIZE ? kp_json_parse_object (text, (int) size, MAX_JSON_DEPTH) : NULL;
}

/* Returns: (transfer full): the reply, whose "return" is a @type. */
static json_object *
call (KpQemuGaRun run, gpointer data, KpQemuGaVerb verb, guint64 argument, json_type type,
      GError **error)
{
  g_autoptr (GError) failure = NULL;
  g_autoptr (GBytes) bytes = run (data, verb, argument, &failure);
  g_autoptr (json_object) reply = bytes != NULL ? parse_json (bytes) : NULL;
  json_object *reason =
      get_member (get_member (reply, "error", json_type_object), "desc", json_type_string);

  if (failure != NULL)
    fail_refused (failure->message, failure->code, error);
  else if (reason != NULL)
    fail_refused (json_object_get_string (reason), KP_ERROR_FAILED, error);
  else if (get_member (reply, "return", type) == NULL)
    fail_malformed (error);
  else
    return g_steal_pointer (&reply);
  return NULL;
}

static gboolean
read_to_end (KpQemuGaRun run, gpointer data, guint64 handle, const KpQemuGaLimits *limits,
             GByteArray *contents, GError **error)
{
  while (g_get_monotonic_time () < limits->deadline_us) {
    g_autoptr (json_object) reply =
        call (run, data, KP_QEMU_GA_READ, handle, json_type_object, error);
    json_object *result = get_member (reply, "return", json_type_object);
    json_object *base64 = get_member (result, "buf-b64", json_type_string);
    json_object *at_end = get_member (result, "eof", json_type_boolean);
    g_autofree guint8 *part = NULL;
    gsize size = 0;

    if (reply == NULL)
      return FALSE;
    if (at_end == NULL)
      return fail_malformed (error);
    if (base64 != NULL)
      part = g_base64_decode (json_object_get_string (base64), &size);
    if (size > limits->max_size - contents->len)
      return kp_fail (error, KP_ERROR_LIMIT, "its answer passes the limit of %zu KiB",
                      limits->max_size / 1024);

    g_byte_array_append (contents, part, size);
    if (size == 0 || json_object_get_boolean (at_end))
      return TRUE;
  }
  return kp_fail (error, KP_ERROR_TIMEOUT, "no answer came in time");
}

GBytes *
kp_qemu_ga_read_file (KpQemuGaRun run, gpointer data, KpQemuGaFile file,
                      const KpQemuGaLimits *limits, GError **error)
{
  g_autoptr (json_object) opened = call (run, data, KP_QEMU_GA_OPEN, file, json_type_int, error);
  g_autoptr (GByteArray) contents = g_byte_array_new ();
  gboolean is_read;
  guint64 handle;

  if (opened == NULL)
    return NULL;
  handle = json_object_get_int64 (get_member (opened, "return", json_type_int));
  is_read = read_to_end (run, data, handle, limits, contents, error);

  /* A handle outlives the connection, so it is closed whatever happened. */
  g_bytes_unref (run (data, KP_QEMU_GA_CLOSE, handle, NULL));
  return is_read ? g_byte_array_free_to_bytes (g_steal_pointer (&contents)) : NULL;
}

/* Reads until the input ends a line. Returns: (transfer full): what follows its last sentinel. */
static GBytes *
read_reply (int fd, gint64 deadline_us, GError **error)
{
  g_autoptr (GByteArray) reply = g_byte_array_new ();
  guint8 buffer[16384];
  gsize size;

  do {
    const guint8 *sentinel, *start = buffer;

    size = kp_io_read_some (fd, buffer, sizeof buffer, deadline_us, error);
    if (size == 0)
      return NULL;
    sentinel = memrchr (buffer, SENTINEL[0], size);
    if (sentinel != NULL) {
      g_byte_array_set_size (reply, 0);
      start = sentinel + 1;
    }
    /* The excess is dropped, and the reply then refused as too long. */
    if (reply->len <= MAX_REPLY_SIZE)
      g_byte_array_append (reply, start, buffer + size - start);
  } while (buffer[size - 1] != '\n');
  return g_byte_array_free_to_bytes (g_steal_pointer (&reply));
}

gboolean
kp_qemu_ga_socket_sync (const KpQemuGaSocket *self, GError **error)
{
  const gint64 deadline_us = kp_deadline_after (self->timeout_ms);
  const gint64 tag = (gint64) kp_agent_new_tag ();
  g_autofree char *request = g_strdup_printf (
      SENTINEL KP_QEMU_GA_COMMAND ("guest-sync-delimited", "\"id\":%" G_GINT64_FORMAT) "\n", tag);

  if (!kp_io_write_all (self->fd, request, strlen (request), deadline_us, error))
    return FALSE;

  for (;;) {
    g_autoptr (GBytes) bytes = read_reply (self->fd, deadline_us, error);
    g_autoptr (json_object) reply = bytes != NULL ? parse_json (bytes) : NULL;
    json_object *echo = get_member (reply, "return", json_type_int);

    if (bytes == NULL)
      return FALSE;
    if (echo != NULL && json_object_get_int64 (echo) == tag)
      return TRUE;
  }
}

GBytes *
kp_qemu_ga_socket_run (gpointer data, KpQemuGaVerb verb, guint64 argument, GError **error)
{
  const KpQemuGaSocket *self = data;
  const gint64 deadline_us = kp_deadline_after (self->timeout_ms);
  g_autofree char *command = kp_qemu_ga_format (verb, argument);

  if (!kp_io_write_all (self->fd, command, strlen (command), deadline_us, error))
    return NULL;
  return read_reply (self->fd, deadline_us, error);
}
