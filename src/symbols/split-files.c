#include "src/symbols/split-files.h"

#include <dwarf.h>

struct _KpSplitFiles {
  char *root;
  char *path;
  GPtrArray *packages; /* The .dwp files, which are opened when first needed. */
};

KpSplitFiles *
kp_split_files_new (const char *root, const char *path)
{
  return g_memdup2 (&(KpSplitFiles){ g_strdup (root), g_strdup (path) }, sizeof (KpSplitFiles));
}

void
kp_split_files_free (KpSplitFiles *self)
{
  if (self == NULL)
    return;
  g_clear_pointer (&self->packages, g_ptr_array_unref);
  g_free (self->root);
  g_free (self->path);
  g_free (self);
}

static void
add_if_present (GPtrArray *files, const char *root, const char *folder, const char *name)
{
  g_autofree char *path = g_strconcat (root, "/", folder, "/", name, NULL);
  KpElfFile *file = kp_elf_file_new_for_path (path);

  if (file != NULL)
    g_ptr_array_add (files, file);
}

/* Returns: (transfer full): the files called @name that lie in @folder, beside the program, or at
 * the top of the root. */
static GPtrArray *
open_all (const KpSplitFiles *self, const char *folder, const char *name)
{
  GPtrArray *files = g_ptr_array_new_with_free_func ((GDestroyNotify) kp_elf_file_unref);
  g_autofree char *beside = g_path_get_dirname (self->path);

  if (*self->root != '\0') {
    add_if_present (files, self->root, folder, name);
    add_if_present (files, self->root, beside, name);
    add_if_present (files, self->root, "", name);
  }
  add_if_present (files, "", folder, name);
  add_if_present (files, "", beside, name);
  return files;
}

static GPtrArray *
open_packages (const KpSplitFiles *self)
{
  g_autofree char *path = g_strconcat ("/usr/lib/debug/", self->path, ".dwp", NULL);
  g_autofree char *folder = g_path_get_dirname (path);

  return open_all (self, folder, strrchr (path, '/') + 1);
}

/* The name counts from the compiler's folder. A reproducible build gives that as ".", for which the
 * program's own is the best guess. */
static GPtrArray *
open_objects (const KpSplitFiles *self, Dwarf_Die *skeleton)
{
  Dwarf_Attribute attribute;
  const char *compiled_in = dwarf_formstring (dwarf_attr (skeleton, DW_AT_comp_dir, &attribute));
  g_autofree char *beside = g_path_get_dirname (self->path);
  g_autofree char *own_folder = g_canonicalize_filename (beside, "/");
  g_autofree char *base =
      g_canonicalize_filename (compiled_in != NULL ? compiled_in : ".", own_folder);
  g_autofree char *path = g_canonicalize_filename (kp_skeleton_get_file_name (skeleton), base);
  g_autofree char *folder = g_path_get_dirname (path);

  return open_all (self, folder, strrchr (path, '/') + 1);
}

static KpSplitUnit *
find_unit_in (const GPtrArray *files, KpElfFile *program, Dwarf_Die *skeleton)
{
  KpSplitUnit *unit = NULL;

  for (guint i = 0; i < files->len && unit == NULL; i++)
    unit = kp_split_unit_new (program, skeleton, g_ptr_array_index (files, i));
  return unit;
}

KpSplitUnit *
kp_split_files_find_unit (KpSplitFiles *self, KpElfFile *program, Dwarf_Die *skeleton)
{
  g_autoptr (GPtrArray) objects = NULL;
  KpSplitUnit *unit;

  if (self->packages == NULL)
    self->packages = open_packages (self);
  unit = find_unit_in (self->packages, program, skeleton);
  if (unit != NULL)
    return unit;
  objects = open_objects (self, skeleton);
  return find_unit_in (objects, program, skeleton);
}
