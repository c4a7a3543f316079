#include "kvm/reader/namer.h"

#include "kvm/reader/agent/informant.h"
#include "kvm/reader/ask.h"
#include "kvm/reader/vmlinux.h"
#include "src/base/fd.h"
#include "src/base/io.h"
#include "src/profile/facts.h"
#include "src/symbols/kernel-names.h"

/* Later tries of qemu-guest-agent are brief, because the end of a recording may have to wait for
 * one. */
#define FIRST_GREETING_MS 3000
#define LATER_GREETING_MS 500
#define RETRY_INTERVAL_MS 3000

/* A guest's own guests also run where its symbols say that nothing does. */
#define MAX_DISPROOFS 3

/* So many samples in code that memory can't name make the agent's list worth its cost. */
#define MIN_UNNAMED_FOR_AGENT 4

struct _KpNamer {
  const KpReaderConfig *config;
  KpLink *link;
  const KpTracker *tracker;
  guint32 boot; /* That of @kernel. */

  KpElfFile *vmlinux;
  KpKernelInfo *files; /* Read, but not yet adopted. */
  KpKernelInfo *kernel;
  KpKernelInfo *extra; /* The agent's, for what is not in a @kernel from memory. */
  KpInformant *informant;
  gint64 next_try_us;
  gboolean is_checked;   /* Against the kernel in memory. */
  gboolean is_placed;    /* By that, or by the vCPUs' system call entry. */
  gboolean is_disproved; /* By the address of a sample. */
  guint n_disproofs;
  guint64 tried_entry_gva;

  KpNameTally tally;
};

static gboolean
open_vmlinux (KpNamer *self, GError **error)
{
  kp_autofd int fd = kp_ask_to_open (self->link, KP_RESOURCE_VMLINUX, error);

  if (fd < 0)
    return FALSE;
  self->vmlinux = kp_guest_vmlinux_open (fd, error);
  if (self->vmlinux == NULL)
    g_prefix_error (error, "Cannot use --guestvmlinux '%s': ", self->config->vmlinux_path);
  return self->vmlinux != NULL;
}

/* Takes @kernel. */
static void
adopt (KpNamer *self, KpKernelInfo *kernel)
{
  if (self->vmlinux != NULL)
    kp_guest_vmlinux_add_to (self->vmlinux, kernel,
                             self->tally.vmlinux_failure == NULL ? &self->tally.vmlinux_failure
                                                                 : NULL);
  kp_kallsyms_set_build_id (kernel->symbols, NULL, kernel->build_id);
  kp_kallsyms_seal (kernel->symbols);
  self->kernel = kernel;
  self->tally.has_had_symbols = TRUE;

  kp_message_queue_fact (self->link, KP_FACT_GUEST_SYMBOLS, kernel->origin);
  if (kernel->release != NULL)
    kp_message_queue_fact (self->link, KP_FACT_GUEST_KERNEL, kernel->release);
}

KpNamer *
kp_namer_new (const KpReaderConfig *config, KpLink *link, const KpTracker *tracker, GError **error)
{
  g_autoptr (KpNamer) self = g_new0 (KpNamer, 1);

  self->config = config;
  self->link = link;
  self->tracker = tracker;
  self->informant = kp_informant_new (config, link, &self->tally);

  if (config->vmlinux_path != NULL && !open_vmlinux (self, error))
    return NULL;
  if (config->kallsyms_path != NULL) {
    self->files = kp_origin_load_files (link, config, error);
    if (self->files == NULL)
      return NULL;
  }
  return g_steal_pointer (&self);
}

void
kp_namer_free (KpNamer *self)
{
  if (self == NULL)
    return;
  kp_elf_file_unref (self->vmlinux);
  kp_kernel_info_free (self->files);
  kp_kernel_info_free (self->kernel);
  kp_kernel_info_free (self->extra);
  kp_informant_free (self->informant);
  g_clear_error (&self->tally.greeting_failure);
  g_clear_error (&self->tally.agent_failure);
  g_clear_error (&self->tally.vmlinux_failure);
  g_free (self);
}

