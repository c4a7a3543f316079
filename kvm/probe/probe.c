#include "kvm/probe/probe.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>
#include <sys/utsname.h>

#include "kvm/probe/bpf/probe.skel.h"
#include "kvm/probe/slots.h"
#include "src/base/error.h"

#ifdef __x86_64__
#include <cpuid.h>
#define CPUID_EXTENDED_FEATURES 0x80000001
#define CPUID_SVM (1u << 2)
#endif

#define BOOT_WITH_BTF                                                                              \
  "Boot a host kernel that is built with CONFIG_DEBUG_INFO_BTF and CONFIG_DEBUG_INFO_BTF_MODULES."

/* Of one VM. */
#define MOST_MOVERS 256
#define USUAL_MOVERS 4

struct _KpProbe {
  struct kp_probe *bpf;
  GMutex lock; /* For changes to the map of VMs. */
  gboolean knows_host_paging;
};

/* libbpf's own messages name relocations and instructions, which mean nothing to a user. */
G_GNUC_PRINTF (2, 0)
static int
log_libbpf (enum libbpf_print_level level, const char *format, va_list arguments)
{
  if (level == LIBBPF_WARN)
    g_logv (G_LOG_DOMAIN, G_LOG_LEVEL_DEBUG, format, arguments);
  return 0;
}

void
kp_bpf_quieten (void)
{
  libbpf_set_print (log_libbpf);
}

/* This only chooses words: what is loaded never depends on a version's number. RHEL 9 calls its
 * kernel 5.14, but has taken in the BPF and the KVM of later ones. */
static gboolean
is_too_old (void)
{
  struct utsname host;

  return uname (&host) == 0 && strverscmp (host.release, "5.15") < 0 &&
         strstr (host.release, ".el9") == NULL;
}

const KpBpfLack *
kp_bpf_find_lack (gboolean needs_kvm)
{
  static const KpBpfLack age = {
    "the host's kernel is older than Linux 5.15",
    "Upgrade the host to a release with Linux 5.15 or later, such as Debian 12, Ubuntu 22.04 or "
    "Proxmox VE 8, or to RHEL 9.",
  };
  static const KpBpfLack btf = { "the host's kernel has no BTF", BOOT_WITH_BTF };
  static const KpBpfLack kvm_btf = { "the host's kvm module has no BTF", BOOT_WITH_BTF };

  if (is_too_old ())
    return &age;
  if (!g_file_test ("/sys/kernel/btf/vmlinux", G_FILE_TEST_EXISTS))
    return &btf;
  if (needs_kvm && g_file_test ("/sys/module/kvm/initstate", G_FILE_TEST_EXISTS) &&
      !g_file_test ("/sys/kernel/btf/kvm", G_FILE_TEST_EXISTS))
    return &kvm_btf;
  return NULL;
}

const char *
kp_bpf_advise (gboolean needs_kvm, const char *otherwise)
{
  const KpBpfLack *lack = kp_bpf_find_lack (needs_kvm);

  return lack != NULL ? lack->remedy : otherwise;
}

KpIsa
kp_probe_find_isa (void)
{
#ifdef __x86_64__
  unsigned eax, ebx, ecx, edx;

  if (__get_cpuid (CPUID_EXTENDED_FEATURES, &eax, &ebx, &ecx, &edx) && (ecx & CPUID_SVM))
    return KP_ISA_SVM;
#endif
  return KP_ISA_VMX;
}

static gboolean
explain_load_failure (int number, GError **error)
{
  const KpBpfLack *lack = kp_bpf_find_lack (TRUE);

  if (lack != NULL)
    return kp_fail (error, KP_ERROR_UNSUPPORTED, "%s", lack->cause);
  if (number == EPERM)
    return kp_fail (error, KP_ERROR_PERMISSION, "BPF programs may not be loaded");
  return kp_fail (error, KP_ERROR_UNSUPPORTED, KP_BPF_REFUSED " (%s)", g_strerror (number));
}

static gboolean
size_maps (const struct kp_probe *bpf, guint max_vms)
{
  return bpf_map__set_max_entries (bpf->maps.kp_scratch, libbpf_num_possible_cpus ()) == 0 &&
         bpf_map__set_max_entries (bpf->maps.kp_probed, max_vms) == 0 &&
         bpf_map__set_max_entries (bpf->maps.kp_vcpus, max_vms) == 0 &&
         bpf_map__set_max_entries (bpf->maps.kp_notes, max_vms) == 0 &&
         bpf_map__set_max_entries (bpf->maps.kp_movers, MOST_MOVERS + USUAL_MOVERS * max_vms) ==
             0 &&
         bpf_map__set_max_entries (bpf->maps.kp_layouts, max_vms) == 0;
}

/* Sets errno on failure. */
static gboolean
load (KpProbe *self, guint max_vms, gboolean with_ticks)
{
  kp_probe__destroy (self->bpf);
  self->bpf = kp_probe__open ();
  return self->bpf != NULL && size_maps (self->bpf, max_vms) &&
         bpf_program__set_autoload (self->bpf->progs.kp_sample, with_ticks) == 0 &&
         kp_probe__load (self->bpf) == 0;
}

/* A kernel without this type of program can't run the probe. It isn't shown any of it, as the
 * verifier of Linux 5.10 crashes on the tick program. Sets errno on failure. */
static gboolean
has_syscall_programs (void)
{
  return libbpf_probe_bpf_prog_type (BPF_PROG_TYPE_SYSCALL, NULL) == 1;
}

