#include "kvm/reader/agent/program-names.h"

#include <string.h>

#include "src/base/compare.h"
#include "src/base/encode.h"
#include "src/base/io.h"

#define BATCH_SIZE 64
#define BATCH_PAUSE_MS 250
#define MAX_ANSWER_SIZE ((gsize) BATCH_SIZE * 3 * KP_READER_MAX_TEXT_LENGTH)
#define MAX_WAITING 1024
#define MAX_UNTOLD 256

#define MAX_TRIES 8              /* For one function, whose processes may all be brief. */
#define MAX_NAMELESS_IN_A_ROW 32 /* For one file, which is then taken to be stripped. */

/* In bytes. Beyond it, all is forgotten and learnt again. */
#define MAX_COST ((gsize) 16 * 1024 * 1024)
#define ENTRY_COST 160

typedef struct {
  KpMapping mapping;     /* It owns its path and build ID. */
  GTree *functions;      /* Function, by its start. */
  GHashTable *questions; /* Question, by the start that the reader inferred. */
  guint n_nameless;
} File;

typedef struct {
  guint64 start;
  guint64 size;
  const File *file;
  char name[];
} Function;

typedef struct {
  guint64 function_offset;
  File *file;
  KpSnapshotTask task; /* In which @offset of the file is at @gva. */
  guint64 gva;
  guint64 offset;
  guint n_tries;
  gboolean is_waiting;
  gboolean is_asked;
  gboolean has_missed; /* The agent didn't find the file there. */
} Question;

/* What the agent says of an address. With no path, it knows nothing. */
typedef struct {
  const char *path, *build_id, *name;
  guint64 offset, start, size;
} Place;

struct _KpProgramNames {
  KpAgent *agent;
  KpLink *link;
  GHashTable *files; /* By their mappings. */
  File *last_file;   /* (nullable): the next frame is mostly in it too. */
  gsize cost;
  GQueue waiting; /* Of Question, as is the next. */
  GQueue asked;
  GQueue untold; /* Of Function. */
  guint n_refused;
  gint64 asked_us;
};

static void
file_free (gpointer data)
{
  File *file = data;

  g_hash_table_unref (file->questions);
  g_tree_unref (file->functions);
  g_free ((char *) file->mapping.build_id);
  g_free ((char *) file->mapping.path);
  g_free (file);
}

static guint
hash_mapping (gconstpointer key)
{
  const KpMapping *mapping = key;

  return g_str_hash (mapping->path) + mapping->serial;
}

static gboolean
mappings_equal (gconstpointer left, gconstpointer right)
{
  const KpMapping *a = left, *b = right;

  return a->serial == b->serial && g_str_equal (a->path, b->path) &&
         g_strcmp0 (a->build_id, b->build_id) == 0;
}

KpProgramNames *
kp_program_names_new (KpAgent *agent, KpLink *link)
{
  KpProgramNames *self = g_new (KpProgramNames, 1);

  *self = (KpProgramNames){ agent, link,
                            g_hash_table_new_full (hash_mapping, mappings_equal, NULL, file_free) };
  return self;
}

void
kp_program_names_free (KpProgramNames *self)
{
  if (self == NULL)
    return;
  kp_agent_cancel (self->agent, self);
  g_queue_clear (&self->waiting);
  g_queue_clear (&self->asked);
  g_queue_clear (&self->untold);
  g_hash_table_unref (self->files);
  g_free (self);
}

static const Function *
find_function (const File *file, guint64 offset)
{
  GTreeNode *next = g_tree_upper_bound (file->functions, &offset);
  GTreeNode *node = next != NULL ? g_tree_node_previous (next) : g_tree_node_last (file->functions);
  const Function *function = node != NULL ? g_tree_node_value (node) : NULL;

  return function != NULL && offset - function->start < function->size ? function : NULL;
}

