#include "kvm/reader/linux/processes.h"

#include <string.h>

#include "kvm/reader/cache.h"
#include "kvm/reader/linux/files.h"
#include "kvm/reader/linux/paths.h"
#include "src/base/search.h"

#define MAX_WEIGHT (8 << 20)
#define MAX_MAPPINGS (4 * KP_MAX_CENSUS_MAPPINGS)
#define MAX_ARGUMENTS_LENGTH 1024

/* Enough for the deepest tree that fits in memory. */
#define MAX_LOOKUP_STEPS 256
#define MAX_LOOKUPS_PER_SAMPLE 1024

typedef struct {
  /* These hold while it has so many pages of code. */
  guint64 n_code_pages;
  GArray *mappings;       /* Of KpCodeMapping, in order. */
  guint64 census_end_gva; /* Above it are only those that have been looked up. */

  gboolean is_described;
  char *program;
  char *arguments;
  guint64 cgroup_id;
  char *cgroup;
} Process;

struct _KpProcesses {
  KpKernelView *view;
  KpFiles *files;
  KpCache *processes;

  /* Of the latest sample. */
  KpSnapshotProgram seen;
  Process *process;
  guint n_lookups;

  /* A caller is mostly in its callee's file. */
  KpAddressRange last_gvas;
  KpMapped last_mapped; /* At their start. */
};

static void
process_free (gpointer data)
{
  Process *process = data;

  g_array_unref (process->mappings);
  g_free (process->program);
  g_free (process->arguments);
  g_free (process->cgroup);
  g_free (process);
}

/* An array may have twice the room that it uses. */
static gsize
weigh_process (gconstpointer data)
{
  const Process *process = data;

  return 2 * (KP_MAX_PATH_LENGTH + process->mappings->len * sizeof (KpCodeMapping)) +
         MAX_ARGUMENTS_LENGTH;
}

KpProcesses *
kp_processes_new (KpKernelView *view)
{
  KpProcesses *self = g_new (KpProcesses, 1);

  *self = (KpProcesses){ view, kp_files_new (view),
                         kp_cache_new (MAX_WEIGHT, weigh_process, process_free) };
  return self;
}

void
kp_processes_free (KpProcesses *self)
{
  if (self == NULL)
    return;
  kp_cache_free (self->processes);
  kp_files_free (self->files);
  kp_kernel_view_free (self->view);
  g_free (self);
}

static void
forget_mappings (Process *process, guint64 n_code_pages)
{
  g_clear_pointer (&process->mappings, g_array_unref);
  process->mappings = g_array_new (FALSE, FALSE, sizeof (KpCodeMapping));
  process->n_code_pages = n_code_pages;
  process->census_end_gva = 0;
}

/* A tree that is being changed can be out of order, or lack whole branches. The kernel's own count
 * leaves out writable code, so a whole census has at least as much. */
static gboolean
is_torn (const KpSnapshot *snapshot)
{
  const KpSnapshotProgram *program = &snapshot->header.program;
  KpCursor census = snapshot->census;
  guint64 last_end_gva = 0, size = 0;
  KpCodeMapping mapping;

  while (kp_cursor_read_copy (&census, &mapping, sizeof mapping, NULL)) {
    if (mapping.start_gva < last_end_gva || mapping.end_gva <= mapping.start_gva)
      return TRUE;
    size += mapping.end_gva - mapping.start_gva;
    last_end_gva = mapping.end_gva;
  }
  return program->census_end_gva >= KP_USER_END_GVA && size / KP_PAGE_SIZE < program->n_code_pages;
}

static void
take_census (Process *process, const KpSnapshot *snapshot)
{
  KpCursor census = snapshot->census;
  KpCodeMapping mapping;

  forget_mappings (process, snapshot->header.program.n_code_pages);
  while (kp_cursor_read_copy (&census, &mapping, sizeof mapping, NULL))
    g_array_append_val (process->mappings, mapping);
  process->census_end_gva = snapshot->header.program.census_end_gva;
}

void
kp_processes_turn_to (KpProcesses *self, const KpSnapshot *snapshot)
{
  const KpSnapshotProgram *seen = &snapshot->header.program;
  const KpCacheKey key = { { seen->mm_id, seen->mm_gva } };

  kp_kernel_view_advance (self->view, seen->taken_ns);
  kp_files_trim (self->files);
  kp_cache_trim (self->processes);
  self->seen = *seen;
  self->n_lookups = 0;
  self->last_gvas = (KpAddressRange){ 0 };
  self->process = kp_cache_lookup (self->processes, key);
  if (self->process == NULL) {
    self->process = kp_cache_add (self->processes, key, g_new0 (Process, 1));
    forget_mappings (self->process, seen->n_code_pages);
  }
  if (seen->census_end_gva != 0 && !is_torn (snapshot))
    take_census (self->process, snapshot);
}

static gboolean
is_alive (const KpProcesses *self, KpMemory *memory)
{
  return kp_peek (memory, self->seen.mm_gva + self->view->program->mm_id) == self->seen.mm_id &&
         kp_peek_u32 (memory, self->seen.mm_gva + self->view->lookup->mm_users) != 0;
}

static gboolean
has_same_code (const KpProcesses *self, KpMemory *memory)
{
  return is_alive (self, memory) &&
         kp_peek (memory, self->seen.mm_gva + self->view->program->mm_code_pages) ==
             self->seen.n_code_pages;
}

