#include "host/collect/disk-hooks.h"

#include <bpf/bpf.h>

#include "host/collect/bpf/files.skel.h"
#include "host/collect/bpf/submitters.skel.h"
#include "src/base/fd.h"
#include "src/base/io.h"

#define MAX_LISTING_SIZE (64 << 20)
#define ALLOCATE_FUNCTION "vfs_fallocate"

/* The fields of a line from files.bpf.c. */
enum {
  FIELD_FD,
  FIELD_INODE,
  FIELD_READ,
  FIELD_WRITE,
  FIELD_FLUSH,
  FIELD_IOCTL,
  N_FIELDS,
};

struct _KpDiskHooks {
  GMutex loading;          /* Over the next four. */
  struct kp_disks *blank;  /* Never loaded: it has the sizes of the maps, and those that exist. */
  struct kp_files *lister; /* (nullable) */
  struct kp_submitters *submitters; /* (nullable): loaded for the first disk that needs it. */
  gboolean has_tried_submitters;

  gboolean wants_guest; /* Never changes. */

  GMutex lock;           /* Over the next four, which change only while loading. */
  GPtrArray *copies;     /* Of struct kp_disks. The first one's maps are everyone's. */
  GHashTable *functions; /* Those that are hooked. */
  const struct bpf_map *guest_captures;
  gboolean lacks_submitters;
};

static void
clear (gpointer data)
{
  KpDiskHooks *self = data;

  g_hash_table_unref (self->functions);
  g_ptr_array_unref (self->copies);
  kp_submitters__destroy (self->submitters);
  kp_files__destroy (self->lister);
  kp_disks__destroy (self->blank);
  g_mutex_clear (&self->lock);
  g_mutex_clear (&self->loading);
}

KpDiskHooks *
kp_disk_hooks_ref (KpDiskHooks *self)
{
  return g_atomic_rc_box_acquire (self);
}

void
kp_disk_hooks_unref (KpDiskHooks *self)
{
  if (self != NULL)
    g_atomic_rc_box_release_full (self, clear);
}

/* Returns: (nullable) */
static struct kp_submitters *
open_submitters (const KpCollector *collector)
{
  struct kp_submitters *bpf =
      kp_collector_takes_snapshots (collector) ? kp_submitters__open () : NULL;

  if (bpf == NULL || !kp_vm_table_share (collector->table, bpf->obj) ||
      !kp_probe_share_maps (collector->probe, bpf->obj, FALSE)) {
    kp_submitters__destroy (bpf);
    return NULL;
  }
  bpf_map__set_max_entries (bpf->maps.kp_scratch, libbpf_num_possible_cpus ());
  return bpf;
}

KpDiskHooks *
kp_disk_hooks_new (const KpCollector *collector)
{
  struct kp_disks *bpf = collector->table != NULL ? kp_disks__open () : NULL;
  KpDiskHooks *self;

  if (bpf == NULL || !kp_vm_table_share (collector->table, bpf->obj) ||
      (kp_collector_takes_snapshots (collector) &&
       !kp_probe_share_maps (collector->probe, bpf->obj, FALSE))) {
    kp_disks__destroy (bpf);
    return NULL;
  }
  bpf_map__set_max_entries (bpf->maps.kp_scratch, libbpf_num_possible_cpus ());
  bpf_map__set_max_entries (bpf->maps.kp_disk_of, kp_collector_size_map (collector, 2048, 32));
  bpf_map__set_max_entries (bpf->maps.kp_totals,
                            KP_N_DISK_OPS * kp_collector_size_map (collector, KP_MAX_DISKS, 4));
  bpf_map__set_max_entries (bpf->maps.kp_requests, kp_collector_size_map (collector, 4096, 256));
  bpf_map__set_max_entries (bpf->maps.kp_latencies, kp_collector_size_map (collector, 4096, 256));

  self = g_atomic_rc_box_new0 (KpDiskHooks);
  self->blank = bpf;
  self->wants_guest = kp_collector_takes_snapshots (collector);
  self->submitters = open_submitters (collector);
  self->copies = g_ptr_array_new_with_free_func ((GDestroyNotify) kp_disks__destroy);
  self->functions = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  g_mutex_init (&self->loading);
  g_mutex_init (&self->lock);
  return self;
}