static File *
add_file (KpProgramNames *self, const KpMapping *mapping)
{
  File *file = g_new (File, 1);

  *file =
      (File){ { g_strdup (mapping->path), g_strdup (mapping->build_id), .serial = mapping->serial },
              g_tree_new_full (kp_compare_u64_keys, NULL, NULL, g_free),
              g_hash_table_new_full (g_int64_hash, g_int64_equal, NULL, g_free) };
  g_hash_table_insert (self->files, &file->mapping, file);
  self->cost += 4 * ENTRY_COST + strlen (mapping->path);
  return file;
}

static Question *
add_question (KpProgramNames *self, File *file, guint64 function_offset)
{
  Question *question = g_new (Question, 1);

  *question = (Question){ function_offset, file };
  g_hash_table_insert (file->questions, &question->function_offset, question);
  self->cost += ENTRY_COST;
  return question;
}

static gboolean
is_worth_asking (const Question *question, const KpSnapshotTask *task)
{
  return !question->is_asked && question->n_tries < MAX_TRIES &&
         question->file->n_nameless < MAX_NAMELESS_IN_A_ROW &&
         !(question->has_missed && question->task.pid == task->pid &&
           strncmp (question->task.comm, task->comm, sizeof task->comm) == 0);
}

/* @file: (nullable) */
static void
note_question (KpProgramNames *self, File *file, const KpSnapshotTask *task, guint64 gva,
               const KpFrame *frame)
{
  const gboolean has_room = self->waiting.length < MAX_WAITING && self->cost < MAX_COST;
  Question *question =
      file != NULL ? g_hash_table_lookup (file->questions, &frame->function_offset) : NULL;

  if (question == NULL && has_room && (file == NULL || file->n_nameless < MAX_NAMELESS_IN_A_ROW))
    question = add_question (self, file != NULL ? file : add_file (self, &frame->mapping),
                             frame->function_offset);
  if (question == NULL || !is_worth_asking (question, task) || !(question->is_waiting || has_room))
    return;
  if (!question->is_waiting)
    g_queue_push_tail (&self->waiting, question);
  question->task = *task;
  question->task.comm[sizeof task->comm - 1] = '\0';
  question->gva = gva;
  question->offset = frame->offset;
  question->is_waiting = TRUE;
  question->has_missed = FALSE;
}

void
kp_program_names_apply (KpProgramNames *self, const KpSnapshotTask *task, guint64 gva,
                        KpFrame *frame)
{
  const KpMapping *mapping = &frame->mapping;
  const Function *function;
  File *file;

  /* With a section, offsets are not the file's own addresses. */
  if (!kp_agent_has_channel (self->agent) || mapping->path == NULL || mapping->section != NULL)
    return;
  if (self->last_file == NULL || !mappings_equal (&self->last_file->mapping, mapping))
    self->last_file = g_hash_table_lookup (self->files, mapping);
  file = self->last_file;
  function = file != NULL ? find_function (file, frame->offset) : NULL;
  if (function != NULL) {
    frame->name = function->name;
    frame->function_offset = function->start;
  } else if (task != NULL && task->pid != 0) {
    note_question (self, file, task, gva, frame);
  }
}

static gboolean
read_place (KpCursor *answer, Place *place)
{
  *place = (Place){ 0 };
  if (!kp_message_read_optional_text (answer, &place->path, NULL))
    return FALSE;
  return place->path == NULL || (kp_message_read_optional_text (answer, &place->build_id, NULL) &&
                                 kp_message_read_optional_text (answer, &place->name, NULL) &&
                                 kp_cursor_read_u64 (answer, &place->offset, NULL) &&
                                 kp_cursor_read_u64 (answer, &place->start, NULL) &&
                                 kp_cursor_read_u64 (answer, &place->size, NULL));
}

/* By the time of the answer, the process may have gone, or have mapped something else there. */
static gboolean
fits (const Place *place, const Question *question)
{
  const KpMapping *file = &question->file->mapping;

  return (file->build_id != NULL ? g_strcmp0 (place->build_id, file->build_id)
                                 : g_strcmp0 (place->path, file->path)) == 0 &&
         place->offset == question->offset && place->start <= place->offset &&
         place->offset - place->start < place->size && place->size <= G_MAXUINT64 - place->start;
}

