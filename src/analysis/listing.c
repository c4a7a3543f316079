#include "src/analysis/listing.h"

#include "src/analysis/disassembler.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/io.h"
#include "src/base/text.h"

#define MAX_FUNCTION_SIZE (1 << 20)
#define MAX_SOURCE_SIZE (16 << 20)

KpListing *
kp_listing_new (const KpFrame *frame, KpLack lack)
{
  KpListing *self = g_rc_box_new (KpListing);

  *self =
      (KpListing){ *frame, lack, .instructions = g_array_new (FALSE, FALSE, sizeof (KpInstruction)),
                   .strings = g_string_chunk_new (256) };
  kp_frame_keep_strings (&self->frame, self->strings);
  return self;
}

KpListing *
kp_listing_ref (KpListing *self)
{
  return g_rc_box_acquire (self);
}

static void
clear_listing (gpointer data)
{
  KpListing *self = data;

  g_array_unref (self->instructions);
  g_string_chunk_free (self->strings);
}

void
kp_listing_unref (KpListing *self)
{
  g_rc_box_release_full (self, clear_listing);
}

void
kp_listing_add (KpListing *self, KpInstruction instruction)
{
  const char **texts[] = { &instruction.text, &instruction.place.path, &instruction.line_text,
                           &instruction.inlined };

  for (gsize i = 0; i < G_N_ELEMENTS (texts); i++)
    *texts[i] = kp_text_keep (self->strings, *texts[i]);
  g_array_append_val (self->instructions, instruction);
}

static void
add_with_line (KpListing *self, KpBinaryFiles *binary, KpInstruction instruction)
{
  KpSourceLevel levels[KP_SOURCE_MAX_LEVELS];
  const guint n_levels = kp_binary_files_find_source (binary, instruction.address, levels);

  if (n_levels > 0 && levels[0].path != NULL) {
    instruction.place = (KpSourcePlace){ levels[0].path, levels[0].line };
    instruction.inlined = levels[n_levels - 1].function;
  }
  kp_listing_add (self, instruction);
}

static void
disassemble (KpListing *self, KpBinaryFiles *binary, guint64 start, guint64 end)
{
  g_autoptr (KpDisassembler) disassembler =
      kp_disassembler_new (kp_binary_files_get_machine (binary));
  KpCursor code = kp_binary_files_read_code (binary, start);

  while (disassembler != NULL && start + code.offset < end && code.offset < MAX_FUNCTION_SIZE) {
    const guint64 address = start + code.offset;
    g_autofree char *text = kp_disassembler_next (disassembler, &code, address);

    if (text == NULL)
      break;
    add_with_line (self, binary, (KpInstruction){ address, text });
  }
  self->decoded_end = start + code.offset;
  if (code.size == 0)
    self->lack = KP_LACKS_CODE;
  else if (self->decoded_end < end)
    self->lack = KP_LACKS_DECODING;
}

/* A file at the compiler's own path has changed if it is newer than the program. The date of a copy
 * under --symfs says nothing, so there the compiler's columns have to tell.
 * Returns: (transfer full) (nullable): its lines, if it was found and fits the code. */
static GStrv
try_source (const KpListing *self, KpBinaryFiles *binary, const char *candidate, const char *path,
            gboolean *is_stale)
{
  const KpInstruction *code = (const KpInstruction *) self->instructions->data;
  const guint64 built_at = kp_binary_files_get_built_at (binary);
  kp_autofd int fd = kp_file_open_regular (candidate, NULL);
  g_autoptr (GBytes) bytes = fd >= 0 ? kp_io_read_to_end (fd, MAX_SOURCE_SIZE, NULL) : NULL;
  g_autofree char *text = NULL;
  g_auto (GStrv) lines = NULL;

  if (bytes == NULL)
    return NULL;
  text = g_strndup (g_bytes_get_data (bytes, NULL), g_bytes_get_size (bytes));
  lines = g_strsplit (text != NULL ? text : "", "\n", -1);
  if ((!g_str_equal (candidate, path) || built_at == 0 ||
       kp_file_get_written_at (fd) <= built_at) &&
      kp_binary_files_fits_text (binary, code[0].address,
                                 code[self->instructions->len - 1].address + 1, path, lines))
    return g_steal_pointer (&lines);
  *is_stale = TRUE;
  return NULL;
}

