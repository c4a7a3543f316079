/* What kvmprof doctor has found: for each thing that a recording needs, whether it is there. */
#pragma once

#include <glib.h>

typedef enum {
  KP_CHECK_OK,
  KP_CHECK_GAP,
  KP_CHECK_UNKNOWN, /* This user can't tell. */
} KpCheckState;

typedef struct {
  const char *id;
  KpCheckState state;
  const char *summary;
  const char *remedy;  /* (nullable) */
  const char *command; /* (nullable): for a shell on the host. */
} KpCheck;

typedef struct _KpChecks KpChecks;

KpChecks *kp_checks_new (void);
void kp_checks_free (KpChecks *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpChecks, kp_checks_free)

/* Strings are copied. */
void kp_checks_add (KpChecks *self, const KpCheck *check);

/* Adds one that is ok. @format gives its summary. */
void kp_checks_pass (KpChecks *self, const char *id, const char *format, ...) G_GNUC_PRINTF (3, 4);

void kp_checks_write_text (const KpChecks *self, GString *out);
void kp_checks_write_json (const KpChecks *self, GString *out);
