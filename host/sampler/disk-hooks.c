#include "host/sampler/disk-hooks.h"

#include <bpf/bpf.h>

#include "host/sampler/bpf/disks-abi.h"
#include "host/sampler/bpf/disks.skel.h"
#include "host/sampler/bpf/files.skel.h"
#include "src/base/fd.h"

/* The fields of a line from files.bpf.c. */
enum {
  FIELD_FD,
  FIELD_INODE,
  FIELD_FUNCTIONS, /* One for each KpDiskOp. */
  N_FIELDS = FIELD_FUNCTIONS + KP_N_DISK_OPS,
};

struct _KpDiskHooks {
  const KpSession *session;
  KpProbe *probe;        /* (nullable) */
  GPtrArray *copies;     /* Of struct kp_disks. The first one's maps are everyone's. */
  GHashTable *functions; /* Those that are hooked. */
  gboolean is_covered[KP_MAX_DISKS];
};

static void
read_to_end (int fd, GString *text)
{
  char buffer[4096];
  ssize_t size;

  while ((size = TEMP_FAILURE_RETRY (read (fd, buffer, sizeof buffer))) > 0)
    g_string_append_len (text, buffer, size);
}

/* Returns: (transfer full): the lines of files.bpf.c; none if it can't run. */
static GStrv
list_files (pid_t pid)
{
  struct kp_files *bpf = kp_files__open ();
  g_autoptr (GString) text = g_string_new (NULL);

  if (bpf != NULL)
    bpf->rodata->kp_pid = pid;
  if (bpf != NULL && kp_files__load (bpf) == 0 && kp_files__attach (bpf) == 0) {
    kp_autofd int listing = bpf_iter_create (bpf_link__fd (bpf->links.kp_list_files));

    read_to_end (listing, text);
  }
  kp_files__destroy (bpf);
  return g_strsplit (text->str, "\n", -1);
}

static gboolean
share_maps (const KpDiskHooks *self, struct kp_disks *bpf)
{
  const struct kp_disks *first = self->copies->len > 0 ? g_ptr_array_index (self->copies, 0) : NULL;
  struct bpf_map *map;

  bpf_map__set_max_entries (bpf->maps.kp_scratch, libbpf_num_possible_cpus ());
  if (first == NULL)
    return self->probe == NULL || kp_probe_share_maps (self->probe, bpf->obj, FALSE);

  bpf_object__for_each_map (map, bpf->obj)
  {
    const int fd = bpf_object__find_map_fd_by_name (first->obj, bpf_map__name (map));

    if (!bpf_map__is_internal (map) && bpf_map__reuse_fd (map, fd) != 0)
      return FALSE;
  }
  return TRUE;
}

/* File systems share some functions, and each must be hooked only once. */
static gboolean
aim (const KpDiskHooks *self, const char *function, struct bpf_program *before,
     struct bpf_program *after)
{
  const gboolean is_new = !kp_disk_hooks_are_on (self, function);

  bpf_program__set_autoload (before, is_new);
  bpf_program__set_autoload (after, is_new);
  return !is_new || (bpf_program__set_attach_target (before, 0, function) == 0 &&
                     bpf_program__set_attach_target (after, 0, function) == 0);
}

/* A kernel may have been built without AIO or io_uring. */
static void
aim_at_completion (const KpDiskHooks *self, const char *function, struct bpf_program *program)
{
  bpf_program__set_autoload (program, self->copies->len == 0 && bpf_program__set_attach_target (
                                                                    program, 0, function) == 0);
}

