/* The symbols of one running kernel and its modules. Once sealed, threads may share it.
 *
 * kallsyms gives no sizes: a function reaches to the next symbol, but never past the end of its
 * binary's text or, where it is known, of its module. Where the end is in doubt, the name is
 * withheld. */
#pragma once

#include "src/profile/frame.h"

typedef struct _KpKallsyms KpKallsyms;

/* A large distribution's kernel has about 300,000 symbols and loads a few hundred modules. */
#define KP_KALLSYMS_MAX_SYMBOLS (4 * 1000 * 1000)
#define KP_KALLSYMS_MAX_MODULES 8192
#define KP_KALLSYMS_MAX_SECTIONS 1024 /* Of one module. */
#define KP_KALLSYMS_MAX_NAME_LENGTH 1024

#define KP_UNMOVED_TEXT_START G_GUINT64_CONSTANT (0xffffffff81000000) /* On x86-64. */

/* Parses the text of /proc/kallsyms or a System.map, and of /proc/modules if @modules is given.
 * With NULL for @kallsyms, it reads the running kernel's list.
 * Fails with KP_ERROR_PERMISSION if the addresses were hidden. Returns: sealed symbols. */
KpKallsyms *kp_kallsyms_parse (GBytes *kallsyms, GBytes *modules, GError **error);

/* Or build one: add in any order, then seal. @module is NULL for the kernel itself.
 * Adding returns FALSE if a limit above is passed; discard @self then. */
KpKallsyms *kp_kallsyms_new (void);
gboolean kp_kallsyms_add (KpKallsyms *self, guint64 address, char type, const char *name,
                          const char *module);
gboolean kp_kallsyms_add_module (KpKallsyms *self, const char *module, guint64 start, guint64 size);
gboolean kp_kallsyms_add_section (KpKallsyms *self, const char *module, const char *section,
                                  guint64 start);
void kp_kallsyms_seal (KpKallsyms *self);

/* The two halves of kp_kallsyms_parse(), for a caller with more to add. Their errors are clauses
 * about "it", for the caller to prefix with the file's name. */
gboolean kp_kallsyms_add_symbols_text (KpKallsyms *self, GBytes *text, GError **error);
gboolean kp_kallsyms_add_modules_text (KpKallsyms *self, GBytes *text, GError **error);

/* @build_id: lower-case hex. Call it before the symbols are shared. */
void kp_kallsyms_set_build_id (KpKallsyms *self, const char *module, const char *build_id);

/* For sealed symbols of this kernel that were listed earlier. It moves the kernel's own by @slide,
 * and drops those of generated code, which comes and goes. */
void kp_kallsyms_move (KpKallsyms *self, guint64 slide, gboolean keeps_modules);

void kp_kallsyms_free (KpKallsyms *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpKallsyms, kp_kallsyms_free)

/* Returns: the code frame for @address, nameless if no function covers it. Its strings are valid
 * while @self lives. A module whose sections weren't added counts offsets from its start. */
KpFrame kp_kallsyms_locate (const KpKallsyms *self, KpLayer layer, guint64 address);

/* Whether the function at @address is known to end before any code that isn't listed. */
gboolean kp_kallsyms_knows_end (const KpKallsyms *self, guint64 address);

/* Whether nothing but the kernel's own binary can be at @address, if that starts at @text_start. */
gboolean kp_address_is_in_binary_area (guint64 address, guint64 text_start);

/* Whether code that ran at @address proves @self to be of another boot or another kernel. */
gboolean kp_kallsyms_is_disproved_by (const KpKallsyms *self, guint64 address);

/* Returns: the address that the kernel's own offsets count from. */
guint64 kp_kallsyms_get_origin (const KpKallsyms *self);

/* Finds a symbol of the kernel itself, of any type, sealed or not. It searches them all. */
gboolean kp_kallsyms_find (const KpKallsyms *self, const char *name, guint64 *address);
gboolean kp_kallsyms_find_in_modules (const KpKallsyms *self, const char *name, guint64 *address);