/* Returns: (transfer full): the lines of files.bpf.c; none if it can't run. */
static GStrv
list_files (KpDiskHooks *self, pid_t pid)
{
  g_autoptr (GBytes) listing = NULL;
  g_autofree char *text = NULL;
  kp_autofd int fd = -1;

  if (self->lister == NULL && (self->lister = kp_files__open_and_load ()) != NULL)
    kp_files__attach (self->lister);
  if (self->lister != NULL && self->lister->links.kp_list_files != NULL) {
    self->lister->bss->kp_pid = pid;
    fd = bpf_iter_create (bpf_link__fd (self->lister->links.kp_list_files));
    listing = kp_io_read_to_end (fd, MAX_LISTING_SIZE, NULL);
  }
  if (listing != NULL)
    text = g_strndup (g_bytes_get_data (listing, NULL), g_bytes_get_size (listing));
  return g_strsplit (text != NULL ? text : "", "\n", -1);
}

/* The first copy is arranged like the blank one, and the others use the first one's maps. */
static gboolean
share_maps (const KpDiskHooks *self, struct kp_disks *bpf)
{
  const struct kp_disks *model = self->copies->len > 0 ? self->copies->pdata[0] : self->blank;
  struct bpf_map *map;

  bpf_object__for_each_map (map, bpf->obj)
  {
    const struct bpf_map *known = bpf_object__find_map_by_name (model->obj, bpf_map__name (map));
    struct bpf_map_info info = { 0 };
    const gboolean exists =
        bpf_obj_get_info_by_fd (bpf_map__fd (known), &info, &(guint32){ sizeof info }) == 0;

    if (!bpf_map__is_internal (map) &&
        (exists ? bpf_map__reuse_fd (map, bpf_map__fd (known))
                : bpf_map__set_max_entries (map, bpf_map__max_entries (known))) != 0)
      return FALSE;
  }
  return TRUE;
}

/* A function and its programs. */
typedef struct {
  const char *function; /* (nullable) */
  struct bpf_program *before;
  struct bpf_program *after[2]; /* Without the guest, and with it. */
} Hook;

/* File systems share some functions, and each must be hooked only once. */
static gboolean
aim (KpDiskHooks *self, const Hook *hook, gboolean with_guest)
{
  const gboolean is_new = hook->function != NULL && !kp_disk_hooks_are_on (self, hook->function);

  bpf_program__set_autoload (hook->before, is_new);
  bpf_program__set_autoload (hook->after[with_guest], is_new);
  bpf_program__set_autoload (hook->after[!with_guest], FALSE);
  return !is_new ||
         (bpf_program__set_attach_target (hook->before, 0, hook->function) == 0 &&
          bpf_program__set_attach_target (hook->after[with_guest], 0, hook->function) == 0);
}

/* A kernel may have been built without AIO or io_uring. */
static void
aim_at_completion (const KpDiskHooks *self, const char *function, struct bpf_program *program)
{
  bpf_program__set_autoload (program, self->copies->len == 0 && bpf_program__set_attach_target (
                                                                    program, 0, function) == 0);
}

static gboolean
attach (KpDiskHooks *self, struct kp_disks *bpf, char *const *fields, gboolean with_guest)
{
#define HOOK(function, name)                                                                       \
  {                                                                                                \
    function, bpf->progs.kp_on_##name,                                                             \
    {                                                                                              \
      bpf->progs.kp_after_##name, bpf->progs.kp_after_##name##_guest                               \
    }                                                                                              \
  }
  const Hook hooks[] = {
    HOOK (fields[FIELD_READ], read),    HOOK (fields[FIELD_WRITE], write),
    HOOK (fields[FIELD_FLUSH], flush),  HOOK (fields[FIELD_IOCTL], ioctl),
    HOOK (ALLOCATE_FUNCTION, allocate),
  };

  aim_at_completion (self, "aio_complete_rw", bpf->progs.kp_on_aio_done);
  aim_at_completion (self, "io_complete_rw", bpf->progs.kp_on_uring_done);
  for (gsize i = 0; i < G_N_ELEMENTS (hooks); i++)
    if (!aim (self, &hooks[i], with_guest))
      return FALSE;
  return share_maps (self, bpf) && kp_disks__load (bpf) == 0 && kp_disks__attach (bpf) == 0;
}

/* Returns: (transfer full) (nullable) */
static struct kp_disks *
attach_copy (KpDiskHooks *self, char *const *fields, gboolean with_guest)
{
  struct kp_disks *bpf = kp_disks__open ();

  if (bpf != NULL && !attach (self, bpf, fields, with_guest))
    g_clear_pointer (&bpf, kp_disks__destroy);
  return bpf;
}

