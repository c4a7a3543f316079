/* Finds the files behind a profile's code: under --symfs, on this machine, in perf's build-ID cache
 * and through debuginfod. A file with another build ID is never returned.
 *
 * What a lookup returns is (transfer full) (nullable). Its strings may come from anyone. */
#pragma once

#include "src/naming/downloader.h"

typedef struct _KpFinder KpFinder;

/* Both arguments may be NULL. @downloader must outlive the result. */
KpFinder *kp_finder_new (const char *symfs, KpDownloader *downloader);

void kp_finder_free (KpFinder *self);

/* Returns: (transfer none): the folder that stands for the recorded system's root; "" for ours. */
const char *kp_finder_get_root (const KpFinder *self);

/* @path: (nullable): where it was on the recorded system. */
KpElfFile *kp_finder_find_program (KpFinder *self, const char *path, const char *build_id,
                                   gboolean may_download);

/* @program and @path may be NULL. So may @build_id, if @program has a debuglink. */
KpElfFile *kp_finder_find_debug_file (KpFinder *self, const KpElfFile *program, const char *path,
                                      const char *build_id);

/* A KpFindSharedDwarf. */
KpElfFile *kp_finder_find_shared_dwarf (gpointer data, const char *path, const char *build_id);

/* @release: (nullable). The result may be a debug file, with no code. */
KpElfFile *kp_finder_find_vmlinux (KpFinder *self, const char *release, const char *build_id);

/* With no @build_id, it takes the user's word: the module of that @release under --symfs. */
KpElfFile *kp_finder_find_module (KpFinder *self, const char *name, const char *release,
                                  const char *build_id);
KpElfFile *kp_finder_find_module_debug_file (KpFinder *self, const char *name,
                                             const char *build_id);

/* Returns: (transfer full) (nullable): the path of @name in perf's cache entry for @build_id. */
char *kp_finder_locate_in_perf_cache (const char *build_id, const char *name);