/* Returns: (transfer full) (nullable) */
static char *
read_arguments (const KpProcesses *self)
{
  const KpKernelView *view = self->view;
  const guint64 mm_gva = self->seen.mm_gva;
  const guint64 start_gva = kp_peek (view->recent, mm_gva + view->lookup->mm_arguments);
  const guint64 end_gva = kp_peek (view->recent, mm_gva + view->lookup->mm_arguments_end);
  const gsize length = MIN (end_gva - start_gva, MAX_ARGUMENTS_LENGTH);
  char text[MAX_ARGUMENTS_LENGTH + 1] = "";

  if (!is_alive (self, view->recent) ||
      !kp_memory_read_through (view->recent,
                               kp_peek (view->recent, mm_gva + view->program->mm_table), start_gva,
                               text, length) ||
      !is_alive (self, kp_kernel_view_look_again (self->view)))
    return NULL;
  for (gsize i = 0; i < length; i++)
    if (text[i] == '\0')
      text[i] = ' ';
  return g_strdup (g_strchomp (text));
}

void
kp_processes_read_texts (KpProcesses *self, gboolean with_arguments)
{
  Process *process = self->process;

  if (!process->is_described) {
    process->is_described = TRUE;
    process->program = kp_path_read_file (self->view, &self->seen.file);
    process->arguments = with_arguments ? read_arguments (self) : NULL;
  }
  if (process->cgroup_id != self->seen.cgroup_id) {
    process->cgroup_id = self->seen.cgroup_id;
    g_free (process->cgroup);
    process->cgroup = kp_path_read_cgroup (self->view, self->seen.cgroup_gva, process->cgroup_id);
  }
}

KpProcessTexts
kp_processes_get_texts (const KpProcesses *self)
{
  const Process *process = self->process;

  return (KpProcessTexts){ process->program, process->arguments,
                           process->cgroup_id == self->seen.cgroup_id ? process->cgroup : NULL };
}

static KpMapped
resolve_in_last (const KpProcesses *self, guint64 gva)
{
  KpMapped mapped = self->last_mapped;

  mapped.file_offset += gva - self->last_gvas.start;
  return mapped;
}

static KpMapped
resolve (KpProcesses *self, const KpCodeMapping *mapping, guint64 gva)
{
  KpMapped mapped = { KP_MAPPED_JIT };

  if (mapping->file.cache_gva != 0) {
    mapped = kp_files_open (self->files, &mapping->file);
    mapped.file_offset = mapping->first_page * KP_PAGE_SIZE;
  } else if (mapping->start_gva == self->seen.vdso_gva) {
    mapped = kp_files_open_vdso (self->files, self->seen.vdso_image_gva);
  }
  self->last_gvas = (KpAddressRange){ mapping->start_gva, mapping->end_gva };
  self->last_mapped = mapped;
  return resolve_in_last (self, gva);
}

/* Returns: the index of the first mapping that ends above @gva. */
static guint
find_place (const GArray *mappings, guint64 gva)
{
  return kp_array_count_up_to (mappings, KpCodeMapping, end_gva, gva);
}

static void
remember (Process *process, guint64 n_code_pages, const KpCodeMapping *mapping)
{
  guint place;

  if (process->n_code_pages != n_code_pages)
    forget_mappings (process, n_code_pages);
  place = find_place (process->mappings, mapping->start_gva);
  if (process->mappings->len < MAX_MAPPINGS &&
      (place == process->mappings->len ||
       g_array_index (process->mappings, KpCodeMapping, place).start_gva >= mapping->end_gva))
    g_array_insert_vals (process->mappings, place, mapping, 1);
}

static KpMapped
look_up (KpProcesses *self, guint64 gva)
{
  const KpMapped unreadable = { KP_MAPPED_UNREADABLE };
  KpMappingScan scan = { self->seen.mm_gva, gva, gva + 1 };
  KpScanStep step = KP_SCAN_GOES_ON;

  if (self->n_lookups == MAX_LOOKUPS_PER_SAMPLE || !has_same_code (self, self->view->recent))
    return unreadable;
  self->n_lookups++;
  for (guint i = 0; i < MAX_LOOKUP_STEPS && step == KP_SCAN_GOES_ON; i++)
    step = kp_scan_mappings (&scan, self->view->program, self->view->recent);
  if (scan.next_gva <= gva)
    return unreadable;
  if (step != KP_SCAN_HAS_ONE || gva < scan.mapping.start_gva || gva >= scan.mapping.end_gva)
    return (KpMapped){ KP_MAPPED_NO_CODE };
  if (!has_same_code (self, kp_kernel_view_look_again (self->view)))
    return unreadable;
  remember (self->process, self->seen.n_code_pages, &scan.mapping);
  return resolve (self, &scan.mapping, gva);
}

KpMapped
kp_processes_find_mapped (KpProcesses *self, guint64 gva)
{
  const Process *process = self->process;
  const GArray *mappings = process->mappings;
  guint place;

  if (gva < KP_PAGE_SIZE || gva >= KP_USER_END_GVA)
    return (KpMapped){ KP_MAPPED_NO_CODE };
  if (kp_address_range_contains (self->last_gvas, gva))
    return resolve_in_last (self, gva);
  if (process->n_code_pages != self->seen.n_code_pages)
    return look_up (self, gva);
  place = find_place (mappings, gva);
  if (place < mappings->len && g_array_index (mappings, KpCodeMapping, place).start_gva <= gva)
    return resolve (self, &g_array_index (mappings, KpCodeMapping, place), gva);
  return gva < process->census_end_gva ? (KpMapped){ KP_MAPPED_NO_CODE } : look_up (self, gva);
}
