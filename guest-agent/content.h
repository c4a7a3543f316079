/* What the agent serves: fixed files of /proc and /sys, and nothing that the host can choose. */
#pragma once

#include "guest-agent/reply.h"

/* Writes one kind of content to @reply. */
typedef gboolean (*KpContentWriter) (KpReply *reply, GError **error);

/* Returns: (nullable): what answers @request. */
KpContentWriter kp_content_find_writer (guint8 request);
