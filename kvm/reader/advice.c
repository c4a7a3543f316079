#include "kvm/reader/advice.h"

#include "kvm/wire/qemu-ga.h"
#include "src/profile/facts.h"
#include "src/profile/other-guests.h"
#include "src/protocol/protocol.h"

#define OR_FILES ", or give --guestkallsyms."
#define FROM_INSIDE "Profile it from the inside; the host's side and the exits are all here."

/* If a tenth of the ticks may be halts in disguise, idling can't be told from work. */
#define MOST_UNREAD_DIVISOR 10

struct _KpAdvisor {
  const KpReaderConfig *config;
  KpLink *link;
  const KpTracker *tracker;
  GHashTable *said;   /* The latest text of each fact and gap. */
  GHashTable *closed; /* The gaps that this review has not yet come to. */
  GHashTable *open;
};

KpAdvisor *
kp_advisor_new (const KpReaderConfig *config, KpLink *link, const KpTracker *tracker)
{
  KpAdvisor *self = g_new (KpAdvisor, 1);

  *self = (KpAdvisor){ config,
                       link,
                       tracker,
                       g_hash_table_new_full (g_str_hash, g_str_equal, NULL, g_free),
                       g_hash_table_new (g_str_hash, g_str_equal),
                       g_hash_table_new (g_str_hash, g_str_equal) };
  return self;
}

void
kp_advisor_free (KpAdvisor *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->said);
  g_hash_table_unref (self->closed);
  g_hash_table_unref (self->open);
  g_free (self);
}

static gboolean
is_news (KpAdvisor *self, const char *key, const char *text)
{
  if (g_strcmp0 (g_hash_table_lookup (self->said, key), text) == 0)
    return FALSE;
  g_hash_table_insert (self->said, (gpointer) key, g_strdup (text));
  return TRUE;
}

/* @format gives the summary. */
G_GNUC_PRINTF (4, 5)
static void
advise (KpAdvisor *self, const char *id, const char *remedy, const char *format, ...)
{
  char summary[KP_READER_MAX_TEXT_LENGTH];
  va_list args;

  va_start (args, format);
  g_vsnprintf (summary, sizeof summary, format, args);
  va_end (args);
  g_hash_table_remove (self->closed, id);
  g_hash_table_add (self->open, (gpointer) id);
  if (is_news (self, id, summary))
    kp_message_queue_gap (self->link, &(KpGap){ id, summary, remedy });
}

static void
tell (KpAdvisor *self, const char *key, const char *value)
{
  if (is_news (self, key, value))
    kp_message_queue_fact (self->link, key, value);
}

static void
tell_count (KpAdvisor *self, const char *key, guint64 count)
{
  g_autofree char *value = g_strdup_printf ("%" G_GUINT64_FORMAT, count);

  tell (self, key, value);
}

static void
advise_kernel (KpAdvisor *self, const KpKernel *kernel)
{
  if (kp_kernel_get_unwind_method (kernel) == KP_UNWIND_NONE)
    advise (self, "guest-stacks",
            "Use a guest kernel with CONFIG_KALLSYMS_ALL, and let its memory stay out of swap.",
            "Guest samples are flat, with no callers: the guest kernel's unwind tables or page "
            "tables can't be read");
  else if (!kp_kernel_get_layout (kernel)->has_tasks)
    advise (self, "guest-btf",
            "Use a guest kernel with CONFIG_DEBUG_INFO_BTF, and let its memory stay out of swap.",
            "Guest stacks have no named process, and are cut at modules and interrupts (on Intel, "
            "everywhere): the guest kernel's BTF can't be read");
  else if (kp_kernel_get_processes (kernel) == NULL &&
           self->config->programs == KP_GUEST_PROGRAMS_ON)
    advise (self, "guest-programs", "Report that, with the guest kernel's version.",
            "The guest's programs are shown only as (user code): its kernel keeps their mappings "
            "in a way that kvmprof doesn't know");
}

static void
advise_other_system (KpAdvisor *self, const KpOtherTally *tally)
{
  advise (self, "guest-not-linux", "For those, profile it from the inside.",
          "The guest isn't running 64-bit Linux, so its callers, counters and waits aren't read");
  if (tally->n_without_space > 0)
    advise (self, "guest-spaces", "For those, profile it from the inside, or on an AMD host.",
            "The guest's processes, and its modules in user mode, aren't shown: an Intel CPU "
            "doesn't tell which page tables are in use");
}

/* Returns: as advise_on_stacks(). */
static gboolean
advise_no_kernel (KpAdvisor *self, const KpOtherTally *tally, const GError *failure)
{
  if (failure == NULL || failure->code == KP_ERROR_UNSUPPORTED) {
    advise_other_system (self, tally);
    return TRUE;
  }
  advise (self, "guest-stacks",
          "If it runs Linux 5.10 or later, let its memory stay out of the host's swap.",
          "Guest samples are flat, with no callers: %s", failure->message);
  return FALSE;
}

