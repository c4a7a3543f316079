#include "src/analysis/findings/remedy.h"

#include "src/analysis/remedies/manager.h"
#include "src/profile/cgroup-limits.h"
#include "src/profile/tallies.h"

static const KpManager *
find_manager (const KpCase *vm)
{
  static const KpManager *const platforms[] = { &kp_manager_proxmox, &kp_manager_openstack,
                                                &kp_manager_kubevirt };

  for (gsize i = 0; i < G_N_ELEMENTS (platforms); i++)
    if (g_str_equal (platforms[i]->platform, kp_case_get_fact (vm, KP_FACT_PLATFORM)))
      return platforms[i];
  return kp_profile_get_fact (vm->profile, KP_FACT_LIBVIRT) != NULL ? &kp_manager_libvirt
                                                                    : &kp_manager_qemu;
}

char *
kp_remedy_quote (const char *text)
{
  static const char plain[] = G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-.,:/";

  return text[0] != '\0' && text[strspn (text, plain)] == '\0' ? g_strdup (text)
                                                               : g_shell_quote (text);
}

/* In one pass, so that a blank in a tenant's name stays text. */
char *
kp_manager_fill_in (const KpCase *vm, const KpVmChange *change, const char *text)
{
  const struct {
    const char *blank;
    const char *word; /* (nullable) */
    const char *otherwise;
  } blanks[] = {
    { "{id}", kp_profile_get_fact (vm->profile, KP_FACT_PLATFORM_ID), "ID" },
    { "{name}", kp_profile_get_fact (vm->profile, KP_FACT_NAME), "NAME" },
    { "{owner}", kp_profile_get_fact (vm->profile, KP_FACT_OWNER), "OWNER" },
    { "{flavor}", kp_profile_get_fact (vm->profile, KP_FACT_FLAVOR), "its own flavor" },
    { "{disk}", change->disk != NULL ? change->disk->name : NULL, "DISK" },
    { "{nic}", change->nic != NULL ? change->nic->name : NULL, "INTERFACE" },
    { "{value}", NULL, change->value },
  };
  GString *filled = g_string_new (NULL);

  while (*text != '\0') {
    g_autofree char *word = NULL;
    gsize i = 0;

    while (i < G_N_ELEMENTS (blanks) && !g_str_has_prefix (text, blanks[i].blank))
      i++;
    if (i == G_N_ELEMENTS (blanks)) {
      g_string_append_c (filled, *text++);
      continue;
    }
    /* Quotes don't keep a word from being taken for an option. */
    if (blanks[i].word != NULL && blanks[i].word[0] != '-')
      word = kp_remedy_quote (blanks[i].word);
    g_string_append (filled, word != NULL ? word : blanks[i].otherwise);
    text += strlen (blanks[i].blank);
  }
  return g_string_free (filled, FALSE);
}

void
kp_manager_offer (const KpCase *vm, const KpVmChange *change, const char *command, const char *undo,
                  KpFinding *finding)
{
  kp_finding_offer (finding, kp_manager_fill_in (vm, change, command),
                    kp_manager_fill_in (vm, change, undo));
}

void
kp_remedy_propose_in (const KpCase *vm, const char *sentence, KpVmChange change, KpFinding *finding)
{
  const KpWay *way = &find_manager (vm)->ways[change.kind];
  g_autoptr (GString) text = g_string_new (sentence);
  g_autofree char *filled = NULL;

  g_string_replace (text, "{}", way->words, 1);
  filled = kp_manager_fill_in (vm, &change, text->str);
  if (filled[0] != '\0')
    kp_finding_advise (finding, "%s", filled);
  if (way->tailor != NULL)
    way->tailor (vm, &change, finding);
}

void
kp_remedy_propose (const KpCase *vm, KpVmChange change, KpFinding *finding)
{
  kp_remedy_propose_in (vm, "{}", change, finding);
}