/* Gives the text of its line to each instruction that came from @path. */
static void
read_source (KpListing *self, KpBinaryFiles *binary, const char *root, const char *path)
{
  g_autofree char *in_root = g_build_filename (root, path, NULL);
  gboolean is_stale = FALSE;
  g_auto (GStrv) lines = try_source (self, binary, in_root, path, &is_stale);
  guint n_lines;

  if (lines == NULL && !g_str_equal (in_root, path))
    lines = try_source (self, binary, path, path, &is_stale);
  if (lines == NULL && is_stale)
    self->lack = KP_LACKS_FRESH_SOURCE;

  n_lines = lines != NULL ? g_strv_length (lines) : 0;
  for (guint i = 0; i < self->instructions->len; i++) {
    KpInstruction *instruction = &g_array_index (self->instructions, KpInstruction, i);
    const guint32 line = instruction->place.line;

    if (instruction->place.path == path && line > 0 && line <= n_lines)
      instruction->line_text = kp_text_keep (self->strings, g_strchomp (lines[line - 1]));
  }
}

static void
read_sources (KpListing *self, KpBinaryFiles *binary, const char *root)
{
  /* Equal texts of a listing have one address. */
  g_autoptr (GHashTable) paths = g_hash_table_new (NULL, NULL);

  for (guint i = 0; i < self->instructions->len; i++) {
    const char *path = g_array_index (self->instructions, KpInstruction, i).place.path;

    if (path != NULL && g_hash_table_add (paths, (gpointer) path))
      read_source (self, binary, root, path);
  }
  if (g_hash_table_size (paths) == 0 && self->lack == KP_LACKS_NOTHING)
    self->lack = KP_LACKS_LINES;
}

KpListing *
kp_listing_read (KpBinaryFiles *binary, const KpFrame *frame, const GArray *offsets,
                 const char *root)
{
  const guint64 last_offset = g_array_index (offsets, guint64, offsets->len - 1);
  const KpElfFunction *function;
  KpListing *self;
  guint64 address;

  if (!kp_binary_files_place (binary, frame, &address))
    return kp_listing_new (frame, KP_LACKS_FILE);
  self = kp_listing_new (frame, KP_LACKS_NOTHING);
  self->shift = address - frame->offset;
  function = kp_binary_files_find_function (binary, address);
  disassemble (self, binary, frame->function_offset + self->shift,
               function != NULL ? function->start + function->size : last_offset + self->shift + 1);
  for (guint i = 0; i < offsets->len; i++) {
    address = g_array_index (offsets, guint64, i) + self->shift;
    if (address >= self->decoded_end)
      add_with_line (self, binary, (KpInstruction){ address });
  }
  read_sources (self, binary, root);
  return self;
}

static const char *
describe_missing_file (const KpFrame *frame)
{
  const KpLayer layer = frame->layer;

  if (layer == KP_LAYER_HOST_USER && frame->mapping.path == NULL)
    return "A JIT made it, so no file holds its instructions.";
  if (layer == KP_LAYER_GUEST_KERNEL)
    return "Its file wasn't found: give --guestvmlinux, or for a module --symfs.";
  return layer == KP_LAYER_HOST_KERNEL
             ? "Its file wasn't found: give --vmlinux, or for a module --symfs."
             : "Its file wasn't found: give the recorded system's root with --symfs.";
}

const char *
kp_listing_describe_lack (const KpListing *self)
{
  switch (self->lack) {
  case KP_LACKS_FILE:
    return describe_missing_file (&self->frame);
  case KP_LACKS_CODE:
    return "There is no disassembly: give the file itself, not only its debug file.";
  case KP_LACKS_DECODING:
    return "This version of capstone can't decode all of it; objdump -d shows the rest.";
  case KP_LACKS_LINES:
    return kp_layer_is_guest (self->frame.layer)
               ? "There are no source lines: give its debug file with --symfs, or fetch it with "
                 "--guest-debuginfod."
               : "There are no source lines: give its debug file with --symfs, or fetch it with "
                 "--debuginfod.";
  case KP_LACKS_FRESH_SOURCE:
    return "A source file isn't shown, as it has changed since the build; put the one that was "
           "compiled under --symfs.";
  case KP_LACKS_ARCHIVED_SOURCE:
    return "The archive has the numbers of the source lines, but not their text: archive the "
           "original profile again, with --source.";
  case KP_LACKS_ARCHIVED_GUEST_CODE:
    return "The archive has none of the guest's code: archive the original profile again, with "
           "--guest-code, or give the guest's files with --symfs or --guestvmlinux.";
  default:
    return NULL;
  }
}
