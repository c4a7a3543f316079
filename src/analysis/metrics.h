/* A profile boiled down to named rates, shares and latencies, which don't depend on its length,
 * its addresses or its thread ids. */
#pragma once

#include "src/analysis/selection.h"

typedef enum {
  KP_TOPIC_BUDGET,
  KP_TOPIC_EXITS,
  KP_TOPIC_DISKS,
  KP_TOPIC_NICS,
  KP_TOPIC_FUNCTIONS,
  KP_N_TOPICS,
} KpTopic;

typedef enum {
  KP_UNIT_NS_PER_S, /* In the budget, of the threads' own wall time; elsewhere, of the range. */
  KP_UNIT_PER_S,
  KP_UNIT_BYTES_PER_S,
  KP_UNIT_NS, /* A mean, which has no value where nothing happened. */
} KpUnit;

typedef struct {
  KpTopic topic;
  char *label;         /* A thread, an exit reason, a disk's operation or a function. */
  const char *measure; /* Such as "run-queue" or "latency". */
  KpUnit unit;
  double value;
  double grain;       /* What one more event would add to it; 0 if it is no count of events. */
  gboolean is_total;  /* It is known only for the whole recording. */
  guint64 n_events;   /* That it rests on, for a disk. */
  double loss_factor; /* Turns it into lost nanoseconds for each second; 0 if it is no loss. */
} KpMetric;

/* The measures of a disk as a whole, whose label is its name. */
#define KP_MEASURE_RATE "rate"
#define KP_MEASURE_THROUGHPUT "throughput"
#define KP_MEASURE_LATENCY "latency"
#define KP_MEASURE_CPU "cpu-per-request"

#define KP_MEASURE_TIME "time" /* Of an exit reason. */

/* Returns: whether @selection's recording measured @topic at all. */
gboolean kp_metrics_cover (const KpSelection *selection, KpTopic topic, KpEventKind view);

/* @scale: as in KpShortfall. Returns: what turns a weight of @view into KP_UNIT_NS_PER_S. */
double kp_metrics_get_divisor (const KpSelection *selection, KpEventKind view, double scale);

/* Functions are those of @view. @rivals: the KpDiskUse of the run that it is to be compared with.
 * Returns: (transfer full): a set of KpMetric, equal by name. */
GHashTable *kp_metrics_measure (const KpSelection *selection, KpEventKind view, double scale,
                                const GArray *rivals);
