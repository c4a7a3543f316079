#include "src/base/library.h"

#include <dlfcn.h>

#include "src/base/error.h"

gboolean
kp_library_load (const char *soname, const char *const *names, gpointer table, GError **error)
{
  void *library = dlopen (soname, RTLD_NOW | RTLD_LOCAL);
  gpointer *functions = table;
  gboolean has_all = library != NULL;

  for (gsize i = 0; has_all && names[i] != NULL; i++) {
    functions[i] = dlsym (library, names[i]);
    has_all = functions[i] != NULL;
  }
  return has_all || kp_fail (error, KP_ERROR_NOT_FOUND, "%s", dlerror ());
}
