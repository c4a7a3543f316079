/* gzip, which browsers and pprof read. */
#pragma once

#include <glib.h>

void kp_append_gzip (GString *out, const void *data, gsize size);
