/* Measures VMs, and tells each one's feed what it finds. It interprets nothing.
 *
 * A host needs one collector, with one set of rings and BPF programs, however many VMs it follows.
 * It works in the thread's default main context, and never waits there for any one VM. */
#pragma once

#include "host/qemu/vm.h"
#include "kvm/probe/guest.h"
#include "src/record/input.h"

#define KP_DEFAULT_FREQUENCY_HZ 99

/* At a quarter of a microsecond for each, this many exits cost 1% of a vCPU. */
#define KP_DEFAULT_MAX_EXITS_PER_S 40000

#define KP_DEFAULT_MAX_OVERHEAD 0.01

typedef struct _KpCollector KpCollector;

/* The collector's work on one VM. */
typedef struct _KpCollection KpCollection;

/* Its strings must outlive the collector. */
typedef struct {
  guint frequency_hz;
  guint max_exits_per_s;    /* Of one vCPU, beyond which exits are sampled; 0 for never. */
  double max_overhead;      /* A share of the CPU time that a VM may use; 0 for no limit. */
  gboolean keeps_frequency; /* The user chose these rates, so the overhead doesn't lower them. */
  gboolean keeps_exit_rate;
  gboolean awaits_names;     /* A VM's start waits a bounded time for its symbols. */
  gboolean finds_domains;    /* Asks libvirt about a VM that came without a domain. */
  const char *uri;           /* (nullable): which libvirt. */
  const char *kallsyms_path; /* (nullable) */
  KpGuestConfig guest;       /* What the user chose; the rest is filled in from the VM. */
} KpCollectOptions;

typedef enum {
  KP_COLLECTION_FINDING, /* libvirt is being asked for its domain. */
  KP_COLLECTION_PREPARING,
  KP_COLLECTION_STARTING,
  KP_COLLECTION_RUNNING, /* It has had its first mark, */
  KP_COLLECTION_ENDING,  /* and its last. */
  KP_COLLECTION_ENDED,   /* Its feed has had the end, unless there is an error. */
} KpCollectionPhase;

/* For @vm alone, which costs the rest of the host least. */
KpCollector *kp_collector_new_for_vm (const KpCollectOptions *options, const KpVm *vm,
                                      GError **error);

/* For any VMs. Its maps are sized for several times @n_expected. */
KpCollector *kp_collector_new (const KpCollectOptions *options, guint n_expected, GError **error);

/* After all its collections. */
void kp_collector_free (KpCollector *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpCollector, kp_collector_free)

/* Begins to prepare. @duration_ns: 0 for no end. Fails only if the collector is full. */
KpCollection *kp_collection_new (KpCollector *collector, KpVm *vm, guint64 duration_ns, KpFeed feed,
                                 GError **error);
void kp_collection_free (KpCollection *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpCollection, kp_collection_free)

/* Has it end as soon as it can. @ended_by: a KP_ENDED_BY_* string; the first one holds. */
void kp_collection_end (KpCollection *self, const char *ended_by);

KpCollectionPhase kp_collection_get_phase (const KpCollection *self);

/* Returns: (transfer none) (nullable): why it could never start. */
const GError *kp_collection_get_error (const KpCollection *self);

/* Returns: the time since its first mark, or 0. */
guint64 kp_collection_get_elapsed_ns (const KpCollection *self);
