#include "src/base/error.h"

#include <errno.h>

GQuark
kp_error_quark (void)
{
  return g_quark_from_static_string ("kvmprof-error");
}

gboolean
kp_fail (GError **error, KpErrorCode code, const char *format, ...)
{
  va_list args;

  va_start (args, format);
  g_propagate_error (error, g_error_new_valist (KP_ERROR, code, format, args));
  va_end (args);
  return FALSE;
}

static KpErrorCode
code_for_errno (int number)
{
  switch (number) {
  case EACCES:
  case EPERM:
    return KP_ERROR_PERMISSION;
  case ENOENT:
  case ESRCH:
    return KP_ERROR_NOT_FOUND;
  case ETIMEDOUT:
    return KP_ERROR_TIMEOUT;
  default:
    return KP_ERROR_FAILED;
  }
}

gboolean
kp_fail_errno (GError **error, const char *format, ...)
{
  const int number = errno;
  g_autofree char *what = NULL;
  va_list args;

  va_start (args, format);
  what = g_strdup_vprintf (format, args);
  va_end (args);
  return kp_fail (error, code_for_errno (number), "%s: %s", what, g_strerror (number));
}
