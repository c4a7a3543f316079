/* The time budget, the waits and the exits, which one set of BPF programs measures together. */
#include <bpf/bpf.h>

#include "host/sampler/bpf-map.h"
#include "host/sampler/bpf/schedule-abi.h"
#include "host/sampler/bpf/schedule.skel.h"
#include "host/sampler/budgets.h"
#include "host/sampler/exit-hooks.h"
#include "host/sampler/exits.h"
#include "host/sampler/rivals.h"
#include "host/sampler/source.h"
#include "host/sampler/waits.h"
#include "src/base/privileges.h"
#include "src/profile/facts.h"

#define EXIT_REASONS_PER_VCPU 40
#define SPARE_VCPUS 8 /* For those that are plugged in later. */

typedef struct {
  KpSession *session;
  struct kp_schedule *bpf;
  KpBudgets *budgets;
  KpWaits *waits;
  KpRivals *rivals;
  KpExitHooks *hooks; /* (nullable), and with it the next. */
  KpExits *exits;
  guint64 n_lost_waits;
  guint64 n_lost_exits;
} Schedule;

static void
close_source (gpointer data)
{
  Schedule *self = data;

  kp_exits_free (self->exits);
  kp_exit_hooks_free (self->hooks);
  kp_rivals_free (self->rivals);
  kp_waits_free (self->waits);
  kp_budgets_free (self->budgets);
  kp_schedule__destroy (self->bpf);
  g_free (self);
}

/* Returns: (nullable): the programs, attached; or NULL and errno. */
static struct kp_schedule *
attach_programs (const KpSession *session, gboolean with_exits, gboolean with_guest)
{
  g_autoptr (GPtrArray) threads = kp_threads_list (session->threads);
  struct kp_schedule *bpf = kp_schedule__open ();
  int result;

  if (bpf == NULL)
    return NULL;
  bpf->rodata->kp_pid = kp_vm_get_pid (session->vm);
  bpf_map__set_max_entries (bpf->maps.kp_exits,
                            EXIT_REASONS_PER_VCPU * (threads->len + SPARE_VCPUS));
  kp_exit_hooks_choose (bpf, with_exits);
  bpf_program__set_autoload (bpf->progs.kp_on_switch, !with_guest);
  bpf_program__set_autoload (bpf->progs.kp_on_switch_guest, with_guest);

  result = with_guest && !kp_probe_share_maps (session->probe, bpf->obj, TRUE)
               ? -EINVAL
               : kp_schedule__load (bpf);
  if (result == 0)
    result = kp_schedule__attach (bpf);
  if (result == 0)
    return bpf;
  kp_schedule__destroy (bpf);
  errno = -result;
  return NULL;
}

static const char *
advise_on_exits (void)
{
  if (kp_bpf_explain_missing_btf () != NULL)
    return "Boot a host kernel with CONFIG_DEBUG_INFO_BTF_MODULES.";
  if (!g_file_test ("/sys/kernel/tracing/events", G_FILE_TEST_EXISTS))
    return "Run 'mount -t tracefs none /sys/kernel/tracing'.";
  return "This host's KVM lacks tracepoints that kvmprof needs.";
}

static const char *
advise_on_bpf (int error_number)
{
  if (!kp_proc_has_host_pids ())
    return "Run kvmprof in the host's pid namespace.";
  if (error_number == EPERM)
    return geteuid () != 0 ? KP_UNLOCK_BPF
                           : "BPF is forbidden: check the kernel's lockdown mode, and CAP_BPF.";
  if (error_number == EACCES || kp_bpf_is_expected_to_load ())
    return "The kernel refuses their programs. " KP_REPORT_BPF;
  return "They need Linux 5.15 or later, with BPF and CONFIG_DEBUG_INFO_BTF.";
}

static gpointer
open_source (KpSession *session)
{
  const gboolean with_guest = session->probe != NULL;
  const gboolean may_attach = kp_proc_has_host_pids ();
  Schedule *self = g_new0 (Schedule, 1);

  self->session = session;
  kp_bpf_quieten ();
  if (may_attach && session->uses_kvm)
    self->bpf = attach_programs (session, TRUE, with_guest);
  if (self->bpf != NULL) {
    self->hooks = kp_exit_hooks_new (session, self->bpf);
    self->exits = kp_exits_new (session, self->hooks, self->bpf->maps.kp_exits,
                                self->bpf->maps.kp_exit_sites);
  } else if (may_attach) {
    self->bpf = attach_programs (session, FALSE, with_guest);
  }
  if (self->bpf == NULL && may_attach && with_guest)
    self->bpf = attach_programs (session, FALSE, FALSE);

  if (self->bpf == NULL) {
    kp_writer_set_gap (session->writer, &(KpGap){ "waits", "Waits and exits weren't measured",
                                                  advise_on_bpf (errno) });
    close_source (self);
    return NULL;
  }
  if (self->exits != NULL)
    kp_writer_set_fact (session->writer, KP_FACT_EXITS, "counted");
  else if (session->uses_kvm)
    kp_writer_set_gap (session->writer,
                       &(KpGap){ "exits", "Exits weren't measured", advise_on_exits () });

  self->rivals = kp_rivals_new (session, self->bpf->maps.kp_rivals);
  self->budgets =
      kp_budgets_new (session, self->bpf->maps.kp_clocks, self->bpf->maps.kp_wait_sites);
  self->waits =
      kp_waits_new (session, self->bpf->maps.kp_wait_sites, self->bpf->maps.kp_wait_outputs);
  kp_writer_set_fact (session->writer, KP_FACT_WAITS, "timed, with sampled stacks");
  return self;
}

static void
tick (gpointer data, guint64 now_ns)
{
  Schedule *self = data;
  KpWriter *writer = self->session->writer;

  kp_budgets_tick (self->budgets, now_ns);
  kp_rivals_tick (self->rivals, now_ns);
  if (self->exits != NULL) {
    const guint64 exits_per_s = kp_exits_tick (self->exits, self->bpf->bss->kp_isa, now_ns);

    if (!self->session->has_stopped)
      kp_exit_hooks_pace (self->hooks, exits_per_s);
    kp_writer_add_lost (writer, "exits",
                        kp_take_gain (self->bpf->bss->kp_n_lost_exits, &self->n_lost_exits));
  }
  kp_waits_tick (self->waits, now_ns);
  kp_writer_add_lost (writer, "waits",
                      kp_take_gain (self->bpf->bss->kp_n_lost_waits, &self->n_lost_waits));
}

static void
start (gpointer data)
{
  tick (data, ((Schedule *) data)->session->start_ns);
}

static void
finish (gpointer data)
{
  kp_waits_finish (((Schedule *) data)->waits);
}

const KpSource kp_schedule_source = { open_source, start, tick, finish, close_source };
