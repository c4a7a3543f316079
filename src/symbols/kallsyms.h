/* The symbols of one running kernel and its modules. Immutable once sealed, so threads may share
 * it.
 *
 * kallsyms gives no sizes: a function reaches to the next symbol, but never past the end of its
 * image's text or, where it is known, of its module. */
#pragma once

#include "src/profile/frame.h"

typedef struct _KpKallsyms KpKallsyms;

/* Parses the text of /proc/kallsyms or a System.map, and of /proc/modules if @modules is given.
 * Fails with KP_ERROR_PERMISSION if the addresses were hidden. Returns: sealed symbols. */
KpKallsyms *kp_kallsyms_parse (GBytes *kallsyms, GBytes *modules, GError **error);

/* Or build one: add in any order, then seal. @module is NULL for the kernel itself. */
KpKallsyms *kp_kallsyms_new (void);
void kp_kallsyms_add (KpKallsyms *self, guint64 address, char type, const char *name,
                      const char *module);
void kp_kallsyms_add_module (KpKallsyms *self, const char *module, guint64 start, guint64 size);
void kp_kallsyms_seal (KpKallsyms *self);

/* @build_id: lower-case hex. Call it before the symbols are shared. */
void kp_kallsyms_set_build_id (KpKallsyms *self, const char *module, const char *build_id);

void kp_kallsyms_free (KpKallsyms *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpKallsyms, kp_kallsyms_free)

/* Returns: the code frame for @address, nameless if no function covers it. Its strings are valid
 * while @self lives. */
KpFrame kp_kallsyms_locate (const KpKallsyms *self, KpLayer layer, guint64 address);

/* Finds a symbol of the kernel itself, of any type. */
gboolean kp_kallsyms_find (const KpKallsyms *self, const char *name, guint64 *address);
