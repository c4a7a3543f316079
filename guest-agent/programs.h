/* Names the code of the guest's running programs. */
#pragma once

#include "guest-agent/reply.h"
#include "src/base/cursor.h"

/* A KpContentWriter, for KP_REQUEST_LOCATE. */
gboolean kp_programs_write_places (KpReply *reply, KpCursor request, GError **error);
