/* Everything that can name a saved profile's code: the user's files, and what can be found. */
#pragma once

#include "src/naming/finder.h"
#include "src/symbols/kallsyms.h"

/* Any may be NULL. */
typedef struct {
  char *kallsyms; /* Or a System.map. */
  char *modules;
  char *vmlinux;
} KpKernelPaths;

typedef struct {
  char *symfs;
  KpKernelPaths host;
  KpKernelPaths guest;
  gboolean downloads;  /* From the distribution's servers, if DEBUGINFOD_URLS names none. */
  gboolean is_offline; /* That variable alone doesn't start downloads. */

  /* A guest's build IDs tell a server what its tenant runs, so they are sent only if this is set.
   * It implies @downloads. */
  gboolean downloads_for_guests;
} KpSymbolPaths;

typedef struct {
  const char *list_option; /* As messages spell them. */
  const char *vmlinux_option;
  KpKallsyms *list;   /* (nullable) */
  KpElfFile *vmlinux; /* (nullable) */
} KpKernelFiles;

typedef struct {
  KpDownloader *downloader; /* (nullable) */
  KpFinder *host_finder;
  KpFinder *guest_finder;
  KpKernelFiles host;
  KpKernelFiles guest;
  gboolean is_requested; /* The user gave an option that names files, or asks for downloads. */
} KpSymbolOrigins;

void kp_symbol_paths_clear (KpSymbolPaths *self);

/* Fails if one of the user's files can't be read, or is of the wrong kind; and if downloads are
 * asked for, but no server is configured. */
KpSymbolOrigins *kp_symbol_origins_new (const KpSymbolPaths *paths, KpDownloadProgress progress,
                                        GError **error);
void kp_symbol_origins_free (KpSymbolOrigins *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpSymbolOrigins, kp_symbol_origins_free)

static inline KpFinder *
kp_symbol_origins_get_finder (const KpSymbolOrigins *self, KpLayer layer)
{
  return kp_layer_is_guest (layer) ? self->guest_finder : self->host_finder;
}

static inline const KpKernelFiles *
kp_symbol_origins_get_kernel (const KpSymbolOrigins *self, KpLayer layer)
{
  return kp_layer_is_guest (layer) ? &self->guest : &self->host;
}

/* Returns: the id of the gap which says that the user's files are another kernel's. */
static inline const char *
kp_kernel_mismatch_gap_id (KpLayer layer)
{
  return kp_layer_is_guest (layer) ? "guest-kernel-mismatch" : "kernel-mismatch";
}
