/* The stacks of a guest that isn't Linux, or isn't yet: an address space, and one frame of code. */
#pragma once

#include "kvm/reader/machine.h"
#include "kvm/wire/messages.h"

typedef struct _KpOtherStacker KpOtherStacker;

/* Of the samples and exits so far. */
typedef struct {
  guint64 n_in_modules;
  guint64 n_without_space; /* The CPU had kept the page tables' address to itself. */
  guint64 n_ticks;
  guint64 n_unread_ticks; /* In kernel code that couldn't be read, so they may be halts. */
} KpOtherTally;

/* @config and @tally must outlive it. */
KpOtherStacker *kp_other_stacker_new (const KpReaderConfig *config, const KpMachine *machine,
                                      KpOtherTally *tally);
void kp_other_stacker_free (KpOtherStacker *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpOtherStacker, kp_other_stacker_free)

/* Each appends to @frames, an array of KpFrame, whose strings hold until the next call. */

/* For a sample: its process, and its code. @ip_gva: (nullable). */
void kp_other_stacker_build (KpOtherStacker *self, KpContext context, const guint64 *ip_gva,
                             gboolean in_guest, GArray *frames);

/* For an exit: only the code. */
void kp_other_stacker_append_code (KpOtherStacker *self, KpContext context, guint64 ip_gva,
                                   GArray *frames);

/* Only the process, if there is one. */
void kp_other_stacker_append_space (KpOtherStacker *self, KpContext context, GArray *frames);
