#include "host/collect/kernel-symbols.h"

#include <unistd.h>

#include "host/collect/kernel-list.h"
#include "src/base/errands.h"
#include "src/base/file.h"
#include "src/base/privileges.h"
#include "src/symbols/build-id.h"

struct _KpKernelSymbols {
  const KpArch *arch;
  const char *unfit_path; /* The user's list, if it was set aside. */
  KpKallsyms *symbols;    /* (nullable) */
  KpKernelNames names;
  KpKernelMemo memo;
  KpErrands *errands; /* NULL unless they are wanted. */
  gboolean is_outdated;
  GError *failure; /* Of the last load. */
};

typedef struct {
  KpKallsyms *symbols;
  GError *failure;
} Load;

static void
add_build_id (KpKallsyms *symbols, const char *module, const char *notes_path)
{
  g_autofree char *build_id = kp_build_id_from_notes_file (notes_path);

  if (build_id != NULL)
    kp_kallsyms_set_build_id (symbols, module, build_id);
}

KpKallsyms *
kp_kernel_symbols_load (const char *path, GError **error)
{
  g_autoptr (GBytes) text = path != NULL ? kp_file_load (path, error) : NULL;
  g_autoptr (GBytes) modules = kp_file_load ("/proc/modules", NULL);
  g_autoptr (GDir) dir = NULL;
  KpKallsyms *symbols;
  const char *module;

  if (path != NULL && text == NULL)
    return NULL;
  /* A user who needs the copy can't see where the modules are either. */
  symbols = kp_kallsyms_parse (text, path == NULL ? modules : NULL, error);
  if (symbols == NULL) {
    g_prefix_error (error, "%s: ", path != NULL ? path : "/proc/kallsyms");
    return NULL;
  }

  add_build_id (symbols, NULL, "/sys/kernel/notes");
  dir = g_dir_open ("/sys/module", 0, NULL);
  while (dir != NULL && (module = g_dir_read_name (dir)) != NULL) {
    g_autofree char *notes = g_strdup_printf ("/sys/module/%s/notes/.note.gnu.build-id", module);

    add_build_id (symbols, module, notes);
  }
  return symbols;
}

static void
set_symbols (KpKernelSymbols *self, KpKallsyms *symbols)
{
  kp_kallsyms_free (self->symbols);
  self->symbols = symbols;
  self->names = kp_kernel_names_from_symbols (self->arch, symbols);
  self->names.memo = memset (&self->memo, 0, sizeof self->memo);
}

KpKernelSymbols *
kp_kernel_symbols_new (const KpArch *arch, const char *given_path, gboolean are_wanted,
                       GError **error)
{
  g_autoptr (KpKernelSymbols) self = g_new (KpKernelSymbols, 1);
  KpKallsyms *given = given_path != NULL ? kp_kernel_symbols_load (given_path, error) : NULL;

  *self = (KpKernelSymbols){ arch, .errands = are_wanted ? kp_errands_new (self) : NULL,
                             .is_outdated = TRUE };
  if (given_path != NULL && given == NULL)
    return NULL;
  if (given != NULL && are_wanted && !kp_kernel_list_fit (given, given_path)) {
    self->unfit_path = given_path;
    g_clear_pointer (&given, kp_kallsyms_free);
  }
  set_symbols (self, given);
  return g_steal_pointer (&self);
}

void
kp_kernel_symbols_free (KpKernelSymbols *self)
{
  if (self == NULL)
    return;

  kp_errands_free (self->errands);
  kp_kallsyms_free (self->symbols);
  g_clear_error (&self->failure);
  g_free (self);
}

static void
load_live_list (gpointer data)
{
  Load *load = data;

  load->symbols = kp_kernel_symbols_load (NULL, &load->failure);
}

/* The kernel's own list is the better one, unless it hides its addresses. */
static void
adopt_live_list (gpointer data, gpointer owner)
{
  KpKernelSymbols *self = owner;
  Load *load = data;

  if (load->symbols != NULL)
    set_symbols (self, g_steal_pointer (&load->symbols));
  g_clear_error (&self->failure);
  self->failure = g_steal_pointer (&load->failure);
}

static void
load_free (gpointer data)
{
  Load *load = data;

  kp_kallsyms_free (load->symbols);
  g_clear_error (&load->failure);
  g_free (load);
}

void
kp_kernel_symbols_outdate (KpKernelSymbols *self)
{
  self->is_outdated = TRUE;
}

gboolean
kp_kernel_symbols_update (KpKernelSymbols *self)
{
  static const KpErrand loading = { load_live_list, adopt_live_list, load_free };

  if (self->errands != NULL && self->is_outdated)
    kp_errands_add (self->errands, &loading, g_new0 (Load, 1));
  self->is_outdated = FALSE;
  return self->errands == NULL || kp_errands_count (self->errands) == 0;
}

const KpKallsyms *
kp_kernel_symbols_get_list (const KpKernelSymbols *self)
{
  return self->symbols;
}

const KpKernelNames *
kp_kernel_symbols_get_names (const KpKernelSymbols *self)
{
  return &self->names;
}

void
kp_kernel_symbols_report_gaps (const KpKernelSymbols *self, KpFeed feed)
{
  if (self->unfit_path != NULL) {
    g_autofree char *summary = g_strdup_printf (
        "'%s' was set aside: it is not of the kernel that the host is running", self->unfit_path);

    kp_feed_gap (feed, &(KpGap){ "host-symbols-mismatch", summary,
                                 "Give a copy of this kernel's /proc/kallsyms." });
  }
  if (self->symbols != NULL || self->failure == NULL)
    return;
  if (g_error_matches (self->failure, KP_ERROR, KP_ERROR_PERMISSION))
    kp_feed_gap (
        feed, &(KpGap){ "host-symbols", "The host's kernel hides its addresses, so it has no names",
                        geteuid () == 0 ? "Run 'sysctl kernel.kptr_restrict=1' on the host."
                                        : KP_UNLOCK_HOST_KERNEL });
  else
    kp_feed_gap (feed, &(KpGap){ "host-symbols", self->failure->message,
                                 "Give the host's symbols with --kallsyms." });
}
