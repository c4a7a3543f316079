#include "src/base/unicode.h"

#include <unicode/ucnv.h>

/* iconv loads a module for UTF-16, which the guest reader's sandbox forbids. ICU has it built in.
 */
GBytes *
kp_unicode_decode (GBytes *text)
{
  const char *data = g_bytes_get_data (text, NULL);
  const gint32 size = MIN (g_bytes_get_size (text), G_MAXINT32);
  UErrorCode status = U_ZERO_ERROR;
  gint32 mark_size, length;
  const char *encoding = ucnv_detectUnicodeSignature (data, size, &mark_size, &status);
  char *utf8;

  if (encoding == NULL)
    return g_bytes_ref (text);
  length = ucnv_convert ("UTF-8", encoding, NULL, 0, data + mark_size, size - mark_size, &status);
  utf8 = g_malloc0 (length);
  status = U_ZERO_ERROR;
  ucnv_convert ("UTF-8", encoding, utf8, length, data + mark_size, size - mark_size, &status);
  return g_bytes_new_take (utf8, length);
}
