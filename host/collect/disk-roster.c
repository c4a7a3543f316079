#include "host/collect/disk-roster.h"

#include "host/qemu/block-devices.h"
#include "host/qemu/open-files.h"
#include "host/qemu/proc.h"

/* libvirt lists a disk a moment after QEMU has opened it. */
#define SURVEYS_PER_CHANGE 2

#define MAX_DISKS 256
#define MAX_NAMED_LAYERS 256

struct _KpDiskRoster {
  KpCollection *vm;
  KpDiskHooks *hooks;
  KpAdmitFile admit;
  KpErrands *errands; /* For the later surveys, which nothing waits for. */
  GPtrArray *disks;
  gboolean is_timed[MAX_DISKS];
  guint descriptors_hash;
  guint files_hash;
  guint n_surveys_owed;
  gboolean has_strays;
};

typedef struct {
  KpDiskRoster *roster; /* Only for the main loop. */
  KpVm *vm;
  KpDiskHooks *hooks; /* (nullable) */
  gboolean uses_kvm;
  gboolean is_first;
  gboolean is_wanted; /* Even if QEMU has the same files. */
  guint files_hash;

  GPtrArray *disks; /* (nullable) */
  guint n_strays;
  GArray *files; /* (nullable): KpHookedFile */
} Survey;

static guint
hash_files (pid_t pid)
{
  g_autoptr (GArray) files = kp_open_files_list (pid);
  guint hash = 0;

  for (guint i = 0; i < files->len; i++) {
    const KpFileId id = g_array_index (files, KpOpenFile, i).id;

    hash = hash * 31 + (guint) (id.device * 65599 + id.inode);
  }
  return hash;
}

static void
survey_disks (gpointer data)
{
  Survey *survey = data;
  const KpDomain *domain = kp_vm_get_domain (survey->vm);
  const guint earlier_hash = survey->files_hash;
  g_autofree char *xml = NULL;

  survey->files_hash = hash_files (kp_vm_get_pid (survey->vm));
  if (!survey->is_wanted && survey->files_hash == earlier_hash)
    return;
  if (domain != NULL)
    xml = survey->is_first ? g_strdup (kp_domain_get_xml (domain)) : kp_domain_fetch_xml (domain);
  if (domain != NULL && xml == NULL)
    return;
  survey->disks = kp_disks_find (survey->vm, xml, &survey->n_strays);
  if (survey->hooks != NULL)
    survey->files = kp_disk_hooks_attach (survey->hooks, kp_vm_get_pid (survey->vm),
                                          survey->uses_kvm, survey->disks);
}

static void
survey_free (gpointer data)
{
  Survey *survey = data;

  g_clear_pointer (&survey->files, g_array_unref);
  g_clear_pointer (&survey->disks, g_ptr_array_unref);
  kp_disk_hooks_unref (survey->hooks);
  kp_vm_free (survey->vm);
  g_free (survey);
}

void
kp_disk_roster_set_fact (const KpDiskRoster *self, guint number, const char *key, const char *value)
{
  g_autofree char *whole_key = g_strdup_printf (KP_FACT_DISK_FORMAT, number, key);

  kp_collection_set_fact (self->vm, whole_key, value);
}

static void
describe_disk (const KpDiskRoster *self, guint number)
{
  const KpDisk *disk = self->disks->pdata[number];
  g_autofree char *devices = kp_block_devices_describe (disk->device);

  kp_disk_roster_set_fact (self, number, "name", disk->name);
  kp_disk_roster_set_fact (self, number, "devices", devices);
  kp_disk_roster_set_fact (self, number, "image", disk->image);
  kp_disk_roster_set_fact (self, number, "timed", self->is_timed[number] ? "yes" : NULL);
  for (GTreeNode *node = g_tree_node_first (disk->settings.values); node != NULL;
       node = g_tree_node_next (node))
    kp_disk_roster_set_fact (self, number, g_tree_node_key (node), g_tree_node_value (node));
  for (guint i = 0; i < MIN (disk->layers->len, MAX_NAMED_LAYERS) && disk->layers->len > 1; i++) {
    g_autofree char *key = g_strdup_printf ("layer.%u", i);

    kp_disk_roster_set_fact (self, number, key, disk->layers->pdata[i]);
  }
}

