/* The collector's half of a subject, and what such halves share. To add one, write its file and
 * list it in collector.c. A subject that this host can't give feeds a gap. */
#pragma once

#include "host/collect/collector.h"
#include "host/collect/events.h"
#include "host/collect/held-ticks.h"
#include "host/collect/kernel-symbols.h"
#include "host/collect/sleeper.h"
#include "host/collect/vm-table.h"
#include "host/qemu/threads.h"
#include "host/unwinder/user-stacks.h"
#include "src/base/errands.h"
#include "src/base/time.h"
#include "src/profile/facts.h"
#include "src/profile/sheddable.h"
#include "src/profile/tallies.h"
#include "src/record/rows.h"

/* kvmprof's CPU time so far, apart from the guests' readers. */
typedef struct {
  guint64 recorder_ns;
  guint64 bpf_ns[KP_N_SHEDDABLES];
  guint64 other_bpf_ns;
} KpSpending;

/* What one VM has given kvmprof to do. */
typedef struct {
  guint64 n_stacks;
  guint64 n_events[KP_N_SHEDDABLES]; /* With those that were passed over. */
} KpWorkDone;

struct _KpCollector {
  KpCollectOptions options;
  const KpArch *arch;
  guint max_vms;
  gboolean expects_kvm;
  KpEvents *events;
  KpKernelSymbols *kernel;
  KpUnwinders *unwinders;
  KpVmTable *table; /* NULL without BPF, and then the next says why. */
  GError *bpf_failure;
  KpProbe *probe; /* Likewise. */
  GError *probe_failure;
  gpointer states[KP_N_SUBJECTS];

  KpCollection **vms;      /* By slot; NULL where one is vacant. */
  gboolean *is_slot_taken; /* A vacant slot stays so until the maps are rid of it. */
  guint n_vms;
  GHashTable *by_pid; /* Also by the kernel threads that work for each. */
  GSource *timer;
  guint64 first_mark_ns; /* At the earliest. */
  guint64 next_mark_ns;
  guint64 now_ns; /* Of the mark for which counters are being read. */
  GArray *frames; /* Room for one stack. */
  KpSpending spent;
};

struct _KpCollection {
  KpCollector *collector;
  guint slot;
  KpVm *vm;
  pid_t pid;
  gboolean uses_kvm;
  KpFeed feed;
  KpThreads *threads;
  KpUserStacks *user_stacks;
  KpGuest *guest;             /* (nullable) */
  KpHeldTicks *held_ticks;    /* (nullable) */
  KpErrands *libvirt_errands; /* A stopped QEMU never lets these finish, */
  KpErrands *errands;         /* and only a hung file or a hostile one holds these up. */
  gpointer states[KP_N_SUBJECTS];

  KpCollectionPhase phase;
  gboolean is_due;       /* Its counters are being read. */
  gboolean awaits_guest; /* The guest's reader has yet to answer a poll. */
  guint64 phase_ns;
  guint64 start_ns;
  guint64 duration_ns;
  guint64 last_mark_ns;
  guint64 overdue_ns; /* When a disk request was last found to be overdue. */
  guint64 last_sample_id;
  double quota_cpus;              /* The least that its cgroups allow; 0 if they have no limit. */
  KpWorkDone work;                /* Since the overhead was last planned. */
  guint strides[KP_N_SHEDDABLES]; /* One event in so many is measured, to keep to the overhead. */
  const char *ended_by;
  GError *error;
};

/* Any of these may be NULL. */
typedef struct {
  /* For the whole host. Returns: its place in the collector's states. */
  gpointer (*open) (KpCollector *collector);
  void (*close) (gpointer state);

  /* As a VM is prepared; its start waits for errands. Returns: its place in the VM's states. */
  gpointer (*add) (KpCollection *vm);
  void (*remove) (gpointer state);

  /* Just before the first mark and just after the last, for what must not show in the recording. */
  void (*ask) (KpCollection *vm);

  /* Ahead of a mark, these feed counters: from maps that all VMs share, and then for one VM. */
  void (*read_maps) (KpCollector *collector);
  void (*read) (KpCollection *vm);

  /* After the last mark, once the wait for errands is over. */
  void (*finish) (KpCollection *vm);
} KpCollectSubject;

extern const KpCollectSubject kp_collect_cpu;
extern const KpCollectSubject kp_collect_schedule;
extern const KpCollectSubject kp_collect_waits;
extern const KpCollectSubject kp_collect_exits;
extern const KpCollectSubject kp_collect_rivals;
extern const KpCollectSubject kp_collect_disks;
extern const KpCollectSubject kp_collect_limits;
extern const KpCollectSubject kp_collect_memory;
extern const KpCollectSubject kp_collect_settings;
extern const KpCollectSubject kp_collect_guest_disks;
extern const KpCollectSubject kp_collect_guest_survey;
extern const KpCollectSubject kp_collect_pauses;
extern const KpCollectSubject kp_collect_cost;
extern const KpCollectSubject kp_collect_net;
extern const KpCollectSubject kp_collect_overhead;

