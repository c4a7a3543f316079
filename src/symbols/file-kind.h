/* Tells a user what they gave in place of a text file. */
#pragma once

#include <glib.h>

/* Returns: (transfer none) (nullable): words to follow "it is", or NULL if it may be text. */
const char *kp_file_kind_describe (GBytes *contents);
