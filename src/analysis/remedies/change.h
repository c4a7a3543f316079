/* The changes to a VM that a remedy can ask for. A rule says which one it wants, and the VM's
 * manager says how that is done. To add one, give it a row in each manager's file. */
#pragma once

#include "src/analysis/findings/case.h"
#include "src/base/cpu-set.h"

typedef enum {
  /* The words for these name a thing, within the rule's own sentence. */
  KP_CHANGE_VCPUS,
  KP_CHANGE_MEMORY,
  KP_CHANGE_OWN_CPUS,
  KP_CHANGE_HUGE_PAGES,
  KP_CHANGE_BALLOON_SIZE,
  KP_CHANGE_DISK_PLACE,
  KP_CHANGE_NO_CACHE,
  KP_CHANGE_CIPHER_PLACE,

  /* Those for these are a clause that says what to do. */
  KP_CHANGE_USE_KVM,
  KP_CHANGE_ENLIGHTEN,
  KP_CHANGE_NO_NESTING,
  KP_CHANGE_SHOW_KVMCLOCK,
  KP_CHANGE_NO_ZERO_SEARCH,
  KP_CHANGE_PREALLOCATE_IMAGE,
  KP_CHANGE_NO_CLUSTER_COPIES,

  /* The rest have whole sentences. */
  KP_CHANGE_CPU_QUOTA,
  KP_CHANGE_MEMORY_LIMIT,
  KP_CHANGE_WIDEN_PIN,
  KP_CHANGE_PIN_APART,
  KP_CHANGE_MOVE_THREAD, /* It has only a command. */
  KP_CHANGE_PREALLOCATE_RAM,
  KP_CHANGE_ONE_NODE,
  KP_CHANGE_NO_MERGING,
  KP_CHANGE_END_MIGRATION,
  KP_CHANGE_EMPTY_BALLOON,
  KP_CHANGE_STILL_BALLOON,
  KP_CHANGE_DISK_LIMIT,       /* Its value is the limit's key. */
  KP_CHANGE_FIRST_IOTHREAD,   /* For a disk that has none. */
  KP_CHANGE_OWN_IOTHREADS,    /* For disks that share one. */
  KP_CHANGE_SPREAD_QUEUES,    /* For a disk that has one to itself. */
  KP_CHANGE_UNPACK_IMAGE,     /* Its value says which image. */
  KP_CHANGE_SIZE_TABLE_CACHE, /* Its value is in MiB. */
  KP_CHANGE_RAISE_TABLE_CACHE,
  KP_CHANGE_SHORTEN_CHAIN,
  KP_CHANGE_SUIT_SMALL_WRITES,
  KP_CHANGE_NO_DISCARDS,
  KP_CHANGE_NET_LIMIT, /* Its value is "inbound" or "outbound". */
  KP_CHANGE_USE_VHOST,
  KP_CHANGE_USE_TAP,
  KP_CHANGE_NET_QUEUES,   /* Its value is their number. */
  KP_CHANGE_NET_OFFLOADS, /* Its value names those that are off. */
  KP_CHANGE_NET_RING,
  KP_CHANGE_QUIET_CONSOLE,
  KP_CHANGE_VIRTIO_DISK,
  KP_CHANGE_VIRTIO_NETWORK,
  KP_CHANGE_VIRTIO_DISPLAY,
  KP_CHANGE_RESUME, /* These two have only a command. */
  KP_CHANGE_RESUME_AFTER_ERROR,
  KP_CHANGE_END_PAUSE,
  KP_CHANGE_PAUSE_LESS,
  KP_N_CHANGES,
} KpVmChangeKind;

/* One file of one of the cgroups around the VM. */
typedef struct {
  const char *folder; /* NULL: there is no such limit. */
  const char *file;
  const char *value;
  guint64 n_hits;
} KpLimit;

/* Each kind has only the members that bear on it. */
typedef struct {
  KpVmChangeKind kind;
  const KpDiskUse *disk;
  const char *value;
  const KpLimit *limit;
  const KpThread *thread;
  const KpCpus *cpus; /* Where @thread is to run; none if no place is known to be safe. */
  const KpNicUse *nic;
  KpNetWay way;
} KpVmChange;
