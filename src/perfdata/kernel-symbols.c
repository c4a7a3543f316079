#include "src/perfdata/kernel-symbols.h"

#include <sys/utsname.h>

#include "src/base/file.h"
#include "src/profile/facts.h"
#include "src/symbols/build-id.h"
#include "src/symbols/vmlinux.h"

#define PAGE_SIZE 4096
/* An end that is further off is the first module, or the end of memory. */
#define MAX_MEASURED_SIZE (128 << 20)
#define N_PROBES 512
#define PROBE_STEP 32771

static gboolean
has_size (const KpKernelPlace *place)
{
  return place->end - place->anchor_address <= MAX_MEASURED_SIZE;
}

static gboolean
ends_at (const KpKernelSymbols *symbols, const char *mark, guint64 end)
{
  guint64 address;

  return kp_kallsyms_find (symbols->list, mark, &address) && address + symbols->slide == end;
}

/* Sets the slide. perf records the kernel's end as _etext or, from Linux 6.9, as _edata. */
static gboolean
fit (KpKernelSymbols *symbols, const KpKernelPlace *place)
{
  guint64 anchor_address;

  if (symbols->list == NULL || !kp_kallsyms_find (symbols->list, place->anchor, &anchor_address))
    return FALSE;
  symbols->slide = place->anchor_address - anchor_address;
  return symbols->slide % PAGE_SIZE == 0 &&
         (!has_size (place) || ends_at (symbols, "_etext", place->end) ||
          ends_at (symbols, "_edata", place->end));
}

/* @list: (transfer full) (nullable) */
static gboolean
try_list (KpKernelSymbols *symbols, KpKallsyms *list, const KpKernelPlace *place)
{
  *symbols = (KpKernelSymbols){ list, list };
  if (fit (symbols, place))
    return TRUE;
  kp_kallsyms_free (list);
  *symbols = (KpKernelSymbols){ NULL };
  return FALSE;
}

static KpKallsyms *
load_list (const char *path)
{
  g_autoptr (GBytes) text = path != NULL ? kp_file_load (path, NULL) : NULL;

  return text != NULL ? kp_kallsyms_parse (text, NULL, NULL) : NULL;
}

static KpKallsyms *
load_vmlinux (const KpElfFile *vmlinux)
{
  g_autoptr (KpKallsyms) list = kp_kallsyms_new ();

  if (vmlinux == NULL || !kp_vmlinux_add_symbols (vmlinux, 0, list, NULL))
    return NULL;
  kp_kallsyms_seal (list);
  return g_steal_pointer (&list);
}

static gboolean
try_running_kernel (KpKernelSymbols *symbols, const KpKernelPlace *place, const char *release)
{
  g_autofree char *build_id = kp_build_id_from_notes_file ("/sys/kernel/notes");
  struct utsname host;

  if (place->build_id != NULL)
    return kp_build_ids_match (build_id, place->build_id) &&
           try_list (symbols, kp_kallsyms_parse (NULL, NULL, NULL), place);
  /* With no build ID, it takes a size that can be checked. */
  return has_size (place) && uname (&host) == 0 &&
         (release == NULL || g_str_equal (release, host.release)) &&
         try_list (symbols, kp_kallsyms_parse (NULL, NULL, NULL), place);
}

static void
reject (KpProfile *profile, KpLayer layer, const char *option)
{
  kp_profile_set_gap_printf (
      profile, kp_kernel_mismatch_gap_id (layer), "Give the file of the kernel that was recorded",
      "%s is not used: it is another kernel's, whose code is laid out differently", option);
}

static guint64
measure_into_function (const KpKernelSymbols *symbols, guint64 address)
{
  const KpFrame frame =
      kp_kallsyms_locate (symbols->list, KP_LAYER_HOST_KERNEL, address - symbols->slide);

  return frame.name != NULL ? frame.offset - frame.function_offset : G_MAXUINT64;
}

/* A kernel's size is mostly padding, but two builds soon start their functions at other places. */
static gboolean
agree (const KpKernelSymbols *left, const KpKernelSymbols *right, const KpKernelPlace *place)
{
  guint n_named = 0, n_different = 0;

  for (guint64 i = 0; i < N_PROBES; i++) {
    const guint64 address = place->anchor_address + i * PROBE_STEP;
    const guint64 a = measure_into_function (left, address),
                  b = measure_into_function (right, address);

    if (a != G_MAXUINT64 && b != G_MAXUINT64) {
      n_named++;
      n_different += a != b;
    }
  }
  /* A vmlinux has a few labels that kallsyms leaves out. */
  return n_different <= n_named / 16;
}

