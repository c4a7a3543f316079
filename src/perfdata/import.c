#include "src/perfdata/import.h"

#include "src/base/time.h"
#include "src/perfdata/kernel.h"
#include "src/perfdata/latecomers.h"
#include "src/perfdata/sample.h"
#include "src/perfdata/stacks.h"
#include "src/perfdata/summary.h"
#include "src/perfdata/tasks.h"
#include "src/profile/facts.h"
#include "src/unwind/flat-stack.h"

#define MAX_GUESTS 1024
#define MAX_PATHS_MIB 64

/* What only the whole file shows. If a reading finds any of it, the file is read again. */
typedef struct {
  guint64 *n_samples; /* (nullable): of each event. */
  KpPerfReplacements *replacements;
  KpPerfLatecomers *latecomers;
  GHashTable *strangers; /* The processes of guests that the symbols don't fit. */
} Hindsight;

typedef struct {
  Hindsight *hindsight;
  const char *wanted_event;
  KpSymbolOrigins *origins;
  KpPerfHeader *header;
  KpProfile *profile;
  KpPerfKernel *host;
  KpPerfKernel *default_guest;
  GHashTable *guests; /* Those that perf kvm found under --guestmount, by QEMU's process. */
  GHashTable *paths;  /* Of all mappings, each once. */
  gsize paths_size;
  KpPerfBinaries *binaries;
  KpPerfJitMaps *jit_maps;
  GArray *frames;
  gboolean has_met_sample;
  guint64 start_ns;
  KpPerfTally tally;
  GError *refusal;
  const KpPerfEvent *chosen;
  guint n_events_seen; /* When that was chosen. */
  guint64 first_ns;
  guint64 last_ns;

  /* A pipe says what its machine is only as it goes, so this waits for the first record. */
  KpPerfTasks *tasks;
} Importer;

static void
importer_clear (Importer *self)
{
  g_clear_error (&self->refusal);
  kp_perf_tasks_free (self->tasks);
  kp_perf_jit_maps_free (self->jit_maps);
  kp_perf_binaries_free (self->binaries);
  g_hash_table_unref (self->paths);
  g_hash_table_unref (self->guests);
  kp_perf_kernel_free (self->default_guest);
  kp_perf_kernel_free (self->host);
  kp_perf_header_free (self->header);
  g_array_unref (self->frames);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Importer, importer_clear)

static void
begin (Importer *self, const KpPerfEvent *event)
{
  const char *arch = kp_perf_header_get_text (self->header, KP_PERF_FEATURE_ARCH);

  /* An unfinished file has lost its machine's name. */
  self->tasks = kp_perf_tasks_new (
      arch != NULL ? kp_arch_for_name (arch) : kp_arch_for_perf_regs (event->attr.sample_regs_user),
      self->binaries, self->jit_maps, self->hindsight->replacements, self->profile);
  kp_profile_set_fact (self->profile, KP_FACT_HOST_ARCH, arch);
  kp_profile_set_fact (self->profile, KP_FACT_HOST_KERNEL,
                       kp_perf_header_get_text (self->header, KP_PERF_FEATURE_RELEASE));
  kp_profile_set_fact (self->profile, KP_FACT_NAME,
                       kp_perf_header_get_text (self->header, KP_PERF_FEATURE_HOSTNAME));
}

static KpPerfKernel *
new_guest (const Importer *self)
{
  return kp_perf_kernel_new (KP_LAYER_GUEST_KERNEL, self->header, self->origins, self->profile);
}

static void
note_guest_map (Importer *self, const KpPerfRecord *record)
{
  gpointer pid = GUINT_TO_POINTER (record->pid);
  KpPerfKernel *guest =
      (gint32) record->pid <= 0 ? self->default_guest : g_hash_table_lookup (self->guests, pid);

  if (guest == NULL) {
    guest = new_guest (self);
    g_hash_table_insert (self->guests, pid, guest);
  }
  kp_perf_kernel_note (guest, record);
}

