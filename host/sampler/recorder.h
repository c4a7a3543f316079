/* Records one VM into a profile file: open, start, step until it is time to end, then finish. */
#pragma once

#include "host/qemu/vm.h"
#include "kvm/probe/guest.h"
#include "src/profile/sink.h"

#define KP_RECORDER_DEFAULT_HZ 99
/* At a quarter of a microsecond for each, this many exits cost 1% of a vCPU. */
#define KP_RECORDER_DEFAULT_MAX_EXITS 40000
#define KP_RECORDER_STEP_MS 50

typedef struct _KpRecorder KpRecorder;

typedef struct {
  guint frequency_hz;
  guint max_exits_per_s;
  gboolean awaits_symbols;   /* The guest's, before it starts. */
  const char *kallsyms_path; /* (nullable) */
  KpGuestConfig guest;       /* What the user chose; the rest is filled in from the VM. */
} KpRecordOptions;

/* Attaches, but neither samples nor writes. @vm and @sink must outlive the result. */
KpRecorder *kp_recorder_new (const KpVm *vm, const KpRecordOptions *options, KpSink sink,
                             GError **error);
void kp_recorder_free (KpRecorder *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpRecorder, kp_recorder_free)

gboolean kp_recorder_start (KpRecorder *self, GError **error);

/* Works through what has come in. Call it about every KP_RECORDER_STEP_MS. */
gboolean kp_recorder_step (KpRecorder *self, GError **error);

guint64 kp_recorder_get_elapsed_ns (const KpRecorder *self);

/* @ended_by: a KP_ENDED_BY_* string. */
gboolean kp_recorder_finish (KpRecorder *self, const char *ended_by, GError **error);
