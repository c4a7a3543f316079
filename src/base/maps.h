/* The code in a process's /proc/PID/maps. */
#pragma once

#include <glib.h>

#define KP_VDSO_PATH "vdso"

typedef struct {
  guint64 start;
  guint64 end;
  guint64 file_offset;
  guint64 inode;
  const char *path;     /* NULL for anonymous memory, such as a JIT's. */
  const char *build_id; /* (nullable) */
  guint64 version;      /* Tells apart the contents that one inode has had. */
} KpRegion;

/* @region: lives only during the call; its path is as the kernel shows it. */
typedef void (*KpRegionFunc) (gpointer data, const KpRegion *region);

void kp_maps_for_each_code (const char *maps, KpRegionFunc func, gpointer data);

/* @path: as the kernel shows it. Returns: (transfer full) (nullable): a region's. */
char *kp_region_clean_path (const char *path);

/* Whether a JIT may have written its code. Some map a memfd twice, to write and to run it.
 * @self: with a clean path. */
gboolean kp_region_may_be_generated (const KpRegion *self);

/* Every process gets the same vDSO, so ours will do for another's. It is empty if there is none. */
GBytes *kp_maps_copy_own_vdso (void);
