#include "src/analysis/findings/remedy.h"

#include "src/analysis/findings/finding.h"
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

  for (guint i = 0; (folder = kp_profile_get_cgroup_fact (vm->profile, i, "path")) != NULL; i++) {
    const KpLimit limit = { folder, file, kp_profile_get_cgroup_fact (vm->profile, i, file),
                            count_hits (tallies, i, label) };

    if (limit.value != NULL && limit.n_hits > worst.n_hits)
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

static char *
write_limit (const KpLimit *limit, const char *value)
{
  g_autofree char *path = g_build_filename (limit->folder, limit->file, NULL);
  g_autofree char *quoted_path = kp_remedy_quote (path);
  g_autofree char *quoted_value = kp_remedy_quote (value);

  return g_strdup_printf ("echo %s > %s", quoted_value, quoted_path);
}

void
kp_remedy_offer_limit (const KpLimit *limit, const char *value, KpFinding *finding)
{
  kp_finding_offer (finding, write_limit (limit, value), write_limit (limit, limit->value));
}

/* A write to io.max changes only the figures that it names. */
void
kp_remedy_lift_io_limit (const KpCase *vm, const KpIoLimit *io_limit, KpFinding *finding)
{
  g_autofree char *lifted = g_strdup_printf ("%s %s=max", io_limit->device, io_limit->key);
  g_autofree char *value = g_strdup_printf ("%s %s=%" G_GUINT64_FORMAT, io_limit->device,
                                            io_limit->key, io_limit->value);
  const KpLimit limit = { io_limit->folder, "io.max", value };

  kp_finding_advise (finding, "A cgroup limits its I/O (%s). Raise that, %s.", value,
                     kp_remedy_is_domain_limit (vm, &limit) ? "in <blkiotune>"
                                                            : "in whatever set it");
  kp_remedy_offer_limit (&limit, lifted, finding);
  finding->trade_off = "The VM can then crowd out others on the same storage.";
}

gboolean
kp_remedy_lift_memory_limit (const KpCase *vm, KpFinding *finding)
{
  KpLimit limit = kp_remedy_find_limit (vm, "memory.high", KP_CGROUP_MEMORY_HITS);

  if (limit.folder == NULL)
    limit = kp_remedy_find_limit (vm, "memory.max", KP_CGROUP_MEMORY_HITS);
  finding->trade_off = "The memory must come from the host's other work, or from the guest.";
  if (limit.folder == NULL)
    return FALSE;
  kp_finding_add_evidence (finding, "memory_limit_hits", limit.n_hits);
  kp_finding_advise (finding, "Its cgroup's %s is only %s.", limit.file,
                     kp_figure_bytes (g_ascii_strtoull (limit.value, NULL, 10)).text);
  if (kp_remedy_is_domain_limit (vm, &limit)) {
    const char *kind = g_str_equal (limit.file, "memory.max") ? "hard" : "soft";

    kp_finding_advise (finding, "Raise or remove <%s_limit> in <memtune>.", kind);
    kp_finding_offer (finding, kp_remedy_virsh (vm, "memtune", "--live --%s-limit -1", kind),
                      kp_remedy_virsh (vm, "memtune", "--live --%s-limit %" G_GUINT64_FORMAT, kind,
                                       g_ascii_strtoull (limit.value, NULL, 10) / 1024));
  } else {
    kp_finding_advise (finding, "Raise it above the guest's memory, in whatever set it for %s.",
                       limit.folder);
    kp_remedy_offer_limit (&limit, "max", finding);
  }
  return TRUE;
}
