#include "kvm/reader/linux/module-list.h"

struct _KpModuleList {
  KpMemory *memory;
  KpModuleShape *shape;
  guint64 head_gva;
  KpOrcFormat *orc_format;
  GPtrArray *modules;
  guint64 last_unloaded_gva;
  guint64 changes;
  gboolean is_loading; /* The newest module has yet to finish starting. */
};

static GPtrArray *
new_module_array (void)
{
  return g_ptr_array_new_with_free_func ((GDestroyNotify) kp_module_free);
}

KpModuleList *
kp_module_list_new (KpMemory *memory, const KpKernelTypes *types, const KpKallsyms *symbols,
                    const KpOrcFormat *orc_format)
{
  g_autoptr (KpModuleList) self = g_new0 (KpModuleList, 1);

  self->memory = memory;
  self->shape = kp_module_shape_new (types);
  kp_kallsyms_find (symbols, "modules", &self->head_gva);
  kp_kallsyms_find (symbols, "last_unloaded_module", &self->last_unloaded_gva);
  self->orc_format = g_memdup2 (orc_format, sizeof *orc_format);
  self->modules = new_module_array ();
  return self->shape != NULL && self->head_gva != 0 ? g_steal_pointer (&self) : NULL;
}

void
kp_module_list_free (KpModuleList *self)
{
  if (self == NULL)
    return;
  g_ptr_array_unref (self->modules);
  g_free (self->orc_format);
  g_free (self->shape);
  g_free (self);
}

/* A new module goes to the head of the list. If it has taken the very place of the one that was
 * there, the name of the last to be unloaded has changed. */
static guint64
poll_changes (KpModuleList *self)
{
  return kp_memory_poll_word (self->memory, self->head_gva) ^
         kp_memory_poll_word (self->memory, self->last_unloaded_gva);
}

gboolean
kp_module_list_is_stale (KpModuleList *self)
{
  return self->is_loading || poll_changes (self) != self->changes;
}

/* Returns: (transfer full): the address of each link, once, however the list is knotted. */
static GArray *
list_links (KpModuleList *self)
{
  GArray *links = g_array_new (FALSE, FALSE, sizeof (guint64));
  g_autoptr (GHashTable) seen = g_hash_table_new (NULL, NULL);
  guint64 gva = self->head_gva;

  g_hash_table_add (seen, GSIZE_TO_POINTER (gva));
  while (links->len < KP_KALLSYMS_MAX_MODULES &&
         (gva = kp_memory_read_number (self->memory, gva, sizeof gva)) != 0 &&
         g_hash_table_add (seen, GSIZE_TO_POINTER (gva)))
    g_array_append_val (links, gva);
  return links;
}

/* Returns: (transfer full) (nullable) */
static KpModule *
take_known (KpModuleList *self, guint64 fingerprint)
{
  for (guint i = 0; i < self->modules->len; i++)
    if (((KpModule *) self->modules->pdata[i])->fingerprint == fingerprint)
      return g_ptr_array_steal_index_fast (self->modules, i);
  return NULL;
}

gboolean
kp_module_list_update (KpModuleList *self)
{
  g_autoptr (GArray) links = NULL;
  GPtrArray *modules = new_module_array ();
  gboolean has_changed = FALSE;
  guint64 n_symbols = 0;

  /* In this order, a module that arrives meanwhile leaves the list stale. */
  self->changes = poll_changes (self);
  self->is_loading = FALSE;
  kp_memory_forget (self->memory);
  links = list_links (self);

  for (guint i = 0; i < links->len && n_symbols < KP_KALLSYMS_MAX_SYMBOLS; i++) {
    const guint64 link_gva = g_array_index (links, guint64, i);
    KpModule *module =
        take_known (self, kp_module_read_fingerprint (self->shape, self->memory, link_gva));

    if (module == NULL) {
      module = kp_module_read (self->shape, self->memory, link_gva, self->orc_format);
      has_changed |= module != NULL;
    }
    self->is_loading |= i == 0 && (module == NULL || module->init_text.size > 0);
    if (module == NULL)
      continue;
    n_symbols += module->n_symbols;
    g_ptr_array_add (modules, module);
  }

  has_changed |= self->modules->len > 0;
  g_ptr_array_unref (self->modules);
  self->modules = modules;
  return has_changed;
}

const KpModule *
kp_module_list_find (const KpModuleList *self, guint64 gva)
{
  for (guint i = 0; i < self->modules->len; i++) {
    const KpModule *module = self->modules->pdata[i];

    if (kp_code_range_contains (module->text, gva) ||
        kp_code_range_contains (module->init_text, gva))
      return module;
  }
  return NULL;
}

guint64
kp_module_list_find_symbol (const KpModuleList *self, const char *name)
{
  guint64 gva;

  for (guint i = 0; i < self->modules->len; i++)
    if (kp_kallsyms_find_in_modules (((const KpModule *) self->modules->pdata[i])->symbols, name,
                                     &gva))
      return gva;
  return 0;
}

gboolean
kp_module_list_foreach_symbol (KpModuleList *self, KpSymbolFunc func, gpointer data)
{
  g_autoptr (GArray) links = list_links (self);

  for (guint i = 0; i < links->len; i++)
    if (!kp_module_foreach_symbol (self->shape, self->memory, g_array_index (links, guint64, i),
                                   func, data))
      return FALSE;
  return TRUE;
}
