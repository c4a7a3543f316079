/* A host thread that works for the VM. The numbers of the roles are part of the file format. */
#pragma once

#include <glib.h>

typedef enum {
  KP_ROLE_OTHER = 0,
  KP_ROLE_VCPU = 1,
  KP_ROLE_MAIN = 2,
  KP_ROLE_IOTHREAD = 3,
  KP_ROLE_WORKER = 4,
  KP_ROLE_VHOST = 5,
  KP_N_ROLES,
} KpRole;

typedef struct {
  guint32 id; /* From 1, and never used twice in a recording, unlike @tid. */
  guint32 tid;
  KpRole role;
  const char *name;
  const char *label; /* (nullable): set as a profile is loaded, if @name alone is ambiguous. */
} KpThread;

/* Returns: what people are shown: its name, with what tells it from others of that name. */
static inline const char *
kp_thread_get_label (const KpThread *self)
{
  return self->label != NULL ? self->label : self->name;
}

/* Loading makes up ids from here on, each of which stands for any number of threads. */
#define KP_THREAD_FIRST_MERGED (1U << 31)
#define KP_THREAD_FIRST_GUEST (G_MAXUINT32 - 16) /* See kp_wait_kind_get_thread(). */
#define KP_THREAD_UNKNOWN (G_MAXUINT32 - 1)

const char *kp_role_name (KpRole role);
gboolean kp_role_parse (const char *name, KpRole *role, GError **error);

/* Whether the guest waits when it does. The monitor's own iothread serves only libvirt. */
gboolean kp_thread_serves_guest (const KpThread *self);

/* Whether it does work that no other thread can take over, and so is never summed with others. */
gboolean kp_thread_stands_alone (const KpThread *self);

/* Other threads that share a name and a role, as workers do, are often shown as one. */
gboolean kp_thread_is_namesake (gconstpointer thread, gconstpointer other);

/* Returns: (transfer full): a table keyed by KpThread pointers. */
GHashTable *kp_thread_table_new (gboolean merge_namesakes, GDestroyNotify free_value);
