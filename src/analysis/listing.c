#include "src/analysis/listing.h"

#include "src/analysis/disassembler.h"
#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/base/io.h"

#define MAX_FUNCTION_SIZE (1 << 20)
#define MAX_SOURCE_SIZE (16 << 20)

static int
compare_addresses (gconstpointer left, gconstpointer right)
{
  const KpInstructionShare *a = left, *b = right;

  return (a->address > b->address) - (a->address < b->address);
}

/* Returns: where decoding stopped. */
static guint64
disassemble (KpAnnotation *self, guint64 start, guint64 end)
{
  g_autoptr (KpDisassembler) disassembler =
      kp_disassembler_new (kp_binary_files_get_machine (self->binary));
  KpCursor code = kp_binary_files_read_code (self->binary, start);

  while (disassembler != NULL && start + code.offset < end && code.offset < MAX_FUNCTION_SIZE) {
    KpInstructionShare share = { .address = start + code.offset };

    share.text = kp_disassembler_next (disassembler, &code, share.address);
    if (share.text == NULL)
      break;
    g_array_append_val (self->instructions, share);
  }
  if (code.size == 0)
    self->lack = "There is no disassembly: give the file itself, not only its debug file.";
  else if (start + code.offset < end)
    self->lack = "This version of capstone can't decode all of it; objdump -d shows the rest.";
  return start + code.offset;
}

/* Returns: what turns a frame's offset into an address. */
static guint64
list_code (KpAnnotation *self, guint64 last_offset, guint64 *decoded_end)
{
  const KpElfFunction *function;
  guint64 address, shift;

  if (self->binary == NULL || !kp_binary_files_place (self->binary, self->frame, &address)) {
    g_clear_pointer (&self->binary, kp_binary_files_free);
    self->lack = self->frame->layer == KP_LAYER_GUEST_KERNEL
                     ? "Its file wasn't found: give --guestvmlinux, or for a module --symfs."
                 : self->frame->layer == KP_LAYER_HOST_KERNEL
                     ? "Its file wasn't found: give --vmlinux, or for a module --symfs."
                     : "Its file wasn't found: give the recorded system's root with --symfs.";
    return 0;
  }
  shift = address - self->frame->offset;
  function = kp_binary_files_find_function (self->binary, address);
  *decoded_end =
      disassemble (self, self->frame->function_offset + shift,
                   function != NULL ? function->start + function->size : last_offset + shift + 1);
  return shift;
}

/* Both are sorted. What lies beyond the decoded code gets entries of its own. */
static void
add_samples (GArray *instructions, const GArray *samples, guint64 shift, guint64 decoded_end)
{
  guint index = 0;

  for (guint i = 0; i < samples->len; i++) {
    const KpInstructionShare *sample = &g_array_index (samples, KpInstructionShare, i);
    const KpInstructionShare place = { .address = sample->address + shift };
    KpInstructionShare *target;

    if (instructions->len == 0 ||
        (place.address >= decoded_end &&
         g_array_index (instructions, KpInstructionShare, instructions->len - 1).address !=
             place.address))
      g_array_append_val (instructions, place);
    while (index + 1 < instructions->len &&
           g_array_index (instructions, KpInstructionShare, index + 1).address <= place.address)
      index++;
    target = &g_array_index (instructions, KpInstructionShare, index);
    kp_amount_merge (&target->self, sample->self);
    kp_amount_merge (&target->total, sample->total);
  }
}

static int
compare_lines (gconstpointer left, gconstpointer right)
{
  const KpSourcePlace *a = &((const KpLineShare *) left)->place;
  const KpSourcePlace *b = &((const KpLineShare *) right)->place;
  const int order = g_strcmp0 (a->path, b->path);

  return order != 0 ? order : (a->line > b->line) - (a->line < b->line);
}

