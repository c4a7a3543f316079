#include "host/unwinder/mappings.h"

#include <string.h>

#include "host/qemu/proc.h"
#include "host/unwinder/wire.h"
#include "src/base/encode.h"
#include "src/base/error.h"
#include "src/base/process-root.h"

#define MAX_REGIONS 2048
#define MAX_BINARIES 512

/* What the list shares with its changes, on any thread. */
typedef struct {
  pid_t pid;
  gboolean shares_our_root;
  GMutex lock;
  GHashTable *uses; /* How many mappings hold each KpBinary. */
} Process;

typedef struct {
  KpRegion region;
  KpBinary *binary; /* (nullable) */
  Process *process;
} Mapping;

struct _KpMappings {
  Process *process;
  GPtrArray *list; /* A later one hides what it overlaps. */
  gboolean was_loaded;
  GError *error;
};

struct _KpMappingChange {
  Process *process;
  KpMappingChangeKind kind;
  GPtrArray *added;
  GError *error;
};

static void
process_clear (gpointer data)
{
  Process *process = data;

  g_hash_table_unref (process->uses);
  g_mutex_clear (&process->lock);
}

/* Returns: FALSE if @binary would be one too many. */
static gboolean
count_use (Process *process, KpBinary *binary, int step)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&process->lock);
  const int n_uses = GPOINTER_TO_INT (g_hash_table_lookup (process->uses, binary));

  if (n_uses == 0 && g_hash_table_size (process->uses) >= MAX_BINARIES)
    return FALSE;
  if (n_uses + step == 0)
    g_hash_table_remove (process->uses, binary);
  else
    g_hash_table_insert (process->uses, binary, GINT_TO_POINTER (n_uses + step));
  return TRUE;
}

static void
mapping_free (gpointer data)
{
  Mapping *mapping = data;

  if (mapping->binary != NULL)
    count_use (mapping->process, mapping->binary, -1);
  kp_binary_unref (mapping->binary);
  g_free ((char *) mapping->region.path);
  g_free (mapping);
}

KpMappings *
kp_mappings_new (pid_t pid)
{
  KpMappings *self = g_new (KpMappings, 1);

  *self =
      (KpMappings){ g_atomic_rc_box_new0 (Process), g_ptr_array_new_with_free_func (mapping_free) };
  self->process->pid = pid;
  self->process->uses = g_hash_table_new (NULL, NULL);
  g_mutex_init (&self->process->lock);
  return self;
}

void
kp_mappings_free (KpMappings *self)
{
  if (self == NULL)
    return;
  g_ptr_array_unref (self->list);
  g_atomic_rc_box_release_full (self->process, process_clear);
  g_clear_error (&self->error);
  g_free (self);
}

static void
add_region (gpointer data, const KpRegion *region)
{
  KpMappingChange *self = data;
  g_autofree char *path = kp_region_clean_path (region->path);
  Mapping mapping = { *region, NULL, self->process };

  if (self->added->len == MAX_REGIONS)
    return;
  if (path != NULL)
    path[strnlen (path, KP_UNWINDER_MAX_TEXT)] = '\0';
  mapping.region.path = g_steal_pointer (&path);
  g_ptr_array_add (self->added, g_memdup2 (&mapping, sizeof mapping));
}

KpMappingChange *
kp_mapping_change_new (KpMappings *mappings, KpMappingChangeKind kind, const KpRegion *region)
{
  KpMappingChange *self = g_atomic_rc_box_new (KpMappingChange);

  *self = (KpMappingChange){ g_atomic_rc_box_acquire (mappings->process), kind,
                             g_ptr_array_new_with_free_func (mapping_free) };
  if (kind == KP_MAPPING_ADD)
    add_region (self, region);
  return self;
}