/* Returns: whether the guest is of a kind that no symbols would help with. */
static gboolean
advise_on_stacks (KpAdvisor *self, const KpStackTally *tally)
{
  const KpTracker *tracker = self->tracker;
  const KpKernel *kernel = kp_tracker_get_kernel (tracker);
  const guint32 n_reboots = kp_tracker_count_reboots (tracker);
  const guint64 *grades = tally->grades;

  if (self->config->is_encrypted)
    return TRUE;
  if (tally->n_opaque > 0) {
    advise (self, "guest-encrypted", FROM_INSIDE,
            "The guest is not shown: its memory is encrypted");
    return TRUE;
  }

  if (n_reboots > 0)
    tell_count (self, "guest.reboots", n_reboots);
  if (self->config->stacks == KP_GUEST_STACKS_SEARCH &&
      grades[KP_SEARCH_EXACT] + grades[KP_SEARCH_PARTIAL] + grades[KP_SEARCH_WRONG] > 0) {
    tell_count (self, "guest.search.exact", grades[KP_SEARCH_EXACT]);
    tell_count (self, "guest.search.partial", grades[KP_SEARCH_PARTIAL]);
    tell_count (self, "guest.search.wrong", grades[KP_SEARCH_WRONG]);
  }
  if (tally->n_nested > 0)
    advise (self, "guest-nested", "Run kvmprof inside the guest to see into its own guests.",
            "%" G_GUINT64_FORMAT " samples show no guest stack: the guest was running a nested "
            "guest",
            tally->n_nested);

  if (tally->n_snapshots == 0)
    return FALSE;
  if (kernel != NULL)
    advise_kernel (self, kernel);
  else if (n_reboots == 0 || kp_tracker_get_failure (tracker) != NULL)
    return advise_no_kernel (self, &tally->others, kp_tracker_get_failure (tracker));
  return FALSE;
}

static char *
describe_new_channel (const KpReaderConfig *config, const char *agent, const char *port)
{
  if (config->is_libvirt_domain)
    return g_strdup_printf ("Add <channel type='unix'><target type='virtio' name='%s'/></channel> "
                            "with 'virsh attach-device', and run %s in the guest.",
                            port, agent);
  return g_strdup_printf ("Give QEMU '-device virtio-serial -chardev "
                          "socket,id=agent,path=SOCKET,server=on,wait=off -device "
                          "virtserialport,chardev=agent,name=%s', and run %s in the guest.",
                          port, agent);
}

static const char *
find_agent_remedy (const GError *failure)
{
  switch (failure->code) {
  case KP_ERROR_NOT_FOUND:
    return "Run kvmprof-agent as root in the guest" OR_FILES;
  case KP_ERROR_UNSUPPORTED:
    return "Run the kvmprof-agent that came with this kvmprof (" KP_VERSION ") in the guest.";
  default:
    return "Run kvmprof as root, and restart kvmprof-agent in the guest" OR_FILES;
  }
}

static const char *
find_qemu_ga_remedy (const GError *failure)
{
  if (failure->code == KP_ERROR_UNSUPPORTED)
    return "Allow guest-file-open, guest-file-read and guest-file-close in the guest "
           "(/etc/sysconfig/qemu-ga on RHEL), or run kvmprof-agent there instead.";
  return "Start qemu-guest-agent in the guest, or run kvmprof-agent there instead.";
}

static void
advise_on_agent (KpAdvisor *self, const GError *failure)
{
  const KpReaderConfig *config = self->config;
  const char *id = "guest-symbols", *loss = "Guest kernel functions have no names";
  const gboolean is_qemu_ga = config->symbols == KP_GUEST_SYMBOLS_QEMU_GA;
  const char *agent = is_qemu_ga ? "qemu-guest-agent" : "kvmprof-agent";
  const char *remedy = is_qemu_ga ? find_qemu_ga_remedy (failure) : find_agent_remedy (failure);
  const gboolean has_channel = is_qemu_ga
                                   ? config->has_qemu_ga_command || config->has_qemu_ga_socket
                                   : config->has_agent_socket || config->has_vsock;

  if (!has_channel) {
    g_autofree char *how = describe_new_channel (
        config, agent, is_qemu_ga ? KP_QEMU_GA_PORT_NAME : KP_AGENT_PORT_NAME);

    advise (self, id, how, "%s: the VM has no channel for %s", loss, agent);
  } else if (failure->code == KP_ERROR_PERMISSION) {
    advise (self, id,
            is_qemu_ga ? "Run 'sysctl kernel.kptr_restrict=1' in the guest; if SELinux confines "
                         "qemu-guest-agent there, run kvmprof-agent instead."
                       : "Run 'sysctl kernel.kptr_restrict=1' in the guest, and run "
                         "kvmprof-agent there as root.",
            "%s: the guest hides their addresses", loss);
  } else if (failure->code == KP_ERROR_NOT_FOUND) {
    advise (self, id, remedy, "%s: no answer from %s", loss, agent);
  } else {
    advise (self, id, remedy, "%s: %s failed: %s", loss, agent, failure->message);
  }
}

