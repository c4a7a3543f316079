/* One thing that a recording measures. To add one, write its file and list it in recorder.c. */
#pragma once

#include "host/sampler/session.h"

typedef struct {
  /* Runs before sampling starts, and adds the source's streams. A source that this host can't
   * give records a gap. Returns: (nullable): its state, which the others get. */
  gpointer (*open) (KpSession *session);

  /* (nullable): the recording has just begun. */
  void (*start) (gpointer self);

  /* (nullable): adds what was counted up to @now_ns, which is a chunk's end. For the last chunk it
   * runs as soon as sampling stops. */
  void (*tick) (gpointer self, guint64 now_ns);

  /* (nullable): every record and every guest stack has been delivered; adds what is left. */
  void (*finish) (gpointer self);

  /* (nullable) */
  void (*close) (gpointer self);

  /* (nullable): runs just before sampling starts, for what must not show in the recording. */
  void (*prepare) (gpointer self);
} KpSource;

extern const KpSource kp_cpu_source;
extern const KpSource kp_schedule_source;
extern const KpSource kp_disk_source;
extern const KpSource kp_limit_source;
extern const KpSource kp_memory_source;
extern const KpSource kp_setting_source;
