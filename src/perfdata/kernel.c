#include "src/perfdata/kernel.h"

#include <string.h>

#include "src/arch/arch.h"
#include "src/base/compare.h"
#include "src/naming/module-index.h"
#include "src/perfdata/kernel-symbols.h"

#define PAGE_SIZE 4096
/* Old versions of perf let the last module reach to the end of memory. */
#define MAX_MODULE_SIZE (256 << 20)
#define MAX_KERNEL_SIZE (256 << 20)

/* A module, or a function that the kernel has generated. */
typedef struct {
  guint64 start;
  guint64 size;
  KpMapping mapping;
  const char *function;
} Range;

struct _KpPerfKernel {
  KpLayer layer;
  const KpPerfHeader *header;
  KpSymbolOrigins *origins;
  KpProfile *profile;
  GStringChunk *strings;
  GTree *ranges; /* By start. */
  KpKernelPlace place;
  char *copied_list; /* (nullable): a path. */
  KpKernelSymbols symbols;
  gboolean has_sought_symbols;
  KpKernelMemo *memo; /* (nullable) */
};

KpPerfKernel *
kp_perf_kernel_new (KpLayer layer, const KpPerfHeader *header, KpSymbolOrigins *origins,
                    KpProfile *profile)
{
  KpPerfKernel *self = g_new (KpPerfKernel, 1);

  *self = (KpPerfKernel){ layer,
                          header,
                          origins,
                          profile,
                          g_string_chunk_new (4096),
                          g_tree_new_full (kp_compare_u64_keys, NULL, g_free, NULL) };
  return self;
}

void
kp_perf_kernel_free (KpPerfKernel *self)
{
  if (self == NULL)
    return;
  kp_kallsyms_free (self->symbols.owned);
  g_free (self->memo);
  g_free (self->copied_list);
  g_tree_unref (self->ranges);
  g_string_chunk_free (self->strings);
  g_free (self);
}

static const char *
keep (KpPerfKernel *self, const char *text)
{
  return text != NULL ? g_string_chunk_insert_const (self->strings, text) : NULL;
}

static const char *
keep_build_id (KpPerfKernel *self, const KpPerfRecord *record, const char *path)
{
  return keep (self, record->map.build_id[0] != '\0'
                         ? record->map.build_id
                         : kp_perf_header_find_build_id (self->header,
                                                         kp_layer_is_guest (self->layer), path));
}

static void
add_range (KpPerfKernel *self, const KpPerfRecord *record, KpMapping mapping, const char *function)
{
  Range *range = g_new (Range, 1);

  *range = (Range){ record->map.start, MIN (record->map.size, MAX_MODULE_SIZE), mapping, function };
  g_tree_replace (self->ranges, range, range);
}

/* perf names a module by its file or, if it found none, as "[name]". */
static char *
name_module (const char *path)
{
  if (path[0] == '[' && g_str_has_suffix (path, "]"))
    return g_strdelimit (g_strndup (path + 1, strlen (path) - 2), "-", '_');
  return kp_module_name_of_file (path);
}

void
kp_perf_kernel_note (KpPerfKernel *self, const KpPerfRecord *record)
{
  const char *path = record->map.path;
  g_autofree char *module = NULL;

  g_clear_pointer (&self->memo, g_free);
  if (record->type == PERF_RECORD_KSYMBOL) {
    if (record->map.is_code)
      add_range (self, record, (KpMapping){ "bpf" }, keep (self, path));
    else
      g_tree_remove (self->ranges, &record->map.start);
  } else if (path[0] == '[' && strstr (path, "kernel.kallsyms") != NULL) {
    /* As in "[kernel.kallsyms]_text"; the offset is that symbol's address. */
    const char *anchor = strchr (path, ']');

    self->place =
        (KpKernelPlace){ keep (self, anchor != NULL ? anchor + 1 : ""), record->map.file_offset,
                         record->map.start + record->map.size, keep_build_id (self, record, NULL) };
  } else if (record->map.start != 0 && (module = name_module (path)) != NULL) {
    add_range (self, record, (KpMapping){ keep (self, module), keep_build_id (self, record, path) },
               NULL);
  }
}

void
kp_perf_kernel_set_folder (KpPerfKernel *self, const char *folder)
{
  self->copied_list = g_build_filename (folder, "kcore_dir", "kallsyms", NULL);
}

const char *
kp_perf_kernel_get_build_id (const KpPerfKernel *self)
{
  return self->place.build_id != NULL
             ? self->place.build_id
             : kp_perf_header_find_build_id (self->header, kp_layer_is_guest (self->layer), NULL);
}

