#include "src/naming/finder.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <zlib.h>

#include "src/naming/module-index.h"
#include "src/symbols/build-id.h"
#include "src/symbols/source-map.h"

typedef struct {
  char *path;
  KpModuleIndex *modules; /* Made when first needed. */
} Root;

struct _KpFinder {
  Root roots[2]; /* The user's first. */
  guint n_roots;
  KpDownloader *downloader;
};

KpFinder *
kp_finder_new (const char *symfs, KpDownloader *downloader)
{
  KpFinder *self = g_new0 (KpFinder, 1);

  if (symfs != NULL)
    self->roots[self->n_roots++].path = g_strdup (symfs);
  self->roots[self->n_roots++].path = g_strdup ("");
  self->downloader = downloader;
  /* GLib remembers it, and a confined child is another user. */
  g_get_home_dir ();
  return self;
}

void
kp_finder_free (KpFinder *self)
{
  if (self == NULL)
    return;
  for (guint i = 0; i < self->n_roots; i++) {
    g_free (self->roots[i].path);
    kp_module_index_free (self->roots[i].modules);
  }
  g_free (self);
}

const char *
kp_finder_get_root (const KpFinder *self)
{
  return self->roots[0].path;
}

char *
kp_finder_locate_in_perf_cache (const char *build_id, const char *name)
{
  if (!kp_build_id_is_valid (build_id))
    return NULL;
  return g_strdup_printf ("%s/.debug/.build-id/%.2s/%.*s/%s", g_get_home_dir (), build_id,
                          KP_BUILD_ID_PERF_LENGTH - 2, build_id + 2, name);
}

/* Does nothing if an earlier try has found the file. */
G_GNUC_PRINTF (3, 4)
static void
try_path (KpElfFile **found, const char *build_id, const char *format, ...)
{
  g_autofree char *path = NULL;
  va_list args;

  if (*found != NULL)
    return;
  va_start (args, format);
  path = g_strdup_vprintf (format, args);
  va_end (args);
  *found = kp_elf_file_new_if_built_as (path, build_id);
}

static void
try_perf_cache (KpElfFile **found, const char *build_id, const char *name)
{
  g_autofree char *path = kp_finder_locate_in_perf_cache (build_id, name);

  if (path != NULL)
    try_path (found, build_id, "%s", path);
}

static void
try_debug_id (const KpFinder *self, KpElfFile **found, const char *build_id)
{
  for (guint i = 0; i < self->n_roots; i++) {
    g_autofree char *path = kp_build_id_locate_debug_file (self->roots[i].path, build_id);

    if (path != NULL)
      try_path (found, build_id, "%s", path);
  }
  try_perf_cache (found, build_id, "debug");
}

static KpElfFile *
or_download (KpFinder *self, KpElfFile *found, KpDownloadKind kind, const char *path,
             const char *build_id)
{
  g_autofree char *name = path != NULL ? g_path_get_basename (path) : g_strdup (build_id);

  return found != NULL ? found : kp_downloader_fetch (self->downloader, kind, name, build_id);
}

KpElfFile *
kp_finder_find_program (KpFinder *self, const char *path, const char *build_id,
                        gboolean may_download)
{
  KpElfFile *found = NULL;

  if (path != NULL && path[0] == '/') {
    for (guint i = 0; i < self->n_roots; i++)
      try_path (&found, build_id, "%s%s", self->roots[i].path, path);
    /* People also copy the few files that matter into one folder. */
    if (self->n_roots > 1)
      try_path (&found, build_id, "%s%s", self->roots[0].path, strrchr (path, '/'));
  }
  try_perf_cache (&found, build_id, "elf");
  try_perf_cache (&found, build_id, "vdso");
  return may_download ? or_download (self, found, KP_DOWNLOAD_PROGRAM, path, build_id) : found;
}

static gboolean
belongs_to (const KpElfFile *debug, const char *build_id, GElf_Word checksum)
{
  const KpCursor bytes = kp_cursor_for_bytes (kp_elf_file_get_binary (debug));

  if (build_id != NULL)
    return kp_build_ids_match (kp_elf_file_get_build_id (debug), build_id);
  return crc32_z (0, bytes.data, bytes.size) == checksum;
}

static KpElfFile *
follow_debuglink (const char *root, const KpElfFile *program, const char *path)
{
  static const char *const places[][2] = { { "", "" },
                                           { "", "/.debug" },
                                           { "/usr/lib/debug", "" } };
  GElf_Word checksum;
  const char *link = dwelf_elf_gnu_debuglink (kp_elf_file_get_elf (program), &checksum);
  g_autofree char *folder = g_path_get_dirname (path);

  for (gsize i = 0; link != NULL && i < G_N_ELEMENTS (places); i++) {
    g_autofree char *candidate =
        g_strconcat (root, places[i][0], folder, places[i][1], "/", link, NULL);
    g_autoptr (KpElfFile) debug = kp_elf_file_new_for_path (candidate);
    GElf_Shdr header;

    /* The link's name may be the stripped program's own. */
    if (debug != NULL && kp_elf_file_find_section (debug, ".symtab", &header) &&
        belongs_to (debug, kp_elf_file_get_build_id (program), checksum))
      return g_steal_pointer (&debug);
  }
  return NULL;
}