static void
ask_qemu_ga (KpNamer *self)
{
  const int greeting_ms = self->tally.agent_failure == NULL ? FIRST_GREETING_MS : LATER_GREETING_MS;
  KpKernelInfo *kernel;

  kp_link_queue (self->link, KP_MESSAGE_LOADING, NULL);
  kp_link_drain (self->link, NULL);
  g_clear_error (&self->tally.agent_failure);
  kernel =
      kp_origin_load_qemu_ga (self->link, self->config, greeting_ms, &self->tally.agent_failure);
  if (kernel != NULL)
    adopt (self, kernel);
  else if (self->tally.agent_failure->code == KP_ERROR_NOT_FOUND)
    self->next_try_us = kp_deadline_after (RETRY_INTERVAL_MS);
  else
    self->next_try_us = KP_NO_DEADLINE;
}

static gboolean
has_origin (const KpNamer *self, const char *origin)
{
  return self->kernel != NULL && g_str_equal (self->kernel->origin, origin);
}

static gboolean
has_files (const KpNamer *self)
{
  return has_origin (self, "files");
}

static void
discard (KpNamer *self)
{
  self->tally.has_stale_files |= has_files (self);
  g_clear_pointer (&self->kernel, kp_kernel_info_free);
  g_clear_pointer (&self->extra, kp_kernel_info_free);
  self->is_checked = self->is_placed = self->is_disproved = FALSE;
}

/* Frames of different boots have different numbers, and a disproof counts as a boot. */
static guint32
number_boot (const KpNamer *self)
{
  return self->boot + self->n_disproofs;
}

/* An agent's symbols were right when they came. Files that nothing had confirmed may never have
 * been, so the names that they have given are taken back. */
static void
reject (KpNamer *self)
{
  g_autofree char *boot = g_strdup_printf ("%u", number_boot (self));

  if (has_files (self) && !self->is_placed && self->tally.n_samples > 0) {
    kp_message_queue_fact (self->link, KP_FACT_VOID_BOOT, boot);
    self->n_disproofs++;
  }
  if (has_files (self)) {
    kp_message_queue_fact (self->link, KP_FACT_GUEST_SYMBOLS, "none");
    self->tally.n_early_samples += self->tally.n_samples;
    self->tally.n_samples = self->tally.n_unnamed = 0;
    self->tally.has_had_symbols = FALSE;
  }
  discard (self);
}

static gboolean
has_syscall_entry_elsewhere (KpNamer *self)
{
  const guint64 true_gva = kp_tracker_get_syscall_entry (self->tracker);
  guint64 claimed_gva;

  if (true_gva == 0 || true_gva == self->tried_entry_gva)
    return FALSE;
  self->tried_entry_gva = true_gva;
  if (!kp_kallsyms_find (self->kernel->symbols, "entry_SYSCALL_64", &claimed_gva))
    return FALSE;
  self->is_placed |= claimed_gva == true_gva;
  return claimed_gva != true_gva;
}

/* Wrong names are worse than none, so symbols go as soon as they are seen to be of another boot. */
static void
check (KpNamer *self, const KpKernel *running)
{
  if (self->kernel == NULL || self->is_checked)
    return;
  if (running == NULL) {
    if (has_files (self) && has_syscall_entry_elsewhere (self))
      reject (self);
    return;
  }
  self->is_checked = TRUE;
  if (kp_origin_matches_kernel (self->kernel, running)) {
    self->is_placed = TRUE;
    return;
  }
  if (!has_files (self))
    self->next_try_us = KP_NO_DEADLINE; /* An agent would only say the same again. */
  reject (self);
}

static void
take_from_agent (KpNamer *self, const KpKernel *running)
{
  const KpGuestSymbols choice = self->config->symbols;
  g_autoptr (KpKernelInfo) given = NULL;

  kp_informant_want_kernel (
      self->informant,
      (choice == KP_GUEST_SYMBOLS_AUTO || choice == KP_GUEST_SYMBOLS_AGENT) &&
          (self->kernel == NULL ||
           (has_origin (self, "memory") && self->tally.n_unnamed >= MIN_UNNAMED_FOR_AGENT)));
  given = kp_informant_take_kernel (self->informant);
  if (given != NULL && self->kernel == NULL) {
    adopt (self, g_steal_pointer (&given));
  } else if (given != NULL && running != NULL && kp_origin_matches_kernel (given, running)) {
    kp_kallsyms_seal (given->symbols);
    self->extra = g_steal_pointer (&given);
  }
}