extern const KpCollectSubject *const kp_collect_subjects[KP_N_SUBJECTS];

static inline gboolean
kp_collector_takes_snapshots (const KpCollector *self)
{
  return self->probe != NULL && self->options.guest.stacks != KP_GUEST_STACKS_OFF;
}

/* collector.c */

/* Returns: whether the entry stays in its map. */
typedef gboolean (*KpEntryFunc) (KpCollection *vm, const void *key, const void *value);

/* Calls @func for the entries of the VMs that are due, deletes those of VMs that have gone, and
 * gives each VM its share of @map as @room, unless that is KP_N_ROOMS. */
void kp_collector_read_map (KpCollector *self, const struct bpf_map *map, KpRoom room,
                            KpEntryFunc func);

/* Returns: how many entries a map needs, if one VM may use @most and most use @usual. */
guint kp_collector_size_map (const KpCollector *self, guint most, guint usual);

/* Returns: (nullable): the running VM whose thread @record is a sample of. */
KpCollection *kp_collector_find_sampled (const KpCollector *self, const KpPerfRecord *record);

/* Makes rings and BPF take the process or the kernel thread @pid as @vm's, or with NULL no longer.
 */
void kp_collector_route (KpCollector *self, pid_t pid, KpCollection *vm);

/* Stops measuring @vm. */
void kp_collector_unroute (KpCollector *self, const KpCollection *vm);

/* collection.c */

static inline void
kp_collection_feed (const KpCollection *self, const KpInput *input)
{
  self->feed.take (self->feed.data, input);
}

/* A NULL @value is no fact. */
void kp_collection_set_fact (const KpCollection *self, const char *key, const char *value);
void kp_collection_set_number (const KpCollection *self, const char *key, guint64 value);
void kp_collection_add_lost (const KpCollection *self, const char *label, guint64 count);

/* Feeds the gap for a program that looks into the guest and did not load, if it was wanted. */
void kp_collection_tell_of_refusal (const KpCollection *self, const char *id, const char *loss);

/* Feeds the running totals of a tally, for a subject that is recorded as plain counts. */
void kp_collection_add_count (const KpCollection *self, KpSubjectId subject, const char *tally,
                              const char *label, KpCountRow row);

/* Feeds, as lost, the entries that BPF has had no @room for since the last call. */
void kp_collection_add_refused (const KpCollection *self, const char *label, KpRoom room);

/* Moves it on, if what its phase waits for has come. Returns: whether it wants a mark now. */
gboolean kp_collection_advance (KpCollection *self, guint64 now_ns);

/* Its counters and samples up to @time_ns have been fed. */
void kp_collection_mark (KpCollection *self, guint64 time_ns);

/* cpu.c. From now on, one tick in @stride is sampled, and stands for them all. */
void kp_cpu_set_stride (KpCollection *vm, guint stride);

/* guest-disks.c. It is one of the guest's callbacks. */
void kp_collection_take_guest_disks (gpointer data, const KpDiskReading *readings,
                                     guint n_readings);

/* net.c and guest-survey.c. So are these. */
void kp_collection_take_guest_net (gpointer data, const KpNetReading *reading);
void kp_collection_take_survey (gpointer data, const KpSurvey *survey);
void kp_collection_take_guest_wait (gpointer vm, const KpGuestWaitRow *wait, const KpFrame *frames,
                                    guint n_frames);

/* stacks.c. Each completes @sample with its stack and feeds it; names that take time follow. */

/* The id of a stack that no sample awaits. */
#define KP_NO_SAMPLE 0

extern const KpUserStackCallbacks kp_collection_user_callbacks;
extern const KpGuestCallbacks kp_collection_guest_callbacks;

/* Whether a kernel function is one that BPF is attached to. Below it is only the stack's taking. */
typedef gboolean (*KpIsHooked) (KpCollector *collector, const char *function);

/* @snapshot and @is_hooked: (nullable) */
void kp_collection_add_sample (KpCollection *self, KpInput sample, const KpPerfRecord *record,
                               const KpPerfRecord *snapshot, KpIsHooked is_hooked);

/* For a stack that is only the guest's code at @gva. */
void kp_collection_add_address (KpCollection *self, KpInput sample, guint64 gva, guint64 context);

/* For one that is only the guest's task behind a request. @snapshot: (nullable) */
void kp_collection_add_submitter (KpCollection *self, KpInput sample, const KpPerfRecord *snapshot);

/* @sample: (nullable): with NULL, the stack serves only to tell the thread's role. */
void kp_collection_add_sleeper (KpCollection *self, const KpInput *sample,
                                const KpSleeper *sleeper);