void
kp_remedy_offer_write (const KpCase *vm, char *command, char *undo, KpFinding *finding)
{
  if (find_manager (vm)->platform == NULL) {
    kp_finding_offer (finding, command, undo);
  } else {
    g_free (command);
    g_free (undo);
  }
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
kp_remedy_find_limit (const KpCase *vm, const char *const *files, const char *label)
{
  g_autoptr (GPtrArray) tallies = kp_selection_sum_tallies (vm->selection, KP_TALLY_CGROUP);
  KpLimit worst = { 0 };
  const char *folder;

  for (; *files != NULL && worst.folder == NULL; files++) {
    for (guint i = 0; (folder = kp_profile_get_cgroup_fact (vm->profile, i, "path")) != NULL; i++) {
      const KpLimit limit = { folder, *files, kp_profile_get_cgroup_fact (vm->profile, i, *files),
                              count_hits (tallies, i, label) };

      if (limit.value != NULL && limit.n_hits > worst.n_hits)
        worst = limit;
    }
  }
  return worst;
}

static char *
write_limit (const KpLimit *limit, const char *value)
{
  g_autofree char *path = g_build_filename (limit->folder, limit->file, NULL);
  g_autofree char *quoted_path = kp_remedy_quote (path);
  g_autofree char *quoted_value = kp_remedy_quote (value);

  return g_strdup_printf ("echo %s > %s", quoted_value, quoted_path);
}

static void
offer_limit (const KpCase *vm, const KpLimit *limit, const char *value, KpFinding *finding)
{
  kp_remedy_offer_write (vm, write_limit (limit, value), write_limit (limit, limit->value),
                         finding);
}

/* cgroup v1 has another word for no limit, and keeps a quota's period in a file of its own. */
static void
offer_no_limit (const KpCase *vm, KpLimit limit, KpFinding *finding)
{
  const gboolean is_v1 =
      g_str_equal (limit.file, KP_V1_CPU_QUOTA) || g_str_equal (limit.file, KP_V1_MEMORY_LIMIT);
  g_autofree char *first_word = g_strndup (limit.value, strcspn (limit.value, " "));

  if (is_v1)
    limit.value = first_word;
  offer_limit (vm, &limit, is_v1 ? "-1" : "max", finding);
}

void
kp_manager_lift_other_quota (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  const KpLimit *limit = change->limit;

  if (limit->folder == NULL) {
    kp_finding_advise (finding, "Raise the CPU quota of QEMU's cgroup, or of one above it.");
    return;
  }
  kp_finding_advise (finding,
                     "Raise %s, now %s, of the cgroup %s, in whatever set it, such as CPUQuota in "
                     "systemd or a container's CPU limit.",
                     limit->file, limit->value, limit->folder);
  offer_no_limit (vm, *limit, finding);
}

void
kp_manager_lift_other_memory_limit (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  const KpLimit *limit = change->limit;

  if (limit->folder == NULL) {
    kp_finding_advise (
        finding,
        "Raise the memory limit of QEMU's cgroup, or of one above it, beyond the guest's memory.");
    return;
  }
  kp_finding_advise (finding, "Raise it above the guest's memory, in whatever set it for %s.",
                     limit->folder);
  offer_no_limit (vm, *limit, finding);
}

/* A write to io.max changes only the figures that it names. In cgroup v1 each has its own file. */
void
kp_remedy_lift_io_limit (const KpCase *vm, const KpIoLimit *io_limit, KpFinding *finding)
{
  const gboolean is_v1 = io_limit->v1_file != NULL;
  g_autofree char *named = g_strdup_printf ("%s %s=", io_limit->device, io_limit->key);
  g_autofree char *head = is_v1 ? g_strconcat (io_limit->device, " ", NULL) : g_strdup (named);
  g_autofree char *lifted = g_strconcat (head, is_v1 ? "0" : "max", NULL);
  g_autofree char *value = g_strdup_printf ("%s%" G_GUINT64_FORMAT, head, io_limit->value);
  const KpLimit limit = { io_limit->folder, is_v1 ? io_limit->v1_file : "io.max", value };

  kp_finding_advise (finding, "A cgroup limits its I/O (%s%" G_GUINT64_FORMAT "). Raise that, %s.",
                     named, io_limit->value,
                     find_manager (vm) == &kp_manager_libvirt && kp_libvirt_owns_limit (&limit)
                         ? "in <blkiotune>"
                         : "in whatever set it");
  offer_limit (vm, &limit, lifted, finding);
  finding->trade_off = "The VM can then crowd out others on the same storage.";
}

gboolean
kp_remedy_lift_memory_limit (const KpCase *vm, KpFinding *finding)
{
  static const char *const files[] = { "memory.high", "memory.max", KP_V1_SWAP_LIMIT,
                                       KP_V1_MEMORY_LIMIT, NULL };
  const KpLimit limit = kp_remedy_find_limit (vm, files, KP_CGROUP_MEMORY_HITS);

  finding->trade_off = "The memory must come from the host's other work, or from the guest.";
  if (limit.folder == NULL)
    return FALSE;
  kp_finding_add_evidence (finding, "memory_limit_hits", limit.n_hits);
  /* The kernel refuses to raise the one above the other, and counts their hits together. */
  if (g_str_equal (limit.file, KP_V1_SWAP_LIMIT)) {
    kp_finding_advise (finding,
                       "Raise " KP_V1_SWAP_LIMIT " and then " KP_V1_MEMORY_LIMIT
                       " above the guest's memory, in whatever set them for %s.",
                       limit.folder);
    return TRUE;
  }
  kp_finding_advise (finding, "Its cgroup's %s is only %s.", limit.file,
                     kp_figure_bytes (g_ascii_strtoull (limit.value, NULL, 10)).text);
  kp_remedy_propose (vm, (KpVmChange){ KP_CHANGE_MEMORY_LIMIT, .limit = &limit }, finding);
  return TRUE;
}

void
kp_manager_lift_other_net_limit (const KpCase *vm, const KpVmChange *change, KpFinding *finding)
{
  const char *name = kp_nic_get_fact (change->nic, "tap");
  g_autofree char *tap = kp_remedy_quote (name != NULL ? name : "TAP");

  kp_finding_advise (
      finding, "Raise or remove the limit on its tap, which 'tc qdisc show dev %s' shows.", tap);
}