/* Returns: whether all of that disk's files are timed. */
static gboolean
admit_disk (const KpDiskRoster *self, const Survey *survey, guint index, guint number)
{
  gboolean has_any = FALSE;

  for (guint i = 0; survey->files != NULL && i < survey->files->len && number < KP_MAX_DISKS; i++) {
    KpHookedFile file = g_array_index (survey->files, KpHookedFile, i);

    if (file.disk != index)
      continue;
    file.disk = number;
    if (!self->admit (self->vm, self->disks->pdata[number], &file))
      return FALSE;
    has_any = TRUE;
  }
  return has_any;
}

/* @is_listed: by number, whether this survey has had that disk already, since names may repeat. */
static void
enter_disk (KpDiskRoster *self, const Survey *survey, guint index, gboolean *is_listed)
{
  KpDisk *disk = survey->disks->pdata[index];
  guint number = 0;

  while (number < self->disks->len &&
         (is_listed[number] ||
          !g_str_equal (((KpDisk *) self->disks->pdata[number])->name, disk->name)))
    number++;
  if (number == MAX_DISKS)
    return;
  is_listed[number] = TRUE;
  if (number == self->disks->len) {
    g_ptr_array_add (self->disks, kp_disk_ref (disk));
    self->is_timed[number] = admit_disk (self, survey, index, number);
  } else {
    kp_disk_unref (self->disks->pdata[number]);
    self->disks->pdata[number] = kp_disk_ref (disk);
    if (self->is_timed[number])
      admit_disk (self, survey, index, number);
  }
  describe_disk (self, number);
}

static const char *
advise_on_untimed (const KpDiskRoster *self)
{
  const GError *failure = self->vm->collector->bpf_failure;

  return failure != NULL ? failure->message
                         : "The module of the image's file system needs BTF, which one built by "
                           "DKMS may lack. If /sys/kernel/btf has it, report this, with 'uname -r' "
                           "and what G_MESSAGES_DEBUG=all prints.";
}

static void
tell_of_untimed (const KpDiskRoster *self)
{
  g_autoptr (GString) failed = g_string_new (NULL);
  g_autoptr (GString) bypassed = g_string_new (NULL);

  for (guint i = 0; i < self->disks->len; i++) {
    const KpDisk *disk = self->disks->pdata[i];
    const char *backend = kp_disk_settings_get (&disk->settings, "backend");
    const char *limits = kp_disk_settings_get (&disk->settings, "limits");

    if (kp_disk_has_host_io (disk) && !self->is_timed[i]) {
      g_string_append_printf (
          failed, "%s %s", failed->len > 0 ? "," : "The host's I/O wasn't timed for", disk->name);
      if (limits != NULL)
        g_string_append_printf (failed, " (which may be at its I/O limit, %s)", limits);
    }
    if (g_strcmp0 (backend, KP_BACKEND_LUN) == 0 ||
        (backend != NULL && strstr (backend, "vhost") != NULL))
      g_string_append_printf (
          bypassed, "%s %s (%s)", bypassed->len > 0 ? "," : "The host's side can't be timed for",
          disk->name,
          g_str_equal (backend, KP_BACKEND_LUN) ? "a passed-through LUN" : "vhost-user or vDPA");
  }
  if (failed->len > 0)
    kp_feed_gap (self->vm->feed, &(KpGap){ "io", failed->str, advise_on_untimed (self) });
  if (self->hooks != NULL && kp_disk_hooks_lack_submitters (self->hooks))
    kp_collection_tell_of_refusal (self->vm, "io-guest-stacks",
                                   "Disk requests have no guest process");
  if (bypassed->len > 0)
    kp_feed_gap (self->vm->feed,
                 &(KpGap){ "io-bypass", bypassed->str,
                           "Watch the LUN with 'iostat -x', or record the process that serves the "
                           "disk with --pid." });
}

static void
tell_of_strays (KpDiskRoster *self, guint n_strays)
{
  g_autofree char *summary = g_strdup_printf (
      "Images that QEMU has open, but that belong to no known disk, so that their I/O isn't counted: %u",
      n_strays);

  if (n_strays > 0 || self->has_strays)
    kp_feed_gap (self->vm->feed,
                 &(KpGap){ "io-strays", n_strays > 0 ? summary : "",
                           "If one is a disk, name it on QEMU's command line or in the domain." });
  self->has_strays = n_strays > 0;
}

