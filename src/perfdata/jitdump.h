/* A JIT may describe its code in a file jit-PID.dump, which it maps only so that perf notes its
 * path. Later perf inject --jit makes an ELF file of each function, and a mapping of just its code.
 */
#pragma once

#include <glib.h>
#include <string.h>

static inline gboolean
kp_path_is_jitdump (const char *path)
{
  return g_str_has_suffix (path, ".dump") && strstr (path, "/jit-") != NULL;
}

static inline gboolean
kp_path_is_injected_code (const char *path)
{
  return g_str_has_suffix (path, ".so") && strstr (path, "/jitted-") != NULL;
}