static void
add_guest_frames (Importer *self, const KpPerfRecord *sample)
{
  KpPerfKernel *guest = g_hash_table_lookup (self->guests, GUINT_TO_POINTER (sample->pid));
  GHashTable *strangers = self->hindsight->strangers;
  const guint64 ip_gva = sample->sample.ip;

  if (guest == NULL)
    guest = self->default_guest;
  if (kp_perf_kernel_is_disproved_by (guest, ip_gva) && g_hash_table_size (strangers) < MAX_GUESTS)
    g_hash_table_add (strangers, GUINT_TO_POINTER (sample->pid));

  /* Only the frames of the first boot are later named from a list. */
  if (kp_gva_is_kernel (ip_gva) &&
      g_hash_table_contains (strangers, GUINT_TO_POINTER (sample->pid)))
    kp_flat_stack_append_in_kernel (self->frames, (KpFrame){ .layer = KP_LAYER_GUEST_KERNEL,
                                                             .mapping.boot = 1,
                                                             .offset = ip_gva,
                                                             .function_offset = ip_gva });
  /* A 32-bit guest's kernel is known only by where it was recorded. */
  else if (kp_gva_is_kernel (ip_gva) || kp_perf_kernel_holds (guest, ip_gva))
    kp_flat_stack_append_in_kernel (self->frames, kp_perf_kernel_locate (guest, ip_gva));
  else
    kp_flat_stack_append (self->frames, ip_gva);
}

static guint64
get_period (const KpPerfEvent *event, const KpPerfRecord *sample)
{
  if (sample->sample.period > 0)
    return MIN (sample->sample.period, G_MAXUINT64 >> 24);
  if (!event->attr.freq)
    return CLAMP (event->attr.sample_period, 1, G_MAXUINT64 >> 24);
  return kp_perf_event_is_clock (event)
             ? KP_NS_PER_S / CLAMP (event->attr.sample_freq, 1, KP_NS_PER_S)
             : 1;
}

/* A pipe may describe further events as it goes. */
static gboolean
is_chosen (Importer *self, const KpPerfEvent *event)
{
  const guint n_events = kp_perf_header_get_events (self->header)->len;

  if (self->chosen == NULL && self->n_events_seen != n_events)
    self->chosen =
        kp_perf_events_choose (self->header, self->wanted_event, self->hindsight->n_samples);
  self->n_events_seen = n_events;
  return self->chosen != NULL && kp_perf_event_adds_to (self->chosen, event, self->wanted_event);
}

static void
take_sample (Importer *self, const KpPerfEvent *perf_event, const KpPerfRecord *sample)
{
  KpEvent event = { .kind = KP_EVENT_CPU, .count = 1, .cpu = sample->cpu };

  self->has_met_sample = TRUE;
  if (!is_chosen (self, perf_event))
    return;
  if (kp_profile_get_events (self->profile)->len == 0)
    self->start_ns = sample->time_ns;

  g_array_set_size (self->frames, 0);
  if (kp_perf_sample_is_in_guest (sample))
    add_guest_frames (self, sample);
  else
    kp_perf_stack_build (perf_event, sample, kp_perf_tasks_get_code (self->tasks, sample->pid),
                         self->host, self->frames);
  event.stack = kp_stack_table_add (kp_profile_get_stacks (self->profile),
                                    (const KpFrame *) self->frames->data, self->frames->len);
  event.thread_id = kp_perf_tasks_get_thread_id (self->tasks, sample);
  event.time_ns = MIN (MAX (sample->time_ns, self->start_ns) - self->start_ns, G_MAXINT64);
  event.weight_ns = get_period (perf_event, sample);
  kp_profile_add_event (self->profile, &event);
  kp_profile_extend_to (self->profile, event.time_ns + 1);
}

static void
count_path (Importer *self, const char *path)
{
  if (g_hash_table_add (self->paths, g_strdup (path)))
    self->paths_size += strlen (path);
}

static gboolean
check_limits (const Importer *self, GError **error)
{
  if (g_hash_table_size (self->guests) > MAX_GUESTS)
    return kp_fail (error, KP_ERROR_LIMIT,
                    "it passes the limit of %d guests; mount fewer under --guestmount", MAX_GUESTS);
  if (self->paths_size > (gsize) MAX_PATHS_MIB << 20)
    return kp_fail (error, KP_ERROR_LIMIT,
                    "the names of its mappings pass the limit of %d MiB; record for less time",
                    MAX_PATHS_MIB);
  return kp_perf_tasks_check_limits (self->tasks, error);
}

