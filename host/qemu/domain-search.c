#include "host/qemu/domain-search.h"

#define PATIENCE_MS 5000

typedef struct {
  KpVm *vm;
  char *uri;
  gboolean for_agent;
  KpDomainFound found;
  KpDomain *domain;
} Search;

static void
search (gpointer data)
{
  Search *self = data;

  self->domain = kp_domain_open (self->uri, kp_vm_get_uuid (self->vm), self->for_agent, NULL);
  if (self->domain != NULL && !kp_vm_may_run_domain (self->vm, self->domain))
    g_clear_pointer (&self->domain, kp_domain_free);
}

static void
hand_over (gpointer data, gpointer owner)
{
  Search *self = data;

  self->found (owner, g_steal_pointer (&self->domain));
}

static void
search_free (gpointer data)
{
  Search *self = data;

  kp_domain_free (self->domain);
  kp_vm_free (self->vm);
  g_free (self->uri);
  g_free (self);
}

void
kp_domain_search_begin (KpErrands *errands, KpVm *vm, const char *uri, gboolean for_agent,
                        KpDomainFound found)
{
  static const KpErrand searching = { search, hand_over, search_free };
  const Search question = { kp_vm_ref (vm), g_strdup (uri), for_agent, found };

  kp_errands_add (errands, &searching, g_memdup2 (&question, sizeof question));
}

static void
adopt (gpointer vm, KpDomain *domain)
{
  kp_vm_set_domain (vm, domain);
}

static gboolean
expire (gpointer unused)
{
  return G_SOURCE_REMOVE;
}

gboolean
kp_domain_search_await (KpVm *vm, const char *uri, gboolean for_agent)
{
  g_autoptr (GMainContext) context = g_main_context_new ();
  g_autoptr (GSource) deadline = g_timeout_source_new (PATIENCE_MS);
  gboolean has_answered;
  KpErrands *errands;

  if (kp_vm_get_uuid (vm) == NULL)
    return TRUE;
  g_main_context_push_thread_default (context);
  errands = kp_errands_new (vm);
  kp_domain_search_begin (errands, vm, uri, for_agent, adopt);
  g_source_set_callback (deadline, expire, NULL, NULL);
  g_source_attach (deadline, context);
  while (kp_errands_count (errands) > 0 && !g_source_is_destroyed (deadline))
    g_main_context_iteration (context, TRUE);
  has_answered = kp_errands_count (errands) == 0;
  kp_errands_free (errands);
  g_main_context_pop_thread_default (context);
  return has_answered;
}