static gboolean
attach (const KpDiskHooks *self, struct kp_disks *bpf, char *const *functions)
{
  bpf->rodata->kp_pid = kp_vm_get_pid (self->session->vm);
  aim_at_completion (self, "aio_complete_rw", bpf->progs.kp_on_aio_done);
  aim_at_completion (self, "io_complete_rw", bpf->progs.kp_on_uring_done);
  return aim (self, functions[KP_DISK_READ], bpf->progs.kp_on_read, bpf->progs.kp_after_read) &&
         aim (self, functions[KP_DISK_WRITE], bpf->progs.kp_on_write, bpf->progs.kp_after_write) &&
         aim (self, functions[KP_DISK_FLUSH], bpf->progs.kp_on_flush, bpf->progs.kp_after_flush) &&
         share_maps (self, bpf) && kp_disks__load (bpf) == 0 && kp_disks__attach (bpf) == 0;
}

static gboolean
hook_functions (KpDiskHooks *self, char *const *functions)
{
  gboolean are_all_hooked = TRUE;
  struct kp_disks *bpf;

  for (guint op = 0; op < KP_N_DISK_OPS; op++) {
    functions[op][strcspn (functions[op], " ")] = '\0'; /* The module follows. */
    are_all_hooked &= kp_disk_hooks_are_on (self, functions[op]);
  }
  if (are_all_hooked)
    return TRUE;

  bpf = kp_disks__open ();
  if (bpf == NULL || !attach (self, bpf, functions)) {
    kp_disks__destroy (bpf);
    return FALSE;
  }
  g_ptr_array_add (self->copies, bpf);
  for (guint op = 0; op < KP_N_DISK_OPS; op++)
    g_hash_table_add (self->functions, g_strdup (functions[op]));
  return TRUE;
}

static gboolean
hook_file (KpDiskHooks *self, GStrv lines, int fd, guint32 disk)
{
  g_autofree char *prefix = g_strdup_printf ("%d,", fd);
  g_auto (GStrv) fields = NULL;
  guint64 inode;

  while (*lines != NULL && !g_str_has_prefix (*lines, prefix))
    lines++;
  if (*lines == NULL)
    return FALSE;
  fields = g_strsplit (*lines, ",", N_FIELDS);
  if (g_strv_length (fields) != N_FIELDS || !hook_functions (self, fields + FIELD_FUNCTIONS))
    return FALSE;
  inode = g_ascii_strtoull (fields[FIELD_INODE], NULL, 10);
  return bpf_map_update_elem (bpf_map__fd (kp_disk_hooks_get_map (self, "kp_disk_of")), &inode,
                              &disk, BPF_ANY) == 0;
}

KpDiskHooks *
kp_disk_hooks_new (const KpSession *session, const GPtrArray *disks)
{
  g_auto (GStrv) lines = list_files (kp_vm_get_pid (session->vm));
  KpDiskHooks *self = g_new0 (KpDiskHooks, 1);

  self->session = session;
  self->probe = session->probe;
  self->copies = g_ptr_array_new_with_free_func ((GDestroyNotify) kp_disks__destroy);
  self->functions = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);

  for (guint i = 0; i < MIN (disks->len, KP_MAX_DISKS); i++) {
    const GArray *fds = ((const KpDisk *) g_ptr_array_index (disks, i))->fds;

    self->is_covered[i] = fds->len > 0;
    for (guint j = 0; j < fds->len; j++)
      self->is_covered[i] &= hook_file (self, lines, g_array_index (fds, int, j), i);
  }
  if (self->copies->len == 0)
    g_clear_pointer (&self, kp_disk_hooks_free);
  return self;
}

void
kp_disk_hooks_free (KpDiskHooks *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->functions);
  g_ptr_array_unref (self->copies);
  g_free (self);
}

gboolean
kp_disk_hooks_cover (const KpDiskHooks *self, guint disk)
{
  return disk < KP_MAX_DISKS && self->is_covered[disk];
}

const struct bpf_map *
kp_disk_hooks_get_map (const KpDiskHooks *self, const char *name)
{
  const struct kp_disks *first = g_ptr_array_index (self->copies, 0);

  return bpf_object__find_map_by_name (first->obj, name);
}

gboolean
kp_disk_hooks_are_on (const KpDiskHooks *self, const char *function)
{
  return function != NULL && g_hash_table_contains (self->functions, function);
}
