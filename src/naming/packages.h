/* How a distribution offers debug files: as packages, and on a debuginfod server. */
#pragma once

#include <glib.h>

typedef struct _KpPackages KpPackages;

/* @root: the system whose distribution it is; "" for this one. */
KpPackages *kp_packages_new (const char *root);

/* For a system that is elsewhere, in which no owner can be sought. @id: (nullable): as
 * kp_packages_get_family() gave it. @is_derived: whether it had no server to name. */
KpPackages *kp_packages_new_for_family (const char *id, gboolean is_derived);

void kp_packages_free (KpPackages *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (KpPackages, kp_packages_free)

/* Returns: (nullable): "debian", for instance, which is also the family of those that are like it.
 */
const char *kp_packages_get_family (const KpPackages *self);

/* Returns: (nullable): the address of the distribution's public debuginfod server. */
const char *kp_packages_get_server (const KpPackages *self);

/* Whether a file in which kp_packages_find_owner() finds none is really of no package. */
gboolean kp_packages_know_owners (const KpPackages *self);

/* Returns: (transfer full) (nullable): the package that installed that build at @path. */
char *kp_packages_find_owner (const KpPackages *self, const char *path, const char *build_id);

/* Both return (transfer full) (nullable): a shell command, which no argument can make harmful.
 * @owner: (nullable) */
char *kp_packages_advise_for_program (const KpPackages *self, const char *owner,
                                      const char *build_id);
char *kp_packages_advise_for_kernel (const KpPackages *self, const char *release);

/* Returns: the words that lead up to such a @command, with whatever must be done before it. */
const char *kp_packages_introduce (const KpPackages *self, const char *command);