KpElfFile *
kp_finder_find_debug_file (KpFinder *self, const KpElfFile *program, const char *path,
                           const char *build_id)
{
  KpElfFile *found = NULL;

  try_debug_id (self, &found, build_id);
  for (guint i = 0; i < self->n_roots && path != NULL && path[0] == '/'; i++) {
    if (found == NULL && program != NULL)
      found = follow_debuglink (self->roots[i].path, program, path);
    try_path (&found, build_id, "%s/usr/lib/debug%s", self->roots[i].path, path);
    try_path (&found, build_id, "%s%s.debug", self->roots[i].path, path);
  }
  return or_download (self, found, KP_DOWNLOAD_DEBUG_FILE, path, build_id);
}

KpElfFile *
kp_finder_find_shared_dwarf (gpointer data, const char *path, const char *build_id)
{
  KpFinder *self = data;
  /* Fedora's paths are relative, as "../../.dwz/NAME". */
  const char *in_debug_folder = strstr (path, ".dwz/");
  KpElfFile *found = NULL;

  try_debug_id (self, &found, build_id);
  for (guint i = 0; i < self->n_roots; i++) {
    if (path[0] == '/')
      try_path (&found, build_id, "%s%s", self->roots[i].path, path);
    if (in_debug_folder != NULL)
      try_path (&found, build_id, "%s/usr/lib/debug/%s", self->roots[i].path, in_debug_folder);
  }
  return or_download (self, found, KP_DOWNLOAD_DEBUG_FILE, path, build_id);
}

KpElfFile *
kp_finder_find_vmlinux (KpFinder *self, const char *release, const char *build_id)
{
  const gboolean has_release = release != NULL && strchr (release, '/') == NULL;
  KpElfFile *found = NULL;

  for (guint i = 0; i < self->n_roots && has_release; i++) {
    const char *root = self->roots[i].path;

    try_path (&found, build_id, "%s/usr/lib/debug/boot/vmlinux-%s", root, release);
    try_path (&found, build_id, "%s/usr/lib/debug/lib/modules/%s/vmlinux", root, release);
    try_path (&found, build_id, "%s/lib/modules/%s/build/vmlinux", root, release);
    try_path (&found, build_id, "%s/boot/vmlinux-%s", root, release);
  }
  if (self->n_roots > 1)
    try_path (&found, build_id, "%s/vmlinux", self->roots[0].path);
  try_debug_id (self, &found, build_id);
  return or_download (self, found, KP_DOWNLOAD_DEBUG_FILE, "vmlinux", build_id);
}

static gboolean
holds_code (const KpElfFile *module)
{
  GElf_Shdr header;

  return kp_elf_file_find_section (module, ".text", &header) && header.sh_type != SHT_NOBITS;
}

static KpElfFile *
find_module_in (Root *root, const char *name, const char *release, const char *build_id,
                gboolean (*is_wanted) (const KpElfFile *))
{
  g_autofree char *release_folder = g_strconcat ("/modules/", release, "/", NULL);
  const GPtrArray *paths;

  if (root->modules == NULL)
    root->modules = kp_module_index_new (root->path);
  paths = kp_module_index_lookup (root->modules, name);
  for (guint i = 0; paths != NULL && i < paths->len; i++) {
    const char *path = g_ptr_array_index (paths, i);
    g_autoptr (KpElfFile) module = NULL;

    if (release != NULL && strstr (path, release_folder) == NULL)
      continue;
    module = build_id != NULL ? kp_elf_file_new_if_built_as (path, build_id)
                              : kp_elf_file_new_for_path (path);
    if (module != NULL && is_wanted (module))
      return g_steal_pointer (&module);
  }
  return NULL;
}

KpElfFile *
kp_finder_find_module (KpFinder *self, const char *name, const char *release, const char *build_id)
{
  KpElfFile *found = NULL;

  if (build_id == NULL)
    return self->n_roots > 1 && release != NULL
               ? find_module_in (&self->roots[0], name, release, NULL, holds_code)
               : NULL;
  for (guint i = 0; i < self->n_roots && found == NULL; i++)
    found = find_module_in (&self->roots[i], name, NULL, build_id, holds_code);
  try_perf_cache (&found, build_id, "elf");
  return found;
}

KpElfFile *
kp_finder_find_module_debug_file (KpFinder *self, const char *name, const char *build_id)
{
  KpElfFile *found = NULL;

  try_debug_id (self, &found, build_id);
  for (guint i = 0; i < self->n_roots && found == NULL; i++)
    found = find_module_in (&self->roots[i], name, NULL, build_id, kp_elf_file_has_dwarf);
  return or_download (self, found, KP_DOWNLOAD_DEBUG_FILE, name, build_id);
}
