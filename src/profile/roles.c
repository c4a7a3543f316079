#include "src/profile/roles.h"

#include <fnmatch.h>
#include <string.h>

typedef struct {
  const char *glob;
  KpRole role;
} Sign;

static const Sign names[] = {
  { "CPU [0-9]*/*", KP_ROLE_VCPU }, { "ALL CPUs/*", KP_ROLE_VCPU }, { "IO *", KP_ROLE_IOTHREAD },
  { "worker", KP_ROLE_WORKER },     { "iou-*", KP_ROLE_WORKER },    { "vhost-*", KP_ROLE_VHOST },
  { "call_rcu", KP_ROLE_OTHER },    { "kvm-*", KP_ROLE_OTHER },     { "vnc_worker", KP_ROLE_OTHER },
  { "*migration", KP_ROLE_OTHER },  { "mig/*", KP_ROLE_OTHER },     { "multifd*", KP_ROLE_OTHER },
};

/* A thread's own function is static, so in a stripped QEMU what it calls has to speak for it. */
static const Sign outermost_functions[] = {
  { "kvm_vcpu_thread_fn", KP_ROLE_VCPU },
  { "kvm_cpu_exec", KP_ROLE_VCPU },
  { "*_cpu_thread_fn", KP_ROLE_VCPU },
  { "tcg_cpu*_exec", KP_ROLE_VCPU },
  { "qemu_wait_io_event*", KP_ROLE_VCPU },
  { "qemu_process_cpu_events", KP_ROLE_VCPU },
  { "iothread_run", KP_ROLE_IOTHREAD },
  { "aio_poll", KP_ROLE_IOTHREAD },
  { "g_main_loop_run", KP_ROLE_IOTHREAD },
  { "worker_thread", KP_ROLE_WORKER },
  { "qemu_cond_timedwait_impl", KP_ROLE_WORKER },
  { "qemu_sem_timedwait", KP_ROLE_WORKER },
  { "qemu_fdatasync", KP_ROLE_WORKER },
  { "fdatasync", KP_ROLE_WORKER },
  { "pread*", KP_ROLE_WORKER },
  { "pwrite*", KP_ROLE_WORKER },
  { "call_rcu_thread", KP_ROLE_OTHER },
  { "qemu_event_wait", KP_ROLE_OTHER },
};

static gboolean
match (const Sign *signs, gsize n_signs, const char *text, KpRole *role)
{
  for (gsize i = 0; i < n_signs; i++) {
    if (fnmatch (signs[i].glob, text, 0) == 0) {
      *role = signs[i].role;
      return TRUE;
    }
  }
  return FALSE;
}

gboolean
kp_role_from_name (const char *name, KpRole *role)
{
  return match (names, G_N_ELEMENTS (names), name, role);
}

gboolean
kp_role_from_stack (const KpFrame *frames, guint n_frames, KpRole *role)
{
  /* The debug file of glibc 2.41 has clone3() only under its internal name. */
  static const char *const preamble[] = {
    "clone", "clone3", "__clone3", "start_thread", "qemu_thread_start", NULL
  };

  /* A coroutine or a cut stack could be on any thread, so a marker ends the search. */
  for (guint i = 0; i < n_frames && frames[i].kind == KP_FRAME_CODE; i++)
    if (frames[i].name != NULL && !g_strv_contains (preamble, frames[i].name))
      return frames[i].layer == KP_LAYER_HOST_USER &&
             match (outermost_functions, G_N_ELEMENTS (outermost_functions), frames[i].name, role);
  return FALSE;
}

guint32
kp_role_find_owner (const char *name)
{
  static const char *const prefixes[] = { "vhost-", "kvm-pit/", "kvm-nx-lpage-recovery-" };
  guint64 owner;

  for (gsize i = 0; i < G_N_ELEMENTS (prefixes); i++)
    if (g_str_has_prefix (name, prefixes[i]) &&
        g_ascii_string_to_unsigned (name + strlen (prefixes[i]), 10, 1, G_MAXINT, &owner, NULL))
      return owner;
  return 0;
}
