/* Text as other systems save it, such as the UTF-16 of PowerShell's redirections. */
#pragma once

#include <glib.h>

/* Returns: (transfer full): @text in UTF-8, without the byte order mark that named its encoding;
 * @text itself if it has no such mark. */
GBytes *kp_unicode_decode (GBytes *text);
