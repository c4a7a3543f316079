#include "kvm/probe/notices.h"

#include "src/base/error.h"
#include "src/base/text.h"

#define MAX_KEYS 64

/* A notice may change a few times at once, as when one origin of symbols gives way to another. */
#define FREE_CHANGES 4
#define REFRESH_US (10 * G_TIME_SPAN_SECOND)
#define APPEARANCE_US G_TIME_SPAN_SECOND

typedef struct {
  char *text; /* A fact's value or a gap's summary; NULL if nothing is said. */
  char *remedy;
} Words;

typedef struct {
  char *key;
  gboolean is_gap;
  Words said[KP_N_SPEAKERS];
  Words passed;
  guint n_passed;
  gint64 passed_us;
} Notice;

struct _KpNotices {
  KpGuestCallbacks callbacks;
  gpointer data;
  GPtrArray *all;
  guint n_reader_keys;
};

static void
set_words (Words *words, const char *text, const char *remedy)
{
  g_free (words->text);
  g_free (words->remedy);
  *words = (Words){ g_strdup (text), g_strdup (remedy) };
}

static void
notice_free (gpointer data)
{
  Notice *notice = data;

  for (guint i = 0; i < KP_N_SPEAKERS; i++)
    set_words (&notice->said[i], NULL, NULL);
  set_words (&notice->passed, NULL, NULL);
  g_free (notice->key);
  g_free (notice);
}

KpNotices *
kp_notices_new (const KpGuestCallbacks *callbacks, gpointer data)
{
  KpNotices *self = g_new (KpNotices, 1);

  *self = (KpNotices){ *callbacks, data, g_ptr_array_new_with_free_func (notice_free) };
  return self;
}

void
kp_notices_free (KpNotices *self)
{
  if (self == NULL)
    return;
  g_ptr_array_unref (self->all);
  g_free (self);
}

static Notice *
find (const KpNotices *self, gboolean is_gap, const char *key)
{
  for (guint i = 0; i < self->all->len; i++) {
    Notice *notice = g_ptr_array_index (self->all, i);

    if (notice->is_gap == is_gap && g_str_equal (notice->key, key))
      return notice;
  }
  return NULL;
}

static Words
get_current (const Notice *notice)
{
  for (guint i = KP_N_SPEAKERS; i-- > 0;)
    if (notice->said[i].text != NULL)
      return notice->said[i];
  return (Words){ "", "" };
}

/* Returns: whether it is held back. */
static gboolean
pass_on (const KpNotices *self, Notice *notice, gint64 now_us)
{
  const Words words = get_current (notice);
  const gboolean comes_or_goes = words.text[0] == '\0' || notice->passed.text[0] == '\0';
  g_autofree char *text = NULL;
  g_autofree char *remedy = NULL;

  if (g_str_equal (words.text, notice->passed.text) &&
      g_str_equal (words.remedy, notice->passed.remedy))
    return FALSE;
  if (notice->n_passed >= FREE_CHANGES &&
      now_us < notice->passed_us + (comes_or_goes ? APPEARANCE_US : REFRESH_US))
    return TRUE;

  set_words (&notice->passed, words.text, words.remedy);
  notice->n_passed = MIN (notice->n_passed + 1, FREE_CHANGES);
  notice->passed_us = g_get_monotonic_time ();
  text = kp_text_escape (words.text, NULL);
  remedy = kp_text_escape (words.remedy, NULL);
  if (notice->is_gap)
    self->callbacks.gap (self->data, &(KpGap){ notice->key, text, remedy });
  else
    self->callbacks.fact (self->data, notice->key, text);
  return FALSE;
}

static gboolean
set (KpNotices *self, KpSpeaker speaker, gboolean is_gap, const KpGap *given, GError **error)
{
  Notice *notice = find (self, is_gap, given->id);

  if (notice == NULL) {
    if (speaker == KP_FROM_READER && ++self->n_reader_keys > MAX_KEYS)
      return kp_fail (error, KP_ERROR_LIMIT, "it sent more than %d facts and gaps", MAX_KEYS);
    notice = g_new (Notice, 1);
    *notice = (Notice){ g_strdup (given->id), is_gap };
    set_words (&notice->passed, "", "");
    g_ptr_array_add (self->all, notice);
  }
  set_words (&notice->said[speaker], given->summary, given->remedy);
  pass_on (self, notice, g_get_monotonic_time ());
  return TRUE;
}

gboolean
kp_notices_set_fact (KpNotices *self, KpSpeaker speaker, const char *key, const char *value,
                     GError **error)
{
  return set (self, speaker, FALSE, &(KpGap){ key, value, "" }, error);
}

gboolean
kp_notices_set_gap (KpNotices *self, KpSpeaker speaker, const KpGap *gap, GError **error)
{
  return set (self, speaker, TRUE, gap, error);
}

void
kp_notices_yield_gap (KpNotices *self, const char *id)
{
  if (find (self, TRUE, id) != NULL)
    set (self, KP_FROM_PROBE, TRUE, &(KpGap){ id }, NULL);
}

gboolean
kp_notices_has_fact (const KpNotices *self, const char *key)
{
  return find (self, FALSE, key) != NULL;
}

gboolean
kp_notices_flush (KpNotices *self, gint64 now_us)
{
  gboolean holds_any = FALSE;

  for (guint i = 0; i < self->all->len; i++)
    holds_any |= pass_on (self, g_ptr_array_index (self->all, i), now_us);
  return holds_any;
}
