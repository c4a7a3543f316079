/* Tells a user what they gave in place of the file that was wanted. */
#pragma once

#include <glib.h>

/* Returns: (transfer full): words to follow "it is", such as "a file of type application/zip". */
char *kp_file_kind_describe (GBytes *contents);
