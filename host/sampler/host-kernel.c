#include "host/sampler/host-kernel.h"

#include "src/base/file.h"
#include "src/symbols/build-id.h"

struct _KpHostKernel {
  const char *path;
  GThread *thread;
  GError *error;
  gboolean is_loaded;
};

static void
add_build_id (KpKallsyms *symbols, const char *module, const char *notes_path)
{
  g_autofree char *build_id = kp_build_id_from_notes_file (notes_path);

  if (build_id != NULL)
    kp_kallsyms_set_build_id (symbols, module, build_id);
}

static KpKallsyms *
load_symbols (const char *path, GError **error)
{
  g_autoptr (GBytes) text = kp_file_load (path != NULL ? path : "/proc/kallsyms", error);
  g_autoptr (GBytes) modules = kp_file_load ("/proc/modules", NULL);
  g_autoptr (GDir) dir = NULL;
  KpKallsyms *symbols;
  const char *module;

  if (text == NULL)
    return NULL;
  /* A user who needs the copy can't see where the modules are either. */
  symbols = kp_kallsyms_parse (text, path == NULL ? modules : NULL, error);
  if (symbols == NULL) {
    g_prefix_error (error, "%s: ", path != NULL ? path : "/proc/kallsyms");
    return NULL;
  }

  add_build_id (symbols, NULL, "/sys/kernel/notes");
  dir = g_dir_open ("/sys/module", 0, NULL);
  while (dir != NULL && (module = g_dir_read_name (dir)) != NULL) {
    g_autofree char *notes = g_strdup_printf ("/sys/module/%s/notes/.note.gnu.build-id", module);

    add_build_id (symbols, module, notes);
  }
  return symbols;
}

static gpointer
load_in_background (gpointer data)
{
  KpHostKernel *self = data;
  KpKallsyms *symbols = load_symbols (self->path, &self->error);

  g_atomic_int_set (&self->is_loaded, TRUE);
  return symbols;
}

KpHostKernel *
kp_host_kernel_load (const char *path)
{
  KpHostKernel *self = g_new0 (KpHostKernel, 1);

  self->path = path;
  self->thread = g_thread_new ("kallsyms", load_in_background, self);
  return self;
}

gboolean
kp_host_kernel_is_loaded (const KpHostKernel *self)
{
  return g_atomic_int_get (&self->is_loaded);
}

KpKallsyms *
kp_host_kernel_finish (KpHostKernel *self, GError **error)
{
  KpKallsyms *symbols = g_thread_join (self->thread);

  if (symbols == NULL)
    g_propagate_error (error, self->error);
  g_free (self);
  return symbols;
}
