/* Everything that is known about one VM over one stretch of time, wherever it came from.
 * The profile copies what it is given, and owns whatever it returns. */
#pragma once

#include "src/base/time.h"
#include "src/profile/event.h"
#include "src/profile/gap.h"
#include "src/profile/thread.h"

typedef struct _KpProfile KpProfile;

/* What one key gained between two times. Only its occupied buckets are kept. */
typedef struct {
  KpTallyKey key;
  guint64 from_ns;
  guint64 to_ns;
  guint64 count;
  guint64 sum;
  guint first_bucket;
  guint n_buckets;
  const guint64 *buckets;
} KpTally;

void kp_tally_add_to (const KpTally *self, KpHistogram *total);

#define KP_LEAST_SPELL_NS KP_NS_PER_S

typedef enum {
  KP_SPELL_BLOCKED = 1,
  KP_SPELL_PARKED, /* A vCPU that QEMU has taken out of KVM. */
  KP_SPELL_QUEUED,
  KP_SPELL_THROTTLED,
  KP_SPELL_DISK,  /* A request to the disk that the label names was under way throughout. */
  KP_SPELL_PAUSE, /* At the start of each chunk, libvirt gave the label as the reason for one. */
} KpSpellKind;

/* A second or more in which something stood still. It is found as a profile is loaded. */
typedef struct {
  KpSpan span;
  KpSpellKind kind;
  guint32 thread_id; /* 0 if there is none. */
  KpStackId stack;
  guint32 holder_tid; /* Of the mutex that it waited for, and where that thread mostly was. */
  KpStackId holder_stack;
  guint16 op; /* A disk's: the oldest request's KpDiskOp, and the most that were in flight. */
  guint16 n_requests;
  gboolean is_on_host; /* The host had such a request too, and not only the guest. */
  guint32 n_ended;     /* How many slow requests ended while it went on. */
  const char *label;   /* (nullable) */
} KpSpell;

/* How to get names for a file's code. Like source lines, it is found anew at each reading. */
typedef struct {
  const char *remedy;
  const char *command; /* (nullable): what the remedy leads up to. */

  /* Whether --debuginfod is worth a try first. The remedy then begins with its verb. */
  gboolean is_fetchable;
  const char *server; /* (nullable): the one to name, as none is configured. */
} KpAdvice;

KpProfile *kp_profile_new (void);
void kp_profile_free (KpProfile *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpProfile, kp_profile_free)

KpStackTable *kp_profile_get_stacks (const KpProfile *self);

/* @stacks: (transfer full). @ids: the new id of each old stack. */
void kp_profile_replace_stacks (KpProfile *self, KpStackTable *stacks, const KpStackId *ids);

/* Advice is for @frame's whole file. Returns: (nullable) */
void kp_profile_set_advice (KpProfile *self, const KpFrame *frame, const KpAdvice *advice);
const KpAdvice *kp_profile_get_advice (const KpProfile *self, const KpFrame *frame);

guint64 kp_profile_get_duration_ns (const KpProfile *self);
void kp_profile_extend_to (KpProfile *self, guint64 time_ns);

/* Likewise. The time between two chunks was in a damaged part of the file, and is skipped. */
void kp_profile_add_chunk (KpProfile *self, KpSpan span);
guint64 kp_profile_count_skipped_ns (const KpProfile *self, KpSpan range);

/* Returns: (transfer none): the KpSpan of each chunk that has any length, in order. */
const GArray *kp_profile_get_chunks (const KpProfile *self);

/* Returns: the chunk that @time_ns lies in, or else a span of no length at @time_ns. */
KpSpan kp_profile_find_chunk (const KpProfile *self, guint64 time_ns);

/* Only @range was loaded, and its events are sums over about @grain_ns each, unless that is 0. */
void kp_profile_set_loaded (KpProfile *self, KpSpan range, guint64 grain_ns);
KpSpan kp_profile_get_loaded_range (const KpProfile *self);
guint64 kp_profile_get_grain_ns (const KpProfile *self);

/* A later fact, gap or thread replaces an earlier one with the same key or id. A NULL @value
 * removes the fact. */
void kp_profile_set_fact (KpProfile *self, const char *key, const char *value);
void kp_profile_set_gap (KpProfile *self, const KpGap *gap);
void kp_profile_set_gap_printf (KpProfile *self, const char *id, const char *remedy,
                                const char *summary_format, ...) G_GNUC_PRINTF (4, 5);
void kp_profile_set_thread (KpProfile *self, const KpThread *thread);

/* Gives a label to each thread whose name is also that of one which isn't its namesake. */
void kp_profile_label_threads (KpProfile *self);

/* The file as the user named it, for reports to quote. Returns: (nullable) */
void kp_profile_set_path (KpProfile *self, const char *path);
const char *kp_profile_get_path (const KpProfile *self);

/* Their threads, if they have any, must have been set. */
void kp_profile_add_event (KpProfile *self, const KpEvent *event);
void kp_profile_add_tally (KpProfile *self, const KpTally *tally);
void kp_profile_add_spell (KpProfile *self, const KpSpell *spell);

/* These return (nullable). */
const char *kp_profile_get_fact (const KpProfile *self, const char *key);
const char *kp_profile_get_disk_fact (const KpProfile *self, guint disk, const char *key);
const char *kp_profile_get_nic_fact (const KpProfile *self, guint nic, const char *key);
const char *kp_profile_get_cgroup_fact (const KpProfile *self, guint cgroup, const char *key);

/* Returns: (nullable): the name of the VM whose QEMU has @pid, if that took CPUs from this one. */
const char *kp_profile_get_neighbour (const KpProfile *self, guint64 pid);

/* Whether its vCPUs halt inside KVM, so that they sleep in QEMU only while the VM is paused. */
gboolean kp_profile_parks_only_when_paused (const KpProfile *self);

/* Returns: when the recording began, since 1970; 0 if that is not known. */
guint64 kp_profile_get_wall_start_ns (const KpProfile *self);

/* Whether it was made from a perf.data. */
gboolean kp_profile_is_imported (const KpProfile *self);

/* Whether weights are times. In a perf.data they may count cycles, or other events. */
gboolean kp_profile_weighs_time (const KpProfile *self);

/* Whether its CPU samples all weigh the same, so that their count tells their share. */
gboolean kp_profile_has_even_samples (const KpProfile *self);

/* @layers: a bit for each in which no sample could be taken. */
void kp_profile_exclude_layers (KpProfile *self, guint layers);
gboolean kp_profile_excludes_layer (const KpProfile *self, KpLayer layer);

/* Returns: (nullable) */
const KpThread *kp_profile_find_thread (const KpProfile *self, guint32 id);

/* Returns: key to value, both strings, sorted by key. */
GTree *kp_profile_get_facts (const KpProfile *self);

/* These return arrays in the order of arrival, of KpGap, KpThread, KpEvent, KpTally and KpSpell. */
const GArray *kp_profile_get_gaps (const KpProfile *self);
gboolean kp_profile_has_gap (const KpProfile *self, const char *id);
const GArray *kp_profile_get_threads (const KpProfile *self);
const GArray *kp_profile_get_events (const KpProfile *self);
const GArray *kp_profile_get_tallies (const KpProfile *self);
const GArray *kp_profile_get_spells (const KpProfile *self);
