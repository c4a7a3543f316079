/* Reads JSON that can't be trusted. */
#pragma once

#include <json-glib/json-glib.h>

/* Returns: (transfer full) (nullable): the object that is all of @text, if it has no more than
 * @max_brackets opening brackets, counting those in strings. */
JsonNode *kp_json_parse_object (const char *text, gsize size, gsize max_brackets);
