#include "src/archive/contents.h"

#include "src/analysis/functions.h"
#include "src/archive/archive.h"
#include "src/base/compare.h"
#include "src/base/text.h"
#include "src/profile/facts.h"
#include "src/report/layout.h"

typedef struct {
  const KpFrame *frame; /* One of the file's. */
  guint n_addresses;
  guint n_named;
  guint n_with_lines;
  guint n_listed; /* Functions whose machine code is there. */
} FileCounts;

typedef struct {
  GHashTable *files; /* FileCounts, by their frames. */
  FileCounts all;
  guint n_listed_in_guest;
  gboolean has_source;
  gboolean has_arguments;
} Counts;

static FileCounts *
get_file (Counts *self, const KpFrame *frame)
{
  FileCounts *file = g_hash_table_lookup (self->files, frame);

  if (file == NULL) {
    file = g_new0 (FileCounts, 1);
    file->frame = frame;
    g_hash_table_insert (self->files, (gpointer) frame, file);
  }
  return file;
}

static void
count_address (FileCounts *file, const KpFrame *frame)
{
  file->n_addresses++;
  file->n_named += frame->name != NULL;
  file->n_with_lines += frame->source.path != NULL;
}

static void
count_frames (Counts *self, const KpStackTable *stacks)
{
  for (KpFrameId id = 0; id < kp_stack_table_count_frames (stacks); id++) {
    const KpFrame *frame = kp_stack_table_get_frame (stacks, id);

    self->has_arguments |= frame->kind == KP_FRAME_PROCESS && frame->process.arguments != NULL;
    if (frame->kind == KP_FRAME_CODE && frame->source.inline_depth == 0) {
      count_address (get_file (self, frame), frame);
      count_address (&self->all, frame);
    }
  }
}

static void
count_listing (gpointer frame, gpointer value, gpointer data)
{
  const GArray *instructions = ((const KpListing *) value)->instructions;
  gboolean has_code = FALSE;
  Counts *self = data;

  for (guint i = 0; i < instructions->len; i++) {
    has_code |= g_array_index (instructions, KpInstruction, i).text != NULL;
    self->has_source |= g_array_index (instructions, KpInstruction, i).line_text != NULL;
  }
  get_file (self, frame)->n_listed += has_code;
  self->all.n_listed += has_code;
  self->n_listed_in_guest += has_code && kp_layer_is_guest (((const KpFrame *) frame)->layer);
}

static int
compare_files (gconstpointer left, gconstpointer right)
{
  const FileCounts *a = left, *b = right;
  int order = kp_compare_falling (a->frame->layer, b->frame->layer);

  if (order == 0)
    order = kp_compare_falling (a->n_addresses, b->n_addresses);
  return order != 0 ? order : g_strcmp0 (a->frame->mapping.path, b->frame->mapping.path);
}

static void
append_files (const Counts *self, GString *out)
{
  g_autoptr (GList) files = g_list_sort (g_hash_table_get_values (self->files), compare_files);

  g_string_append (out, "\nAddresses   Named  With lines  Functions with code  File\n");
  for (const GList *item = files; item != NULL; item = item->next) {
    const FileCounts *file = item->data;
    const char *path = file->frame->mapping.path;
    g_autofree char *name = kp_text_escape (path != NULL ? path : "no file", NULL);

    g_string_append_printf (
        out, "%9s %7s %11s %20s  %s (%s)\n", kp_figure_count (file->n_addresses).text,
        kp_figure_count (file->n_named).text, kp_figure_count (file->n_with_lines).text,
        kp_figure_count (file->n_listed).text, name, kp_layer_id (file->frame->layer));
  }
}

static void
append_recording (const KpArchive *archive, const KpProfile *profile, const Counts *counts,
                  GString *out)
{
  const char *name = kp_profile_get_fact (profile, KP_FACT_NAME);
  const KpFigure duration = kp_figure_time (kp_profile_get_duration_ns (profile));

  if (kp_archive_get_profile_file (archive) != NULL)
    kp_layout_paragraph (out, "A profile of %s, %s long, as it was saved%s.",
                         name != NULL ? name : "a VM", duration.text,
                         counts->has_arguments ? ", with the arguments of the guest's processes"
                                               : "");
  else
    kp_layout_paragraph (out, "%s samples of %s in %s, from a perf.data, with no stack bytes.",
                         kp_figure_count (kp_profile_get_events (profile)->len).text,
                         kp_profile_get_fact (profile, KP_FACT_EVENT), duration.text);
}

static void
append_totals (const Counts *self, GString *out)
{
  g_string_append_printf (out, "  Names: for %s of %s code addresses, and source lines for %s\n",
                          kp_figure_count (self->all.n_named).text,
                          kp_figure_count (self->all.n_addresses).text,
                          kp_figure_count (self->all.n_with_lines).text);
  g_string_append_printf (
      out, "  Functions with machine code: %s of the host's, %s of the guest's\n",
      kp_figure_count (self->all.n_listed - self->n_listed_in_guest).text,
      self->n_listed_in_guest > 0 ? kp_figure_count (self->n_listed_in_guest).text : "none");
  g_string_append_printf (out, "  Source text: %s\n",
                          self->has_source ? "the lines of those functions, where it was found"
                                           : "none");
}

static gboolean
describe_part (GBytes *file, const char *event, gboolean with_files, GString *out, GError **error)
{
  g_autoptr (KpArchive) archive = kp_archive_open (file, event, error);
  g_autoptr (KpProfile) profile = NULL;
  g_autoptr (KpNames) names = NULL;
  g_autoptr (GHashTable) listings = NULL;
  g_autoptr (GHashTable) files =
      g_hash_table_new_full (kp_frame_hash_file, kp_frames_share_file, NULL, g_free);
  Counts counts = { files };

  if (archive == NULL ||
      (profile = kp_archive_load_profile (archive, &(KpLoadOptions){ KP_DETAIL_TOTALS }, error)) ==
          NULL ||
      (names = kp_archive_load_names (archive, error)) == NULL ||
      (listings = kp_archive_load_listings (archive, error)) == NULL)
    return FALSE;
  kp_names_apply (names, profile, KP_RESOLVE_INLINES);
  count_frames (&counts, kp_profile_get_stacks (profile));
  g_hash_table_foreach (listings, count_listing, &counts);

  append_recording (archive, profile, &counts, out);
  append_totals (&counts, out);
  if (with_files)
    append_files (&counts, out);
  return TRUE;
}

gboolean
kp_archive_describe (GBytes *file, gboolean with_files, GString *out, GError **error)
{
  g_autoptr (KpArchive) archive = kp_archive_open (file, NULL, error);
  const GPtrArray *events = archive != NULL ? kp_archive_get_events (archive) : NULL;

  if (archive == NULL || !describe_part (file, NULL, with_files, out, error))
    return FALSE;
  for (guint i = 1; i < events->len; i++) {
    kp_layout_paragraph (g_string_append_c (out, '\n'),
                         "With --event %s:", (const char *) events->pdata[i]);
    if (!describe_part (file, events->pdata[i], with_files, out, error))
      return FALSE;
  }
  return TRUE;
}
