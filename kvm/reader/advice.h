/* The gaps that say why a guest's samples lack names, and how to get them. Each is queued on
 * @link. */
#pragma once

#include "kvm/wire/messages.h"

/* @format gives the summary. */
void kp_advise (KpLink *link, const char *id, const char *remedy, const char *format, ...)
    G_GNUC_PRINTF (4, 5);

/* @failure: from the agent that @config asks for, with a code as in source.h. */
void kp_advise_no_symbols (KpLink *link, const KpReaderConfig *config, const GError *failure);

/* @reason: a clause about the --guestvmlinux file. */
void kp_advise_unused_vmlinux (KpLink *link, const KpReaderConfig *config, const char *reason);

/* The first @n_samples of the guest kernel came before its symbols did. */
void kp_advise_late_symbols (KpLink *link, guint64 n_samples);

/* The agent did not say where @n_samples of guest programs were. */
void kp_advise_unanswered (KpLink *link, guint64 n_samples);

/* The symbols were to come from memory alone, and didn't. */
void kp_advise_no_memory (KpLink *link);

/* The --guestkallsyms file is of another kernel, or another boot. */
void kp_advise_stale_files (KpLink *link, const KpReaderConfig *config);

/* The symbols fit few of the samples. */
void kp_advise_poor_fit (KpLink *link, guint64 n_unnamed, guint64 n_samples);
