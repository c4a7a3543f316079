#include "src/unwind/address-space.h"

#include "src/base/hash.h"
#include "src/unwind/region-map.h"

/* A JIT makes new addresses without end. */
#define MAX_CACHED_SITES (1 << 17)
#define N_RECENT_SITES 1024

typedef struct {
  guint64 key;
  KpCodeSite site;
} CachedSite;

typedef struct {
  KpOpenRegion open_region;
  gpointer data;
  GStringChunk *strings;
  GHashTable *files; /* A file's identity to its KpCodeFile, or to NULL if it can't be opened. */
} Shared;

struct _KpAddressSpace {
  const KpArch *arch;
  Shared *shared;
  KpRegionMap *regions;
  const KpJitMap *jit_map; /* (nullable) */
  GHashTable *sites;
  guint generation;
  CachedSite **recent_sites; /* By hash, ahead of @sites; made when first needed. */
};

static KpAddressSpace *
address_space_new (const KpArch *arch, Shared *shared, KpRegionMap *regions)
{
  KpAddressSpace *self = g_new (KpAddressSpace, 1);

  *self = (KpAddressSpace){ arch, shared, regions, NULL,
                            g_hash_table_new_full (kp_hash_u64_key, g_int64_equal, g_free, NULL) };
  return self;
}

KpAddressSpace *
kp_address_space_new (const KpArch *arch, KpOpenRegion open_region, gpointer data)
{
  Shared *shared = g_rc_box_new (Shared);

  *shared = (Shared){ open_region, data, g_string_chunk_new (4096),
                      g_hash_table_new_full (g_str_hash, g_str_equal, g_free,
                                             (GDestroyNotify) kp_code_file_unref) };
  return address_space_new (arch, shared, kp_region_map_new ());
}

KpAddressSpace *
kp_address_space_fork (const KpAddressSpace *parent)
{
  return address_space_new (parent->arch, g_rc_box_acquire (parent->shared),
                            kp_region_map_copy (parent->regions));
}

static void
clear_shared (gpointer data)
{
  Shared *shared = data;

  g_hash_table_unref (shared->files);
  g_string_chunk_free (shared->strings);
}

void
kp_address_space_free (KpAddressSpace *self)
{
  if (self == NULL)
    return;
  g_free (self->recent_sites);
  g_hash_table_unref (self->sites);
  kp_region_map_free (self->regions);
  g_rc_box_release_full (self->shared, clear_shared);
  g_free (self);
}

const KpArch *
kp_address_space_get_arch (const KpAddressSpace *self)
{
  return self->arch;
}

guint
kp_address_space_count_regions (const KpAddressSpace *self)
{
  return kp_region_map_count (self->regions);
}

static void
forget_sites (KpAddressSpace *self)
{
  g_hash_table_remove_all (self->sites);
  g_clear_pointer (&self->recent_sites, g_free);
  self->generation++;
}

void
kp_address_space_map (KpAddressSpace *self, const KpRegion *region)
{
  KpRegion kept = *region;

  if (region->path != NULL)
    kept.path = g_string_chunk_insert_const (self->shared->strings, region->path);
  if (region->build_id != NULL)
    kept.build_id = g_string_chunk_insert_const (self->shared->strings, region->build_id);
  if (kp_region_map_add (self->regions, &kept))
    forget_sites (self);
}

void
kp_address_space_unmap_all (KpAddressSpace *self)
{
  kp_region_map_remove_all (self->regions);
  forget_sites (self);
}

void
kp_address_space_set_jit_map (KpAddressSpace *self, const KpJitMap *map)
{
  self->jit_map = map;
  forget_sites (self);
}

guint
kp_address_space_get_generation (const KpAddressSpace *self)
{
  return self->generation;
}

static const KpCodeFile *
get_file (KpAddressSpace *self, const KpRegion *region)
{
  g_autofree char *key = g_strdup_printf (
      "%" G_GUINT64_FORMAT ".%" G_GUINT64_FORMAT " %s %s", region->inode, region->version,
      region->build_id != NULL ? region->build_id : "", region->path);
  gpointer file;

  if (!g_hash_table_lookup_extended (self->shared->files, key, NULL, &file)) {
    file = self->shared->open_region (self->shared->data, region);
    g_hash_table_insert (self->shared->files, g_steal_pointer (&key), file);
  }
  return file;
}

static KpCodeSite
describe (KpAddressSpace *self, const KpRegion *region, guint64 address, gboolean is_caller)
{
  const guint64 file_offset = address - region->start + region->file_offset;
  KpCodeSite site = { .frame = { .layer = KP_LAYER_HOST_USER, .mapping.path = region->path } };
  guint64 file_address;

  if (self->jit_map != NULL && kp_region_may_be_generated (region))
    site.frame.name = kp_jit_map_lookup (self->jit_map, address, &site.frame.offset);
  if (site.frame.name != NULL) {
    site.frame.mapping.path = NULL;
    site.frame.function_offset = site.frame.offset;
    return site;
  }
  /* Without tables, the region is the only thing that keeps the samples together. */
  if (region->path == NULL) {
    site.frame.offset = site.frame.function_offset = region->start;
    return site;
  }

  site.file = get_file (self, region);
  if (site.file != NULL &&
      kp_elf_file_place_code (kp_code_file_get_elf (site.file), file_offset, &file_address)) {
    site.load_bias = address - file_address;
    site.is_data = !kp_elf_file_has_code_at (kp_code_file_get_elf (site.file), file_address);
    kp_code_file_describe (site.file, file_address, is_caller, &site);
  } else {
    site.frame.mapping.build_id = region->build_id;
    site.frame.mapping.section = KP_SECTION_UNREAD_FILE;
    site.frame.offset = site.frame.function_offset = file_offset;
  }
  return site;
}

static CachedSite *
add_site (KpAddressSpace *self, guint64 key, guint64 address, gboolean is_caller)
{
  const KpRegion *region = kp_region_map_find (self->regions, address);
  CachedSite *cached;

  if (region == NULL)
    return NULL;
  if (g_hash_table_size (self->sites) >= MAX_CACHED_SITES)
    forget_sites (self);
  cached = g_new (CachedSite, 1);
  *cached = (CachedSite){ key, describe (self, region, address, is_caller) };
  g_hash_table_add (self->sites, cached);
  return cached;
}

const KpCodeSite *
kp_address_space_lookup (KpAddressSpace *self, guint64 pc, gboolean is_caller)
{
  const guint64 key = pc << 1 | (is_caller ? 1 : 0);
  const guint slot = kp_hash_u64 (key) % N_RECENT_SITES;
  CachedSite *cached = self->recent_sites != NULL ? self->recent_sites[slot] : NULL;

  if (pc >> 63 != 0)
    return NULL;
  if (cached != NULL && cached->key == key)
    return &cached->site;

  cached = g_hash_table_lookup (self->sites, &key);
  if (cached == NULL)
    cached = add_site (self, key, is_caller ? pc - 1 : pc, is_caller);
  if (self->recent_sites == NULL)
    self->recent_sites = g_new0 (CachedSite *, N_RECENT_SITES);
  self->recent_sites[slot] = cached;
  return cached != NULL ? &cached->site : NULL;
}
