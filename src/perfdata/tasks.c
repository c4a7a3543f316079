#include "src/perfdata/tasks.h"

#include "src/perfdata/sample.h"
#include "src/profile/roles.h"

/* A process is still sampled for a moment after its exit. */
#define MAX_EXITED_PROCESSES 256
#define MAX_PROCESSES 65536
#define MAX_THREADS (1 << 20)
/* One short record, a fork, copies all of a process's regions. */
#define MAX_INHERITED_REGIONS (2 << 20)
#define MAX_COPIED_REGIONS (32 << 20)

typedef struct {
  KpAddressSpace *space;
  KpUserUnwinder *unwinder; /* Made when first needed. */
  guint64 started_ns;       /* 0 if that was before the recording. */
  guint n_inherited_regions;
  gboolean has_exited;
} Process;

typedef struct {
  char *name;
  guint32 id; /* 0 until it has a sample under this name. */
} Thread;

struct _KpPerfTasks {
  KpPerfBinaries *binaries;
  KpPerfJitMaps *jit_maps;
  KpPerfReplacements *replacements;
  KpProfile *profile;
  KpAddressSpace *blank; /* Holds the files that all processes share. */
  GHashTable *processes;
  GHashTable *threads;
  GQueue exited_pids;
  guint n_inherited_regions; /* By the processes that are left. */
  guint n_copied_regions;    /* Ever. */
  guint32 last_id;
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

KpPerfTasks *
kp_perf_tasks_new (const KpArch *arch, KpPerfBinaries *binaries, KpPerfJitMaps *jit_maps,
                   KpPerfReplacements *replacements, KpProfile *profile)
{
  KpPerfTasks *self = g_new (KpPerfTasks, 1);

  *self = (KpPerfTasks){
    .binaries = binaries,
    .jit_maps = jit_maps,
    .replacements = replacements,
    .profile = profile,
    .blank = kp_address_space_new (arch, kp_perf_binaries_open, binaries),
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
  g_queue_clear (&self->exited_pids);
  g_hash_table_unref (self->threads);
  g_hash_table_unref (self->processes);
  kp_address_space_free (self->blank);
  g_free (self);
}

static Process *
find_process (const KpPerfTasks *self, guint32 pid)
{
  return g_hash_table_lookup (self->processes, GUINT_TO_POINTER (pid));
}

static void
forget_process (KpPerfTasks *self, guint32 pid)
{
  const Process *process = find_process (self, pid);

  if (process != NULL)
    self->n_inherited_regions -= process->n_inherited_regions;
  g_hash_table_remove (self->processes, GUINT_TO_POINTER (pid));
}

static void
forget_oldest_exit (KpPerfTasks *self)
{
  const guint32 pid = GPOINTER_TO_UINT (g_queue_pop_head (&self->exited_pids));
  const Process *process = find_process (self, pid);

  if (process != NULL && process->has_exited)
    forget_process (self, pid);
}

static Process *
start_process (KpPerfTasks *self, guint32 pid, guint64 time_ns, const KpAddressSpace *parent)
{
  Process *process = g_new0 (Process, 1);

  process->started_ns = time_ns;
  process->space = kp_address_space_fork (parent);
  process->n_inherited_regions = kp_address_space_count_regions (process->space);
  self->n_inherited_regions += process->n_inherited_regions;
  self->n_copied_regions += process->n_inherited_regions;
  forget_process (self, pid);
  g_hash_table_insert (self->processes, GUINT_TO_POINTER (pid), process);
  while (self->n_inherited_regions > MAX_INHERITED_REGIONS && self->exited_pids.length > 0)
    forget_oldest_exit (self);
  return process;
}

static Process *
get_process (KpPerfTasks *self, guint32 pid)
{
  Process *process = find_process (self, pid);

  return process != NULL ? process : start_process (self, pid, 0, self->blank);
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
    start_process (self, fork->pid, fork->time_ns,
                   fork->misc & PERF_RECORD_MISC_FORK_EXEC
                       ? self->blank
                       : get_process (self, fork->parent_pid)->space);
}

static void
note_exit (KpPerfTasks *self, const KpPerfRecord *record)
{
  Process *process = find_process (self, record->pid);

  if (process == NULL || record->pid != record->tid)
    return;
  process->has_exited = TRUE;
  g_queue_push_tail (&self->exited_pids, GUINT_TO_POINTER (record->pid));
  if (self->exited_pids.length > MAX_EXITED_PROCESSES)
    forget_oldest_exit (self);
}

static void
note_name (KpPerfTasks *self, const KpPerfRecord *record)
{
  const Thread *thread = find_thread (self, record->tid);

  if (thread == NULL || !g_str_equal (thread->name, record->comm))
    start_thread (self, record->tid, record->comm);
  if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
    start_process (self, record->pid, record->time_ns, self->blank);
}

/* The build ID that perf lists for "[vdso]" is the 64-bit one's. */
static gboolean
is_vdso_of_32_bit_process (const KpPerfTasks *self, const KpRegion *region)
{
  return g_strcmp0 (region->path, KP_VDSO_PATH) == 0 && region->start <= G_MAXUINT32 &&
         kp_arch_is_64_bit (kp_address_space_get_arch (self->blank));
}

static void
note_map (KpPerfTasks *self, const KpPerfRecord *record)
{
  g_autofree char *path = kp_region_clean_path (record->map.path);
  KpRegion region = { record->map.start, record->map.start + record->map.size,
                      record->map.file_offset, record->map.inode, path };
  g_autofree char *gone = NULL;

  kp_perf_replacements_note (self->replacements, record);
  if (kp_perf_replacements_contain (self->replacements, record))
    gone = g_strconcat (path, " (deleted)", NULL);
  else if (path != NULL)
    region.build_id = record->map.build_id[0] != '\0'
                          ? record->map.build_id
                          : kp_perf_binaries_find_build_id (self->binaries, record->map.path);
  /* Old kernels give the vDSO's address as its offset. */
  if (g_strcmp0 (path, KP_VDSO_PATH) == 0)
    region.file_offset = 0;
  /* Without a build ID a path keeps its "(deleted)", so that its successor isn't taken for it. */
  if (path != NULL && path[0] == '/' && region.build_id == NULL)
    region.path = gone != NULL ? gone : record->map.path;
  else if (is_vdso_of_32_bit_process (self, &region))
    region = (KpRegion){ region.start, region.end, .path = "vdso32" };
  kp_address_space_map (get_process (self, record->pid)->space, &region);
}

void
kp_perf_tasks_note (KpPerfTasks *self, const KpPerfRecord *record)
{
  if (record->type == PERF_RECORD_FORK)
    note_fork (self, record);
  else if (record->type == PERF_RECORD_EXIT)
    note_exit (self, record);
  else if (record->type == PERF_RECORD_COMM)
    note_name (self, record);
  else if ((record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2) &&
           record->map.is_code)
    note_map (self, record);
}

gboolean
kp_perf_tasks_check_limits (const KpPerfTasks *self, GError **error)
{
  if (g_hash_table_size (self->processes) > MAX_PROCESSES)
    return kp_fail (error, KP_ERROR_LIMIT,
                    "it passes the limit of %d processes at once; record fewer, with -p",
                    MAX_PROCESSES);
  if (g_hash_table_size (self->threads) > MAX_THREADS)
    return kp_fail (error, KP_ERROR_LIMIT,
                    "it passes the limit of %d threads; record fewer, with -p", MAX_THREADS);
  if (self->n_inherited_regions > MAX_INHERITED_REGIONS ||
      self->n_copied_regions > MAX_COPIED_REGIONS)
    return kp_fail (
        error, KP_ERROR_LIMIT,
        "its forks pass the limit of %d inherited mappings at once, or %d in all; record for less time, or with --no-inherit",
        MAX_INHERITED_REGIONS, MAX_COPIED_REGIONS);
  return TRUE;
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

KpPerfCode
kp_perf_tasks_get_code (KpPerfTasks *self, guint32 pid)
{
  Process *process = get_process (self, pid);

  if (process->unwinder == NULL) {
    kp_address_space_set_jit_map (process->space,
                                  kp_perf_jit_maps_find (self->jit_maps, pid, process->started_ns));
    process->unwinder = kp_user_unwinder_new (process->space, KP_UNWIND_CACHED_RULES);
  }
  return (KpPerfCode){ process->space, process->unwinder };
}
