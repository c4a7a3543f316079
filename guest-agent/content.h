/* What the agent serves: fixed files of /proc and /sys, and the names of running code. The host
 * can choose no path. */
#pragma once

#include "guest-agent/reply.h"
#include "src/base/cursor.h"

/* Writes one kind of content to @reply. */
typedef gboolean (*KpContentWriter) (KpReply *reply, KpCursor request, GError **error);

/* Returns: (nullable): what answers @request. */
KpContentWriter kp_content_find_writer (guint8 request);
