/* Fetches files by build ID from debuginfod servers, through libdebuginfod's cache. A
 * process of its own does that, so that the one which parses the files needs no right to. */
#pragma once

#include "src/symbols/elf-file.h"

typedef struct _KpDownloader KpDownloader;

typedef enum {
  KP_DOWNLOAD_PROGRAM,
  KP_DOWNLOAD_DEBUG_FILE,
} KpDownloadKind;

/* Called while bytes arrive. A NULL @name ends the download. */
typedef void (*KpDownloadProgress) (const char *name, guint64 done, guint64 total);

/* @servers: as in DEBUGINFOD_URLS. @progress: (nullable). The other functions take a NULL one,
 * which fetches nothing. */
KpDownloader *kp_downloader_new (const char *servers, KpDownloadProgress progress);
void kp_downloader_free (KpDownloader *self);

/* Returns: the descriptor that must stay open for it, or -1 if @self is NULL. */
int kp_downloader_get_fd (const KpDownloader *self);

/* @name: for the progress only. Returns: (nullable) */
KpElfFile *kp_downloader_fetch (KpDownloader *self, KpDownloadKind kind, const char *name,
                                const char *build_id);

/* Fails if a server gave no answer, after which none is asked. */
gboolean kp_downloader_check (const KpDownloader *self, GError **error);