static void
advise_on_files (KpAdvisor *self, const KpNameTally *tally)
{
  const KpReaderConfig *config = self->config;

  if (config->vmlinux_path != NULL && (!tally->has_had_symbols || tally->vmlinux_failure != NULL))
    advise (self, "guest-vmlinux",
            "Give the running kernel's vmlinux, with kvmprof-agent running or with "
            "--guestkallsyms (its _stext line is enough).",
            "'%s' was not used: %s", config->vmlinux_path,
            tally->has_had_symbols ? tally->vmlinux_failure->message
                                   : "nothing says where KASLR has put the guest's kernel");

  if (tally->has_had_symbols && kp_name_tally_fits_poorly (tally))
    advise (self, "guest-symbols-mismatch",
            "Record again: the guest may have rebooted, or loaded modules or BPF programs.",
            "The guest's symbols don't cover %" G_GUINT64_FORMAT " of its %" G_GUINT64_FORMAT
            " kernel samples",
            tally->n_unnamed, tally->n_samples);
  else if (tally->has_stale_files)
    advise (self, "guest-symbols-mismatch",
            "Copy /proc/kallsyms from the running guest, as addresses change at each boot; or "
            "leave out --guestkallsyms.",
            "'%s' was set aside: it is not of the kernel that the guest is running",
            config->kallsyms_path);
}

static void
advise_on_no_names (KpAdvisor *self, const KpNameTally *tally)
{
  if (tally->agent_failure != NULL)
    advise_on_agent (self, tally->agent_failure);
  else if (self->config->symbols == KP_GUEST_SYMBOLS_MEMORY)
    advise (self, "guest-symbols",
            "Run kvmprof-agent in the guest and leave out '--guest-symbols memory'" OR_FILES,
            "Guest kernel functions have no names: they can't be read from the guest's memory");
}

static void
advise_on_missing_names (KpAdvisor *self, const KpNameTally *tally)
{
  if (tally->n_early_samples > 0 && self->config->symbols != KP_GUEST_SYMBOLS_NONE)
    advise (self, "guest-symbols-late", "Record again, now that they can be had.",
            "The first %" G_GUINT64_FORMAT " guest kernel samples have no names: they came "
            "before the guest's symbols did",
            tally->n_early_samples);
}

static void
advise_on_silence (KpAdvisor *self, const KpNameTally *tally)
{
  const GError *failure = tally->greeting_failure;

  if (failure != NULL && failure->code == KP_ERROR_NOT_FOUND)
    advise (self, KP_GAP_GUEST_AGENT,
            "Check that it runs in the guest, and that no other recording holds its channel.",
            "kvmprof-agent never answered, so it added no names");
  else if (failure != NULL)
    advise (self, KP_GAP_GUEST_AGENT, find_agent_remedy (failure),
            "kvmprof-agent added no names: %s", failure->message);
  else if (tally->agent_transport != NULL && tally->n_unanswered > 0)
    advise (self, KP_GAP_GUEST_AGENT,
            "Check that it still runs in the guest, or record for longer.",
            "kvmprof-agent did not answer for %u of the functions in guest programs",
            tally->n_unanswered);
}

/* Linux's symbols take the place of both, once it has booted. */
static void
tell_of_other_system (KpAdvisor *self, const KpOtherTally *tally, const KpNameTally *names)
{
  const gboolean is_linux = kp_tracker_get_syscall_entry (self->tracker) >= KP_KERNEL_MAP_GVA;
  const gboolean sees_halts =
      !is_linux && tally->n_unread_ticks <= tally->n_ticks / MOST_UNREAD_DIVISOR;

  if (tally->n_ticks > 0)
    tell (self, KP_FACT_GUEST_HALTS, sees_halts ? KP_HALTS_SEEN : "hidden");
  if (tally->n_in_modules > 0 && !names->has_had_symbols)
    tell (self, KP_FACT_GUEST_SYMBOLS, is_linux ? "none" : KP_SYMBOLS_FROM_PE);
}

static gboolean
withdraw (gpointer id, gpointer unused, gpointer data)
{
  KpAdvisor *self = data;

  g_hash_table_remove (self->said, id);
  kp_message_queue_gap (self->link, &(KpGap){ id, "", "" });
  return TRUE;
}

void
kp_advisor_review (KpAdvisor *self, const KpStackTally *stacks, const KpNameTally *names)
{
  GHashTable *none = self->closed;
  gboolean is_hidden;

  self->closed = self->open;
  self->open = none;
  is_hidden = advise_on_stacks (self, stacks);
  if (names->has_had_symbols)
    advise_on_missing_names (self, names);
  else if (!is_hidden)
    advise_on_no_names (self, names);
  if (!is_hidden)
    advise_on_silence (self, names);
  if (names->agent_transport != NULL)
    tell (self, KP_FACT_GUEST_AGENT, names->agent_transport);
  advise_on_files (self, names);
  tell_of_other_system (self, &stacks->others, names);
  g_hash_table_foreach_remove (self->closed, withdraw, self);
}