static void
add_to_line (GArray *lines, const KpInstructionShare *instruction)
{
  const KpLineShare blank = { instruction->place };
  guint index = lines->len;

  while (index > 0 && compare_lines (&g_array_index (lines, KpLineShare, index - 1), &blank) > 0)
    index--;
  if (index == 0 || compare_lines (&g_array_index (lines, KpLineShare, index - 1), &blank) != 0)
    g_array_insert_val (lines, index++, blank);
  kp_amount_merge (&g_array_index (lines, KpLineShare, index - 1).self, instruction->self);
  kp_amount_merge (&g_array_index (lines, KpLineShare, index - 1).total, instruction->total);
}

static void
find_lines (KpAnnotation *self)
{
  for (guint i = 0; i < self->instructions->len; i++) {
    KpInstructionShare *share = &g_array_index (self->instructions, KpInstructionShare, i);
    KpSourceLevel levels[KP_SOURCE_MAX_LEVELS];
    const guint n_levels = kp_binary_files_find_source (self->binary, share->address, levels);

    if (n_levels == 0 || levels[0].path == NULL)
      continue;
    share->place = (KpSourcePlace){ levels[0].path, levels[0].line };
    share->inner = levels[n_levels - 1];
    add_to_line (self->lines, share);
  }
  if (self->lines->len == 0 && self->lack == NULL)
    self->lack = kp_layer_is_guest (self->frame->layer)
                     ? "There are no source lines: give its debug file, or set DEBUGINFOD_URLS "
                       "and give --guest-debuginfod."
                     : "There are no source lines: install its debug file, or set DEBUGINFOD_URLS.";
}

/* A file at the compiler's own path has changed if it is newer than the program. The date of a copy
 * under --symfs says nothing, so there the compiler's columns have to tell.
 * Returns: (transfer full) (nullable): its lines, if it was found and fits the code. */
static GStrv
try_source (KpAnnotation *self, const char *candidate, const char *path, gboolean *is_stale)
{
  const KpInstructionShare *code = (const KpInstructionShare *) self->instructions->data;
  const guint64 built_at = kp_binary_files_get_built_at (self->binary);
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
      kp_binary_files_fits_text (self->binary, code[0].address,
                                 code[self->instructions->len - 1].address + 1, path, lines))
    return g_steal_pointer (&lines);
  *is_stale = TRUE;
  return NULL;
}

static GStrv
read_source (KpAnnotation *self, const char *root, const char *path)
{
  g_autofree char *in_root = g_build_filename (root, path, NULL);
  gboolean is_stale = FALSE;
  GStrv lines = try_source (self, in_root, path, &is_stale);

  if (lines == NULL && !g_str_equal (in_root, path))
    lines = try_source (self, path, path, &is_stale);
  if (lines == NULL && is_stale)
    self->lack = "A source file isn't shown, as it has changed since the build; put the one that "
                 "was compiled under --symfs.";
  return lines != NULL ? lines : g_new0 (char *, 1);
}

static void
read_lines (KpAnnotation *self, const char *root)
{
  const GArray *lines = self->lines;
  g_auto (GStrv) texts = NULL;
  const char *path = NULL;
  guint n_texts = 0;

  for (guint i = 0; i < lines->len; i++) {
    KpLineShare *line = &g_array_index (lines, KpLineShare, i);

    if (g_strcmp0 (path, line->place.path) != 0) {
      path = line->place.path;
      g_strfreev (texts);
      texts = read_source (self, root, path);
      n_texts = g_strv_length (texts);
    }
    if (line->place.line > 0 && line->place.line <= n_texts)
      line->text = g_strchomp (g_strdup (texts[line->place.line - 1]));
  }
}

void
kp_listing_fill (KpAnnotation *annotation, const char *root)
{
  g_autoptr (GArray) samples = g_array_copy (annotation->instructions);
  guint64 shift, decoded_end = 0;

  g_array_set_size (annotation->instructions, 0);
  g_array_sort (samples, compare_addresses);
  shift =
      list_code (annotation, g_array_index (samples, KpInstructionShare, samples->len - 1).address,
                 &decoded_end);
  add_samples (annotation->instructions, samples, shift, decoded_end);
  if (annotation->binary != NULL)
    find_lines (annotation);
  read_lines (annotation, root);
}