static void
report_unchecked (KpProfile *profile, KpLayer layer, const char *option, const char *remedy)
{
  kp_profile_set_gap_printf (
      profile, kp_layer_is_guest (layer) ? "guest-kernel-unchecked" : "kernel-unchecked", remedy,
      "Nothing proves that %s is the recorded kernel's; another build's gives wrong names", option);
}

/* @symbols: (inout): what has been found without it. The list is preferred, for its modules. */
static void
try_given_list (KpKernelSymbols *symbols, KpLayer layer, const KpKernelPlace *place,
                const KpKernelFiles *files, KpProfile *profile)
{
  KpKernelSymbols given = { files->list };
  g_autofree char *remedy =
      g_strdup_printf ("To be sure, give its vmlinuz or vmlinux with %s", files->vmlinux_option);
  const gboolean is_proven = symbols->list != NULL && place->build_id != NULL;

  if (!fit (&given, place) || (is_proven && !agree (&given, symbols, place))) {
    reject (profile, layer, files->list_option);
    return;
  }
  if (!is_proven && !(has_size (place) && given.slide == 0))
    report_unchecked (profile, layer, files->list_option, remedy);
  kp_kallsyms_free (symbols->owned);
  *symbols = given;
}

static gboolean
try_given_vmlinux (KpKernelSymbols *symbols, KpLayer layer, const KpKernelPlace *place,
                   const char *release, const KpKernelFiles *files, KpProfile *profile)
{
  /* A wrong build ID is reported once the profile is read. */
  if (files->vmlinux == NULL ||
      (place->build_id != NULL &&
       !kp_build_ids_match (kp_elf_file_get_build_id (files->vmlinux), place->build_id)))
    return FALSE;
  if ((place->build_id == NULL && !kp_vmlinux_may_be_release (files->vmlinux, release)) ||
      !try_list (symbols, load_vmlinux (files->vmlinux), place)) {
    reject (profile, layer, files->vmlinux_option);
    return FALSE;
  }
  if (place->build_id == NULL)
    report_unchecked (profile, layer, files->vmlinux_option,
                      "To be sure, record with build IDs: to a file, and without --no-buildid");
  return TRUE;
}

static void
report_hidden (KpProfile *profile)
{
  kp_profile_set_gap (
      profile,
      &(KpGap){ "kernel-addresses",
                "The recording doesn't say where the kernel lay, as when its addresses are hidden",
                "Give that boot's /proc/kallsyms with --kallsyms, or record as root with "
                "kernel.kptr_restrict below 2" });
}

KpKernelSymbols
kp_kernel_symbols_seek (KpLayer layer, const KpKernelPlace *place, const char *copied_list,
                        KpSymbolOrigins *origins, KpProfile *profile)
{
  const gboolean is_host = !kp_layer_is_guest (layer);
  const KpKernelFiles *files = kp_symbol_origins_get_kernel (origins, layer);
  const char *release = is_host ? kp_profile_get_fact (profile, KP_FACT_HOST_KERNEL) : NULL;
  g_autofree char *cached = kp_finder_locate_in_perf_cache (place->build_id, "kallsyms");
  g_autoptr (KpElfFile) vmlinux = NULL;
  KpKernelSymbols symbols = { NULL };

  if (!kp_kernel_place_is_known (place)) {
    /* A list is tried as it stands, once all the addresses are known. */
    if (is_host && origins->host.list == NULL)
      report_hidden (profile);
    return symbols;
  }
  if (!try_given_vmlinux (&symbols, layer, place, release, files, profile) &&
      !try_list (&symbols, load_list (copied_list), place) &&
      !try_list (&symbols, load_list (cached), place) && is_host)
    try_running_kernel (&symbols, place, release);
  if (files->list != NULL)
    try_given_list (&symbols, layer, place, files, profile);
  if (symbols.list == NULL && place->build_id != NULL) {
    vmlinux = kp_finder_find_vmlinux (kp_symbol_origins_get_finder (origins, layer), release,
                                      place->build_id);
    try_list (&symbols, load_vmlinux (vmlinux), place);
  }
  return symbols;
}