/* This takes the place of the gap that said that they hadn't been found. */
static void
tell_of_lateness (const KpDiskRoster *self)
{
  g_autofree char *summary = g_strdup_printf (
      "The VM's disks were found late, so their first %" G_GUINT64_FORMAT " s aren't timed",
      (kp_now_ns () - self->vm->start_ns) / KP_NS_PER_S + 1);

  kp_feed_gap (self->vm->feed, &(KpGap){ "io", "", "" });
  kp_feed_gap (self->vm->feed, &(KpGap){ "io-late", summary, "Leave that time out with --time." });
}

static void
take_survey (gpointer data, gpointer owner)
{
  const Survey *survey = data;
  KpDiskRoster *self = survey->roster;
  gboolean is_listed[MAX_DISKS] = { FALSE };

  if (self->vm->phase > KP_COLLECTION_RUNNING)
    return;
  if (!survey->is_first && survey->files_hash != self->files_hash)
    self->n_surveys_owed = MAX (self->n_surveys_owed, SURVEYS_PER_CHANGE - 1);
  self->files_hash = survey->files_hash;
  if (survey->disks == NULL)
    return;
  if (self->disks == NULL && self->vm->phase == KP_COLLECTION_RUNNING)
    tell_of_lateness (self);
  if (self->disks == NULL)
    self->disks = g_ptr_array_new_with_free_func ((GDestroyNotify) kp_disk_unref);
  for (guint i = 0; i < survey->disks->len; i++)
    enter_disk (self, survey, i, is_listed);
  tell_of_untimed (self);
  tell_of_strays (self, survey->n_strays);
}

static void
begin_survey (KpDiskRoster *self, KpErrands *errands, gboolean is_wanted)
{
  static const KpErrand surveying = { survey_disks, take_survey, survey_free };
  const Survey survey = { self,
                          kp_vm_ref (self->vm->vm),
                          self->hooks != NULL ? kp_disk_hooks_ref (self->hooks) : NULL,
                          self->vm->uses_kvm,
                          self->disks == NULL,
                          is_wanted,
                          self->files_hash };

  kp_errands_add (errands, &surveying, g_memdup2 (&survey, sizeof survey));
}

/* Unlike a look at the files themselves, this can't hang. */
static guint
hash_descriptors (pid_t pid)
{
  g_autoptr (GArray) fds = kp_proc_list_fds (pid);
  g_autoptr (GBytes) bytes = g_bytes_new_static (fds->data, fds->len * sizeof (int));

  return g_bytes_hash (bytes);
}

KpDiskRoster *
kp_disk_roster_new (KpCollection *vm, KpDiskHooks *hooks, KpAdmitFile admit)
{
  KpDiskRoster *self = g_new (KpDiskRoster, 1);

  *self = (KpDiskRoster){ vm, hooks, admit, kp_errands_new (self),
                          .descriptors_hash = hash_descriptors (vm->pid) };
  begin_survey (self, vm->errands, TRUE);
  return self;
}

void
kp_disk_roster_free (KpDiskRoster *self)
{
  kp_errands_free (self->errands);
  g_clear_pointer (&self->disks, g_ptr_array_unref);
  g_free (self);
}

void
kp_disk_roster_check (KpDiskRoster *self)
{
  guint hash;

  if (self->disks == NULL || kp_errands_count (self->errands) > 0)
    return;
  hash = hash_descriptors (self->vm->pid);
  if (hash != self->descriptors_hash || self->n_surveys_owed > 0)
    begin_survey (self, self->errands, self->n_surveys_owed > 0);
  self->descriptors_hash = hash;
  self->n_surveys_owed -= self->n_surveys_owed > 0;
}

void
kp_disk_roster_doubt (KpDiskRoster *self)
{
  self->n_surveys_owed = SURVEYS_PER_CHANGE;
}

const GPtrArray *
kp_disk_roster_get_disks (const KpDiskRoster *self)
{
  return self->disks;
}

gboolean
kp_disk_roster_is_timed (const KpDiskRoster *self, guint number)
{
  return self->is_timed[number];
}
