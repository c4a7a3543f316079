/* Reads JSON that can't be trusted. That takes json-c: json-glib, which writes the reports,
 * recurses without a limit. Their headers clash, so no file can include both. */
#pragma once

#include <glib.h>
#include <json-c/json_object.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC (json_object, json_object_put)

/* As in QEMU, strings may have single quotes. Returns: (transfer full) (nullable): the object that
 * is all of @text, if its values lie no more than @max_depth deep. */
json_object *kp_json_parse_object (const char *text, int size, int max_depth);