KpProbe *
kp_probe_new (guint max_vms, GError **error)
{
  g_autoptr (KpProbe) self = g_atomic_rc_box_new0 (KpProbe);

  g_mutex_init (&self->lock);
  kp_bpf_quieten ();
  if (!has_syscall_programs () ||
      (!load (self, max_vms, TRUE) && (errno == EPERM || !load (self, max_vms, FALSE)))) {
    explain_load_failure (errno, error);
    return NULL;
  }
  return g_steal_pointer (&self);
}

KpProbe *
kp_probe_ref (KpProbe *self)
{
  return g_atomic_rc_box_acquire (self);
}

static void
clear (gpointer data)
{
  KpProbe *self = data;

  kp_probe__destroy (self->bpf);
  g_mutex_clear (&self->lock);
}

void
kp_probe_free (KpProbe *self)
{
  if (self != NULL)
    g_atomic_rc_box_release_full (self, clear);
}

int
kp_probe_get_tick_program (const KpProbe *self)
{
  return MAX (bpf_program__fd (self->bpf->progs.kp_sample), -1);
}

/* The kernel reads the query first, so the page of the word in it is not protected itself. */
gboolean
kp_probe_learn_host_paging (KpProbe *self, const KpKallsyms *symbols)
{
  KpHostPagingQuery query = { .word = KP_GOLDEN_RATIO ^ g_random_int () };
  LIBBPF_OPTS (bpf_test_run_opts, options, .ctx_in = &query, .ctx_size_in = sizeof query);
  guint64 direct_map, address_mask = 0;

  if (self->knows_host_paging || symbols == NULL ||
      !kp_kallsyms_find (symbols, "page_offset_base", &direct_map))
    return self->knows_host_paging;
  kp_kallsyms_find (symbols, "physical_mask", &address_mask);
  query.direct_map_variable = direct_map;
  query.address_mask_variable = address_mask;
  query.word_hva = GPOINTER_TO_SIZE (&query.word);
  bpf_prog_test_run_opts (bpf_program__fd (self->bpf->progs.kp_query_host_paging), &options);
  self->knows_host_paging = query.is_known != 0;
  return self->knows_host_paging;
}

gboolean
kp_probe_set_output (KpProbe *self, int cpu, int event_fd, GError **error)
{
  const int outputs = bpf_map__fd (self->bpf->maps.kp_outputs);

  if (bpf_map_update_elem (outputs, &cpu, &event_fd, BPF_ANY) != 0)
    return kp_fail_errno (error, "Can't send guest stacks to the buffer of CPU %d", cpu);
  return TRUE;
}

gboolean
kp_probe_share_maps (const KpProbe *self, struct bpf_object *object, gboolean with_scratch)
{
  struct bpf_map *ours;

  bpf_object__for_each_map (ours, self->bpf->obj)
  {
    struct bpf_map *theirs = bpf_object__find_map_by_name (object, bpf_map__name (ours));

    if (theirs != NULL && !bpf_map__is_internal (theirs) &&
        (with_scratch || ours != self->bpf->maps.kp_scratch) &&
        bpf_map__reuse_fd (theirs, bpf_map__fd (ours)) != 0)
      return FALSE;
  }
  return TRUE;
}

gboolean
kp_probe_query (KpProbe *self, KpQueryKind kind, KpQuery *query)
{
  const struct bpf_program *programs[] = {
    [KP_QUERY_VM] = self->bpf->progs.kp_query_vm,
    [KP_QUERY_VCPU] = self->bpf->progs.kp_query_vcpu,
    [KP_QUERY_SLOT] = self->bpf->progs.kp_query_slot,
  };
  LIBBPF_OPTS (bpf_test_run_opts, options, .ctx_in = query, .ctx_size_in = sizeof *query);

  return bpf_prog_test_run_opts (bpf_program__fd (programs[kind]), &options) == 0;
}

gboolean
kp_probe_add_vm (KpProbe *self, const KpProbedVm *vm)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);

  return bpf_map_update_elem (bpf_map__fd (self->bpf->maps.kp_probed), &vm->mm, vm, BPF_ANY) == 0;
}

static void
clear_element (const struct bpf_map *map, guint32 slot)
{
  g_autofree void *zeros = g_malloc0 (bpf_map__value_size (map));

  bpf_map_update_elem (bpf_map__fd (map), &slot, zeros, BPF_ANY);
}

void
kp_probe_remove_vm (KpProbe *self, const KpProbedVm *vm)
{
  G_GNUC_UNUSED g_autoptr (GMutexLocker) locker = g_mutex_locker_new (&self->lock);
  const int probed = bpf_map__fd (self->bpf->maps.kp_probed);
  KpProbedVm found;

  /* Once a QEMU has exited, the kernel may give the next one its mm_struct. */
  if (bpf_map_lookup_elem (probed, &vm->mm, &found) == 0 && found.slot == vm->slot)
    bpf_map_delete_elem (probed, &vm->mm);
  clear_element (self->bpf->maps.kp_vcpus, vm->slot);
  clear_element (self->bpf->maps.kp_layouts, vm->slot);
}

void
kp_probe_renew_censuses (KpProbe *self, guint slot)
{
  clear_element (self->bpf->maps.kp_notes, slot);
}

gboolean
kp_probe_set_mover (KpProbe *self, guint32 tid, const KpMover *mover)
{
  const int movers = bpf_map__fd (self->bpf->maps.kp_movers);

  return (mover != NULL ? bpf_map_update_elem (movers, &tid, mover, BPF_ANY)
                        : bpf_map_delete_elem (movers, &tid)) == 0;
}

void
kp_probe_set_layout (KpProbe *self, const KpProbedVm *vm, const KpGuestLayout *layout)
{
  bpf_map_update_elem (bpf_map__fd (self->bpf->maps.kp_layouts), &vm->slot, layout, BPF_ANY);
}