static gboolean
hook_functions (KpDiskHooks *self, char **fields)
{
  gboolean are_all_hooked = TRUE, is_guest_refused;
  struct kp_disks *bpf;

  /* Only a block device discards by ioctl. */
  if (!g_str_has_prefix (fields[FIELD_READ], "blkdev_"))
    g_clear_pointer (&fields[FIELD_IOCTL], g_free);
  for (char **function = fields + FIELD_READ; *function != NULL; function++) {
    (*function)[strcspn (*function, " ")] = '\0'; /* The module follows. */
    are_all_hooked &= kp_disk_hooks_are_on (self, *function);
  }
  if (are_all_hooked)
    return TRUE;

  bpf = attach_copy (self, fields, self->wants_guest);
  is_guest_refused = bpf == NULL && self->wants_guest;
  if (is_guest_refused)
    bpf = attach_copy (self, fields, FALSE);
  if (bpf == NULL)
    return FALSE;
  g_mutex_lock (&self->lock);
  self->lacks_submitters |= is_guest_refused;
  g_ptr_array_add (self->copies, bpf);
  g_hash_table_add (self->functions, g_strdup (ALLOCATE_FUNCTION));
  for (char **function = fields + FIELD_READ; *function != NULL; function++)
    g_hash_table_add (self->functions, g_strdup (*function));
  g_mutex_unlock (&self->lock);
  return TRUE;
}

static void
hook_interrupts (KpDiskHooks *self)
{
  gboolean is_attached;

  if (self->submitters == NULL || self->has_tried_submitters)
    return;
  self->has_tried_submitters = TRUE;
  is_attached =
      kp_submitters__load (self->submitters) == 0 && kp_submitters__attach (self->submitters) == 0;
  g_mutex_lock (&self->lock);
  self->guest_captures = is_attached ? self->submitters->maps.kp_guest_captures : NULL;
  self->lacks_submitters |= !is_attached;
  g_mutex_unlock (&self->lock);
}

static gboolean
hook_file (KpDiskHooks *self, GStrv lines, int fd, guint64 *inode)
{
  g_autofree char *prefix = g_strdup_printf ("%d,", fd);
  g_auto (GStrv) fields = NULL;

  while (*lines != NULL && !g_str_has_prefix (*lines, prefix))
    lines++;
  if (*lines == NULL)
    return FALSE;
  fields = g_strsplit (*lines, ",", N_FIELDS);
  if (g_strv_length (fields) != N_FIELDS || !hook_functions (self, fields))
    return FALSE;
  *inode = g_ascii_strtoull (fields[FIELD_INODE], NULL, 10);
  return TRUE;
}

GArray *
kp_disk_hooks_attach (KpDiskHooks *self, pid_t pid, gboolean uses_kvm, const GPtrArray *disks)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->loading);
  GArray *files = g_array_new (FALSE, FALSE, sizeof (KpHookedFile));
  g_auto (GStrv) lines = disks->len > 0 ? list_files (self, pid) : NULL;

  for (guint i = 0; i < MIN (disks->len, KP_MAX_DISKS); i++) {
    const KpDisk *disk = disks->pdata[i];
    const guint n_earlier = files->len;
    KpHookedFile file = { .disk = i };

    for (; kp_disk_has_host_io (disk) && file.layer < disk->fds->len &&
           hook_file (self, lines, g_array_index (disk->fds, int, file.layer), &file.inode);
         file.layer++)
      g_array_append_val (files, file);
    if (file.layer < disk->fds->len)
      g_array_set_size (files, n_earlier);
    if (uses_kvm && files->len == n_earlier && disk->settings.address.bus != KP_BUS_OTHER)
      hook_interrupts (self);
  }
  return files;
}

const struct kp_disks *
kp_disk_hooks_get_maps (KpDiskHooks *self)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  return self->copies->len > 0 ? self->copies->pdata[0] : NULL;
}

const struct bpf_map *
kp_disk_hooks_get_guest_captures (KpDiskHooks *self)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  return self->guest_captures;
}

gboolean
kp_disk_hooks_lack_submitters (KpDiskHooks *self)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  return self->lacks_submitters;
}

gboolean
kp_disk_hooks_are_loading (KpDiskHooks *self)
{
  if (!g_mutex_trylock (&self->loading))
    return TRUE;
  g_mutex_unlock (&self->loading);
  return FALSE;
}

guint
kp_disk_hooks_count (KpDiskHooks *self)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  return g_hash_table_size (self->functions);
}

gboolean
kp_disk_hooks_are_on (KpDiskHooks *self, const char *function)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  return g_hash_table_contains (self->functions, function);
}
