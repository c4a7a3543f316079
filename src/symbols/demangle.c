#include "src/symbols/demangle.h"

#include <setjmp.h>
#include <string.h>

/* Debian gives libiberty's headers a folder, and Red Hat doesn't. */
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#include "src/symbols/elf-plt.h"

#define MAX_MANGLED_LENGTH 1024
#define MAX_DEMANGLED_LENGTH 4000

typedef struct {
  jmp_buf too_long;
  gsize length;
  char text[MAX_DEMANGLED_LENGTH];
} Result;

typedef int (*Demangler) (const char *name, int options, demangle_callbackref append, void *data);

static void
append (const char *piece, size_t length, void *data)
{
  Result *result = data;

  /* Back-references let a short name stand for an endless one, and libiberty has no way to stop.
   * These demanglers keep their state on the stack. */
  if (length > sizeof result->text - result->length)
    longjmp (result->too_long, 1);
  memcpy (result->text + result->length, piece, length);
  result->length += length;
}

static gboolean
try_demangler (Demangler demangle, const char *name, Result *result)
{
  result->length = 0;
  if (setjmp (result->too_long) != 0)
    return FALSE;
  return demangle (name, DMGL_ANSI, append, result) != 0;
}

char *
kp_demangle (const char *name)
{
  const char *suffix = g_str_has_suffix (name, KP_PLT_SUFFIX) ? KP_PLT_SUFFIX : "";
  g_autofree char *stem = NULL;
  Result result;

  if ((!g_str_has_prefix (name, "_Z") && !g_str_has_prefix (name, "_R")) ||
      strlen (name) > MAX_MANGLED_LENGTH)
    return NULL;
  stem = g_strndup (name, strlen (name) - strlen (suffix));
  /* Rust's older names are valid C++ too. */
  if (try_demangler (rust_demangle_callback, stem, &result) ||
      try_demangler (cplus_demangle_v3_callback, stem, &result))
    return g_strdup_printf ("%.*s%s", (int) result.length, result.text, suffix);
  return NULL;
}