KpMappingChange *
kp_mapping_change_ref (KpMappingChange *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
change_clear (gpointer data)
{
  KpMappingChange *self = data;

  g_ptr_array_unref (self->added);
  g_atomic_rc_box_release_full (self->process, process_clear);
  g_clear_error (&self->error);
}

void
kp_mapping_change_unref (KpMappingChange *self)
{
  g_atomic_rc_box_release_full (self, change_clear);
}

static void
load_regions (KpMappingChange *self)
{
  Process *process = self->process;
  g_autofree char *maps = kp_proc_read (process->pid, "maps");

  if (maps == NULL) {
    kp_fail (&self->error, KP_ERROR_PERMISSION,
             "No permission to look into process %d; run kvmprof with sudo", process->pid);
    return;
  }
  process->shares_our_root |= kp_process_root_is_ours (process->pid);
  kp_maps_for_each_code (maps, add_region, self);
}

static KpBinary *
find_jit_map (const KpMappingChange *self)
{
  for (guint i = 0; i < self->added->len; i++)
    if (kp_region_may_be_generated (&((const Mapping *) self->added->pdata[i])->region))
      return kp_binary_find_jit_map (self->process->pid);
  return NULL;
}

void
kp_mapping_change_prepare (KpMappingChange *self)
{
  Process *process = self->process;
  g_autoptr (KpBinary) jit_map = NULL;

  if (self->kind == KP_MAPPING_LOAD)
    load_regions (self);
  jit_map = find_jit_map (self);
  for (guint i = 0; i < self->added->len; i++) {
    Mapping *mapping = g_ptr_array_index (self->added, i);
    g_autoptr (KpBinary) binary = NULL;

    if (jit_map != NULL && kp_region_may_be_generated (&mapping->region)) {
      g_free ((char *) g_steal_pointer (&mapping->region.path));
      binary = kp_binary_ref (jit_map);
    } else {
      binary = kp_binary_find (process->pid, process->shares_our_root, &mapping->region);
    }
    if (binary != NULL && count_use (process, binary, 1))
      mapping->binary = g_steal_pointer (&binary);
  }
}

/* The kernel doesn't tell what is unmapped, so a full list gives up its oldest without a file. */
static void
make_room (GPtrArray *list, const KpRegion *region)
{
  guint spare = list->len - 1;

  for (guint i = list->len; i-- > 0;) {
    const Mapping *old = g_ptr_array_index (list, i);

    if (old->region.start >= region->start && old->region.end <= region->end)
      g_ptr_array_remove_index (list, i);
    else if (old->binary == NULL)
      spare = i;
  }
  if (list->len == MAX_REGIONS)
    g_ptr_array_remove_index (list, spare);
}

void
kp_mappings_apply (KpMappings *self, KpMappingChange *change)
{
  gsize n_added;
  g_autofree Mapping **added = (Mapping **) g_ptr_array_steal (change->added, &n_added);

  if (change->kind == KP_MAPPING_CLEAR)
    g_ptr_array_set_size (self->list, 0);
  if (change->kind == KP_MAPPING_LOAD && !self->was_loaded) {
    g_clear_error (&self->error);
    self->error = g_steal_pointer (&change->error);
    self->was_loaded = self->error == NULL;
  }
  for (gsize i = 0; i < n_added; i++) {
    make_room (self->list, &added[i]->region);
    g_ptr_array_add (self->list, added[i]);
  }
}

const GError *
kp_mappings_get_error (const KpMappings *self)
{
  return self->error;
}

gboolean
kp_mappings_are_trusted (const KpMappings *self)
{
  for (guint i = 0; i < self->list->len; i++) {
    const Mapping *mapping = g_ptr_array_index (self->list, i);

    if (mapping->binary != NULL && !kp_binary_is_trusted (mapping->binary))
      return FALSE;
  }
  return TRUE;
}

KpBinary *
kp_mappings_find_binary (const KpMappings *self, guint64 number)
{
  for (guint i = 0; i < self->list->len; i++) {
    const Mapping *mapping = g_ptr_array_index (self->list, i);

    if (mapping->binary != NULL && kp_binary_get_number (mapping->binary) == number)
      return mapping->binary;
  }
  return NULL;
}

void
kp_mappings_encode (const KpMappings *self, GByteArray *out)
{
  for (guint i = 0; i < self->list->len; i++) {
    const Mapping *mapping = g_ptr_array_index (self->list, i);
    const KpRegion *region = &mapping->region;
    const guint64 numbers[] = { region->start, region->end, region->file_offset,
                                mapping->binary != NULL ? kp_binary_get_number (mapping->binary)
                                                        : 0 };

    kp_encode_varints (out, numbers, G_N_ELEMENTS (numbers));
    kp_encode_string (out, region->path);
  }
}