/* Takes the best symbols that can be had without waiting. */
static void
choose_origin (KpNamer *self)
{
  const KpKernel *running = kp_tracker_get_kernel (self->tracker);
  const KpGuestSymbols choice = self->config->symbols;

  if (self->boot != kp_tracker_count_reboots (self->tracker)) {
    self->boot = kp_tracker_count_reboots (self->tracker);
    self->next_try_us = 0;
    kp_informant_forget_kernel (self->informant);
    discard (self);
  }

  if (self->is_disproved) {
    self->n_disproofs += !has_files (self);
    kp_informant_forget_kernel (self->informant);
    reject (self);
  }

  if (self->files != NULL && running != NULL && !kp_origin_matches_kernel (self->files, running)) {
    self->tally.has_stale_files = TRUE;
    g_clear_pointer (&self->files, kp_kernel_info_free);
  }
  if (self->files != NULL)
    adopt (self, g_steal_pointer (&self->files));
  check (self, running);

  if (self->kernel == NULL && running != NULL &&
      (choice == KP_GUEST_SYMBOLS_AUTO || choice == KP_GUEST_SYMBOLS_MEMORY))
    adopt (self, kp_origin_describe_memory (running));
  take_from_agent (self, running);
  check (self, running);
}

void
kp_namer_update (KpNamer *self)
{
  kp_informant_advance (self->informant);
  choose_origin (self);
  if (self->kernel != NULL)
    return;
  if (self->config->symbols == KP_GUEST_SYMBOLS_QEMU_GA &&
      g_get_monotonic_time () >= self->next_try_us)
    ask_qemu_ga (self);
  kp_informant_await_kernel (self->informant);
  choose_origin (self);
}

void
kp_namer_review (KpNamer *self)
{
  kp_informant_advance (self->informant);
  choose_origin (self);
  kp_informant_report (self->informant);
}

void
kp_namer_pass_time (KpNamer *self)
{
  kp_informant_pass_time (self->informant);
}

/* An origin knows only the modules that were loaded when it was read; memory keeps up with them. */
static gboolean
is_current (const KpFrame *given, const KpKernel *running)
{
  return given->name != NULL && (g_str_equal (given->mapping.path, KP_KERNEL_PATH) ||
                                 kp_kernel_name_is_pseudo_module (given->mapping.path) ||
                                 kp_kernel_get_types (running) == NULL);
}

KpFrame
kp_namer_locate (const KpNamer *self, guint64 gva)
{
  const KpKernel *running = kp_tracker_get_kernel (self->tracker);
  KpFrame frame = { .layer = KP_LAYER_GUEST_KERNEL, .offset = gva, .function_offset = gva };

  if (self->kernel != NULL)
    frame = kp_kallsyms_locate (self->kernel->symbols, KP_LAYER_GUEST_KERNEL, gva);
  if (running != NULL && !is_current (&frame, running))
    frame = kp_kernel_locate (running, gva);
  if (running != NULL && self->extra != NULL && frame.name == NULL) {
    const KpFrame given = kp_kallsyms_locate (self->extra->symbols, KP_LAYER_GUEST_KERNEL, gva);

    if (is_current (&given, running))
      frame = given;
  }

  if (self->kernel == NULL)
    frame.name = NULL;
  frame.mapping.boot = number_boot (self);
  return frame;
}

void
kp_namer_name_program_frame (KpNamer *self, const KpSnapshotTask *task, guint64 gva, KpFrame *frame)
{
  kp_informant_name_frame (self->informant, task, gva, frame);
}

void
kp_namer_count (KpNamer *self, const KpFrame *leaf)
{
  if (self->kernel == NULL) {
    self->tally.n_early_samples++;
  } else {
    self->tally.n_samples++;
    self->tally.n_unnamed += leaf->name == NULL;
    self->is_disproved |= !self->is_placed && self->n_disproofs < MAX_DISPROOFS &&
                          leaf->mapping.path == NULL &&
                          kp_kallsyms_is_disproved_by (self->kernel->symbols, leaf->offset);
  }
}

const KpNameTally *
kp_namer_get_tally (const KpNamer *self)
{
  return &self->tally;
}

void
kp_namer_finish (KpNamer *self)
{
  kp_informant_finish (self->informant);
  take_from_agent (self, kp_tracker_get_kernel (self->tracker));
  if (has_files (self) && !self->is_placed &&
      (self->is_disproved || kp_name_tally_fits_poorly (&self->tally)))
    reject (self);
}