static void
add_function (KpProgramNames *self, File *file, const Place *place)
{
  const gsize name_size = strlen (place->name) + 1;
  Function *function;

  if (g_tree_lookup (file->functions, &place->start) != NULL)
    return;
  function = g_malloc (sizeof *function + name_size);
  *function = (Function){ place->start, place->size, file };
  memcpy (function->name, place->name, name_size);
  g_tree_insert (file->functions, &function->start, function);
  g_queue_push_tail (&self->untold, function);
  self->cost += ENTRY_COST + name_size;
}

static void
learn (KpProgramNames *self, Question *question, const Place *place)
{
  if (!fits (place, question)) {
    question->has_missed = TRUE;
  } else if (place->name == NULL) {
    question->n_tries = MAX_TRIES;
    question->file->n_nameless++;
  } else {
    question->file->n_nameless = 0;
    add_function (self, question->file, place);
  }
}

static void
take_answer (gpointer data, GBytes *answer, const GError *failure)
{
  KpProgramNames *self = data;
  KpCursor cursor = answer != NULL ? kp_cursor_for_bytes (answer) : kp_cursor (NULL, 0);
  gboolean is_sound = answer != NULL;
  Question *question;

  while ((question = g_queue_pop_head (&self->asked)) != NULL) {
    Place place;

    question->is_asked = FALSE;
    is_sound = is_sound && read_place (&cursor, &place);
    if (is_sound) {
      learn (self, question, &place);
    } else {
      question->n_tries = MAX_TRIES;
      self->n_refused++;
    }
  }
}

static GBytes *
make_batch (KpProgramNames *self)
{
  GByteArray *batch = g_byte_array_new ();

  while (self->asked.length < BATCH_SIZE && self->waiting.length > 0) {
    Question *question = g_queue_pop_head (&self->waiting);

    question->is_waiting = FALSE;
    if (question->file->n_nameless >= MAX_NAMELESS_IN_A_ROW ||
        find_function (question->file, question->offset) != NULL)
      continue;
    question->is_asked = TRUE;
    question->n_tries++;
    g_queue_push_tail (&self->asked, question);
    kp_encode_u32 (batch, question->task.pid);
    kp_encode_string (batch, question->task.comm);
    kp_encode_u64 (batch, question->gva);
  }
  return g_byte_array_free_to_bytes (batch);
}

void
kp_program_names_ask (KpProgramNames *self, gboolean is_ending)
{
  g_autoptr (GBytes) batch = NULL;

  if (self->asked.length > 0)
    return;
  if (self->cost >= MAX_COST && self->waiting.length == 0 && self->untold.length == 0) {
    g_hash_table_remove_all (self->files);
    self->last_file = NULL;
    self->cost = 0;
  }
  if (self->waiting.length == 0 ||
      (!is_ending &&
       (self->untold.length >= MAX_UNTOLD || kp_deadline_after (-BATCH_PAUSE_MS) < self->asked_us)))
    return;
  batch = make_batch (self);
  self->asked_us = g_get_monotonic_time ();
  if (self->asked.length > 0)
    kp_agent_ask (self->agent, &(KpAgentRequest){ KP_REQUEST_LOCATE, MAX_ANSWER_SIZE, batch },
                  take_answer, self);
}

void
kp_program_names_tell (KpProgramNames *self, guint max_count)
{
  for (guint i = 0; i < max_count && self->untold.length > 0; i++) {
    const Function *function = g_queue_pop_head (&self->untold);

    kp_message_queue_name (self->link, &(KpFrame){ .layer = KP_LAYER_GUEST_USER,
                                                   .name = function->name,
                                                   .mapping = function->file->mapping,
                                                   .offset = function->start + function->size - 1,
                                                   .function_offset = function->start });
  }
}

gboolean
kp_program_names_is_owed (const KpProgramNames *self)
{
  return self->asked.length > 0;
}

guint
kp_program_names_count_unanswered (const KpProgramNames *self, int grace_ms)
{
  const gboolean is_overdue =
      self->asked.length > 0 && kp_deadline_after (-grace_ms) >= self->asked_us;

  return self->n_refused + (is_overdue ? self->asked.length + self->waiting.length : 0);
}
