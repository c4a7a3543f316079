/* Reads a profile file. Whatever is sound is read; damage and a missing end become gaps. */
#pragma once

#include "src/profile/fold.h"

/* What --event calls the samples of a profile. */
#define KP_PROFILE_EVENT "cpu-clock"

typedef struct {
  KpDetail detail;
  guint64 from_ns;
  guint64 to_ns;    /* 0 for the end. */
  guint32 kept_tid; /* A thread that is never merged with its namesakes, however many there are. */
  gboolean is_mapped; /* The file's pages may be let go once they are read. */
  guint64 kept_pid;   /* One of the guest's processes that is never merged either. */
} KpLoadOptions;

gboolean kp_profile_has_magic (GBytes *file);

/* Messages are written to follow the file's name and a colon.
 * Returns: (transfer full): the whole profile, with every event. */
KpProfile *kp_profile_load (GBytes *file, GError **error);

/* Returns: (transfer full): a profile that is good only for selections of the range in @options. */
KpProfile *kp_profile_load_part (GBytes *file, const KpLoadOptions *options, GError **error);
