#include "src/perfdata/tasks.h"

#include "src/base/fd.h"
#include "src/base/file.h"
#include "src/profile/roles.h"

typedef struct {
  KpAddressSpace *space;
  KpUserUnwinder *unwinder; /* Made when first needed. */
} Process;

typedef struct {
  char *name;
  guint32 id; /* 0 until it has a sample under this name. */
} Thread;

struct _KpPerfTasks {
  const KpPerfHeader *header;
  KpFinder *finder;
  KpProfile *profile;
  KpAddressSpace *blank; /* Holds the files that all processes share. */
  GHashTable *processes;
  GHashTable *threads;
  guint32 last_id;
  guint n_unchecked;
};

static void
process_free (gpointer data)
{
  Process *process = data;

  kp_user_unwinder_free (process->unwinder);
  kp_address_space_free (process->space);
  g_free (process);
}

static void
thread_free (gpointer data)
{
  g_free (((Thread *) data)->name);
  g_free (data);
}

static const char *
find_build_id (const KpPerfTasks *self, const char *path)
{
  return kp_perf_header_find_build_id (self->header, FALSE,
                                       g_str_equal (path, KP_VDSO_PATH) ? "[vdso]" : path);
}

static gboolean
was_recorded_here (const KpPerfTasks *self)
{
  const char *host = kp_perf_header_get_text (self->header, KP_PERF_FEATURE_HOSTNAME);

  return host == NULL || g_str_equal (host, g_get_host_name ());
}

/* A pipe and an unfinished file have no build IDs. Whatever is at the path may be another build, so
 * it takes the same inode, or the user's word. */
static KpElfFile *
open_region (gpointer data, const KpRegion *region)
{
  KpPerfTasks *self = data;
  const char *build_id =
      region->build_id != NULL ? region->build_id : find_build_id (self, region->path);
  const char *root = kp_finder_get_root (self->finder);
  g_autofree char *path = g_strconcat (root, region->path, NULL);
  kp_autofd int fd = -1;
  guint64 inode = 0;

  if (build_id != NULL)
    return kp_finder_find_program (self->finder, region->path, build_id, TRUE);
  fd = region->path[0] == '/' ? kp_file_open_regular (path, &inode) : -1;
  if (fd < 0 || (root[0] == '\0' && !(was_recorded_here (self) && region->inode == inode)))
    return NULL;
  self->n_unchecked++;
  return kp_elf_file_new_for_fd (fd);
}

KpPerfTasks *
kp_perf_tasks_new (const KpArch *arch, const KpPerfHeader *header, KpFinder *finder,
                   KpProfile *profile)
{
  KpPerfTasks *self = g_new (KpPerfTasks, 1);

  *self = (KpPerfTasks){
    .header = header,
    .finder = finder,
    .profile = profile,
    .blank = kp_address_space_new (arch, open_region, self),
    .processes = g_hash_table_new_full (NULL, NULL, NULL, process_free),
    .threads = g_hash_table_new_full (NULL, NULL, NULL, thread_free),
  };
  return self;
}

void
kp_perf_tasks_free (KpPerfTasks *self)
{
  if (self == NULL)
    return;
  g_hash_table_unref (self->threads);
  g_hash_table_unref (self->processes);
  kp_address_space_free (self->blank);
  g_free (self);
}

static Process *
start_process (KpPerfTasks *self, guint32 pid, const KpAddressSpace *parent)
{
  Process *process = g_new0 (Process, 1);

  process->space = kp_address_space_fork (parent);
  g_hash_table_insert (self->processes, GUINT_TO_POINTER (pid), process);
  return process;
}

static Process *
get_process (KpPerfTasks *self, guint32 pid)
{
  Process *process = g_hash_table_lookup (self->processes, GUINT_TO_POINTER (pid));

  return process != NULL ? process : start_process (self, pid, self->blank);
}

