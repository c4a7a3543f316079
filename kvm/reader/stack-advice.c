#include "kvm/reader/stack-advice.h"

#include "kvm/reader/advice.h"

#define FROM_INSIDE "Profile it from the inside; the host's side and the exits are all here."

static void
queue_count (KpLink *link, const char *key, guint64 count)
{
  g_autofree char *value = g_strdup_printf ("%" G_GUINT64_FORMAT, count);

  kp_message_queue_fact (link, key, value);
}

static void
advise_kernel (KpLink *link, const KpKernel *kernel)
{
  if (kp_kernel_get_unwind_method (kernel) == KP_UNWIND_NONE)
    kp_advise (link, "guest-stacks",
               "Use a guest kernel with CONFIG_KALLSYMS_ALL, and let its memory stay out of swap.",
               "Guest samples are flat, with no callers: the guest kernel's unwind tables or page "
               "tables can't be read");
  else if (!kp_kernel_get_layout (kernel)->has_tasks)
    kp_advise (
        link, "guest-btf",
        "Use a guest kernel with CONFIG_DEBUG_INFO_BTF, and let its memory stay out of swap.",
        "Guest stacks have no process, and are cut at modules and interrupts (on Intel, "
        "everywhere): the guest kernel's BTF can't be read");
}

/* Returns: as kp_advise_stacks(). */
static gboolean
advise_no_kernel (KpLink *link, const GError *failure)
{
  if (failure == NULL || failure->code == KP_ERROR_UNSUPPORTED) {
    kp_advise (link, "guest-not-linux", FROM_INSIDE,
               "The guest is not shown: it isn't running 64-bit Linux");
    return TRUE;
  }
  kp_advise (link, "guest-stacks",
             "If it runs Linux 5.10 or later, let its memory stay out of the host's swap.",
             "Guest samples are flat, with no callers: %s", failure->message);
  return FALSE;
}

gboolean
kp_advise_stacks (KpLink *link, const KpReaderConfig *config, const KpTracker *tracker,
                  const KpStackTally *tally)
{
  const KpKernel *kernel = kp_tracker_get_kernel (tracker);
  const guint32 n_reboots = kp_tracker_count_reboots (tracker);
  const guint64 *grades = tally->grades;

  if (config->is_encrypted)
    return TRUE;
  if (tally->n_opaque > 0) {
    kp_advise (link, "guest-encrypted", FROM_INSIDE,
               "The guest is not shown: its memory is encrypted");
    return TRUE;
  }

  if (n_reboots > 0)
    queue_count (link, "guest.reboots", n_reboots);
  if (config->stacks == KP_GUEST_STACKS_SEARCH &&
      grades[KP_SEARCH_EXACT] + grades[KP_SEARCH_PARTIAL] + grades[KP_SEARCH_WRONG] > 0) {
    queue_count (link, "guest.search.exact", grades[KP_SEARCH_EXACT]);
    queue_count (link, "guest.search.partial", grades[KP_SEARCH_PARTIAL]);
    queue_count (link, "guest.search.wrong", grades[KP_SEARCH_WRONG]);
  }
  if (tally->n_nested > 0)
    kp_advise (link, "guest-nested", "Run kvmprof inside the guest to see into its own guests.",
               "%" G_GUINT64_FORMAT " samples show no guest stack: the guest was running a nested "
               "guest",
               tally->n_nested);

  if (tally->n_snapshots == 0)
    return FALSE;
  if (kernel != NULL)
    advise_kernel (link, kernel);
  else if (n_reboots == 0 || kp_tracker_get_failure (tracker) != NULL)
    return advise_no_kernel (link, kp_tracker_get_failure (tracker));
  return FALSE;
}
