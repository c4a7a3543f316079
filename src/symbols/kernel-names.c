#include "src/symbols/kernel-names.h"

#include <string.h>

#define MAX_COUNTED_UNDERSCORES 7

/* Position-independent startup code knows the rest of the kernel by aliases with this prefix. */
#define STARTUP_PREFIX "__pi_"

typedef enum {
  TIER_STAND_IN = 1,
  TIER_WEAK,
  TIER_ORDINARY,
} Tier;

static gboolean
is_boundary (const char *name)
{
  static const char *const exact[] = {
    "_text", "_stext", "_etext", "_sinittext", "_einittext", "__init_begin", "__init_end", NULL,
  };

  if (g_str_has_prefix (name, STARTUP_PREFIX))
    name += strlen (STARTUP_PREFIX);
  return name[0] == '_' && (g_strv_contains (exact, name) ||
                            (name[1] == '_' && (g_str_has_suffix (name, "_text_start") ||
                                                g_str_has_suffix (name, "_text_end"))));
}

/* A name that is right where it stands alone, but says less than any alias. */
static gboolean
is_stand_in (const char *name)
{
  /* The padding ahead of a function, and the 32-bit twin of a system call with no arguments. */
  static const char *const prefixes[] = { "__pfx_", "__cfi_", "__ia32_", "__do_sys_",
                                          STARTUP_PREFIX };

  if (name[0] != '_')
    return g_str_equal (name, "init_module") || g_str_equal (name, "cleanup_module");

  for (gsize i = 0; i < G_N_ELEMENTS (prefixes); i++)
    if (g_str_has_prefix (name, prefixes[i]))
      return TRUE;

  /* These are how the linker script names its marks, but some functions are named so too. */
  return g_str_has_prefix (name, "__start_") || g_str_has_prefix (name, "__stop_") ||
         g_str_has_suffix (name, "_start") || g_str_has_suffix (name, "_end") ||
         g_str_has_suffix (name, "_thunk_array");
}

guint8
kp_kernel_name_rank (char type, const char *name)
{
  const gboolean is_weak = type == 'w' || type == 'W';
  const guint n_underscores = MIN (strspn (name, "_"), MAX_COUNTED_UNDERSCORES);
  Tier tier = is_weak ? TIER_WEAK : TIER_ORDINARY;

  if ((type != 't' && type != 'T' && !is_weak) || name[0] == '\0' || is_boundary (name))
    return KP_RANK_NO_FUNCTION;
  if (is_stand_in (name))
    tier = TIER_STAND_IN;
  return tier * (MAX_COUNTED_UNDERSCORES + 1) + (MAX_COUNTED_UNDERSCORES - n_underscores);
}

gboolean
kp_kernel_name_is_label (const char *name)
{
  /* Arm's and RISC-V's mapping symbols ($a, $d, $x), and local labels. */
  return name[0] == '$' || (name[0] == '.' && name[1] == 'L');
}

gboolean
kp_kernel_name_is_pseudo_module (const char *module)
{
  return g_str_equal (module, "bpf") || g_str_has_prefix (module, "__builtin__");
}
