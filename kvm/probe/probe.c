#include "kvm/probe/single-probe.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/utsname.h>

#include "kvm/probe/bpf/sampler.skel.h"
#include "src/base/error.h"
#include "src/base/fd.h"
#include "src/base/pidfd.h"

#define VM_LINK "anon_inode:kvm-vm"
#define VCPU_LINK "anon_inode:kvm-vcpu:*"

#ifdef __x86_64__
#include <cpuid.h>
#define CPUID_EXTENDED_FEATURES 0x80000001
#define CPUID_SVM (1u << 2)
#endif

struct _KpProbe {
  struct kp_sampler *skeleton;
  pid_t pid;
  int pidfd;
  KpProbeOptions options;
  KpIsa isa;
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

static KpIsa
find_isa (void)
{
#ifdef __x86_64__
  unsigned eax, ebx, ecx, edx;

  if (__get_cpuid (CPUID_EXTENDED_FEATURES, &eax, &ebx, &ecx, &edx) && (ecx & CPUID_SVM))
    return KP_ISA_SVM;
#endif
  return KP_ISA_VMX;
}

const char *
kp_bpf_explain_missing_btf (void)
{
  if (!g_file_test ("/sys/kernel/btf/vmlinux", G_FILE_TEST_EXISTS))
    return "the host's kernel has no BTF";
  if (g_file_test ("/sys/module/kvm/initstate", G_FILE_TEST_EXISTS) &&
      !g_file_test ("/sys/kernel/btf/kvm", G_FILE_TEST_EXISTS))
    return "the host's kvm module has no BTF";
  return NULL;
}

gboolean
kp_bpf_is_expected_to_load (void)
{
  struct utsname host;

  return uname (&host) == 0 && g_str_equal (host.machine, "x86_64") &&
         strverscmp (host.release, "5.17") >= 0 &&
         g_file_test ("/sys/module/kvm", G_FILE_TEST_EXISTS) &&
         kp_bpf_explain_missing_btf () == NULL;
}

static gboolean
explain_load_failure (int number, GError **error)
{
  if (number == EPERM)
    return kp_fail (error, KP_ERROR_PERMISSION, "BPF programs may not be loaded");
  if (kp_bpf_explain_missing_btf () != NULL)
    return kp_fail (error, KP_ERROR_UNSUPPORTED, "%s", kp_bpf_explain_missing_btf ());
  return kp_fail (error, KP_ERROR_UNSUPPORTED, "the host's kernel refuses the BPF program (%s)",
                  g_strerror (number));
}

KpProbe *
kp_probe_new (pid_t pid, const KpProbeOptions *options, GError **error)
{
  g_autoptr (KpProbe) self = g_new0 (KpProbe, 1);

  self->pid = pid;
  self->options = *options;
  self->isa = find_isa ();
  self->pidfd = kp_pidfd_open (pid);
  if (self->pidfd < 0) {
    kp_fail_errno (error, "process %d can't be opened", pid);
    return NULL;
  }

  kp_bpf_quieten ();
  self->skeleton = kp_sampler__open ();
  if (self->skeleton == NULL ||
      bpf_map__set_max_entries (self->skeleton->maps.kp_scratch, libbpf_num_possible_cpus ()) !=
          0 ||
      kp_sampler__load (self->skeleton) != 0) {
    explain_load_failure (errno, error);
    return NULL;
  }
  return g_steal_pointer (&self);
}

void
kp_probe_free (KpProbe *self)
{
  if (self == NULL)
    return;
  kp_sampler__destroy (self->skeleton);
  kp_clear_fd (&self->pidfd);
  g_free (self);
}

/* @directory: a process's fd folder. */
static gboolean
links_to (const char *directory, const char *name, const char *pattern)
{
  g_autofree char *path = g_build_filename (directory, name, NULL);
  g_autofree char *target = g_file_read_link (path, NULL);

  return target != NULL && g_pattern_match_simple (pattern, target);
}

/* Returns: (transfer full): the descriptors of @pid whose links match @pattern, as ints. */
static GArray *
list_descriptors (pid_t pid, const char *pattern)
{
  g_autofree char *path = g_strdup_printf ("/proc/%d/fd", pid);
  g_autoptr (GDir) directory = g_dir_open (path, 0, NULL);
  GArray *fds = g_array_new (FALSE, FALSE, sizeof (int));
  const char *name;

  while (directory != NULL && (name = g_dir_read_name (directory)) != NULL) {
    const int fd = (int) g_ascii_strtoll (name, NULL, 10);

    if (links_to (path, name, pattern))
      g_array_append_val (fds, fd);
  }
  return fds;
}

gboolean
kp_process_lacks_vm (pid_t pid)
{
  g_autofree char *path = g_strdup_printf ("/proc/%d/fd", pid);
  g_autoptr (GArray) fds = list_descriptors (pid, VM_LINK);

  return fds->len == 0 && faccessat (AT_FDCWD, path, R_OK, AT_EACCESS) == 0;
}

static gboolean
run_query (const struct bpf_program *program, KpQuery *query)
{
  LIBBPF_OPTS (bpf_test_run_opts, options, .ctx_in = query, .ctx_size_in = sizeof *query);

  return bpf_prog_test_run_opts (bpf_program__fd (program), &options) == 0;
}

/* A copy of QEMU's descriptor leads a program to KVM's object, and is good for nothing else: KVM
 * takes no ioctl from another process. */
static gboolean
query_descriptor (const KpProbe *self, const struct bpf_program *program, int fd,
                  const char *pattern, KpQuery *query)
{
  kp_autofd int copy = kp_pidfd_copy_fd (self->pidfd, fd);
  g_autofree char *name = NULL;

  if (copy < 0)
    return FALSE;

  /* QEMU may have put something else under that number since it was listed. */
  name = g_strdup_printf ("%d", copy);
  if (!links_to ("/proc/self/fd", name, pattern)) {
    errno = ESTALE;
    return FALSE;
  }
  *query = (KpQuery){ .argument = copy };
  return run_query (program, query);
}

gboolean
kp_probe_bind (KpProbe *self, GError **error)
{
  g_autoptr (GArray) fds = list_descriptors (self->pid, VM_LINK);
  const guint32 only = 0;
  KpQuery query;
  KpProbedVm vm = {
    .isa = self->isa,
    .is_opaque = self->options.is_opaque,
    .always_search = self->options.always_search,
  };

  if (fds->len == 0)
    return kp_fail (error, KP_ERROR_NOT_FOUND, "process %d doesn't use KVM", self->pid);
  if (!query_descriptor (self, self->skeleton->progs.kp_query_vm, g_array_index (fds, int, 0),
                         VM_LINK, &query))
    return kp_fail_errno (error, "the VM of process %d can't be inspected", self->pid);

  vm.kvm = query.kvm;
  vm.mm = query.mm;
  if (bpf_map_update_elem (bpf_map__fd (self->skeleton->maps.kp_vm), &only, &vm, BPF_ANY) != 0)
    return kp_fail_errno (error, "the BPF program can't be told of the VM");

  kp_probe_read_marks (self); /* Which introduces each vCPU's thread to the sampler. */
  return TRUE;
}

KpIsa
kp_probe_get_isa (const KpProbe *self)
{
  return self->isa;
}

int
kp_probe_get_sampler (const KpProbe *self)
{
  return bpf_program__fd (self->skeleton->progs.kp_sample);
}

gboolean
kp_probe_set_output (KpProbe *self, int cpu, int event_fd, GError **error)
{
  const int outputs = bpf_map__fd (self->skeleton->maps.kp_outputs);

  if (bpf_map_update_elem (outputs, &cpu, &event_fd, BPF_ANY) != 0)
    return kp_fail_errno (error, "Can't send guest stacks to the buffer of CPU %d", cpu);
  return TRUE;
}

gboolean
kp_probe_share_maps (const KpProbe *self, struct bpf_object *object, gboolean with_scratch)
{
  struct bpf_map *ours;

  bpf_object__for_each_map (ours, self->skeleton->obj)
  {
    struct bpf_map *theirs = bpf_object__find_map_by_name (object, bpf_map__name (ours));

    if (theirs != NULL && !bpf_map__is_internal (theirs) &&
        (with_scratch || ours != self->skeleton->maps.kp_scratch) &&
        bpf_map__reuse_fd (theirs, bpf_map__fd (ours)) != 0)
      return FALSE;
  }
  return TRUE;
}

KpBootMarks
kp_probe_read_marks (KpProbe *self)
{
  g_autoptr (GArray) fds = list_descriptors (self->pid, VCPU_LINK);
  KpBootMarks marks = { 0 };

  /* A vCPU that the guest hasn't started has none. */
  for (guint i = 0; i < fds->len; i++) {
    KpQuery query;

    if (query_descriptor (self, self->skeleton->progs.kp_query_vcpu, g_array_index (fds, int, i),
                          VCPU_LINK, &query) &&
        marks.syscall_entry_gva == 0)
      marks = query.marks;
  }
  return marks;
}

gboolean
kp_probe_find_slot (KpProbe *self, guint64 gpa, KpSlot *slot)
{
  KpQuery query = { .argument = gpa };

  if (!run_query (self->skeleton->progs.kp_query_slot, &query) || query.slot.size == 0)
    return FALSE;
  *slot = query.slot;
  return TRUE;
}

void
kp_probe_set_layout (KpProbe *self, const KpGuestLayout *layout)
{
  const guint32 only = 0;

  bpf_map_update_elem (bpf_map__fd (self->skeleton->maps.kp_layout), &only, layout, BPF_ANY);
}
