#include "src/symbols/alias.h"

#include <string.h>

#define VERSION_IS_HIDDEN 0x8000

/* "pwrite" comes before "pwrite64", "__libc_pwrite" and any name kept only for old programs. */
static guint
rate_obscurity (const char *name, gboolean is_obsolete, gboolean is_local)
{
  return (is_obsolete ? 1 << 24 : 0) + (MIN (strspn (name, "_"), 3) << 20) +
         (is_local ? 1 << 16 : 0) + MIN (strlen (name), 0xffff);
}

KpAlias
kp_alias_rate (char *name, const GElf_Sym *entry, GElf_Versym version)
{
  /* .symtab spells a version as name@VERSION, or name@@VERSION if it is the current one. */
  char *suffix = strchrnul (name, '@');
  /* Every module has the last two, as aliases of functions with better names. */
  const gboolean is_obsolete =
      (version & VERSION_IS_HIDDEN) != 0 || (suffix[0] == '@' && suffix[1] != '@') ||
      g_str_equal (name, "init_module") || g_str_equal (name, "cleanup_module");

  *suffix = '\0';
  return (KpAlias){
    { name, entry->st_value, entry->st_size },
    rate_obscurity (name, is_obsolete, GELF_ST_BIND (entry->st_info) == STB_LOCAL),
  };
}

int
kp_alias_compare (gconstpointer left, gconstpointer right)
{
  const KpAlias *a = left;
  const KpAlias *b = right;

  if (a->function.start != b->function.start)
    return a->function.start < b->function.start ? -1 : 1;
  if (a->obscurity != b->obscurity)
    return a->obscurity < b->obscurity ? -1 : 1;
  return strcmp (a->function.name, b->function.name);
}
