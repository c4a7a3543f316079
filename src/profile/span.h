/* A stretch of a recording, which takes in its start but not its end. */
#pragma once

#include <glib.h>

typedef struct {
  guint64 from_ns;
  guint64 to_ns;
} KpSpan;

static inline guint64
kp_span_length (KpSpan self)
{
  return self.to_ns - self.from_ns;
}

/* Returns: the least span that holds both. */
static inline KpSpan
kp_span_unite (KpSpan self, KpSpan other)
{
  return (KpSpan){ MIN (self.from_ns, other.from_ns), MAX (self.to_ns, other.to_ns) };
}

/* Returns: the part of @self that lies within @limit, which may have no length. */
static inline KpSpan
kp_span_clip (KpSpan self, KpSpan limit)
{
  const guint64 from_ns = MAX (self.from_ns, limit.from_ns);
  const guint64 to_ns = MIN (self.to_ns, limit.to_ns);

  return (KpSpan){ from_ns, MAX (from_ns, to_ns) };
}
