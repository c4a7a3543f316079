#include "src/analysis/findings/remedy.h"

#include "src/profile/facts.h"
#include "src/profile/tallies.h"

gboolean
kp_remedy_has_libvirt (const KpCase *vm)
{
  return kp_profile_get_fact (vm->profile, KP_FACT_LIBVIRT) != NULL;
}

const char *
kp_remedy_pick (const KpCase *vm, const char *for_libvirt, const char *for_qemu)
{
  return kp_remedy_has_libvirt (vm) ? for_libvirt : for_qemu;
}

char *
kp_remedy_quote (const char *text)
{
  static const char plain[] = G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-.,:/";

  return text[0] != '\0' && text[strspn (text, plain)] == '\0' ? g_strdup (text)
                                                               : g_shell_quote (text);
}

char *
kp_remedy_virsh (const KpCase *vm, const char *subcommand, const char *arguments_format, ...)
{
  const char *name = kp_case_get_fact (vm, KP_FACT_NAME);
  const gboolean is_session = g_str_has_suffix (kp_case_get_fact (vm, KP_FACT_LIBVIRT), "/session");
  g_autofree char *domain = kp_remedy_quote (name);
  g_autofree char *rest = NULL;
  va_list arguments;

  if (!kp_remedy_has_libvirt (vm))
    return NULL;
  va_start (arguments, arguments_format);
  rest = g_strdup_vprintf (arguments_format, arguments);
  va_end (arguments);
  return g_strchomp (g_strdup_printf ("virsh %s%s %s%s %s", is_session ? "-c qemu:///session " : "",
                                      subcommand, name[0] == '-' ? "--domain=" : "", domain, rest));
}

static const char *
get_group_fact (const KpCase *vm, guint number, const char *name)
{
  g_autofree char *key = g_strdup_printf (KP_FACT_CGROUP_FORMAT, number, name);

  return kp_profile_get_fact (vm->profile, key);
}

static guint64
count_hits (const GPtrArray *tallies, guint number, const char *label)
{
  for (guint i = 0; i < tallies->len; i++) {
    const KpTallyTotal *tally = g_ptr_array_index (tallies, i);

    if (tally->key.code == number && g_strcmp0 (tally->key.label, label) == 0)
      return tally->total.count;
  }
  return 0;
}

KpLimit
kp_remedy_find_limit (const KpCase *vm, const char *file, const char *label)
{
  g_autoptr (GPtrArray) tallies = kp_selection_sum_tallies (vm->selection, KP_TALLY_CGROUP);
  KpLimit worst = { 0 };
  const char *folder;

  for (guint i = 0; (folder = get_group_fact (vm, i, "path")) != NULL; i++) {
    const KpLimit limit = { folder, file, get_group_fact (vm, i, file),
                            count_hits (tallies, i, label) };

    if (limit.value != NULL && (label != NULL ? limit.n_hits > worst.n_hits : worst.folder == NULL))
      worst = limit;
  }
  return worst;
}

gboolean
kp_remedy_is_domain_limit (const KpCase *vm, const KpLimit *limit)
{
  /* With systemd, and without. */
  return kp_remedy_has_libvirt (vm) && (g_str_has_suffix (limit->folder, ".scope/libvirt") ||
                                        g_str_has_suffix (limit->folder, ".libvirt-qemu"));
}

char *
kp_remedy_write_limit (const KpLimit *limit, const char *value)
{
  g_autofree char *path = g_build_filename (limit->folder, limit->file, NULL);
  g_autofree char *quoted_path = kp_remedy_quote (path);
  g_autofree char *quoted_value = kp_remedy_quote (value);

  return g_strdup_printf ("echo %s > %s", quoted_value, quoted_path);
}
