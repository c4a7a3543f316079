/* The one error domain. A message names what failed and the next step; the command prints it. */
#pragma once

#include <glib.h>

#define KP_ERROR (kp_error_quark ())

typedef enum {
  KP_ERROR_FAILED,
  KP_ERROR_USAGE, /* The command line is wrong: exit status 2. */
  KP_ERROR_NOT_FOUND,
  KP_ERROR_PERMISSION,
  KP_ERROR_UNSUPPORTED, /* This host, guest or file lacks a feature. */
  KP_ERROR_MALFORMED,   /* Bytes from a file or a guest make no sense. */
  KP_ERROR_LIMIT,       /* They make sense, but pass a stated limit. */
  KP_ERROR_TIMEOUT,
} KpErrorCode;

GQuark kp_error_quark (void);

/* Sets @error. Returns: FALSE, so that a caller can fail in one statement. */
gboolean kp_fail (GError **error, KpErrorCode code, const char *format, ...) G_GNUC_PRINTF (3, 4);

/* Like kp_fail(), with the code taken from errno, whose text ends the message. */
gboolean kp_fail_errno (GError **error, const char *format, ...) G_GNUC_PRINTF (2, 3);
