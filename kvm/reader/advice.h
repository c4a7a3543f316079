/* The gaps that say why a guest's samples lack names, and how to get them. Each is queued on
 * @link. */
#pragma once

#include "kvm/reader/messages.h"

/* @failure: from the agent that @config asks for, with a code as in source.h. */
void kp_advise_no_symbols (KpLink *link, const KpReaderConfig *config, const GError *failure);

/* @reason: a clause about the --guestvmlinux file. */
void kp_advise_unused_vmlinux (KpLink *link, const KpReaderConfig *config, const char *reason);

/* The first @n_samples of the guest kernel came before its symbols did. */
void kp_advise_late_symbols (KpLink *link, guint64 n_samples);

/* The symbols fit few of the samples. */
void kp_advise_poor_fit (KpLink *link, const KpReaderConfig *config, guint64 n_unnamed,
                         guint64 n_samples);
