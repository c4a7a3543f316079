#include "src/naming/binary-files.h"

#include "src/profile/facts.h"
#include "src/symbols/build-id.h"
#include "src/symbols/demangle.h"
#include "src/symbols/kernel-names.h"
#include "src/symbols/module-layout.h"
#include "src/symbols/vmlinux.h"

typedef enum {
  KIND_PROGRAM,
  KIND_KERNEL,
  KIND_MODULE,
} Kind;

struct _KpBinaryFiles {
  KpFinder *finder;
  Kind kind;
  char *path;
  char *build_id;
  gboolean is_identified; /* As the very build that was recorded. */
  KpElfFile *program;     /* At least one of the two is set. */
  KpElfFile *debug;
  guint64 origin;       /* What a frame's offsets count from. */
  guint64 certain_size; /* How far that is known to hold. */

  /* Made when first needed. */
  KpElfSymbols *symbols;
  KpSourceMap *source;
  gboolean has_sought_source;
};

static KpElfFile *
get_fullest (const KpBinaryFiles *self)
{
  return self->debug != NULL ? self->debug : self->program;
}

static void
open_program (KpBinaryFiles *self)
{
  if (self->build_id != NULL) {
    self->program = kp_finder_find_program (self->finder, self->path, self->build_id, FALSE);
  } else {
    g_autofree char *path = g_strconcat (kp_finder_get_root (self->finder), self->path, NULL);

    self->program = kp_elf_file_new_for_path (path);
    if (self->program != NULL && kp_elf_file_get_build_id (self->program) != NULL)
      g_clear_pointer (&self->program, kp_elf_file_unref);
  }
  if (self->program == NULL || !kp_elf_file_has_dwarf (self->program))
    self->debug =
        kp_finder_find_debug_file (self->finder, self->program, self->path, self->build_id);
}

static gboolean
open_kernel (KpBinaryFiles *self, KpElfFile *given, const char *release, const char *origin)
{
  if (given != NULL && (self->build_id == NULL ||
                        kp_build_ids_match (kp_elf_file_get_build_id (given), self->build_id)))
    self->program = kp_elf_file_ref (given);
  else if (self->build_id != NULL)
    self->program = kp_finder_find_vmlinux (self->finder, release, self->build_id);
  return self->program != NULL &&
         kp_vmlinux_find (self->program, origin != NULL ? origin : "_text", &self->origin);
}

static gboolean
open_module (KpBinaryFiles *self, const char *release, const char *section)
{
  KpElfFile **files[] = { &self->program, &self->debug };
  GElf_Shdr header;

  self->program = kp_finder_find_module (self->finder, self->path, release, self->build_id);
  if (self->build_id != NULL && (self->program == NULL || !kp_elf_file_has_dwarf (self->program)))
    self->debug = kp_finder_find_module_debug_file (self->finder, self->path, self->build_id);

  self->origin = KP_MODULE_BASE;
  self->certain_size = 0;
  for (gsize i = 0; i < G_N_ELEMENTS (files); i++) {
    const guint64 certain_size = *files[i] != NULL ? kp_module_lay_out (*files[i]) : 0;

    self->certain_size = MAX (self->certain_size, certain_size);
  }
  if (section == NULL || get_fullest (self) == NULL)
    return TRUE;
  if (!kp_elf_file_find_section (get_fullest (self), section, &header))
    return FALSE;
  self->origin = header.sh_addr;
  self->certain_size = header.sh_size;
  return TRUE;
}

/* Whether the files have the function that the recording saw, and in the same place. */
static gboolean
agrees_with (KpBinaryFiles *self, const KpFrame *frame)
{
  const KpElfFunction *function =
      kp_binary_files_find_function (self, self->origin + frame->offset);
  g_autofree char *demangled = function != NULL ? kp_demangle (function->name) : NULL;

  return function != NULL && function->start == self->origin + frame->function_offset &&
         (g_str_equal (function->name, frame->name) || g_strcmp0 (demangled, frame->name) == 0);
}

/* Whether they agree with every named frame of @frame's file, in more than one function. */
static gboolean
agrees_with_all (KpBinaryFiles *self, const KpStackTable *stacks, const KpFrame *frame)
{
  const KpFrame *first = NULL;
  gboolean has_several = FALSE;

  for (KpFrameId id = 0; id < kp_stack_table_count_frames (stacks); id++) {
    const KpFrame *other = kp_stack_table_get_frame (stacks, id);

    if (!kp_frame_names_guest_code (other) || !kp_frames_share_file (frame, other))
      continue;
    if (!agrees_with (self, other))
      return FALSE;
    first = first != NULL ? first : other;
    has_several |= other->function_offset != first->function_offset;
  }
  return has_several;
}

/* A guest's path means nothing on this machine. So with no build ID, a file has to lie under
 * --symfs, and to fit the names that the recording found. */
static gboolean
open_guest_program (KpBinaryFiles *self, const KpProfile *profile, const KpFrame *frame)
{
  if (self->build_id == NULL && *kp_finder_get_root (self->finder) == '\0')
    return FALSE;
  open_program (self);
  if (self->build_id == NULL && self->program != NULL)
    self->is_identified = agrees_with_all (self, kp_profile_get_stacks (profile), frame);
  return self->is_identified;
}

