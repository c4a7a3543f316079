#include "src/base/json-input.h"

#include <json-c/json_tokener.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC (json_tokener, json_tokener_free)

json_object *
kp_json_parse_object (const char *text, int size, int max_depth)
{
  g_autoptr (json_tokener) tokener = json_tokener_new_ex (max_depth);
  g_autoptr (json_object) value = NULL;

  json_tokener_set_flags (tokener, JSON_TOKENER_VALIDATE_UTF8);
  value = json_tokener_parse_ex (tokener, text, size);
  return json_object_is_type (value, json_type_object) &&
                 json_tokener_get_parse_end (tokener) == (gsize) size
             ? g_steal_pointer (&value)
             : NULL;
}