static void
take_record (gpointer data, const KpPerfEvent *event, const KpPerfRecord *record)
{
  Importer *self = data;
  const gboolean is_map = record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2;
  const guint mode = kp_perf_record_get_mode (record);

  if (self->tasks == NULL) {
    begin (self, event);
    if (self->hindsight->n_samples != NULL)
      kp_perf_latecomers_replay (self->hindsight->latecomers, event, take_record, self);
  }
  if (self->has_met_sample && kp_perf_latecomers_note (self->hindsight->latecomers, event, record))
    return;
  if (self->refusal != NULL || !check_limits (self, &self->refusal))
    return;
  if (is_map || record->type == PERF_RECORD_KSYMBOL)
    count_path (self, record->map.path);
  if (self->first_ns == 0)
    self->first_ns = record->time_ns;
  /* perf dates the sums of time asleep at the end of all time. */
  if (!kp_perf_event_is_off_cpu (event))
    self->last_ns = MAX (self->last_ns, record->time_ns);
  kp_perf_tally_note (&self->tally, event, record);

  if (record->type == PERF_RECORD_SAMPLE)
    take_sample (self, event, record);
  else if (is_map && mode == PERF_RECORD_MISC_GUEST_KERNEL)
    note_guest_map (self, record);
  else if ((is_map && mode == PERF_RECORD_MISC_KERNEL) || record->type == PERF_RECORD_KSYMBOL)
    kp_perf_kernel_note (self->host, record);
  else if (mode != PERF_RECORD_MISC_GUEST_USER || !is_map)
    kp_perf_tasks_note (self->tasks, record);
}

/* Returns: whether the file has to be read again. */
static gboolean
look_back (const Importer *self, const KpPerfData *file)
{
  Hindsight *hindsight = self->hindsight;
  const gboolean has_replacements =
      file->written_at != 0 && kp_perf_header_is_of_this_host (self->header) &&
      kp_perf_replacements_judge (hindsight->replacements, self->first_ns, self->last_ns, file);

  hindsight->n_samples = g_memdup2 (self->tally.n_samples, sizeof self->tally.n_samples);
  return has_replacements || kp_perf_latecomers_are_any (hindsight->latecomers) ||
         g_hash_table_size (hindsight->strangers) > 0 ||
         (self->n_events_seen > 0 &&
          self->chosen !=
              kp_perf_events_choose (self->header, self->wanted_event, hindsight->n_samples));
}

static void
describe_strangers (const Importer *self)
{
  const guint n_strangers = g_hash_table_size (self->hindsight->strangers);

  if (n_strangers > 0)
    kp_profile_set_gap_printf (
        self->profile, "guest-boot-mismatch",
        "Give one guest's /proc/kallsyms of that boot, or record with --guestmount",
        "Guests whose kernel has no names, as the symbols are of another guest or boot: %u",
        n_strangers);
}

/* Returns: (nullable): NULL without an error if the file has to be read again. */
static KpProfile *
import_once (KpPerfData file, const char *event, KpSymbolOrigins *origins, Hindsight *hindsight,
             GError **error)
{
  g_autoptr (KpProfile) profile = kp_profile_new ();
  g_auto (Importer) self = { hindsight, event, origins, kp_perf_header_new (), profile };

  self.host = kp_perf_kernel_new (KP_LAYER_HOST_KERNEL, self.header, origins, profile);
  self.default_guest = new_guest (&self);
  self.guests = g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) kp_perf_kernel_free);
  self.paths = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  self.binaries =
      kp_perf_binaries_new (self.header, self.host, file.written_at, origins->host_finder);
  self.jit_maps =
      kp_perf_jit_maps_new (&file, self.header, kp_finder_get_root (origins->host_finder), profile);
  self.frames = g_array_new (FALSE, FALSE, sizeof (KpFrame));
  if (file.folder != NULL)
    kp_perf_kernel_set_folder (self.host, file.folder);
  if (!kp_perf_data_read (file, self.header, take_record, &self, &self.tally.damage, error))
    return NULL;
  if (self.refusal != NULL) {
    g_propagate_error (error, g_steal_pointer (&self.refusal));
    return NULL;
  }
  if (hindsight->n_samples == NULL && look_back (&self, &file))
    return NULL;
  kp_perf_replacements_describe (hindsight->replacements, profile);
  describe_strangers (&self);
  self.tally.n_unchecked_files = kp_perf_binaries_count_unchecked (self.binaries);
  return kp_perf_summarise (profile, self.header, event, &self.tally, error)
             ? g_steal_pointer (&profile)
             : NULL;
}

KpProfile *
kp_perf_data_import (KpPerfData file, const char *event, KpSymbolOrigins *origins, GError **error)
{
  Hindsight hindsight = { NULL, kp_perf_replacements_new (), kp_perf_latecomers_new (),
                          g_hash_table_new (NULL, NULL) };
  GError *failure = NULL;
  KpProfile *profile = import_once (file, event, origins, &hindsight, &failure);

  if (profile == NULL && failure == NULL)
    profile = import_once (file, event, origins, &hindsight, &failure);
  if (failure != NULL)
    g_propagate_error (error, failure);
  else
    kp_profile_label_threads (profile);
  g_hash_table_unref (hindsight.strangers);
  kp_perf_latecomers_free (hindsight.latecomers);
  kp_perf_replacements_free (hindsight.replacements);
  g_free (hindsight.n_samples);
  return profile;
}