KpBinaryFiles *
kp_binary_files_open (KpSymbolOrigins *origins, const KpProfile *profile, const KpFrame *frame)
{
  const KpMapping *mapping = &frame->mapping;
  const char *release = kp_profile_get_fact (
      profile, kp_layer_is_guest (frame->layer) ? KP_FACT_GUEST_KERNEL : KP_FACT_HOST_KERNEL);
  g_autoptr (KpBinaryFiles) self = NULL;
  gboolean is_usable = TRUE;

  if (mapping->path == NULL || g_strcmp0 (mapping->section, KP_SECTION_UNREAD_FILE) == 0)
    return NULL;
  self = g_new (KpBinaryFiles, 1);
  *self = (KpBinaryFiles){
    .finder = kp_symbol_origins_get_finder (origins, frame->layer),
    .path = g_strdup (mapping->path),
    .build_id = g_strdup (mapping->build_id),
    .is_identified = mapping->build_id != NULL,
    .certain_size = G_MAXUINT64,
  };
  if (frame->layer == KP_LAYER_GUEST_USER) {
    self->kind = KIND_PROGRAM;
    is_usable = open_guest_program (self, profile, frame);
  } else if (frame->layer == KP_LAYER_HOST_USER) {
    self->kind = KIND_PROGRAM;
    open_program (self);
  } else if (g_str_equal (mapping->path, KP_KERNEL_PATH)) {
    self->kind = KIND_KERNEL;
    is_usable = open_kernel (self, kp_symbol_origins_get_kernel (origins, frame->layer)->vmlinux,
                             release, mapping->section);
  } else if (!kp_kernel_name_is_pseudo_module (mapping->path)) {
    self->kind = KIND_MODULE;
    is_usable = open_module (self, release, mapping->section);
  }
  return is_usable && get_fullest (self) != NULL ? g_steal_pointer (&self) : NULL;
}

void
kp_binary_files_free (KpBinaryFiles *self)
{
  if (self == NULL)
    return;
  kp_source_map_free (self->source);
  kp_elf_symbols_free (self->symbols);
  kp_elf_file_unref (self->program);
  kp_elf_file_unref (self->debug);
  g_free (self->path);
  g_free (self->build_id);
  g_free (self);
}

guint
kp_binary_files_get_machine (const KpBinaryFiles *self)
{
  return kp_elf_file_get_header (get_fullest (self))->e_machine;
}

const KpElfFunction *
kp_binary_files_find_function (KpBinaryFiles *self, guint64 address)
{
  if (self->symbols == NULL)
    self->symbols = kp_elf_symbols_load (self->program, self->debug);
  return kp_elf_symbols_lookup (self->symbols, address);
}

gboolean
kp_binary_files_place (KpBinaryFiles *self, const KpFrame *frame, guint64 *address)
{
  const gboolean is_within_reach = frame->offset < self->certain_size;

  *address = self->origin + frame->offset;
  /* /proc/PID/stack gives a name, and no address. */
  if (self->kind != KIND_PROGRAM && frame->name != NULL && frame->offset == 0)
    return agrees_with (self, frame);
  if (frame->name == NULL)
    return is_within_reach && (self->is_identified || self->kind == KIND_MODULE);
  /* Without a module list, offsets count from the first symbol, which may not be the start. */
  if (self->is_identified && (self->kind != KIND_MODULE || frame->mapping.section != NULL))
    return is_within_reach;
  return agrees_with (self, frame);
}

guint
kp_binary_files_find_source (KpBinaryFiles *self, guint64 address,
                             KpSourceLevel levels[KP_SOURCE_MAX_LEVELS])
{
  if (!self->has_sought_source && kp_elf_file_has_dwarf (get_fullest (self)))
    self->source = kp_source_map_new (
        get_fullest (self), kp_split_files_new (kp_finder_get_root (self->finder), self->path),
        kp_finder_find_shared_dwarf, self->finder);
  self->has_sought_source = TRUE;
  return self->source != NULL ? kp_source_map_lookup (self->source, address, levels) : 0;
}

const KpSourceFlaw *
kp_binary_files_get_flaw (const KpBinaryFiles *self)
{
  return self->source != NULL ? kp_source_map_get_flaw (self->source) : NULL;
}

gboolean
kp_binary_files_fits_text (KpBinaryFiles *self, guint64 start, guint64 end, const char *path,
                           char *const *lines)
{
  return kp_source_map_fits_text (self->source, start, end, path, lines);
}

guint64
kp_binary_files_get_built_at (const KpBinaryFiles *self)
{
  const guint64 fullest_at = kp_elf_file_get_written_at (get_fullest (self));

  return self->program != NULL && kp_elf_file_get_written_at (self->program) != 0
             ? MIN (fullest_at, kp_elf_file_get_written_at (self->program))
             : fullest_at;
}

KpCursor
kp_binary_files_read_code (KpBinaryFiles *self, guint64 address)
{
  if (self->program == NULL && self->kind == KIND_PROGRAM)
    self->program = kp_finder_find_program (self->finder, self->path, self->build_id, TRUE);
  return self->program != NULL ? kp_elf_file_get_bytes (self->program, address) : kp_cursor ("", 0);
}
