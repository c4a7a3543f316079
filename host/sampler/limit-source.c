/* The limits that cgroups put on the VM, and how often it ran into them. */
#include "host/qemu/cgroup.h"
#include "host/qemu/kernel-file.h"
#include "host/sampler/source.h"
#include "src/profile/facts.h"
#include "src/profile/tallies.h"

typedef struct {
  char *folder;
  guint64 n_throttlings;
  guint64 n_memory_hits;
} Group;

typedef struct {
  KpSession *session;
  GArray *groups; /* Only those with a limit. */
  gboolean has_begun;
} Limits;

static void
set_fact (const Limits *self, const char *name, const char *value)
{
  g_autofree char *key = g_strdup_printf (KP_FACT_CGROUP_FORMAT, self->groups->len, name);

  kp_writer_set_fact (self->session->writer, key, "%s", value);
}

static void
add_if_limited (Limits *self, const char *folder)
{
  static const char *const names[] = { "cpu.max", "memory.max", "memory.high", "io.max" };
  gboolean is_limited = FALSE;

  for (gsize i = 0; i < G_N_ELEMENTS (names); i++) {
    g_autofree char *limit = kp_kernel_file_read (folder, names[i]);

    if (limit != NULL && g_ascii_isdigit (limit[0])) {
      set_fact (self, names[i], g_strdelimit (limit, "\n", ','));
      is_limited = TRUE;
    }
  }
  if (is_limited) {
    set_fact (self, "path", folder);
    g_array_append_vals (self->groups, &(Group){ g_strdup (folder) }, 1);
  }
}

static gpointer
open_source (KpSession *session)
{
  g_autoptr (GPtrArray) folders = kp_cgroup_list_enclosing (kp_vm_get_pid (session->vm));
  Limits *self = g_new (Limits, 1);

  *self = (Limits){ session, g_array_new (FALSE, FALSE, sizeof (Group)) };
  for (guint i = 0; i < folders->len; i++)
    add_if_limited (self, g_ptr_array_index (folders, i));
  return self;
}

static void
report (const Limits *self, guint number, const char *subject, guint64 gain)
{
  if (self->has_begun && gain > 0)
    kp_writer_add_tally (self->session->writer, NULL,
                         &(KpTallyKey){ KP_TALLY_CGROUP, subject, number },
                         &(KpHistogram){ .count = gain });
}

static void
tick (gpointer data, guint64 now_ns)
{
  Limits *self = data;

  for (guint i = 0; i < self->groups->len; i++) {
    Group *group = &g_array_index (self->groups, Group, i);
    g_autofree char *cpu = kp_kernel_file_read (group->folder, "cpu.stat");
    g_autofree char *memory = kp_kernel_file_read (group->folder, "memory.events.local");
    const guint64 n_memory_hits =
        kp_kernel_file_get_number (memory, "high") + kp_kernel_file_get_number (memory, "max");

    report (self, i, KP_CGROUP_THROTTLINGS,
            kp_take_gain (kp_kernel_file_get_number (cpu, "nr_throttled"), &group->n_throttlings));
    report (self, i, KP_CGROUP_MEMORY_HITS, kp_take_gain (n_memory_hits, &group->n_memory_hits));
  }
  self->has_begun = TRUE;
}

static void
start (gpointer data)
{
  tick (data, 0);
}

static void
close_source (gpointer data)
{
  Limits *self = data;

  for (guint i = 0; i < self->groups->len; i++)
    g_free (g_array_index (self->groups, Group, i).folder);
  g_array_unref (self->groups);
  g_free (self);
}

const KpSource kp_limit_source = { open_source, start, tick, NULL, close_source };
