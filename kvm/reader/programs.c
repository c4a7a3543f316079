#include "kvm/reader/programs.h"

#include <string.h>

#include "kvm/reader/agent.h"
#include "kvm/reader/ask.h"
#include "src/base/compare.h"
#include "src/base/encode.h"
#include "src/base/fd.h"
#include "src/base/io.h"
#include "src/base/tree.h"
#include "src/symbols/build-id.h"

#define ANSWER_MS 3000
#define PAUSE_AFTER_FAILURE_MS 3000
#define REST_AFTER_MS 1000
#define FREE_WAIT_US (5 * G_TIME_SPAN_SECOND)
#define WAIT_SHARE_DIVISOR 4
#define MAX_ANSWER_SIZE 16384

/* Libraries are unloaded and numbers are used again, so nothing is believed for ever. */
#define MAX_AGE_MS 60000
#define MAX_PLACES 16384

/* A function in one process or, with no path, a page that the agent knows nothing of. */
typedef struct {
  guint32 pid;
  guint64 start_gva;
  guint64 size;
  char process[KP_COMM_SIZE];
  KpFrame frame; /* At the function's start. */
} Place;

struct _KpPrograms {
  KpLink *link;
  KpResource channel;
  int fd;
  GTree *places;
  GStringChunk *strings;
  gint64 started_us;
  gint64 waited_us;
  gint64 next_try_us;
  gint64 rest_us;
  gint64 expiry_us;
  guint64 *n_unanswered;
};

static int
compare_places (gconstpointer left, gconstpointer right, gpointer unused)
{
  const Place *a = left, *b = right;
  const int order = kp_compare_falling (b->pid, a->pid);

  if (order != 0 || !g_str_equal (a->process, b->process))
    return order != 0 ? order : strcmp (a->process, b->process);
  return kp_compare_falling (b->start_gva, a->start_gva);
}

KpPrograms *
kp_programs_new (KpLink *link, KpResource channel, guint64 *n_unanswered)
{
  KpPrograms *self = g_new (KpPrograms, 1);

  *self = (KpPrograms){ link,
                        channel,
                        -1,
                        g_tree_new_full (compare_places, NULL, g_free, NULL),
                        g_string_chunk_new (4096),
                        g_get_monotonic_time (),
                        .n_unanswered = n_unanswered };
  return self;
}

void
kp_programs_free (KpPrograms *self)
{
  if (self == NULL)
    return;
  kp_clear_fd (&self->fd);
  g_tree_unref (self->places);
  g_string_chunk_free (self->strings);
  g_free (self);
}

void
kp_programs_rest (KpPrograms *self)
{
  if (self->fd >= 0 && g_get_monotonic_time () >= self->rest_us)
    kp_clear_fd (&self->fd);
}

static const Place *
find_place (const KpPrograms *self, const Place *wanted)
{
  GTreeNode *next = g_tree_upper_bound (self->places, wanted);
  GTreeNode *node = next != NULL ? g_tree_node_previous (next) : g_tree_node_last (self->places);
  const Place *place = node != NULL ? g_tree_node_key (node) : NULL;

  return place != NULL && place->pid == wanted->pid &&
                 g_str_equal (place->process, wanted->process) &&
                 wanted->start_gva - place->start_gva < place->size
             ? place
             : NULL;
}

/* @place: starts at the address that was asked for. */
static gboolean
read_place (KpCursor answer, Place *place)
{
  KpFrame *frame = &place->frame;
  guint64 address;

  if (!kp_message_read_optional_text (&answer, &frame->mapping.path, NULL))
    return FALSE;
  if (frame->mapping.path == NULL) {
    place->start_gva -= place->start_gva % KP_PAGE_SIZE;
    place->size = KP_PAGE_SIZE;
    return TRUE;
  }
  if (!kp_message_read_optional_text (&answer, &frame->mapping.build_id, NULL) ||
      !kp_message_read_optional_text (&answer, &frame->name, NULL) ||
      !kp_cursor_read_u64 (&answer, &address, NULL) ||
      !kp_cursor_read_u64 (&answer, &frame->function_offset, NULL) ||
      !kp_cursor_read_u64 (&answer, &place->size, NULL))
    return FALSE;
  place->start_gva -= address - frame->function_offset;
  return address - frame->function_offset < place->size &&
         (frame->mapping.build_id == NULL || kp_build_id_is_valid (frame->mapping.build_id));
}

static void
connect_to_agent (KpPrograms *self)
{
  kp_autofd int fd = kp_ask_to_open (self->link, self->channel, ANSWER_MS, NULL);
  g_autoptr (GBytes) hello = fd >= 0 ? kp_agent_greet (fd, ANSWER_MS, NULL) : NULL;

  if (hello != NULL)
    self->fd = kp_steal_fd (&fd);
}

static GBytes *
ask (KpPrograms *self, const Place *wanted)
{
  const KpAgentLimits limits = { ANSWER_MS, kp_deadline_after (ANSWER_MS), MAX_ANSWER_SIZE };
  g_autoptr (GByteArray) question = g_byte_array_new ();

  kp_encode_u32 (question, wanted->pid);
  kp_encode_string (question, wanted->process);
  kp_encode_u64 (question, wanted->start_gva);
  return self->fd >= 0 ? kp_agent_request (self->fd, KP_REQUEST_LOCATE, question, &limits, NULL)
                       : NULL;
}

static const Place *
learn_place (KpPrograms *self, Place place)
{
  const gint64 now_us = g_get_monotonic_time ();
  g_autoptr (GBytes) answer = NULL;
  Place *kept;

  if (now_us < self->next_try_us ||
      self->waited_us > FREE_WAIT_US + (now_us - self->started_us) / WAIT_SHARE_DIVISOR)
    return NULL;
  if (self->fd < 0)
    connect_to_agent (self);
  answer = ask (self, &place);
  self->waited_us += g_get_monotonic_time () - now_us;
  self->rest_us = kp_deadline_after (REST_AFTER_MS);
  if (answer == NULL || !read_place (kp_cursor_for_bytes (answer), &place)) {
    self->next_try_us = kp_deadline_after (PAUSE_AFTER_FAILURE_MS);
    kp_clear_fd (&self->fd);
    return NULL;
  }
  kp_frame_keep_strings (&place.frame, self->strings);
  kept = g_memdup2 (&place, sizeof place);
  g_tree_replace (self->places, kept, NULL);
  return kept;
}

KpFrame
kp_programs_locate (KpPrograms *self, const KpSnapshotTask *task, guint64 gva)
{
  Place wanted = { .pid = task->pid, .start_gva = gva, .frame.layer = KP_LAYER_GUEST_USER };
  const Place *place;
  KpFrame frame;

  if (g_get_monotonic_time () >= self->expiry_us || g_tree_nnodes (self->places) >= MAX_PLACES) {
    kp_tree_remove_all (self->places);
    g_string_chunk_clear (self->strings);
    self->expiry_us = kp_deadline_after (MAX_AGE_MS);
  }
  g_strlcpy (wanted.process, task->comm, sizeof wanted.process);
  place = find_place (self, &wanted);
  if (place == NULL)
    place = learn_place (self, wanted);
  *self->n_unanswered += place == NULL;
  if (place == NULL || place->frame.mapping.path == NULL)
    return wanted.frame;
  frame = place->frame;
  frame.offset = frame.function_offset + (gva - place->start_gva);
  return frame;
}