static Thread *
start_thread (KpPerfTasks *self, guint32 tid, const char *name)
{
  Thread *thread = g_new0 (Thread, 1);

  thread->name = name != NULL ? g_strdup (name)
                 : tid == 0   ? g_strdup ("swapper")
                              : g_strdup_printf ("TID %d", (int) tid);
  g_hash_table_insert (self->threads, GUINT_TO_POINTER (tid), thread);
  return thread;
}

static Thread *
find_thread (const KpPerfTasks *self, guint32 tid)
{
  return g_hash_table_lookup (self->threads, GUINT_TO_POINTER (tid));
}

static void
note_fork (KpPerfTasks *self, const KpPerfRecord *fork)
{
  const Thread *parent = find_thread (self, fork->parent_tid);

  start_thread (self, fork->tid, parent != NULL ? parent->name : NULL);
  /* With the flag, perf has made the record up, for a process whose own mappings follow. */
  if (fork->pid != fork->parent_pid && fork->pid == fork->tid)
    start_process (self, fork->pid,
                   fork->misc & PERF_RECORD_MISC_FORK_EXEC
                       ? self->blank
                       : get_process (self, fork->parent_pid)->space);
}

static void
note_name (KpPerfTasks *self, const KpPerfRecord *record)
{
  const Thread *thread = find_thread (self, record->tid);

  if (thread == NULL || !g_str_equal (thread->name, record->comm))
    start_thread (self, record->tid, record->comm);
  if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
    start_process (self, record->pid, self->blank);
}

static void
note_map (KpPerfTasks *self, const KpPerfRecord *record)
{
  g_autofree char *path = kp_region_clean_path (record->map.path);
  KpRegion region = { record->map.start, record->map.start + record->map.size,
                      record->map.file_offset, record->map.inode, path };

  if (path != NULL)
    region.build_id = record->map.build_id[0] != '\0' ? record->map.build_id
                                                      : find_build_id (self, record->map.path);
  /* Old kernels give the vDSO's address as its offset. */
  if (g_strcmp0 (path, KP_VDSO_PATH) == 0)
    region.file_offset = 0;
  kp_address_space_map (get_process (self, record->pid)->space, &region);
}

void
kp_perf_tasks_note (KpPerfTasks *self, const KpPerfRecord *record)
{
  if (record->type == PERF_RECORD_FORK)
    note_fork (self, record);
  else if (record->type == PERF_RECORD_COMM)
    note_name (self, record);
  else if ((record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2) &&
           record->map.is_code)
    note_map (self, record);
}

static KpRole
guess_role (const char *name, const KpPerfRecord *sample)
{
  KpRole role = KP_ROLE_OTHER;

  if (!kp_role_from_name (name, &role) && sample->pid == sample->tid &&
      (g_str_has_prefix (name, "qemu-") || g_str_equal (name, "kvm")))
    return KP_ROLE_MAIN;
  return role;
}

guint32
kp_perf_tasks_get_thread_id (KpPerfTasks *self, const KpPerfRecord *sample)
{
  Thread *thread = find_thread (self, sample->tid);

  if (thread == NULL)
    thread = start_thread (self, sample->tid, NULL);
  if (thread->id == 0) {
    thread->id = ++self->last_id;
    kp_profile_set_thread (
        self->profile,
        &(KpThread){ thread->id, sample->tid, guess_role (thread->name, sample), thread->name });
  }
  if (kp_perf_sample_is_in_guest (sample) &&
      kp_profile_find_thread (self->profile, thread->id)->role != KP_ROLE_VCPU)
    kp_profile_set_thread (self->profile,
                           &(KpThread){ thread->id, sample->tid, KP_ROLE_VCPU, thread->name });
  return thread->id;
}

KpUserUnwinder *
kp_perf_tasks_get_unwinder (KpPerfTasks *self, guint32 pid)
{
  Process *process = get_process (self, pid);

  if (process->unwinder == NULL)
    process->unwinder = kp_user_unwinder_new (process->space, KP_UNWIND_CACHED_RULES);
  return process->unwinder;
}

guint
kp_perf_tasks_count_unchecked_files (const KpPerfTasks *self)
{
  return self->n_unchecked;
}
