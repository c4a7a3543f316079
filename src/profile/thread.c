#include "src/profile/thread.h"

#include "src/base/error.h"

static const char *const role_names[KP_N_ROLES] = {
  [KP_ROLE_OTHER] = "other",       [KP_ROLE_VCPU] = "vcpu",     [KP_ROLE_MAIN] = "main",
  [KP_ROLE_IOTHREAD] = "iothread", [KP_ROLE_WORKER] = "worker", [KP_ROLE_VHOST] = "vhost",
};

const char *
kp_role_name (KpRole role)
{
  return role_names[role];
}

gboolean
kp_role_parse (const char *name, KpRole *role, GError **error)
{
  for (KpRole candidate = 0; candidate < KP_N_ROLES; candidate++) {
    if (g_ascii_strcasecmp (name, role_names[candidate]) == 0) {
      *role = candidate;
      return TRUE;
    }
  }
  return kp_fail (error, KP_ERROR_USAGE,
                  "There is no role '%s'; use vcpu, main, iothread, worker, vhost or other", name);
}

gboolean
kp_thread_stands_alone (const KpThread *self)
{
  return self->role == KP_ROLE_VCPU || self->role == KP_ROLE_IOTHREAD ||
         self->role == KP_ROLE_VHOST;
}

static guint
hash_namesake (gconstpointer data)
{
  const KpThread *thread = data;

  return kp_thread_stands_alone (thread) ? g_direct_hash (thread) : g_str_hash (thread->name);
}

gboolean
kp_thread_is_namesake (gconstpointer thread, gconstpointer other)
{
  const KpThread *a = thread;
  const KpThread *b = other;

  return a == b ||
         (a->role == b->role && !kp_thread_stands_alone (a) && g_str_equal (a->name, b->name));
}

GHashTable *
kp_thread_table_new (gboolean merge_namesakes, GDestroyNotify free_value)
{
  return merge_namesakes
             ? g_hash_table_new_full (hash_namesake, kp_thread_is_namesake, NULL, free_value)
             : g_hash_table_new_full (NULL, NULL, NULL, free_value);
}

gboolean
kp_thread_serves_guest (const KpThread *self)
{
  return self->role != KP_ROLE_OTHER && !g_str_equal (self->name, "IO mon_iothread");
}
