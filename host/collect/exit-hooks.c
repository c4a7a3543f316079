#include "host/collect/exit-hooks.h"

/* KVM calls this straight after every exit, up to Linux 6.18. */
#define EARLY_FUNCTION "kvm_load_host_xsave_state"

/* Attaching or detaching a hook interrupts every CPU, isolated ones too, so it must be rare. */
#define CALM_NS (30 * KP_NS_PER_S)

#define WITHOUT_ADDRESSES "Exits that KVM needn't emulate may have no guest function or stack: "

static const KpGap late_gap = {
  "exits-late",
  "The host's interrupts, and those between vCPUs, may count as guest time: the kernel refuses a "
  "hook on " EARLY_FUNCTION,
  "Boot a host kernel with CONFIG_FUNCTION_TRACER, and with kernel.ftrace_enabled=1.",
};
static const KpGap tracefs_gap = {
  "exit-addresses",
  WITHOUT_ADDRESSES "tracefs is not mounted",
  "Run 'mount -t tracefs none /sys/kernel/tracing'.",
};
static const KpGap storm_gap = {
  "exit-addresses",
  WITHOUT_ADDRESSES "asking for them would have slowed a VM on this host that exits very often",
  "Give --max-exit-rate 0 to ask all the same.",
};

struct _KpExitHooks {
  struct kp_schedule *bpf;
  const KpGap *gap;
  guint64 *n_exits; /* By CPU, as of the next. */
  guint64 counted_ns;
  guint64 stormed_ns;
};

/* On AMD, older kernels such as 6.1 fire kvm_exit only after KVM's fast path has handled the exit,
 * and after the host has taken its interrupts. */
void
kp_exit_hooks_choose (struct kp_schedule *bpf, gboolean are_wanted)
{
  const KpIsa isa = kp_probe_find_isa ();
  struct bpf_program *early = bpf->progs.kp_on_early_exit;

  bpf->bss->kp_isa = isa;
  bpf_program__set_autoload (early,
                             are_wanted && isa == KP_ISA_SVM &&
                                 bpf_program__set_attach_target (early, 0, EARLY_FUNCTION) == 0);
  bpf_program__set_autoload (bpf->progs.kp_on_exit_address, are_wanted && isa == KP_ISA_VMX);
  bpf_program__set_autoattach (early, false);
  bpf_program__set_autoattach (bpf->progs.kp_on_exit, false);
  bpf_program__set_autoattach (bpf->progs.kp_on_exit_address, false);
}

static void
ask_for_addresses (KpExitHooks *self)
{
  struct kp_schedule *bpf = self->bpf;

  bpf->links.kp_on_exit_address = bpf_program__attach (bpf->progs.kp_on_exit_address);
  self->gap = bpf->links.kp_on_exit_address == NULL ? &tracefs_gap : NULL;
}

KpExitHooks *
kp_exit_hooks_attach (struct kp_schedule *bpf)
{
  KpExitHooks self = { bpf, .counted_ns = kp_now_ns () };

  if (!bpf_program__autoload (bpf->progs.kp_on_exit))
    return NULL;
  if (bpf_program__autoload (bpf->progs.kp_on_early_exit)) {
    bpf->links.kp_on_early_exit = bpf_program__attach (bpf->progs.kp_on_early_exit);
    self.gap = bpf->links.kp_on_early_exit == NULL ? &late_gap : NULL;
  }
  if (bpf->links.kp_on_early_exit == NULL &&
      (bpf->links.kp_on_exit = bpf_program__attach (bpf->progs.kp_on_exit)) == NULL)
    return NULL;
  if (bpf_program__autoload (bpf->progs.kp_on_exit_address))
    ask_for_addresses (&self);
  self.n_exits = g_new0 (guint64, libbpf_num_possible_cpus ());
  return g_memdup2 (&self, sizeof self);
}

void
kp_exit_hooks_free (KpExitHooks *self)
{
  if (self == NULL)
    return;
  g_free (self->n_exits);
  g_free (self);
}

/* Returns: the exits a second on the CPU that has had most since the last call. */
static guint64
measure_busiest_cpu (KpExitHooks *self, guint64 now_ns)
{
  const int n_cpus = libbpf_num_possible_cpus ();
  g_autofree KpCpuExits *cpus = g_new0 (KpCpuExits, n_cpus);
  const guint64 span_ns = kp_take_gain (now_ns, &self->counted_ns);
  guint64 most = 0;

  bpf_map_lookup_elem (bpf_map__fd (self->bpf->maps.kp_cpu_exits), &(guint32){ 0 }, cpus);
  for (int cpu = 0; cpu < n_cpus; cpu++) {
    const guint64 gain = kp_take_gain (cpus[cpu].n_exits, &self->n_exits[cpu]);

    most = MAX (most, gain);
  }
  return most * KP_NS_PER_S / MAX (span_ns, KP_LEAST_RATE_SPAN_NS);
}

void
kp_exit_hooks_pace (KpExitHooks *self, guint64 max_exits_per_s, guint64 now_ns)
{
  struct bpf_link **link = &self->bpf->links.kp_on_exit_address;

  if (max_exits_per_s == 0 || (*link == NULL && self->gap != &storm_gap))
    return;
  if (measure_busiest_cpu (self, now_ns) > max_exits_per_s) {
    g_clear_pointer (link, bpf_link__destroy);
    self->gap = &storm_gap;
    self->stormed_ns = now_ns;
  } else if (*link == NULL && self->stormed_ns + CALM_NS < now_ns) {
    ask_for_addresses (self);
  }
}

const KpGap *
kp_exit_hooks_get_gap (const KpExitHooks *self)
{
  return self->gap;
}
