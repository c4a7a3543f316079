/* The layouts of a guest kernel's structures, from its BTF. */
#pragma once

#include <glib.h>

typedef struct _KpKernelTypes KpKernelTypes;

/* A size of 0 means that there is no such member. */
typedef struct {
  guint32 offset;
  guint32 size;
  guint32 bit; /* Of a bit field, within the byte at its offset. */
} KpMember;

/* Returns: (nullable): NULL if @btf makes no sense. */
KpKernelTypes *kp_kernel_types_new (GBytes *btf);

/* @btf: a module's, whose numbers go on from @base's. Returns: (nullable): both together. */
KpKernelTypes *kp_kernel_types_extend (const KpKernelTypes *base, GBytes *btf);

void kp_kernel_types_free (KpKernelTypes *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpKernelTypes, kp_kernel_types_free)

/* Returns: the size of struct @name, or 0. */
guint32 kp_kernel_types_get_size (const KpKernelTypes *self, const char *name);

/* @path: as C would write it after the arrow, such as "thread.sp". It sees into anonymous
 * structures and unions. A flexible array has the size of one element. */
KpMember kp_kernel_types_find_member (const KpKernelTypes *self, const char *name,
                                      const char *path);

typedef struct {
  guint32 *offset;
  const char *type;
  const char *path;
  const char *other_path; /* (nullable): what other versions call it. */
} KpWantedMember;

/* Sets their offsets in turn. Returns: FALSE at the first that is missing. */
gboolean kp_kernel_types_find_offsets (const KpKernelTypes *self, const KpWantedMember *wanted,
                                       gsize n_wanted);

/* @enum_name: NULL for any enum that has no name. */
gboolean kp_kernel_types_find_constant (const KpKernelTypes *self, const char *enum_name,
                                        const char *constant, gint32 *value);