gboolean
kp_perf_kernel_has_names (KpPerfKernel *self)
{
  if (!self->has_sought_symbols) {
    self->place.build_id = keep (self, kp_perf_kernel_get_build_id (self));
    self->symbols = kp_kernel_symbols_seek (self->layer, &self->place, self->copied_list,
                                            self->origins, self->profile);
  }
  self->has_sought_symbols = TRUE;
  return self->symbols.list != NULL;
}

static const Range *
find_range (const KpPerfKernel *self, guint64 address)
{
  GTreeNode *next = g_tree_upper_bound (self->ranges, &address);
  GTreeNode *node = next != NULL ? g_tree_node_previous (next) : g_tree_node_last (self->ranges);
  const Range *range = node != NULL ? g_tree_node_value (node) : NULL;

  return range != NULL && address - range->start < range->size ? range : NULL;
}

/* Except on x86, the loader adds stubs after a module's last function, and lists none of them. */
static gboolean
may_be_stub (const KpPerfKernel *self, guint64 address)
{
  const char *arch = kp_perf_header_get_text (self->header, KP_PERF_FEATURE_ARCH);

  return kp_arch_for_name (arch) != &kp_arch_x86_64 &&
         !kp_kallsyms_knows_end (self->symbols.list, address);
}

static KpFrame
locate_in_range (const KpPerfKernel *self, const Range *range, guint64 address)
{
  const guint64 offset = address - range->start;
  KpFrame frame = { KP_FRAME_CODE, self->layer, range->function, { range->mapping }, offset };
  KpFrame listed = { 0 };

  if (range->function != NULL)
    return frame;
  frame.function_offset = offset;
  if (self->symbols.list != NULL && self->symbols.slide == 0 && !may_be_stub (self, address))
    listed = kp_kallsyms_locate (self->symbols.list, self->layer, address);
  /* The list is of this very boot only if it has the module start in the same page. */
  if (listed.name != NULL && g_str_equal (listed.mapping.path, range->mapping.path) &&
      offset - listed.offset < PAGE_SIZE) {
    frame.name = listed.name;
    frame.function_offset = listed.function_offset + (offset - listed.offset);
  }
  return frame;
}

static gboolean
is_in_kernel (const KpKernelPlace *place, guint64 address)
{
  return kp_kernel_place_is_known (place) && address < place->end &&
         address - place->anchor_address < MAX_KERNEL_SIZE;
}

gboolean
kp_perf_kernel_holds (const KpPerfKernel *self, guint64 address)
{
  return is_in_kernel (&self->place, address) || find_range (self, address) != NULL;
}

gboolean
kp_perf_kernel_is_disproved_by (const KpPerfKernel *self, guint64 address)
{
  const KpKallsyms *list = kp_symbol_origins_get_kernel (self->origins, self->layer)->list;

  if (!kp_kernel_place_is_known (&self->place))
    return list != NULL && kp_kallsyms_is_disproved_by (list, address);
  return kp_address_is_in_binary_area (address, self->place.anchor_address) &&
         !kp_perf_kernel_holds (self, address);
}

KpFrame
kp_perf_kernel_locate (gpointer data, guint64 address)
{
  KpPerfKernel *self = data;
  const KpKernelPlace *place = &self->place;
  const Range *range = find_range (self, address);
  KpFrame frame = { .layer = self->layer, .offset = address, .function_offset = address };

  if (kp_perf_kernel_has_names (self)) {
    KpFrame listed =
        kp_kallsyms_locate (self->symbols.list, self->layer, address - self->symbols.slide);

    listed.mapping.build_id = place->build_id;
    if (g_strcmp0 (listed.mapping.path, KP_KERNEL_PATH) == 0)
      return listed;
  }
  if (range != NULL)
    return locate_in_range (self, range, address);
  if (is_in_kernel (place, address)) {
    frame.mapping = (KpMapping){ KP_KERNEL_PATH, place->build_id, place->anchor };
    frame.offset = frame.function_offset = address - place->anchor_address;
  }
  return frame;
}

KpKernelNames
kp_perf_kernel_get_names (KpPerfKernel *self, const KpArch *arch)
{
  if (self->memo == NULL)
    self->memo = g_new0 (KpKernelMemo, 1);
  return (KpKernelNames){ arch, kp_perf_kernel_locate, self, kp_perf_kernel_has_names (self),
                          .memo = self->memo };
}
