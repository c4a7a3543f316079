/* Appends values in the forms that KpCursor reads. */
#pragma once

#include <glib.h>

void kp_encode_u32 (GByteArray *out, guint32 value);
void kp_encode_u64 (GByteArray *out, guint64 value);
void kp_encode_varint (GByteArray *out, guint64 value);
void kp_encode_varints (GByteArray *out, const guint64 *values, gsize n_values);

/* NULL is written as the empty string. */
void kp_encode_string (GByteArray *out, const char *text);
