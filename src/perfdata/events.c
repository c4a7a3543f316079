#include "src/perfdata/events.h"

#include <string.h>

gboolean
kp_perf_event_is_clock (const KpPerfEvent *self)
{
  return self->attr.type == PERF_TYPE_SOFTWARE && (self->attr.config == PERF_COUNT_SW_CPU_CLOCK ||
                                                   self->attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

gboolean
kp_perf_event_is_off_cpu (const KpPerfEvent *self)
{
  return g_str_has_prefix (self->name, "offcpu-time");
}

gboolean
kp_perf_event_excludes (const KpPerfEvent *self, KpLayer layer)
{
  /* Only a CPU's own counters stop at the border between host and guest. */
  const gboolean is_hardware =
      self->attr.type != PERF_TYPE_SOFTWARE && self->attr.type != PERF_TYPE_TRACEPOINT;

  if (is_hardware &&
      (kp_layer_is_guest (layer) ? self->attr.exclude_guest : self->attr.exclude_host))
    return TRUE;
  if (!is_hardware && kp_layer_is_guest (layer))
    return self->attr.exclude_kernel;
  return kp_layer_is_kernel (layer) ? self->attr.exclude_kernel : self->attr.exclude_user;
}

/* A hybrid CPU has a counter for each kind of core, as in "cpu_core/cycles/" and
 * "cpu_atom/cycles/". */
static gboolean
differs_only_by_unit (const KpPerfEvent *self, const KpPerfEvent *other)
{
  const char *own_rest = strchr (self->name, '/'), *other_rest = strchr (other->name, '/');
  const guint64 difference = self->attr.config ^ other->attr.config;

  /* These kinds have the unit in the upper half of their number, whatever they are called. */
  if ((self->attr.type == PERF_TYPE_HARDWARE || self->attr.type == PERF_TYPE_HW_CACHE) &&
      self->attr.type == other->attr.type && g_str_equal (self->name, other->name))
    return difference != 0 && (difference & PERF_HW_EVENT_MASK) == 0;
  return own_rest != NULL && g_strcmp0 (own_rest, other_rest) == 0 &&
         !g_str_equal (self->name, other->name) && self->attr.type != PERF_TYPE_SOFTWARE &&
         self->attr.type != PERF_TYPE_TRACEPOINT;
}

static gboolean
counts_the_same (const KpPerfEvent *self, const KpPerfEvent *other)
{
  gboolean is_complement =
      self->attr.type == other->attr.type && self->attr.config == other->attr.config;

  for (KpLayer layer = 0; layer < KP_N_LAYERS && is_complement; layer++)
    is_complement = kp_perf_event_excludes (self, layer) || kp_perf_event_excludes (other, layer);
  return self == other || is_complement || differs_only_by_unit (self, other);
}

static gboolean
starts_with_word (const char *text, const char *word)
{
  return g_str_has_prefix (text, word) && strchr (":/,", text[strlen (word)]) != NULL;
}

static gboolean
is_called (const KpPerfEvent *event, const char *name)
{
  const char *after_unit = strchr (event->name, '/');

  return name == NULL || starts_with_word (event->name, name) ||
         (after_unit != NULL && starts_with_word (after_unit + 1, name));
}

gboolean
kp_perf_event_adds_to (const KpPerfEvent *self, const KpPerfEvent *other, const char *name)
{
  return counts_the_same (self, other) && is_called (other, name);
}

char *
kp_perf_event_get_bare_name (const KpPerfEvent *self)
{
  const char *unit_end = strchr (self->name, '/');
  const char *start = unit_end != NULL ? unit_end + 1 : self->name;

  return g_strndup (start, strcspn (start, ":/"));
}

static guint
rate (const KpPerfEvent *event, const char *name, const guint64 *n_samples)
{
  const gboolean is_dummy =
      event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_DUMMY;

  if (!is_called (event, name))
    return 0;
  if (kp_perf_event_is_off_cpu (event))
    return 1;
  if (g_strcmp0 (event->name, name) == 0)
    return 4;
  return (n_samples != NULL ? n_samples[event->index] > 0 : !is_dummy) ? 3 : 2;
}

const KpPerfEvent *
kp_perf_events_choose (const KpPerfHeader *header, const char *name, const guint64 *n_samples)
{
  const GPtrArray *events = kp_perf_header_get_events (header);
  const KpPerfEvent *best = NULL;
  guint best_rating = 0;

  for (guint i = 0; i < events->len; i++) {
    const guint rating = rate (events->pdata[i], name, n_samples);

    if (rating > best_rating)
      best = events->pdata[i];
    best_rating = MAX (best_rating, rating);
  }
  return best;
}

gboolean
kp_perf_event_name_fits (const char *event_name, const char *name)
{
  return is_called (&(KpPerfEvent){ .name = (char *) event_name }, name);
}
