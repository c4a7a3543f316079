/* gzip, which browsers and pprof read. */
#pragma once

#include <glib.h>

/* Fills @start with the first @size bytes that @file unpacks to. Returns: FALSE if it can't. */
gboolean kp_peek_gzip (GBytes *file, guint8 *start, guint size);

void kp_append_gzip (GString *out, const void *data, gsize size);
